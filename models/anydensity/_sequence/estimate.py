"""One record through its key's own members: its density, how strange it is jointly, and learning.

With δ² its Mahalanobis distance from the reference model, over k observed numbers, the *joint view*
adds up:

- (4 + k) / 2 · log(1 + δ² / 4), the same for each field alone, and the labels' surprisal;
- half of what the sharpest density loses on it;
- twice the log of how much likelier the reference model finds it than that density does, as in a
  gap between clusters or off a curve;
- a term for a field that is stuck.

No term depends on units. `work` is the scratch array of `work.py`, with the key's fields fetched.
"""

import math
from typing import NamedTuple

from anydensity._jit.arrays import Floats, Singles, random_slot
from anydensity._jit.decorators import borrowing_inlined, inlined, subroutine
from anydensity._jit.logs import log
from anydensity._jit.simd.masks import larger, smaller
from anydensity._jit.simd.pointers import pointer
from anydensity._jit.simd.vectors import put
from anydensity._sequence import fields, initialisation, key_statistics, own, student
from anydensity._sequence import layout as at
from anydensity._sequence import work as w
from anydensity._sequence.layout import Layout
from anydensity._sequence.own import GlobalPrior
from anydensity._sequence.student import DOF, SPREAD

MEMORY = 16384.0  # records; the reference model's half-life
CANDIDATE_AGE = 32  # of an incident, from which a candidate for the new normal learns it
_MATURE, _THINNING = 16384, 8  # after so many records, the reference learns one in so many
_PER_FIELD = 1.5  # about the joint view of an ordinary field


class Estimate(NamedTuple):
    log_density: float  # by the key's stack
    earned: float  # the own members' share of it
    observed: int  # numeric fields
    newest: float  # the fewest values that the key has had of any of those
    distance: float  # δ²
    labels: float  # their log probability
    joint: float  # NaN without a global density
    offset: float  # the sharpest density's part of it


@inlined
def _length(layout: Layout) -> int:
    """Of one member's part of `work`."""
    return w.SCATTER + layout.d * w.STRIDE


@borrowing_inlined
def _restart(member: Floats, layout: Layout, prior: GlobalPrior, work: Floats) -> None:
    centre, scale = pointer(prior.centre, 0), pointer(prior.scale, 0)
    initialisation.restart(member, layout.member_size, layout.d, layout.group, centre, scale, work)


@borrowing_inlined
def start(state: Floats, layout: Layout, prior: GlobalPrior, work: Floats) -> None:
    """A key that has learned nothing has the global centre and scale."""
    own.start(state, layout.active)
    for m in range(layout.active):
        _restart(state[layout.members + m * layout.member_size :], layout, prior, work)


@borrowing_inlined
def measure(
    state: Floats, small: Singles, layout: Layout, prior: GlobalPrior, row: Floats,
    global_log_density: float, factored: int, work: Floats,
) -> Estimate:  # fmt: skip
    """`work` holds the factors of this key's first `factored` members, from the last record."""
    d, group, active, size = layout.d, layout.group, layout.active, layout.member_size
    x, densities, parts, length = (
        work[w.X :],
        work[w.DENSITIES :],
        work[w.MEMBERS :],
        _length(layout),
    )
    k, newest, changed = fields.prepare(row, d, work)
    first = 0 if changed else factored
    if first < active:
        fields.find_floors(d, work)
        some, theirs = state[layout.members + first * size :], parts[first * length :]
        student.factorise(some, active - first, size, d, group, x, work[w.FLOOR :], theirs)
    counts, sizes = small[layout.categories :], pointer(prior.sizes, 0)
    labels = key_statistics.categories_logpdf(counts, sizes, len(prior.sizes), row[d:])
    together = distance = 0.0
    peak = pointer(prior.peaks, 0)[k]
    for m in range(active - 1, -1, -1):  # the reference model comes last
        part = parts[m * length :]
        distance = part[w.DISTANCE] = student.measure(d, group, x, part)
        together = (DOF + k) / 2 * log(1 + distance / DOF)
        densities[m] = peak - part[w.VOLUME] - together + labels
    mine = whole = global_log_density
    earned = state[at.OWN]
    if active > 1:
        mine = own.mix(state, active, densities)
        if state[at.LEARNED]:
            whole, earned = own.blend(earned, mine, whole)
    sharp = peak - parts[w.VOLUME] - (mine if layout.keyed else whole)
    plain = together + (DOF + 1) / 2 * student.alone(d, parts) - labels + fields.stuck(d, x, work)
    hole = larger(sharp - (together - labels) - 1, 0.0)
    joint = (plain + sharp / 2 + 2 * hole - _PER_FIELD * k) / math.sqrt(larger(k, 1))
    return Estimate(
        whole, earned, k, newest, distance, labels, joint, (sharp - together + labels) / 2
    )


@subroutine
def joint_without(state: Floats, layout: Layout, found: Estimate, left: int, work: Floats) -> float:
    """The joint view of the `left` fields of `work`'s `EXCUSED` row, by the reference model."""
    d, group, rest = layout.d, layout.group, work[w.EXCUSED :]
    spare, reference = work[w.MEMBERS + at.CANDIDATE * _length(layout) :], state[layout.members :]
    student.factorise(reference, 1, layout.member_size, d, group, rest, work[w.FLOOR :], spare)
    together = (DOF + left) / 2 * log(1 + student.measure(d, group, rest, spare) / DOF)
    joint = 1.5 * (together - found.labels) + (DOF + 1) / 2 * student.alone(d, spare)
    joint += fields.stuck(d, rest, work) + state[at.OFFSET] - _PER_FIELD * left
    return float(joint / math.sqrt(larger(found.observed, 1)))


@borrowing_inlined
def learn(
    state: Floats, layout: Layout, found: Estimate, memory: float, refused: bool, work: Floats
) -> bool:
    """The members learn the record just measured. Returns whether the reference model has."""
    d, group, size = layout.d, layout.group, layout.member_size
    state[at.LEARNED] += 1
    if not refused and found.offset == found.offset:
        state[at.OFFSET] += (found.offset - state[at.OFFSET]) / smaller(state[at.LEARNED], 64)
    fields.note(state, d, work, layout.keyed)
    every = _THINNING if found.newest > _MATURE and memory >= MEMORY else 1
    chosen = every == 1 or random_slot(int(state[at.LEARNED]), _THINNING) == 0
    first = int((refused or not chosen) and found.newest > at.RING_SIZE)
    for m in range(first, layout.active):
        member, slow = state[layout.members + m * size :], every * math.log(2) / memory
        level_rate = slow if m == at.REFERENCE else own.LEVEL_RATE if m == at.LEVEL else 1.0
        spread_rate = slow if m == at.REFERENCE else own.SPREAD_RATE
        part, x = work[w.MEMBERS + m * _length(layout) :], work[w.X :]
        if student.learn(member, d, group, x, found.observed, level_rate, spread_rate, part):
            initialisation.recentre(member, d, state, work, False)
    if layout.active > 1:
        own.reweigh(state, layout.active, work[w.DENSITIES :], found.earned)
    return first == 0


@subroutine
def learn_candidate(
    state: Floats, layout: Layout, prior: GlobalPrior, k: int, fresh: bool, work: Floats
) -> None:
    """The candidate learns the record's `k` numbers. If `fresh`, it starts from the latest."""
    d, group, size, x = layout.d, layout.group, layout.member_size, work[w.X :]
    member = state[layout.members + at.CANDIDATE * size :]
    spare = work[w.MEMBERS + at.CANDIDATE * _length(layout) :]
    if fresh:
        _restart(member, layout, prior, work)
        initialisation.recentre(member, d, state, work, True)
    student.factorise(member, 1, size, d, group, x, work[w.FLOOR :], spare)
    spare[w.DISTANCE] = student.measure(d, group, x, spare)
    if student.learn(member, d, group, x, k, 0.0, 0.0, spare):
        initialisation.recentre(member, d, state, work, False)


@subroutine
def accept_candidate(state: Floats, layout: Layout, work: Floats) -> None:
    members, size = state[layout.members :], layout.member_size
    for cell in range(size):
        put(members, cell, members[at.CANDIDATE * size + cell])
    fields.accept_stuck(layout.d, work)


@inlined
def square_alone(layout: Layout, j: int, work: Floats) -> float:
    """The z² of field j alone, by the reference model, in the record just measured."""
    part, place = work[w.MEMBERS :], j if j < layout.group else j % layout.group
    scatter = part[w.SCATTER + j * w.STRIDE + w.RAW + place] + part[w.ADDED + j]
    return float((part[w.Z + j] / SPREAD) ** 2 / scatter)


@inlined
def reference_of(state: Floats, layout: Layout, j: int) -> tuple[float, float]:
    """The reference model's mean and scale of field j."""
    means = layout.members + 1 + layout.d
    return float(state[means + j]), float(state[means + layout.d + j])


@inlined
def note_strange(state: Floats, strange: bool) -> bool:
    """Whether a run of strange records is on. About 6 start one, and 17 ordinary ones end it."""
    state[at.STRANGE_RATE] += (strange - state[at.STRANGE_RATE]) / 8 + 1e-30
    in_run = state[at.STRANGE_RATE] > (0.1 if state[at.RUN] else 0.5)
    state[at.RUN] = state[at.RUN] + 1 if in_run else 0.0
    return bool(in_run)
