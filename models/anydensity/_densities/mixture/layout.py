"""The arrays that the mixture kernels work on.

k components; d numeric fields, in the mixture's own order and padded to p lanes; s symbols over
all categorical fields. The covariance is block-diagonal, in groups of g fields padded to h lanes,
and is stored as [k, d, h]: entry (i, j) relates field i to the j-th field of its group.
"""

import math
from typing import NamedTuple

import numpy as np

from anydensity._jit.arrays import Floats, Ints, Singles
from anydensity._jit.simd.vectors import DOUBLE_LANES

# Half-lives, in records, of the quick estimates of the mixing weights.
QUICK_HALF_LIVES = (16.0, 128.0)
# The entries of `Tracker.clock`.
SEEN, FILL, BLOCK, AGE = range(4)


class Form(NamedTuple):
    """What is fixed when a mixture is made."""

    warp: Floats  # [d, ...] the warp's tables
    order: Ints  # [d] the column that each field is read from
    resolution: Floats  # [d]
    starts: Ints  # [categorical + 1] where each field's symbols begin
    peaks: Floats  # [d + 1] a standard component's log density at its centre, in 0 to d fields
    group: int
    dof: float  # degrees of freedom; 0 for a Gaussian
    half_life: float
    prior: float  # how many records the pooled covariance counts for in each component


class Statistics(NamedTuple):
    """Sums over records, with responsibilities r and Student weights u, about the means.

    They add: one block's are a summary, and the decayed total is the mixture's memory.
    """

    mass: Floats  # [k, 2] Σr and Σru
    first: Floats  # [k, p] Σru·(z − mean)
    second: Floats  # [k, d, h] Σru·(z − mean)(z − mean)ᵀ
    blur: Floats  # [k, p] Σr·(the resolution on the warped scale)², for a floor on variances
    tally: Floats  # [k, s] Σr for each symbol

    @classmethod
    def zeros(cls, k: int, form: Form) -> "Statistics":
        d, p, h = len(form.order), padded(len(form.order)), padded(form.group)
        shapes = (k, 2), (k, p), (k, d, h), (k, p), (k, int(form.starts[-1]))
        # One buffer, whose parts each start on a cache line.
        buffer = np.zeros(sum(padded(math.prod(shape)) for shape in shapes) + DOUBLE_LANES)
        parts, at = [], -buffer.ctypes.data // buffer.itemsize % DOUBLE_LANES
        for shape in shapes:
            parts.append(buffer[at : at + math.prod(shape)].reshape(shape))
            at += padded(parts[-1].size)
        return cls(*parts)


class Parameters(NamedTuple):
    """What the M-step derives from the statistics."""

    whitener: Singles  # [k, d, h] the inverse of the covariance's Cholesky factor
    centre: Singles  # [k, p] the means, rounded
    log_det: Floats  # [k] of the whitener
    log_table: Singles  # [k, s]

    @classmethod
    def like(cls, totals: Statistics) -> "Parameters":
        return cls(
            np.zeros(totals.second.shape, np.float32),
            np.zeros(totals.first.shape, np.float32),
            np.zeros(len(totals.mass)),
            np.zeros(totals.tally.shape, np.float32),
        )


class Tracker(NamedTuple):
    """What changes between M-steps."""

    mean: Floats  # [k, p]
    shares: Floats  # [3, k] mixing weights at each quick half-life, then over the whole memory
    blend: Floats  # [3] how the rows of `shares` are mixed
    recent: Floats  # [k] Σr since `shares` last moved
    worst: Floats  # [p + 1] the block's worst-explained record, then its log density
    clock: Ints  # records seen online; in this block; the block's length; seen in all

    @classmethod
    def start(cls, mean: Floats, age: int) -> "Tracker":
        k, estimates = len(mean), len(QUICK_HALF_LIVES) + 1
        blend = np.full(estimates, 0.02)
        blend[-1] += 1 - blend.sum()
        worst = np.full(mean.shape[1] + 1, np.inf)
        clock = np.array([0, 0, 16, age])
        return cls(mean, np.full((estimates, k), 1 / k), blend, np.zeros(k), worst, clock)


class Tile(NamedTuple):
    """The E-step's scratch for 16 records, laid flat. A vector of float32 holds one of each."""

    z: Floats  # [16, p] the warped records
    blur: Floats  # [16, p] their resolution on the warped scale, squared
    log_jacobian: Floats  # [16]
    warp_index: Floats  # [p, 8] what `tiles.prepare` draws from the warp
    residual: Floats  # [p] one record less one mean
    quick: Floats  # [4, k padded to 16] the tracker's `shares`, then its `recent`
    fields: Singles  # [p, 16] `z`, transposed
    distance: Singles  # [k, 16] squared, and whitened
    joint: Singles  # [k, 16] log densities times weights; then responsibilities
    log_weights: Singles  # [k padded to 16]
    dims: Singles  # [16] how many numeric fields each record holds
    scores: Singles  # [16] log densities on the warped scale
    peaks: Singles  # [16] `Form.peaks` for those, less that for a complete record
    codes: Singles  # [16] of one categorical field; −1 where it is missing


def padded(size: int) -> int:
    return -(-size // DOUBLE_LANES) * DOUBLE_LANES
