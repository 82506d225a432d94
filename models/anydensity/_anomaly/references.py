"""How a field's references learn: the levels and variances that `views.py` measures from.

All are running means, whose steps are clipped so that one value adds at most a quarter to a
variance. While a field is to blame for an incident, only its two short levels move.
"""

import math

from anydensity._anomaly import drift
from anydensity._anomaly.state import LONG_RUN, PREVIOUS, RECENT, SEASONAL, VIEWS
from anydensity._anomaly.views import (
    BLAMED,
    NEAR,
    ORDINARY,
    PREVIOUS_MEMORY,
    RECENT_MEMORY,
    SHUFFLED,
    variance,
)
from anydensity._jit.arrays import Record
from anydensity._jit.decorators import borrowing_inlined, subroutine
from anydensity._sequence.averages import clip, rate_of

_LEAST_CLIP, _MOST_CLIP = 3.0**2, 50.0**2  # z² that a value counts for
_MAX_EXCESS = 40.0  # that one value adds
_SENTINEL = 2.0**63  # a value this large is no burst
_NOISE_MEMORY = 64.0
_BURST, _SUSPECT = 2.0, 32.0  # values in a row; the second lets the slowest channel decide
_KNOWN = 256  # values, before which what stands out may only be new
_CHANGED, _MOVED = 3.0, 6.0  # σ; see `accept`
_POOLED = 0.2  # the weight of an accepted incident, beside the history


@borrowing_inlined
def start(field: Record, mean: float, scale: float) -> None:
    """Take the reference model's mean and scale, which a young key gets from order statistics."""
    for view in range(VIEWS):
        field.levels[view] = mean
        field.variances[view] = scale * scale * (SHUFFLED if view == PREVIOUS else 1.0)
    field.noise = field.variances[PREVIOUS]


@borrowing_inlined
def _clip_of(field: Record) -> float:
    return float(min(max(field.count / 4, _LEAST_CLIP), _MOST_CLIP))


@borrowing_inlined
def _limited(step: float, square: float) -> float:
    """`step`, cut to the root of `square`."""
    return step if step * step <= square else clip(step, math.sqrt(square))


@borrowing_inlined
def follow(field: Record, reading: Record) -> None:
    """Move the short levels. After a gap that is long for one, it starts again at the value."""
    adjusted, limit = reading.value - reading.season, _clip_of(field) * reading.factor**2
    for view, memory in ((RECENT, RECENT_MEMORY), (PREVIOUS, PREVIOUS_MEMORY)):
        before = field.before[view - RECENT]
        if not field.away:
            field.before[view - RECENT] = field.levels[view]
        elif abs(adjusted - before) < abs(adjusted - field.levels[view]):
            field.levels[view] = before  # it followed a fault, and now goes back at once
        step = _limited(adjusted - field.levels[view], limit * variance(field, reading, view))
        rate, move = rate_of(field.count, memory), reading.season - field.seasons[view - RECENT]
        field.levels[view] += rate * step + 1e-100  # never subnormal
        field.seasons[view - RECENT] += rate * move + 1e-100
        if reading.gap > max(memory, NEAR):
            field.levels[view], field.seasons[view - RECENT] = adjusted, reading.season
    field.away = field.away + 1 if field.blamed or reading.raw > BLAMED else 0.0
    square = min(reading.residuals[PREVIOUS] ** 2, _LEAST_CLIP * max(field.noise, reading.floor))
    field.noise += (square - field.noise) * (1 / _NOISE_MEMORY)


@borrowing_inlined
def is_suspect(field: Record) -> bool:
    """Whether it has begun to stand out for longer than a burst. Learning that could hide it."""
    return bool(
        field.evidence > BLAMED and _BURST < field.away <= _SUSPECT and field.count > _KNOWN
    )


@borrowing_inlined
def learn_number(field: Record, reading: Record, memory: float, opening: bool) -> None:
    """A field that has never varied takes its first move whole: it has no other scale."""
    first = field.variances[LONG_RUN] <= reading.floor and abs(reading.value) < _SENTINEL
    if field.blamed and not (opening and first):
        return
    most = math.inf if first else _clip_of(field)
    for view in range(VIEWS if reading.gap <= NEAR else RECENT):
        rate = rate_of(field.count if view == LONG_RUN else field.seasoned, memory)
        limit = most * variance(field, reading, view)
        square = min(reading.residuals[view] ** 2, limit)
        field.variances[view] += rate * (square - field.variances[view])
        if view < RECENT:
            value = reading.value - (reading.season if view == SEASONAL else 0.0)
            field.levels[view] += rate * _limited(value - field.levels[view], limit)
    field.count, field.floor = field.count + 1, reading.floor
    field.seasoned += 1
    field.linear = max(field.linear, reading.value < 0)
    if not field.blamed:
        drift.learn(field, reading)


@borrowing_inlined
def learn_label(field: Record, reading: Record, memory: float) -> None:
    field.away = field.away + 1 if reading.raw > ORDINARY else 0.0
    if not field.blamed:
        step = reading.value - field.levels[LONG_RUN]
        field.levels[LONG_RUN] += rate_of(field.count, memory) * step
        field.count += 1


@borrowing_inlined
def learn_excess(field: Record, reading: Record, memory: float) -> None:
    for side in range(2):
        field.excess[side] = field.excess[side] * (1 - 1 / memory) + 1e-30
    field.excess[reading.side] += min(max(reading.raw - ORDINARY, 0.0), _MAX_EXCESS)


@subroutine
def accept(field: Record, mean: float, scale: float, factor: float) -> float:
    """Make normal what the field has been in the incident. Returns how far its level moves.

    Unless it was far away, both regimes stay normal: the two are pooled.
    """
    usual, away = max(field.variances[SEASONAL], field.floor), mean - field.levels[SEASONAL]
    spread = (scale / factor) ** 2
    if not field.blamed and away * away + spread < _CHANGED**2 * usual:
        return 0.0
    field.linear = max(field.linear, mean < field.levels[SEASONAL] / 4)
    moved = away * away > _MOVED**2 * max(usual, scale * scale)
    step, pooled = (away, 0.0) if moved else (_POOLED * away, _POOLED * (1 - _POOLED) * away * away)
    for view in range(VIEWS):
        if view < RECENT:
            field.levels[view] += step
            field.variances[view] = max(field.variances[view], spread) + pooled
        else:
            field.levels[view] = mean if moved else field.levels[PREVIOUS]
            field.variances[view] = max(field.variances[view], field.noise)
    field.anchor_dof = field.away = 0.0
    return float(step)
