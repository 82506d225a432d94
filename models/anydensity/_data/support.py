"""The values that a numeric field can take, as far as those that it has had show.

A bound is *clear* if the density does not thin out there: the 8 values nearest to it lie at least a
third as close together as the field's do on average. Values that come within 5% of 1 or of 100, and
are never negative or above it, are shares. Neither holds if all 8 came in the last 5% of the
field's values, as they would in a trend.

A field has *levels* if it has had at most 16 distinct values, and new ones have become rare: at
most 1% of its values have come only once.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from anydensity._jit.arrays import Floats
from anydensity._jit.decorators import borrowing_inlined, borrowing_kernel
from anydensity._state import Stored, require_shapes

_EXTREMES, _THINNING, _NEAR, _LATELY = 8, 3.0, 0.05, 0.05
_WHOLES = 1.0, 100.0  # that a share may be of
_MIN_VALUES = 16  # before anything is concluded
_MAX_LEVELS, _RARELY = 16, 0.01
COUNT, FRACTIONS, ZEROS, LEAST = range(4)  # the last is the least size of a value that is not 0


@dataclass
class Support(Stored):
    """Side 0 is the low one, which is kept negated. Each side's outermost value comes first."""

    counts: Floats = field(default_factory=lambda: np.array([0, 0, 0, np.inf]))
    extremes: Floats = field(default_factory=lambda: np.full((2, _EXTREMES), -np.inf))
    arrivals: Floats = field(default_factory=lambda: np.zeros((2, _EXTREMES)))  # as counts
    # The first distinct values, and the count of each. One too many takes the last place.
    tally: Floats = field(default_factory=lambda: np.zeros((2, _MAX_LEVELS + 1)))

    def __post_init__(self) -> None:
        sides = 2, _EXTREMES
        require_shapes(self, np.float64, counts=(4,), extremes=sides, arrivals=sides)
        require_shapes(self, np.float64, tally=(2, _MAX_LEVELS + 1))

    def note(self, rows: Floats, column: int) -> None:
        """Take in a column of `rows` [n, width]."""
        rows = np.ascontiguousarray(rows)
        _note(rows, column, self.counts, self.extremes, self.arrivals, self.tally)

    @property
    def whole(self) -> bool:
        return bool(self.counts[COUNT] >= _MIN_VALUES and not self.counts[FRACTIONS])

    @property
    def has_zeros(self) -> bool:
        """And other values too."""
        return bool(self.counts[COUNT] >= _MIN_VALUES and 0 < self.zero_share < 1)

    @property
    def zero_share(self) -> float:
        return float(self.counts[ZEROS] / max(self.counts[COUNT], 1))

    @property
    def least(self) -> float:
        return float(self.counts[LEAST])

    def levels(self) -> tuple[Floats, Floats]:
        """Rising, and the share of each. Both are empty if the field has none."""
        (values, counts), count = self.tally, self.counts[COUNT]
        if count < _MIN_VALUES or counts[-1] or (counts == 1).sum() > _RARELY * count:
            return np.empty(0), np.empty(0)
        order = values[counts > 0].argsort()
        return values[order], counts[order] / count

    def ceiling(self, floor: float) -> float:
        """1 or 100 for a share, and else infinite."""
        count, top = self.counts[COUNT], self.extremes[1, 0]
        if floor or count < _MIN_VALUES or self.arrivals[1].min() > (1 - _LATELY) * count:
            return math.inf
        return next((it for it in _WHOLES if (1 - _NEAR) * it <= top <= it), math.inf)

    def bounds(self, floor: float) -> tuple[float, float]:
        """The clear ones. Else the high one is infinite, and the low one is the `floor`."""
        count, outer = self.counts[COUNT], self.extremes[:, 0]
        if count < _MIN_VALUES:
            return floor, math.inf
        lasting = self.arrivals.min(axis=1) <= (1 - _LATELY) * count
        even = (_EXTREMES - 1) / count * self.extremes[:, -1].sum()
        clear = lasting & (outer - self.extremes[:, -1] <= _THINNING * even)
        high = self.ceiling(floor)
        low = 1.0 if floor == 0 and self.whole and not self.counts[ZEROS] else floor
        return -float(outer[0]) if clear[0] else low, float(outer[1]) if clear[1] else high

    def nearest(self, values: Floats, floor: float) -> Floats:
        """The possible value nearest to each. It keeps their order, so it suits quantiles."""
        if self.counts[ZEROS]:
            values = np.where(np.abs(values) < self.least / 2, 0.0, values)
        values = values.round() if self.whole else values
        return np.asarray(values.clip(*self.bounds(floor)) + 0.0)  # never −0

    def foreseen(self, values: Floats, floor: float) -> Floats:
        """The same for a forecast, which may well pass what the field has reached so far."""
        values = values.round() if self.whole else values
        return np.asarray(values.clip(floor, self.ceiling(floor)) + 0.0)

    def drawn(self, values: Floats, floor: float) -> Floats:
        """The same for draws. Those past a bound are reflected, unless values pile up on it."""
        for side, bound in enumerate(self.bounds(floor)):
            sign, (first, second) = 2 * side - 1, self.extremes[side, :2]
            piled = first == second == sign * bound or self.counts[COUNT] < _MIN_VALUES
            if math.isfinite(bound) and not (piled or self.whole):
                values = np.where(sign * values > sign * bound, 2 * bound - values, values)
        return self.nearest(values, floor)


@borrowing_kernel
def _note(
    rows: Floats, column: int, counts: Floats, extremes: Floats, arrivals: Floats, tally: Floats
) -> None:
    count, fractions, zeros, least = counts[COUNT], counts[FRACTIONS], counts[ZEROS], counts[LEAST]
    for i in range(len(rows)):
        value = rows[i, column]
        if value != value:
            continue
        count, zeros = count + 1, zeros + (value == 0)
        fractions += value != np.floor(value)
        least = min(least, abs(value) if value else np.inf)
        if not tally[1, _MAX_LEVELS]:
            place = 0
            while tally[1, place] and tally[0, place] != value:
                place += 1
            tally[0, place], tally[1, place] = value, tally[1, place] + 1
        if -value > extremes[0, _EXTREMES - 1]:
            _insert(extremes[0], arrivals[0], -value, count)
        if value > extremes[1, _EXTREMES - 1]:
            _insert(extremes[1], arrivals[1], value, count)
    counts[COUNT], counts[FRACTIONS], counts[ZEROS], counts[LEAST] = count, fractions, zeros, least


@borrowing_inlined
def _insert(extremes: Floats, arrivals: Floats, value: float, count: float) -> None:
    place = _EXTREMES - 1
    while place and value > extremes[place - 1]:
        extremes[place], arrivals[place] = extremes[place - 1], arrivals[place - 1]
        place -= 1
    extremes[place], arrivals[place] = value, count
