"""`--window`: one record for each key and window of an event feed, empty windows included.

Each key has its own clock, the median time of its last few events, so one wrong time moves nothing.
While a key is idle, its clock moves on as the other keys' do, or as the wall clock does if a live
feed is quiet. An event that comes after its window has closed counts in the oldest open one.
"""

from collections.abc import Callable
from statistics import median_low
from typing import Any

import msgspec

from anydensity._api.base import Options
from streamer._assembly.rows import Placer
from streamer._assembly.stage import Key, Output
from streamer._assembly.summaries import COUNT, Events, Fields
from streamer._assembly.windows import number_of
from streamer._sources.base import Delivery

MAX_EMPTY = 1440  # windows in a row, after which a key is forgotten
_RECENT = 5  # events that give a key's time
_MAX_OPEN = 8  # windows of a key
_GRACE, _IDLE_GRACE = 0.5, 2.0  # windows for which late events are awaited
_FAR = 64  # windows by which a key's clock goes back, if it had been wrong
_CUT, _BUSY = 0.1, 20  # a window of so many events that lacks this share of its time has no count


class _Key(msgspec.Struct):
    key: Key
    next: int  # the first window that is not closed
    filled: int  # and the one after the last closed one that had events
    marked: float  # its time when the keys were last compared
    origin: str = ""  # of its last event
    recent: list[float] = []
    idle: float = 0.0  # seconds that the feed has moved on since its last event
    active: bool = True  # since the keys were last compared
    open: dict[int, Events] = {}

    @property
    def time(self) -> float:
        return median_low(self.recent)


class _State(msgspec.Struct):
    first: float | None = None  # the time of the first event
    events: int = 0  # since the keys were last compared


class EventWindows:
    """A `Stage`. `options` are the user's, which name the events' fields."""

    def __init__(self, width: float, options: Options, clock: Callable[[], float]) -> None:
        self.forced = 0
        self._width, self._options, self._clock = width, options, clock
        self._placer, self._fields, self._state = Placer(options), Fields(), _State()
        self._keys: dict[Key, _Key] = {}  # the longest idle first
        self._arrived = clock()  # the last event

    @property
    def pending(self) -> int:
        return sum(len(it.open) for it in list(self._keys.values()))

    def add(self, delivery: Delivery, out: Output) -> None:
        for key, seconds, values, row in self._placer.placed(delivery, out):
            it = self._arrive(key, seconds, row.origin, out)
            number = max(number_of(seconds, self._width), it.next)
            if number not in it.open and len(it.open) >= _MAX_OPEN:
                number = min(it.open, key=lambda other: abs(other - number))
            if number not in it.open:
                it.open[number] = Events(row.origin)
            self._fields.add(it.open[number], values, self._options)
            self._close(it, (now := it.time) - _GRACE * self._width, out)
            self._state.events += 1
            if abs(now - it.marked) >= self._width and self._state.events >= len(self._keys):
                self._compare_keys(out)
        self._arrived = self._clock() if delivery.table.size else self._arrived

    def wait(self, calm: float, out: Output) -> None:
        quiet = min(self._clock() - self._arrived, calm)
        for it in list(self._keys.values()):
            self._close_idle(it, it.idle + quiet, out)

    def finish(self, out: Output) -> None:
        self._placer.dates.require_settled()
        for it in self._keys.values():
            for number in sorted(it.open):
                if number < it.next + MAX_EMPTY:
                    self._close(it, number * self._width, out)
                self._give(it, number, out, end=max(it.recent))

    def left_out(self) -> dict[str, str]:
        return self._fields.left_out()

    def learned(self) -> Any:
        return msgspec.to_builtins(Fields(self._fields.roles, shared=self._fields.shared))

    def export(self) -> Any:
        own = {"keys": [*self._keys.values()], "state": self._state, "fields": self._fields}
        return self._placer.export() | msgspec.to_builtins(own, str_keys=True)

    def restore(self, learned: Any, state: Any) -> None:
        self._fields = msgspec.convert(state["fields"] if state else learned or {}, Fields)
        if state:
            self._placer.restore(state)
            self._state = msgspec.convert(state["state"], _State)
            keys = msgspec.convert(state["keys"], list[_Key], str_keys=True)
            self._keys = {it.key: it for it in keys}

    def _arrive(self, key: Key, seconds: float, origin: str, out: Output) -> _Key:
        number = number_of(seconds, self._width)
        it = self._keys[key] = self._keys.pop(key, _Key(key, number, number, seconds))
        if self._state.first is None:
            self._state.first = seconds
        it.recent = [*it.recent[1 - _RECENT :], seconds]
        it.marked, it.idle, it.active, it.origin = it.marked + it.idle, 0.0, True, origin
        if it.filled <= number < it.next:  # those windows were not empty, only delayed
            it.next = number
        elif (own := number_of(it.time, self._width)) < it.filled - _FAR:
            it.next = it.filled = own
        if len(self._keys) > self._options.max_keys:
            self.forced += 1
            self._forget(next(iter(self._keys.values())), out)
        return it

    def _compare_keys(self, out: Output) -> None:
        """Move the idle keys on by as much as most of the others have moved."""
        keys = list(self._keys.values())
        moved = max(median_low(it.time - it.marked for it in keys if it.active), 0.0)
        for it in keys:
            if it.active:
                it.marked, it.active = it.time, False
            else:
                it.idle += moved
                self._close_idle(it, it.idle, out)
        self._state.events = 0

    def _close_idle(self, it: _Key, idle: float, out: Output) -> None:
        last = min(it.recent[-1], it.time + _FAR * self._width)
        self._close(it, last + idle - _IDLE_GRACE * self._width, out)
        if idle > MAX_EMPTY * self._width:
            self._forget(it, out)

    def _forget(self, it: _Key, out: Output) -> None:
        for number in sorted(self._keys.pop(it.key).open):
            self._give(it, number, out)

    def _close(self, it: _Key, seconds: float, out: Output) -> None:
        """Give the windows that have ended by then."""
        end = number_of(seconds, self._width)
        while it.next < end:
            if it.next in it.open or it.next < it.filled + MAX_EMPTY:
                self._give(it, it.next, out)
            else:
                it.next = min([end, *(number for number in it.open if number > it.next)])

    def _give(self, it: _Key, number: int, out: Output, end: float | None = None) -> None:
        """`end` is the time at which the input ended."""
        start, events = number * self._width, it.open.pop(number, None)
        it.next, it.filled = number + 1, number + 1 if events else it.filled
        events = events or Events(f"{it.origin}@{number}")
        values = self._fields.summary(events, self._options)
        late = (self._state.first or start) - start
        early = 0.0 if end is None else start + self._width - end
        if events.count >= _BUSY and _CUT * self._width < max(late, early) < self._width:
            del values[COUNT]
        record: dict[str, object] = dict(zip(self._options.key, it.key, strict=True))
        out.add(record | {str(self._options.time): start} | values, events.origin)
