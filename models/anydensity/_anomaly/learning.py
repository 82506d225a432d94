"""What learns a record once it has been decided on. An incident stays out of every reference."""

from anydensity._anomaly import calibration, decision, reading, references, scoring, views
from anydensity._anomaly.arguments import Key, Setting, Shared, Verdict, When
from anydensity._anomaly.decision import OPENED
from anydensity._anomaly.state import LONG_RUN, PREVIOUS
from anydensity._anomaly.views import NEAR, ORDINARY, RECENT_MEMORY
from anydensity._data.times import DAY
from anydensity._jit.arrays import Floats, Record
from anydensity._jit.decorators import borrowing_inlined, subroutine
from anydensity._sequence import estimate, key_statistics, profiles
from anydensity._sequence import layout as at
from anydensity._sequence.averages import LARGEST, clip
from anydensity._sequence.estimate import CANDIDATE_AGE, Estimate

_STRANGE = 0.02  # the p-value under which the reference model leaves a lone record out
_MATURE = 256  # records before it does
# The first records of a run of strange ones may be about to open an incident. With a p-value this
# low, they are left out of the calibration.
_ONSET, _UNHEARD_OF = 16, 1e-4
# Until its profile is known, a daily cycle is error. So long, variances remember little.
_UNSEASONED, _FIRST_MEMORY = 4 * 86400.0, 12 * 3600.0
_EXTREME = 1e8  # z² of a value that no profile learns
_SETTLED, _PEERS_MEMORY = 128, 4096.0  # values before a key's field counts as a peer; of their mean


@borrowing_inlined
def follow(key: Key, verdict: Verdict, d: int, readings: Record) -> None:
    """What moves with the feed even while learning is paused."""
    scoring.follow(key.head, verdict.strength)
    for j in range(d):
        if readings[j].value == readings[j].value:
            references.follow(key.fields[j], readings[j])
            key.fields[j].seen = key.head.records


@borrowing_inlined
def learn(
    key: Key, row: Floats, when: When, verdict: Verdict, found: Estimate, event: int,
    setting: Setting, shared: Shared, work: Floats, readings: Record,
) -> bool:  # fmt: skip
    """Returns whether the reference model has changed."""
    head, incident, layout = key.head, key.head.incident, setting.layout
    strange, held = verdict.p_value < _STRANGE, incident.held > 0
    in_run = estimate.note_strange(key.state, strange)
    starting = key.state[at.STRANGE_RATE] > 0.2 and key.state[at.RUN] < _ONSET
    if not (held or (starting and verdict.p_value < _UNHEARD_OF)):
        scale = calibration.Scale(shared.calibration, verdict.pattern, key.state[at.QUANTILE_MAP :])
        bins = key.small[layout.bins :]
        calibration.learn(scale, verdict.raw, verdict.surprise, bins, layout.keyed)
    if not held:
        scoring.learn(head, verdict.strength, verdict.joint)
        decision.learn(head, shared.peaks[0], layout.keyed)
    memory = estimate.MEMORY
    if setting.policy.memory and when.pace:
        memory = max(setting.policy.memory / when.pace, 16.0)
    largest = _learn_fields(key, when, event == OPENED, setting, shared.burstiness, readings)
    _count_labels(key, row, setting, 2 * memory)

    # A long run of mildly strange records is a trend, which the reference model must follow.
    # So must it the rest of an incident whose fields are back to normal.
    refused = held and not (incident.blamed and largest < ORDINARY)
    refused = refused or (strange and not in_run and key.state[at.LEARNED] > _MATURE)
    changed = estimate.learn(key.state, layout, found, memory, refused, work)
    incident.age += incident.open
    if incident.age >= CANDIDATE_AGE:
        fresh = incident.age == CANDIDATE_AGE
        estimate.learn_candidate(key.state, layout, setting.prior, found.observed, fresh, work)
    return changed


@borrowing_inlined
def _learn_fields(
    key: Key, when: When, opening: bool, setting: Setting, burstiness: Floats, readings: Record
) -> float:
    """Returns the largest of the fields' mean evidence."""
    layout, memory, largest = setting.layout, reading.memory_of(setting.policy, when.pace), 0.0
    for j in range(len(readings)):
        field, it = key.fields[j], readings[j]
        if it.value != it.value:
            continue
        largest = max(largest, field.evidence)
        if opening or not key.head.incident.held:  # an incident is one burst, however long
            references.learn_excess(field, it, memory)
        for side in range(2 if layout.keyed and field.count >= _SETTLED else 0):
            own = 1 - views.excess_share(field, side, memory, 1.0)
            burstiness[j, side] += (own - burstiness[j, side]) * (1 / _PEERS_MEMORY) + 1e-30
        if j >= layout.d:
            references.learn_label(field, it, memory)
            continue
        if when.pace and when.time == when.time and field.count > at.RING_SIZE:
            _learn_calendar(key.calendars[j], field, it, when, key.head.incident.held > 0)
        references.learn_number(field, it, memory, opening)
    return largest


@borrowing_inlined
def _learn_calendar(calendar: Record, field: Record, it: Record, when: When, held: bool) -> None:
    """An incident is learned only by a profile in its first period, or once it comes daily."""
    value, floor = clip(it.value, LARGEST), min(max(4 * it.floor**0.5, 1 / LARGEST), LARGEST)
    faulty, daily = held and field.away > 0, True
    if faulty and profiles.is_recurring(calendar, when.time, when.moment):
        profiles.learn_whole(calendar, when.moment, when.pace, value, floor)
    elif it.squares[LONG_RUN] > _EXTREME or (faulty and calendar.seconds >= profiles.FIRST_WEEK):
        return
    else:
        daily = calendar.seconds < DAY or not faulty
        profiles.learn_centre(calendar, when.moment, when.pace, value, floor, daily)
    if it.gap <= NEAR:
        distance = min(abs(it.residuals[PREVIOUS]) * it.factor, LARGEST)
        profiles.learn_spread(calendar, when.moment, when.pace, distance, floor, daily)
    if calendar.seconds < _UNSEASONED:
        field.seasoned = min(field.seasoned, max(_FIRST_MEMORY / when.pace, RECENT_MEMORY))


@borrowing_inlined
def _count_labels(key: Key, row: Floats, setting: Setting, limit: float) -> None:
    counts, d = key.small[setting.layout.categories :], setting.layout.d
    for c, size in enumerate(setting.prior.sizes):
        if row[d + c] == row[d + c] and not key.fields[d + c].blamed:
            key_statistics.note_category(counts, size, row[d + c], 1.0, limit)
        counts = counts[size + 1 :]


@subroutine
def resolve(
    key: Key, accepted: bool, row: Floats, setting: Setting, work: Floats, readings: Record
) -> None:
    """End the key's incident at this record. If `accepted`, what it has been is now normal."""
    layout, counts = setting.layout, key.small[setting.layout.categories :]
    if accepted:
        estimate.accept_candidate(key.state, layout, work)
    for j in range(layout.d):
        field, it = key.fields[j], readings[j]
        if accepted and key.state[layout.members + 1 + j] > at.RING_SIZE:  # it has had values
            mean, scale = estimate.reference_of(key.state, layout, j)
            step = references.accept(field, mean, scale, it.factor)
            if layout.timed:
                key.calendars[j].base += clip(step, LARGEST)
    for c, size in enumerate(setting.prior.sizes):
        code = row[layout.d + c]
        if accepted and key.fields[layout.d + c].blamed and code == code:
            key_statistics.note_category(counts, size, code, counts[0], 2 * estimate.MEMORY)
        counts = counts[size + 1 :]
    decision.close(key.head, key.fields, accepted)
    key.state[at.INCIDENT] = 0.0
