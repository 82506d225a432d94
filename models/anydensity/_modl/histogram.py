"""Irregular histograms. With V fine cells, N values, and K bins of counts N_k and widths w_k:

cost = log V + log C(V+K−1, K−1) + log C(N+K−1, K−1) + log N! − Σ log N_k! + Σ N_k log w_k
"""

import math

import numpy as np

from anydensity._jit.arrays import Floats, Ints
from anydensity._jit.decorators import borrowing_kernel, inlined, kernel
from anydensity._jit.logs import log
from anydensity._modl.combinatorics import log_binomial, log_factorials, partition_prior

MAX_BINS = 128  # Each tied value that stands out takes two.
SHORTLIST = 144  # Up to this many fine cells, the search is exact.
_QUANTILES = 1024
_EXTREMES = 16
_CLIFF = math.log(8)  # A fall in log density that chance seldom makes between two fine cells.
_MAX_TAKEN = 32  # The values of a cell that are tried as the place of a cliff.
# A cell is never narrower than this share of its position, so that floats can tell its edges apart.
PRECISION = 2.0**-46


def fine_cells(values: Floats, resolution: float) -> tuple[Floats, Ints]:
    """Edges [V+1] of cells that cover sorted `values`, and how many values lie below each.

    No cell is narrower than `resolution`, and no value lies on an edge.
    """
    edges = np.empty(2 * (_QUANTILES + 2 * _EXTREMES) + 4)
    edges = edges[: _lay_edges(values, resolution, edges)]
    edges, below = _with_cliffs(values, edges, np.searchsorted(values, edges), resolution)
    n = len(values)  # the same from the other side
    edges, below = _with_cliffs(-values[::-1], -edges[::-1], n - below[::-1], resolution)
    return -edges[::-1], n - below[::-1]


def discretize(edges: Floats, below: Ints) -> tuple[Ints, float]:
    """The best histogram on fine cells: the indices [K+1] of the edges it keeps, and its cost."""
    cells, n = len(edges) - 1, int(below[-1])
    kept = np.arange(cells + 1)
    if cells > SHORTLIST:
        gains, splits = np.zeros(cells + 1), np.zeros(cells + 1, np.int64)
        kept = np.sort(_shortlist(edges, below, np.zeros(SHORTLIST + 1, np.int64), gains, splits))
    max_bins = min(cells, MAX_BINS)
    table = log_factorials(n)
    costs = np.full((max_bins + 1, len(kept)), np.inf)
    bin_costs = np.empty((len(kept), len(kept)))
    _cheapest_bins(edges[kept], below[kept], table, costs, bin_costs)
    extra = np.arange(max_bins)
    totals = costs[1:, -1] + partition_prior(cells, max_bins, True) + log_binomial(n + extra, extra)
    path = [len(kept) - 1]
    for bins in range(int(totals.argmin()) + 1, 0, -1):
        end = path[-1]
        path.append(int((costs[bins - 1, :end] + bin_costs[:end, end]).argmin()))
    return kept[path[::-1]], float(totals.min() + table[n])


def _with_cliffs(values: Floats, edges: Floats, below: Ints, step: float) -> tuple[Floats, Ints]:
    """More edges, inside each cell where the density falls steeply from the cell before it."""
    densities = np.log(np.maximum(below[1:] - below[:-1], 1)) - np.log(edges[1:] - edges[:-1])
    more, ranks = np.empty(2 * len(edges)), np.empty(2 * len(edges), np.int64)
    count = _cut_cliffs(values, edges, below, densities, step, more, ranks)
    return more[:count], ranks[:count]


@kernel
def _cut_cliffs(
    values: Floats, edges: Floats, below: Ints, densities: Floats, resolution: float,
    more: Floats, ranks: Ints,
) -> int:  # fmt: skip
    """Write the edges, old and new, to `more`, and the values below each to `ranks`.

    An edge goes after the likeliest last value of the dense side. Without it, a cell that holds
    some of both sides would become a bin of its own.
    """
    count = 0
    for cell in range(len(edges)):
        more[count], ranks[count], count = edges[cell], below[cell], count + 1
        if not 0 < cell < len(densities):
            continue
        before, held = below[cell] - below[cell - 1], below[cell + 1] - below[cell]
        fall = densities[cell - 1] - min(
            densities[cell], densities[min(cell + 1, len(densities) - 1)]
        )
        if not (fall > _CLIFF and before > 1):
            continue
        best = _CLIFF
        # One value alone may lie against the cell's edge, and would look like a spike.
        for taken in range(2, min(_MAX_TAKEN, held) + 1):
            last = below[cell] + taken - 1
            step = max(resolution, abs(values[last]) * PRECISION)
            cut = values[last] + step / 2
            fits = cut - edges[cell] >= step and edges[cell + 1] - cut >= step
            if fits and values[min(last + 1, len(values) - 1)] - cut > 1e-3 * step:
                # The log likelihood that they gain, if the dense rate goes on as far as the cut.
                expected = (cut - edges[cell]) / (edges[cell] - edges[cell - 1]) * before
                if taken * fall - expected > best:
                    best, more[count], ranks[count] = taken * fall - expected, cut, last + 1
        count += best > _CLIFF
    return count


@kernel
def _lay_edges(values: Floats, resolution: float, edges: Floats) -> int:
    """Put an edge half a step outside each chosen quantile, and on both sides of a tied one."""
    n = len(values)
    stride = (n + _QUANTILES - 1) // _QUANTILES
    count = rank = above = 0
    while rank < n:
        value, last = values[rank], rank
        while last + 1 < n and values[last + 1] == value:
            last += 1
        tied = last > rank or (rank > 0 and values[rank - 1] == value)
        step = max(resolution, abs(value) * PRECISION)
        for side in range(2):
            if not (tied or (2 * rank < n if side == 0 else 2 * rank >= n - 1)):
                continue
            edge = value + (side - 0.5) * step
            closing = side == 1 and last == n - 1
            if count:
                if edge < edges[count - 1] + 0.9 * step and not closing:
                    continue
                edge = max(edge, edges[count - 1] + step)
            # Where values are closer than the resolution, one of them may be in the way.
            while above < n and values[above] < edge - 1e-3 * step:
                above += 1
            if above < n and values[above] <= edge + 1e-3 * step:
                edge = max(edge, values[above])
                while above < n and values[above] <= edge:
                    above += 1
                edge += step / 4 if above == n else min(step / 4, (values[above] - edge) / 2)
            if edge > values[n - 1] and not closing:
                continue
            edges[count] = edge
            count += 1
        rank = last + 1
        if _EXTREMES <= rank < n - _EXTREMES:
            rank = min(last + stride, n - _EXTREMES)
    return count


@inlined
def _bin_loss(count: int, width: float) -> float:
    """Minus the log likelihood of a bin, up to terms that all histograms share."""
    return count * log(width / count) if count else 0.0


@kernel
def _shortlist(edges: Floats, below: Ints, ends: Ints, gains: Floats, splits: Ints) -> Ints:
    """Fill `ends` with edges, by splitting again and again the bin that gains most likelihood.

    `gains` and `splits` [V+1] hold the best split of the bin that starts at each edge.
    """
    left, middle, right = 0, len(edges) - 1, len(edges) - 1
    ends[1] = right
    for count in range(2, len(ends)):
        for half in range(2):
            a, b = (left, middle) if half == 0 else (middle, right)
            whole = _bin_loss(below[b] - below[a], edges[b] - edges[a])
            gains[a] = -np.inf
            for cut in range(a + 1, b):
                gain = whole - _bin_loss(below[cut] - below[a], edges[cut] - edges[a])
                gain -= _bin_loss(below[b] - below[cut], edges[b] - edges[cut])
                if gain > gains[a]:
                    gains[a], splits[a] = gain, cut
        left, right = 0, len(edges) - 1
        for k in range(count):
            if gains[ends[k]] > gains[left]:
                left = ends[k]
        for k in range(count):
            if left < ends[k] < right:
                right = ends[k]
        middle = ends[count] = splits[left]
    return ends


@borrowing_kernel
def _cheapest_bins(
    edges: Floats, below: Ints, log_factorial: Floats, costs: Floats, bin_costs: Floats
) -> None:
    """costs[k, b] = the least Σ N log w − log N! of k bins up to edge b, by dynamic programming.

    bin_costs[a, b] is that of the one bin from edge a to edge b.
    """
    costs[0, 0] = 0.0
    for a in range(len(edges)):
        for b in range(a + 1, len(edges)):
            count = below[b] - below[a]
            bin_costs[a, b] = count * log(edges[b] - edges[a]) - log_factorial[count]
        for k in range(1, min(a + 2, len(costs))):
            before, last, best = costs[k - 1, a], bin_costs[a, a + 1 :], costs[k, a + 1 :]
            for b in range(len(best)):
                best[b] = min(best[b], before + last[b])
