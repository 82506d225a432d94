"""When a key's incident opens, is updated and resolves.

Three *channels* add up evidence: one record's sudden part, and the mean strength of about 3 records
and of about 12. A channel's *height* is 0 at its median peak and 1 at its threshold (`peaks.py`).
An incident opens when a height passes 1, or a field drifts (`drift.py`). It has recovered once all
have been under 0.3 for a while, and it becomes normal when it has lasted.
"""

import math
from typing import NamedTuple

from anydensity._anomaly import drift, peaks
from anydensity._anomaly.arguments import Policy
from anydensity._anomaly.state import CHANNELS, SHORT, SUDDEN, SUSTAINED
from anydensity._anomaly.views import BLAMED
from anydensity._jit.arrays import Floats, Record
from anydensity._jit.decorators import borrowing_inlined, subroutine
from anydensity._jit.logs import log
from anydensity._sequence import layout as at
from anydensity._sequence.estimate import CANDIDATE_AGE

NOTHING, OPENED, WIDER, WORSE, RECOVERED, BECAME_NORMAL = range(6)
ACCEPTED = 2.0  # an incident's `held` once a user has said that it is normal
_ACCEPTING = 2.0 * CANDIDATE_AGE  # records of it that it takes to learn it
_PATIENCE, _PATIENCE_SECONDS = 4.0, 300.0  # both, of calm, resolve an incident
_LASTING = 512.0  # records after which an incident is normal, without a clock
_LASTING_SECONDS, _LEAST_LASTING = 6 * 3600.0, 128.0  # and with one, both of these
_LONGEST_SECONDS = 24 * 3600.0  # for a gross fault, which takes longer
_MEMORY_PARTS = 32.0  # or one part in so many of the user's memory
_LONGEST_STEP = 604.8  # seconds that a record counts for: 1/week is at most one in 1,000 records
# Above this rate for a record, peaks that are no outliers would open too many. So the rate then
# counts by its cube root.
_HIGH_RATE = 0.001
EVIDENCE_RATE = 0.3  # of that mean
_SHORT_RATE, _SUSTAINED_RATE = 0.35, 0.08
_DISCOUNT = 0.8  # the quick channels lose this share of a lasting rise, which is the slow one's
_MAX_HEIGHT = 4.0  # thresholds that a record counts for, so that a gross fault resolves soon
_CALM = 0.3
_P_VALUE_MARGIN = 8.0  # so far out, a p-value is extrapolated
_SETTLING = 64  # a key's first records, which give no peaks
_SAME = 16  # records between two alerts that share a number, and between two events
_FAR_WORSE = 2.0  # times the strength, which is logarithmic: about the square of the distance


class Limits(NamedTuple):
    """The policy, in a key's records."""

    rate: float  # of incidents
    patience: float  # calm records that resolve one
    lasting: float  # records after which it is normal, times its mean height
    longest: float  # but no more than these


@borrowing_inlined
def limits_of(policy: Policy, pace: float) -> Limits:
    """For a key that has a record every `pace` seconds, or 0 if that is unknown."""
    rate = policy.incidents_per_second * min(pace, _LONGEST_STEP) or policy.incident_rate
    rate = rate if rate <= _HIGH_RATE else _HIGH_RATE * min(rate / _HIGH_RATE, 64.0) ** (1 / 3)
    if not pace:
        return Limits(rate, _PATIENCE, _LASTING, _LASTING)
    lasting = max(_LASTING_SECONDS / pace, _LEAST_LASTING)
    longest = max(_LONGEST_SECONDS / pace, lasting)
    if policy.memory:
        lasting = longest = max(policy.memory / _MEMORY_PARTS / pace, 2.0 * CANDIDATE_AGE)
    return Limits(rate, max(_PATIENCE_SECONDS / pace, _PATIENCE), lasting, longest)


@borrowing_inlined
def add_evidence(key: Record, sudden: float, strength: float) -> None:
    channels = key.channels
    raised = _DISCOUNT * max(math.sqrt(key.slow) - key.mean, 0.0)
    channels[SUDDEN] = max(sudden - raised, 0.0)
    for channel, rate in ((SHORT, _SHORT_RATE), (SUSTAINED, _SUSTAINED_RATE)):
        most = _MAX_HEIGHT * (key.thresholds[channel] or BLAMED)
        value = max(strength - raised, 0.0) if channel == SHORT else strength
        channels[channel] += rate * (min(value, most) - channels[channel]) + 1e-30
    for channel in range(CHANNELS):
        key.highest[channel] = max(key.highest[channel], channels[channel])


@borrowing_inlined
def height_of(key: Record, fields: Record, readings: Record) -> float:
    """Also notes each field's evidence. Only a field that is to blame keeps an incident open."""
    height = 0.0
    for channel in range(CHANNELS if key.thresholds[0] else 0):
        median = key.medians[channel]
        height = max(height, (key.channels[channel] - median) / (key.thresholds[channel] - median))
    for j in range(len(readings)):
        field, reading = fields[j], readings[j]
        if reading.value == reading.value:
            counted = 0.0 if reading.excused else reading.evidence
            field.evidence += EVIDENCE_RATE * (counted - field.evidence) + 1e-30
            if not reading.excused and (field.blamed or reading.drift > drift.THRESHOLD):
                height = max(height, reading.drift / drift.THRESHOLD)
    return height


@borrowing_inlined
def height_by_p_value(p_value: float, rate: float) -> float:
    """For a key without thresholds."""
    return float(log(p_value) / log(rate / _P_VALUE_MARGIN))


@borrowing_inlined
def decide(key: Record, height: float, time: float, limits: Limits) -> int:
    """What happens to the incident."""
    incident, calm = key.incident, height < _CALM
    if not incident.open and (incident.calm or not key.since):
        key.since = time
    incident.calm = incident.calm + 1 if calm else 0.0
    incident.held = max(incident.held, height > 1)
    if not incident.open:
        return OPENED if incident.held else NOTHING
    if incident.calm >= limits.patience:
        return RECOVERED
    if incident.held == ACCEPTED and incident.age >= _ACCEPTING:
        return BECAME_NORMAL
    incident.height += (height - incident.height) / (incident.age + 1)
    lasting = limits.lasting * max(incident.height, 1.0)
    return BECAME_NORMAL if incident.age >= min(lasting, limits.longest) else NOTHING


@borrowing_inlined
def decide_on_stray(key: Record, time: float) -> int:
    """A lone record far out of range opens an incident that holds nothing still."""
    if key.incident.open:
        return NOTHING
    key.incident.calm, key.since = 0.0, time
    return OPENED


@subroutine
def blame(key: Record, fields: Record, readings: Record) -> None:
    """Mark the fields that an incident's evidence comes from."""
    for j in range(len(readings)):
        field, reading = fields[j], readings[j]
        if field.blamed or reading.value != reading.value or reading.excused:
            continue
        if field.evidence > BLAMED or reading.drift > drift.THRESHOLD:
            field.blamed = 1.0
            key.incident.blamed += 1


@borrowing_inlined
def news(key: Record) -> int:
    """`WORSE` or `WIDER`, if it is far worse or blames more fields than at its last event."""
    incident = key.incident
    if incident.held != 1 or key.records - incident.reported_at < _SAME:
        return NOTHING
    if key.channels[SUDDEN] > _FAR_WORSE * max(incident.reported_strength, BLAMED):
        return WORSE
    return WIDER if incident.blamed > incident.reported else NOTHING


@borrowing_inlined
def note_event(key: Record) -> None:
    incident = key.incident
    incident.open, incident.reported, incident.reported_at = 1.0, incident.blamed, key.records
    incident.reported_strength = max(incident.reported_strength, key.channels[SUDDEN])


@borrowing_inlined
def number(state: Floats, totals: Floats, is_open: bool) -> int:
    """The number of an alert or event, noted in `state`. `totals[1]` counts those of all keys."""
    quiet = state[at.ARRIVALS] - state[at.LAST_ALERT]
    if not state[at.INCIDENT] or (quiet > _SAME and not is_open):
        totals[1] += 1
        state[at.INCIDENT] = totals[1]
    state[at.LAST_ALERT] = state[at.ARRIVALS]
    return int(state[at.INCIDENT])


@subroutine
def close(key: Record, fields: Record, accepted: bool) -> None:
    incident = key.incident
    if incident.held:
        peaks.count(key.incident_peaks, key.highest)
        _start_block(key)
    for channel in range(CHANNELS if accepted else 0):
        key.channels[channel] = min(key.channels[channel], key.medians[channel])
    if accepted:
        key.quick = key.slow = key.usual
    for j in range(len(fields)):
        fields[j].blamed = 0.0
        fields[j].evidence = min(fields[j].evidence, 1.0)
    incident.open = incident.held = incident.age = incident.blamed = 0.0
    incident.reported = incident.reported_strength = incident.height = 0.0
    incident.calm = 1.0


@borrowing_inlined
def learn(key: Record, peers: Record, keyed: bool) -> None:
    """Count an ordinary record into its block."""
    key.block += 1
    if key.block < peaks.BLOCK:
        return
    if key.records > _SETTLING:
        peaks.decay(key.incident_peaks, peaks.learn(key.peaks, key.highest))
        if keyed:
            peaks.learn(peers, key.highest)
    _start_block(key)


@borrowing_inlined
def _start_block(key: Record) -> None:
    key.block = 0.0
    for channel in range(CHANNELS):
        key.highest[channel] = 0.0
