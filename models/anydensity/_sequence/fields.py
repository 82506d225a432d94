"""What each numeric field of a key usually does: its ties, its steps and its latest values.

A key's state holds them field by field. While its records are scored they lie in `work`, the
scratch array, with a row for each statistic, so that a vector takes 8 fields. Kernels here write
`work`, and `write_back` and `note` write `state` too.
"""

import math
from typing import Any

import numpy as np

from anydensity._jit.arrays import Bools, Floats
from anydensity._jit.decorators import inlined, subroutine
from anydensity._jit.simd.masks import (
    between,
    bits,
    count_lanes,
    larger,
    load_where,
    smaller,
    where,
)
from anydensity._jit.simd.vectors import DOUBLE_LANES as LANES
from anydensity._jit.simd.vectors import (
    absolute,
    fma,
    load,
    put,
    rounded_down,
    smallest,
    splat_double,
    store,
)
from anydensity._sequence import layout as at
from anydensity._sequence import work as w

LARGEST = 1e150
_STUCK_AFTER = 8  # repeats of a field that never repeats
_MAX_USUAL_REPEATS = 2.5  # the longest recent run of repeats, in such a field
_PER_STEP = 1 / math.sqrt(2 * math.pi)  # the scale whose peak is one over the step
_COUNT, _LAST, _STEP, _TIES, _STUCK, _LONGEST = (
    w.STATISTICS + stat * w.ROW
    for stat in (at.COUNT, at.LAST, at.STEP, at.TIES, at.STUCK, at.LONGEST_STUCK)
)


@inlined
def begin(d: int, resolution: Floats, shared: Bools, work: Floats) -> None:
    """Ready the scratch array for a call."""
    for row in range(0, w.DENSITIES, w.ROW):
        for j in range(0, d, LANES):
            store(work, row + j, 0.0)
    for j in range(d):
        put(work, w.RESOLUTION + j, resolution[j])
        work[w.SHARED + j] = shared[j]


@inlined
def fetch(state: Floats, d: int, work: Floats) -> None:
    """Copy a key's statistics from `state` to `work`. `write_back` is the reverse."""
    for j in range(d):
        for stat in range(at.RING):
            put(work, w.STATISTICS + stat * w.ROW + j, state[at.FIELDS + j * at.FIELD_SIZE + stat])


@subroutine
def write_back(state: Floats, d: int, work: Floats) -> None:
    for j in range(d):
        for stat in range(at.RING):
            put(state, at.FIELDS + j * at.FIELD_SIZE + stat, work[w.STATISTICS + stat * w.ROW + j])


@inlined
def find_floors(d: int, work: Floats) -> None:
    """Write each field's minimum scale. A key's resolution is its smallest step, if it has ties."""
    for j in range(0, d, LANES):
        step = load(work, _STEP + j)
        own = (step != 0.0) & (load(work, w.SHARED + j) == 0.0)
        step = step * smaller(fma(load(work, _TIES + j), 20.0, 1e-4), 1.0)
        step = where(own, step, load(work, w.RESOLUTION + j))
        store(work, w.FLOOR + j, smaller(larger(step * _PER_STEP, 1 / LARGEST), LARGEST))


def floors(state: Floats, resolution: Floats, shared: Bools) -> Floats:
    """`find_floors` outside a kernel: the minimum scales [d]."""
    statistics = state[at.FIELDS :][: len(shared) * at.FIELD_SIZE].reshape(-1, at.FIELD_SIZE)
    own = statistics[:, at.STEP] * np.minimum(20 * statistics[:, at.TIES] + 1e-4, 1)
    step = np.where(shared | (statistics[:, at.STEP] == 0), resolution, own)
    return np.clip(step * _PER_STEP, 1 / LARGEST, LARGEST)


@inlined
def prepare(row: Floats, d: int, work: Floats) -> tuple[int, float, bool]:
    """Take in a row's values, and the same less their season.

    Returns how many are observed, the fewest values that the key has had of any of those, and
    whether the row before had other fields.
    """
    observed, newest, changed = 0, splat_double(np.inf), 0
    for j in range(0, d, LANES):
        values, before = load_where(row, j, between(0, d - j), np.nan), load(work, w.X + j)
        seen, values = values == values, smaller(larger(values, -LARGEST), LARGEST)
        store(work, w.VALUES + j, values)
        store(work, w.X + j, values - load(work, w.SHIFT + j))
        observed, changed = observed + count_lanes(seen), changed | bits(seen ^ (before == before))
        newest = where(seen, smaller(newest, load(work, _COUNT + j)), newest)
    return observed, smallest(newest), changed != 0


@inlined
def _is_stuck(work: Floats, j: int) -> Any:
    repeats = load(work, _STUCK + j)
    varies = (load(work, _LONGEST + j) <= _MAX_USUAL_REPEATS) & (
        load(work, _COUNT + j) - repeats >= 128.0
    )
    return (repeats >= _STUCK_AFTER) & varies


@inlined
def stuck(d: int, x: Floats, work: Floats) -> float:
    """The surprise of a field in `x` that has gone flat, which no density of values can see."""
    longest = 0.0
    for j in range(0, d, LANES):
        values, same = load(x, j), load(work, w.VALUES + j) == load(work, _LAST + j)
        flat = _is_stuck(work, j) & same & (values == values)
        if bits(flat):
            longest = larger(longest, -smallest(where(flat, 0.0 - load(work, _STUCK + j), 0.0)))
    return 12 * math.log(longest) if longest else 0.0


@inlined
def repeats(work: Floats, j: int) -> float:
    """`stuck` for field j alone: how often it has repeated if it has gone flat, and else 0."""
    count = work[_STUCK + j]
    if count < _STUCK_AFTER or work[w.VALUES + j] != work[_LAST + j]:
        return 0.0
    return float(count) if bits(_is_stuck(work, j)) & 1 else 0.0


@inlined
def accept_stuck(d: int, work: Floats) -> None:
    """Make each field's present run of repeats count as usual."""
    for j in range(0, d, LANES):
        store(work, _LONGEST + j, larger(load(work, _LONGEST + j), load(work, _STUCK + j)))


@inlined
def note(state: Floats, d: int, work: Floats, own: bool) -> None:
    """Note the row's values. `own`: follow their resolution too."""
    for j in range(0, d, LANES):
        values, count = load(work, w.VALUES + j), load(work, _COUNT + j)
        last, repeats = load(work, _LAST + j), load(work, _STUCK + j)
        longest = load(work, _LONGEST + j)
        seen, gap = values == values, absolute(values - last)
        tied = (gap <= absolute(values) * 1e-13) & (count > 0.0)
        moved, faded = seen ^ tied, longest * (1 - 2.0**-17)
        # In a field that has no other ties, a second spell is a fault too.
        ended = where((faded < 0.5) & _is_stuck(work, j), 1.0, larger(faded, repeats))
        store(work, _LONGEST + j, where(moved, ended, where(tied, faded, longest)))
        store(work, _STUCK + j, where(moved, 0.0, where(tied, repeats + 1.0, repeats)))
        store(work, _COUNT + j, where(seen, count + 1.0, count))
        store(work, _LAST + j, where(seen, values, last))
        laps = rounded_down((count + 0.5) * (1 / at.RING_SIZE))
        store(work, w.PLACES + j, where(seen, fma(laps, -at.RING_SIZE, count), -1.0))
        if own:
            ties, old = load(work, _TIES + j), load(work, _STEP + j)
            change = (where(tied, 1.0, 0.0) - ties) / smaller(count, 1024.0)
            store(work, _TIES + j, where(seen & (count > 0.0), ties + change, ties))
            # The first move of a constant may be a fault.
            step = where(count < 4.0, gap, smaller(gap, load(work, w.RESOLUTION + j)))
            step = where(old == 0.0, step, old)
            step = smaller(larger(gap, where(count >= at.RING_SIZE, step * 0.5, 0.0)), step * 1.02)
            store(work, _STEP + j, where(moved & (count > 0.0), step, old))
    # A missing value lands just before the ring, in a cell that `write_back` fills again.
    for j in range(d):
        place = at.FIELDS + at.RING + j * at.FIELD_SIZE + np.int64(work[w.PLACES + j])
        put(state, place, work[w.X + j])
