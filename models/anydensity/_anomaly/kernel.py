"""The kernel that takes records through their keys: estimate, calibrate, decide, and learn.

Each record is scored, then learned, so the result does not depend on how a stream is cut.
"""

import math

import numpy as np

from anydensity._anomaly import calibration, decision, learning, notices, peaks, reading, scoring
from anydensity._anomaly.arguments import (
    Detections,
    Key,
    Records,
    Setting,
    Shared,
    Verdict,
    When,
    Work,
)
from anydensity._anomaly.decision import BECAME_NORMAL, NOTHING, OPENED, RECOVERED, UPDATED
from anydensity._anomaly.mode import Mode
from anydensity._anomaly.patterns import YOUNG
from anydensity._anomaly.state import States
from anydensity._anomaly.views import NEAR
from anydensity._jit.arrays import Floats, Ints, Record
from anydensity._jit.decorators import borrowing_inlined, borrowing_kernel, subroutine
from anydensity._jit.simd.pointers import pointer, prefetch
from anydensity._jit.simd.vectors import DOUBLE_LANES, alignment_offset
from anydensity._sequence import estimate, fields, key_statistics
from anydensity._sequence import layout as at
from anydensity._sequence.estimate import Estimate

HISTORY = 32  # records during which a key is calibrated as all keys are at that age
_MIN_RECORDS = 4  # before a key can have an incident: until then it may just be unlike its peers
_MIN_VALUES = 8  # of each of a record's fields, before its joint view counts
_TRUSTED_TAIL = 1024  # scores, before a p-value can open an incident
_OUT_OF_RANGE = 1e8  # Mahalanobis²
_STRAY_MEMORY = 4096  # records. A second that is out of range within so many is no stray
_PREFETCHED = 1024  # cells of the next key's block


@borrowing_kernel
def detect(
    records: Records, start: int, slots: Ints, states: States, setting: Setting, shared: Shared,
    mode: int, out: Detections, work: Work,
) -> int:  # fmt: skip
    """Take the records from `start` in a `Mode`, and return the row after the last that was done.

    It stops once `out.notices` is full. `slots` gives each record's row in `states`, whose last
    row is blank and stays so.
    """
    layout, prior, size = setting.layout, setting.prior, states.blocks.shape[1]
    scratch = pointer(work.members, alignment_offset(work.members))
    fields.begin(layout.d, pointer(prior.resolution, 0), pointer(prior.shared, 0), scratch)
    i, fetched, factored = start, -1, False
    while i < start + len(slots) and (mode < Mode.WATCH or out.count[0] < len(out.notices)):
        slot = slots[i - start]
        state, small = pointer(states.blocks, slot * size), pointer(states.smalls, 2 * slot * size)
        if slot != fetched:
            if fetched >= 0:
                fields.write_back(pointer(states.blocks, fetched * size), layout.d, scratch)
            fields.fetch(state, layout.d, scratch)
            fetched, factored = slot, False
            following = pointer(states.blocks, slots[min(i + 1 - start, len(slots) - 1)] * size)
            for cell in range(0, min(layout.size, _PREFETCHED), DOUBLE_LANES):
                prefetch(following, cell)
        key = Key(state, small, states.calendars[slot], states.fields[slot], states.keys[slot])
        when = _when(key, setting, records.times[i], records.moments[i], mode)
        verdict, found = _score(
            records, i, key, when, factored, setting, shared, scratch, work, out
        )
        factored = not layout.keyed and state[at.LEARNED] > 0
        if mode >= Mode.WATCH:
            shared.totals[0] += 1
            if when.time == when.time:
                key_statistics.note_time(pointer(shared.totals, 2), when.time, 2**18)
        if slot == len(states.keys) - 1 and mode >= Mode.WATCH:  # it found no room
            out.anomaly[i] = False
        elif mode >= Mode.WATCH:
            learns = mode == Mode.LEARN
            if _go_on(
                records, i, key, when, verdict, found, learns, setting, shared, scratch, work, out
            ):
                factored = False
        i += 1
    if fetched >= 0:
        fields.write_back(pointer(states.blocks, fetched * size), layout.d, scratch)
    return i


@borrowing_inlined
def _when(key: Key, setting: Setting, time: float, moment: float, mode: int) -> When:
    """Unless it is asked about as the key's next, only its time puts a record in the sequence."""
    pace, gap = key.state[at.CLOCK], math.inf if mode == Mode.SCORE else 1.0
    if time != time:
        moment = key.state[at.TIME] if key.head.time else np.nan
    elif pace and key.head.time:
        gap = abs(time - key.head.time) / pace
    return When(time, moment, pace, gap)


@borrowing_inlined
def _score(
    records: Records, i: int, key: Key, when: When, factored: bool, setting: Setting,
    shared: Shared, scratch: Floats, work: Work, out: Detections,
) -> tuple[Verdict, Estimate]:  # fmt: skip
    """Write record i's scores to `out`. Only a blank or very young key changes, to its first state."""
    layout, policy, head, readings = setting.layout, setting.policy, key.head, work.readings
    row = pointer(records.rows, i * len(readings))
    if not key.state[at.LEARNED]:
        estimate.start(key.state, layout, setting.prior, scratch)
    if layout.timed:
        reading.expect_seasons(key, when.moment, readings, scratch, out.seasons[i])
    density = records.global_log_density[i]
    found = estimate.measure(
        key.state, key.small, layout, setting.prior, row, density, factored, scratch
    )
    reading.read(key, row, when, setting, shared.burstiness, scratch, readings)
    evidence = scoring.combine(readings, True)
    joint = found.joint if found.newest >= _MIN_VALUES else np.nan
    centred = scoring.centred(head, joint, evidence.trust)
    raw = scoring.score(head, evidence, centred, when.gap <= NEAR)

    young = head.records < HISTORY
    pattern = YOUNG if young else records.patterns[i]
    scale = calibration.Scale(shared.calibration, pattern, key.state[at.QUANTILE_MAP :])
    surprise, p_value = calibration.calibrate(scale, raw)
    strength = scoring.strength(evidence, centred)
    p_value = max(p_value, scoring.least_p_value(head, evidence, strength))
    out.scores[0, i], out.scores[1, i], out.scores[2, i] = found.log_density, surprise, p_value
    rate, grown = policy.alert_rate, calibration.is_grown(scale)
    if policy.alerts_per_second and shared.totals[2]:
        rate = min(policy.alerts_per_second * shared.totals[2], 0.5)
    counted, counted_strength, counted_p = evidence, strength, p_value
    if policy.ruled:
        left = reading.excuse(key, policy, layout.d, scratch, readings)
        counted = scoring.combine(readings, False)
        if left < found.observed and joint == joint:
            rest = estimate.joint_without(key.state, layout, found, left, scratch)
            centred = scoring.centred(head, rest, counted.trust)
        counted_strength = scoring.strength(counted, centred)
        if left < found.observed:
            rest = scoring.score(head, counted, centred, False)
            counted_p = calibration.calibrate(scale, rest)[1]
    out.anomaly[i] = grown and max(p_value, counted_p) <= rate
    p_value, counted_p = (p_value, max(p_value, counted_p)) if grown else (1.0, 1.0)
    scores = raw, surprise, p_value, counted_p, joint, strength, counted_strength, counted.sudden
    return Verdict(pattern, *scores), found


@borrowing_inlined
def _go_on(
    records: Records, i: int, key: Key, when: When, verdict: Verdict, found: Estimate, learns: bool,
    setting: Setting, shared: Shared, scratch: Floats, work: Work, out: Detections,
) -> bool:  # fmt: skip
    """Decide on a scored record, and learn it. Returns whether the reference model has changed."""
    head, layout, readings = key.head, setting.layout, work.readings
    key_statistics.note_arrival(key.state, shared.totals[0])
    gated = not (records.in_range[i] or layout.keyed)
    far = gated or (found.distance > _OUT_OF_RANGE and head.records >= HISTORY)
    stray = far and not (head.stray and head.records - head.stray < _STRAY_MEMORY)
    head.stray = head.records + 1 if far else head.stray
    if stray:  # it may open an incident, and leaves no other trace
        event = _decide_on_stray(key, when.time, out.anomaly[i])
    else:
        head.records += 1
        if when.time == when.time:
            head.time, key.state[at.TIME] = when.time, when.moment
            key_statistics.note_time(key.state[at.CLOCK :], when.time, 2**12)
        event = _decide(key, when, verdict, setting, shared, readings)
    if event or out.anomaly[i]:
        fields.write_back(key.state, layout.d, scratch)
        number = decision.number(key.state, shared.totals, head.incident.open > 0)
        notices.add(out, i, number, event, key, layout, readings)
    if event in (OPENED, UPDATED):
        decision.note_event(head)
    if stray:
        return False
    learning.follow(key, verdict, layout.d, readings)
    changed, row = False, pointer(records.rows, i * len(readings))
    if learns:
        changed = learning.learn(
            key, row, when, verdict, found, event, setting, shared, scratch, readings
        )
    if event in (RECOVERED, BECAME_NORMAL):
        learning.resolve(key, event == BECAME_NORMAL, row, setting, scratch, readings)
        changed = True
    return changed


@subroutine
def _decide_on_stray(key: Key, time: float, alert: bool) -> int:
    incident = key.head.incident
    if incident.open or not alert:
        return NOTHING
    incident.calm, key.head.since = 0.0, time
    return OPENED


@borrowing_inlined
def _decide(
    key: Key, when: When, verdict: Verdict, setting: Setting, shared: Shared, readings: Record
) -> int:
    head, limits = key.head, decision.limits_of(setting.policy, when.pace)
    if head.records >= HISTORY and not (head.block or head.incident.held):
        peaks.set_thresholds(head, shared.peaks[0], limits.rate, len(readings))
    decision.add_evidence(head, verdict.sudden, verdict.counted_strength)
    height = decision.height_of(head, key.fields, readings)
    trusted = shared.calibration.tail[0] >= _TRUSTED_TAIL and head.records > _MIN_RECORDS
    if trusted and not head.thresholds[0]:
        height = max(height, decision.height_by_p_value(verdict.counted_p_value, limits.rate))
    event = decision.decide(head, height, when.time, limits)
    if head.incident.held and event <= OPENED:
        decision.blame(head, key.fields, readings)
    return UPDATED if event == NOTHING and decision.has_news(head) else event
