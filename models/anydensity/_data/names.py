"""What a field's name says of its numbers. Values alone cannot tell a counter from a clock."""

import re

from anydensity._options import base_name

_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_TIMES = {"time", "timestamp", "ts", "date", "datetime", "epoch", "at"}
_EVENTS = {"t", "when", "stamp", "clock", "unix", "utc", "since", "until", "last", "seen"}
_EVENTS |= {"created", "updated", "modified", "started", "ended", "finished", "expires", "expiry"}
_DURATIONS = {"total", "sum", "cpu", "gc", "elapsed", "duration", "latency", "busy", "idle"}
_AMOUNTS = _DURATIONS | {"count", "counter", "cnt", "num", "cumulative", "amount", "balance"}
_AMOUNTS |= {"byte", "bits", "kb", "mb", "kib", "mib", "bps", "size", "volume", "traffic"}
_AMOUNTS |= {"mem", "memory", "heap", "rss", "swap", "disk", "used", "free", "usage", "available"}
_AMOUNTS |= {"rx", "tx", "pkts", "frames", "requests", "queries", "messages", "errors", "hits"}
_AMOUNTS |= {"ops", "reads", "writes", "sectors", "blocks", "pages", "rows", "events", "faults"}
_AMOUNTS |= {"cycles", "instructions", "interrupts", "switches", "jiffies", "uptime", "pulses"}
_AMOUNTS |= {"energy", "wh", "kwh", "joules", "uj", "hz", "freq", "frequency", "meter", "odometer"}
_AMOUNT_ENDINGS = "bytes", "octets", "packets"
_IDENTIFIERS = {"id", "uid", "seq", "offset"}
_UNITS = {1e3: {"ms", "millis"}, 1e6: {"us", "micros"}, 1e9: {"ns", "nanos"}}


def words_of(name: str) -> set[str]:
    """Those that case, digits or punctuation set apart in a name, less its tags."""
    return {word.lower() for word in _WORDS.findall(base_name(name))}


class Name:
    """A name as its words."""

    def __init__(self, name: str) -> None:
        self._words = words_of(name)

    @property
    def amount(self) -> bool:
        """Whether it names a count, a size or a duration, as `rx_bytes` and `cpu_time` do."""
        words = self._words
        if words & (_TIMES | _EVENTS) - {"time"}:
            return False
        if "time" in words:
            return bool(words & _DURATIONS)
        return bool(words & _AMOUNTS) or any(word.endswith(_AMOUNT_ENDINGS) for word in words)

    @property
    def time(self) -> bool:
        return bool(self._words & _TIMES) and not self.amount

    @property
    def event(self) -> bool:
        """Whether it suits a time, as `created` does, even if it does not say so."""
        return self.time or bool(self._words & _EVENTS)

    @property
    def identifier(self) -> bool:
        return bool(self._words & _IDENTIFIERS)

    @property
    def units(self) -> list[float]:
        """How many of its units could make a second."""
        return [unit for unit, words in _UNITS.items() if words & self._words] or [1, *_UNITS]
