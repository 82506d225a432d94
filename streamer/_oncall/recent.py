"""Each key's latest records, with what was expected of them. It is bounded, and is not stored."""

from collections.abc import Collection, Sequence

import numpy as np

from anydensity._api.data import Floats, Ints
from anydensity._api.model import Trace

MAX_CELLS = 2**22  # values of all keys, of 32 bytes each
LONGEST, SHORTEST = 1440, 8  # records of one key
COLUMNS = "times", "values", "low", "median", "high"
"""Of a field's *points* [n, 5]. Without event times, a time is the record's number in the feed."""


class RecentRecords:
    """A ring for each key. All are as long as `MAX_CELLS` allows."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._slots: dict[str, int] = {}
        self._cells = np.empty((0, LONGEST, 0, 4))  # a value and its band
        self._times = np.empty((0, LONGEST))
        self._counts = np.empty(0, np.int64)
        self._latest = np.empty((0, 2))  # the surprise, and the wall clock's time

    def add(self, trace: Trace, times: Floats, surprises: Floats, now: float) -> None:
        """`times` and `surprises` have an entry for each of its records."""
        keys = trace.keys or [""]
        if fresh := [key for key in dict.fromkeys(keys) if key not in self._slots]:
            self._slots |= {key: slot for slot, key in enumerate(fresh, len(self._slots))}
        if len(self._slots) > len(self._counts) or trace.names != self.names:
            self._lay_out(trace.names, np.arange(len(self._counts)))
        slots = np.fromiter(map(self._slots.__getitem__, keys), np.int64, len(keys))
        slots = np.broadcast_to(slots, len(times))
        order = np.argsort(slots, kind="stable")
        present, starts, counts = np.unique(slots[order], return_index=True, return_counts=True)
        behind = np.repeat(starts + counts, counts) - np.arange(len(order))  # 1 for a key's last
        rows, length = order[behind <= self._times.shape[1]], self._times.shape[1]
        self._counts[present] += counts
        at = slots[rows], (self._counts[slots[rows]] - behind[behind <= length]) % length
        self._cells[at] = np.concatenate([trace.values[rows, :, None], trace.bands[rows]], axis=2)
        self._times[at] = times[rows]
        self._latest[present, 0], self._latest[present, 1] = surprises[order[behind == 1]], now

    def points(self, key: str, name: str) -> Floats:
        """A field's [n, 5], oldest first, for the records that held it."""
        if key not in self._slots or name not in self.names:
            return np.empty((0, len(COLUMNS)))
        slot, places = self._slots[key], self._places(self._slots[key], self._times.shape[1])
        cells = self._cells[slot, places, self.names.index(name)]
        return points_of(self._times[slot, places], cells[:, 0], cells[:, 1:])

    def last(self, key: str) -> Floats:
        """Each field's value and band [d, 4] in the key's last record; [0, 4] if it has none."""
        if key not in self._slots:
            return np.empty((0, 4))
        slot = self._slots[key]
        return np.array(self._cells[slot, (self._counts[slot] - 1) % self._times.shape[1]])

    def latest(self, keys: Sequence[str]) -> Floats:
        """For each, its last surprise and when that came by the wall clock [n, 2]; else NaN."""
        slots = [self._slots.get(key, -1) for key in keys]
        return np.vstack([self._latest, [np.nan, np.nan]])[slots]

    def keep_only(self, keys: Collection[str]) -> None:
        """Once a good part of the rings are those of other keys, drop those."""
        if len(self._slots) > len(keys) * 5 // 4 + 16:
            kept = {key: slot for key, slot in self._slots.items() if key in keys}
            self._slots = {key: slot for slot, key in enumerate(kept)}
            self._lay_out(self.names, np.array([*kept.values()], np.int64))

    def _places(self, slot: int, most: int) -> Ints:
        count, length = self._counts[slot], self._times.shape[1]
        return np.arange(max(count - min(length, most), 0), count) % length

    def _lay_out(self, names: list[str], kept: Ints) -> None:
        """With these fields, and room for more keys. The `kept` slots become the first."""
        room = max(len(self._slots) * 3 // 2, len(kept))
        length = int(np.clip(MAX_CELLS // max(room * len(names), 1), SHORTEST, LONGEST))
        cells, times = np.empty((room, length, len(names), 4)), np.zeros((room, length))
        counts, latest = np.zeros(room, np.int64), np.full((room, 2), np.nan)
        new = [place for place, name in enumerate(names) if name in self.names]
        old = [self.names.index(names[place]) for place in new]
        for to, slot in enumerate(kept.tolist()):
            counts[to] = count = len(places := self._places(slot, length))
            cells[to, :count] = np.nan  # the rest takes no memory until it is written
            cells[to][:count, new] = self._cells[slot, places][:, old]
            times[to, :count], latest[to] = self._times[slot, places], self._latest[slot]
        self.names, self._cells, self._times = list(names), cells, times
        self._counts, self._latest = counts, latest


def points_of(times: Floats, values: Floats, bands: Floats) -> Floats:
    """From [n], [n] and [n, 3], for the records that have a time and a value."""
    points, missing = np.column_stack([times, values, bands]), np.isnan(times) | np.isnan(values)
    return points[~missing] if missing.any() else points


def as_series(name: str, points: Floats) -> dict[str, object]:
    """As JSON data, with a list for each column."""
    return {"name": name} | dict(zip(COLUMNS, points.T.tolist(), strict=True))
