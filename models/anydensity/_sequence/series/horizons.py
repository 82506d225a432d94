"""Nine forecasters for each field, and their losses at four horizons.

Five expect one of the levels, with the season to come in place of the past one's. One expects the
fast level alone. Three follow a slope between two levels: a short one, damped, and two that last.
At each horizon one forecast at a time waits for its value. Then

    lossₖ ← the mean of |value − forecastₖ|,    weightₖ ∝ lossₖ⁻¹²

and the 10%, 50% and 90% quantiles of the weighted forecast's error each take a step. The best
forecaster one step ahead is a poor guide to six hours, so each horizon has weights of its own.
"""

import math

from anydensity._jit.arrays import Floats, Record, Singles
from anydensity._jit.decorators import borrowing_inlined
from anydensity._sequence.averages import mean_distance, rate_of
from anydensity._sequence.series.state import (
    FAST,
    FORECASTERS,
    HORIZONS,
    LAST,
    LEVELS,
    LONG,
    MEMORIES,
    MIDDLE,
    SLOW,
)

TREND = LEVELS  # the forecaster that follows the slope between the two longest levels
SEASONAL = LEVELS + 1  # so many forecasters, the first, have the season added
QUANTILES = (0.1, 0.5, 0.9)
MIN_STRIDE = 8  # values between two forecasts; it and the horizons are powers of two
_DAMPING = 0.9
_LOSS_MEMORY = 64.0
_MIN_QUANTILE_RATE = 1 / 24  # of the distance between the outer quantiles


@borrowing_inlined
def forecast(series: Record, steps: float, out: Floats) -> None:
    """Write each forecast [FORECASTERS], less the last value and the season to come."""
    levels, seasons, count = series.levels, series.season_levels, series.count
    for level in range(LEVELS):
        out[level] = levels[level] - seasons[level] - levels[LAST]
    slow_lag, middle_lag = mean_age(count, MEMORIES[SLOW]), mean_age(count, MEMORIES[MIDDLE])
    slope = (out[SLOW] - out[LONG]) / max(
        mean_age(count, MEMORIES[LONG]) - slow_lag, MEMORIES[SLOW] / 8
    )
    out[TREND] = out[SLOW] + slope * (steps + slow_lag)
    out[SEASONAL] = levels[FAST] - levels[LAST]
    slope = -out[SEASONAL] / (MEMORIES[FAST] - 1)
    left = math.exp(min(steps, 256.0) * math.log(_DAMPING))
    out[SEASONAL + 1] = slope * _DAMPING * (1 - left) / (1 - _DAMPING)
    slope = (levels[MIDDLE] - levels[SLOW]) / max(slow_lag - middle_lag, MEMORIES[MIDDLE] / 8)
    out[SEASONAL + 2] = levels[MIDDLE] - levels[LAST] + slope * (steps + middle_lag)


@borrowing_inlined
def weigh(losses: Singles, out: Floats) -> None:
    """Write the forecasters' weights, from their `losses` at one horizon."""
    least, total = losses[0], 0.0
    for k in range(FORECASTERS):
        least = min(least, losses[k])
    for k in range(FORECASTERS):
        ratio = (least + 1e-37) / (losses[k] + 1e-37)
        fourth = (ratio * ratio) * (ratio * ratio)
        out[k] = fourth * fourth * fourth
        total += out[k]
    for k in range(FORECASTERS):
        out[k] /= total


@borrowing_inlined
def learn(
    series: Record, value: float, season: float, factor: float, floor: float, work: Floats
) -> None:
    """Score the forecasts that are due, and make new ones. The series has just learned `value`."""
    count = int(series.count)
    if count % MIN_STRIDE > 1:
        return
    for at in range(len(HORIZONS)):
        stride = max(HORIZONS[at], MIN_STRIDE)
        if count > stride and (count - HORIZONS[at]) & (stride - 1) == 0:
            earlier = (count - HORIZONS[at]) // stride - 1
            _score(series, at, earlier, value - series.anchors[at], season, factor, floor, work)
        if count & (stride - 1) == 0:
            forecast(series, float(HORIZONS[at]), work)
            series.anchors[at], series.pending_unit[at] = value, series.usual_error + floor
            for k in range(FORECASTERS):
                series.pending[at, k] = work[k]


@borrowing_inlined
def _score(
    series: Record, at: int, earlier: int, change: float, season: float, factor: float,
    floor: float, weights: Floats,
) -> None:  # fmt: skip
    """`earlier` forecasts have been scored at this horizon, and the value has moved by `change`."""
    losses, quantiles, error = series.losses[at], series.error_quantiles[at], 0.0
    weigh(losses if earlier or not at else series.losses[at - 1], weights)
    for k in range(FORECASTERS):
        own = change - series.pending[at, k] - (season if k < SEASONAL else 0.0)
        error += weights[k] * own
        loss = mean_distance(losses[k], abs(own), rate_of(earlier, _LOSS_MEMORY), floor)
        losses[k] = (loss if earlier else abs(own)) + 1e-37
    error /= series.pending_unit[at] * factor
    if not earlier:  # it starts as the horizon before, or as a Gaussian with that mean error
        for q in range(len(QUANTILES)):
            quantiles[q] = series.error_quantiles[at - 1, q] if at else 1.6 * (q - 1)
    # A step is as large as the quantiles' span, or as a far error while there have been few.
    span = max(quantiles[2] - quantiles[0], min(abs(error), 1e6) / (1 + earlier * earlier), 0.01)
    rate = span * max(1 / (earlier + 2), _MIN_QUANTILE_RATE)
    for q in range(len(QUANTILES)):
        quantiles[q] += rate * (QUANTILES[q] - (error < quantiles[q])) * (0.5 if q == 1 else 1.0)


@borrowing_inlined
def mean_age(count: float, memory: float) -> float:
    """The mean age of the values in a level, which is a plain mean of its first `memory`."""
    if count <= memory:
        return (count - 1) / 2
    if count > 16 * memory:
        return memory - 1
    return (memory - 1) * (1 - math.exp((count - memory) * math.log(1 - 1 / memory)) / 2)
