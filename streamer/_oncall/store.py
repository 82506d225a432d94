"""The incidents, each with its fields' points: `STATE/incidents.db`, or memory without a state.

It is written just before each checkpoint. After a crash it may be one checkpoint ahead, and the
events that come again then replace what it has. Its one table has each incident's number, its entry
as JSON, and its points as MessagePack: little-endian float64 by field.
"""

import logging
import sqlite3
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from anydensity._api.data import Floats
from anydensity._api.model import open_private
from streamer._oncall.recent import COLUMNS

FILE = "incidents.db"
MAX_RESOLVED, MAX_BYTES = 10_000, 128 << 20  # beyond either, the oldest resolved ones go

log = logging.getLogger(__name__)

Points = dict[str, Floats]


class Entry(msgspec.Struct):
    """An incident. `first` and `last` are its opening and its latest event."""

    first: dict[str, Any]
    last: dict[str, Any]
    received: float  # by the wall clock
    ended: float | None = None  # likewise
    announced: bool = False  # False for one that began and ended in a source's history
    span: list[float | None] = []  # its start, opening and end, among its points' times
    size: int = 0  # bytes of its points

    @property
    def number(self) -> int:
        return int(self.first["incident"])

    @property
    def is_open(self) -> bool:
        return self.ended is None


class Store:
    """`entries` are by number, in the order of their opening. The caller holds a lock."""

    def __init__(self, folder: Path | None = None) -> None:
        self.entries: dict[int, Entry] = {}
        self.problem: str | None = None
        self.path = folder / FILE if folder else None
        self._unsaved: dict[int, Points | None] = {}
        self._gone: set[int] = set()
        try:
            self._open()
        except (sqlite3.DatabaseError, msgspec.DecodeError) as error:
            if not self.path or isinstance(error, sqlite3.OperationalError):
                raise OSError(f"cannot open {self.path}: {error}") from None
            log.error("%s is damaged (%s); its incidents are lost", self.path, error)
            self.path.replace(self.path.with_suffix(".damaged"))
            self._open()

    def put(self, entry: Entry, points: Points | None = None) -> None:
        """Without `points`, it keeps those that it has."""
        self.entries[entry.number] = entry
        self._gone.discard(entry.number)
        if points is None:
            self._unsaved.setdefault(entry.number, None)
        else:
            self._unsaved[entry.number] = points
            entry.size = sum(it.nbytes for it in points.values())

    def points(self, number: int) -> Points:
        if (unsaved := self._unsaved.get(number)) is not None:
            return unsaved
        row = self._db.execute("SELECT points FROM incidents WHERE number = ?", [number]).fetchone()
        stored = msgspec.msgpack.decode(row[0], type=dict[str, bytes]) if row and row[0] else {}
        return {
            name: np.frombuffer(it, "<f8").reshape(-1, len(COLUMNS)) for name, it in stored.items()
        }

    def take(self, number: int) -> Points:
        """Forget an incident that was never saved, and give its points."""
        points = self.points(number)
        self.entries.pop(number, None)
        self._unsaved.pop(number, None)
        return points

    def save(self) -> None:
        """What a full disk refuses stays in memory, for the next time."""
        if not (self._unsaved or self._gone):
            return
        self._trim()
        rows = (
            (
                number,
                self.entries[number].received,
                msgspec.json.encode(self.entries[number]),
                _packed(it),
            )
            for number, it in self._unsaved.items()
        )
        try:
            with self._db:
                self._db.executemany("DELETE FROM incidents WHERE number = ?", zip(self._gone))
                self._db.executemany(
                    "INSERT INTO incidents VALUES (?, ?, ?, ?) ON CONFLICT (number) DO UPDATE SET"
                    " received = excluded.received, entry = excluded.entry,"
                    " points = coalesce(excluded.points, points)",
                    rows,
                )
        except sqlite3.DatabaseError as error:
            if not self.problem:
                log.error("cannot write %s: %s; it will be tried again", self.path, error)
            self.problem = f"cannot write {self.path}: {error}"
        else:
            self._unsaved, self._gone, self.problem = {}, set(), None

    def close(self) -> None:
        self._db.close()

    def _open(self) -> None:
        if self.path:
            open_private(self.path, "ab").close()
        self._db = sqlite3.connect(self.path or ":memory:", check_same_thread=False)
        self._db.execute(
            "CREATE TABLE IF NOT EXISTS incidents"
            " (number INTEGER PRIMARY KEY, received REAL, entry BLOB, points BLOB)"
        )
        rows = self._db.execute("SELECT number, entry FROM incidents ORDER BY received, number")
        self.entries = {number: msgspec.json.decode(entry, type=Entry) for number, entry in rows}

    def _trim(self) -> None:
        resolved = [it for it in self.entries.values() if not it.is_open]
        count, size = len(resolved), sum(it.size for it in resolved)
        for entry in resolved:
            if count <= MAX_RESOLVED and size <= MAX_BYTES:
                break
            count, size = count - 1, size - entry.size
            del self.entries[entry.number]
            self._unsaved.pop(entry.number, None)
            self._gone.add(entry.number)


def _packed(points: Points | None) -> bytes | None:
    if points is None:
        return None
    return msgspec.msgpack.encode({name: it.astype("<f8").tobytes() for name, it in points.items()})
