"""A lasting trend, for forecasts beyond the longest horizon that has been scored.

    slope = (slow level − long level) / the difference of their mean ages

A slow trend hardly shows within 512 steps, so the forecasters' weights give it too little. And the
profiles take up a part of it as they learn, so here the levels are freed of today's profiles, not
of the past ones. The trend is believed as far as it is steeper than a random walk with the same
errors would give, and only if following it has paid and it still holds, unlike a single jump.
"""

from typing import NamedTuple

import numpy as np

from anydensity._jit.arrays import Floats, Record
from anydensity._sequence.series.horizons import TREND, mean_age
from anydensity._sequence.series.state import HORIZONS, LONG, MEMORIES, MIDDLE, SLOW

HISTORY = int(4 * MEMORIES[LONG])  # steps, which hold 98% of the long level's weight
_DOUBTED, _BELIEVED = 1.5, 2.5  # slopes, in a random walk's standard deviations
_MAX_ERRORS = 3.0  # mean errors between the trend and the recent values
_MAX_LOSS = 0.9  # of the trend's forecaster, over that of the slow level


class Trend(NamedTuple):
    level: float  # at the last record, without the season
    slope: float  # for each step
    error: float  # of the slope
    belief: float  # from 0 to 1

    @classmethod
    def of(cls, series: Record, at: int, seasons: Floats) -> "Trend":
        """`at` is the longest scored horizon, and `seasons` [HISTORY] go back from the last."""
        (slow, slow_age), (long, long_age) = (_level(series, it, seasons) for it in (SLOW, LONG))
        losses, span = series["losses"][at].astype(np.float64), long_age - slow_age
        if span < MEMORIES[SLOW] / 8:
            return cls(slow, 0.0, 0.0, 0.0)
        slope, error = (slow - long) / span, 1.25 * losses.min() / np.sqrt(2 * span * HORIZONS[at])
        belief = np.interp(abs(slope) / error, [_DOUBTED, _BELIEVED], [0, 1])
        level, (middle, middle_age) = slow + slope * slow_age, _level(series, MIDDLE, seasons)
        paid = losses[TREND] < _MAX_LOSS * losses[SLOW]
        holds = abs(middle + slope * middle_age - level) < _MAX_ERRORS * losses.min()
        return cls(level, slope, min(error, abs(slope)), float(belief * (paid and holds)))


def _level(series: Record, level: int, seasons: Floats) -> tuple[float, float]:
    """A level less the same average of the `seasons`, and the mean age of its values."""
    count, memory, ages = series["count"], MEMORIES[level], np.arange(len(seasons))
    weights = (ages < count) * (1 - 1 / memory) ** np.minimum(ages, max(count - memory, 0))
    mean_season = np.average(seasons, weights=weights)
    return float(series["levels"][level] - mean_season), float(mean_age(count, memory))
