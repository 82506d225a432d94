"""Sends messages to a topic or a file, in order and at least once, from a thread of its own."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from itertools import islice
from pathlib import Path
from typing import Any, Protocol

import msgspec

from streamer._files.appendlog import AppendLog

MAX_MEMORY_BYTES = 16 << 20
MAX_DISK_BYTES = 1 << 30
SPILL_BYTES = 1 << 20  # in memory, from which messages move to disk
RETRY_SECONDS = 1.0
_SILENCE_SECONDS = 5.0  # the longest that `flush` waits for a destination that has not failed yet
_CLOSE_SECONDS = 3.0
_BATCH_MESSAGES, _BATCH_BYTES = 1024, 4 << 20

log = logging.getLogger(__name__)


class OutboxMessage(msgspec.Struct, frozen=True):
    key: str | None
    value: bytes | None
    headers: dict[str, str] = {}

    @property
    def size(self) -> int:
        return 256 + len(self.key or "") + len(self.value or b"")


_Numbered = tuple[int, OutboxMessage]
Send = Callable[[list[OutboxMessage]], Iterable[object]]
"""Takes a batch, and gives one item as each message is safely delivered. Raises at a failure."""


class Destination(Protocol):
    """The log names it by `str`. After any failure, it is connected again."""

    def connect(self) -> AbstractContextManager[Send]: ...

    def explain(self, error: Exception) -> str: ...


class Outbox:
    """Drops nothing: whoever adds must stop reading while `make_room` gives False.

    Messages are numbered in order. The newest wait in memory and, after `open`, older ones on disk.
    `contents` is the plural by which the log calls them. One thread adds, makes room and exports.
    """

    def __init__(self, destination: Destination, contents: str) -> None:
        self.sent = 0
        self.contents, self.destination = contents, destination
        self._memory: deque[_Numbered] = deque()
        self._disk: AppendLog | None = None
        self._first = self._end = 0  # the numbers of the oldest that waits, and of the next added
        self._bytes, self._spill_at = 0, 0.0
        self._failure: str | None = None  # of the destination
        self._disk_failure: str | None = None
        self._held = False  # the log has said that reading waits
        self._damaged = 0  # the number up to which it has told of damage
        self._changed = threading.Condition()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name=contents, daemon=True)
        self._thread.start()

    @property
    def waiting(self) -> int:
        return self._end - self._first

    @property
    def problem(self) -> str | None:
        """Why sending fails, and whether that holds up reading."""
        if (failure := self._failure) and self._bytes >= MAX_MEMORY_BYTES:
            return f"{failure}; {self._hold_up()}"
        return failure

    def open(self, folder: Path) -> None:
        """Keep messages in `folder`, and send those that it holds. Comes before any `add`."""
        disk = AppendLog(folder)
        with self._changed:
            self._disk, self._first, self._end = disk, disk.start, disk.end
            self._changed.notify_all()

    def add(self, message: OutboxMessage) -> None:
        with self._changed:
            self._memory.append((self._end, message))
            self._end += 1
            self._bytes += message.size
            self._changed.notify_all()

    def make_room(self) -> bool:
        """Move a backlog to disk, and say whether more may be added. Never waits for delivery."""
        if self._bytes >= SPILL_BYTES and time.monotonic() >= self._spill_at:
            self._spill()
        if self._bytes < MAX_MEMORY_BYTES:
            self._held = self._held and self._failure is not None
            return True
        if self._failure and not self._held:
            self._held = True
            log.error("%s", self._hold_up())
        return False

    def flush(self, give_up: Callable[[], bool] = lambda: False) -> None:
        """Wait until all is delivered, sending fails, or `give_up` says so."""
        with self._changed:
            first, since = self._first, time.monotonic()
            while self.waiting and not self._failure and not give_up():
                self._changed.wait(0.1)
                if self._first != first:
                    first, since = self._first, time.monotonic()
                elif time.monotonic() - since > _SILENCE_SECONDS:
                    self._fail("it does not answer")

    def export(self) -> Any:
        """Make all that waits outlast a crash. Gives the messages that the disk would not take."""
        self.flush(give_up=self._on_disk)  # a backlog would hold up the checkpoint
        self._spill()
        with self._changed:
            return msgspec.to_builtins([message for _, message in self._memory])

    def restore(self, state: Any) -> None:
        for message in msgspec.convert(state, list[OutboxMessage]):
            self.add(message)

    def close(self) -> None:
        with self._changed:
            self._closing.set()
            self._changed.notify_all()
        self._thread.join(0 if self._failure else _CLOSE_SECONDS)

    def _on_disk(self) -> bool:
        return self.waiting > len(self._memory)

    def _hold_up(self) -> str:
        cause = f"reading waits, since {MAX_MEMORY_BYTES >> 20} MiB of {self.contents} are unsent"
        return f"{cause} and {self._disk_failure}" if self._disk_failure else cause

    def _spill(self) -> None:
        """Move what is in memory to disk. The lock is held, so nothing is counted off meanwhile."""
        with self._changed:
            if self._disk is None or not self._memory:
                return
            try:
                if self._disk.size >= MAX_DISK_BYTES:
                    raise OSError(f"it holds {MAX_DISK_BYTES >> 20} MiB")
                entries = ((1, msgspec.msgpack.encode(message)) for _, message in self._memory)
                self._disk.append(self._memory[0][0], entries)
            except OSError as error:
                cause = error.strerror or error
                self._disk_failure = f"{self._disk.folder} takes no more: {cause}"
                self._spill_at = time.monotonic() + RETRY_SECONDS
            else:
                self._memory.clear()
                self._bytes, self._disk_failure = 0, None

    def _fail(self, cause: str) -> None:
        failure = f"cannot send {self.contents} to {self.destination}: {cause}"
        with self._changed:
            if self._failure is None:
                log.warning("%s; trying again", failure)
            self._failure = failure
            self._changed.notify_all()

    def _run(self) -> None:
        while not self._closing.is_set():
            try:
                with self.destination.connect() as send:
                    if not self.waiting:  # else only a delivery proves that the fault is over
                        self._failure = None
                    while not self._closing.is_set():
                        self._deliver_oldest(send)
            except Exception as error:
                self._fail(self.destination.explain(error))
                self._closing.wait(RETRY_SECONDS)

    def _deliver_oldest(self, send: Send) -> None:
        """Wait for messages, and deliver all that are on disk, or else some of those in memory."""
        with self._changed:
            self._changed.wait_for(lambda: self.waiting or self._closing.is_set())
            disk = self._disk if self._on_disk() else None
            start, stop = self._first, self._end - len(self._memory)
            newest = list(islice(self._memory, _BATCH_MESSAGES))
        for batch in _batches(self._read(disk, start, stop) if disk else newest):
            if self._closing.is_set():
                return
            receipts = send([message for _, message in batch])
            for (number, _), _ in zip(batch, receipts, strict=True):
                self.sent, self._failure = self.sent + 1, None
                self._advance(number + 1)
            self._discard()
        if disk:
            self._advance(stop)  # past any that were damaged
            self._discard()

    def _read(self, disk: AppendLog, start: int, stop: int) -> Iterator[_Numbered]:
        for first, end, data in disk.read(start, stop):
            if data is not None:
                yield first, msgspec.msgpack.decode(data, type=OutboxMessage)
            elif end > self._damaged:
                self._damaged = end
                log.error("%s is damaged: %d %s are lost", disk.folder, end - first, self.contents)

    def _advance(self, first: int) -> None:
        with self._changed:
            self._first = first
            if self._memory and self._memory[0][0] < first:
                self._bytes -= self._memory.popleft()[1].size
            self._changed.notify_all()

    def _discard(self) -> None:
        with self._changed:
            if self._disk:
                self._disk.discard_before(self._first)


def _batches(messages: Iterable[_Numbered]) -> Iterator[list[_Numbered]]:
    batch, size = [], 0
    for numbered in messages:
        batch.append(numbered)
        size += numbered[1].size
        if len(batch) == _BATCH_MESSAGES or size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
