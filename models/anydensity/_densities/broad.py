"""The broad, heavy-tailed member that keeps every score finite. Over a row's observed fields:

p(x) = Π_numeric t₃((x − centre) / scale) / scale · Π_categorical 1 / size

The centre is the sample's mean, and the scale 1.5 times its standard deviation.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from anydensity._densities.base import Member, Sample, Space
from anydensity._densities.curves import Curves
from anydensity._densities.program import Program
from anydensity._densities.warp import moments
from anydensity._jit.arrays import Floats, Ints
from anydensity._jit.bundles import Bundle, opened
from anydensity._jit.decorators import kernel, subroutine
from anydensity._jit.simd.floats import precise_log
from anydensity._jit.simd.masks import between, load_where, where
from anydensity._jit.simd.vectors import (
    DOUBLE_LANES,
    fma,
    get,
    load,
    product,
    put,
    splat_double,
    store,
    total,
)
from anydensity._state import require_shapes

DOF = 3
_LOG_PEAK = math.log(2 / (math.pi * math.sqrt(3)))


@dataclass(frozen=True)
class Broad(Member):
    """Independent Student-t fields and uniform categories. It is refitted, and never learns."""

    space: Space
    centre: Floats
    scale: Floats
    name = "broad"

    def __post_init__(self) -> None:
        require_shapes(self, np.float64, centre=(self.space.numeric,), scale=(self.space.numeric,))

    @classmethod
    def fit(cls, sample: Sample) -> "Broad":
        space = sample.space
        centre, spread = moments(sample.rows, space.resolution)
        return cls(space, centre, 1.5 * spread)

    @property
    def work(self) -> float:
        return 10.0 + 2 * self.space.width

    def _program(self) -> Program:
        peaks = np.concatenate([_LOG_PEAK - np.log(self.scale), -np.log(self.space.sizes)])
        padded = np.zeros((3, self.space.width + DOUBLE_LANES))  # a category counts as a z of 0
        padded[:2, : self.space.numeric] = self.centre, 1 / math.sqrt(DOF) / self.scale
        padded[2, : len(peaks)] = peaks
        return Program(_logpdf, self.centre, self.scale, *padded)

    def sample(self, given: Floats, n: int, rng: np.random.Generator) -> Floats:
        numbers = self.centre + self.scale * rng.standard_t(DOF, (n, self.space.numeric))
        codes = rng.integers(0, self.space.sizes, (n, len(self.space.sizes)))
        return np.where(np.isnan(given), np.hstack([numbers, codes]), given)

    def cdf(self, given: Floats, field: int, values: Floats) -> Floats:
        return np.asarray(stdtr(DOF, (values - self.centre[field]) / self.scale[field]))

    def conditionals(
        self, rows: Floats, fields: Ints, shares: Floats, min_share: float, out: Curves
    ) -> None:
        used = np.flatnonzero(shares)
        centre, scale = self.centre[fields[used]], self.scale[fields[used]]
        out.add_students(used, shares[used], centre, scale, np.full(len(used), float(DOF)))


@subroutine
def _slow_logpdf(row: Floats, centre: Floats, scale: Floats, peaks: Floats) -> float:
    """The log density of a row that lies too far out for one product."""
    logs, terms = 0.0, 1.0
    for j in range(len(row)):
        logs += get(peaks, j) if get(row, j) == get(row, j) else 0.0
    for j in range(len(centre)):
        gap = abs(get(row, j) - centre[j])
        if gap < 1e30 * scale[j]:
            terms *= 1 + (gap / scale[j]) ** 2 * (1 / DOF)
            if terms > 1e200:
                logs, terms = logs - 2 * math.log(terms), 1.0
        elif gap == gap:
            logs += 4 * (math.log(scale[j]) - math.log(gap)) + 2 * math.log(DOF)
    return logs - 2 * math.log(terms)


@kernel
def _logpdf(state: Bundle, rows: Floats, learn: bool, out: Floats) -> None:
    """Write the log densities of `rows` [n, width] to `out` [n]."""
    centre, scale, middles, inverse, peaks = opened(state)
    (n, width), products = rows.shape, np.ones(2 * DOUBLE_LANES)
    for at in range(0, n, DOUBLE_LANES):
        take = min(n - at, DOUBLE_LANES)
        for t in range(take):
            first, terms, peak = (at + t) * width, splat_double(1.0), splat_double(0.0)
            for j in range(0, width, DOUBLE_LANES):
                values = load_where(rows, first + j, between(0, width - j), np.nan)
                z = (values - load(middles, j)) * load(inverse, j)
                terms = where(values == values, terms * fma(z, z, 1.0), terms)
                peak = where(values == values, peak + load(peaks, j), peak)
            put(products, t, product(terms))
            put(products, DOUBLE_LANES + t, total(peak))
        logs = fma(precise_log(load(products, 0)), -2.0, load(products, DOUBLE_LANES))
        store(products, DOUBLE_LANES, logs)
        for t in range(take):
            put(out, at + t, get(products, DOUBLE_LANES + t))
            if not get(products, t) < 1e300:
                put(out, at + t, _slow_logpdf(rows[at + t], centre, scale, peaks))
