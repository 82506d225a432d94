"""The E-step, and the loop that alternates it with M-steps over a stream.

With q the squared Mahalanobis distance over a record's d observed numeric fields:

responsibility  r_c = π_c · p_c(x) / Σ_c π_c · p_c(x)
Student weight  u_c = (dof + d) / (dof + q_c), or 1 for a Gaussian

π blends three estimates of the mean r: two quick ones, and one over the mixture's whole memory.

Records go through in tiles of 16, one to a float32 lane. The normaliser of the responsibilities
is the record's score, so one pass scores and learns.
"""

import numpy as np

from anydensity._densities.mixture.gaps import Gaps, locate, new_gaps
from anydensity._densities.mixture.layout import (
    AGE,
    BLOCK,
    FILL,
    QUICK_HALF_LIVES,
    SEEN,
    Form,
    Parameters,
    Statistics,
    Tile,
    Tracker,
)
from anydensity._densities.mixture.mstep import absorb, derive
from anydensity._densities.mixture.tiles import (
    mahalanobis,
    normalise,
    prepare,
    summarise,
    warp_tile,
)
from anydensity._jit.arrays import Floats, Singles
from anydensity._jit.bundles import Bundle, opened
from anydensity._jit.decorators import borrowing_inlined, kernel, pasted
from anydensity._jit.simd.floats import log
from anydensity._jit.simd.vectors import (
    DOUBLE_LANES,
    LANES,
    above,
    alignment_offset,
    fma,
    get,
    load,
    lowest_bit,
    narrow,
    put,
    splat_double,
    store,
    total,
)

_MIN_MASS = 0.25  # a component with less mass than this is reseeded
_MAX_BLOCK = 1024
_FAST, _SLOW = (1 - 0.5 ** (LANES / half_life) for half_life in QUICK_HALF_LIVES)


@borrowing_inlined
def _blended(blend: Floats, quick: Floats, c: int) -> Floats:
    """The mixing weights of eight components from c: Σ blend · shares."""
    n = len(quick) >> 2
    weights = fma(load(quick, n + c), get(blend, 1), fma(load(quick, c), get(blend, 0), 1e-30))
    return fma(load(quick, 2 * n + c), get(blend, 2), weights)  # type: ignore[no-any-return]


@borrowing_inlined
def _update_weights(blend: Floats, quick: Floats, k: int) -> None:
    """Move the quick mixing weights toward the last tile's, and their blend by one EM step."""
    n = len(quick) >> 2
    seen = fast = slow = lasting = splat_double(0.0)
    for c in range(0, k, DOUBLE_LANES):
        recent = load(quick, 3 * n + c)
        seen, ratio = seen + recent, recent / _blended(blend, quick, c)
        fast, slow = fma(ratio, load(quick, c), fast), fma(ratio, load(quick, n + c), slow)
        lasting = fma(ratio, load(quick, 2 * n + c), lasting)
    count = total(seen)
    if count == 0:
        return
    each = 1 / count
    first = get(blend, 0) * (0.9 + 0.1 * each * total(fast)) + 1e-3
    second = get(blend, 1) * (0.9 + 0.1 * each * total(slow)) + 1e-3
    third = get(blend, 2) * (0.9 + 0.1 * each * total(lasting)) + 1e-3
    scale = 1 / (first + second + third)
    put(blend, 0, first * scale)
    put(blend, 1, second * scale)
    put(blend, 2, third * scale)
    for c in range(0, k, DOUBLE_LANES):
        shares = load(quick, 3 * n + c) * each
        store(quick, c, fma(shares - load(quick, c), _FAST, load(quick, c)))
        store(quick, n + c, fma(shares - load(quick, n + c), _SLOW, load(quick, n + c)))
        store(quick, 3 * n + c, 0.0)


@kernel
def end_block(
    form: Form, totals: Statistics, summary: Statistics, fit: Parameters, tracker: Tracker,
    keep: float,
) -> None:  # fmt: skip
    """The M-step: absorb the summary, reseed one dead component on the worst record, derive anew.

    Writes `totals`, `fit` and `tracker`, and empties `summary`.
    """
    absorb(totals, summary, tracker.mean, form.group, keep)
    k, d, h = totals.second.shape
    weakest, count = 0, 0.0
    for c in range(k):
        count += totals.mass[c, 0]
        weakest = c if totals.mass[c, 0] < totals.mass[weakest, 0] else weakest
    if totals.mass[weakest, 0] < _MIN_MASS and tracker.worst[-1] < np.inf:
        count += 1 - totals.mass[weakest, 0]
        totals.mass[weakest, 0] = totals.mass[weakest, 1] = 1.0
        for i in range(d):
            tracker.mean[weakest, i], blur = tracker.worst[i], 0.0
            for c in range(k):
                blur += totals.blur[c, i]
            totals.blur[weakest, i] = blur / count
            for j in range(h):
                totals.second[weakest, i, j] = 0.0
    tracker.worst[-1] = np.inf
    for c in range(k):
        tracker.shares[-1, c] = (totals.mass[c, 0] + 0.1) / (count + 0.1 * k)
    derive(form, totals, tracker.mean, fit)
    tiles = int(min(_memory(form.half_life, tracker.clock[AGE]) / 8, _MAX_BLOCK)) // LANES
    tracker.clock[FILL], tracker.clock[BLOCK] = 0, max(tiles, 1) * LANES


@borrowing_inlined
def _memory(half_life: float, age: int) -> float:
    """The half-life in force: short at first, so that early, poor summaries fade."""
    return min(half_life, max(age / 2, 64.0))


@pasted
def _run_block(
    form: Form, summary: Statistics, fit: Parameters, tracker: Tracker, tile: Tile, gaps: Gaps,
    rows: Floats, at: int, learn: bool, weights: Floats, posterior: Singles, out: Floats,
) -> int:  # fmt: skip
    """Go through the rows from `at`, to their end or that of a block. Returns the next one."""
    mean, shares, blend, recent, worst, clock = tracker
    (k, p), d, quick, n = mean.shape, len(form.order), tile.quick, len(tile.log_weights)
    for c in range(k):
        for row in range(3):
            put(quick, row * n + c, get(shares, row * k + c))
        put(quick, 3 * n + c, get(recent, c))
    (kind, log_jacobian), stale = prepare(form, tile), True
    while at < len(rows):
        take = min(len(rows) - at, LANES - get(clock, SEEN) % LANES if learn else LANES)
        for c in range(0, n if stale else 0, LANES):
            mixed = narrow(_blended(blend, quick, c), _blended(blend, quick, c + DOUBLE_LANES))
            store(tile.log_weights, c, log(mixed))
        usable, partial = warp_tile(form, tile, kind, log_jacobian, rows, at, take)
        mahalanobis(fit, form.group, tile.fields, tile.distance)
        if partial:
            locate(tile.fields, d, form.group, fit.whitener.shape[2], partial, gaps)
        normalise(form, fit, tile, gaps, partial, rows, at, take)
        for t in range(take):
            put(out, at + t, get(tile.log_jacobian, t) + get(tile.scores, t))
        for c in range(k if len(posterior) else 0):
            for t in range(take):
                put(posterior, (at + t) * k + c, get(tile.joint, c * LANES + t))
        if learn or len(weights):
            summarise(form, fit, mean, summary, tile, gaps, usable, partial, rows, weights, at)
        at, stale = at + take, learn
        if learn:
            lanes = above(get(worst, p), load(tile.scores, 0)) & usable
            while lanes:
                t = lowest_bit(lanes)
                put(worst, p, get(tile.scores, t))
                for i in range(d):
                    value = get(tile.fields, i * LANES + t)
                    put(worst, i, value if value == value else 0.0)
                lanes &= above(get(worst, p), load(tile.scores, 0))
            for counter in (SEEN, FILL, AGE):
                put(clock, counter, get(clock, counter) + take)
            if get(clock, SEEN) % LANES == 0:
                _update_weights(blend, quick, k)
                if get(clock, FILL) >= get(clock, BLOCK):
                    break
    for c in range(k if learn else 0):
        for row in range(2):
            put(shares, row * k + c, get(quick, row * n + c))
        put(recent, c, get(quick, 3 * n + c))
    return at


@kernel
def run(state: Bundle, rows: Floats, learn: bool, out: Floats) -> None:
    """Write the log densities of `rows` [n, width] to `out` [n].

    `learn` adds the rows to the state's summary, and takes an M-step after each block. If the state
    holds `weights` [n], the rows are added with those. If it holds a `posterior` [n, k], that gets
    the responsibilities.
    """
    form, totals, summary, fit, tracker, weights, posterior = opened(state)
    (k, p), h, clock = tracker.mean.shape, fit.whitener.shape[2], tracker.clock
    n = -(-k // LANES) * LANES
    doubles = np.zeros(41 * p + 4 * n + 2 * LANES)
    singles = np.zeros((p + 2 * k + 5) * LANES + n, np.float32)
    doubles, singles = doubles[alignment_offset(doubles) :], singles[alignment_offset(singles) :]
    a, b, c = 41 * p + LANES, p * LANES, (p + 2 * k) * LANES
    tile = Tile(
        doubles[: 16 * p], doubles[16 * p : 32 * p], doubles[41 * p : a], doubles[32 * p : 40 * p],
        doubles[40 * p : 41 * p], doubles[a : a + 4 * n], singles[:b], singles[b : b + k * LANES],
        singles[b + k * LANES : c], singles[c : c + n], singles[c + n : c + n + LANES],
        singles[c + n + LANES : c + n + 2 * LANES], singles[c + n + 2 * LANES :],
        singles[c + n + 3 * LANES :],
    )  # fmt: skip
    gaps, at = new_gaps(len(form.order), h), 0
    while at < len(rows):
        at = _run_block(
            form, summary, fit, tracker, tile, gaps, rows, at, learn, weights, posterior, out
        )
        if learn and clock[SEEN] % LANES == 0 and clock[FILL] >= clock[BLOCK]:
            keep = 0.5 ** (clock[FILL] / _memory(form.half_life, clock[AGE]))
            end_block(form, totals, summary, fit, tracker, keep)
