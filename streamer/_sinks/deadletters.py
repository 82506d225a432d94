"""`--dead-letters`: the messages that held a rejected record, as they came."""

from collections.abc import Iterator

from anydensity._api.data import FILTERED
from anydensity._api.model import Scores
from streamer._files.outbox import OutboxMessage
from streamer._sources.base import Delivery


def dead_letters(delivery: Delivery, scores: Scores) -> Iterator[OutboxMessage]:
    """Each message once, under the key `TOPIC/PARTITION/OFFSET` and with its first reason."""
    last = None
    for row, reason in sorted(scores.rejected.items()):
        if reason != FILTERED and delivery.message:
            origin = delivery.origin(row).rpartition("/")[0]
            if origin != last:
                yield OutboxMessage(origin, delivery.message(row), {"reason": reason})
            last = origin
