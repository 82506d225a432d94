"""A field's next value, from its levels and its season.

    centre = fast + c · (last − fast, before − fast, middle − fast, slow − fast,
                         season − its last, season − its middle level)

Differences of levels with different memories are slopes, so this spans a level, a damped trend
and an AR(2). c minimises the absolute error, by reweighted least squares: each value adds to the
normal equations, and one coefficient then takes a Gauss-Seidel step.
"""

from anydensity._jit.arrays import Floats, Record
from anydensity._jit.decorators import borrowing_inlined
from anydensity._sequence.averages import rate_of
from anydensity._sequence.series.state import FAST, FEATURES, LAST, MIDDLE, SLOW

_MEMORY = 1024.0
_FIRST_VALUES = 8  # before any coefficient moves
_RIDGE = 0.003  # of each feature's own sum of squares
_LEVERAGE = 400.0  # squared mean errors, beyond which features count for less


@borrowing_inlined
def expect(series: Record, season: float, features: Floats) -> float:
    """The centre. Writes `features` [FEATURES]."""
    levels, seasons = series.levels, series.season_levels
    fast = levels[FAST]
    features[0], features[1] = levels[LAST] - fast, series.before - fast
    features[2], features[3] = levels[MIDDLE] - fast, levels[SLOW] - fast
    features[4], features[5] = season - seasons[LAST], season - seasons[MIDDLE]
    change = 0.0
    for k in range(FEATURES):
        change += series.coefficients[k] * features[k]
    return float(fast + change)


@borrowing_inlined
def learn(series: Record, features: Floats, value: float, error: float, unit: float) -> None:
    """Learn `value`, which lay `error` from the centre. `unit` is the usual size of that."""
    scaling, size, gram, coefficients = 1 / unit, 0.0, series.gram, series.coefficients
    for k in range(FEATURES):
        features[k] *= scaling
        size += features[k] * features[k]
    rate, target = rate_of(series.count, _MEMORY), (value - series.levels[FAST]) * scaling
    weight = rate / (max(abs(error) * scaling, 0.5) * (1 + size * (1 / _LEVERAGE)))
    for k in range(FEATURES):
        weighted = weight * features[k]
        series.cross[k] = (1 - rate) * series.cross[k] + weighted * target + 1e-20
        for other in range(k + 1):
            cell = _cell(k, other)  # the small terms keep a constant field from subnormal numbers
            gram[cell] = (1 - rate) * gram[cell] + weighted * features[other] + 1e-20
    if series.count >= _FIRST_VALUES:
        k = int(series.count) % FEATURES
        own = gram[_cell(k, k)]
        rest = series.cross[k] - _RIDGE * own * coefficients[k]
        for other in range(FEATURES):
            rest -= gram[_cell(max(k, other), min(k, other))] * coefficients[other]
        coefficients[k] += rest / ((1 + _RIDGE) * own + 1e-6)


@borrowing_inlined
def _cell(row: int, column: int) -> int:
    """The place in a packed lower triangle."""
    return row * (row + 1) // 2 + column
