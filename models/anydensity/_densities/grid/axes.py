"""Maps values to cells, and gives the density of a value inside its cell.

A category is a cell. A numeric field has flat cells over its known range, and one unbounded cell
at each end. An end holds a mixture of a heavy tail, s / (s + distance)², and a few boxes that are
placed again and again on the latest values to fall there. The lower end is kept mirrored.
"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from anydensity._jit.arrays import Floats, Ints
from anydensity._jit.bundles import aligned, no_inline
from anydensity._jit.decorators import borrowing_inlined, borrowing_kernel, subroutine
from anydensity._jit.simd.masks import count_lanes
from anydensity._jit.simd.pointers import pointer
from anydensity._jit.simd.vectors import DOUBLE_LANES, get, load, put
from anydensity._modl.histogram import PRECISION
from anydensity._state import Stored, require_shapes

LARGEST = 1e300  # Edges stay within this, so that widths are finite.

_QUICK = DOUBLE_LANES * (DOUBLE_LANES + 1)  # Cells that two comparisons tell apart.
_QUARTERS = 4
_BOXES = _QUARTERS + 1  # The last box is a wide one around the others.
RECENT = 32
_PERIOD = 8  # Boxes are placed after this many values, so a lone outlier gets none.
_RATE = 1 / 32
_FLOOR = 0.01
_TAIL_STEPS = np.expm1(np.linspace(0, 3.5, 64) ** 2)  # in scales

# The columns of an end. The tail's weight comes after those of the boxes.
_EDGE, _SCALE, _STEP, _SEEN, _WEIGHTS = range(5)
_LOWS = _WEIGHTS + _BOXES + 1
_HIGHS = _LOWS + _BOXES
_VALUES = _HIGHS + _BOXES
_COLUMNS = _VALUES + RECENT

Cells = NDArray[np.int32]


class Search(NamedTuple):
    """What `locate` reads: the result of `_lay_index`, and the ends."""

    places: Ints
    tree: Floats
    ends: Floats


@dataclass(eq=False)
class Axes(Stored):
    """`sizes` [width] counts each field's cells, with the ends; `ends` is [numeric, 2, columns].

    `edges` holds the finite edges of one numeric field after another.
    """

    sizes: Ints
    edges: Floats
    ends: Floats
    _starts: Ints = field(init=False, repr=False)
    search: Search = field(init=False, repr=False)

    def __post_init__(self) -> None:
        numeric = len(self.ends)
        require_shapes(self, np.int64, sizes=(max(self.sizes.size, numeric),))
        if (self.sizes < 1).any() or (self.sizes[:numeric] < 3).any():
            raise ValueError("a field has too few cells")
        self._starts = np.concatenate(([0], np.cumsum(self.sizes[:numeric] - 1)))
        require_shapes(
            self, np.float64, edges=(int(self._starts[-1]),), ends=(numeric, 2, _COLUMNS)
        )
        widths = np.diff(self.edges, prepend=0.0)
        widths[self._starts[:-1]] = 1.0
        if not (widths > 0).all():
            raise ValueError("edges do not increase")
        seen = self.ends[:, :, _SEEN]
        if not ((seen >= 0) & (seen < 2 * RECENT)).all():
            raise ValueError("an end's count of values is out of range")
        index, places = _lay_index(self.edges, np.log(widths), self._starts, self.sizes)
        self.search = Search(places, index, self.ends)

    @classmethod
    def lay(cls, edges: list[Floats], scales: Floats, resolution: Floats, sizes: Ints) -> Self:
        """Axes for numeric fields with these edges and tail scales, then categorical ones."""
        ends = np.zeros((len(edges), 2, _COLUMNS))
        ends[:, :, _EDGE] = np.reshape([(-own[0], own[-1]) for own in edges], (-1, 2))
        ends[:, :, _STEP] = resolution[:, None]
        sharpest = np.maximum(ends[:, :, _STEP], np.abs(ends[:, :, _EDGE]) * PRECISION)
        ends[:, :, _SCALE] = np.maximum(scales[:, None], sharpest)
        ends[:, :, _WEIGHTS + _BOXES] = 1.0
        cells = np.array([*(len(own) + 1 for own in edges), *sizes], np.int64)
        return cls(cells, np.concatenate([np.empty(0), *edges]), ends)

    def locate(self, rows: Floats, learn: bool) -> tuple[Cells, Floats]:
        """Cells [width, n], −1 where missing, and each row's log density inside its cells [n]."""
        if rows.ndim != 2 or rows.shape[1] != len(self.sizes):
            raise ValueError(f"rows have shape {rows.shape}, not (n, {len(self.sizes)})")
        cells, logs = np.empty(rows.T.shape, np.int32), np.empty(len(rows))
        rows = np.ascontiguousarray(rows, np.float64)
        locate(rows, self.search, learn, cells, logs, np.empty(RECENT))
        return cells, logs

    def cells_of(self, row: Floats) -> Cells:
        """Those of one row [width]."""
        return self.locate(row[None], False)[0].ravel()

    def draw(self, field: int, cells: Cells, rng: np.random.Generator) -> Floats:
        """A value from each of these cells of a field."""
        if field >= len(self.ends):
            return cells.astype(np.float64)
        edges = self._edges(field)
        share = rng.random(len(cells))
        inner = np.clip(cells, 1, len(edges) - 1)
        values = edges[inner - 1] + share * (edges[inner] - edges[inner - 1])
        for end, cell, sign in zip(self.ends[field], (0, len(edges)), (-1, 1), strict=True):
            u = share[cells == cell]
            part = rng.choice(_BOXES + 1, len(u), p=end[_WEIGHTS:_LOWS])
            box = np.minimum(part, _BOXES - 1)
            boxed = end[_LOWS + box] + u * (end[_HIGHS + box] - end[_LOWS + box])
            with np.errstate(over="ignore"):
                tail = np.minimum(end[_EDGE] + end[_SCALE] * u / (1 - u), np.finfo(float).max)
            values[cells == cell] = sign * np.where(part < _BOXES, boxed, tail)
        return values

    def cdf(self, field: int, masses: Floats, values: Floats) -> Floats:
        """P(field <= value), given the probability of each of a numeric field's cells."""
        edges, (low, high) = self._edges(field), self.ends[field]
        inner = np.interp(values, edges, np.concatenate(([0.0], np.cumsum(masses[1:-1]))))
        outer = masses[0] * _beyond(low, -values) + masses[-1] * (1 - _beyond(high, values))
        return np.asarray(np.clip(inner + outer, 0.0, 1.0))

    def breakpoints(self, field: int) -> Floats:
        """Rising values between which a numeric field's cdf is straight, or nearly in a tail."""
        low, high = (
            np.concatenate([end[_LOWS:_VALUES], end[_EDGE] + end[_SCALE] * _TAIL_STEPS])
            for end in self.ends[field]
        )
        return np.unique(np.concatenate([-low, self._edges(field), high]).clip(-LARGEST, LARGEST))

    def _edges(self, field: int) -> Floats:
        return self.edges[self._starts[field] : self._starts[field + 1]]


def _lay_index(edges: Floats, log_widths: Floats, starts: Ints, sizes: Ints) -> tuple[Floats, Ints]:
    """A two-level search tree, and for each field [width, 4] its size and three places in that.

    They hold its edges in runs of 8, the last edge of each run, and each cell's log width.
    NaNs, which no value passes, pad the first two and end them.
    """
    runs = np.diff(starts) // DOUBLE_LANES + 1
    lengths = np.column_stack([runs, -(-runs // DOUBLE_LANES), runs]).ravel() * DOUBLE_LANES
    index, places = np.full(lengths.sum(), np.nan), np.zeros((len(sizes), 4), np.int64)
    places[:, 0], places[: len(runs), 1:] = sizes, (lengths.cumsum() - lengths).reshape(-1, 3)
    for first, (size, at, marks, logs) in zip(starts[:-1].tolist(), places.tolist(), strict=False):
        index[at : at + size - 1] = edges[first : first + size - 1]
        lasts = index[at + DOUBLE_LANES - 1 : marks : DOUBLE_LANES]
        index[marks : marks + len(lasts)] = lasts
        index[logs : logs + size - 1] = log_widths[first : first + size - 1]
    return aligned(index), places


def _beyond(end: Floats, values: Floats) -> Floats:
    """The share of an end's mass that lies past each value."""
    distance = np.maximum(values - end[_EDGE], 0.0)
    share = end[_WEIGHTS + _BOXES] * (end[_SCALE] / (end[_SCALE] + distance))
    if end[_SEEN] >= _PERIOD:
        for box in range(_BOXES):
            low, high = end[_LOWS + box], end[_HIGHS + box]
            share += end[_WEIGHTS + box] * (high - np.clip(values, low, high)) / (high - low)
    return np.asarray(share)


@borrowing_inlined
def _box_density(end: Floats, box: int, value: float) -> float:
    low, high = end[_LOWS + box], end[_HIGHS + box]
    return float(end[_WEIGHTS + box] / (high - low)) if low <= value < high else 0.0


@borrowing_inlined
def _place_boxes(end: Floats, ranked: Floats) -> None:
    """Put a box on each quarter of the recent values, and a wide one around them all."""
    n = min(int(end[_SEEN]), RECENT)
    for i in range(n):
        place = i
        while place > 0 and ranked[place - 1] > end[_VALUES + i]:
            ranked[place] = ranked[place - 1]
            place -= 1
        ranked[place] = end[_VALUES + i]
    for box in range(_BOXES):
        if box < _QUARTERS:
            low, high = ranked[box * (n - 1) // _QUARTERS], ranked[(box + 1) * (n - 1) // _QUARTERS]
        else:
            low, high = 2 * ranked[0] - ranked[n - 1], 2 * ranked[n - 1] - ranked[0]
        step = max(end[_STEP], max(abs(low), abs(high)) * PRECISION)
        end[_LOWS + box] = max(low - step / 2, end[_EDGE])
        end[_HIGHS + box] = max(high + step / 2, end[_LOWS + box] + step)
    if n == _PERIOD:
        for part in range(_BOXES + 1):
            end[_WEIGHTS + part] = 1 / (_BOXES + 1)


@subroutine
def _score_end(end: Floats, value: float, learn: bool, ranked: Floats) -> float:
    """The log density of a value within an end. `learn` updates `end` by a step of online EM."""
    scale = end[_SCALE]
    log_density = math.log(end[_WEIGHTS + _BOXES] * scale)
    log_density -= 2 * math.log(scale + (value - end[_EDGE]))
    boxed = 0.0
    for box in range(_BOXES):
        boxed += _box_density(end, box, value)
    tail = total = 1.0
    if boxed > 0:
        tail = math.exp(log_density)
        total = tail + boxed
        log_density = math.log(total)
    if learn:
        seen = int(end[_SEEN])
        if seen >= _PERIOD:
            for part in range(_BOXES + 1):
                share = (_box_density(end, part, value) if part < _BOXES else tail) / total
                target = _FLOOR + (1 - _FLOOR * (_BOXES + 1)) * share
                end[_WEIGHTS + part] += _RATE * (target - end[_WEIGHTS + part])
        end[_VALUES + seen % RECENT] = min(max(value, -LARGEST), LARGEST)
        end[_SEEN] = seen + 1 if seen + 1 < 2 * RECENT else RECENT
        if (seen + 1) % _PERIOD == 0:
            _place_boxes(end, ranked)
    return log_density


@subroutine
def _locate_flat(
    column: Floats, width: int, start: int, n: int, size: int, edges: Floats, marks: Floats,
    log_widths: Floats, found: Cells, logs: Floats,
) -> int:  # fmt: skip
    """Locate a field's values from row `start`, and return the first that is in no flat cell.

    Writes their cells to `found` [n], and takes the cells' log widths from `logs` [n].
    """
    no_inline()
    first, at = load(marks, 0), start * width
    for i in range(start, n if size <= _QUICK else 0):
        value, at = get(column, at), at + width
        cell = count_lanes(first <= value) * DOUBLE_LANES
        cell += count_lanes(load(edges, cell) <= value)
        if np.uint64(cell - 1) >= np.uint64(size - 2):
            return i
        put(logs, i, get(logs, i) - get(log_widths, cell))
        put(found, i, cell)
    for i in range(start, n if size > _QUICK else 0):
        value, cell = get(column, i * width), 0
        if not get(edges, 0) <= value < get(edges, size - 2):
            return i
        for run in range(0, size // DOUBLE_LANES, DOUBLE_LANES):
            cell += count_lanes(load(marks, run) <= value) * DOUBLE_LANES
        cell += count_lanes(load(edges, cell) <= value)
        put(logs, i, get(logs, i) - get(log_widths, cell))
        put(found, i, cell)
    return n


@borrowing_kernel
def locate(
    rows: Floats, search: Search, learn: bool, found: Cells, logs: Floats, ranked: Floats
) -> bool:
    """Fill `found` [width, n or more] and `logs` [n]. Returns whether any value is missing.

    `rows` is [n, width], and `ranked` is scratch [RECENT]. `learn` updates `search.ends`.
    """
    (n, width), (places, index, ends), any_missing = rows.shape, search, False
    for i in range(n):
        put(logs, i, 0.0)
    for j in range(width):
        size, column, own = places[j, 0], pointer(rows, j), pointer(found, j * found.shape[1])
        if j >= len(ends):
            for i in range(n):
                value = get(column, i * width)
                put(own, i, int(value) if 0 <= value < size else 0 if value == value else -1)
                any_missing |= value != value
            continue
        edges, marks = pointer(index, places[j, 1]), pointer(index, places[j, 2])
        log_widths, i = pointer(index, places[j, 3]), 0
        while True:
            out = pointer(logs, 0)
            i = _locate_flat(column, width, i, n, size, edges, marks, log_widths, own, out)
            if i == n:
                break
            value = get(column, i * width)
            if value == value:
                side = 0 if value < get(edges, 0) else 1
                log_density = _score_end(ends[j, side], (2 * side - 1) * value, learn, ranked)
                put(logs, i, get(logs, i) + log_density)
                put(own, i, side * (size - 1))
            else:
                put(own, i, -1)
                any_missing = True
            i += 1
    return any_missing
