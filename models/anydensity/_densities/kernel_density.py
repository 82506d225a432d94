"""Triangular product kernels (Smyth and Wolpert, 1997), on a time-biased reservoir of records.

With w = max(bandwidth · standard deviation, resolution), over a row's observed fields:

p(x) = mean over points y of Π_numeric max(0, 1 − |x − y| / w) / w
                           · Π_categorical (0.9 · [x = y] + 0.1 / size)
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from anydensity._densities.base import Distribution, Member, Sample, Space, sharpening
from anydensity._densities.program import Program
from anydensity._densities.spec import Allowance, MemberSpec, neighbour
from anydensity._densities.warp import moments
from anydensity._jit.arrays import Floats, Ints, Singles, random_slot
from anydensity._jit.bundles import Bundle, aligned, opened
from anydensity._jit.decorators import borrowing_inlined, kernel
from anydensity._jit.simd.vectors import (
    LANES,
    above,
    absolute,
    alignment_offset,
    fma,
    get,
    leading,
    load,
    maximum,
    put,
    splat,
    store,
    total,
)
from anydensity._state import require_shapes

BANDWIDTHS = (0.1, 0.2, 0.5, 0.7, 1.0, 1.5, 2.0, 3.0)  # the paper's, in standard deviations
_CAPACITIES = (128, 512, 2048)
_MAX_CELLS = 2**17  # of the points of an anytime fit: every score visits them all
_EMPTY = 1e30  # the value in a slot that holds no point: outside every kernel's support
_MAX_DISTANCE = 1e5  # in bandwidths; there float32 places a point only to 1% of one
_NO_TERMS = np.empty(0, np.float32)
_OWN_SHARE = 0.9  # the share of a point's kernel on its own category; the rest is uniform


@dataclass
class KernelDensity(Member):
    """A kernel on each point. A new record takes a random slot, so old points fade away.

    `points` is [width, capacity], with numeric fields centred and in bandwidths.
    """

    space: Space
    bandwidth: float  # in standard deviations
    centre: Floats
    widths: Floats
    points: Singles
    clock: Ints  # points held; records seen

    def __post_init__(self) -> None:
        d, capacity = self.space.numeric, self.points.shape[-1] // LANES * LANES
        require_shapes(self, np.float64, centre=(d,), widths=(d,))
        require_shapes(self, np.float32, points=(self.space.width, capacity))
        require_shapes(self, np.int64, clock=(2,))
        if not 0 < self.clock[0] <= capacity:
            raise ValueError("a kernel estimator holds no points, or too many")
        self.points = aligned(self.points)

    @classmethod
    def fit(cls, sample: Sample, bandwidth: float, capacity: int) -> "KernelDensity":
        """Start from the newest rows. A missing value is copied from another row."""
        space, d = sample.space, sample.space.numeric
        rows = sample.rows[-capacity:].copy()
        centre, spread = moments(rows, space.resolution)
        widths = np.maximum(bandwidth * spread, space.resolution)
        for j in np.flatnonzero(np.isnan(rows).any(axis=0)):
            missing = np.isnan(column := rows[:, j])
            seen = column[~missing] if not missing.all() else np.zeros(1)
            column[missing] = np.resize(seen, missing.sum())
        rows[:, :d] = (rows[:, :d] - centre) / widths
        points = np.full((space.width, -(-capacity // LANES) * LANES), _EMPTY, np.float32)
        points[:, : len(rows)] = rows.T
        return cls(space, bandwidth, centre, widths, points, np.array([len(rows), 0]))

    @property
    def name(self) -> str:
        return f"kernels(bandwidth={self.bandwidth:.2g}, points={self.points.shape[1]})"

    @property
    def work(self) -> float:
        return kernel_work(self.space, self.points.shape[1])

    def _program(self, terms: Singles = _NO_TERMS) -> Program:
        state = self.centre, self.widths, self.space.sizes, self.points, self.clock
        return Program(_run, *state, terms)

    def sample(self, given: Floats, n: int, rng: np.random.Generator) -> Floats:
        d, shares = self.space.numeric, self._shares(given)
        rows = self.points[:, rng.choice(len(shares), n, p=shares)].T.astype(np.float64, order="C")
        rows[:, :d] = self.centre + self.widths * (rows[:, :d] + rng.triangular(-1, 0, 1, (n, d)))
        codes = rng.integers(0, self.space.sizes, rows[:, d:].shape)
        rows[:, d:] = np.where(rng.random(codes.shape) < _OWN_SHARE, rows[:, d:], codes)
        return np.where(np.isnan(given), rows, given)

    def cdf(self, given: Floats, field: int, values: Floats) -> Floats:
        shares = self._shares(given)
        near = np.flatnonzero(shares)
        z = (values[:, None] - self.centre[field]) / self.widths[field]
        u = np.clip(z - self.points[field, near], -1, 1)
        return np.asarray((0.5 + u - 0.5 * u * np.abs(u)) @ shares[near])

    def sharpened(self, steps: Floats) -> Distribution:
        factors, points = sharpening(self.widths / math.sqrt(6), steps), self.points.copy()
        points[: len(steps)] /= factors[:, None]
        return replace(self, widths=self.widths * factors, points=points)

    def _shares(self, given: Floats) -> Floats:
        """Each point's weight given the observed cells; equal where none reaches them."""
        terms = np.zeros(self.points.shape[1], np.float32)
        self._program(terms).run(given[None], learn=False)
        shares = terms[: self.clock[0]].astype(np.float64)
        shares = shares if shares.any() else np.ones_like(shares)
        return np.asarray(shares / shares.sum())


@dataclass(frozen=True)
class KernelSpec(MemberSpec):
    """A `KernelDensity` of up to `capacity` points. `bandwidth` is in standard deviations."""

    bandwidth: float
    capacity: int

    kind = "kernels"
    tunable = True

    def work(self, space: Space) -> float:
        return kernel_work(space, self.capacity)

    def fit_work(self, sample: Sample) -> float:
        return 2e5 + sample.space.width * (4e4 + 20 * self.capacity)

    def fit(self, sample: Sample, rng: np.random.Generator, parent: Member | None) -> Member:
        return KernelDensity.fit(sample, self.bandwidth, self.capacity)

    def vary(self, space: Space, rng: np.random.Generator) -> MemberSpec:
        if rng.random() < 0.3:
            return replace(self, capacity=neighbour(self.capacity, _CAPACITIES, rng))
        return replace(self, bandwidth=neighbour(self.bandwidth, (0.02, 0.05, *BANDWIDTHS), rng))

    def sized(self, allowance: Allowance) -> MemberSpec:
        rows = allowance.rows + allowance.validation_rows
        return replace(self, capacity=min(rows, _MAX_CELLS // allowance.space.width))

    def near(self, space: Space, growth: float, rng: np.random.Generator) -> MemberSpec:
        return replace(self, bandwidth=self.bandwidth * 2 ** rng.uniform(-1, 1))

    def trials(self, space: Space, rows: int) -> list[MemberSpec]:
        """Scott's rule suits one mode, so the other bandwidths are narrower."""
        scott = 6**0.5 * min(rows, self.capacity) ** (-1 / (space.numeric + 4))
        return [replace(self, bandwidth=scott * share) for share in (1, 0.5, 0.25, 0.125)]


def kernel_work(space: Space, capacity: int) -> float:
    return 30 + capacity / LANES * (1.5 + 0.6 * space.width)


@borrowing_inlined
def _factor(points: Singles, at: int, shape: tuple[float, float, float]) -> Singles:
    """One field's kernels at a value: triangles of a height, on a floor."""
    value, height, floor = shape
    gap = absolute(load(points, at) - value)
    return maximum(fma(gap, -height, height + floor), floor)  # type: ignore[no-any-return]


@borrowing_inlined
def _shape(shapes: Singles, at: int) -> tuple[float, float, float]:
    return get(shapes, 3 * at), get(shapes, 3 * at + 1), get(shapes, 3 * at + 2)


@borrowing_inlined
def _sum_terms(
    points: Singles, held: int, fields: Ints, shapes: Singles, observed: int, live: Ints,
    terms: Singles,
) -> float:  # fmt: skip
    """Write each point's product to `terms`, and return their sum.

    Fields go four at a time, and only over the `live` vectors: those with a point still in reach.
    """
    count, whole = -(-held // LANES), splat(0.0)
    for at in range(0, max(observed, 1), 4):
        a, b = get(fields, at), get(fields, at + 1)
        c, d = get(fields, at + 2), get(fields, at + 3)
        first, second = _shape(shapes, at), _shape(shapes, at + 1)
        third, fourth = _shape(shapes, at + 2), _shape(shapes, at + 3)
        kept, whole = 0, splat(0.0)
        for vector in range(count):
            start = get(live, vector) if at else vector * LANES
            term = _factor(points, a + start, first) * _factor(points, b + start, second)
            term = term * (_factor(points, c + start, third) * _factor(points, d + start, fourth))
            if at:
                term = term * load(terms, start)
            elif start + LANES > held:
                term = leading(term, held - start)
            store(terms, start, term)
            whole = whole + term
            put(live, kept, start)
            kept += above(term, 1e-30) != 0
        count = kept
        if count == 0:
            break
    return np.float64(total(whole)) if count else 0.0


@kernel
def _run(state: Bundle, rows: Floats, learn: bool, out: Floats) -> None:
    """Write the log densities of `rows` [n, width] to `out` [n]. `learn` makes each row a point.

    Unless it is empty, `last` [capacity] gets each point's term for the last row, to within 1e-30.
    """
    centre, widths, sizes, points, clock, last = opened(state)
    d, (width, capacity) = len(centre), points.shape
    terms = np.zeros(capacity + LANES, np.float32)
    terms, log_widths = terms[alignment_offset(terms) :], np.empty(d)
    # For each observed field, where its points start, and its value, height and floor.
    fields, shapes = np.zeros(width + 4, np.int64), np.zeros(3 * (width + 4), np.float32)
    live = np.zeros(capacity // LANES, np.int64)
    for j in range(d):
        put(log_widths, j, math.log(get(widths, j)))
    for i in range(len(rows)):
        observed, log_volume, held, near = 0, 0.0, get(clock, 0), True
        for j in range(width):
            value = get(rows, i * rows.shape[1] + j)
            if value == value:
                if j < d:
                    value, height, floor = (value - get(centre, j)) / get(widths, j), 1.0, 0.0
                    log_volume += get(log_widths, j)
                else:
                    height, floor = _OWN_SHARE, (1 - _OWN_SHARE) / get(sizes, j - d)
                near &= abs(value) < _MAX_DISTANCE
                put(fields, observed, j * capacity)
                put(shapes, 3 * observed, min(max(value, -1e20), 1e20))
                put(shapes, 3 * observed + 1, height)
                put(shapes, 3 * observed + 2, floor)
                observed += 1
        for at in range(observed, observed + 4):  # factors of 1
            put(shapes, 3 * at + 1, 0.0)
            put(shapes, 3 * at + 2, 1.0)
        mean = _sum_terms(points, held, fields, shapes, observed, live, terms) / held
        put(out, i, math.log(mean) - log_volume if mean > 0 else -np.inf)
        if learn and near:
            slot = held if held < capacity else random_slot(clock[1], capacity)
            donor = random_slot(-clock[1] - 1, held)
            for j in range(width if observed < width else 0):
                put(points, j * capacity + slot, get(points, j * capacity + donor))
            for at in range(observed):
                put(points, get(fields, at) + slot, get(shapes, 3 * at))
            clock[0] = min(held + 1, capacity)
            clock[1] += 1
    for point in range(len(last)):
        put(last, point, get(terms, point))
