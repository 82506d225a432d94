"""Joins fields into the forest whose pair grids (`pairs.py`) save the most. Of K fields:

weight of an edge = the cost of one cell − the cost of the pair's grid − log K
"""

import math

import numpy as np
from numpy.typing import NDArray

from anydensity._jit.arrays import Bools, Floats, Ints
from anydensity._jit.decorators import kernel
from anydensity._modl.combinatorics import log_factorials
from anydensity._modl.pairs import PairGrid, cocluster

Codes = NDArray[np.uint8]

MISSING = 255
SCREEN_ROWS = 1024
_SCREEN_PARTS = 8
_PARTNERS = 3
_ALL_PAIRS = 7  # Up to this many fields, nothing is screened out.


def searched_pairs(fields: int) -> int:
    """About how many pair grids `join` searches."""
    return fields * (fields - 1) // 2 if fields <= _ALL_PAIRS else fields * _PARTNERS


def join(codes: Codes, sizes: Ints, ordered: Bools) -> dict[int, tuple[int, PairGrid]]:
    """Map each field that has a parent to that parent and their grid, the parent's side as rows.

    `codes` [fields, n] holds each record's fine cell, below the field's size, or `MISSING`.
    """
    fields = len(codes)
    wanted = np.outer(sizes > 1, sizes > 1)
    if fields > _ALL_PAIRS:
        wanted &= _screen(codes, sizes, ordered)
    grids: dict[tuple[int, int], PairGrid] = {}
    gains = np.zeros((fields, fields))
    for a, b in np.argwhere(np.triu(wanted, 1)).tolist():
        table = np.zeros((sizes[a], sizes[b]), np.int64)
        _tabulate(codes[a], codes[b], table)
        grid = grids[a, b] = cocluster(table, bool(ordered[a]), bool(ordered[b]))
        grids[b, a] = PairGrid(grid.columns, grid.rows, grid.gain)
        gains[a, b] = gains[b, a] = grid.gain - math.log(fields)  # The cost of naming a parent.
    parents = spanning_forest(gains).tolist()
    return {child: (up, grids[up, child]) for child, up in enumerate(parents) if up >= 0}


def spanning_forest(gains: Floats) -> Ints:
    """Parents (−1 for a root) of the forest with the largest sum of symmetric `gains`, by Prim."""
    parents = np.full(len(gains), -1)
    best = np.zeros(len(gains))
    waiting = np.ones(len(gains), bool)
    for _ in gains:
        field = np.where(waiting, best, -1.0).argmax()
        waiting[field] = False
        closer = waiting & (gains[field] > best)
        parents[closer], best[closer] = field, gains[field, closer]
    return parents


def parents_first(parents: Ints) -> Ints:
    """An order of the fields in which each follows its parent."""
    order = np.flatnonzero(parents < 0).tolist()
    for parent in order:
        order += np.flatnonzero(parents == parent).tolist()
    if len(order) < len(parents):
        raise ValueError("parents are out of range, or form a cycle")
    return np.array(order, np.int64)


def dependence(codes: Codes, parts: int) -> Floats:
    """About n times each pair's mutual information, for `codes` [K, n]. `parts` codes a gap."""
    scores, table = np.zeros((len(codes),) * 2), np.zeros((parts + 1, parts + 1), np.int64)
    _dependence(codes, log_factorials(codes.shape[1]), table, scores)
    return scores


def _screen(codes: Codes, sizes: Ints, ordered: Bools) -> Bools:
    """The pairs worth a search: each field's best partners on a rough grid, and their forest."""
    fields, n = codes.shape
    rows = np.random.default_rng(0).permutation(n)[:SCREEN_ROWS]
    rough = np.empty((fields, len(rows)), np.uint8)
    for field, size in enumerate(sizes):
        fine = codes[field, rows]
        counts = np.bincount(fine, minlength=size)[:size]
        middles = (np.cumsum(counts) - counts / 2) / (counts.sum() + 1)
        parts = np.full(MISSING + 1, _SCREEN_PARTS)
        parts[:size] = (
            middles * _SCREEN_PARTS if ordered[field] else np.arange(size) % _SCREEN_PARTS
        )
        rough[field] = parts[fine]
    scores, wanted = dependence(rough, _SCREEN_PARTS), np.zeros((fields, fields), bool)
    np.put_along_axis(wanted, np.argsort(-scores, kind="stable")[:, :_PARTNERS], True, axis=1)
    parents = spanning_forest(scores)
    wanted[parents >= 0, parents[parents >= 0]] = True
    return wanted | wanted.T


@kernel
def _tabulate(first: Codes, second: Codes, table: Ints) -> None:
    """Count the pairs of `first` and `second` [n] into `table`, skipping missing codes."""
    for i in range(len(first)):
        if first[i] != MISSING and second[i] != MISSING:
            table[first[i], second[i]] += 1


@kernel
def _dependence(codes: Codes, log_factorial: Floats, table: Ints, scores: Floats) -> None:
    """Write to `scores` [K, K] minus the log probability of each pair's table, given its margins.

    `codes` is [K, n]. `table` is scratch, whose last row and column take missing values.
    """
    parts = len(table) - 1
    for a in range(len(codes)):
        for b in range(a):
            for r in range(parts):
                for c in range(parts):
                    table[r, c] = 0
            for i in range(codes.shape[1]):
                table[codes[a, i], codes[b, i]] += 1
            score, n = 0.0, 0
            for r in range(parts):
                across = down = 0
                for c in range(parts):
                    score += log_factorial[table[r, c]]
                    across += table[r, c]
                    down += table[c, r]
                score -= log_factorial[across] + log_factorial[down]
                n += across
            scores[a, b] = scores[b, a] = score + log_factorial[n]
