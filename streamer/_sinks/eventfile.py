"""A file of JSON Lines as the destination of the incidents' outbox."""

import fcntl
import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from pathlib import Path

import msgspec

from anydensity._api.model import sync_folder
from streamer._files.outbox import OutboxMessage, Send

_LINE_START = b'{"event":'


class EventFile:
    """Each batch is appended whole or not at all, and synced.

    The file is opened for each batch, so one that was renamed or deleted is made again.
    """

    def __init__(self, path: str) -> None:
        self._path = Path(path)

    def __str__(self) -> str:
        return str(self._path)

    @contextmanager
    def connect(self) -> Iterator[Send]:
        self._append([])
        yield self._append

    def explain(self, error: Exception) -> str:
        return getattr(error, "strerror", None) or str(error)

    def _append(self, batch: list[OutboxMessage]) -> list[OutboxMessage]:
        data = memoryview(b"".join((message.value or b"") + b"\n" for message in batch))
        with FileIO(self._path, "a+") as file:
            fcntl.flock(file, fcntl.LOCK_EX)  # another daemon's line may be half written
            _end_last_line(file)
            size = file.seek(0, os.SEEK_END)
            try:
                while data:
                    data = data[file.write(data) :]
                os.fsync(file.fileno())
                if not size:
                    sync_folder(self._path.resolve().parent)
            except OSError:
                file.truncate(size)
                raise
        return batch


def _end_last_line(file: FileIO) -> None:
    """Remove an event that a crash cut short, as it will be sent again. Other text is kept."""
    size = file.seek(0, os.SEEK_END)
    if not size or os.pread(file.fileno(), 1, size - 1) == b"\n":
        return
    with mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ) as content:
        last = content[content.rfind(b"\n") + 1 :]
    if _LINE_START.startswith(last[: len(_LINE_START)]) and not _is_json(last):
        file.truncate(size - len(last))
    else:
        file.write(b"\n")


def _is_json(text: bytes) -> bool:
    try:
        msgspec.json.decode(text)
    except ValueError:
        return False
    return True
