"""Pair grids: the coclustering of two fields, each already reduced to a few fine cells.

With N records in G cells, and a part that holds m fine cells and N_g records:

cost = Σ_fields partition prior + log C(N+G−1, G−1) + Σ_parts log C(N_g+m−1, m−1)
       + log N! − Σ_cells log N_c! + Σ_parts log N_g! − Σ_fine cells log n_v!

Widths are left out, because they add the same to every grid on the same fine cells.
"""

from dataclasses import dataclass
from functools import lru_cache
from operator import itemgetter

import numpy as np

from anydensity._jit.arrays import Floats, Ints
from anydensity._jit.decorators import borrowing_inlined, borrowing_kernel, inlined
from anydensity._modl.combinatorics import log_factorials, partition_prior

_COARSE_START = 6
_SMALL = 64  # cells
_TIE = 1e-7  # A smaller gain may be rounding.

_u = np.uint64  # An unsigned index spares the test for a negative one.


@dataclass(frozen=True)
class PairGrid:
    """The part of each fine row and column, and the nats saved over the grid of one cell."""

    rows: Ints
    columns: Ints
    gain: float


def cocluster(table: Ints, ordered_rows: bool, ordered_columns: bool) -> PairGrid:
    """Search for the cheapest grid on a table of counts. An ordered side is cut into intervals.

    One side is frozen while the other is merged greedily, in turn, and then single rows and
    columns are moved. It starts from a fine and a coarse partition; on a small table, where starts
    are cheap, also from one of every size.
    """
    n = int(table.sum())
    log_factorial = log_factorials(n + table.size)
    tables, ordered = (table, np.ascontiguousarray(table.T)), (ordered_rows, ordered_columns)
    priors = list(map(_prior, table.shape, ordered))
    max_parts = max(table.shape)
    counts = np.empty((2 * max_parts + 2, max_parts + 4), np.int64)
    deltas = np.empty((max_parts, max_parts))

    def merge(side: int, frozen: Ints, prior: Floats) -> tuple[Ints, float, float]:
        parts = np.empty(table.shape[side], np.int64)
        own, shared = _merge(
            tables[1 - side], frozen, ordered[side], prior, parts, log_factorial, counts, deltas
        )
        return parts, own, shared

    def move(side: int, frozen: Ints, parts: Ints) -> float:
        return _move(tables[1 - side], frozen, ordered[side], parts, log_factorial, counts)

    def descend(side: int, frozen: Ints) -> tuple[float, Ints, Ints]:
        """The cost, rows and columns that are reached by merging this side first."""
        first, own, _ = merge(side, frozen, priors[side])
        second, other, shared = merge(1 - side, first, priors[1 - side])
        cost = own + other + shared - move(side, second, first)
        while gain := move(1 - side, first, second):
            cost -= gain + move(side, second, first)
        return (cost, second, first) if side else (cost, first, second)

    width = table.shape[1]
    fine = np.arange(width)
    coarse = fine * _COARSE_START // width if ordered_columns else fine % _COARSE_START
    found = [descend(0, fine), *([descend(0, coarse)] if width > _COARSE_START else [])]
    if table.size <= _SMALL:
        for side, values in enumerate(table.shape):
            for size in range(2, values + 1):
                only = np.where(np.arange(1, values + 1) == size, 0.0, np.inf)
                start = merge(side, np.arange(table.shape[1 - side]), only)[0]
                found.append(descend(1 - side, start))
    found.append(descend(0, min(found, key=itemgetter(0))[2]))
    null = priors[0][0] + priors[1][0]
    null += sum(log_factorial[n + m - 1] - log_factorial[m - 1] for m in table.shape)
    cost, rows, columns = min(found, key=itemgetter(0))
    if cost >= null or not (rows.any() and columns.any()):
        return PairGrid(np.zeros_like(rows), np.zeros_like(columns), 0.0)
    return PairGrid(rows, columns, float(null - cost))


@lru_cache(maxsize=512)
def _prior(values: int, ordered: bool) -> Floats:
    return partition_prior(values, values, ordered)


@inlined
def _part_cost(records: int, values: int, log_factorial: Floats) -> float:
    """log C(N_g+m−1, m−1) + log N_g!"""
    return float(log_factorial[records + values - 1] - log_factorial[values - 1])


@borrowing_inlined
def _sum_columns(table: Ints, columns: Ints, out: Ints) -> int:
    """Write the sums of the transposed `table` [C, R] over each part of `columns` [C] to a row of
    `out`, and the sums over all to the next. Returns the number of parts.
    """
    width, height = 0, table.shape[1]
    for part in columns:
        width = max(width, part + 1)
    for c in range(width + 1):
        for a in range(height):
            out[c, a] = 0
    for c, part in enumerate(columns):
        column, own, whole = table[c], out[part], out[width]
        for a in range(height):
            own[a] += column[a]
            whole[a] += column[a]
    return width


@borrowing_kernel
def _merge(
    table: Ints,
    columns: Ints,
    ordered: bool,
    prior: Floats,
    rows: Ints,
    log_factorial: Floats,
    counts: Ints,
    deltas: Floats,
) -> tuple[float, float]:
    """Merge rows greedily down to one part, and write the best partition met into `rows`.

    `table` is transposed, [C, R]. `rows` is [R], and `columns` [C] holds each one's frozen part.
    Returns the terms of its cost that depend on the rows alone, and those of the cells.
    `counts` and `deltas` are scratch: each part's cells, and what merging two parts would cost.
    """
    height, n, sums = len(rows), 0, counts[len(rows) :]
    width = _sum_columns(table, columns, sums)
    # Further columns of `counts`: a part's size, which part took it, and how many were left then.
    records, values, into, left = width, width + 1, width + 2, width + 3
    own = cells = 0.0
    for a in range(height):
        total = sums[width, a]
        for c in range(width):
            counts[a, c] = sums[c, a]
            cells -= log_factorial[_u(sums[c, a])]
        counts[a, records], counts[a, values], counts[a, left] = total, 1, 0
        rows[a] = a  # Until the end, `rows` lists the parts that are left, by their first rows.
        own += log_factorial[total]
        n += total
    best_own = best_shared = np.inf
    best_parts, changed = height, -1
    for parts in range(height, 0, -1):
        shared = cells + _part_cost(n, parts * width, log_factorial)
        if own + prior[parts - 1] + shared <= best_own + best_shared:
            best_own, best_shared, best_parts = own + prior[parts - 1], shared, parts
        if parts == 1:
            break
        min_delta, keep, drop = np.inf, 0, 0
        for k in range(parts - 1):
            for m in range(k + 1, k + 2 if ordered else parts):
                a, b = rows[k], rows[_u(m)]
                if parts == height or changed in (a, b):
                    n_a, n_b = counts[a, records], counts[b, records]
                    m_a, m_b = counts[a, values], counts[b, values]
                    of_parts = _part_cost(n_a + n_b, m_a + m_b, log_factorial)
                    of_parts -= _part_cost(n_a, m_a, log_factorial)
                    of_parts -= _part_cost(n_b, m_b, log_factorial)
                    of_cells = 0.0
                    for c in range(width):
                        x, y = _u(counts[a, c]), _u(counts[b, c])
                        of_cells += log_factorial[x] + log_factorial[y] - log_factorial[x + y]
                    deltas[a, b], deltas[b, a] = of_parts + of_cells, of_parts
                if deltas[_u(a), _u(b)] < min_delta:
                    min_delta, keep, drop = deltas[_u(a), _u(b)], k, m
        a, b = rows[keep], rows[drop]
        own += deltas[b, a]
        cells += min_delta - deltas[b, a]
        for c in range(width + 2):
            counts[a, c] += counts[b, c]
        counts[b, into], counts[b, left], changed = a, parts - 1, a
        for k in range(drop, parts - 1):
            rows[_u(k)] = rows[_u(k + 1)]
    label = 0
    for a in range(height):
        if counts[a, left] >= best_parts:
            rows[a] = rows[counts[a, into]]
        else:
            rows[a] = label
            label += 1
    return best_own, best_shared


@borrowing_kernel
def _move(
    table: Ints, columns: Ints, ordered: bool, rows: Ints, log_factorial: Floats, counts: Ints
) -> float:
    """Move single rows to other parts while that pays, leaving none empty. Returns the nats saved.

    Shapes are as in `_merge`, and `rows` is written.
    `counts` is scratch: each part's cells, records and size, and then those of the row in hand.
    """
    height, parts, sums = len(rows), 0, counts[len(rows) + 1 :]
    for part in rows:
        parts = max(parts, part + 1)
    width = _sum_columns(table, columns, sums)
    records, values = width, width + 1
    for part in range(parts):
        for c in range(width + 2):
            counts[part, c] = 0
    for a in range(height):
        counts[rows[a], values] += 1
        for c in range(width + 1):
            counts[_u(rows[a]), c] += sums[c, a]
    gain, a, settled = 0.0, height - 1, 0
    while settled < height:
        a, settled = a + 1 if a + 1 < height else 0, settled + 1
        current = rows[a]
        low, high = (
            (rows[max(a - 1, 0)], rows[min(a + 1, height - 1)]) if ordered else (0, parts - 1)
        )
        if low == high or counts[current, values] == 1:
            continue
        for c in range(width + 1):
            counts[parts, c] = sums[c, a]
        counts[parts, values] = 1
        for c in range(width + 2):
            counts[current, c] -= counts[parts, c]
        best, min_cost, staying = current, np.inf, 0.0
        for part in range(low, high + 1):
            n, m = counts[part, records], counts[part, values]
            cost = _part_cost(n + counts[parts, records], m + 1, log_factorial)
            cost -= _part_cost(n, m, log_factorial)
            for c in range(width):
                x = _u(counts[part, c])
                cost += log_factorial[x] - log_factorial[x + _u(counts[parts, c])]
            if part == current:
                staying = cost
            if cost < min_cost:
                best, min_cost = part, cost
        if min_cost < staying - _TIE:
            gain, rows[a], settled = gain + staying - min_cost, best, 0
        for c in range(width + 2):
            counts[rows[a], c] += counts[parts, c]
    return gain
