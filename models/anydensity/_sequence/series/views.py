"""What is expected of a field, in four views: a centre and a spread for each.

| View | Centre | Spread: the mean distance from it |
|---|---|---|
| `LONG_RUN` | The level of the last 4,096 values | Over as many |
| `SEASONAL` | The level of the last 256, plus the profiles | Over 256, times the profiles' factor |
| `RECENT` | The autoregression | The same |
| `PREVIOUS` | The last value | A low quantile, over 32 values |
"""

from anydensity._jit.arrays import Floats, Record
from anydensity._jit.decorators import borrowing_inlined
from anydensity._sequence.averages import clip, mean_distance, rate_of
from anydensity._sequence.series import autoregression
from anydensity._sequence.series.state import FAST, LAST, LEVELS, LONG, MEMORIES, MIDDLE, SLOW

VIEWS = 4
LONG_RUN, SEASONAL, RECENT, PREVIOUS = range(VIEWS)
_QUICK_MEMORY, _STEP_MEMORY = 8.0, 32.0
_STEP_QUANTILE = 0.35
_OUTLIER = 30.0  # mean distances from the autoregression


@borrowing_inlined
def resolution_of(series: Record, shared: float, own: bool) -> float:
    """If `own`, a key whose values hardly span the `shared` resolution has its least step."""
    if own and series.least_step and series.long_error < 4 * shared:
        return min(shared, float(series.least_step))
    return shared


@borrowing_inlined
def expect(
    series: Record, season: float, factor: float, gap: float, features: Floats, out: Floats
) -> None:
    """Write the centres and spreads [2, VIEWS], `gap` steps after the last value."""
    out[0, LONG_RUN], out[1, LONG_RUN] = series.levels[LONG], series.long_error
    out[0, SEASONAL] = series.levels[SLOW] - series.season_levels[SLOW] + season
    out[1, SEASONAL] = series.seasonal_error * factor
    out[0, RECENT] = autoregression.expect(series, season, features)
    out[1, RECENT] = series.usual_error * factor * widening(series, gap)
    out[0, PREVIOUS], out[1, PREVIOUS] = series.levels[LAST], series.small_step


@borrowing_inlined
def widening(series: Record, gap: float) -> float:
    """Over a gap the error grows as a random walk's, up to that of the seasonal view."""
    if gap < 1.5 or not series.seasonal_error > series.usual_error > 0:
        return 1.0
    return float(min(gap**0.5, series.seasonal_error / series.usual_error))


@borrowing_inlined
def start(series: Record, value: float) -> None:
    """One value says little of the spread, so that starts at a quarter of the value."""
    for level in range(LEVELS):
        series.levels[level] = value
    series.before = series.mode = value
    series.quick_error = series.usual_error = series.small_step = abs(value) / 4
    series.seasonal_error = series.long_error = abs(value) / 4


@borrowing_inlined
def learn_spreads(series: Record, value: float, views: Floats, factor: float, floor: float) -> None:
    count, error = series.count, abs(value - views[0, RECENT])
    quick, slow = rate_of(count, _QUICK_MEMORY), rate_of(count, MEMORIES[SLOW])
    series.quick_error = mean_distance(series.quick_error, error, quick, floor) + 1e-37
    series.usual_error = mean_distance(series.usual_error, error / factor, slow, floor) + 1e-37
    error = abs(value - views[0, SEASONAL]) / factor
    series.seasonal_error = mean_distance(series.seasonal_error, error, slow, floor) + 1e-37
    error, rate = abs(value - views[0, LONG_RUN]), rate_of(count, MEMORIES[LONG])
    series.long_error = mean_distance(series.long_error, error, rate, floor) + 1e-37
    step = abs(value - series.levels[LAST])
    pull = _STEP_QUANTILE - (step <= series.small_step)
    series.small_step = max(
        series.small_step * (1 + 1.4 * rate_of(count, _STEP_MEMORY) * pull), floor
    )
    if step > 1e-13 * abs(value) and not 0 < series.least_step < step:  # less is only rounding
        series.least_step = step


@borrowing_inlined
def learn_levels(series: Record, value: float, season: float, floor: float) -> None:
    """An outlier moves the levels little. At a second in a row, the short ones go there."""
    levels, seasons = series.levels, series.season_levels
    limit = _OUTLIER * (max(series.seasonal_error, series.quick_error) + floor)
    limit += abs(season - seasons[MIDDLE])
    series.outliers = series.outliers + 1 if abs(value - levels[MIDDLE]) > limit else 0.0
    series.before, levels[LAST], seasons[LAST] = levels[LAST], value, season
    for level in range(FAST, LEVELS):
        rate = rate_of(series.count, MEMORIES[level])
        reach = limit if level < LONG else max(limit, _OUTLIER * series.long_error)
        levels[level] += rate * clip(value - levels[level], reach)
        seasons[level] += rate * (season - seasons[level]) + 1e-37
    if series.outliers >= 2:
        levels[FAST] = levels[MIDDLE] = value
