"""A numeric field's own density: a mixture of seven experts, with weights by online EM.

| Expert | Centre | Scale | Serves |
|---|---|---|---|
| `QUICK` | The autoregression | Its error over the last 8 values | Calm and busy spells |
| `USUAL` | The same | Its usual error at this time | Steady noise |
| `STEP` | The last value | A small step | Values that hold, then jump |
| `PROFILE` | The seasonal view | Its error | Values that say little of the next |
| `MODE` | The commonest value | The resolution | Zero-heavy fields |
| `TAIL` | The autoregression | Three usual errors | Outliers |
| `SKEWED` | The mean logarithm of the other positive values | Its error | Sizes and durations |

Each is Student's t with 7 degrees of freedom, which is close to a Gaussian and needs no
exponential. `TAIL` is Cauchy's, and `SKEWED` is of the logarithm. None is sharper than the
resolution, so on whole numbers a density is about a probability.
"""

import math

from anydensity._jit.arrays import Floats, Record
from anydensity._jit.decorators import borrowing_inlined
from anydensity._sequence.averages import clip, mean_distance, rate_of
from anydensity._sequence.series.state import EXPERTS
from anydensity._sequence.series.views import PREVIOUS, RECENT, SEASONAL, widening

QUICK, USUAL, STEP, PROFILE, MODE, TAIL, SKEWED = range(EXPERTS)
DOF = 7
PEAK = math.gamma(4) / math.gamma(3.5) / math.sqrt(DOF * math.pi)  # of the standard t
SCALE = 1.1  # of the t, over the mean distance from its centre
_WEIGHT_MEMORY, _MIN_WEIGHT = 12.0, 1e-3
_MEMORY = 256.0  # of the logarithms, and of the mode's share
_MAX_VOTES = 64.0


@borrowing_inlined
def lay_out(series: Record, views: Floats, gap: float, floor: float, out: Floats) -> None:
    """Write the experts' centres and scales [2, EXPERTS]. `floor` is PEAK · the resolution."""
    out[0, QUICK] = out[0, USUAL] = out[0, TAIL] = views[0, RECENT]
    out[1, QUICK] = max(SCALE * series.quick_error * widening(series, gap), floor)
    out[1, USUAL] = max(SCALE * views[1, RECENT], floor)
    out[1, TAIL] = max(3 * views[1, RECENT], floor)
    out[0, STEP], out[1, STEP] = views[0, PREVIOUS], max(views[1, PREVIOUS], floor)
    out[0, PROFILE], out[1, PROFILE] = views[0, SEASONAL], max(SCALE * views[1, SEASONAL], floor)
    out[0, MODE], out[1, MODE] = series.mode, floor
    out[0, SKEWED] = series.log_mean
    out[1, SKEWED] = max(SCALE * series.log_error, min(floor * math.exp(-series.log_mean), 1.0))


@borrowing_inlined
def start(series: Record) -> None:
    series.log_error = 1.0
    for k in range(EXPERTS):
        series.weights[k] = 1 / EXPERTS


@borrowing_inlined
def density(series: Record, experts: Floats, value: float, logarithm: float, out: Floats) -> float:
    """The density at `value`. Writes each expert's part of it [EXPERTS]."""
    total = 0.0
    for k in range(EXPERTS):
        inverse = 1 / experts[1, k]
        z = ((logarithm if k == SKEWED else value) - experts[0, k]) * inverse
        if k == TAIL:
            height = 1 / (math.pi * (1 + z * z))
        else:
            root = 1 / (1 + z * z * (1 / DOF))
            height = PEAK * (root * root) * (root * root)
        if k == SKEWED:
            height = height / value if value > 0 else 0.0
        out[k] = series.weights[k] * height * inverse
        total += out[k]
    return total


@borrowing_inlined
def learn_weights(series: Record, parts: Floats, total: float) -> None:
    rate, scaling = rate_of(series.count + 2, _WEIGHT_MEMORY), (1 - EXPERTS * _MIN_WEIGHT) / total
    for k in range(EXPERTS):
        series.weights[k] += rate * (parts[k] * scaling + _MIN_WEIGHT - series.weights[k])


@borrowing_inlined
def learn_shapes(series: Record, value: float, logarithm: float) -> None:
    """The mode is Boyer and Moore's majority vote, in which a repeat counts for four."""
    repeat = value == series.mode
    series.mode_share += rate_of(series.count, _MEMORY) * (repeat - series.mode_share) + 1e-30
    series.mode_votes = min(series.mode_votes + (4.0 if repeat else -1.0), _MAX_VOTES)
    if series.mode_votes < 0:
        series.mode, series.mode_votes = value, 4.0
    if value > 0 and not repeat:
        error, rate = logarithm - series.log_mean, rate_of(series.logs, _MEMORY)
        series.log_mean += rate * (clip(error, 8 * series.log_error + 1) if series.logs else error)
        if series.logs:
            series.log_error = mean_distance(series.log_error, abs(error), rate, 1e-6) + 1e-30
        series.logs = min(series.logs + 1, _MEMORY)
