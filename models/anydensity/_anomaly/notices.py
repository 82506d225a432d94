"""What the kernel notes of a record that raises an alert or an event, before learning it."""

import math

import numpy as np

from anydensity._anomaly import drift, views
from anydensity._anomaly.arguments import Arrival, Detections
from anydensity._anomaly.state import LONG_RUN, SEASONAL
from anydensity._jit.arrays import Floats, Record
from anydensity._jit.decorators import borrowing_inlined, subroutine
from anydensity._sequence.layout import Layout

Z_99 = 2.326  # an expected range runs from the 1st percentile to the 99th
_WIDENED = 1.5  # times the usual spread


@subroutine
def add(out: Detections, it: Arrival, incident: int, event: int, layout: Layout) -> None:
    place = out.noted[0]
    out.noted[0] += 1
    notice = out.notices[place]
    notice.row, notice.incident = it.place, incident
    notice.event, notice.since = event, it.key.since
    for cell in range(layout.size):
        out.members[place, cell] = it.state[cell]
    for j in range(len(it.readings)):
        field, reading, finding = it.fields[j], it.readings[j], out.findings[place, j]
        finding.evidence, finding.season = np.nan, reading.season
        if reading.value != reading.value:
            continue
        lately = max(reading.evidence, field.evidence, 0.0)
        drifted = reading.drift > max(drift.THRESHOLD / 2, lately)
        finding.evidence = 0.0 if reading.excused else reading.drift if drifted else lately
        finding.blamed, finding.stuck = field.blamed, reading.stuck
        if j < layout.d:
            expected = _range(field, reading, views.strongest(reading), drifted)
            finding.low, finding.median, finding.high = expected


@subroutine
def write_bands(it: Arrival, out: Floats) -> None:
    """What is usual for each number at this time, to `out` [d, 3]; NaN where the record lacks it.

    Where another view finds the value far out, it is that view's range.
    """
    for j in range(len(out)):
        field, reading = it.fields[j], it.readings[j]
        out[j, 0] = out[j, 1] = out[j, 2] = np.nan
        if reading.value == reading.value:
            hidden = reading.evidence > views.BLAMED and reading.squares[SEASONAL] < Z_99**2
            view = views.strongest(reading) if hidden and not field.blamed else SEASONAL
            # A first day's profile learns a fault, and the references learn a slow leak's start.
            view = LONG_RUN if field.blamed and reading.factor > _WIDENED else view
            drifted = reading.drift > drift.THRESHOLD / 4 or (field.blamed and field.anchor_dof)
            low, median, high = _range(field, reading, view, bool(drifted) and view != LONG_RUN)
            out[j, 0], out[j, 1], out[j, 2] = low, median, high


@borrowing_inlined
def _range(field: Record, reading: Record, view: int, drifted: bool) -> tuple[float, float, float]:
    centre, variance = views.centre(field, reading, view), views.variance(field, reading, view)
    if drifted:
        centre, variance = field.anchor + reading.season, field.anchor_variance
    reach = Z_99 * math.sqrt(variance) * (1.0 if view == LONG_RUN else reading.factor)
    return views.below(field, view, centre, reach), centre, centre + reach
