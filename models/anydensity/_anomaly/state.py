"""What the detector keeps of a key, as NumPy records after its own members in one block of bytes.

    own members (`_sequence/layout.py`) | a CALENDAR for each timed field | a FIELD for each | KEY

A new key's block is all zeros. This is a stored format: a change needs a migration.
"""

from typing import Any, NamedTuple

import numpy as np

from anydensity._data.recoding import Widths
from anydensity._densities.base import Space
from anydensity._jit.arrays import Floats, Record, Singles
from anydensity._sequence.layout import Layout
from anydensity._sequence.profiles import CALENDAR

VIEWS = 4
LONG_RUN, SEASONAL, RECENT, PREVIOUS = range(VIEWS)
CHANNELS = 3
SUDDEN, SHORT, SUSTAINED = range(CHANNELS)
PEAK_BINS = 96

FIELD = np.dtype(
    [
        ("count", "f8"),  # values that its references have learned
        ("seasoned", "f8"),  # the same for the views with a season, which forget its first days
        ("seen", "f8"),  # the key's count of records, at its latest value
        ("levels", "f8", VIEWS),  # for a categorical field, the first is its mean surprisal
        ("seasons", "f8", 2),  # the same two short levels, of its season
        ("variances", "f8", VIEWS),
        ("floor", "f8"),  # the least variance, at its latest value
        ("noise", "f8"),  # the last view's variance lately, incidents included
        ("linear", "f8"),  # 1 once it has been below 0, or has settled near it
        ("excess", "f8", 2),  # its summed evidence beyond the ordinary, above and below: its bursts
        ("evidence", "f8"),  # the mean over its last few values
        ("blamed", "f8"),  # 1 while an incident holds its references still
        ("away", "f8"),  # values in a row that were blamed or as far out, or were rare labels
        ("before", "f8", 2),  # its two short levels before that
        # Where it last was at its usual level: that level, its variance, and the worth of both.
        ("anchor", "f8"),
        ("anchor_variance", "f8"),
        ("anchor_dof", "f8"),
    ]
)
PEAKS = np.dtype(
    [
        ("blocks", "f8"),
        ("weight", "f8"),  # of the ordinary ones, after decay
        # For each channel: its median peak, where the tail starts, and the tail's scale.
        ("median", "f8", CHANNELS),
        ("edge", "f8", CHANNELS),
        ("scale", "f8", CHANNELS),
        ("counts", "f4", (CHANNELS, PEAK_BINS)),
    ]
)
INCIDENT = np.dtype(
    [
        ("open", "f8"),
        ("held", "f8"),  # 1 once past a threshold; then it is not learned. Or ACCEPTED
        ("age", "f8"),  # in learned records
        ("height", "f8"),  # the mean over those
        ("calm", "f8"),  # records in a row
        ("blamed", "f8"),  # how many fields are
        ("reported", "f8"),  # how many were at the last event
        ("reported_strength", "f8"),
        ("reported_at", "f8"),  # the key's count of records
    ]
)
KEY = np.dtype(
    [
        ("records", "f8"),
        ("time", "f8"),  # of the latest record that had one
        ("stray", "f8"),  # its count of records at the latest that was out of range
        ("joint_count", "f8"),
        ("joint_mean", "f8"),
        # Mean squares of the records' strength: over a few, over about 80, and over all.
        ("quick", "f8"),
        ("slow", "f8"),
        ("usual", "f8"),
        ("mean", "f8"),  # of the strength, over all
        ("channels", "f8", CHANNELS),
        ("highest", "f8", CHANNELS),  # in the present block or incident
        ("block", "f8"),  # its records so far
        ("medians", "f8", CHANNELS),
        ("thresholds", "f8", CHANNELS),  # 0 until there are enough peaks
        ("since", "f8"),  # the time at which it last stopped being calm
        ("peaks", PEAKS),
        ("incident_peaks", "f4", (CHANNELS, PEAK_BINS)),
        ("incident", INCIDENT),
    ]
)


class States(NamedTuple):
    """Views of the blocks of r keys."""

    blocks: Floats  # [r, size]
    smalls: Singles  # the same bytes
    calendars: Any  # [r, d] of CALENDAR; without a time, one that is blank and stays so
    fields: Any  # [r, width] of FIELD
    keys: Any  # [r] of KEY


class Shape(NamedTuple):
    layout: Layout
    width: int

    @classmethod
    def of(cls, space: Space | Widths, keyed: bool, timed: bool) -> "Shape":
        return cls(Layout.of(space, keyed, timed), space.numeric + len(space.sizes))

    @property
    def size(self) -> int:
        """Of a block, in float64."""
        calendars = self.layout.timed * self.layout.d * CALENDAR.itemsize
        return self.layout.size + (calendars + self.width * FIELD.itemsize + KEY.itemsize) // 8

    def views(self, blocks: Floats) -> States:
        """Of `blocks` [r, size], which they share."""
        r, d, row = len(blocks), self.layout.d, 8 * self.size
        start = row - KEY.itemsize - self.width * FIELD.itemsize
        fields = np.ndarray((r, self.width), FIELD, blocks, start, (row, FIELD.itemsize))
        if self.layout.timed and d:
            strides = row, CALENDAR.itemsize
            calendars = np.ndarray((r, d), CALENDAR, blocks, 8 * self.layout.size, strides)
        else:
            calendars = np.ndarray((r, max(d, 1)), CALENDAR, np.zeros(1, CALENDAR), 0, (0, 0))
        return States(blocks, blocks.view(np.float32), calendars, fields, keys_of(blocks))


def keys_of(blocks: Floats) -> Record:
    """The KEY [r] of `blocks` [r, size]. It comes last, whatever the fields are."""
    row = 8 * blocks.shape[1]
    return np.ndarray(len(blocks), KEY, blocks, row - KEY.itemsize, (row,))
