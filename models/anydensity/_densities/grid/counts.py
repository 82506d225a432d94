"""Decayed counts on a forest of fields, each of which takes one of a few cells.

A field's cells fall into groups, and its parent's cells into contexts: the two sides of their pair
grid. A root has one of each. With counts n:

P(cell | parent's cell) = P(group | context) · P(cell) / P(group)
P(group | context)      = (n_context,group + 4 · P(group)) / (n_context + 4)
P(cell)                 ∝ n_cell + min(1/2, 8 / cells)

Old counts are never touched: each record counts for more than the last, by the rate of decay.
"""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from anydensity._densities.grid.axes import Cells
from anydensity._densities.grid.sweep import (
    AT_CELL,
    AT_CONTEXT,
    AT_MARGIN,
    AT_TABLE,
    CELLS,
    CONTEXT_PRIOR,
    GROUPS,
    Forest,
    scratch_size,
    sweep,
)
from anydensity._jit.arrays import Floats, Ints
from anydensity._modl.forest import parents_first
from anydensity._state import Stored, require_shapes

_CELL_PRIOR = 0.5  # Pseudo-counts in each cell,
_FIELD_PRIOR = 8.0  # but no more than this in a whole field.
_UNWEIGHTED = np.empty(0)


class _InArray:
    """A number that lives in its owner's `_unit` [1], where kernels can change it."""

    def __get__(self, owner: "Counts | None", _: type) -> float:
        return float(owner._unit[0]) if owner else 1.0

    def __set__(self, owner: "Counts", value: float) -> None:
        vars(owner).setdefault("_unit", np.empty(1))[0] = value


@dataclass(eq=False)
class Counts(Stored):
    """`sizes` and `parents` (−1 for a root) are [width]. The rest hold one field after another.

    `groups` labels a field's cells and `contexts` its parent's (one 0 for a root). `margins` counts
    its cells, its groups, and all. `tables` counts each context's groups, and all.
    `unit` is what the latest record counted for.
    """

    sizes: Ints
    parents: Ints
    groups: Ints
    contexts: Ints
    margins: Floats
    tables: Floats
    unit: _InArray = _InArray()
    _unit: Floats = field(init=False, repr=False)
    forest: Forest = field(init=False, repr=False)

    def __post_init__(self) -> None:
        layout, margins, tables = _lay_out(self)
        require_shapes(self, np.float64, margins=(margins,), tables=(tables,))
        owners = np.repeat(layout, self.sizes, axis=0).T
        each = np.minimum(_CELL_PRIOR, _FIELD_PRIOR / owners[CELLS])
        cells = np.arange(len(each)) - owners[AT_CELL]
        places = [cells, owners[CELLS] + self.groups, owners[CELLS] + owners[GROUPS]]
        priors: Any = np.bincount((owners[AT_MARGIN] + places).ravel(), np.tile(each, 3), margins)
        labels, counts = (self.groups, self.contexts), (self.margins, self.tables, self._unit)
        above = np.repeat(layout, np.diff(layout[:, AT_CONTEXT], append=len(self.contexts)), 0).T
        context_totals = above[AT_TABLE] + self.contexts * (above[GROUPS] + 1) + above[GROUPS]
        order, group_offsets = parents_first(self.parents), self.groups - owners[GROUPS]
        self.forest = Forest(layout, order, *labels, priors, *counts, group_offsets, context_totals)

    @classmethod
    def empty(cls, parents: Ints, groups: list[Ints], contexts: list[Ints]) -> Self:
        """A forest that has counted nothing, from each field's labels."""
        sizes = np.array([len(own) for own in groups])
        across = np.array([own.max() + 2 for own in groups])
        down = np.array([own.max() + 1 for own in contexts])
        margins, tables = np.zeros((sizes + across).sum()), np.zeros(across @ down)
        labels = np.concatenate(groups), np.concatenate(contexts)
        return cls(sizes, parents, *labels, margins, tables)

    def score(self, cells: Cells, logs: Floats) -> None:
        """Add to `logs` [n] the log probability of `cells` [width, n], summing over any −1."""
        self._sweep(cells, logs, _UNWEIGHTED, 0.0)

    def add(self, cells: Cells, weights: Floats) -> None:
        """Count rows with these weights, where the latest record has 1."""
        self._sweep(cells, np.zeros(len(weights)), weights, 1.0)

    def draw(self, given: Cells, n: int, rng: np.random.Generator) -> Cells:
        """Cells [n, width] that agree with `given` [width] wherever that is not −1."""
        evidence = self._evidence(given)
        cells = np.tile(given, (n, 1))
        for j in self.forest.order[given[self.forest.order] < 0]:
            contexts, probabilities = self._posteriors(j, evidence)
            drawn = (
                contexts[cells[:, self.parents[j]]] if self.parents[j] >= 0 else np.zeros(n, int)
            )
            for context in np.unique(drawn):
                rows = np.flatnonzero(drawn == context)
                cells[rows, j] = rng.choice(self.sizes[j], len(rows), p=probabilities[context])
        return cells

    def masses(self, given: Cells, field: int) -> Floats:
        """The probability of each cell of a field that `given` [width] lacks."""
        evidence = self._evidence(given)
        path = [field]
        while (top := self.parents[path[-1]]) >= 0 and given[top] < 0:
            path.append(top)
        masses = np.ones(1) if top < 0 else np.arange(self.sizes[top]) == given[top]
        for j in reversed(path):
            contexts, probabilities = self._posteriors(j, evidence)
            masses = np.bincount(contexts, masses) @ probabilities
        return np.asarray(masses, np.float64)

    def _posteriors(self, j: int, evidence: Floats) -> tuple[Ints, Floats]:
        """A field's contexts, and P(cell | context, what is observed below) [contexts, cells]."""
        parent, size, across, down, at_cell, at_context, at_margin, at_table = self.forest.layout[j]
        groups = self.groups[at_cell:][:size]
        own = slice(at_margin, at_margin + size + across + 1)
        margins = self.margins[own] / self.unit + self.forest.priors[own]
        table = self.tables[at_table:][: down * (across + 1)].reshape(down, -1) / self.unit
        shares = table[:, :-1] + CONTEXT_PRIOR * margins[size:-1] / margins[-1]
        probabilities = shares[:, groups] * margins[:size] / margins[size + groups]
        probabilities *= evidence[at_cell:][:size]
        contexts = self.contexts[at_context:][: self.sizes[parent] if parent >= 0 else 1]
        return contexts, probabilities / probabilities.sum(axis=1, keepdims=True)

    def _evidence(self, given: Cells) -> Floats:
        """How likely each cell of a missing field makes what is seen below it, up to a factor."""
        evidence = np.ones(scratch_size(self.forest, 1))
        sweep(given[:, None].copy(), True, np.zeros(1), _UNWEIGHTED, self.forest, 0.0, evidence)
        return evidence

    def _sweep(self, cells: Cells, logs: Floats, weights: Floats, growth: float) -> None:
        evidence = np.empty(scratch_size(self.forest, len(logs)))
        sweep(cells, bool(cells.min(initial=0) < 0), logs, weights, self.forest, growth, evidence)


def _lay_out(counts: Counts) -> tuple[Ints, int, int]:
    """Check the labels, and return the layout [width, 8] and the lengths of the counts."""
    sizes, parents, width = counts.sizes, counts.parents, counts.sizes.size
    require_shapes(counts, np.int64, sizes=(width,), parents=(width,))
    if not ((sizes > 0) & (parents >= -1) & (parents < width)).all():
        raise ValueError("a field's size or parent is out of range")
    above = np.where(parents < 0, 1, sizes[parents])
    require_shapes(counts, np.int64, groups=(int(sizes.sum()),), contexts=(int(above.sum()),))
    at_cell, at_context = np.cumsum(sizes) - sizes, np.cumsum(above) - above
    across = np.maximum.reduceat(counts.groups, at_cell) + 1
    down = np.maximum.reduceat(counts.contexts, at_context) + 1
    negative = min(counts.groups.min(), counts.contexts.min(), across.min(), down.min()) < 0
    if negative or (across > sizes).any() or (down > above).any():
        raise ValueError("a cell's label is out of range")
    margins, tables = sizes + across + 1, down * (across + 1)
    starts = [at_cell, at_context, np.cumsum(margins) - margins, np.cumsum(tables) - tables]
    layout = np.column_stack([parents, sizes, across, down, *starts])
    return layout, int(margins.sum()), int(tables.sum())
