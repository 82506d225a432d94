"""The E-step for a tile of records that lack numeric fields, each in its own lane.

With whitener W and a record's missing set M, the observed fields' Mahalanobis distance is the least
|W·(z − mean)|² over the missing values. The minimiser is their conditional mean, and the inverse
of CᵀC, for C = W[:, M], is their conditional covariance.

Gram-Schmidt gives all three. In each block of fields, round a takes every record's a-th missing
one. A record with fewer has a column of zeros there, which changes nothing in its lane.
"""

from typing import Any, NamedTuple

import numpy as np

from anydensity._densities.mixture.layout import Parameters
from anydensity._jit.arrays import Floats, Ints, Singles
from anydensity._jit.decorators import borrowing_inlined, inlined, kernel, subroutine
from anydensity._jit.simd.floats import log
from anydensity._jit.simd.vectors import (
    LANES,
    above,
    absolute,
    alignment_offset,
    fma,
    get,
    load,
    lowest_bit,
    maximum,
    put,
    splat,
    store,
)

DISTANCE, LOG_DET = 0, LANES  # in `Gaps.found`


class Gaps(NamedTuple):
    """Scratch, laid flat. A missing value's *rank* counts those before it in its record's block.

    Its *slot* is the block's first field plus its rank.
    """

    ranks: Singles  # [d, 16] −1 where a value is observed
    rounds: Ints  # [d] at a block's first field: the most values that a record lacks in it
    places: Ints  # [16, d + 1] how many fields each record lacks, and then which
    units: Singles  # [d, h, 16] by slot: 1 at that missing field of the block, and else 0
    idle: Singles  # [d, 16] by slot: 1 where the record lacks no such field
    residual: Singles  # [h, 16] of one block, with 0 for a missing value
    columns: Singles  # [h + 1, h, 16] C, then the whitened residual; made orthogonal in place
    factor: Singles  # [h + 1, h + 1, 16] row a: column a along each earlier one, then 1 / |it|²
    inverse: Singles  # [h + 1, h + 1, 16] row a: the same column, in terms of those of C
    means: Singles  # [d, 16] by slot, the conditional means less the component's
    covariances: Singles  # [d, h, 16] by slot and rank, in the lower triangle
    found: Singles  # [2, 16] the squared distance, and what to add to the whitener's log det


@inlined
def new_gaps(d: int, h: int) -> Gaps:
    one, square, wide = d * LANES, (h + 1) * (h + 1) * LANES, d * h * LANES
    cells = np.empty(3 * one + 3 * square + 2 * wide + (h + 3) * LANES, np.float32)
    ones, whole = cells[alignment_offset(cells) :], np.empty(d + LANES * (d + 1), np.int64)
    squares = ones[3 * one :]
    wides = squares[3 * square :]
    return Gaps(
        ones, whole, whole[d:], wides, ones[one:], wides[2 * wide + 2 * LANES :], squares,
        squares[square:], squares[2 * square :], ones[2 * one :], wides[wide:], wides[2 * wide :],
    )  # fmt: skip


@subroutine
def locate(fields: Singles, d: int, group: int, h: int, records: int, gaps: Gaps) -> None:
    """Note the NaNs of `fields` [d, 16] in the set of `records`."""
    for t in range(LANES):
        put(gaps.places, t * (d + 1), 0)
    for low in range(0, d, group):
        n, count, rounds = min(group, d - low), splat(0.0), 0
        for j in range(low, low + n):
            observed = maximum(fma(load(fields, j * LANES), 0.0, 1.0), 0.0)  # 0 for a NaN
            store(gaps.ranks, j * LANES, count - observed * (count + 1.0))
            count = count + (1.0 - observed)
            rounds += (above(count, rounds) & records) != 0
            lacking = above(1.0, observed) & records
            while lacking:
                at, lacking = lowest_bit(lacking) * (d + 1), lacking & (lacking - 1)
                put(gaps.places, at, get(gaps.places, at) + 1)
                put(gaps.places, at + get(gaps.places, at), j)
        put(gaps.rounds, low, rounds)
        for a in range(rounds):
            store(gaps.idle, (low + a) * LANES, maximum(1.0 - maximum(count - a, 0.0), 0.0))
            for j in range(n):
                unit = maximum(1.0 - absolute(load(gaps.ranks, (low + j) * LANES) - a), 0.0)
                store(gaps.units, ((low + a) * h + j) * LANES, unit)


@subroutine
def marginalise(
    fit: Parameters, c: int, group: int, fields: Singles, gaps: Gaps, impute: bool
) -> None:
    """Write `gaps.found` for component c, and to `impute`, its `means` and `covariances` too."""
    (_, d, h), p = fit.whitener.shape, fit.centre.shape[1]
    columns, factor, stride = gaps.columns, gaps.factor, h * LANES
    distance = log_det = splat(0.0)
    for low in range(0, d, group):
        n, m, block = min(group, d - low), get(gaps.rounds, low), (c * d + low) * h
        for j in range(n):
            away = load(fields, (low + j) * LANES) - get(fit.centre, c * p + low + j)
            store(gaps.residual, j * LANES, maximum(away, 0.0) - maximum(0.0 - away, 0.0))
        for a in range(m):
            _whiten(fit.whitener, block, n, gaps.units, (low + a) * stride, columns, a * stride)
        _whiten(fit.whitener, block, n, gaps.residual, 0, columns, m * stride)
        for a in range(m):
            square = _dot(columns, a * stride, a * stride, n) + load(gaps.idle, (low + a) * LANES)
            square = maximum(square, 1e-30)
            log_det, scale = fma(log(square), -0.5, log_det), 1.0 / square
            store(factor, (a * (m + 1) + a) * LANES, scale)
            for later in range(a + 1, m + 1):
                along = _dot(columns, a * stride, later * stride, n) * scale
                store(factor, (later * (m + 1) + a) * LANES, along)
                _add_multiple(columns, later * stride, a * stride, 0.0 - along, n)
        distance = distance + _dot(columns, m * stride, m * stride, n)
        if impute:
            _impute(gaps, low, m, h)
    store(gaps.found, DISTANCE, distance)
    store(gaps.found, LOG_DET, log_det)


@borrowing_inlined
def _whiten(
    whitener: Singles, block: int, n: int, values: Singles, at: int, out: Singles, to: int
) -> None:
    """Multiply n vectors of `values` by a block of the whitener, four of its rows at a time.

    `out` is padded with zeros to a multiple of four, which `_dot` and `_add_multiple` rely on.
    """
    h = whitener.shape[2]
    for i in range(0, n, 4):
        last, first = block + (n - 1) * h, block + i * h
        second, third = min(first + h, last), min(first + 2 * h, last)
        fourth = min(first + 3 * h, last)
        y0 = y1 = y2 = y3 = splat(0.0)
        for j in range(min(i + 4, n)):  # the whitener is 0 above its diagonal
            x = load(values, at + j * LANES)
            y0, y1 = fma(x, get(whitener, first + j), y0), fma(x, get(whitener, second + j), y1)
            y2, y3 = fma(x, get(whitener, third + j), y2), fma(x, get(whitener, fourth + j), y3)
        store(out, to + i * LANES, y0)
        store(out, to + (i + 1) * LANES, y1)
        store(out, to + (i + 2) * LANES, y2)
        store(out, to + (i + 3) * LANES, y3)
    for i in range(n, (n + 3) & -4):
        store(out, to + i * LANES, 0.0)


@borrowing_inlined
def _dot(columns: Singles, a: int, b: int, n: int) -> Any:
    """Of the n vectors at `a` and at `b`, lane by lane."""
    even = odd = splat(0.0)
    for i in range(0, n * LANES, 4 * LANES):
        for pair in range(2):
            j = i + 2 * pair * LANES
            even = fma(load(columns, a + j), load(columns, b + j), even)
            odd = fma(load(columns, a + j + LANES), load(columns, b + j + LANES), odd)
    return even + odd


@borrowing_inlined
def _add_multiple(columns: Singles, to: int, of: int, times: Any, n: int) -> None:
    for i in range(0, n * LANES, 4 * LANES):
        for row in range(4):
            j = i + row * LANES
            store(columns, to + j, fma(load(columns, of + j), times, load(columns, to + j)))


@borrowing_inlined
def _impute(gaps: Gaps, low: int, m: int, h: int) -> None:
    """From the `factor` of the block that starts at field `low`, after m rounds."""
    factor, inverse, row = gaps.factor, gaps.inverse, (m + 1) * LANES
    for a in range(m + 1):
        for i in range(a):
            entry = splat(0.0)
            for b in range(i, a):
                along = load(factor, a * row + b * LANES)
                entry = fma(along, load(inverse, b * row + i * LANES), entry)
            store(inverse, a * row + i * LANES, 0.0 - entry)
        store(inverse, a * row + a * LANES, 1.0)
    for i in range(m):
        store(gaps.means, (low + i) * LANES, load(inverse, m * row + i * LANES))
        for j in range(i + 1):
            entry = splat(0.0)
            for a in range(i, m):
                scaled = load(inverse, a * row + i * LANES) * load(factor, a * row + a * LANES)
                entry = fma(scaled, load(inverse, a * row + j * LANES), entry)
            store(gaps.covariances, ((low + i) * h + j) * LANES, entry)


@borrowing_inlined
def fill_in(
    gaps: Gaps, t: int, group: int, residual: Floats, second: Floats, c: int, weight: float
) -> None:
    """Put record t's conditional means in `residual` [p], after `marginalise` for component c.

    `weight` times their conditional covariance is added to `second[c]`.
    """
    _, d, h = second.shape
    first, low = t * (d + 1) + 1, 0
    for at in range(first, first + get(gaps.places, first - 1)):
        j = get(gaps.places, at)
        while j >= low + group:
            low += group
        rank = int(get(gaps.ranks, j * LANES + t))
        put(residual, j, get(gaps.means, (low + rank) * LANES + t))
        for earlier in range(rank + 1):
            cell = (c * d + j) * h + get(gaps.places, at - rank + earlier) - low
            entry = get(gaps.covariances, ((low + rank) * h + earlier) * LANES + t)
            put(second, cell, get(second, cell) + weight * entry)


@kernel
def regress(fit: Parameters, group: int, z: Floats, places: Ints) -> Floats:
    """For rows `z` [n, d] that each lack field `places[row]`, and each component: that field's
    conditional mean and variance, and the observed fields' squared distance. Gives [3, n, k].
    """
    k, d, h = fit.whitener.shape
    out, gaps = np.empty((3, len(z), k)), new_gaps(d, h)
    fields = np.zeros((d, LANES), np.float32)
    for start in range(0, len(z), LANES):
        take = min(len(z) - start, LANES)
        for t in range(take):
            for j in range(d):
                fields[j, t] = z[start + t, j]
        locate(fields.ravel(), d, group, h, (1 << take) - 1, gaps)
        for c in range(k):
            marginalise(fit, c, group, fields.ravel(), gaps, True)
            for t in range(take):
                j = places[start + t]
                rank = int(gaps.ranks[j * LANES + t])
                slot = j - j % group + rank
                out[0, start + t, c] = np.float64(fit.centre[c, j]) + gaps.means[slot * LANES + t]
                out[1, start + t, c] = gaps.covariances[(slot * h + rank) * LANES + t]
                out[2, start + t, c] = gaps.found[DISTANCE + t]
    return out
