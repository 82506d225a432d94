"""What a young, wide feed does briefly is more likely a habit than a fault.

Among many fields, some are idle between bursts, and the first burst looks like any fault. So at
first an incident *waits* until a field has been far out for a few records, one for each doubling of
the width beyond 4. What ends sooner raises the key's quick thresholds.
"""

import math

from anydensity._anomaly import drift, peaks
from anydensity._anomaly.arguments import Arrival
from anydensity._anomaly.decision import Limits
from anydensity._anomaly.views import BLAMED
from anydensity._jit.arrays import Record
from anydensity._jit.decorators import borrowing_inlined
from anydensity._sequence import layout as at

_NARROW = 16  # fields, up to which none of this applies
_FIRST_ROUNDS = 256  # of the feed's keys, in which incidents wait
_FIRST_SECONDS = 3600  # or in these, if they take more rounds: few habits recur within minutes
_SCALE_RECORDS = 64  # of a key, before which one field's evidence rests on too rough a scale
_FIRST_HOURS = 1 / 14  # of the time in which a key may have one incident: by default, half a day


@borrowing_inlined
def is_young(it: Arrival, feed_records: float) -> bool:
    pace = max(it.when.pace, 1.0) if it.when.pace else math.inf  # at most a round a second counts
    rounds = max(_FIRST_ROUNDS, _FIRST_SECONDS / pace)
    return bool(len(it.readings) > _NARROW and feed_records < rounds * it.state[at.GAP])


@borrowing_inlined
def is_waiting(key: Record) -> bool:
    """Until an incident opens, its `height` is the highest that has waited."""
    return bool(key.incident.height and not key.incident.open)


@borrowing_inlined
def height_after_waiting(it: Arrival, height: float) -> float:
    """For a young key without an incident. It passes 1 only once the wait is over.

    Its fields have no anchors yet, so one that is as far out as a drift counts by itself.
    """
    key, run, furthest = it.key, 0.0, 0.0
    for j in range(len(it.readings)):
        reading = it.readings[j]
        if reading.value == reading.value and reading.evidence > BLAMED and not reading.excused:
            run = max(run, it.fields[j].away + 1)
            if key.records >= _SCALE_RECORDS:
                furthest = max(furthest, reading.evidence)
    highest = max(key.incident.height, height, furthest / drift.THRESHOLD) if run else 0.0
    key.incident.height = highest if highest > 1 else 0.0
    if highest > 1 and run > math.log2(len(it.readings) / 4):
        key.incident.height = 0.0
        return float(highest)
    if height > 1:
        peaks.count_burst(key.incident_peaks, key.channels)
    return min(height, 1.0)


@borrowing_inlined
def note_if_burst(it: Arrival, limits: Limits) -> None:
    """An incident has recovered. A brief one in a key's first hours counts as a burst too."""
    key = it.key
    brief = key.incident.held and key.incident.age <= limits.patience + peaks.BLOCK
    if brief and len(it.readings) > _NARROW and key.records * limits.rate < _FIRST_HOURS:
        peaks.count_burst(key.incident_peaks, key.highest)
