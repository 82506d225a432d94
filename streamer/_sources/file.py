"""A file or standard input as a source."""

import logging
import os
import time
from collections.abc import Collection, Generator

from anydensity._api.base import InputError
from anydensity._api.data import Table
from streamer._config.settings import Settings
from streamer._files import following, stream
from streamer._sources.base import Delivery, Position, Status

MAX_DELIVERY_ROWS = 8192
_FIRST_LINES = "first lines"

log = logging.getLogger(__name__)


class FileSource:
    """The records of `path`, or of standard input for "-". See `read_rows` for the options.

    A file goes on from a saved position by skipping that many rows. A pipe does not send its
    rows again, so there only the numbering goes on. The position counts a CSV file's empty rows,
    which are not delivered and have no number. `delivered` is the latest delivery's table.

    With `follow`, a plain file is `live`: it is read as it grows, and so is each that takes its
    place. The position then also has the count of records `before` the present one.
    """

    def __init__(
        self,
        path: str,
        as_text: Collection[str] = (),
        required: Collection[str] = (),
        settings: Settings | None = None,
        follow: bool = False,
    ) -> None:
        from streamer._files import delimited, reading  # load pyarrow, which others do without

        self._path, self._reading, self._records = path, reading, delimited.without_empty_rows
        self._arguments = as_text, required, settings
        try:
            self._regular = stream.is_regular(path) or os.path.isdir(path)
            self._digest = following.digest(following.start_of(path)) if self._regular else None
            self.live = follow and following.can_follow(path)
        except (OSError, InputError) as error:
            raise reading.unreadable(path, error) from None
        self._earlier: list[str] = []  # rotated files that are still to be read
        self._tail: following.Tail | None = None
        self._tables: Generator[Table | None, None, None] | None = None
        self._table = self.delivered = Table(0, {})
        self._used = 0  # rows of `_table` that are delivered or skipped
        self._row = self._before = 0
        self._number = 0  # of the next record
        self._skip = 0
        self._ended = self._lost = False

    def identity(self) -> dict[str, str]:
        if self._tail and self._tail.start and not self._skip:
            self._digest = following.digest(self._tail.start)
        if self._digest is None:
            return {"file": "-"}
        return {"file": os.path.realpath(self._path), _FIRST_LINES: self._digest}

    def find_again(self, saved: dict[str, str]) -> None:
        """Before `seek`: the followed file of this identity may have been rotated since."""
        if self.live and saved.get("file") == os.path.realpath(self._path):
            self._digest = saved[_FIRST_LINES]
            found = following.since(self._path, self._digest)
            self._earlier, self._lost = found or [], found is None

    def seek(self, position: Position) -> None:
        self._row, self._before = position.get("row", 0), position.get("before", 0)
        if self._lost:
            log.warning("%s is another file now; anything unread in the last is lost", self._path)
            self._row, self._before = 0, self._before + self._row
        self._skip = self._row if self._regular else 0
        self._number = self._before + self._row - self._skip

    def read(self, timeout: float) -> Delivery | None:
        deadline = time.monotonic() + timeout
        if self._ended:
            time.sleep(timeout)
        while not self._ended and self._used == self._table.size:
            self._advance()
            if self._used == self._table.size and time.monotonic() >= deadline:
                break
        if self._used == self._table.size:
            return None
        table = self._table.slice(self._used, self._used + MAX_DELIVERY_ROWS)
        self._used += table.size
        self._row += table.size
        self.delivered, first = self._records(table), self._number
        self._number += self.delivered.size
        return Delivery(self.delivered, self.position, lambda row: f"row/{first + row}")

    @property
    def position(self) -> Position:
        """After the last delivery, in the file that `identity` names."""
        return {"row": self._row} | ({"before": self._before} if self._before else {})

    def at_end(self) -> bool:
        """A followed file is at its end while it is all read, and has not been seen to grow."""
        growing = self._before or (self._tail and self._tail.grown)
        return self._is_read() and not growing

    def checkpointed(self, position: Position) -> None:
        """There are no offsets to commit."""

    def status(self) -> Status:
        return Status(unread=not self._is_read())

    def close(self) -> None:
        if self._tables:
            self._tables.close()

    def _is_read(self) -> bool:
        quiet = self._tail is not None and self._tail.quiet
        return self._ended or (quiet and self._used == self._table.size)

    def _advance(self) -> None:
        self._tables = self._tables or self._open()
        try:
            table = next(self._tables)
        except StopIteration:
            self._end_of_file()
            return
        if table is not None:
            self._table, self._used = table, min(self._skip, table.size)
            self._skip -= self._used
            if self._used:
                self._number += self._records(table.slice(0, self._used)).size
        elif self._skip and self._tail and self._tail.quiet and self._table.size:
            log.warning("%s is shorter than it was; reading it from its start", self._path)
            self.close()
            self._tail = None
            self._number += self._skip
            self._end_of_file()

    def _open(self) -> Generator[Table | None, None, None]:
        if self._earlier:
            self._digest = following.digest(following.start_of(path := self._earlier.pop(0)))
            return self._reading.read_rows(path, *self._arguments, empty=True)
        self._tail = following.Tail(self._path) if self.live else None
        return self._reading.read_rows(self._path, *self._arguments, tail=self._tail)

    def _end_of_file(self) -> None:
        if not self.live:
            self._ended = True
            if self._skip:
                name, rows = self._reading.label(self._path), self._row - self._skip
                raise InputError(
                    f"{name} has {rows} rows, but the saved state has read {self._row}; "
                    "restore the file, or use another state folder"
                )
            return
        if self._tail:
            known = following.digest(self._tail.start)
            self._earlier = ((self._tail.start and following.since(self._path, known)) or [])[1:]
            log.info("%s was rotated or truncated; reading the new one", self._path)
        self._tables, self._tail, self._digest = None, None, following.digest(b"")
        self._row, self._skip, self._before = 0, 0, self._number
