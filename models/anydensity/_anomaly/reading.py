"""Fills in a READING for each field of a record, from its key's state."""

import math

import numpy as np

from anydensity._anomaly import drift, references, views
from anydensity._anomaly.arguments import Arrival, Policy, Setting
from anydensity._anomaly.state import LONG_RUN, SEASONAL
from anydensity._anomaly.views import ORDINARY, YOUNG
from anydensity._data.times import WEEK
from anydensity._jit.arrays import Floats, Singles
from anydensity._jit.decorators import borrowing_inlined, subroutine
from anydensity._jit.logs import log
from anydensity._jit.simd.vectors import DOUBLE_LANES, load, store
from anydensity._sequence import estimate, fields, key_statistics, profiles
from anydensity._sequence import layout as at
from anydensity._sequence import work as w

_MEMORY = 65536.0  # values, and at least a week of them
_FLOOR = 0.2  # of the members' least scale: a constant's first step of its resolution is 12 σ
_STEP = 40.0  # times that variance, for a field that wanders: a step of its resolution is 2 σ
_MAX_RISE = 1e4  # of a field's least variance, over its usual one
_PEAK_ERROR = 0.05  # the share by which a job or a busy hour differs from one day to the next
_EDGE_ERROR = 0.2  # the share of a sharp edge that a straight line between two knots misses
_SLACK = 2.0  # the spread's profile is noisy, so a factor this far from 1 counts for half


@borrowing_inlined
def memory_of(policy: Policy, pace: float) -> float:
    """Of a field's references, in values."""
    if pace and policy.memory:
        return max(policy.memory / pace / math.log(2), YOUNG)
    return max(_MEMORY, WEEK / pace if pace else 0.0)


@borrowing_inlined
def expect_seasons(it: Arrival, out: Singles) -> None:
    """Write each number's season and factor to `out` [d, 2], and to the scratch arrays."""
    for j in range(len(out)):
        out[j, 0], out[j, 1] = profiles.expect(it.calendars[j], it.when.moment)
        it.readings[j].season = it.work[w.SHIFT + j] = out[j, 0]
        change = out[j, 1] - 1.0
        factor = 1 + change**3 / (change**2 + _SLACK**2)
        field, error = it.fields[j], _PEAK_ERROR * max(out[j, 0], 0.0)
        error += _EDGE_ERROR * profiles.edge(it.calendars[j], it.when.moment, it.when.pace)
        if error and field.floor:
            usual = max(field.variances[SEASONAL], field.floor)
            factor = math.sqrt(factor**2 + min(error**2 / usual, 1e6))
        it.readings[j].factor = factor


@borrowing_inlined
def read(it: Arrival, setting: Setting, burstiness: Floats) -> None:
    """It follows `estimate.measure`."""
    layout, prior, memory = setting.layout, setting.prior, memory_of(setting.policy, it.when.pace)
    for j in range(layout.d):
        field, reading = it.fields[j], it.readings[j]
        reading.value = it.work[w.VALUES + j]
        if reading.value != reading.value:
            continue
        if field.count <= at.RING_SIZE and not field.blamed:
            mean, scale = estimate.reference_of(it.state, layout, j)
            references.start(field, mean, scale)
        reading.floor = max((_FLOOR * it.work[w.FLOOR + j]) ** 2, 1e-300)
        usual = max(field.floor, field.variances[LONG_RUN])
        if field.count >= YOUNG and reading.floor > _MAX_RISE * usual:
            reading.floor = field.floor  # sentinels have coarsened the pool's resolution
        reading.doubt = min(field.variances[LONG_RUN], _STEP * reading.floor)
        if field.count < YOUNG:  # it may yet prove to vary as much as the whole feed does
            scale = prior.scale[j] * (1 - field.count / YOUNG) / (field.count + 1)
            reading.doubt = max(reading.doubt, scale**2)
        reading.gap = max(it.when.gap, it.key.records - field.seen + 1)
        reading.stuck = fields.repeats(it.work, j)
        views.read_number(field, reading, memory, burstiness[j])
        reading.drift = drift.evidence(field, reading)
        reading.in_joint = views.in_joint(estimate.square_alone(layout, j, it.work), layout.timed)
    counts = it.small[layout.categories :]
    for j in range(layout.d, len(it.readings)):
        field, reading, size = it.fields[j], it.readings[j], prior.sizes[j - layout.d]
        reading.value = np.nan
        if it.row[j] == it.row[j]:
            reading.value = -log(key_statistics.category_share(counts, size, it.row[j]))
            views.read_label(field, reading, memory, burstiness[j])
        counts = counts[size + 1 :]


@subroutine
def excuse(it: Arrival, policy: Policy, d: int) -> int:
    """Mark the numbers whose moves the rules do not care about.

    Those that are not ordinary are left out of the `EXCUSED` row. Returns how many it holds.
    """
    for j in range(0, d, DOUBLE_LANES):
        store(it.work, w.EXCUSED + j, load(it.work, w.X + j))
    left = 0
    for j in range(d):
        reading = it.readings[j]
        if reading.value != reading.value:
            continue
        view = SEASONAL if reading.stuck else views.strongest(reading)
        change = reading.value - views.centre(it.fields[j], reading, view)
        reading.excused = change * policy.directions[j] < 0 or abs(change) < policy.min_changes[j]
        if reading.excused and reading.evidence > ORDINARY:
            it.work[w.EXCUSED + j] = np.nan
        else:
            left += 1
    return left
