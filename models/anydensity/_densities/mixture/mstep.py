"""The M-step: absorb a summary, and derive parameters from the totals.

With n_c = Σr and S_c = Σru·(z − mean)(z − mean)ᵀ · Σr / Σru, and n and S their sums over c:

mean_c       = Σru·z / Σru
covariance_c = (S_c + prior · S / n) / (n_c + prior)
"""

import math

import numpy as np

from anydensity._densities.mixture.layout import Form, Parameters, Statistics
from anydensity._jit.arrays import Floats
from anydensity._jit.decorators import borrowing_inlined, kernel
from anydensity._jit.simd.vectors import (
    DOUBLE_LANES,
    alignment_offset,
    fma,
    get,
    leading,
    load,
    put,
    splat_double,
    store,
    store_singles,
)

_TINY = 1e-9
# float32 scores cannot resolve a component that is thinner than this share of its own size.
_MIN_WIDTH = 1e-6


@borrowing_inlined
def absorb(totals: Statistics, summary: Statistics, mean: Floats, group: int, keep: float) -> None:
    """totals = keep · totals + summary, centred on the new means.

    Writes `totals` and `mean` [k, p], and empties `summary`.
    """
    (k, d, h), p = totals.second.shape, mean.shape[1]
    for i in range(2 * k):
        put(totals.mass, i, max(keep * get(totals.mass, i) + get(summary.mass, i), _TINY))
        put(summary.mass, i, 0.0)
    for c in range(k):
        share, low = 1 / get(totals.mass, 2 * c + 1), 0
        for i in range(d):
            low = i if i - low == group else low
            back = -share * get(summary.first, c * p + i)
            for j in range(0, i - low + 1, DOUBLE_LANES):
                cell = (c * d + i) * h + j
                moved = fma(load(summary.first, c * p + low + j), back, load(summary.second, cell))
                moved = leading(moved, i - low - j + 1)
                store(totals.second, cell, fma(load(totals.second, cell), keep, moved))
                store(summary.second, cell, 0.0)
        for j in range(c * p, (c + 1) * p, DOUBLE_LANES):
            store(mean, j, fma(load(summary.first, j), share, load(mean, j)))
            store(totals.blur, j, fma(load(totals.blur, j), keep, load(summary.blur, j)))
            store(summary.first, j, 0.0)
            store(summary.blur, j, 0.0)
    for s in range(totals.tally.size):
        put(totals.tally, s, keep * get(totals.tally, s) + get(summary.tally, s))
        put(summary.tally, s, 0.0)


@borrowing_inlined
def _eliminate(scratch: Floats, n: int, h: int) -> None:
    """Gaussian elimination on three [h, h] squares, of which the first holds the upper triangle
    of an n × n covariance. The third becomes M, and the row after it D, with M·cov·Mᵀ = diag(D).
    """
    factors, inverse = h * h, 2 * h * h
    for i in range(n):
        block, min_pivot = i & -DOUBLE_LANES, 1e-12 * get(scratch, i * h + i)
        for b in range(block, n, DOUBLE_LANES):
            row = load(scratch, i * h + b)
            for j in range(i):
                row = fma(load(scratch, j * h + b), get(scratch, factors + j * h + i), row)
            store(scratch, i * h + b, row)
        pivot = max(get(scratch, i * h + i), min_pivot)
        for b in range(block, n, DOUBLE_LANES):
            store(scratch, factors + i * h + b, load(scratch, i * h + b) * (-1 / pivot))
        put(scratch, 3 * h * h + i, pivot)
        for b in range(0, i + 1, DOUBLE_LANES):
            ones = splat_double(1.0)
            row = leading(ones, i - b + 1) - leading(ones, i - b)
            for j in range(b, i):
                row = fma(
                    load(scratch, inverse + j * h + b), get(scratch, factors + j * h + i), row
                )
            store(scratch, inverse + i * h + b, row)


@kernel
def derive(form: Form, totals: Statistics, mean: Floats, into: Parameters) -> None:
    """Write the parameters for `totals` and `mean` [k, p] to `into`.

    Off the diagonal, covariances shrink by 1 − (group / (n + group))², which matters only while
    records are few. The diagonal gains the blur: as much variance as keeps the peak density at or
    below one over the resolution.
    """
    (k, d, h), p, group = totals.second.shape, mean.shape[1], form.group
    mass, second, blurs, count = totals.mass, totals.second, totals.blur, 0.0
    scratch = np.zeros((3 * h + 1 + d) * h + p + totals.tally.shape[1] + DOUBLE_LANES)
    scratch = scratch[alignment_offset(scratch) :]
    inverse, pivots, pooled = 2 * h * h, 3 * h * h, (3 * h + 1) * h
    pooled_blur = pooled + d * h
    for c in range(k):
        count += get(mass, 2 * c)
        rescale = get(mass, 2 * c) / get(mass, 2 * c + 1)
        for j in range(0, d * h, DOUBLE_LANES):
            summed = fma(load(second, c * d * h + j), rescale, load(scratch, pooled + j))
            store(scratch, pooled + j, summed)
        for j in range(0, p, DOUBLE_LANES):
            store(scratch, pooled_blur + j, load(scratch, pooled_blur + j) + load(blurs, c * p + j))
            store_singles(into.centre, c * p + j, load(mean, c * p + j))
    shrinkage = 1 - (group / (count + group)) ** 2
    blur = math.exp(2 * get(form.peaks, d) / max(d, 1))
    for c in range(k):
        share = 1 / (get(mass, 2 * c) + form.prior)
        own, shared = share * get(mass, 2 * c) / get(mass, 2 * c + 1), share * form.prior / count
        log_det = 0.0
        for low in range(0, d, group):
            n = min(group, d - low)
            for i in range(n):
                f, entry = low + i, 0.0
                for j in range(i + 1):
                    entry = own * get(second, (c * d + f) * h + j)
                    entry += shared * get(scratch, pooled + f * h + j)
                    put(scratch, j * h + i, shrinkage * entry)
                entry = max(entry, 0.0) * (1 + _MIN_WIDTH)
                entry += blur * (
                    share * get(blurs, c * p + f) + shared * get(scratch, pooled_blur + f)
                )
                put(
                    scratch,
                    i * h + i,
                    entry + (10 * _MIN_WIDTH * get(mean, c * p + f)) ** 2 + 1e-16,
                )
            _eliminate(scratch, n, h)
            product = 1.0
            for i in range(n):
                scale = 1 / math.sqrt(get(scratch, pivots + i))
                for j in range(0, i + 1, DOUBLE_LANES):
                    row = load(scratch, inverse + i * h + j) * scale
                    store_singles(into.whitener, (c * d + low + i) * h + j, row)
                product *= scale
                if i % 8 == 7 or i == n - 1:
                    log_det, product = log_det + math.log(product), 1.0
        put(into.log_det, c, log_det)
    _smooth_tables(form, totals, into, scratch[pooled_blur + p :])


@borrowing_inlined
def _smooth_tables(form: Form, totals: Statistics, into: Parameters, pooled: Floats) -> None:
    """Write `into.log_table`. Each table has a prior of one record, spread as the pooled table.

    That has the same, spread uniformly. `pooled` [s] is scratch.
    """
    tally, (k, symbols) = totals.tally, totals.tally.shape
    for field in range(len(form.starts) - 1):
        low, high = get(form.starts, field), get(form.starts, field + 1)
        pooled_count = 1.0
        for s in range(low, high):
            put(pooled, s, 1 / (high - low))
            for c in range(k):
                put(pooled, s, get(pooled, s) + get(tally, c * symbols + s))
                pooled_count += get(tally, c * symbols + s)
        for c in range(k):
            count = 1.0
            for s in range(low, high):
                count += get(tally, c * symbols + s)
            for s in range(low, high):
                share = (get(tally, c * symbols + s) + get(pooled, s) / pooled_count) / count
                put(into.log_table, c * symbols + s, math.log(share))
