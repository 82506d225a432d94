"""Per-field maps from a field's own units onto a scale near the standard normal.

Knots lie near quantiles, and map to their normal scores. On the piece that starts at (x₀, z₀), with
r = slope · (x − x₀), z = z₀ + r. Beyond the outer knots, z = z₀ + sign(r) · log(1 + |r|).
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from anydensity._jit.arrays import Floats, Ints
from anydensity._jit.decorators import borrowing_inlined, inlined, kernel
from anydensity._jit.simd.vectors import DOUBLE_LANES, above, get, load, lowest_bit, put
from anydensity._state import Stored, require_shapes

MAX_KNOTS = 47
_STRIDE = MAX_KNOTS + 1
# The rows of a field's table. Piece s lies just below knot s, and starts at (_X[s], _Z[s]).
_KNOT, _X, _Z, _SLOPE, _LOG_SLOPE, _BEND = range(6)
_ROWS = 6
_MIN_VALUES = 16  # for knots


@dataclass(frozen=True)
class Warp(Stored):
    """Strictly increasing maps onto the reals, one for each numeric field.

    A map is linear between its knots. Beyond them it grows like a logarithm, so that a Gaussian
    on the warped scale has log-normal tails. With no knots it is a plain standardisation.
    """

    tables: Floats  # [d, 6, MAX_KNOTS + 1]

    def __post_init__(self) -> None:
        require_shapes(self, np.float64, tables=(len(self.tables), _ROWS, _STRIDE))
        if not (self.tables[:, _KNOT, -1] == np.inf).all():
            raise ValueError("a warp's knots do not end")

    @classmethod
    def fit(cls, values: Floats, resolution: Floats, knots: int) -> "Warp":
        """Map `values` [n, d] to normal scores with about `knots` knots, or standardise them."""
        tables = np.zeros((len(resolution), _ROWS, _STRIDE))
        tables[:, _KNOT], straight = np.inf, np.ones(len(resolution), np.bool_)
        if knots:
            columns = np.ascontiguousarray(values.T)
            x, shares = np.full((2, len(resolution), MAX_KNOTS), np.nan)
            counts = _place_knots(np.sort(columns), resolution, knots, x, shares)
            _fill_pieces(tables, counts, x, ndtri(shares))
            straight = counts == 0
        if straight.any():
            centres, spreads = (it[straight] for it in moments(values, resolution))
            tables[straight, _X, 0], tables[straight, _SLOPE, 0] = centres, 1 / spreads
            tables[straight, _LOG_SLOPE, 0] = -np.log(spreads)
        return cls(tables)

    def forward(self, values: Floats) -> Floats:
        """Warp the first d columns of `values`, giving [n, d]. NaN stays NaN."""
        return _forward(self.tables, np.ascontiguousarray(values))

    def inverse(self, z: Floats) -> Floats:
        """The values [n, d] that `forward` maps to `z`."""
        values = np.empty_like(z)
        for j, table in enumerate(self.tables):
            knots = int(np.isfinite(table[_KNOT]).sum())
            piece = table[:, np.searchsorted(table[_Z, 1 : knots + 1], z[:, j], side="right")]
            run = z[:, j] - piece[_Z]
            bent = np.sign(run) * np.expm1(np.minimum(np.abs(run), 300))
            values[:, j] = piece[_X] + np.where(piece[_BEND] > 0, bent, run) / piece[_SLOPE]
        return values


def moments(values: Floats, steps: Floats) -> tuple[Floats, Floats]:
    """The means and standard deviations [d] of the first d columns of `values`, less their NaNs.

    A deviation is at least its step. Nothing overflows.
    """
    return _moments(np.ascontiguousarray(values), np.ascontiguousarray(steps))


@kernel
def _moments(values: Floats, steps: Floats) -> tuple[Floats, Floats]:
    d = len(steps)
    low, high, counts = np.full(d, np.inf), np.full(d, -np.inf), np.zeros(d)
    for row in values:
        for j in range(d):
            low[j] = row[j] if row[j] < low[j] else low[j]
            high[j] = row[j] if row[j] > high[j] else high[j]
            counts[j] += row[j] == row[j]
    spans, means, variances = np.empty(d), np.zeros(d), np.zeros(d)
    for j in range(d):
        low[j], spans[j] = low[j] if counts[j] else 0.0, max(high[j] - low[j], steps[j])
    for row in values:
        for j in range(d):
            means[j] += (row[j] - low[j]) / spans[j] if row[j] == row[j] else 0.0
    for j in range(d):
        counts[j] = max(counts[j], 1.0)
        means[j] /= counts[j]
    for row in values:
        for j in range(d):
            variances[j] += (
                ((row[j] - low[j]) / spans[j] - means[j]) ** 2 if row[j] == row[j] else 0
            )
    for j in range(d):
        means[j] = low[j] + spans[j] * means[j]
        variances[j] = max(spans[j] * math.sqrt(variances[j] / counts[j]), steps[j])
    return means, variances


@kernel
def _place_knots(columns: Floats, steps: Floats, knots: int, x: Floats, shares: Floats) -> Ints:
    """Write each sorted column's knots to `x` [d, MAX_KNOTS], and the `shares` of it below them.

    Returns how many each has: none, if it has too few values.
    """
    counts, edges = np.zeros(len(columns), np.int64), np.empty(2 * MAX_KNOTS + 1)
    for j, column in enumerate(columns):
        n = _rank(column, np.inf, True)  # NaNs come last
        if n >= _MIN_VALUES:
            found = _edges(column[:n], steps[j], min(knots, MAX_KNOTS), edges)
            count = counts[j] = min(found, MAX_KNOTS)
            for knot in range(count):
                x[j, knot] = edges[round(knot * (found - 1) / (count - 1))]
                below = _rank(column, x[j, knot], False) + 0.5 * (knot + 1)
                shares[j, knot] = below / (n + 0.5 * (count + 1))
    return counts


@inlined
def _edges(ordered: Floats, step: float, knots: int, out: Floats) -> int:
    """Write two or more edges near quantiles. A tied value gets a piece of its own, `step` wide."""
    n, found = len(ordered), 0
    count = max(3, min(knots, int(math.sqrt(n) / 1.5)))
    for knot in range(1, count + 1):
        value = ordered[int(math.sin(knot * (math.pi / 2 / (count + 1))) ** 2 * n)]
        tied = (_rank(ordered, value, True) - _rank(ordered, value, False)) * 2 * count > n
        half = max(step / 2, abs(value) * 1e-14)
        for edge in (value - half if tied else value + half, value + half):
            place = found
            while place and out[place - 1] > edge:
                out[place], place = out[place - 1], place - 1
            out[place], found = edge, found + 1
    kept = 1
    for at in range(1, found):
        if out[at] - out[kept - 1] > 0.9 * step:
            out[kept], kept = out[at], kept + 1
    if kept == 1:
        out[0], out[1] = out[0] - max(step, abs(out[0]) * 2e-14), out[0]
    return max(kept, 2)


@inlined
def _rank(ordered: Floats, value: float, inclusive: bool) -> int:
    """How many of the sorted values are below this one, or if `inclusive`, no higher."""
    low, high = 0, len(ordered)
    while low < high:
        middle = (low + high) >> 1
        if ordered[middle] < value or (inclusive and ordered[middle] == value):
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _fill_pieces(tables: Floats, counts: Ints, x: Floats, z: Floats) -> None:
    """Fill each table with the pieces through its points (x, z), and a bent tail at each end."""
    for j, count in enumerate(counts):
        table = tables[j]
        for piece in range(count + 1 if count else 0):
            start, left = max(piece - 1, 0), min(max(piece - 1, 0), count - 2)
            slope = (z[j, left + 1] - z[j, left]) / (x[j, left + 1] - x[j, left])
            table[_KNOT, piece] = x[j, piece] if piece < count else np.inf
            table[_X, piece], table[_Z, piece] = x[j, start], z[j, start]
            table[_SLOPE, piece], table[_LOG_SLOPE, piece] = slope, math.log(slope)
            table[_BEND, piece] = piece == 0 or piece == count


@inlined
def warp_value(tables: Floats, field: int, x: float) -> tuple[float, float, float]:
    """The warped value of a finite `x`, the map's slope there, and the slope's logarithm."""
    table, piece = field * _ROWS * _STRIDE, 0
    if get(tables, table) <= x:
        bits = 0
        for start in range(0, _STRIDE, DOUBLE_LANES):
            bits |= above(load(tables, table + start), x) << start
        piece = lowest_bit(bits)
    return _on_piece(tables, table + piece, x)


@borrowing_inlined
def mark_knots(tables: Floats, marks: Floats) -> bool:
    """Write every eighth knot of each field to `marks` [d, 8]. Returns whether there are any."""
    knotted = False
    for field in range(len(tables)):
        table = field * _ROWS * _STRIDE
        knotted |= get(tables, table) < np.inf
        for run in range(_STRIDE // DOUBLE_LANES):
            put(
                marks, field * DOUBLE_LANES + run, get(tables, table + (run + 1) * DOUBLE_LANES - 1)
            )
        for run in range(_STRIDE // DOUBLE_LANES, DOUBLE_LANES):
            put(marks, field * DOUBLE_LANES + run, np.inf)
    return knotted


@borrowing_inlined
def warp_marked(tables: Floats, marks: Floats, field: int, x: float) -> tuple[float, float, float]:
    """`warp_value`, in two comparisons."""
    run = lowest_bit(above(load(marks, field * DOUBLE_LANES), x))
    start = field * _ROWS * _STRIDE + run * DOUBLE_LANES
    return _on_piece(tables, start + lowest_bit(above(load(tables, start), x)), x)


@borrowing_inlined
def line(tables: Floats, field: int) -> tuple[float, float, float]:
    """The centre, slope and log slope of a field that has no knots."""
    at = field * _ROWS * _STRIDE
    slope, log_slope = get(tables, at + _SLOPE * _STRIDE), get(tables, at + _LOG_SLOPE * _STRIDE)
    return get(tables, at + _X * _STRIDE), slope, log_slope


@borrowing_inlined
def _on_piece(tables: Floats, at: int, x: float) -> tuple[float, float, float]:
    """`warp_value` on the piece whose knot is at offset `at`."""
    slope, log_slope = get(tables, at + _SLOPE * _STRIDE), get(tables, at + _LOG_SLOPE * _STRIDE)
    run = (x - get(tables, at + _X * _STRIDE)) * slope
    if get(tables, at + _BEND * _STRIDE) > 0:
        bent = math.log(1 + abs(run))
        slope, log_slope, run = slope / (1 + abs(run)), log_slope - bent, math.copysign(bent, run)
    return get(tables, at + _Z * _STRIDE) + run, slope, log_slope


@kernel
def _forward(tables: Floats, values: Floats) -> Floats:
    z = np.empty((len(values), len(tables)))
    for i in range(len(values)):
        for j in range(len(tables)):
            x = values[i, j]
            z[i, j] = warp_value(tables, j, x)[0] if math.isfinite(x) else x
    return z
