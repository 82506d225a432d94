"""Fills in a READING for each field of a record, from its key's state."""

import math

import numpy as np

from anydensity._anomaly import drift, references, views
from anydensity._anomaly.arguments import Key, Policy, Setting, When
from anydensity._anomaly.state import LONG_RUN, SEASONAL
from anydensity._anomaly.views import ORDINARY, YOUNG
from anydensity._data.times import WEEK
from anydensity._jit.arrays import Floats, Record, Singles
from anydensity._jit.decorators import borrowing_inlined, subroutine
from anydensity._jit.logs import log
from anydensity._sequence import estimate, fields, key_statistics, profiles
from anydensity._sequence import layout as at
from anydensity._sequence import work as w

_MEMORY = 65536.0  # values, and at least a week of them
FLOOR = 0.2  # of the members' least scale: a constant's first step of its resolution is 12 σ
_MAX_RISE = 1e4  # of a field's least variance, over its usual one
_PEAK_ERROR = 0.05  # the share by which a job or a busy hour differs from one day to the next
_SLACK = 2.0  # the spread's profile is noisy, so a factor this far from 1 counts for half


@borrowing_inlined
def memory_of(policy: Policy, pace: float) -> float:
    """Of a field's references, in values."""
    if pace and policy.memory:
        return max(policy.memory / pace / math.log(2), YOUNG)
    return max(_MEMORY, WEEK / pace if pace else 0.0)


@borrowing_inlined
def expect_seasons(key: Key, moment: float, readings: Record, work: Floats, out: Singles) -> None:
    """Write each number's season and factor to `out` [d, 2], its reading and the members' `work`."""
    for j in range(len(out)):
        out[j, 0], out[j, 1] = profiles.expect(key.calendars[j], moment)
        readings[j].season = work[w.SHIFT + j] = out[j, 0]
        change = out[j, 1] - 1.0
        factor = 1 + change**3 / (change**2 + _SLACK**2)
        if out[j, 0] > 0 and key.fields[j].floor:
            usual = max(key.fields[j].variances[SEASONAL], key.fields[j].floor)
            factor = math.sqrt(factor**2 + min((_PEAK_ERROR * out[j, 0]) ** 2 / usual, 1e6))
        readings[j].factor = factor


@borrowing_inlined
def read(
    key: Key, row: Floats, when: When, setting: Setting, burstiness: Floats, work: Floats,
    readings: Record,
) -> None:  # fmt: skip
    """`work` is as `estimate.measure` left it."""
    layout, prior, memory = setting.layout, setting.prior, memory_of(setting.policy, when.pace)
    for j in range(layout.d):
        field, it = key.fields[j], readings[j]
        it.value = work[w.VALUES + j]
        if it.value != it.value:
            continue
        if field.count <= at.RING_SIZE and not field.blamed:
            mean, scale = estimate.reference_of(key.state, layout, j)
            references.start(field, mean, scale)
        it.floor = max((FLOOR * work[w.FLOOR + j]) ** 2, 1e-300)
        if field.count >= YOUNG and it.floor > _MAX_RISE * max(
            field.floor, field.variances[LONG_RUN]
        ):
            it.floor = field.floor  # sentinels in the pool's sample have coarsened the resolution
        it.doubt = 0.0
        if field.count < YOUNG:  # it may yet prove to vary as much as the whole feed does
            it.doubt = (prior.scale[j] * (1 - field.count / YOUNG) / (field.count + 1)) ** 2
        it.gap, it.stuck = max(when.gap, key.head.records - field.seen + 1), fields.repeats(work, j)
        views.read_number(field, it, memory, burstiness[j])
        it.drift = drift.evidence(field, it)
    counts = key.small[layout.categories :]
    for j in range(layout.d, len(readings)):
        field, it, size = key.fields[j], readings[j], prior.sizes[j - layout.d]
        it.value = np.nan
        if row[j] == row[j]:
            it.value = -log(key_statistics.category_share(counts, size, row[j]))
            views.read_label(field, it, memory, burstiness[j])
        counts = counts[size + 1 :]


@subroutine
def excuse(key: Key, policy: Policy, d: int, work: Floats, readings: Record) -> int:
    """Mark the numbers whose moves the rules do not care about.

    Those that are not ordinary are left out of `work`'s `EXCUSED` row. Returns how many it holds.
    """
    left = 0
    for j in range(d):
        it = readings[j]
        work[w.EXCUSED + j] = work[w.X + j]
        if it.value != it.value:
            continue
        view = views.strongest(it)
        change = it.value - views.centre(key.fields[j], it, SEASONAL if it.stuck else view)
        it.excused = change * policy.directions[j] < 0 or abs(change) < policy.min_changes[j]
        if it.excused and it.evidence > ORDINARY:
            work[w.EXCUSED + j] = np.nan
        else:
            left += 1
    return left
