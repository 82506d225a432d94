"""Keeps each incident with the values and bands of its fields, from before it began to its end."""

import threading
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from anydensity._api.base import Options
from anydensity._api.data import Floats, Ints, key_of
from anydensity._api.model import Event, Scores, Trace
from streamer._oncall.recent import RecentRecords, as_series, points_of
from streamer._oncall.store import Entry, Points, Store

MAX_FIELDS = 6  # of an incident, that get points
MAX_POINTS = 720  # of each. Beyond that, the less strange of each two goes
MAX_FOLLOWED = 1000  # open incidents that get points
_BEFORE = 480  # points from before its start

Body = dict[str, Any]


@dataclass
class _Followed:
    entry: Entry
    points: Points = field(default_factory=dict)


class IncidentLog:
    """The engine's thread calls `add`, `announce` and `save`. Any thread may read, under `lock`."""

    def __init__(self, store: Store, clock: Callable[[], float] = time.time) -> None:
        self.lock, self.recent, self._clock = threading.RLock(), RecentRecords(), clock
        self.use(store)

    def use(self, store: Store) -> None:
        with self.lock:
            self.store = store
            self.open = {number: it for number, it in store.entries.items() if it.is_open}
            self._followed: dict[str, _Followed] | None = None  # by key, once the options are known

    def add(self, scores: Scores, bodies: list[Body], options: Options, first: int) -> None:
        """A table's `scores`, whose events have these `bodies`. It began at record `first`."""
        now, events = self._clock(), list(zip(scores.events, bodies, strict=True))
        with self.lock:
            self._resume(options)
            traces = [it for it in scores.traces if len(it.rows)]
            for trace in traces:
                times = trace.times if options.time else (first + trace.rows).astype(float)
                due = [it for it in events if trace is traces[-1] or it[0].row <= trace.rows[-1]]
                events = events[len(due) :]
                self._follow(_Part(trace, times, first), due, options)
                self.recent.add(trace, times, scores.surprise[trace.rows], now)
            for _, body in events:
                self.note(body)

    def note(self, body: Body) -> Entry | None:
        """An event, without points. One that is known already changes nothing."""
        number, now = body["incident"], self._clock()
        with self.lock:
            entry = self.store.entries.get(number)
            if entry is None or (body["event"] == "opened" and body["id"] != entry.first["id"]):
                if body["event"] == "resolved":
                    return None
                span = [body["since"], body["time"], None]
                self.store.entries.pop(number, None)  # a crash may have freed its number
                self.store.put(entry := Entry(body, body, now, span=span), {})
            entry.last = body
            entry.ended = (entry.ended or now) if body["event"] == "resolved" else None
            if entry.is_open:
                self.open[number] = entry
            elif self.open.pop(number, None):
                entry.span[2] = body["time"]
                self._unfollow(entry)
            self.store.put(entry)
            return entry

    def announce(self, number: int) -> None:
        with self.lock:
            if entry := self.store.entries.get(number):
                entry.announced = True
                self.store.put(entry)

    def save(self, keys: Collection[str]) -> None:
        """`keys` are those that the model still has."""
        with self.lock:
            self.store.save()
            self.recent.keep_only(keys)

    def series(self, number: int) -> list[dict[str, object]]:
        with self.lock:
            return [as_series(name, it) for name, it in self.store.points(number).items()]

    def _resume(self, options: Options) -> None:
        if self._followed is None:
            entries = list(self.open.values())[:MAX_FOLLOWED]
            self._followed = {
                key_of(it.first["key"] or {}, options): _Followed(it, self.store.points(it.number))
                for it in entries
            }

    def _unfollow(self, entry: Entry) -> None:
        for key, it in list((self._followed or {}).items()):
            if it.entry is entry and self._followed:
                del self._followed[key]
                times = [points[-1, 0] for points in it.points.values() if len(points)]
                entry.span[2] = entry.span[2] or max(map(float, times), default=None)

    def _follow(self, part: "_Part", events: list[tuple[Event, Body]], options: Options) -> None:
        """Take the `events` of one trace in order, and then its other rows."""
        assert self._followed is not None
        for event, body in events:
            key = key_of(event.key or {}, options)
            if followed := self._followed.get(key):
                self._extend(followed, key, part, event.row)
            if not (entry := self.note(body)):
                continue
            at = event.time if options.time else float(part.first + event.row)
            if body["event"] == "opened":
                entry.span[:2] = event.since or at, at
            if not entry.is_open:
                entry.span[2] = at
            elif key in self._followed or len(self._followed) < MAX_FOLLOWED:
                if key not in self._followed or self._followed[key].entry is not entry:
                    self._followed[key] = _Followed(entry)
                self._begin(self._followed[key], key, part, event)
        for key in self._followed.keys() & part.places if self._followed else ():
            self._extend(self._followed[key], key, part, part.trace.rows[-1])

    def _begin(self, followed: _Followed, key: str, part: "_Part", event: Event) -> None:
        """Give points to the fields that an event blames. A silent key's first few get them."""
        names = [it["name"] for it in event.fields] or part.trace.names[:3]
        for name in names:
            room = len(followed.points) < MAX_FIELDS
            if room and name in part.trace.names and name not in followed.points:
                points = np.vstack(
                    [self.recent.points(key, name), part.points(key, name, event.row)]
                )
                start = int((points[:, 0] < (followed.entry.span[0] or np.inf)).sum())
                followed.points[name] = _thinned(points[max(start - _BEFORE, 0) :])
        part.taken[key] = event.row
        self.store.put(followed.entry, followed.points)

    def _extend(self, followed: _Followed, key: str, part: "_Part", last: int) -> None:
        for name, points in followed.points.items():
            if name in part.trace.names:
                more = part.points(key, name, last, part.taken.get(key, -1))
                more = more[~np.isin(more[:, 0], points[-len(more) - 64 :, 0])]  # after a crash
                followed.points[name] = _thinned(np.vstack([points, more]))
        part.taken[key] = last
        self.store.put(followed.entry, followed.points)


class _Part:
    """A trace by key. `taken` has the last row of each that its incident has."""

    def __init__(self, trace: Trace, times: Floats, first: int) -> None:
        self.trace, self.first, self._times = trace, first, times
        self.taken: dict[str, int] = {}

    @cached_property
    def places(self) -> Mapping[str, Ints | list[int]]:
        """Of each key's records, rising. Keys have lists, as few of them are ever asked for."""
        if not self.trace.keys:
            return {"": np.arange(len(self._times))}
        found: dict[str, list[int]] = {}
        for place, key in enumerate(self.trace.keys):
            found.setdefault(key, []).append(place)
        return found

    def points(self, key: str, name: str, last: int, after: int = -1) -> Floats:
        """Of its rows that come `after` one, up to the `last`."""
        trace, j = self.trace, self.trace.names.index(name)
        places = np.asarray(self.places.get(key, []), np.int64)
        start, stop = places.searchsorted(trace.rows.searchsorted([after, last], "right"))
        places = places[start:stop]
        return points_of(self._times[places], trace.values[places, j], trace.bands[places, j])


def _thinned(points: Floats) -> Floats:
    """At most `MAX_POINTS`. The closest pairs lose their less strange point, so time stays even."""
    while len(points) > MAX_POINTS:
        pairs = np.arange(1, len(points) - 2, 2)
        gaps = points[pairs + 2, 0] - points[pairs - 1, 0]
        pairs = pairs[gaps <= np.median(gaps)]
        away = np.abs(points[:, 1] - points[:, 3])
        points = np.delete(points, pairs + (away[pairs + 1] < away[pairs]), axis=0)
    return points
