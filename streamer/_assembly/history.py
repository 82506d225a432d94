"""What is remembered of each key's series: their names, and their counters' last values."""

from collections.abc import Collection
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamer._assembly.values import READING, Slot, Slots
from streamer._formats.columns import Series

ABSENT = 128  # of its key's windows, after which a series is forgotten
_SPARE = 1024  # readings that are no longer used, before any are cleared away
_UNREAD = (np.nan, 0.0, 0.0, 0.0, 0.0)


class Named(msgspec.Struct, array_like=True, gc=False):
    measurement: str
    tags: dict[str, str]
    suffix: str
    seen: int = 0  # its key's count of windows
    readings: dict[str, Any] = {}  # each field's place in `Readings`; when stored, the reading


class Binding(NamedTuple):
    """What becomes of a series' fields. One that is left out is not `named`."""

    named: Named | None
    slots: Slots  # a `Slot` for each field


class Layout(NamedTuple):
    """The bindings of a window's `series`, put together in the order of its points."""

    series: list[Series]
    named: list[Named]
    slots: Slots

    @classmethod
    def of(cls, series: list[Series], bindings: dict[Series, Binding]) -> "Layout":
        own = [bindings[it] for it in series]
        named = [it.named for it in own if it.named is not None]
        return cls(series, named, np.concatenate([it.slots for it in own]))


class History:
    """One key's. `bindings` are of its last window, and need no check for the `settled` series.

    The next window usually has those in the same order too, and then takes the same `layout`.
    One with repeats is not kept, as it may be of any size.
    """

    def __init__(self) -> None:
        self.series: dict[str, Named] = {}  # by signature
        self.windows = 0
        self.seen = 0  # the feed's count of windows
        self.unbind()

    def unbind(self) -> None:
        """The places that slots point to have moved."""
        self.bindings: dict[Series, Binding] = {}
        self.settled: set[Series] | None = None
        self.layout: Layout | None = None

    def forget_absent(self) -> None:
        oldest = self.windows - ABSENT
        self.series = {name: it for name, it in self.series.items() if it.seen > oldest}


class Readings:
    """Those of all the keys, as one array for the kernel."""

    def __init__(self) -> None:
        self.state = np.zeros(0, READING)
        self._used, self._limit = 0, _SPARE

    def place(self, named: Named, field: str) -> int:
        if field not in named.readings:
            named.readings[field] = self._add(_UNREAD)
        return int(named.readings[field])

    def export(self, history: History) -> Any:
        series = {}
        for name, it in history.series.items():
            rows = zip(it.readings, self.state[[*it.readings.values()]].tolist(), strict=True)
            own = {field: row for field, row in rows if row[0] == row[0]}
            series[name] = msgspec.structs.replace(it, readings=own)
        return msgspec.to_builtins([series, history.windows, history.seen])

    def restore(self, state: Any) -> History:
        history, kind = History(), tuple[dict[str, Named], int, int]
        history.series, history.windows, history.seen = msgspec.convert(state, kind)
        for it in history.series.values():
            it.readings = {field: self._add(tuple(row)) for field, row in it.readings.items()}
        return history

    def expire(self, history: History, before: float) -> None:
        """Forget a key's readings from `before` this time."""
        own = [place for it in history.series.values() for place in it.readings.values()]
        places, times = np.array(own, np.int64), self.state["time"]
        times[places[times[places] < before]] = np.nan

    def compact(self, histories: Collection[History]) -> None:
        """Whenever they have grown by a quarter, keep only those that these `histories` need."""
        if self._used <= self._limit:
            return
        old, wanted = self.state, ~np.isnan(self.state["time"])
        for history in histories:
            for binding in history.bindings.values():
                wanted[Slot(*binding.slots.T).reading] = True
            history.unbind()
        kept: list[int] = []
        for it in (it for history in histories for it in history.series.values()):
            own = {field: place for field, place in it.readings.items() if wanted[place]}
            it.readings = {field: place for place, field in enumerate(own, len(kept))}
            kept += own.values()
        self.state, self._used = old[kept], len(kept)
        self._limit = len(kept) * 5 // 4 + _SPARE

    def _add(self, reading: tuple[float, ...]) -> int:
        if self._used == len(self.state):
            self.state = np.append(self.state, np.zeros(self._used // 2 + 64, READING))
        self.state[self._used] = reading
        self._used += 1
        return self._used - 1
