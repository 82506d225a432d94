"""A hidden Chow-Liu tree (Liu and Van den Broeck, 2021) as a member of the pool.

Each field j has a hidden state z_j, and the states form a tree:

    p(x) = Σ_z Π_j P(z_j | z of j's parent) · P(cell_j | z_j) · p(x_j | cell_j)

A state can stand for several nearby fields at once, so the tree holds more than pairs. A category
is a cell, and a number lies in one of its histogram's (`grid/axes.py`). `passes.py` has the EM.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import softmax

from anydensity._densities.base import StepwiseMember, Sums
from anydensity._densities.grid.axes import Axes
from anydensity._densities.program import Program
from anydensity._densities.tree import passes
from anydensity._densities.tree.passes import BLOCK, Form, Parameters, Tables, Totals
from anydensity._jit.arrays import Floats, Ints, Singles
from anydensity._jit.bundles import aligned
from anydensity._jit.simd.vectors import LANES
from anydensity._modl.forest import parents_first
from anydensity._state import require_shapes

_UNWEIGHTED = np.empty(0)


def pass_work(width: int, states: int) -> float:
    """Of the E-step on one record."""
    return 20 + width * (24 + 0.048 * states**2)


def step_work(width: int, cells: int, states: int) -> float:
    """Of one M-step."""
    return 2e4 + states * (5.5 * width * states + 3 * cells)


def record_work(width: int, cells: int, states: int) -> float:
    return pass_work(width, states) + step_work(width, cells, states) / BLOCK


@dataclass(eq=False)
class HiddenTree(StepwiseMember):
    """Over w fields, with m states to each: a multiple of 16."""

    half_life: float
    prior: float
    axes: Axes
    parents: Ints  # [w] −1 for a root
    transitions: Floats  # [w, m, m] decayed counts of the parent's state and the field's
    emissions: Floats  # [cells, m] and of each field's cells, one field after another
    pending_transitions: Singles  # the unfinished block's sums
    pending_emissions: Singles
    clock: Ints  # [1] the records that it has learned
    _form: Form = field(init=False, repr=False)
    _fit: Parameters = field(init=False, repr=False)

    def __post_init__(self) -> None:
        sizes, m = self.axes.sizes, self.states
        w, pairs, cells = len(sizes), (len(sizes), m, m), (int(sizes.sum()), m)
        require_shapes(self, np.int64, parents=(w,), clock=(1,))
        require_shapes(self, np.float64, transitions=pairs, emissions=cells)
        require_shapes(self, np.float32, pending_transitions=pairs, pending_emissions=cells)
        if not m or m % LANES or not (self.half_life > 0 and self.prior > 0 and self.clock[0] >= 0):
            raise ValueError("a tree's states, half-life, prior or count is out of range")
        order, starts = parents_first(self.parents), np.concatenate([[0], sizes.cumsum()])
        parents = np.where(self.parents < 0, w, self.parents)
        self._form = Form(parents, order, starts, float(self.half_life), float(self.prior))
        self.pending_transitions, self.pending_emissions = map(aligned, self._pending)
        self._fit = Parameters(self._blank(), self._blank().transitions)
        passes.derive(self._form, self._totals, self._fit)

    @classmethod
    def of(
        cls, half_life: float, prior: float, axes: Axes, parents: Ints, counts: Totals
    ) -> "HiddenTree":
        pending = (np.zeros(it.shape, np.float32) for it in counts)
        clock = np.array([2 * round(counts.transitions[0].sum()) // BLOCK * BLOCK])
        return cls(half_life, prior, axes, parents, *counts, next(pending), next(pending), clock)

    @property
    def states(self) -> int:
        return int(self.emissions.shape[-1])

    @property
    def name(self) -> str:
        return f"tree(states={self.states}, half_life={self.half_life:g})"

    @property
    def work(self) -> float:
        return record_work(len(self.parents), len(self.emissions), self.states)

    def _program(self) -> Program:
        return self._bound(self._pending, _UNWEIGHTED)

    def e_step(self, rows: Floats, weights: Floats) -> tuple[Sums, Floats]:
        sums = self._blank()
        scores = self._bound(sums, np.ascontiguousarray(weights)).run(rows, learn=False)
        pairs = np.multiply(sums.transitions, self._fit.tables.transitions, dtype=np.float64)
        return (pairs, sums.emissions.astype(np.float64)), scores

    def m_step(self, sums: Sums, keep: float) -> None:
        passes.absorb(self._fit, self._pending, self._totals, 1.0)
        for totals, more in zip(self._totals, sums, strict=True):
            totals[:] = keep * totals + more
        passes.derive(self._form, self._totals, self._fit)

    def summarise(self, rows: Floats) -> tuple[Sums, Floats]:
        return self.e_step(rows, np.ones(len(rows)))

    def absorb(self, sums: Sums, records: int, sample: Floats) -> None:
        self.clock[0] += records
        self.m_step(sums, 0.5 ** (records / min(self.half_life, self.clock[0] / 2)))
        self.axes.locate(sample, True)  # the unbounded cells follow their latest values

    def sample(self, given: Floats, n: int, rng: np.random.Generator) -> Floats:
        form, (transitions, emissions) = self._form, self._fit.tables
        cells = self.axes.cells_of(given)
        below = np.ones((len(cells) + 1, self.states))
        below[:-1][cells >= 0] = emissions[(form.starts[:-1] + cells)[cells >= 0]]
        for j in form.order[::-1]:
            below[form.parents[j]] *= transitions[j] @ below[j]
            below[form.parents[j]] /= below[form.parents[j]].sum()
        states, rows = np.zeros((len(below), n), np.int64), np.tile(given, (n, 1))
        for j in form.order:
            states[j] = _draw(transitions[j] * below[j], states[form.parents[j]], rng)
            if cells[j] < 0:
                drawn = _draw(emissions[form.starts[j] : form.starts[j + 1]].T, states[j], rng)
                rows[:, j] = self.axes.draw(j, drawn.astype(np.int32), rng)
        return rows

    def cdf(self, given: Floats, field: int, values: Floats) -> Floats:
        cells = self.axes.cells_of(given)[:, None].repeat(self.axes.sizes[field], axis=1)
        cells[field] = np.arange(cells.shape[1])
        masses = softmax(passes.score_cells(self._form, self._fit, cells))
        return self.axes.cdf(field, masses, values)

    @property
    def _totals(self) -> Totals:
        return Totals(self.transitions, self.emissions)

    @property
    def _pending(self) -> Tables:
        return Tables(self.pending_transitions, self.pending_emissions)

    def _blank(self) -> Tables:
        return Tables(*(aligned(np.zeros_like(it)) for it in self._pending))

    def _bound(self, sums: Tables, weights: Floats) -> Program:
        state = self.axes.search, self._form, self._fit, self._totals
        return Program(passes.run, *state, sums, self.clock, weights)


def _draw(odds: Floats | Singles, rows: Ints, rng: np.random.Generator) -> Ints:
    """For each of `rows` [n], a column, in proportion to that row of `odds`."""
    ends = odds.cumsum(axis=1, dtype=np.float64)
    ends = ends / ends[:, -1:] + np.arange(len(ends))[:, None]  # so that one search serves all rows
    found = ends.ravel().searchsorted(rows + rng.random(len(rows))) - rows * ends.shape[1]
    return np.asarray(found.clip(0, ends.shape[1] - 1))
