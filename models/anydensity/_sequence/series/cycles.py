"""One other period for each field, found from its autocorrelation, with a profile.

The search averages the values in strides of 1, 4, 16 and 64 in turn, and sums the products of
those means at 47 lags. So it finds periods from 2 to about 3,000 records. It takes the highest
peak that rises clearly above the lags before it. A profile that then fails to predict is dropped,
and the search goes on.
"""

import numpy as np

from anydensity._data.times import DAY
from anydensity._jit.arrays import Record
from anydensity._jit.decorators import borrowing_inlined, subroutine
from anydensity._sequence.averages import clip
from anydensity._sequence.profiles import gain, interpolate, knot_rate, learn_gain, move
from anydensity._sequence.series.state import CYCLE_KNOTS

LAGS = CYCLE_KNOTS // 2  # the search keeps as many means, newest first, and then their sums
_MEANS = 4 * LAGS  # at each stride; the autocorrelation of noise is then within about 0.07
_MIN_PEAK, _MIN_RISE = 0.2, 0.35
_LONGEST_STRIDE = 64
_MEMORY, _TRIAL, _MIN_TRIAL_STEPS = 16.0, 6.0, 256.0  # in cycles, cycles and records
_MIN_GAIN = 0.3
_MAX_ERRORS = 8.0  # mean errors that one value counts for


@borrowing_inlined
def expect(series: Record, time: float) -> float:
    """The profile at `time`, which is the key's count of records if it has no clock."""
    if not (series.period and time == time):
        return 0.0
    knots, place = _place(series, time)
    return gain(series.cycle_gain) * interpolate(series.cycle, knots, place)


@borrowing_inlined
def learn(series: Record, time: float, pace: float, deviation: float, unit: float) -> None:
    """Learn a value's `deviation` from its level. `unit` is the usual size of that."""
    series.cycle_steps = max(series.cycle_steps, 1.0)
    if not series.period:
        _search(series, time, pace, clip(deviation / unit, _MAX_ERRORS))
        return
    steps, age, (knots, place) = series.cycle_steps, series.cycle_age, _place(series, time)
    said = interpolate(series.cycle, knots, place)
    error = clip(deviation - said, _MAX_ERRORS * unit + abs(said))
    move(series.cycle, knots, place, knot_rate(knots / steps, int(age / steps), _MEMORY) * error)
    trial = max(_TRIAL * steps, _MIN_TRIAL_STEPS)
    if age >= steps:
        learn_gain(series.cycle_gain, said, error, unit, 2 / trial)
    series.cycle_age = min(age + 1, max(trial, _MEMORY * steps))
    if age >= trial and gain(series.cycle_gain) < _MIN_GAIN:
        _restart(series, 0.0, 4.0 if steps < LAGS else 16.0 if steps < 4 * LAGS else 1.0)


@borrowing_inlined
def _place(series: Record, time: float) -> tuple[int, float]:
    knots, cycles = (
        int(min(series.cycle_steps, CYCLE_KNOTS)),
        (time - series.cycle_origin) / series.period,
    )
    return knots, (cycles - np.floor(cycles)) * knots


@borrowing_inlined
def _search(series: Record, time: float, pace: float, value: float) -> None:
    work, stride = series.cycle, int(series.cycle_steps)
    work[0] += value / stride
    series.cycle_age += 1
    if int(series.cycle_age) & (stride - 1):
        return
    newest = work[0]
    for lag in range(LAGS):
        work[LAGS + lag] += newest * work[lag]
    for lag in range(LAGS - 1, 0, -1):
        work[lag] = work[lag - 1]
    work[0] = 0.0
    if series.cycle_age < _MEANS * stride:
        return
    steps = round(_peak(series) * stride)
    if steps and not 0.9 < steps * pace / DAY < 1.1:  # the day has a profile of its own
        series.cycle_origin = time
        _restart(series, steps * pace, steps)
    else:
        _restart(series, 0.0, 4.0 * stride if stride < _LONGEST_STRIDE else 1.0)


@subroutine
def _peak(series: Record) -> float:
    """The lag of the highest clear peak, between lags by a parabola; 0 if there is none."""
    sums, best, lowest = series.cycle[LAGS:], 0, series.cycle[LAGS + 1]
    for lag in range(2, LAGS - 1):
        here, lowest = sums[lag], min(lowest, sums[lag])
        clear = here > _MIN_PEAK * sums[0] and here - lowest > _MIN_RISE * sums[0]
        if clear and sums[lag - 1] < here >= sums[lag + 1] and (not best or here > sums[best]):
            best = lag
    if not best:
        return 0.0
    before, after = float(sums[best - 1]), float(sums[best + 1])
    return float(best + (before - after) / (2 * (before - 2 * sums[best] + after)))


@subroutine
def _restart(series: Record, period: float, steps: float) -> None:
    series.period, series.cycle_steps, series.cycle_age = period, steps, 0.0
    series.cycle_gain[0] = series.cycle_gain[1] = 0.0
    for knot in range(CYCLE_KNOTS):
        series.cycle[knot] = 0.0
