"""The density of a stream of encoded rows: gate, pool, reservoir, and their upkeep."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from anydensity._data.ranges import PERSISTENT, Gate, estimate_ranges
from anydensity._densities.base import Sample, Space
from anydensity._densities.density import Density
from anydensity._ensemble.drift import STRIDE, Drift, Sentinel
from anydensity._ensemble.pool import BASELINE_SLOT, FIXED, Pool, Timer
from anydensity._ensemble.reservoir import Reservoir
from anydensity._ensemble.stacking import FLOOR
from anydensity._ensemble.strategy import Strategy
from anydensity._jit.arrays import Bools, Floats, Ints
from anydensity._state import Stored

_HELD = 256  # gated rows kept as evidence that an out-of-range value persists
_MAX_GATED = 128  # gated rows that bring a review forward
_LONGEST_PERIOD = 4096
_GAP_COST = 4.0  # what a row that lacks a number adds to the work of a complete one
_MIN_SAMPLE = 32
_RESTART_WINDOW = 512  # records after a change in which fresh members keep being started


class Estimates(NamedTuple):
    """What the model made of rows before it learned them."""

    log_density: Floats  # [n] by the stack
    baseline: Floats  # [n] by the baseline member
    inside: Bools  # [n] whether the row passed the gate

    @classmethod
    def of(cls, density: Density, rows: Floats, table: Floats) -> "Estimates":
        """From the members' log densities [K, n]."""
        baseline = np.maximum(table[BASELINE_SLOT], _floor(table))
        return cls(density.combine(table), baseline, density.gate.passes(rows))

    @classmethod
    def unknown(cls, n: int) -> "Estimates":
        return cls(np.full(n, np.nan), np.full(n, np.nan), np.ones(n, np.bool_))

    @classmethod
    def joined(cls, pieces: list["Estimates"]) -> "Estimates":
        return cls(*map(np.concatenate, zip(*pieces, strict=True))) if pieces[1:] else pieces[0]


@dataclass
class _LazyRng:
    """A generator that is made only if it is needed, as it seldom is in a mature pool's review."""

    seed: list[int]

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)


@dataclass
class OnlineEnsemble(Stored):
    """A pool that learns rows [n, width] in order, and is reviewed at counts of them."""

    pool: Pool
    reservoir: Reservoir | None  # None in a snapshot
    held: Floats  # [≤ _HELD, width] the latest rows outside the gate
    strategy: Strategy = field(default_factory=Strategy)
    drift: Drift = field(default_factory=Drift)
    learned: int = 0
    reviewed: int = 0  # `learned` at the last review
    ranged: int = 0  # `learned` when the ranges were last measured
    gated: int = 0  # rows outside the gate, which `learned` leaves out
    gated_at_ranging: int = 0
    changed: int = 0  # `learned` at the last change that was answered
    restarted: int = 0  # the regime's age when fresh members were last started
    sentinel: Sentinel = field(default_factory=Sentinel)
    alarmed: int = 0  # `learned` when the sentinel last raised an alarm
    gated_at_review: int = 0

    def __post_init__(self) -> None:
        if self.reservoir and self.reservoir.rows.shape[1] != self.pool.space.width:
            raise ValueError("the reservoir does not fit the pool")

    @classmethod
    def start(cls, rows: Floats, declared: Floats, sizes: Ints, seed: int) -> "OnlineEnsemble":
        """Fit the first members to `rows`. `declared` holds resolutions, NaN where unknown."""
        resolution, gate = estimate_ranges(rows[:, : len(declared)], declared)
        space, inside = Space(resolution, sizes), gate.passes(rows)
        reservoir = Reservoir.empty(space.width)
        reservoir.add(rows[inside] if inside.any() else rows)
        pool = Pool.start(reservoir.sample(space), gate)
        ensemble = cls.from_pool(pool, reservoir)
        ensemble.held, ensemble.gated = rows[~inside][-_HELD:], int((~inside).sum())
        ensemble.strategy.review(pool, 0, 0)
        ensemble.strategy.explore(pool, reservoir.sample(space), np.random.default_rng(seed), 32)
        return ensemble

    @classmethod
    def from_pool(cls, pool: Pool, reservoir: Reservoir) -> "OnlineEnsemble":
        """Around a pool that was fitted to the reservoir's rows."""
        n, held = reservoir.count, np.empty((0, pool.space.width))
        return cls(pool, reservoir, held, learned=n, reviewed=n, ranged=n)

    @property
    def period(self) -> int:
        """Learned records from one review to the next: few in a young regime, or after an alarm."""
        age = self.reviewed - self.changed
        if age < 1024:
            return max(age // 64 * 16, 32)
        if self.reviewed - self.alarmed < _RESTART_WINDOW:
            return STRIDE
        return min(max(self.reviewed // 32 // STRIDE, 1) * STRIDE, _LONGEST_PERIOD)

    def score(self, rows: Floats) -> Estimates:
        density = self.pool.density
        return Estimates.of(density, rows, density.table(rows))

    def update(self, rows: Floats, declared: Floats, seed: int, timer: Timer) -> Estimates:
        """Score and learn rows. One outside the gate is scored, and leaves no other trace."""
        if not len(rows):
            return self.score(rows)
        pieces: list[Estimates] = []
        start = 0
        while start < len(rows):
            alarmed = self.alarmed
            pieces.append(self.take(rows[start : start + self.until_review], timer, learn=True))
            start += len(pieces[-1].inside)
            if self.alarmed != alarmed or self._due:
                with timer("review"):
                    self.review(declared, seed)
        return Estimates.joined(pieces)

    @property
    def until_review(self) -> int:
        return self.reviewed + self.period - self.learned

    @property
    def room(self) -> int:
        """How many rows in range the pool may learn before `observe` must hear of them."""
        return min(self.until_review, self.sentinel.room)

    def observe(
        self, rows: Floats, stacked: Floats, table: Floats, declared: Floats, seed: int
    ) -> Estimates:
        """The rest of `update`, for rows that the members and the stacker have learned.

        `stacked` [n] and `table` [K, n] hold the log densities that those gave.
        """
        alarm = self.sentinel.observe(table[self._leader], self.period > STRIDE)[1]
        baseline = self._note(rows, stacked, self.pool.without_failures(table), alarm)
        if alarm or self._due:
            self.review(declared, seed)
        return Estimates(stacked, baseline, np.ones(len(rows), np.bool_))

    @property
    def _due(self) -> bool:
        return self.until_review <= 0 or self.many_gated

    @property
    def many_gated(self) -> bool:
        """Whether the gate has held back so many rows that a review is due."""
        return self.gated >= self.gated_at_review + _MAX_GATED

    @property
    def _leader(self) -> int:
        return min(self.sentinel.leader, len(self.pool.slots) - 1)

    def _note(self, rows: Floats, stacked: Floats, table: Floats, alarm: bool) -> Floats:
        """Keep what reviews need of rows that were learned. Returns the baseline's scores."""
        self.reservoir = self.reservoir or Reservoir.empty(self.pool.space.width)
        self.reservoir.add(rows)
        self.drift.observe(stacked)
        self.learned += len(rows)
        for slot in self.pool.slots:
            slot.age += len(rows)
        self.alarmed = self.learned if alarm else self.alarmed
        return np.asarray(np.maximum(table[BASELINE_SLOT], _floor(table)))

    def take(self, rows: Floats, timer: Timer, learn: bool) -> Estimates:
        """Estimate and observe rows, until the gate or the sentinel calls for a review.

        Without `learn` the members are held still, and all else learns.
        """
        inside = self.pool.gate.passes(rows)
        if not inside.all():
            room = self.gated_at_review + _MAX_GATED - self.gated
            inside = inside[: np.searchsorted(np.cumsum(~inside), room) + 1]
        whole = len(inside) == len(rows) and inside.all()
        in_range = rows if whole else rows[: len(inside)][inside]
        with timer("learn"):
            leader, scores, alarm = self._run_leader(in_range, learn)
        if alarm:
            in_range = in_range[: len(scores)]
            inside = inside[: np.flatnonzero(inside)[len(scores) - 1] + 1]
        stacked = baseline = scores
        if len(in_range):
            stacked, table = self.pool.update(in_range, timer, {leader: scores}, learn)
            baseline = self._note(in_range, stacked, table, alarm)
        if len(in_range) == len(inside):
            return Estimates(stacked, baseline, inside)
        out_of_range, out = rows[: len(inside)][~inside], np.empty((2, len(inside)))
        out[:, inside] = stacked, baseline
        out[:, ~inside] = _floor(self.pool.slots[0].member.logpdf(out_of_range)[None])
        self.held = np.vstack([self.held, out_of_range])[-_HELD:]
        self.gated += len(out_of_range)
        return Estimates(out[0], out[1], inside)

    def _run_leader(self, rows: Floats, learn: bool) -> tuple[int, Floats, bool]:
        """The leading member goes ahead in strides, and stops where its scores change.

        So the others can take thousands of rows in one call, and a change is still met promptly.
        """
        leader, scores, rows = self._leader, np.empty(len(rows)), np.ascontiguousarray(rows)
        call = self.pool.slots[leader].call(learn)
        taken, alarm = self.sentinel.observe(scores, self.period > STRIDE, call, rows)
        return leader, scores[:taken], alarm

    def slowdown(self) -> float:
        """How much more its members cost than their work says, as rows with gaps do."""
        if not self.reservoir:
            return 1.0
        rows = self.reservoir.sample(self.pool.space, 256).rows[:, : self.pool.space.numeric]
        return 1 + _GAP_COST * float(np.isnan(rows).any(axis=1).mean())

    def review(self, declared: Floats, seed: int) -> None:
        """Measure the ranges if due, answer any drift, then retire members and try new ones."""
        records, self.reviewed = self.learned - self.reviewed, self.learned
        pool, reservoir, self.gated_at_review = self.pool, self.reservoir, self.gated
        persistent = self.gated - self.gated_at_ranging >= PERSISTENT
        if reservoir is None or reservoir.count < _MIN_SAMPLE:
            if persistent:
                _, gate = estimate_ranges(self.held[:, : len(declared)], declared)
                pool.gate = gate.around(pool.gate)
            return
        lazy = _LazyRng([seed, self.learned])
        admitted = (
            self.held[-(self.gated - self.gated_at_ranging) :] if persistent else self.held[:0]
        )
        if persistent or self.learned - self.ranged >= min(self.ranged / 2, 2**18):
            pool.refresh(*self._measure_ranges(reservoir.sample(pool.space), declared))
        admitted = admitted[pool.gate.passes(admitted)] if persistent else admitted
        testing = records < 2048 or self.alarmed == self.learned  # else the sentinel suffices
        if len(admitted) >= _MIN_SAMPLE:
            self._begin_regime(0, lazy.rng)
            self._restart(admitted, declared, lazy.rng)
        elif testing and (since := self.drift.check()) and self.strategy.can_restart(pool.space):
            self._begin_regime(since, lazy.rng)
        age = self.learned - self.changed
        due = self.changed and max(2 * self.restarted, _MIN_SAMPLE) <= age <= _RESTART_WINDOW
        if due and (not self.restarted or self.strategy.can_restart(pool.space, again=True)):
            # The moment of a change is never exact, and one older row would spoil the scales.
            latest = reservoir.sample(pool.space, age - min(age // 3, 32))
            self._restart(latest.rows, declared, lazy.rng)
            self.restarted = age
        if self.strategy.review(pool, records, age):
            self.strategy.explore(pool, reservoir.sample(pool.space), lazy.rng, self.period)
        self.sentinel.leader = int(pool.stacker.fitted.argmax())

    def _begin_regime(self, ago: int, rng: np.random.Generator) -> None:
        """Note a change `ago` records back, and freeze a member of a regime that lasted."""
        assert self.reservoir
        lasted = self.learned - ago - self.changed
        if lasted > 2 * _RESTART_WINDOW:
            sample = self.reservoir.sample(self.pool.space, min(lasted, 4096) + ago)
            end = len(sample.rows) - ago - _MIN_SAMPLE  # the moment of a change is never exact
            if end >= _MIN_SAMPLE:
                before = Sample(sample.space, sample.rows[:end], sample.ages[:end])
                self.strategy.remember(self.pool, before, rng)
        self.changed, self.restarted = self.learned - ago, 0

    def _restart(self, rows: Floats, declared: Floats, rng: np.random.Generator) -> None:
        space = Space(estimate_ranges(rows[:, : len(declared)], declared)[0], self.pool.space.sizes)
        ages = np.arange(len(rows) - 1, -1, -1, dtype=np.float64)
        self.strategy.restart(self.pool, Sample(space, rows, ages), rng)
        self.drift.forget()

    def reshape(self, sample: Sample, declared: Floats, seed: int) -> None:
        """Rebuild the pool's members on the reservoir's rows, recoded for other fields."""
        old, self.held = self.pool, sample.rows[:0]
        sample, gate = self._measure_ranges(sample, declared)
        self.reservoir = Reservoir.empty(sample.space.width)
        self.reservoir.add(sample.rows)
        self.pool = Pool.start(sample, gate)
        self.pool.born, self.pool.failures = old.born, old.failures
        rng = np.random.default_rng([seed, self.learned])
        for index in np.argsort(-old.stacker.fitted[FIXED:], kind="stable")[:6]:
            if spec := old.slots[FIXED + index].spec:
                self.pool.spawn(spec, sample, rng)
        self.drift = Drift(count=self.drift.count)

    def _measure_ranges(self, sample: Sample, declared: Floats) -> tuple[Sample, Gate]:
        """Measure the resolution and the gate again, counting the rows that it held back."""
        self.ranged, self.gated_at_ranging = self.learned, self.gated
        held = self.held if len(self.held) >= PERSISTENT else self.held[:0]
        values = np.vstack([sample.rows, held])[:, : len(declared)]
        resolution, gate = estimate_ranges(values, declared)
        self.held = self.held[~gate.passes(self.held)]
        return Sample(Space(resolution, sample.space.sizes), sample.rows, sample.ages), gate


def _floor(table: Floats) -> Floats:
    """The stack's lower bound [n]: the broad member's row of `table` [K, n] at weight FLOOR."""
    return np.asarray(table[0] + math.log(FLOOR))
