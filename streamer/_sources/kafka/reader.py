"""One consumer, from given offsets until anything but a batch goes wrong. It is then replaced."""

import time
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import compress, groupby
from typing import Any, NamedTuple

import numpy as np
from kafka import TopicPartition
from kafka.errors import CorruptRecordError

from anydensity._api.data import WARM_UP, Ints, Table
from streamer._formats.messages import Decoder
from streamer._formats.packed import Packed
from streamer._kafka import batches, clients, pieces, withheld
from streamer._kafka.address import Address
from streamer._kafka.batches import BadRecords, Batch, Damaged, OldBatch
from streamer._kafka.survey import Part, short_id

MAX_MESSAGES = 16384
MAX_BYTES = 4 << 20
RETRY_SECONDS = 10.0  # between tries of a damaged batch, which another replica may hold whole
_STEP = 256  # records in a stock poll, whose size compression hides until they are read
_BUSY = 256 << 10  # bytes in a fetch that suggest a backlog
_SPLIT = 1024  # records from which a read is split by the kernel, which a quiet feed never loads


class Recreated(Exception):
    """The consumer has met a topic of the same name and another id."""


@dataclass
class Messages:
    """Values in the order read, where each came from, and the next offset where that moved."""

    values: Sequence[bytes | None] = ()
    parts: list[Part] = field(default_factory=list)
    offsets: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    reached: dict[Part, int] = field(default_factory=dict)
    ahead: Future[tuple[Table, Sequence[int]]] | None = None
    paused: dict[Part, Damaged] = field(default_factory=dict)
    skipped: list[tuple[Part, range]] = field(default_factory=list)

    def decoded(self, decode: Decoder) -> tuple[Table, Sequence[int]]:
        """What `decode` gives or raises. The first call may find that done already."""
        ahead, self.ahead = self.ahead, None
        if ahead:
            return ahead.result()
        return decode(self.values) if self.values else (Table(0, {}), [])

    def cut(self, start: int, stop: int | None) -> "Messages":
        return Messages(self.values[start:stop], self.parts[start:stop], self.offsets[start:stop])


class _Taken(NamedTuple):
    parts: list[Part]
    items: list[Any]
    bodies: list[memoryview]  # where the items are batches


class _Expanding(NamedTuple):
    batch: Batch | OldBatch
    rest: Iterator[list[Any]]


class Reader:
    """Holds one fetch, one on its way, and at most one read that has not been asked for.

    A damaged batch pauses its partition, unless its place is in `skips`. The reader adds to those
    as it steps through a batch whose end it cannot see.
    """

    def __init__(
        self,
        address: Address,
        offsets: dict[Part, int],
        topic_ids: dict[str, int],
        skips: set[tuple[Part, int]] | None = None,
    ) -> None:
        self._topic_ids, self._skips = topic_ids, skips or set()
        self._retry_at: dict[Part, float] = {}
        self._events = Messages()  # pauses and skips since the last read
        self._consumer = clients.consumer(address)
        self._consumer.assign([TopicPartition(*part) for part in offsets])
        for part, offset in offsets.items():
            self._consumer.seek(TopicPartition(*part), offset)
        self._step = 2**31 if batches.deliver_whole(self._consumer, self._skips) else _STEP
        self._next = dict(offsets)
        self._polled: deque[tuple[Part, deque[Any]]] = deque()  # batches, or single records
        self._parked: deque[tuple[Part, deque[Any]]] = deque()  # those of partitions held back
        self._held_back = self._to_hold_back = frozenset[Part]()
        self._rest = Messages()  # of a batch that is larger than a read
        self._limit = WARM_UP  # reads start here and double, so that the first answer comes soon
        self._busy = False
        self._thread = ThreadPoolExecutor(1, "ahead")
        self._ahead: Future[Messages] | None = None

    def read(self, timeout: float) -> Messages:
        """A bounded number of committed messages. After an error, this reader is of no use."""
        ahead, self._ahead = self._ahead, None
        return ahead.result() if ahead else self._read(timeout)

    def hold_back(self, parts: Collection[Part]) -> None:
        """From the next read that begins, read all partitions but these."""
        self._to_hold_back = frozenset(parts)

    def look_ahead(self, decode: Decoder, timeout: float) -> None:
        """If more seems to wait, fetch and decode the next read on another thread.

        Until that read, nothing else may use `decode`, or ask for a position.
        """

        def prepare() -> Messages:
            messages = self._read(timeout)
            done: Future[tuple[Table, Sequence[int]]] = Future()
            try:
                done.set_result(messages.decoded(decode))
            except Exception as error:
                done.set_exception(error)
            messages.ahead = done
            return messages

        if not self._ahead and self._limit > _SPLIT and (self._busy or self._polled):
            self._ahead = self._thread.submit(prepare)

    def position(self, part: Part) -> int:
        """The next offset, past the markers and aborted or compacted records that were skipped."""
        self._check_id(part[0])
        fetched = (it for it, _ in (*self._polled, *self._parked))
        if part not in self._rest.parts[:1] and part not in fetched:
            self._next[part] = int(self._consumer.position(TopicPartition(*part), timeout_ms=0))
        return self._next[part]

    def close(self) -> None:
        self._thread.shutdown()
        self._consumer.close(autocommit=False, timeout_ms=0)

    def _read(self, timeout: float) -> Messages:
        limit = min(self._limit, MAX_MESSAGES)
        self._pause_and_resume()
        whole = self._rest if self._rest.values else self._unpack(self._gather(limit, timeout))
        messages, self._rest = whole.cut(0, limit), Messages()
        if len(whole.values) > limit:
            self._rest = whole.cut(limit, None)
        if messages.values:
            self._limit = 2 * limit
        events, self._events = self._events, Messages()
        messages.paused, messages.skipped = events.paused, events.skipped
        messages.reached, rows = events.reached, 0
        for part, run in groupby(messages.parts):
            rows += len(list(run))
            messages.reached[part] = int(messages.offsets[rows - 1]) + 1
        self._next |= messages.reached
        return messages

    def _pause_and_resume(self) -> None:
        due = {part for part, at in self._retry_at.items() if at <= time.monotonic()}
        before, self._held_back = self._held_back, self._to_hold_back
        if not due and before == self._held_back:
            return
        self._retry_at = {part: at for part, at in self._retry_at.items() if part not in due}
        for part in self._held_back - before:
            self._consumer.pause(TopicPartition(*part))
        for part in (before | due) - self._held_back - self._retry_at.keys():
            self._consumer.resume(TopicPartition(*part))
        fetched = [*self._parked, *self._polled]
        self._parked = deque(it for it in fetched if it[0] in self._held_back)
        self._polled = deque(it for it in fetched if it[0] not in self._held_back)

    def _gather(self, limit: int, timeout: float) -> _Taken:
        """Batches or records, of one kind. Only the last takes the count past `limit`."""
        deadline, count, size = time.monotonic() + timeout, 0, 0
        taken = _Taken([], [], [])
        while count < limit and size < MAX_BYTES:
            if not self._polled:
                wait = deadline - time.monotonic() if self._busy or not taken.items else 0.0
                if not self._poll(max(0.0, wait)):
                    break
            part, items = self._polled[0]
            whole = type(items[0]) is Batch and not items[0].compressed
            if type(items[0]) is Damaged:
                if not taken.items:  # else what came before it is delivered first
                    self._pause_or_skip(part, items[0])
                break
            if not whole and type(items[0]) in (Batch, OldBatch, _Expanding):
                self._expand(items)
                continue
            count += items[0].records if whole else 1
            full = count > limit > WARM_UP  # only the first read is worth cutting a batch for
            if taken.items and (full or whole != bool(taken.bodies)):
                break
            item = items.popleft()
            if whole:
                taken.bodies.append(item.body())
            size += len(taken.bodies[-1] if whole else item.value or b"")
            taken.parts.append(part)
            taken.items.append(item)
            if not items:
                self._polled.popleft()
        return taken

    def _expand(self, items: deque[Any]) -> None:
        """Put the next piece of the compressed batch at the head of `items` before it."""
        item = items.popleft()
        if type(item) is not _Expanding:
            item = _Expanding(item, pieces.of(item))
        try:
            if piece := next(item.rest, None):
                items.extendleft([item, *reversed(piece)])
        except Exception as error:  # codecs raise their own kinds
            items.appendleft(item.batch.damaged(f"it cannot be expanded: {clients.explain(error)}"))
        if not items:
            self._polled.popleft()

    def _pause_or_skip(self, part: Part, damage: Damaged) -> None:
        self._polled = deque(it for it in self._polled if it[0] != part)
        at = max(self._next[part], damage.offset)
        withheld.fetch_in_full(self._consumer._fetcher)
        if (part, at) in self._skips:
            end = max(at + 1, damage.end or 0)
            if not damage.framed:  # it ends where the broker first sends a sound batch
                self._skips.add((part, end))
            self._events.skipped.append((part, range(at, end)))
            at = end
        else:
            self._consumer.pause(TopicPartition(*part))
            self._retry_at[part] = time.monotonic() + RETRY_SECONDS
            self._events.paused[part] = damage._replace(offset=at)
        self._consumer.seek(TopicPartition(*part), at)
        self._events.reached[part] = self._next[part] = at

    def _poll(self, timeout: float) -> bool:
        size = count = 0
        # A poll that times out leaves a cycle of frames, which would keep its callers' megabytes
        # until a garbage collection, and those are rare here. A generator's frame ends that chain.
        [polled] = (self._consumer.poll(timeout * 1000, self._step) for _ in range(1))
        for part, items in polled.items():
            self._check_id(part.topic)
            self._polled.append((part, deque(items)))
            size += sum(len(item.raw) for item in items if type(item) is Batch)
            count += len(items)
        self._busy = size >= _BUSY or count >= self._step
        return count > 0

    def _unpack(self, taken: _Taken) -> Messages:
        items, whole = taken.items, bool(taken.bodies)
        counts = [item.records if whole else 1 for item in items]
        try:
            values, offsets = _records(taken, sum(counts))
        except BadRecords as error:
            bad = error.args[0]
            later = [items[bad].damaged("its records are malformed"), *items[bad + 1 :]]
            for part, item in reversed([*zip(taken.parts[bad:], later, strict=True)]):
                self._polled.appendleft((part, deque([item])))
            return self._unpack(_Taken(taken.parts[:bad], items[:bad], taken.bodies[:bad]))
        parts: list[Part] = []
        for part, count in zip(taken.parts, counts, strict=True):
            parts += [part] * count
        new = offsets >= np.repeat([self._next[part] for part in taken.parts], counts)
        if new.all():
            return Messages(values, parts, offsets)
        return Messages(values[new], list(compress(parts, new)), offsets[new])

    def _check_id(self, topic: str) -> None:
        # kafka-python fetches by name, and would carry its offsets over to a new topic.
        known, seen = self._topic_ids[topic], short_id(self._consumer._cluster.topic_id(topic))
        if known and seen and known != seen:
            raise Recreated(topic)


def _records(taken: _Taken, count: int) -> tuple[Packed, Ints]:
    """The values and offsets [count]. Only the kernel decides that a batch is malformed."""
    records = None if taken.bodies else taken.items
    if taken.bodies and count < _SPLIT:
        with suppress(CorruptRecordError):
            records = [record for batch in taken.items for record in batch.parsed()]
    if records is None:
        return batches.split(taken.items, taken.bodies)
    offsets = np.array([record.offset for record in records], np.int64)
    return Packed.of([record.value for record in records]), offsets
