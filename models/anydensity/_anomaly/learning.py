"""What learns a record once it has been decided on. An incident stays out of every reference."""

from anydensity._anomaly import calibration, decision, references, scoring, views, youth
from anydensity._anomaly.arguments import Arrival, Setting, Shared, Verdict, When
from anydensity._anomaly.reading import memory_of
from anydensity._anomaly.state import LONG_RUN, PREVIOUS
from anydensity._anomaly.views import NEAR, ORDINARY, RECENT_MEMORY
from anydensity._data.times import DAY
from anydensity._jit.arrays import Floats, Record
from anydensity._jit.decorators import borrowing_inlined, subroutine
from anydensity._sequence import estimate, key_statistics, profiles
from anydensity._sequence import layout as at
from anydensity._sequence.averages import LARGEST, clip
from anydensity._sequence.estimate import CANDIDATE_AGE

_STRANGE = 0.02  # the p-value under which the reference model leaves a lone record out
_MATURE = 256  # records before it does
# The first records of a run of strange ones may be about to open an incident. With a p-value this
# low, they are left out of the calibration.
_ONSET, _UNHEARD_OF = 16, 1e-4
# Until its profile is known, a daily cycle counts as error. So long, variances remember little.
_UNSEASONED, _FIRST_MEMORY = 4 * 86400.0, 12 * 3600.0
_PROFILE_FLOOR = 5.0  # times a field's least spread: the least scale of its members
_EXTREME = 1e8  # z² of a value that no profile learns
_SETTLED, _PEERS_MEMORY = 128, 4096.0  # values before a key's field counts as a peer; of their mean


@borrowing_inlined
def follow(it: Arrival, verdict: Verdict, d: int) -> None:
    """What moves with the feed even while learning is paused."""
    scoring.follow(it.key, verdict.strength)
    for j in range(d):
        if it.readings[j].value == it.readings[j].value:
            references.follow(it.fields[j], it.readings[j])
            it.fields[j].seen = it.key.records


@borrowing_inlined
def learn(it: Arrival, verdict: Verdict, opening: bool, setting: Setting, shared: Shared) -> bool:
    """Returns whether the reference model has changed."""
    key, incident, layout = it.key, it.key.incident, setting.layout
    found, when = verdict.estimate, it.when
    strange, held = verdict.p_value < _STRANGE, incident.held > 0
    in_run = estimate.note_strange(it.state, strange)
    starting = it.state[at.STRANGE_RATE] > 0.2 and it.state[at.RUN] < _ONSET
    apart = held or youth.is_waiting(key)  # from what all keys share
    if not (apart or (starting and verdict.p_value < _UNHEARD_OF)):
        scale = calibration.Scale(shared.calibration, verdict.pattern, it.state[at.QUANTILE_MAP :])
        bins = it.small[layout.bins :]
        calibration.learn(scale, verdict.raw, verdict.surprise, bins, layout.keyed)
    if not apart:
        scoring.learn(key, verdict.strength, verdict.joint)
        decision.learn(key, shared.peaks[0], layout.keyed)
    memory = estimate.MEMORY
    if setting.policy.memory and when.pace:
        memory = max(setting.policy.memory / when.pace, 16.0)
    largest = _learn_fields(it, opening, setting, shared.burstiness)
    _count_labels(it, setting, 2 * memory)

    # A long run of mildly strange records is a trend, which the reference model must follow.
    # So must it the rest of an incident whose fields are back to normal.
    refused = held and not (incident.blamed and largest < ORDINARY)
    refused = refused or (strange and not in_run and it.state[at.LEARNED] > _MATURE)
    changed = estimate.learn(it.state, layout, found, memory, refused, it.work)
    incident.age += incident.open
    if incident.age >= CANDIDATE_AGE:
        fresh = incident.age == CANDIDATE_AGE
        estimate.learn_candidate(it.state, layout, setting.prior, found.observed, fresh, it.work)
    return changed


@borrowing_inlined
def _learn_fields(it: Arrival, opening: bool, setting: Setting, burstiness: Floats) -> float:
    """Returns the largest of the fields' mean evidence."""
    layout, when, largest = setting.layout, it.when, 0.0
    memory = memory_of(setting.policy, when.pace)
    for j in range(len(it.readings)):
        field, reading = it.fields[j], it.readings[j]
        if reading.value != reading.value:
            continue
        largest = max(largest, field.evidence)
        if j < layout.d and not it.key.incident.held and references.is_suspect(field):
            continue
        if opening or not it.key.incident.held:  # an incident is one burst, however long
            references.learn_excess(field, reading, memory)
        for side in range(2 if layout.keyed and field.count >= _SETTLED else 0):
            own = 1 - views.excess_share(field, side, memory, 1.0)
            burstiness[j, side] += (own - burstiness[j, side]) * (1 / _PEERS_MEMORY) + 1e-30
        if j >= layout.d:
            references.learn_label(field, reading, memory)
            continue
        if when.pace and when.time == when.time and field.count > at.RING_SIZE:
            _learn_calendar(it.calendars[j], field, reading, when, it.key.incident.held > 0)
        references.learn_number(field, reading, memory, opening)
    return largest


@borrowing_inlined
def _learn_calendar(
    calendar: Record, field: Record, reading: Record, when: When, held: bool
) -> None:
    """An incident is learned only by a profile in its first period, or once it comes daily."""
    value = clip(reading.value, LARGEST)
    floor = min(max(_PROFILE_FLOOR * reading.floor**0.5, 1 / LARGEST), LARGEST)
    faulty, extreme, daily = held and field.away > 0, reading.squares[LONG_RUN] > _EXTREME, True
    if faulty and profiles.is_recurring(calendar, when.time, when.moment):
        profiles.learn_whole(calendar, when.moment, when.pace, value, floor)
    elif extreme or (faulty and calendar.seconds >= profiles.FIRST_WEEK):
        return
    else:
        daily = calendar.seconds < DAY or not faulty
        profiles.learn_centre(calendar, when.moment, when.pace, value, floor, daily)
    if reading.gap <= NEAR:
        distance = min(abs(reading.residuals[PREVIOUS]) * reading.factor, LARGEST)
        profiles.learn_spread(calendar, when.moment, when.pace, distance, floor, daily)
    if calendar.seconds < _UNSEASONED:
        field.seasoned = min(field.seasoned, max(_FIRST_MEMORY / when.pace, RECENT_MEMORY))


@borrowing_inlined
def _count_labels(it: Arrival, setting: Setting, limit: float) -> None:
    counts, d = it.small[setting.layout.categories :], setting.layout.d
    for c, size in enumerate(setting.prior.sizes):
        if it.row[d + c] == it.row[d + c] and not it.fields[d + c].blamed:
            key_statistics.note_category(counts, size, it.row[d + c], 1.0, limit)
        counts = counts[size + 1 :]


@subroutine
def resolve(it: Arrival, accepted: bool, setting: Setting) -> None:
    """End the key's incident at this record. If `accepted`, what it has been is now normal."""
    layout, counts = setting.layout, it.small[setting.layout.categories :]
    if accepted:
        estimate.accept_candidate(it.state, layout, it.work)
    for j in range(layout.d):
        field, reading = it.fields[j], it.readings[j]
        if accepted and it.state[layout.members + 1 + j] > at.RING_SIZE:  # it has had values
            mean, scale = estimate.reference_of(it.state, layout, j)
            step = references.accept(field, mean, scale, reading.factor)
            if layout.timed:
                it.calendars[j].base += clip(step, LARGEST)
    for c, size in enumerate(setting.prior.sizes):
        code = it.row[layout.d + c]
        if accepted and it.fields[layout.d + c].blamed and code == code:
            key_statistics.note_category(counts, size, code, counts[0], 2 * estimate.MEMORY)
        counts = counts[size + 1 :]
    if not accepted:
        youth.note_if_burst(it, decision.limits_of(setting.policy, it.when.pace))
    decision.close(it.key, it.fields, accepted)
    it.state[at.INCIDENT] = 0.0
