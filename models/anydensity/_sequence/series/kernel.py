"""The kernels that take records through their keys' series, and through their keys' weights."""

import math
from typing import NamedTuple

import numpy as np

from anydensity._jit.arrays import Bools, Floats, Ints, Record, Singles
from anydensity._jit.decorators import borrowing_inlined, borrowing_kernel, kernel, subroutine
from anydensity._sequence.averages import LARGEST, clip, rate_of
from anydensity._sequence.key_statistics import note_time
from anydensity._sequence.series import (
    autoregression,
    cycles,
    experts,
    horizons,
    labels,
    views,
)
from anydensity._sequence.series.state import (
    CODES,
    EXPERTS,
    FEATURES,
    FORECASTERS,
    LONG,
    MEMBERS,
    SLOW,
    States,
)
from anydensity._sequence.series.views import RECENT, VIEWS

FAR = 64.0  # steps from a key's last record, beyond which its sequence members have no say
MIN_RECORDS = 4  # that a key needs before they have one
_MIN_FLOOR = 1e-30
_WEIGHT_MEMORY, _MIN_WEIGHT, FIRST_WEIGHT = 16.0, 2e-4, 0.02


class Fields(NamedTuple):
    """What is the same for all keys."""

    resolution: Floats  # [d]
    own_resolution: Bools  # [d] whether a key's may be finer
    centre: Floats  # [d] with `scale`, what is expected of a field that a key has never had
    scale: Floats  # [d]
    sizes: Ints  # of the categorical fields
    keyed: bool
    timed: bool


class Records(NamedTuple):
    rows: Floats  # [n, width]
    times: Floats  # [n] seconds since 1970
    seasons: Singles  # [n, d, 2] by the calendar, and the factors of the spread; unread if untimed
    inside: Bools  # [n] whether the gate passes it
    slots: Ints  # [n] each one's key among the states, whose last is blank and stays so


class Expected(NamedTuple):
    """What was expected of each record, before it was learned."""

    near: Bools  # [n] whether its key's earlier records have a say
    stray: Bools  # [n] out of range, unlike its key's last record; such a one is not learned
    views: Floats  # [n, d, 2, VIEWS] centres and spreads
    scales: Floats  # [n, d] of the residuals
    log_numbers: Floats  # [n] the log density of its numeric fields, each by its own experts
    log_labels: Floats  # [n] and that of its categorical ones

    @classmethod
    def empty(cls, n: int, d: int) -> "Expected":
        flags, logs = np.empty((2, n), np.bool_), np.empty((2, n))
        return cls(flags[0], flags[1], np.empty((n, d, 2, VIEWS)), np.empty((n, d)), *logs)


class Work(NamedTuple):
    """Scratch arrays. `experts` and `weights` are left as they were for the last record."""

    experts: Floats  # [d, 2, EXPERTS] centres and scales
    weights: Floats  # [d, EXPERTS]
    features: Floats
    parts: Floats

    @classmethod
    def empty(cls, d: int) -> "Work":
        rest = np.empty((d, EXPERTS)), np.empty(FEATURES), np.empty(max(EXPERTS, FORECASTERS))
        return cls(np.empty((d, 2, EXPERTS)), *rest)


class _When(NamedTuple):
    time: float  # or the key's count of records, without a time field
    pace: float  # 0 while it is unknown
    gap: float  # steps since the key's last record


@borrowing_kernel
def estimate(
    states: States, fields: Fields, records: Records, places: Ints, learn: bool, out: Expected,
    work: Work,
) -> None:  # fmt: skip
    """Write to `out` what is expected of the records at `places`. With `learn`, keys learn them."""
    d = len(fields.resolution)
    for i in places:
        slot, row = records.slots[i], records.rows[i]
        key, learning = states.keys[slot], learn and slot < len(states.keys) - 1
        when = _when(key, fields, records.times[i])
        out.near[i] = key.records >= MIN_RECORDS and abs(when.gap) <= FAR
        out.stray[i] = not (records.inside[i] or key.gated)
        if learning:
            key.gated, learning = not records.inside[i], not out.stray[i]
        logs, product = 0.0, 1.0
        for j in range(d):
            series, calendar = states.series[slot, j], (0.0, 1.0)
            if fields.timed and when.time == when.time:
                calendar = (
                    np.float64(records.seasons[i, j, 0]),
                    np.float64(records.seasons[i, j, 1]),
                )
            height, out.scales[i, j] = _field(
                series, calendar, fields, j, when, row[j], learning, out.views[i, j], work
            )
            product *= height
            if not 1e-100 < product < 1e100:
                logs, product = logs + np.log(product), 1.0
        out.log_numbers[i], out.log_labels[i] = logs + np.log(product), 0.0
        cells = states.labels[slot]
        for c, size in enumerate(fields.sizes):
            if row[d + c] == row[d + c]:
                chance = labels.probability(cells, size, int(row[d + c]), learning)
                out.log_labels[i] += math.log(chance)
            cells = cells[CODES + size :]
        if learning:
            _note_record(key, records.times[i], when)


@borrowing_inlined
def _when(key: Record, fields: Fields, time: float) -> _When:
    if not fields.timed:
        return _When(key.records, 1.0, 1.0)
    pace = key.clock[0]
    if time != time:  # with a key it is that key's next record, and without one it is no one's
        return _When(np.nan, pace, 1.0 if fields.keyed else np.inf)
    return _When(time, pace, (time - key.time) / pace if pace else 1.0)


@borrowing_inlined
def _note_record(key: Record, time: float, when: _When) -> None:
    key.records += 1
    if time == time:
        note_time(key.clock, time, 2**12)
        if not -FAR <= when.gap < 0:  # a late record does not turn the clock back
            key.time = time


@borrowing_inlined
def _field(
    series: Record, calendar: tuple[float, float], fields: Fields, j: int, when: _When,
    value: float, learn: bool, expected: Floats, work: Work,
) -> tuple[float, float]:  # fmt: skip
    """The density of a field's `value`, or 1 if it is missing, and the scale of its residuals."""
    floor, laid = _floor(series, fields, j), work.experts[j]
    if not series.count:
        if learn and value == value:
            views.start(series, clip(value, LARGEST))
            experts.start(series)
            series.count = 1.0
        return _unknown(fields.centre[j], fields.scale[j], value, expected, laid, work.weights[j])
    by_calendar, factor = calendar
    season = by_calendar + cycles.expect(series, when.time)
    views.expect(series, season, factor, when.gap, work.features, expected)
    experts.lay_out(series, expected, when.gap, floor, laid)
    scale = math.sqrt(laid[1, experts.QUICK] * laid[1, experts.USUAL])
    if not learn:
        for k in range(EXPERTS):
            work.weights[j, k] = series.weights[k]
    if value != value:
        return 1.0, scale
    logarithm = math.log(value) if value > 0 else 0.0
    height = experts.density(series, laid, value, logarithm, work.parts)
    if learn:
        if height > 1e-300 and abs(when.gap) <= FAR:
            experts.learn_weights(series, work.parts, height)
        value = clip(value, LARGEST)
        experts.learn_shapes(series, value, min(logarithm, math.log(LARGEST)))
        _learn(series, when, value, by_calendar, season, factor, floor, expected, work)
    return height, scale


@borrowing_inlined
def _learn(
    series: Record, when: _When, value: float, by_calendar: float, season: float,
    factor: float, floor: float, expected: Floats, work: Work,
) -> None:  # fmt: skip
    error, unit = value - expected[0, RECENT], series.usual_error + floor
    if when.pace and when.time == when.time:
        level = LONG if series.cycle_steps > (256 if series.period else 4) else SLOW
        deviation = value - by_calendar - series.levels[level] + series.season_levels[level]
        cycles.learn(series, when.time, when.pace, deviation, series.seasonal_error + floor)
    if abs(when.gap) <= FAR:
        autoregression.learn(series, work.features, value, error, unit)
    views.learn_spreads(series, value, expected, factor, floor)
    views.learn_levels(series, value, season, floor)
    series.count += 1
    horizons.learn(series, value, season, factor, floor, work.parts)


@borrowing_inlined
def _floor(series: Record, fields: Fields, j: int) -> float:
    """The least scale: that of a t whose peak is one over the resolution."""
    step = views.resolution_of(series, fields.resolution[j], fields.own_resolution[j])
    return float(min(max(experts.PEAK * step, _MIN_FLOOR), LARGEST))


@subroutine
def _unknown(
    centre: float, scale: float, value: float, expected: Floats, laid: Floats, weights: Floats
) -> tuple[float, float]:
    """`_field` for a field that the key has never had: one heavy-tailed expert."""
    for view in range(VIEWS):
        expected[0, view], expected[1, view] = centre, scale
    for k in range(EXPERTS):
        laid[0, k], laid[1, k], weights[k] = centre, scale, k == experts.TAIL
    z = (value - centre) / scale
    return 1 / (math.pi * scale * (1 + z * z)) if value == value else 1.0, scale


@kernel
def stack(keys: Record, slots: Ints, table: Floats, learn: Bools) -> Floats:
    """Each record's log density [n], from its members' [MEMBERS, n] and its key's weights.

    The weights follow the last few records that are to `learn` [n], by online EM. A member with a
    score of NaN is absent, and the first one has its weight.
    """
    out: Floats = table[0].copy()
    parts = np.empty(MEMBERS)
    for i in range(len(slots)):
        if out[i] != out[i]:
            continue
        key, best = keys[slots[i]], out[i]
        weights = key.weights
        for m in range(1, MEMBERS):
            best = table[m, i] if table[m, i] > best else best
        rest, total = 1.0, 0.0
        for m in range(1, MEMBERS):
            weight = (weights[m] or FIRST_WEIGHT) if table[m, i] == table[m, i] else 0.0
            parts[m] = weight * math.exp(table[m, i] - best) if weight else 0.0
            rest, total = rest - weight, total + parts[m]
        total += rest * math.exp(out[i] - best)
        out[i] = best + math.log(total)
        if learn[i]:
            rate = rate_of(key.weighed + 2, _WEIGHT_MEMORY)
            key.weighed += 1
            for m in range(1, MEMBERS):
                if table[m, i] == table[m, i]:
                    share = parts[m] / total * (1 - MEMBERS * _MIN_WEIGHT) + _MIN_WEIGHT
                    weight = weights[m] or FIRST_WEIGHT
                    weights[m] = weight + rate * (share - weight)
    return out


@kernel
def floor_of(states: States, fields: Fields, j: int) -> float:
    """The least scale of the first key's field j."""
    return _floor(states.series[0, j], fields, j)


@kernel
def cycle_at(states: States, j: int, times: Floats) -> Floats:
    """The first key's other period [n], for field j at these times."""
    out = np.empty(len(times))
    for i in range(len(times)):
        out[i] = cycles.expect(states.series[0, j], times[i])
    return out


@kernel
def forecasts(states: States, j: int, steps: int) -> tuple[Floats, Floats]:
    """For the first key's field j: `horizons.forecast` at each step, and the horizons' weights."""
    series = states.series[0, j]
    out, weights = np.empty((steps, FORECASTERS)), np.empty(series.losses.shape)
    for step in range(steps):
        horizons.forecast(series, step + 1.0, out[step])
    for at in range(len(weights)):
        horizons.weigh(series.losses[at], weights[at])
    return out, weights
