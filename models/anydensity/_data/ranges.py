"""Robust estimates for numeric fields: their resolution, and the gate against values out of range.

With [a, b] the range of a field's values, less up to 3 at each end, the gate passes

[a − margin, b + margin], where margin = 100 · (b − a + resolution)
"""

import math
from dataclasses import dataclass

import numpy as np

from anydensity._jit.arrays import Bools, Floats, Ints, sorted_columns
from anydensity._jit.decorators import borrowing_kernel, kernel
from anydensity._state import Stored, require_shapes

PERSISTENT = 4  # a value is out of range until this many as extreme have been seen
_MAX_JUMP = 100.0  # how many times its own range a field may jump and still be learned


@dataclass(frozen=True)
class Gate(Stored):
    """The range `low` to `high` [d] of each numeric field that may be learned.

    One value far out of range would spoil every scale and mean.
    """

    low: Floats
    high: Floats

    def __post_init__(self) -> None:
        require_shapes(self, np.float64, low=(len(self.low),), high=(len(self.low),))

    def passes(self, rows: Floats) -> Bools:
        """Whether each of `rows` [n, width] is in range [n]. A missing value is."""
        return _passes(rows, self.low, self.high)

    def around(self, other: "Gate") -> "Gate":
        """A gate that passes what either does."""
        return Gate(np.minimum(self.low, other.low), np.maximum(self.high, other.high))


def estimate_ranges(values: Floats, declared: Floats) -> tuple[Floats, Gate]:
    """The resolutions [d] of `values` [n, d], estimated where `declared` [d] is NaN, and a gate."""
    d = values.shape[1]
    resolution, low, high = declared.copy(), np.full(d, -np.inf), np.full(d, np.inf)
    for j, ordered in enumerate(sorted_columns(values)):
        if not len(ordered):
            resolution[j] = np.fmin(resolution[j], 1.0)
            continue
        trim = min(PERSISTENT - 1, len(ordered) // 8)
        core = ordered[trim : len(ordered) - trim]
        if np.isnan(resolution[j]):
            resolution[j] = _resolution(core)
        margin = _MAX_JUMP * (core[-1] - core[0] + resolution[j])
        low[j], high[j] = core[0] - margin, core[-1] + margin
    return resolution, Gate(low, high)


def _resolution(ordered: Floats) -> float:
    """The usual gap between a tied value and its nearest neighbour; the smallest if none tie."""
    n = len(ordered)
    breaks, nearest = np.empty(n, np.int64), np.empty(n)
    steps, ties, smallest = _scan(ordered, breaks, nearest)
    if not steps:
        return _last_digit(max(abs(float(ordered[0])), abs(float(ordered[-1]))))
    nearest[:ties].sort()
    step = (nearest[(ties - 1) // 2] + nearest[ties // 2]) / 2 if ties else smallest
    if steps >= 63:  # ties far from a finely graded bulk, as in an outage, show no step
        quartiles = ordered[breaks[steps // 4]], ordered[breaks[3 * steps // 4]]
        tied = min(4 * (1 - (steps + 1) / n), 1)
        step = min(step, max(tied * (quartiles[1] - quartiles[0]) / 32, smallest))
    return float(max(step, 1e-12 * (ordered[-1] - ordered[0]), 1e-290))


@borrowing_kernel
def _scan(ordered: Floats, breaks: Ints, nearest: Floats) -> tuple[int, int, float]:
    """Write the places after which the values rise to `breaks`, and for each repeat of a value,
    the gap to the nearest other one to `nearest`. Returns how many of each, and the smallest gap.
    """
    steps, ties, first, below, smallest = 0, 0, 0, np.inf, np.inf
    for i in range(len(ordered)):
        last = i == len(ordered) - 1
        gap = np.inf if last else ordered[i + 1] - ordered[i]
        if last or gap > 1e-13 * abs(ordered[i + 1]):  # closer values differ by rounding
            for _ in range(first, i):
                nearest[ties], ties = min(below, gap), ties + 1
            breaks[steps], steps = i, steps + (not last)
            first, below, smallest = i + 1, gap, min(smallest, gap)
    return steps, ties, smallest


def _last_digit(value: float) -> float:
    """For a constant: the place of its last digit, which is 1 for a whole number."""
    if value == math.floor(value):
        return max(1.0, value * 1e-12)
    digits, exponent = f"{value:.5e}".split("e")
    return max(10.0 ** (int(exponent) - len(digits.rstrip("0")) + 2), 1e-290)


@kernel
def _passes(rows: Floats, low: Floats, high: Floats) -> Bools:
    out = np.empty(len(rows), np.bool_)
    for i in range(len(rows)):
        outside = False
        for j in range(len(low)):
            outside |= (rows[i, j] < low[j]) | (rows[i, j] > high[j])
        out[i] = not outside
    return out
