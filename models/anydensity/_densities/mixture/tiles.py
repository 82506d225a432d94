"""The stages of the E-step on one tile: warp, measure distances, normalise and summarise.

A record's results do not depend on its lane, nor on the other records of its tile. A set of
records is an integer with a bit for each lane.
"""

import math

import numpy as np

from anydensity._densities.mixture.gaps import DISTANCE, LOG_DET, Gaps, fill_in, marginalise
from anydensity._densities.mixture.layout import Form, Parameters, Statistics, Tile
from anydensity._densities.warp import line, mark_knots, warp_marked
from anydensity._jit.arrays import Floats, Singles
from anydensity._jit.decorators import borrowing_inlined
from anydensity._jit.simd.floats import exp, log
from anydensity._jit.simd.vectors import (
    DOUBLE_LANES,
    LANES,
    above,
    absolute,
    fma,
    get,
    lane,
    load,
    lowest_bit,
    maximum,
    put,
    splat,
    store,
    transpose,
)

_MAX_LEARNED = 25.0  # in the logarithmic tail of a warp with knots
_MAX_SCORED = 1e6  # on the warped scale; beyond it the density is 0, so float32 is safe
_MIN_SHARE = 1 / 256
KNOTTED, STRAIGHT, IN_ORDER = range(3)


@borrowing_inlined
def prepare(form: Form, tile: Tile) -> tuple[int, float]:
    """Fill `tile.warp_index`. Returns the kind of warp and, if it has no knots, its log Jacobian.

    With knots the index holds their marks. Without, its rows of p are centres, slopes and blurs.
    """
    warp_index, p, log_jacobian, kind = tile.warp_index, len(tile.residual), 0.0, IN_ORDER
    if mark_knots(form.warp, warp_index):
        return KNOTTED, log_jacobian
    for i in range(0, 3 * p, DOUBLE_LANES):
        store(warp_index, i, 0.0)
    for i in range(len(form.order)):
        centre, slope, log_slope = line(form.warp, i)
        put(warp_index, i, centre)
        put(warp_index, p + i, slope)
        put(warp_index, 2 * p + i, (slope * get(form.resolution, i)) ** 2)
        log_jacobian += log_slope
        kind = kind if get(form.order, i) == i else STRAIGHT
    return kind if len(form.order) == p else STRAIGHT, log_jacobian


@borrowing_inlined
def warp_tile(
    form: Form, tile: Tile, kind: int, log_jacobian: float, rows: Floats, at: int, take: int
) -> tuple[int, int]:
    """Warp `take` of `rows` [n, width], from `at`, into `tile`.

    Returns the set of those that may be learned, and the set of those that lack a numeric field.
    """
    z, blur, warp_index, order = tile.z, tile.blur, tile.warp_index, form.order
    d, p, width = len(order), len(tile.residual), rows.shape[1]
    usable, partial, unusual = (1 << take) - 1, 0, int(kind == KNOTTED)
    store(tile.dims, 0, d)
    if kind == STRAIGHT:
        for i in range(d):
            column = at * width + get(order, i)
            for t in range(take):
                put(z, t * p + i, get(rows, column + t * width))
    if kind != KNOTTED:
        for j in range(0, p, DOUBLE_LANES):
            centres, slopes = load(warp_index, j), load(warp_index, p + j)
            blurs = load(warp_index, 2 * p + j)
            for t in range(take):
                x = load(rows, (at + t) * width + j) if kind == IN_ORDER else load(z, t * p + j)
                values = (x - centres) * slopes
                store(z, t * p + j, values)
                store(blur, t * p + j, blurs)
                unusual |= above(_MAX_SCORED, absolute(values)) ^ 0xFF
    for t in range(0, LANES, DOUBLE_LANES):
        store(tile.log_jacobian, t, 0.0 if unusual else log_jacobian)
    for i in range(d if unusual else 0):
        column, step = at * width + get(order, i), get(form.resolution, i)
        for t in range(take):
            x = get(rows, column + t * width)
            if not math.isfinite(x):
                value, slope, log_slope, partial = np.nan, 0.0, 0.0, partial | 1 << t
                put(tile.dims, t, get(tile.dims, t) - 1)
            elif kind == KNOTTED:
                value, slope, log_slope = warp_marked(form.warp, warp_index, i, x)
            else:
                centre, slope, log_slope = line(form.warp, i)
                value = (x - centre) * slope
            if abs(value) > _MAX_LEARNED:
                if abs(value) > _MAX_SCORED or form.warp[i, 0, 0] < np.inf:
                    usable &= ~(1 << t)
                if abs(value) > _MAX_SCORED:
                    value, log_slope = 0.0, -np.inf
            put(z, t * p + i, value)
            put(blur, t * p + i, (slope * step) ** 2)
            put(tile.log_jacobian, t, get(tile.log_jacobian, t) + log_slope)
    for j in range(0, p, DOUBLE_LANES):
        transpose(z, j, p, tile.fields, j * LANES)
    return usable, partial


@borrowing_inlined
def mahalanobis(fit: Parameters, group: int, fields: Singles, out: Singles) -> None:
    """Write |whitener[c] · (fields − centre[c])|² to `out` [k, 16], for `fields` [p, 16].

    It takes four rows of the whitener at a time.
    """
    w, centre = fit.whitener, fit.centre
    (k, d, h), p = w.shape, centre.shape[1]
    for c in range(k):
        store(out, c * LANES, 0.0)
    low = 0
    for i in range(0, d - 3, 4):
        low = i if i - low == group else low
        x0, x1 = load(fields, i * LANES), load(fields, (i + 1) * LANES)
        x2, x3 = load(fields, (i + 2) * LANES), load(fields, (i + 3) * LANES)
        for c in range(k):
            at, mine = (c * d + i) * h + i - low, c * p + i
            g0, g1 = x0 - get(centre, mine), x1 - get(centre, mine + 1)
            g2, g3 = x2 - get(centre, mine + 2), x3 - get(centre, mine + 3)
            y0 = g0 * get(w, at)
            y1 = fma(g1, get(w, at + h + 1), g0 * get(w, at + h))
            y2 = fma(g1, get(w, at + 2 * h + 1), g0 * get(w, at + 2 * h))
            y3 = fma(g1, get(w, at + 3 * h + 1), g0 * get(w, at + 3 * h))
            y2 = fma(g2, get(w, at + 2 * h + 2), y2)
            y3 = fma(g3, get(w, at + 3 * h + 3), fma(g2, get(w, at + 3 * h + 2), y3))
            for back in range(low - i, 0, 4):
                for step in range(4):
                    j = back + step
                    residual = load(fields, (i + j) * LANES) - get(centre, mine + j)
                    y0 = fma(residual, get(w, at + j), y0)
                    y1 = fma(residual, get(w, at + h + j), y1)
                    y2 = fma(residual, get(w, at + 2 * h + j), y2)
                    y3 = fma(residual, get(w, at + 3 * h + j), y3)
            squares = fma(y0, y0, fma(y1, y1, load(out, c * LANES))) + fma(y2, y2, y3 * y3)
            store(out, c * LANES, squares)
    for i in range(d - d % 4, d):
        low = i if i - low == group else low
        for c in range(k):
            y, at = splat(0.0), (c * d + i) * h - low
            for j in range(low, i + 1):
                y = fma(load(fields, j * LANES) - get(centre, c * p + j), get(w, at + j), y)
            store(out, c * LANES, fma(y, y, load(out, c * LANES)))


@borrowing_inlined
def normalise(
    form: Form, fit: Parameters, tile: Tile, gaps: Gaps, partial: int, rows: Floats, at: int,
    take: int,
) -> None:  # fmt: skip
    """From `tile.distance`, write `tile.scores` and the responsibilities `tile.joint`.

    The distances of the set `partial` are NaN, and are done again.
    """
    joint, distance, dof = tile.joint, tile.distance, form.dof
    k, d = len(fit.log_det), len(form.order)
    peak = get(form.peaks, d)
    for c in range(k):
        store(joint, c * LANES, get(tile.log_weights, c) + get(fit.log_det, c) + peak)
    if partial:
        for t in range(LANES):
            put(tile.peaks, t, get(form.peaks, int(get(tile.dims, t))) - peak)
        lacking = 1.0 - maximum(load(tile.dims, 0) - (d - 1), 0.0)
        for c in range(k):
            marginalise(fit, c, form.group, tile.fields, gaps, False)
            marginal = load(gaps.found, DISTANCE) * lacking
            store(distance, c * LANES, maximum(load(distance, c * LANES), marginal))
            offset = load(gaps.found, LOG_DET) + load(tile.peaks, 0)
            store(joint, c * LANES, load(joint, c * LANES) + offset)
    _add_categories(form, fit, tile, rows, at, take)
    best, power = splat(-3e38), load(tile.dims, 0) + dof
    for c in range(k):
        squared = load(distance, c * LANES)
        penalty = squared if dof == 0 else power * log(fma(squared, 1 / dof, 1.0))
        term = fma(penalty, -0.5, load(joint, c * LANES))
        store(joint, c * LANES, term)
        best = maximum(term, best)
    whole = splat(0.0)
    for c in range(k):
        term = exp(load(joint, c * LANES) - best)
        store(joint, c * LANES, term)
        whole = whole + term
    store(tile.scores, 0, best + log(whole))
    whole = 1.0 / whole
    for c in range(k):
        store(joint, c * LANES, load(joint, c * LANES) * whole)


@borrowing_inlined
def _add_categories(
    form: Form, fit: Parameters, tile: Tile, rows: Floats, at: int, take: int
) -> None:
    """Add the labels' log probabilities to `tile.joint`, for all records with one code at once."""
    (k, symbols), d = fit.log_table.shape, len(form.order)
    for field in range(len(form.starts) - 1):
        first, end = get(form.starts, field), get(form.starts, field + 1)
        store(tile.codes, 0, -1.0)
        for t in range(take):
            code = get(rows, (at + t) * rows.shape[1] + d + field)
            put(tile.codes, t, int(code) if 0 <= code < end - first else -1)
        codes = load(tile.codes, 0)
        waiting = above(codes, -1.0)
        while waiting:
            code = get(tile.codes, lowest_bit(waiting))
            same, cell = maximum(1.0 - absolute(codes - code), 0.0), first + int(code)
            waiting &= ~above(same, 0.0)
            for c in range(k):
                chance = get(fit.log_table, c * symbols + cell)
                store(tile.joint, c * LANES, fma(same, chance, load(tile.joint, c * LANES)))


@borrowing_inlined
def summarise(
    form: Form, fit: Parameters, mean: Floats, summary: Statistics, tile: Tile, gaps: Gaps,
    usable: int, partial: int, rows: Floats, weights: Floats, at: int,
) -> None:  # fmt: skip
    """Add the `usable` records to `summary`, for responsibilities above `_MIN_SHARE`."""
    mass, first, second, blur, tally = summary
    joint, residual, z, quick = tile.joint, tile.residual, tile.z, tile.quick
    starts, group, dof = form.starts, form.group, form.dof
    (k, d, h), p, recent = second.shape, len(residual), len(quick) - len(tile.log_weights)
    imputed = -1  # the component that `gaps` holds
    for base in range(0, k * LANES, 64):
        pairs = 0  # four components to a word, so that few loops end at a place hard to predict
        for shift in range(0, min(k * LANES - base, 64), LANES):
            pairs |= (above(load(joint, base + shift), _MIN_SHARE) & usable) << shift
        while pairs:
            pair, pairs = base + lowest_bit(pairs), pairs & (pairs - 1)
            c, t = pair >> 4, pair & 15
            r = np.float64(get(joint, pair)) * (get(weights, at + t) if len(weights) else 1.0)
            ru = r if dof == 0 else r * (dof + get(tile.dims, t)) / (dof + get(tile.distance, pair))
            put(mass, 2 * c, get(mass, 2 * c) + r)
            put(mass, 2 * c + 1, get(mass, 2 * c + 1) + ru)
            put(quick, recent + c, get(quick, recent + c) + r)
            if p == DOUBLE_LANES and not partial >> t & 1:
                mine, row = c * DOUBLE_LANES, c * d * DOUBLE_LANES
                centred = load(z, t * DOUBLE_LANES) - load(mean, mine)
                store(blur, mine, fma(load(tile.blur, t * DOUBLE_LANES), r, load(blur, mine)))
                weighted = centred * ru
                store(first, mine, load(first, mine) + weighted)
                for i in range(DOUBLE_LANES):
                    if i < d:
                        cell = row + i * DOUBLE_LANES
                        store(second, cell, fma(weighted, lane(centred, i), load(second, cell)))
            else:
                for j in range(0, p, DOUBLE_LANES):
                    mine = c * p + j
                    store(residual, j, load(z, t * p + j) - load(mean, mine))
                    store(blur, mine, fma(load(tile.blur, t * p + j), r, load(blur, mine)))
                if partial >> t & 1:
                    if c != imputed:
                        marginalise(fit, c, group, tile.fields, gaps, True)
                    fill_in(gaps, t, group, residual, second, c, r)
                    imputed = c
                low = 0
                for j in range(0, p, DOUBLE_LANES):
                    low = j if j - low == group else low
                    weighted = load(residual, j) * ru
                    store(first, c * p + j, load(first, c * p + j) + weighted)
                    for i in range(j, min(low + group, d)):
                        cell = (c * d + i) * h + j - low
                        store(second, cell, fma(weighted, get(residual, i), load(second, cell)))
            for field in range(len(starts) - 1):
                code = get(rows, (at + t) * rows.shape[1] + d + field)
                if 0 <= code < get(starts, field + 1) - get(starts, field):
                    cell = c * tally.shape[1] + get(starts, field) + int(code)
                    put(tally, cell, get(tally, cell) + r)
