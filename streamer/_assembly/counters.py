"""Tells counters from gauges, and turns a counter's values into rates.

Values alone cannot tell a counter from a gauge that only rises, such as a filling disk's. So a
field is a counter if it rises and hardly ever falls, and its name does not say that it is a level.
"""

import math

import msgspec

from anydensity._api.data import words_of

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
_WRAPS = 2**32, 2**64
_WRAP_SPEED = 4.0  # times the last rate, up to which a fall from near a limit is a wrap
_LONGEST_GAP = 1000.0  # windows; beyond that, one of the two times is likely wrong

Reading = tuple[float, float, float]
"""A series' last time and value, and its rate then, or 0."""


class Meter(msgspec.Struct, array_like=True, gc=False):
    """What one field has shown over all its series. Nothing more is noted once it is `sure`."""

    counter: bool = False
    sure: bool = False
    may_have_fractions: bool = False
    rises: int = 0
    falls: int = 0  # to over half of the value
    drops: int = 0  # further, as at a reset

    @classmethod
    def of(cls, measurement: str, field: str) -> "Meter":
        name = field or measurement
        words, whole = words_of(name), words_of(f"{measurement} {field}")
        if words <= _AMOUNTS:
            words = whole
        declared = name.endswith(("_total", "_sum", "_bucket"))
        held = words & _STORES and words_of(field) <= _AMOUNTS
        if not declared and ((words & _LEVELS and "cpu" not in whole) or held):
            return cls(sure=True)
        return cls(declared or bool(words & _COUNTED), False, bool(words & _FRACTIONAL))

    def note(self, before: float, value: float, rose: bool) -> bool:
        """Count a change of a series. Returns whether the field has changed its kind."""
        was = self.counter
        if rose:
            self.rises += 1
        elif 2 * value > before or value < 0:
            self.falls += 1
        else:
            self.drops += 1
        down = self.falls + self.drops
        if value % 1 and not (self.may_have_fractions or was):
            self.sure = True
        elif down >= _FALLS and 4 * down > self.rises:
            self.counter, self.sure = False, down >= _SURE
        elif self.rises >= _RISES and 64 * self.falls + 8 * self.drops <= self.rises:
            self.counter = True
        if self.rises > _MEMORY:
            self.rises, self.falls, self.drops = self.rises // 2, self.falls // 2, self.drops // 2
        return self.counter != was


def rate_of(last: Reading, seconds: float, value: float, width: float) -> float:
    """For each second since the `last` reading. NaN at a reset, or if time has not moved on."""
    then, before, speed = last
    if not 0 < seconds - then <= _LONGEST_GAP * width:
        return math.nan
    if value >= before:
        return (value - before) / (seconds - then)
    limit = next((it for it in _WRAPS if 0 <= value < before < it), math.inf)
    wrapped = (limit - before + value) / (seconds - then)
    return wrapped if wrapped <= _WRAP_SPEED * speed else math.nan
