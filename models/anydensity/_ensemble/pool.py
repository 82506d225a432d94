"""The pool: members that score and learn each record, and the stack over them."""

import logging
from bisect import bisect
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, pairwise, starmap

import numpy as np

from anydensity._data.ranges import Gate
from anydensity._densities.base import Member, Sample, Space
from anydensity._densities.broad import Broad
from anydensity._densities.catalog import baselines
from anydensity._densities.density import Density, combine
from anydensity._densities.program import NO_CALL, KernelCall, run_all
from anydensity._densities.spec import MemberSpec
from anydensity._ensemble.stacking import Stacker
from anydensity._jit.arrays import Floats, Ints
from anydensity._jit.chain import BoundKernel, Calls
from anydensity._jit.threads import threads_for, together
from anydensity._state import Stored, array_bytes

Timer = Callable[[str], AbstractContextManager[object]]
"""Wraps a named stage of the work. The library has no clock of its own."""

# Every pool starts with these members, in this order, and never retires them.
BROAD_SLOT, BASELINE_SLOT, STUDENT_BASELINE_SLOT = range(3)
FIXED = 3

_log = logging.getLogger("anydensity")


def untimed(stage: str) -> nullcontext[None]:
    return nullcontext()


@dataclass
class Slot(Stored):
    """A member, and what the strategy knows about it."""

    member: Member
    spec: MemberSpec | None
    serial: int
    age: int = 0
    gain: float = 0.0  # nats a record that the stack would lose without it, lately
    past_gain: float = 0.0  # the same, over a long memory
    frozen: bool = False  # it holds a past regime, and learns no more

    def call(self, learn: bool) -> KernelCall:
        """Its work on the stream's records. A frozen member only scores them."""
        return self.member.program.call(learn and not self.frozen)

    @cached_property
    def work(self) -> float:
        return self.member.work

    @cached_property
    def size(self) -> int:
        """The bytes of its state, which are fixed at birth."""
        return array_bytes(self.member)

    @property
    def kind(self) -> str:
        if self.serial == BASELINE_SLOT:
            return "baseline"
        return self.spec.kind if self.spec else "broad"


@dataclass
class Pool(Stored):
    """The members and their weights. `born` counts all that there have been."""

    space: Space
    gate: Gate
    slots: list[Slot]
    stacker: Stacker
    born: int = FIXED
    failures: int = 0

    def __post_init__(self) -> None:
        if len(self.gate.low) != self.space.numeric:
            raise ValueError("a pool's gate does not fit its space")
        if not FIXED <= len(self.slots) == len(self.stacker.fitted):
            raise ValueError("a pool's weights do not match its members")

    @classmethod
    def start(cls, sample: Sample, gate: Gate) -> "Pool":
        slots = [Slot(*pair, serial) for serial, pair in enumerate(_fixed_members(sample))]
        return cls(sample.space, gate, slots, Stacker.start(np.array([0.02, 0.49, 0.49])))

    @property
    def density(self) -> Density:
        members = tuple(slot.member for slot in self.slots)
        return Density(self.space, members, self.stacker.weights, self.gate)

    def update(
        self, rows: Floats, timer: Timer, done: Mapping[int, Floats], learn: bool
    ) -> tuple[Floats, Floats]:
        """Score and learn rows that pass the gate: the stack's scores [n], the members' [K, n].

        `done` holds the scores of members that have taken the rows already. Without `learn`,
        only the weights learn.
        """
        table, calls = np.empty((len(self.slots), len(rows))), [it.call(learn) for it in self.slots]
        with timer("learn"):
            for index, scores in done.items():
                table[index], calls[index] = scores, NO_CALL
            faults = self._run(np.array(calls), np.ascontiguousarray(rows), table)
        table = self.without_failures(table) if faults else table
        with timer("restack"):
            return self.stacker.update(table), table

    def _run(self, calls: Ints, rows: Floats, table: Floats) -> int:
        """`run_all`, with each thread on a run of members of about equal work."""
        works = list(accumulate(slot.work for slot in self.slots))
        threads = threads_for(len(rows) * works[-1])
        ends = [bisect(works, works[-1] * part / threads) for part in range(1, threads)]
        runs = starmap(slice, pairwise([0, *ends, len(calls)]))
        return sum(together([partial(run_all, calls[it], rows, table[it]) for it in runs], threads))

    def member_calls(self, rows: Floats, table: Floats) -> Calls:
        """The first half of `update`, from `rows` [n, width] to `table` [K, n], as calls."""
        score, learn = (np.array([it.call(on) for it in self.slots]) for on in (False, True))
        return Calls(*([BoundKernel(run_all, (calls, rows, table))] for calls in (score, learn)))

    def stack_calls(self, table: Floats, out: Floats) -> Calls:
        """The second half, from `table` to `out` [n]."""
        weights = np.empty(len(table))
        score = [self.stacker.weighing(weights), BoundKernel(combine, (table, weights, out))]
        return Calls(score, [self.stacker.updating(table, out)])

    def without_failures(self, table: Floats) -> Floats:
        """Drop the members whose scores [K, n] hold NaN or +∞, and return the others' scores."""
        for index in np.flatnonzero(~(table.max(axis=1) < np.inf))[::-1]:
            self.failed(self.slots[index].member.name)
            if index >= FIXED:
                self.remove(index)
                table = np.delete(table, index, axis=0)
            else:  # the broad member stands in until the next refresh
                self.slots[index].member, table[index] = self.slots[0].member, table[0]
        return table

    def refresh(self, sample: Sample, gate: Gate) -> None:
        """Take a new resolution and gate, and refit the fixed members."""
        self.space, self.gate = sample.space, gate
        for slot, (member, _) in zip(self.slots, _fixed_members(sample), strict=False):
            slot.member = member

    def spawn(
        self,
        spec: MemberSpec,
        sample: Sample,
        rng: np.random.Generator,
        parent: Member | None = None,
    ) -> bool:
        """Fit a member and add it, last. Returns whether that worked."""
        try:
            member = spec.fit(sample, rng, parent)
        except Exception:
            _log.debug("%s raised", spec, exc_info=True)
            self.failed(spec.kind)
            return False
        self.add(member, spec)
        return True

    def add(self, member: Member, spec: MemberSpec) -> None:
        self.slots.append(Slot(member, spec, self.born))
        self.stacker.add()
        self.born += 1

    def remove(self, index: int) -> None:
        del self.slots[index]
        self.stacker.remove(index)

    def failed(self, name: str) -> None:
        self.failures += 1
        if self.failures.bit_count() == 1:
            _log.warning("dropped the failing member %s (%d so far)", name, self.failures)


def _fixed_members(sample: Sample) -> list[tuple[Member, MemberSpec | None]]:
    rng = np.random.default_rng(0)
    thinned = slice((len(sample.rows) - 1) % (step := len(sample.rows) // 4096 + 1), None, step)
    sample = Sample(sample.space, np.ascontiguousarray(sample.rows[thinned]), sample.ages[thinned])
    fitted = [(spec.fit(sample, rng, None), spec) for spec in baselines(sample.space)]
    return [(Broad.fit(sample), None), *fitted]
