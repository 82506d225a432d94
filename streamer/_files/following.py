"""A file that grows, and is rotated: renamed, or copied and then truncated."""

import hashlib
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from anydensity._api.base import InputError
from streamer._files import stream

_ROTATED = r"[-._][\d._-]*\d(?:\.gz)?"  # after the file's name, as in app.log.1 or app.log-20260101
_HEAD = 2**16  # bytes by which a file is known
_TAIL = 256  # of those last read, which show that the file is still the same
_SETTLE_SECONDS = 1.0  # for a writer to leave the renamed file


def digest(start: bytes, lines: int = 2) -> str:
    """Of a file's first lines: it may grow, but not become another."""
    return hashlib.sha256(b"\n".join(start[:_HEAD].splitlines()[:lines])).hexdigest()[:16]


def start_of(path: str) -> bytes:
    return next(filter(None, stream.unzipped(stream.raw_pieces(path))), b"")[:_HEAD]


def can_follow(path: str) -> bool:
    if not stream.is_regular(path):
        return False
    with open(path, "rb") as file:
        return not file.read(4).startswith((b"\x1f\x8b", b"PAR1"))


def rotated(path: str) -> list[str]:
    """The earlier files of this name, oldest first."""
    place, found = Path(path), []
    with suppress(OSError):
        for it in place.parent.iterdir():
            if re.fullmatch(re.escape(place.name) + _ROTATED, it.name):
                with suppress(OSError):
                    numbers = [-int(number) for number in re.findall(r"\d+", it.name)]
                    found.append((it.stat().st_mtime_ns, numbers, str(it)))
    return [name for *_, name in sorted(found)]


def since(path: str, known: str) -> list[str] | None:
    """The rotated files from the one with this digest on; none if it is still the file itself.

    None if it is gone. It may have had fewer lines when the digest was taken.
    """
    older = rotated(path)
    for at in range(len(older), -1, -1):
        with suppress(OSError, InputError):
            start = start_of([*older, path][at])
            if known in (digest(start, lines) for lines in (2, 1, 0)):
                return older[at:]
    return None


class Tail:
    """The pieces of the file that is now at `path`, with b"" while it is quiet.

    They end once it has been rotated. `start` has its first whole lines. `quiet` says that all
    of it has been read, and `grown` that more has come since it first was.
    """

    def __init__(self, path: str) -> None:
        self.quiet = self.grown = False
        self._path, self._head, self._tail, self._offset = path, b"", b"", 0

    @property
    def start(self) -> bytes:
        return self._head[: self._head.rfind(b"\n") + 1]

    def pieces(self) -> Iterator[bytes]:
        while not os.path.exists(self._path):
            yield self._pause()
        with open(self._path, "rb", buffering=0) as file:
            last_read = time.monotonic()
            while self._is_same(file):
                if piece := self._read(file):
                    self.grown, self.quiet = self.grown or self.quiet, False
                    last_read = time.monotonic()
                elif self._is_replaced(file) and time.monotonic() > last_read + _SETTLE_SECONDS:
                    return
                yield piece or self._pause()
        for name in reversed(rotated(self._path)):  # what it had beyond that is in its copy
            with suppress(OSError), open(name, "rb", buffering=0) as file:
                if self._is_same(file):
                    yield from iter(lambda: self._read(file), b"")
                    return

    def _read(self, file: BinaryIO) -> bytes:
        piece = os.pread(file.fileno(), stream.PIECE_BYTES, self._offset)
        if not self._head:  # a writer that does not append leaves a hole after a truncation
            hole = len(piece) - len(piece := piece.lstrip(b"\0"))
            self._offset += hole
        self._offset += len(piece)
        self._head += piece[: _HEAD - len(self._head)]
        self._tail = (self._tail + piece[-_TAIL:])[-_TAIL:]
        return piece

    def _is_same(self, file: BinaryIO) -> bool:
        return (
            os.pread(file.fileno(), len(self._tail), self._offset - len(self._tail)) == self._tail
        )

    def _is_replaced(self, file: BinaryIO) -> bool:
        """By a file that its writer has begun to use."""
        try:
            now = os.stat(self._path)
        except OSError:
            return False
        return now.st_size > 0 and not os.path.samestat(now, os.fstat(file.fileno()))

    def _pause(self) -> bytes:
        self.quiet = True
        time.sleep(stream.WAIT_SECONDS)
        return b""
