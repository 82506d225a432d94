"""The kernel that takes records through their keys: estimate, calibrate, decide, and learn.

Each record is scored, then learned, so the result does not depend on how a stream is cut.
"""

import math

import numpy as np

from anydensity._anomaly import decision, learning, notices, peaks, verdicts, youth
from anydensity._anomaly.arguments import (
    Arrival,
    Detections,
    Records,
    Setting,
    Shared,
    Verdict,
    When,
    Work,
)
from anydensity._anomaly.decision import BECAME_NORMAL, NOTHING, OPENED, RECOVERED, WIDER, WORSE
from anydensity._anomaly.mode import Mode
from anydensity._anomaly.state import States
from anydensity._anomaly.verdicts import HISTORY
from anydensity._jit.arrays import Floats, Ints, Record
from anydensity._jit.decorators import borrowing_inlined, borrowing_kernel
from anydensity._jit.simd.pointers import pointer, prefetch
from anydensity._jit.simd.vectors import DOUBLE_LANES, alignment_offset
from anydensity._sequence import fields, key_statistics
from anydensity._sequence import layout as at

_MIN_RECORDS = 4  # before a key can have an incident: until then it may just be unlike its peers
_TRUSTED_TAIL = 1024  # scores, before a p-value can open an incident
_OUT_OF_RANGE = 1e8  # Mahalanobis²
_STRAY_MEMORY = 4096  # records. A second that is out of range within so many is no stray
_PREFETCHED = 1024  # cells of the next key's block


@borrowing_kernel
def detect(
    records: Records, places: Ints, slots: Ints, states: States, setting: Setting, shared: Shared,
    mode: int, out: Detections, work: Work,
) -> int:  # fmt: skip
    """Take the records at `places` in a `Mode`, and return how many were done.

    It stops once `out.notices` is full. `slots` gives each one's row in `states`, whose last
    row is blank and stays so.
    """
    layout, prior, size = setting.layout, setting.prior, states.blocks.shape[1]
    scratch = pointer(work.members, alignment_offset(work.members))
    fields.begin(layout.d, pointer(prior.resolution, 0), pointer(prior.shared, 0), scratch)
    done, fetched, factored = 0, -1, 0
    while done < len(slots) and (mode < Mode.WATCH or out.noted[0] < len(out.notices)):
        i, slot = places[done], slots[done]
        state, small = pointer(states.blocks, slot * size), pointer(states.smalls, 2 * slot * size)
        if slot != fetched:
            if fetched >= 0:
                fields.write_back(pointer(states.blocks, fetched * size), layout.d, scratch)
            fields.fetch(state, layout.d, scratch)
            fetched, factored = slot, 0
            following = pointer(states.blocks, slots[min(done + 1, len(slots) - 1)] * size)
            for cell in range(0, min(layout.size, _PREFETCHED), DOUBLE_LANES):
                prefetch(following, cell)
        key, row = states.keys[slot], pointer(records.rows, i * len(work.readings))
        when = _when(state, key, records.times[i], records.moments[i], mode)
        own = state, small, states.calendars[slot], states.fields[slot], key
        it = Arrival(i, row, when, *own, scratch, work.readings)
        verdict = verdicts.judge(it, records, factored, setting, shared, out)
        if len(out.bands):
            notices.write_bands(it, out.bands[i])
        unchanged = layout.active if mode < Mode.WATCH else int(not layout.keyed)
        factored = unchanged if state[at.LEARNED] else 0
        if mode >= Mode.WATCH:
            shared.totals[0] += 1
            if when.time == when.time:
                key_statistics.note_time(pointer(shared.totals, 2), when.time, 2**18)
            if slot == len(states.keys) - 1:  # its key found no room
                out.anomaly[i] = False
            elif _take(it, verdict, records.in_range[i], mode, setting, shared, out):
                factored = 0
        done += 1
    if fetched >= 0:
        fields.write_back(pointer(states.blocks, fetched * size), layout.d, scratch)
    return done


@borrowing_inlined
def _when(state: Floats, key: Record, time: float, moment: float, mode: int) -> When:
    """Unless it is asked about as the key's next, only its time puts a record in the sequence."""
    pace, gap = state[at.CLOCK], math.inf if mode == Mode.SCORE else 1.0
    if time != time:
        moment = state[at.TIME] if key.time else np.nan
    elif pace and key.time:
        gap = abs(time - key.time) / pace
    return When(time, moment, pace, gap)


@borrowing_inlined
def _take(
    it: Arrival, verdict: Verdict, in_range: bool, mode: int, setting: Setting, shared: Shared,
    out: Detections,
) -> bool:  # fmt: skip
    """Decide on a scored record, and learn it. Returns whether the reference model has changed."""
    if it.key.incident.held == decision.ACCEPTED:
        out.anomaly[it.place] = False
    key, layout, time, alert = it.key, setting.layout, it.when.time, out.anomaly[it.place]
    key_statistics.note_arrival(it.state, shared.totals[0])
    far = verdict.estimate.distance > _OUT_OF_RANGE and key.records >= HISTORY
    far = far or not (in_range or layout.keyed)
    stray = far and not (key.stray and key.records - key.stray < _STRAY_MEMORY)
    key.stray = key.records + 1 if far else key.stray
    young = youth.is_young(it, shared.totals[0])
    if stray:  # it may open an incident, and leaves no other trace
        event = decision.decide_on_stray(key, time) if alert and not young else NOTHING
    else:
        key.records += 1
        if time == time:
            key.time, it.state[at.TIME] = time, it.when.moment
            key_statistics.note_time(it.state[at.CLOCK :], time, 2**12)
        event = _decide(it, verdict, young, setting, shared)
    if event or alert:
        fields.write_back(it.state, layout.d, it.work)
        number = decision.number(it.state, shared.totals, key.incident.open > 0)
        notices.add(out, it, number, event, layout)
    if event in (OPENED, WIDER, WORSE):
        decision.note_event(key)
    if stray:
        return False
    learning.follow(it, verdict, layout.d)
    changed = mode == Mode.LEARN and learning.learn(it, verdict, event == OPENED, setting, shared)
    if event in (RECOVERED, BECAME_NORMAL):
        learning.resolve(it, event == BECAME_NORMAL, setting)
    return changed or event == BECAME_NORMAL


@borrowing_inlined
def _decide(it: Arrival, verdict: Verdict, young: bool, setting: Setting, shared: Shared) -> int:
    key, limits = it.key, decision.limits_of(setting.policy, it.when.pace)
    if key.records >= HISTORY and not (key.block or key.incident.held):
        peaks.set_thresholds(key, shared.peaks[0], limits.rate, len(it.readings))
    decision.add_evidence(key, verdict.counted.sudden, verdict.counted.strength)
    height = decision.height_of(key, it.fields, it.readings)
    trusted = shared.calibration.tail[0] >= _TRUSTED_TAIL and key.records > _MIN_RECORDS
    if trusted and not key.thresholds[0]:
        height = max(height, decision.height_by_p_value(verdict.counted.p_value, limits.rate))
    if (young or youth.is_waiting(key)) and not key.incident.open:
        height = youth.height_after_waiting(it, height)
    event = decision.decide(key, height, it.when.time, limits)
    if key.incident.held and event in (NOTHING, OPENED):
        decision.blame(key, it.fields, it.readings)
    return event or decision.news(key)
