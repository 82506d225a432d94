"""Running averages that outliers cannot move far."""

from anydensity._jit.decorators import inlined

LARGEST = 1e30  # values are learned as at most this, so that float32 holds their differences
MAX_RATIO = 6.0  # a distance counts for at most this many of their mean


@inlined
def clip(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@inlined
def rate_of(count: float, memory: float) -> float:
    """The step of an average that has had `count` values: a plain mean, until `memory` of them."""
    return 1 / min(count + 1, memory)


@inlined
def mean_distance(mean: float, distance: float, rate: float, floor: float) -> float:
    """The mean after one more distance. From 0 it can grow by the `floor`."""
    return mean + rate * (min(distance, MAX_RATIO * mean + floor) - mean)
