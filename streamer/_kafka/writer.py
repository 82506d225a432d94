"""A topic as the destination of an outbox."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from streamer._files.outbox import OutboxMessage, Send
from streamer._kafka import clients, topics
from streamer._kafka.address import Address


class TopicWriter:
    """A message that is too large for the topic is sent empty, with a header that says so."""

    def __init__(self, address: Address) -> None:
        self._address, self._topic = address, address.only_topic()

    def __str__(self) -> str:
        return str(self._address)

    @contextmanager
    def connect(self) -> Iterator[Send]:
        room = topics.prepare_for_messages(self._address)
        batching = {"linger_ms": 10, "batch_size": min(room, 16384)}
        with clients.producer(self._address, **batching) as producer:
            yield partial(self._send_all, producer, room)

    def explain(self, error: Exception) -> str:
        return clients.explain(error)

    def _send_all(self, producer: Any, room: int, batch: list[OutboxMessage]) -> Iterator[object]:
        futures = [self._send(producer, room, message) for message in batch]
        return (future.get(clients.DELIVERY_SECONDS) for future in futures)

    def _send(self, producer: Any, room: int, message: OutboxMessage) -> Any:
        key = None if message.key is None else message.key.encode()
        value, named = message.value, message.headers
        if len(key or b"") + len(value or b"") > room:
            key, value, named = key and key[:256], b"", named | {"omitted": "too large"}
        headers = [(name, text.encode()) for name, text in named.items()]
        return producer.send(self._topic, value, key, headers)
