"""The adaptive strategy: which members exist.

Each member is worth the log-likelihood that the stack p = Σ w_m p_m would lose without it:

    gain_m = log(1 − w_m) − mean_i log(1 − w_m p_m(x_i) / p(x_i))

Candidates are built near the members that carry weight, get a trial, and stay while their gain
pays for their work. The first ones, the openings, come from a fixed list.
Work is estimated from sizes and never timed, so a run repeats exactly.
"""

import math
from dataclasses import dataclass

import numpy as np

from anydensity._densities.base import Member, Sample, Space
from anydensity._densities.catalog import initial_specs, restarts
from anydensity._densities.spec import MemberSpec
from anydensity._ensemble.pool import FIXED, Pool, Slot
from anydensity._ensemble.stacking import ROWS
from anydensity._state import Stored

MAX_MEMBERS = 24
MAX_BYTES = 64 * 2**20  # of the members together
_TRIAL = 768  # records
_USELESS = 2e-4  # nats a record
_PRICE = 0.05  # nats a record that a mature pool wants for a whole budget of work
_YOUTH = 16384  # records; a young pool, which has the most to gain, may keep more members
# The budgets that a pool earns with each record, to build candidates: a steady part, and a first
# one that falls as (1 + age / _EARLY)⁻². Later candidates gain far less than the first do.
_STEADY_CREDIT, _FIRST_CREDIT, _EARLY = 0.04, 22.0, 4096
_MATURE_SHARE = 0.15  # of the budget, for its settled members; in youth, up to a whole one more
_SHORT_TRIAL, _NO_WEIGHT = 256, 0.01  # records, after which so little weight ends a trial
_LARGEST_MEMBER = 0.25  # of the whole budget: what a member may take, however small the share
_SHORTEST_PAST, _LONGEST_PAST = 4096, 2**17  # records behind a past gain; one review's is noisy
_BUILD_BATCH = 4
_RESERVE = 16384  # the most that is saved for changes, in records' worth of the work budget
_MAX_FROZEN = 2  # members
_FROZEN_TRIAL = 2**18  # records for which a frozen member need not pay its way


def work_budget(space: Space) -> float:
    """The work for each record that a mature pool's settled members may take together."""
    return 160.0 * (space.width + 2) * (1 + min(space.numeric, 8) / 40)


@dataclass
class Strategy(Stored):
    """The accounts of work that limit how often members are built."""

    credit: float = 0.0  # work that may be spent on building candidates
    opened: int = 0  # how many openings have been tried
    age: int = 0
    spent: float = 0.0  # work spent on answering changes, and not yet earned back
    share: float = 1.0  # of the work budget that this pool gets

    def review(self, pool: Pool, records: int, lasted: int) -> bool:
        """Measure and retire, `records` after the last review and `lasted` after the last change.

        Returns whether it may `explore`.
        """
        self.age += records
        budget = self.share * work_budget(pool.space)
        youth = _YOUTH / (_YOUTH + self.age)
        early = (1 + self.age / _EARLY) ** -2
        self.credit += min(records, 4096) * budget * (_STEADY_CREDIT + _FIRST_CREDIT * early)
        self.credit = min(self.credit, 32768 * budget)
        self.spent = max(0.0, self.spent - records * budget * (0.03 + 4 * youth**2))
        _measure(pool, records, min(max(lasted // 8, _SHORTEST_PAST), _LONGEST_PAST))
        settled = _MATURE_SHARE + youth
        _retire(pool, budget * settled, _PRICE * (1 - youth) ** 4 / budget)
        _end_hopeless_trials(pool)
        return self.credit > 0 or self._opening(pool)

    def explore(self, pool: Pool, sample: Sample, rng: np.random.Generator, period: int) -> None:
        """Build candidates, `period` records before the next review."""
        for _ in range(_BUILD_BATCH):
            opening = self._opening(pool)
            if len(pool.slots) >= MAX_MEMBERS or not (opening or self.credit > 0):
                break
            spec, parent = self._propose(pool, opening, rng)
            if spec.work(pool.space) <= max(self.share, _LARGEST_MEMBER) * work_budget(pool.space):
                self.credit -= 0 if opening else _cost(spec, sample, period)
                _spawn(pool, spec, sample, rng, parent)

    def can_restart(self, space: Space, again: bool = False) -> bool:
        """Whether enough work is in reserve to answer a change, or to go on answering one."""
        return self.spent < (1 + again) * _RESERVE * self.share * work_budget(space)

    def remember(self, pool: Pool, before: Sample, rng: np.random.Generator) -> None:
        """Keep a frozen member of the regime that has just ended, in case it returns."""
        frozen = [slot for slot in pool.slots if slot.frozen]
        if len(frozen) >= _MAX_FROZEN:
            pool.remove(_place(pool, min(frozen, key=lambda slot: (slot.past_gain, slot.serial))))
        mixtures = [slot for slot in pool.slots if slot.spec and slot.spec.stepwise]
        best = max(mixtures, key=lambda slot: slot.past_gain)
        assert best.spec is not None
        if self._build(pool, best.spec, before, rng, best.member):
            pool.slots[-1].frozen = True

    def restart(self, pool: Pool, after: Sample, rng: np.random.Generator) -> None:
        """Start fresh members on the rows that followed a change."""
        for spec in restarts(pool.space):
            self._build(pool, spec, after, rng)

    def _opening(self, pool: Pool) -> bool:
        return self.opened < len(initial_specs(pool.space))

    def _build(
        self,
        pool: Pool,
        spec: MemberSpec,
        sample: Sample,
        rng: np.random.Generator,
        parent: Member | None = None,
    ) -> bool:
        if len(pool.slots) >= MAX_MEMBERS:
            live = (index for index in range(FIXED, MAX_MEMBERS) if not pool.slots[index].frozen)
            pool.remove(min(live, key=lambda index: pool.stacker.fitted[index]))
        self.spent += _cost(spec, sample)
        return _spawn(pool, spec, sample, rng, parent)

    def _propose(
        self, pool: Pool, opening: bool, rng: np.random.Generator
    ) -> tuple[MemberSpec, Member | None]:
        if opening or rng.random() < 0.15:
            specs = initial_specs(pool.space)
            self.opened += 1
            return specs[(self.opened - 1) % len(specs)], None
        odds = pool.stacker.fitted[1:]
        winner = pool.slots[1 + rng.choice(len(odds), p=odds / odds.sum())]
        assert winner.spec is not None
        return winner.spec.vary(pool.space, rng), winner.member if rng.random() < 0.8 else None


def _spawn(
    pool: Pool, spec: MemberSpec, sample: Sample, rng: np.random.Generator, parent: Member | None
) -> bool:
    """Add a member, unless it would take the pool past its memory cap."""
    if not pool.spawn(spec, sample, rng, parent):
        return False
    if sum(slot.size for slot in pool.slots) > MAX_BYTES:
        pool.remove(len(pool.slots) - 1)
        return False
    return True


def _cost(spec: MemberSpec, sample: Sample, period: int = 0) -> float:
    return spec.fit_work(sample) + max(_TRIAL, period) * spec.work(sample.space)


def _measure(pool: Pool, records: int, past: int) -> None:
    for slot, gain in zip(pool.slots, pool.stacker.gains().tolist(), strict=True):
        # Only the rows since its birth say anything about a member.
        slot.gain = gain / max(1 - math.exp(-slot.age / ROWS), 0.2)
        slot.past_gain += (slot.gain - slot.past_gain) * min(1, records / min(slot.age + 1, past))


def _merit(slot: Slot) -> float:
    """Gain for each unit of work. A member that paid in the past is kept in case that returns."""
    return max(slot.gain, slot.past_gain / 2) / (slot.work + 100)


def _retire(pool: Pool, budget: float, price: float) -> None:
    """Drop the settled members that do not pay, then the poorest until the rest fit."""
    settled = [s for s in pool.slots[FIXED:] if s.age >= (_FROZEN_TRIAL if s.frozen else _TRIAL)]
    settled.sort(key=_merit)
    work = sum(slot.work for slot in settled)
    size = sum(slot.size for slot in pool.slots)
    heaviest = pool.slots[int(pool.stacker.fitted.argmax())]
    for slot in settled[:-1]:
        crowded = work > budget or len(pool.slots) > MAX_MEMBERS - _BUILD_BATCH
        crowded |= size > 0.75 * MAX_BYTES
        useless = max(slot.gain, slot.past_gain) < _USELESS + price * slot.work
        if slot is not heaviest and (crowded or useless):
            work, size = work - slot.work, size - slot.size
            pool.remove(_place(pool, slot))


def _end_hopeless_trials(pool: Pool) -> None:
    for index in range(len(pool.slots) - 1, FIXED, -1):
        slot, weight = pool.slots[index], max(pool.stacker.fitted[index], pool.stacker.quick[index])
        on_trial = _SHORT_TRIAL <= slot.age < _TRIAL and not slot.frozen
        if on_trial and weight < _NO_WEIGHT and slot.gain < _USELESS:
            pool.remove(index)


def _place(pool: Pool, slot: Slot) -> int:
    return next(index for index, other in enumerate(pool.slots) if other is slot)
