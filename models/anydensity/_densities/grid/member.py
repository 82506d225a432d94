"""The grid as a member of the pool. Over the fields j:

p(x) = Π_j P(cell_j | the cell of j's parent) · p(x_j | cell_j)

`counts.py` gives the first factor, `axes.py` the second, and `structure.py` the cells and parents.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from anydensity._densities.base import Member, Sample, Space, Sums, add_sums
from anydensity._densities.curves import Curves
from anydensity._densities.grid.axes import RECENT, Axes, Cells, Search, locate
from anydensity._densities.grid.counts import Counts
from anydensity._densities.grid.structure import MAX_CATEGORIES, MAX_ROWS, search
from anydensity._densities.grid.sweep import Forest, scratch_size, sweep
from anydensity._densities.program import Program
from anydensity._densities.spec import HALF_LIVES, MemberSpec, neighbour
from anydensity._jit.arrays import Floats, Ints
from anydensity._jit.bundles import Bundle, opened
from anydensity._jit.decorators import borrowing_inlined, kernel
from anydensity._modl.forest import SCREEN_ROWS, searched_pairs

_BLOCK = 512  # Rows located at a time, so that they and their cells stay in the cache.
_PADDING = 16  # Keeps the fields' cells from competing for the same lines of it.


@dataclass(eq=False)
class GridForest(Member):
    """A forest of pair grids. `fit` sets the structure, and `update` counts."""

    half_life: float
    linked: bool
    axes: Axes
    counts: Counts

    def __post_init__(self) -> None:
        if not self.half_life > 0:
            raise ValueError(f"half_life is {self.half_life}, not positive")
        if not np.array_equal(self.axes.sizes, self.counts.sizes):
            raise ValueError("the axes and the counts have different cells")

    @classmethod
    def fit(cls, sample: Sample, half_life: float, edges: bool = True) -> Self:
        """Search the structure and count the sample. With no `edges`, fields are independent.

        Only the counts decay: a short memory holds too few records to choose good cells from.
        """
        rows, weights = sample.weighted(half_life)
        axes, counts = search(sample.space, sample.rows, edges)
        counts.add(axes.locate(rows, True)[0], weights)
        return cls(float(half_life), edges, axes, counts)

    @staticmethod
    def fit_work(sample: Sample) -> float:
        """The cost of `fit` with edges and no decay, in about nanoseconds, from sizes alone."""
        n, space = len(sample.rows), sample.space
        searched = min(n, MAX_ROWS)
        fields = space.width * (30.0 * n + 70.0 * searched + 2e5)
        fields += space.numeric * 700.0 * min(n, 1024)
        groupings = float(np.square(np.minimum(space.sizes, MAX_CATEGORIES)).sum()) / space.width
        pair = 5e4 + searched + (2e3 + 8.0 * groupings) * min(n**0.5, MAX_CATEGORIES)
        screen = space.width**2 / 2 * min(n, SCREEN_ROWS)
        return 0.85 * float(5e5 + fields + searched_pairs(space.width) * pair + screen)

    @property
    def name(self) -> str:
        return f"{'grid' if self.linked else 'histograms'}(half_life={self.half_life:g})"

    @property
    def work(self) -> float:
        return 10.0 + 7.5 * len(self.axes.sizes)

    def _program(self) -> Program:
        growth = 2.0 ** min(1 / self.half_life, 32)
        return Program(_run, self.axes.search, self.counts.forest, growth)

    def sample(self, given: Floats, n: int, rng: np.random.Generator) -> Floats:
        cells = self.counts.draw(self.axes.cells_of(given), n, rng)
        rows = np.tile(given, (n, 1))
        for field in np.flatnonzero(np.isnan(given)).tolist():
            rows[:, field] = self.axes.draw(field, cells[:, field], rng)
        return rows

    def cdf(self, given: Floats, field: int, values: Floats) -> Floats:
        return self.axes.cdf(field, self.counts.masses(self.axes.cells_of(given), field), values)

    def conditionals(
        self, rows: Floats, fields: Ints, shares: Floats, min_share: float, out: Curves
    ) -> None:
        used = np.flatnonzero(shares).tolist()
        meshes = {j: self.axes.breakpoints(j) for j in set(fields[used].tolist())}
        for i, j in zip(used, fields[used].tolist(), strict=True):
            out.add_line(i, meshes[j], shares[i] * self.cdf(rows[i], j, meshes[j]))

    def summarise(self, rows: Floats) -> tuple[Sums, Floats]:
        (cells, scores), counts = self.axes.locate(rows, False), self.counts
        counts.score(cells, scores)
        margins, tables = np.zeros_like(counts.margins), np.zeros_like(counts.tables)
        replace(counts, margins=margins, tables=tables, unit=1.0).add(cells, np.ones(len(rows)))
        return (margins, tables), scores

    def absorb(self, sums: Sums, records: int, sample: Floats) -> None:
        counts = self.counts
        keep = 0.5 ** (records / self.half_life) / counts.unit
        kept = keep * counts.margins, keep * counts.tables
        counts.margins[:], counts.tables[:] = add_sums(kept, sums)
        counts.unit = 1.0
        self.axes.locate(sample, True)  # the unbounded cells follow their latest values


@dataclass(frozen=True)
class GridSpec(MemberSpec):
    """A `GridForest` whose counts decay with this half-life, in records."""

    half_life: float

    kind = "grid"

    def work(self, space: Space) -> float:
        return 10.0 + 7.5 * space.width

    def fit_work(self, sample: Sample) -> float:
        return GridForest.fit_work(sample)

    def fit(self, sample: Sample, rng: np.random.Generator, parent: Member | None) -> Member:
        return GridForest.fit(sample, self.half_life)

    def vary(self, space: Space, rng: np.random.Generator) -> MemberSpec:
        return GridSpec(neighbour(self.half_life, HALF_LIVES, rng))

    def with_longest_memory(self) -> MemberSpec:
        return GridSpec(HALF_LIVES[-1])


@kernel
def _run(state: Bundle, rows: Floats, learn: bool, out: Floats) -> None:
    """Write the log densities of `rows` [n, width] to `out` [n]. `learn` counts them too."""
    search, forest, growth = opened(state)
    if rows.shape[1] != len(search.places):
        raise ValueError("the rows have another shape than the grid")
    cells = np.empty((rows.shape[1], min(len(rows), _BLOCK) + _PADDING), np.int32)
    scratch = np.empty(RECENT + scratch_size(forest, len(rows)))
    _blocks(rows, search, forest, growth if learn else 0.0, cells, scratch, out)


@borrowing_inlined
def _blocks(
    rows: Floats, search: Search, forest: Forest, growth: float, cells: Cells, scratch: Floats,
    out: Floats,
) -> None:  # fmt: skip
    for start in range(0, len(rows), _BLOCK):
        logs = out[start : start + _BLOCK]
        missing = locate(rows[start : start + _BLOCK], search, growth != 0, cells, logs, scratch)
        sweep(cells, missing, logs, out[:0], forest, growth, scratch)
