"""What the kernel notes of a record that raises an alert or an event, before learning it."""

import math

import numpy as np

from anydensity._anomaly import drift, views
from anydensity._anomaly.arguments import Arrival, Detections
from anydensity._anomaly.state import LONG_RUN
from anydensity._jit.arrays import Record
from anydensity._jit.decorators import borrowing_inlined, subroutine
from anydensity._sequence.layout import Layout

Z_99 = 2.326  # an expected range runs from the 1st percentile to the 99th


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
            _expect(field, reading, drifted, finding)


@borrowing_inlined
def _expect(field: Record, reading: Record, drifted: bool, finding: Record) -> None:
    view = views.strongest(reading)
    centre, variance = views.centre(field, reading, view), views.variance(field, reading, view)
    if drifted:
        centre, variance = field.anchor + reading.season, field.anchor_variance
    reach = Z_99 * math.sqrt(variance) * (1.0 if view == LONG_RUN else reading.factor)
    finding.low, finding.median = views.below(field, view, centre, reach), centre
    finding.high = centre + reach
