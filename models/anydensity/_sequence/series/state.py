"""A key's state, as NumPy records in one block of bytes. A new key's block is all zeros.

This is a stored format: a change needs a migration. Levels are float64, so that a field near 10⁹
can vary by 1. Differences and profiles are float32.
"""

from typing import Any, NamedTuple

import numpy as np

from anydensity._data.recoding import Widths
from anydensity._densities.base import Space
from anydensity._jit.arrays import Floats, Singles

MEMORIES = (1.0, 4.0, 16.0, 256.0, 4096.0)  # in values, of the levels
LEVELS = len(MEMORIES)
LAST, FAST, MIDDLE, SLOW, LONG = range(LEVELS)
FEATURES = 6  # of the autoregression
EXPERTS = 7
MEMBERS = 5  # the key's stack, the product of the fields' densities, and three mixtures
HORIZONS = (1, 8, 64, 512)  # steps ahead, at which forecasts are scored
FORECASTERS = 9
CYCLE_KNOTS = 96

KEY = np.dtype(
    [
        ("records", "f8"),
        ("time", "f8"),  # of the latest record, once `clock` has counted one
        ("clock", "f8", 10),  # see `note_time`; the first is the pace, in seconds a record
        ("gated", "f8"),  # 1 if its latest record was out of range
        ("weighed", "f8"),  # records that the weights have learned
        ("weights", "f8", MEMBERS),  # the first is unused: its member has the rest
    ]
)
SERIES = np.dtype(
    [
        ("count", "f8"),
        ("levels", "f8", LEVELS),
        ("before", "f8"),  # the value before the last
        ("mode", "f8"),  # the value that repeats most, such as 0
        ("cycle_origin", "f8"),
        ("anchors", "f8", len(HORIZONS)),  # the last value when each forecast was made
        ("season_levels", "f4", LEVELS),  # the same averages, of the profiles' sum
        # Mean distances from the autoregression, over few values and many; then from other centres.
        ("quick_error", "f4"),
        ("usual_error", "f4"),
        ("seasonal_error", "f4"),
        ("long_error", "f4"),
        ("small_step", "f4"),  # a low quantile of the distance from the last value
        ("least_step", "f4"),
        ("outliers", "f4"),  # in a row
        ("gram", "f4", FEATURES * (FEATURES + 1) // 2),
        ("cross", "f4", FEATURES),
        ("coefficients", "f4", FEATURES),
        ("weights", "f4", EXPERTS),
        ("mode_votes", "f4"),
        ("mode_share", "f4"),
        ("logs", "f4"),  # how many logarithms have been learned
        ("log_mean", "f4"),
        ("log_error", "f4"),
        ("cycle", "f4", CYCLE_KNOTS),  # a profile, or during the search its working space
        ("cycle_gain", "f4", 2),
        ("period", "f4"),  # 0 during the search
        ("cycle_steps", "f4"),  # the period in records, or the search's stride
        ("cycle_age", "f4"),
        ("pending", "f4", (len(HORIZONS), FORECASTERS)),  # forecasts, less their anchor
        ("pending_unit", "f4", len(HORIZONS)),
        ("losses", "f4", (len(HORIZONS), FORECASTERS)),
        ("error_quantiles", "f4", (len(HORIZONS), 3)),
    ],
    align=True,
)
# A categorical field's counts: their total, its last code + 1, the weight of a repeat, each code's.
TOTAL, LAST_CODE, REPEAT, CODES = range(4)


class States(NamedTuple):
    """Views of the states of r keys."""

    keys: Any  # [r] of KEY
    series: Any  # [r, d] of SERIES
    labels: Singles  # [r, cells] one categorical field after another


class Shape(NamedTuple):
    numeric: int
    cells: int  # of the categorical fields' counts

    @classmethod
    def of(cls, space: Space | Widths) -> "Shape":
        return cls(space.numeric, int((space.sizes + CODES).sum()))

    @property
    def size(self) -> int:
        """Of a block, in float64. It has a spare cell, as an empty view has another numba type."""
        return (KEY.itemsize + self.numeric * SERIES.itemsize + 4 * self.cells) // 8 + 1

    def views(self, blocks: Floats) -> States:
        """Of `blocks` [r, size], which they share."""
        r, d, row = len(blocks), self.numeric, 8 * self.size

        def part(kind: Any, count: int, start: int) -> Any:
            return np.ndarray((r, count), kind, blocks, start, (row, kind.itemsize))

        after = KEY.itemsize + d * SERIES.itemsize
        labels = part(np.dtype(np.float32), (row - after) // 4, after)
        return States(part(KEY, 1, 0)[:, 0], part(SERIES, d, KEY.itemsize), labels)
