"""Where a key's own members and their statistics lie, at the start of its block of bytes.

A block is read as float64 (`state`) and as float32 (`small`). A new key's block is all zeros.
This is a stored format: a change needs a migration.
"""

from typing import NamedTuple

import numpy as np

from anydensity._data.recoding import Widths
from anydensity._densities.base import Space
from anydensity._jit.simd.vectors import DOUBLE_LANES

# The head of `state`, which survives a change of fields.
LAST_SEEN, GAP, LONGEST_GAP, ARRIVALS, SILENT, INCIDENT, LAST_ALERT, TIME = range(8)
CLOCK, CLOCK_SIZE = 8, 10
HEAD = CLOCK + CLOCK_SIZE
# Records learned; a run of strange ones; the own members' weight, and their shares of it.
LEARNED, STRANGE_RATE, RUN, OFFSET, OWN, SHARES = range(HEAD, HEAD + 6)
QUANTILE_MAP, MAP_SIZE = SHARES + 3, 6
FIELDS = QUANTILE_MAP + MAP_SIZE

# The members. The candidate learns during an incident, and replaces the reference if it lasts.
REFERENCE, LEVEL, RANDOM_WALK, CANDIDATE = range(4)

# What is kept for each numeric field: its statistics, then its latest values.
COUNT, LAST, STEP, TIES, STUCK, LONGEST_STUCK, RING = range(7)
RING_SIZE = 12
FIELD_SIZE = RING + RING_SIZE

WIDEST = 48  # fields in a block of the scatter matrix
KEY_BINS = 64


class Layout(NamedTuple):
    """The sizes and offsets that depend on the fields, and on having a key or a time."""

    d: int  # numeric fields
    group: int  # of them in each block of the scatter matrix
    active: int  # members that score
    keyed: bool
    timed: bool
    members: int  # the offsets in `state`
    member_size: int
    bins: int  # the offsets in `small`
    categories: int
    size: int  # of `state`

    @classmethod
    def of(cls, space: Space | Widths, keyed: bool, timed: bool) -> "Layout":
        d = space.numeric
        blocks = max(1, -(-d // (16 if keyed else WIDEST)))
        group = max(1, -(-d // blocks))
        member_size = 1 + 3 * d + blocks * group * (group + 1) // 2
        members = FIELDS + d * FIELD_SIZE
        bins = 2 * (members + 4 * member_size + DOUBLE_LANES)  # room for a vector to overhang
        categories = bins + KEY_BINS
        size = -(-(categories + int(np.sum(space.sizes + 1))) // 2)
        active = 3 if keyed else 2 if timed else 1
        offsets = members, member_size, bins, categories
        return cls(d, group, active, keyed, timed, *offsets, size)
