"""Merges partitions by event time, so that a backlog is read as it would have been live.

Rows wait until every partition with unread messages has got as far. An idle partition has none, and
so holds up nothing. Only whole messages leave, each partition's in their order. What waits is not
stored: the position stays before it.
"""

import time
from collections.abc import Collection
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from anydensity._api.data import Column, Floats, Ints, Table
from streamer._formats.points import concatenated
from streamer._kafka.survey import Part, label
from streamer._sources.kafka.reader import Messages

MAX_WAITING = 2**16  # rows, shared among the partitions. One with more is not read further
STALL_SECONDS, STALL_READS = 10.0, 20  # both, without progress, end the wait for a partition
_FAR = 4.0  # median deviations; times that are spread evenly lie within 2


@dataclass(frozen=True)
class Rows:
    """Decoded rows [n], and where each came from."""

    table: Table
    times: Floats
    parts: Ints  # places in a list of partitions
    offsets: Ints
    places: Ints  # in its message
    reads: Column  # the `Messages` that hold its message
    indices: Ints  # and its index there

    def take(self, rows: Ints) -> "Rows":
        table, *arrays = vars(self).values()
        return Rows(table.take(rows), *(it[rows] for it in arrays))

    def joined(self, later: "Rows") -> "Rows":
        tables, *arrays = zip(vars(self).values(), vars(later).values(), strict=True)
        return Rows(concatenated(tables), *map(np.concatenate, arrays))

    def message(self, row: int) -> Any:
        return self.reads[row].values[self.indices[row]]

    def origin(self, row: int) -> str:
        part = self.reads[row].parts[self.indices.item(row)]
        return f"{label(part)}/{self.offsets.item(row)}/{self.places.item(row)}"


class EventOrder:
    """`reached` is how far each partition has been read, and `stalled` those not waited for."""

    def __init__(self) -> None:
        self.reached: dict[Part, int] = {}
        self.stalled: set[Part] = set()
        self._rows: Rows | None = None
        self._codes: dict[Part, int] = {}
        self._fronts: dict[Part, float] = {}  # the latest believable time that each has given
        self._stuck: dict[Part, tuple[float, int]] = {}  # since when, and for how many reads
        self._slowest: Part | None = None

    @property
    def waiting(self) -> bool:
        return self._rows is not None

    def add(self, messages: Messages, table: Table, sources: Ints, times: Floats) -> None:
        """One read. `sources` [n] gives each row's message, and `times` [n] its event time."""
        for part, offset in messages.reached.items():
            if offset != self.reached.get(part):
                self._stuck.pop(part, None)
                self.reached[part] = offset
        if not table.size:
            return
        runs = [(part, len([*run])) for part, run in groupby(messages.parts)]
        parts = dict.fromkeys(part for part, _ in runs)
        for part in parts:
            self._codes.setdefault(part, len(self._codes))
        codes = np.repeat([self._codes[part] for part, _ in runs], [n for _, n in runs])[sources]
        times = times.copy()
        for part in parts:
            own = codes == self._codes[part]
            times[own], front = believable(times[own])
            self._fronts[part] = front if front == front else self._fronts.get(part, np.inf)
        places = np.arange(table.size) - np.searchsorted(sources, sources)
        reads = np.full(table.size, messages, object)
        rows = Rows(table, times, codes, messages.offsets[sources], places, reads, sources)
        self._rows = self._rows.joined(rows) if self._rows else rows

    def release(
        self, behind: Collection[Part], paused: Collection[Part]
    ) -> tuple[Rows | None, dict[Part, int]]:
        """The rows that may go, and the offsets that they take the position to.

        Partitions that are `behind` have unread messages, and `paused` ones will not send them.
        """
        fronts = {part: self._fronts.get(part, -np.inf) for part in self._awaited(behind, paused)}
        self._slowest = min(fronts, key=fronts.__getitem__, default=None)
        if not (rows := self._rows):
            return None, dict(self.reached)
        turns = turns_of(rows.times, rows.parts)[np.arange(len(rows.times)) - rows.places]
        due = turns <= min(fronts.values(), default=np.inf)
        going, staying = np.flatnonzero(due), np.flatnonzero(~due)
        if len(going):
            self._rows = rows.take(staying) if len(staying) else None
        codes, firsts = np.unique(rows.parts[staying], return_index=True)
        parts, offsets = list(self._codes), rows.offsets[staying[firsts]].tolist()
        reached = self.reached | dict(zip((parts[it] for it in codes), offsets, strict=True))
        order = going[np.argsort(turns[going], kind="stable")]
        return rows.take(order) if len(order) else None, reached

    def far_ahead(self) -> set[Part]:
        """The partitions that should not be read until the others have caught up."""
        if not self._rows:
            return set()
        counts = np.bincount(self._rows.parts, minlength=len(self._codes))
        most = MAX_WAITING / len(self._codes)
        return {it for it, code in self._codes.items() if counts[code] > most} - {self._slowest}

    def _awaited(self, behind: Collection[Part], paused: Collection[Part]) -> set[Part]:
        now, unread = time.monotonic(), set(behind) - self.far_ahead()
        stuck = ((part, self._stuck.get(part, (now, 0))) for part in unread)
        self._stuck = {part: (since, reads + 1) for part, (since, reads) in stuck}
        self.stalled = set(paused) | {
            part
            for part, (since, reads) in self._stuck.items()
            if now - since > STALL_SECONDS and reads > STALL_READS
        }
        return set(behind) - self.stalled


def believable(times: Floats) -> tuple[Floats, float]:
    """One partition's `times` [n] without those of a clock that is far behind, and its front."""
    known = times[~np.isnan(times)]
    if not len(known):
        return times, np.nan
    middle = np.quantile(known, 0.5, method="lower")
    reach = _FAR * np.median(np.abs(known - middle))
    near = np.abs(times - middle) <= reach
    behind = (times < middle - reach) & np.logical_or.accumulate(near)
    return np.where(behind, np.nan, times), float(times[near][-1])


def turns_of(times: Floats, parts: Ints) -> Floats:
    """When each row [n] is due: the earliest time from it on, in its partition.

    So a clock that is ahead holds up nothing that follows it.
    """
    turns, by_part = np.empty(len(times)), np.argsort(parts, kind="stable")
    for own in np.split(by_part, np.flatnonzero(np.diff(parts[by_part])) + 1):
        earliest = np.fmin.accumulate(times[own][::-1])[::-1]
        turns[own] = np.maximum.accumulate(np.where(np.isnan(earliest), -np.inf, earliest))
    return turns
