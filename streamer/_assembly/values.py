"""The kernels that turn the values of windows' points into those of their records."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from anydensity._api.data import LARGEST, Bools, Column, Floats, Ints, checked_kernel
from streamer._assembly.counters import note, rate_of, rise_of

NONE = -1
UNKNOWN, GAUGE, COUNTER, DELTA, SKIPPED = range(5)
KINDS = {"unknown": UNKNOWN, "gauge": GAUGE, "counter": COUNTER, "delta": DELTA}
KINDS["lifetime"] = SKIPPED
RATE, CHANGE = range(2)
TRANSFORMS = {"rate": RATE, "change": CHANGE}

READING = np.dtype([(name, np.float64) for name in ("time", "value", "rest", "rate", "start")])
"""A `Reading`, with its point's start. The time is NaN while there is none."""


Slots = NDArray[np.int32]  # [m, 6], a `Slot` in each row


class Slot(NamedTuple):
    """What becomes of one field of a series."""

    kind: int
    transform: int = NONE  # that a rule declares
    meter: int = NONE  # its place among the feed's
    reading: int = NONE  # its place among the feed's
    field: int = NONE  # its place among the records' names
    mean: int = NONE  # the same for a histogram's mean, if this is its sum and follows its count


@checked_kernel
def _slot(slots: Slots, at: int) -> Slot:
    return Slot(slots[at, 0], slots[at, 1], slots[at, 2], slots[at, 3], slots[at, 4], slots[at, 5])


@checked_kernel
def _advance(
    reading: Any, seconds: float, start: float, value: float, rest: float, width: float
) -> tuple[float, float]:
    """The rate and the rise since a `READING`, or NaN. This value then takes its place."""
    if start != reading.start:  # its sender began to count anew
        reading.time, reading.start = math.nan, start
    last = reading.time, reading.value, reading.rest, reading.rate
    rate = rate_of(last, seconds, value, rest, width)
    rise = math.nan if math.isnan(reading.time) else rise_of(last, value, rest)
    if seconds != reading.time:
        reading.time, reading.value, reading.rest = seconds, value, rest
        reading.rate = 0.0 if math.isnan(rate) else rate
    return rate, rise


@checked_kernel
def _value(
    slot: Slot, seconds: float, start: float, value: float, rest: float, width: float,
    meter: Any, readings: Column,
) -> tuple[float, bool]:  # fmt: skip
    """A level, a rate or a change, and whether the field has just changed between the first two."""
    if slot.transform == NONE and slot.kind == DELTA:
        meter.counter, span = True, seconds - start / 1e9
        return value / (span if start and span > 1e-3 else width), False
    if slot.transform == NONE and (slot.kind == GAUGE or (slot.kind == UNKNOWN and meter.sure)):
        meter.counter = False
        return value, False
    reading, changed = readings[slot.reading], False
    then, before = reading.time, reading.value
    rate, rise = _advance(
        reading, seconds, start if slot.kind == COUNTER else 0, value, rest, width
    )
    if slot.transform != NONE:
        meter.counter = slot.transform == RATE
        return rate if meter.counter else rise, False
    if slot.kind == COUNTER:
        meter.counter = meter.sure = True
    elif abs(rise) > 0 and seconds > then:
        changed = note(meter, before, value, rise > 0 or rate > 0)
    return rate if meter.counter else value, changed


@checked_kernel
def read(
    times: Floats, starts: Floats, sizes: Ints, firsts: Ints, values: Floats, rests: Floats,
    slots: Slots, width: float, meters: Column, readings: Column, found: Floats, changed: Bools,
) -> None:  # fmt: skip
    """Write what each of m values gives to `found` [m], or NaN, and update the meters and readings.

    The first five arrays are those of `Points`. `rests` [m] and `slots` [m, 6] follow the points'
    fields in order. Sets `changed` [m] where a field changes between level and rate.
    """
    at = 0
    for point in range(len(times)):
        for place in range(firsts[point], firsts[point] + sizes[point]):
            slot, value, found[at] = _slot(slots, at), values[place], math.nan
            if slot.kind != SKIPPED and abs(value) < LARGEST:
                found[at], changed[at] = _value(
                    slot, times[point], starts[point], value, rests[at], width,
                    meters[slot.meter], readings,
                )  # fmt: skip
            at += 1


class Averages(NamedTuple):
    """What `average` writes: the arrays of `Records`, and working room for their repeats."""

    rows: Ints
    fields: Ints
    numbers: Floats
    labels: Ints
    totals: Floats
    errors: Floats  # of rounding, in the totals
    counts: Ints
    places: Ints  # [names], where each was last written, or -1

    @classmethod
    def empty(cls, slots: Slots, names: int) -> "Averages":
        room = len(slots) + np.count_nonzero(Slot(*slots.T).mean != NONE)
        rows, fields, labels, counts = np.empty((4, room), np.int64)
        numbers, totals, errors = np.empty((3, room))
        return cls(rows, fields, numbers, labels, totals, errors, counts, np.full(names, -1))


@checked_kernel
def average(slots: Slots, found: Floats, labels: Ints, edges: Ints, out: Averages) -> int:
    """Give each window one value for each of its fields, and return the number of them all.

    Window i has `slots` [m, 6], `found` [m] and `labels` [m], which are 0 for none, from `edges[i]`
    to `edges[i + 1]`. A field has the mean of its repeats, or else its last value.
    """
    count = 0
    for row in range(len(edges) - 1):
        for at in range(edges[row], edges[row + 1]):
            slot, value = _slot(slots, at), found[at]
            if labels[at] or not math.isnan(value):
                count = _add(out, count, row, slot.field, value, labels[at])
            if slot.mean != NONE and abs(found[at - 1]) > 0 and not math.isnan(value):
                count = _add(out, count, row, slot.mean, value / found[at - 1], 0)
    for at in range(count):
        if out.counts[at]:
            error = out.errors[at] if math.isfinite(out.totals[at]) else 0.0
            out.numbers[at], out.labels[at] = (out.totals[at] + error) / out.counts[at], 0
    return count


@checked_kernel
def _add(out: Averages, count: int, row: int, field: int, value: float, label: int) -> int:
    """Note a field's latest value, and return the new `count` of values.

    A number that follows another is a repeat. Knuth's two-sum adds it, so that the order of the
    points hardly matters.
    """
    at = out.places[field]
    if at < 0 or out.rows[at] != row:
        at, count = count, count + 1
        out.places[field], out.rows[at], out.fields[at], out.counts[at] = at, row, field, 0
    elif not (label or out.labels[at]):
        if not out.counts[at]:
            out.totals[at], out.errors[at], out.counts[at] = out.numbers[at], 0.0, 1
        total = out.totals[at] + value
        share = total - out.totals[at]
        out.errors[at] += (out.totals[at] - (total - share)) + (value - share)
        out.totals[at], out.counts[at] = total, out.counts[at] + 1
    out.numbers[at], out.labels[at] = value, label
    return count
