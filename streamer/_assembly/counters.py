"""Tells counters from gauges, and turns a counter's values into rates.

Values alone cannot tell a counter from a gauge that only rises, such as a filling disk's. So a
field is a counter if it rises and hardly ever falls, and its name does not say that it is a level.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from anydensity._api.data import checked_kernel, words_of
from streamer._formats.points import field_name

_LEVELS = {"used", "free", "available", "avail", "percent", "pct", "ratio", "utilization", "gauge"}
_LEVELS |= {"size", "depth", "length", "level", "backlog", "lag", "age", "rss", "heap", "cached"}
_LEVELS |= {
    "temp",
    "temperature",
    "load",
    "current",
    "active",
    "open",
    "pending",
    "usage",
    "queued",
}
# A name such as `spool.bytes` says only through its measurement that something is held.
_AMOUNTS = {"bytes", "value", "count", "messages", "items", "files", "rows", "entries", "objects"}
_STORES = {"queue", "spool", "cache", "buffer", "storage", "disk", "filesystem", "mem", "memory"}
_STORES |= {"db", "database", "table", "index", "wal", "volume", "filecount"}
# These are counters until they fall, since they may stay at 0 until a fault.
_COUNTED = {"counter", "err", "errs", "errors", "drop", "drops", "dropped", "failures", "retrans"}
_FRACTIONAL = {"seconds", "time", "sum", "total", "joules", "energy", "kwh", "wh"}
_RISES = 8  # that show a counter
_FALLS = 3  # that can show a gauge
_SURE = 16  # falls after which a gauge is no longer watched
_MEMORY = 4096  # rises
_WRAPS = 2.0**32, 2.0**64
_WRAP_SPEED = 4.0  # times the last rate, up to which a fall from near a limit is a wrap
_LONGEST_GAP = 1000.0  # windows; beyond that, one of the two times is likely wrong

Reading = tuple[float, float, float, float]
"""A series' last time, its value and the value's `rest`, and its rate then, or 0."""

METER = np.dtype(
    [
        ("counter", np.bool_),
        ("sure", np.bool_),  # nothing more is noted once it is
        ("may_have_fractions", np.bool_),
        ("rises", np.int64),
        ("falls", np.int64),  # to over half of the value
        ("drops", np.int64),  # further, as at a reset
    ],
    align=True,
)
"""What one field has shown over all its series."""

Meter = tuple[bool, bool, bool, int, int, int]
StoredMeters = dict[str, dict[str, Meter]]


class Meters:
    """`places` gives the row in `state` and in `names` of each measurement's fields."""

    def __init__(self, stored: StoredMeters) -> None:
        self.places: dict[str, dict[str, int]] = {}
        self.names: list[str] = []  # without tags
        self.state = np.zeros(0, METER)
        for measurement, meters in stored.items():
            for field, meter in meters.items():
                self._add(measurement, field, meter)

    def __len__(self) -> int:
        return len(self.names)

    def export(self) -> StoredMeters:
        rows: Any = self.state.tolist()
        return {
            measurement: {field: rows[place] for field, place in places.items()}
            for measurement, places in self.places.items()
        }

    def place(self, measurement: str, field: str) -> int:
        """A new field's meter starts from what its name says."""
        if field not in self.places.get(measurement, ()):
            self._add(measurement, field, (*_by_name(measurement, field), 0, 0, 0))
        return self.places[measurement][field]

    def only(self, wanted: Callable[[str], bool]) -> "Meters":
        """Those whose names are `wanted`, in new places."""
        meters = (
            (measurement, {f: it for f, it in some.items() if wanted(field_name(measurement, f))})
            for measurement, some in self.export().items()
        )
        return Meters({measurement: some for measurement, some in meters if some})

    def _add(self, measurement: str, field: str, meter: Meter) -> None:
        if (place := len(self)) == len(self.state):
            self.state = np.append(self.state, np.zeros(place // 2 + 64, METER))
        self.state[place], self.places.setdefault(measurement, {})[field] = meter, place
        self.names.append(field_name(measurement, field))


def _by_name(measurement: str, field: str) -> tuple[bool, bool, bool]:
    """Whether it starts as a counter, whether that is sure, and whether it may have fractions."""
    name = field or measurement
    words, whole = words_of(name), words_of(f"{measurement} {field}")
    if words <= _AMOUNTS:
        words = whole
    declared = name.endswith(("_total", "_sum", "_bucket"))
    held = words & _STORES and words_of(field) <= _AMOUNTS
    if not declared and ((words & _LEVELS and "cpu" not in whole) or held):
        return False, True, False
    return declared or bool(words & _COUNTED), False, bool(words & _FRACTIONAL)


def rest_of(value: float) -> float:
    """What a float loses of a value. Without it, a 64-bit counter would rise in leaps."""
    return float(value - int(float(value))) if type(value) is int else 0.0


@checked_kernel
def note(meter: Any, before: float, value: float, rose: bool) -> bool:
    """Count a change of a series in its `METER`. Returns whether the field has changed its kind."""
    was = meter.counter
    if rose:
        meter.rises += 1
    elif 2 * value > before or value < 0:
        meter.falls += 1
    else:
        meter.drops += 1
    down = meter.falls + meter.drops
    if value != np.floor(value) and not (meter.may_have_fractions or was):
        meter.sure = True
    elif down >= _FALLS and 4 * down > meter.rises:
        meter.counter, meter.sure = False, down >= _SURE
    elif meter.rises >= _RISES and 64 * meter.falls + 8 * meter.drops <= meter.rises:
        meter.counter = True
    if meter.rises > _MEMORY:
        meter.rises, meter.falls, meter.drops = meter.rises // 2, meter.falls // 2, meter.drops // 2
    return bool(meter.counter != was)


@checked_kernel
def rise_of(last: Reading, value: float, rest: float) -> float:
    """Since the `last` reading."""
    _, before, rest_before, _ = last
    return (value - before) + (rest - rest_before)


@checked_kernel
def rate_of(last: Reading, seconds: float, value: float, rest: float, width: float) -> float:
    """For each second since the `last` reading. NaN at a reset, or if time has not moved on."""
    then, before, rest_before, speed = last
    if not 0 < seconds - then <= _LONGEST_GAP * width:
        return math.nan
    rise = rise_of(last, value, rest)
    if rise >= 0:
        return rise / (seconds - then)
    for limit in _WRAPS:
        room = limit - before - rest_before
        if value >= 0 and room > 0:
            wrapped = (room + value) / (seconds - then)
            return wrapped if wrapped <= _WRAP_SPEED * speed else math.nan
    return math.nan
