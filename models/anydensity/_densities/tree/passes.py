"""The E-step and the M-step of a hidden tree, with m states to a field.

Going up, field j holds b_j(z) ∝ P(what is observed at and below j | its state z), and sends its
parent the message T_j · b_j. Going down, with g the posterior of the parent's state:

    a = g / message        the pairs' expected counts = T_j ∘ a b_jᵀ        g_j = (a T_j) ∘ b_j

Roots hang from one more node, whose state is always 0. A tile of records goes through one field at
a time, so that its table stays in the cache. No record's result depends on the others in its tile.
"""

import math
from typing import NamedTuple

import numpy as np

from anydensity._densities.grid.axes import RECENT, Cells, locate
from anydensity._jit.arrays import Floats, Ints, Singles
from anydensity._jit.bundles import Bundle, opened
from anydensity._jit.decorators import borrowing_inlined, borrowing_kernel, kernel, subroutine
from anydensity._jit.simd.vectors import (
    LANES,
    alignment_offset,
    fma,
    get,
    load,
    maximum,
    put,
    store,
    total,
)

BLOCK = 128  # records between two M-steps of a stream
_TILE, _ROWS = 32, 8  # records at a time, and how many of them one pass of `_multiply` takes
_LEAST = 1e-9  # of a probability, so that float32 holds a product of three
_CELL_PRIOR = 0.03  # what a state's emissions have for each cell, of the transitions' prior


class Form(NamedTuple):
    """What is fixed when a tree is made, over w fields."""

    parents: Ints  # [w] w for a root
    order: Ints  # [w] parents first
    starts: Ints  # [w + 1] where each field's cells begin
    half_life: float
    prior: float  # records that each state has, spread as the field's marginal


class Tables(NamedTuple):
    """Probabilities, or sums in their shape."""

    transitions: Singles  # [w, m, m] from the parent's state to the field's
    emissions: Singles  # [cells, m]


class Totals(NamedTuple):
    """The decayed expected counts."""

    transitions: Floats
    emissions: Floats


class Parameters(NamedTuple):
    tables: Tables
    reversed: Singles  # [w, m, m] the transitions, each transposed


@kernel
def run(state: Bundle, rows: Floats, learn: bool, out: Floats) -> None:
    """Write the log densities of `rows` [n, width] to `out` [n].

    `learn` adds them to the state's `pending` sums, and takes an M-step after each block. If the
    state holds `weights` [n], they are added with those. `clock` counts the records.
    """
    search, form, fit, totals, pending, clock, weights = opened(state)
    cells, recent = np.empty((rows.shape[1], _TILE), np.int32), np.empty(RECENT)
    work, ones, at = workspace(fit), np.ones(_TILE), 0
    while at < len(rows):
        end = at + min(len(rows) - at, _TILE - clock[0] % _TILE if learn else _TILE)
        locate(rows[at:end], search, learn, cells, out[at:end], recent)
        upward(form, fit, cells, work, out[at:end])
        if learn or len(weights):
            downward(
                form, fit, cells, work, ones[: end - at] if learn else weights[at:end], pending
            )
        if learn:
            clock[0] += end - at
            if clock[0] % BLOCK == 0:
                memory = min(form.half_life, max(clock[0] / 2, BLOCK))
                absorb(fit, pending, totals, 0.5 ** (BLOCK / memory))
                derive(form, totals, fit)
        at = end


@kernel
def score_cells(form: Form, fit: Parameters, cells: Cells) -> Floats:
    """The log probability [n] of `cells` [w, n], summing over any −1."""
    out, work = np.zeros(cells.shape[1]), workspace(fit)
    for at in range(0, len(out), _TILE):
        upward(form, fit, cells[:, at : at + _TILE].copy(), work, out[at : at + _TILE])
    return out


@kernel
def workspace(fit: Parameters) -> Singles:
    """[2 w + 2, tile, m], flat: each node's b and then g, a spare, and each field's message."""
    w, m, _ = fit.reversed.shape
    work = np.empty((2 * w + 2) * _TILE * m + LANES, np.float32)
    return work[alignment_offset(work) :]


@subroutine
def upward(form: Form, fit: Parameters, cells: Cells, work: Singles, out: Floats) -> None:
    """Add to `out` [n] the log probability of the first n of `cells` [w, tile or fewer]."""
    (w, m, _), n, emissions = fit.reversed.shape, len(out), fit.tables.emissions
    size, padded = _TILE * m, -(-n // _ROWS) * _ROWS
    for j in range(w + 1):
        for t in range(padded):
            cell, own = cells[j, t] if t < n and j < w else -1, j * size + t * m
            for z in range(0, m, LANES):
                if cell >= 0:
                    store(work, own + z, load(emissions, (form.starts[j] + cell) * m + z))
                else:
                    store(work, own + z, 1.0 if j < w else 0.0)
            if j == w:
                put(work, own, 1.0)
    chances = work[(w + 1) * size :].view(np.float64)
    for t in range(n):
        chances[t] = 1.0
    for step in range(w):
        j = form.order[w - 1 - step]
        message, above = (w + 2 + j) * size, form.parents[j] * size
        _multiply(work, j * size, m, 1, fit.reversed, j * m * m, m, m, work, message, padded, False)
        for t in range(n):
            chances[t] *= _combine(work, above + t * m, message + t * m, m)
            if chances[t] < 1e-250 or step == w - 1:
                out[t], chances[t] = out[t] + math.log(chances[t]), 1.0


@borrowing_inlined
def _combine(work: Singles, own: int, message: int, m: int) -> float:
    """Multiply a node's b by a message, and scale it to a sum of 1. Returns the sum that it had."""
    whole = load(work, own) * load(work, message)
    for z in range(LANES, m, LANES):
        whole = fma(load(work, own + z), load(work, message + z), whole)
    scale = total(whole)
    for z in range(0, m, LANES):
        share = load(work, own + z) * load(work, message + z) * (np.float32(1) / scale)
        store(work, own + z, maximum(share, _LEAST**2))
    return float(scale)


@subroutine
def downward(
    form: Form, fit: Parameters, cells: Cells, work: Singles, weights: Floats, sums: Tables
) -> None:
    """After `upward`, add the records with these `weights` [n] to `sums`.

    Its transitions get a bᵀ, which `absorb` multiplies by T.
    """
    (w, m, _), n, forward = fit.reversed.shape, len(weights), fit.tables.transitions
    size, padded, spare = _TILE * m, -(-n // _ROWS) * _ROWS, (w + 1) * _TILE * m
    for t in range(n):
        for z in range(0, m, LANES):
            store(work, w * size + t * m + z, 0.0)
        put(work, w * size + t * m, weights[t])
    for j in form.order:
        own, ratios, above, table = j * size, (w + 2 + j) * size, form.parents[j] * size, j * m * m
        for at in range(0, n * m, LANES):
            store(work, ratios + at, load(work, above + at) / load(work, ratios + at))
        _multiply(work, ratios, 1, m, work, own, n, m, sums.transitions, table, m, True)
        _multiply(work, ratios, m, 1, forward, table, m, m, work, spare, padded, False)
        for t in range(n):
            cell = (form.starts[j] + cells[j, t]) * m
            for z in range(0, m, LANES):
                posterior = load(work, spare + t * m + z) * load(work, own + t * m + z)
                store(work, own + t * m + z, maximum(posterior, _LEAST**2))
                if cells[j, t] >= 0:
                    store(sums.emissions, cell + z, load(sums.emissions, cell + z) + posterior)


@borrowing_inlined
def _multiply(
    a: Singles, first: int, down: int, across: int, b: Singles, second: int, inner: int, m: int,
    out: Singles, to: int, rows: int, add: bool,
) -> None:  # fmt: skip
    """A matrix product: `out` [rows, m] at `to` becomes, or gains, A times `b` [inner, m].

    A[i, k] is `a[first + i · down + k · across]`. Eight rows' sums stay in registers.
    """
    for z in range(0, m, LANES):
        for i in range(0, rows, _ROWS):
            at = to + i * m + z
            for row in range(0 if add else _ROWS):
                store(out, at + row * m, 0.0)
            y0, y1, y2, y3 = _four(out, at, m)
            y4, y5, y6, y7 = _four(out, at + 4 * m, m)
            for k in range(inner):
                x, p = load(b, second + k * m + z), first + i * down + k * across
                y0, y1 = fma(x, get(a, p), y0), fma(x, get(a, p + down), y1)
                y2, y3 = fma(x, get(a, p + 2 * down), y2), fma(x, get(a, p + 3 * down), y3)
                y4, y5 = fma(x, get(a, p + 4 * down), y4), fma(x, get(a, p + 5 * down), y5)
                y6, y7 = fma(x, get(a, p + 6 * down), y6), fma(x, get(a, p + 7 * down), y7)
            for row, y in enumerate((y0, y1, y2, y3, y4, y5, y6, y7)):
                store(out, at + row * m, y)


@borrowing_inlined
def _four(values: Singles, at: int, m: int) -> tuple[Singles, Singles, Singles, Singles]:
    return (
        load(values, at),
        load(values, at + m),
        load(values, at + 2 * m),
        load(values, at + 3 * m),
    )


@borrowing_kernel
def absorb(fit: Parameters, sums: Tables, totals: Totals, keep: float) -> None:
    """totals = keep · totals + the expected counts in `sums`, which are emptied."""
    for at in range(totals.transitions.size):
        count = get(sums.transitions, at) * get(fit.tables.transitions, at)
        put(totals.transitions, at, keep * get(totals.transitions, at) + count)
        put(sums.transitions, at, 0.0)
    for at in range(totals.emissions.size):
        put(totals.emissions, at, keep * get(totals.emissions, at) + get(sums.emissions, at))
        put(sums.emissions, at, 0.0)


@kernel
def derive(form: Form, totals: Totals, fit: Parameters) -> None:
    """The M-step: write the probabilities for `totals` to `fit`."""
    for j in range(len(form.parents)):
        _smooth(totals.transitions[j], form.prior, fit.tables.transitions[j])
        for row, column in np.ndindex(fit.reversed[j].shape):
            fit.reversed[j, row, column] = fit.tables.transitions[j, column, row]
        cells = slice(form.starts[j], form.starts[j + 1])
        prior = form.prior * _CELL_PRIOR * (cells.stop - cells.start)
        _smooth(totals.emissions[cells].T, prior, fit.tables.emissions[cells].T)


@kernel
def _smooth(counts: Floats, prior: float, out: Singles) -> None:
    """Each row of `counts` as probabilities, with `prior` more that are spread as all rows are."""
    rows, columns = counts.shape
    marginal, whole = np.empty(columns), 0.0
    for c in range(columns):
        count = 1 / columns
        for r in range(rows):
            count += counts[r, c]
        marginal[c], whole = count, whole + count
    for r in range(rows):
        count = prior
        for c in range(columns):
            count += counts[r, c]
        own, shared = 1 / count, prior / whole / count
        for c in range(columns):
            out[r, c] = max(own * counts[r, c] + shared * marginal[c], _LEAST)
