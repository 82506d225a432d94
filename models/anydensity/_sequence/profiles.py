"""Daily and weekly profiles of a field's centre and spread.

    season(t) = g_day · day(t) + g_week · week(t),    spread(t) = day_spread(t) · week_spread(t)

A centre's profile is straight between knots, and is learned by least mean squares. Its gain g,
from 0 to 1, is the slope of a regression of the values on what it said before it learned them. So
a field without that period pays nothing for it. A spread's profile is a factor in each bin.
"""

import math

import numpy as np

from anydensity._data.times import DAY, WEEK
from anydensity._jit.arrays import Floats, Record, Singles
from anydensity._jit.decorators import borrowing_inlined, kernel, subroutine
from anydensity._sequence.averages import LARGEST, clip, mean_distance, rate_of

DAY_KNOTS, DAY_SPREADS = 288, 72  # every 5 minutes, and every 20
WEEK_KNOTS, WEEK_SPREADS = 84, 14  # every 2 hours, and every 12
CALENDAR = np.dtype(
    [
        ("base", "f8"),  # the level that the profiles are measured from
        ("seconds", "f8"),  # that they have learned
        ("normalised", "f8"),  # and had when the factors were last brought to 1
        ("error", "f4"),  # the mean distance from the two together
        ("step", "f4"),  # the mean distance from the last few values, at any time of day
        ("day_gain", "f4", 2),
        ("week_gain", "f4", 2),
        ("day", "f4", DAY_KNOTS),
        ("week", "f4", WEEK_KNOTS),
        ("day_spread", "f4", DAY_SPREADS),  # these two are factors, less 1
        ("week_spread", "f4", WEEK_SPREADS),
        # For each bin of the day: the last day with an incident there, and how many in a row.
        ("incident_day", "u1", DAY_SPREADS),
        ("incident_days", "u1", DAY_SPREADS),
    ],
    align=True,
)
"""One field's profiles, in its key's block. This is a stored format."""

_DAYS, _WEEKS = 8.0, 4.0  # that the profiles remember
_BASE_SECONDS = 3 * DAY  # a shorter memory would take the weekend for a change of level
FIRST_DAYS = 2 * DAY  # so long, the daily profile takes errors whole, and the weekly none
FIRST_WEEK = FIRST_DAYS + WEEK
_MAX_ERRORS, _MAX_FIRST_ERRORS = 4.0, 1000.0  # mean errors that one value may move a profile by
_SPREAD_PRIOR, _MAX_SPREAD_STEP = 8.0, 8.0  # values that a factor of 1 counts for; times the factor
_MIN_SPREAD = 1 / 32
_STEP_MEMORY = 16384.0
_RECURRING = 3  # days in a row, after which an incident at the same time is a daily job


@borrowing_inlined
def interpolate(knots: Singles, count: int, place: float) -> float:
    """A closed curve through the first `count` knots, at a `place` from 0 up to `count`."""
    left = min(int(place), count - 1)
    right = left + 1 if left + 1 < count else 0
    return float(knots[left] + (place - left) * (knots[right] - knots[left]))


@borrowing_inlined
def move(knots: Singles, count: int, place: float, step: float) -> None:
    """Share `step` between the knots on both sides of `place`."""
    left = min(int(place), count - 1)
    knots[left] += (1 - (place - left)) * step
    knots[left + 1 if left + 1 < count else 0] += (place - left) * step


@borrowing_inlined
def gain(sums: Singles) -> float:
    """From the means of profile · value and of profile², both over a squared scale."""
    return min(float(sums[0] / sums[1]), 1.0) if sums[0] > 0 and sums[1] > 0 else 0.0


@borrowing_inlined
def learn_gain(sums: Singles, said: float, error: float, unit: float, rate: float) -> None:
    said, value = said / unit, (said + error) / unit
    sums[0] += rate * (clip(said * value, 1e30) - sums[0])
    sums[1] += rate * (min(said * said, 1e30) - sums[1])


@borrowing_inlined
def expect(calendar: Record, moment: float) -> tuple[float, float]:
    """The season and the spread's factor, `moment` seconds into the week."""
    if not (calendar.seconds and moment == moment):
        return 0.0, 1.0
    of_day, of_week = _phases(moment)
    season = gain(calendar.day_gain) * interpolate(calendar.day, DAY_KNOTS, of_day * DAY_KNOTS)
    season += gain(calendar.week_gain) * interpolate(
        calendar.week, WEEK_KNOTS, of_week * WEEK_KNOTS
    )
    return season, _factor(calendar, of_day, of_week)


@borrowing_inlined
def _factor(calendar: Record, of_day: float, of_week: float) -> float:
    by_day = 1.0 + calendar.day_spread[int(of_day * DAY_SPREADS)]
    return float(by_day * (1.0 + calendar.week_spread[int(of_week * WEEK_SPREADS)]))


@borrowing_inlined
def edge(calendar: Record, moment: float, pace: float) -> float:
    """How far the daily profile moves between its knots here, if records come between them."""
    if not (0 < pace < DAY / DAY_KNOTS and moment == moment):
        return 0.0
    left = int(_phases(moment)[0] * DAY_KNOTS)
    change = calendar.day[(left + 1) % DAY_KNOTS] - calendar.day[left]
    return gain(calendar.day_gain) * abs(float(change))


@kernel
def expect_all(calendars: Record, moments: Floats) -> Singles:
    """The seasons and factors [n, d, 2] of `calendars` [d], at `moments` [n]."""
    out = np.empty((len(moments), len(calendars), 2), np.float32)
    for i in range(len(moments)):
        for j in range(len(calendars)):
            out[i, j, 0], out[i, j, 1] = expect(calendars[j], moments[i])
    return out


@borrowing_inlined
def learn_centre(
    calendar: Record, moment: float, pace: float, value: float, floor: float, daily: bool
) -> None:
    """Learn a value that comes every `pace` seconds. Unless `daily`, only the week does."""
    seconds, (of_day, of_week) = calendar.seconds, _phases(moment)
    if not seconds:
        calendar.base, calendar.error = value, abs(value) / 4
    day = interpolate(calendar.day, DAY_KNOTS, of_day * DAY_KNOTS)
    week = interpolate(calendar.week, WEEK_KNOTS, of_week * WEEK_KNOTS)
    error, unit = (
        value - calendar.base - day - gain(calendar.week_gain) * week,
        calendar.error + floor,
    )
    # A knot that is already far out, or in a wide bin, may move further: a job can grow.
    limit = _MAX_ERRORS * unit * max(1.0 + calendar.day_spread[int(of_day * DAY_SPREADS)], 1.0)
    limit = limit + abs(day) if seconds >= FIRST_DAYS else _MAX_FIRST_ERRORS * unit
    count = seconds / pace
    calendar.seconds += pace
    if daily:
        calendar.base += rate_of(count, max(_BASE_SECONDS / pace, 16.0)) * clip(error, limit)
        calendar.error = mean_distance(calendar.error, abs(error), rate_of(count, 1024.0), floor)
    if 2 * pace <= DAY and daily:
        rate = knot_rate(pace * DAY_KNOTS / DAY, int(seconds / DAY), _DAYS)
        move(calendar.day, DAY_KNOTS, of_day * DAY_KNOTS, rate * clip(error, limit))
        if seconds >= DAY:
            learn_gain(calendar.day_gain, day, clip(error, limit), unit, pace / (2 * DAY))
    if 2 * pace <= WEEK and seconds >= FIRST_DAYS:
        weeks = int((seconds - FIRST_DAYS) / WEEK)
        error = value - calendar.base - day - week
        error = clip(error, limit + abs(week) if weeks else _MAX_FIRST_ERRORS * unit)
        rate = knot_rate(pace * WEEK_KNOTS / WEEK, weeks, _WEEKS)
        move(calendar.week, WEEK_KNOTS, of_week * WEEK_KNOTS, rate * error)
        if weeks:
            learn_gain(calendar.week_gain, week, error, unit, pace / (2 * WEEK))


@subroutine
def is_recurring(calendar: Record, time: float, moment: float) -> bool:
    """Note an incident at this time. Returns whether it has become a daily one."""
    at, day = int(_phases(moment)[0] * DAY_SPREADS), round((time - moment % DAY) / DAY) & 255
    if day != calendar.incident_day[at]:
        again = (day - calendar.incident_day[at]) & 255 == 1
        calendar.incident_days[at] = min(calendar.incident_days[at] + 1, _RECURRING) if again else 1
        calendar.incident_day[at] = day
    return bool(calendar.incident_days[at] >= _RECURRING)


@subroutine
def learn_whole(calendar: Record, moment: float, pace: float, value: float, floor: float) -> None:
    """The daily profile takes a value as it would on its first day."""
    of_day, of_week = _phases(moment)
    said = interpolate(calendar.day, DAY_KNOTS, of_day * DAY_KNOTS)
    week = interpolate(calendar.week, WEEK_KNOTS, of_week * WEEK_KNOTS)
    error = value - calendar.base - said - gain(calendar.week_gain) * week
    if 2 * pace <= DAY:
        rate = knot_rate(pace * DAY_KNOTS / DAY, 0, 1)
        move(calendar.day, DAY_KNOTS, of_day * DAY_KNOTS, rate * error)
        learn_gain(calendar.day_gain, said, error, calendar.error + floor, pace / (2 * DAY))


@borrowing_inlined
def learn_spread(
    calendar: Record, moment: float, pace: float, distance: float, floor: float, daily: bool
) -> None:
    """Learn a value's `distance` from the last few. Unless `daily`, only the week does."""
    (of_day, of_week), count = _phases(moment), calendar.seconds / pace
    factor = _factor(calendar, of_day, of_week)
    expected = (calendar.step or distance + floor) * factor
    ratio = min((distance + floor) / expected, _MAX_SPREAD_STEP)
    if daily:
        usual = ratio * expected / factor
        calendar.step += rate_of(max(count - 1, 0.0), _STEP_MEMORY) * (usual - calendar.step)
        if calendar.seconds >= calendar.normalised + DAY / 4:
            _normalise(calendar)
    if 2 * pace <= DAY and daily:
        values = min(count, 2 * _DAYS * DAY / pace) / DAY_SPREADS
        _scale(
            calendar.day_spread, int(of_day * DAY_SPREADS), (ratio - 1) / (_SPREAD_PRIOR + values)
        )
    if 2 * pace <= WEEK and calendar.seconds >= FIRST_DAYS:
        values = min(count, _WEEKS * WEEK / pace) / WEEK_SPREADS
        _scale(
            calendar.week_spread,
            int(of_week * WEEK_SPREADS),
            (ratio - 1) / (_SPREAD_PRIOR + values),
        )


@subroutine
def _normalise(calendar: Record) -> None:
    """Move what all bins share into `step`. The week's median is 1, however noisy weekends are."""
    day, week, logs, median = calendar.day_spread, calendar.week_spread, 0.0, np.inf
    for at in range(DAY_SPREADS):
        logs += math.log1p(day[at])
    for at in range(WEEK_SPREADS):
        below = 0
        for other in range(WEEK_SPREADS):
            below += week[other] <= week[at]
        median = min(median, 1.0 + week[at]) if 2 * below >= WEEK_SPREADS else median
    mean = math.exp(logs / DAY_SPREADS)
    for at in range(DAY_SPREADS):
        _scale(day, at, 1 / mean - 1)
    for at in range(WEEK_SPREADS):
        _scale(week, at, 1 / median - 1)
    calendar.step = min(max(calendar.step * mean * median, 1 / LARGEST), LARGEST)
    calendar.normalised = calendar.seconds


@borrowing_inlined
def knot_rate(share: float, cycles: float, memory: float) -> float:
    """The step for a value that stands for `share` of the time between two knots."""
    return min(1.5 * share, 1.0) * rate_of(cycles, memory)


@borrowing_inlined
def _scale(factors: Singles, at: int, change: float) -> None:
    factors[at] = min(max((1.0 + factors[at]) * (1 + change), _MIN_SPREAD), 1 / _MIN_SPREAD) - 1


@borrowing_inlined
def _phases(moment: float) -> tuple[float, float]:
    """How far through the day and the week, each from 0 up to 1."""
    days = min(moment * (1 / DAY) + 1e-12, 6.9999999)  # a bin's first instant must not round down
    return days - int(days), days * (1 / 7)
