"""What the wire formats share: one bad message is one rejected row, and harms no other."""

from collections.abc import Callable, Sequence

from anydensity._api.data import Table
from streamer._formats.points import Rejected, table_of

MAX_MESSAGE_BYTES = 4 * 2**20
WRONG_FORMAT = "wrong_format"
FRAME_BYTES = 5  # Confluent's framing: a zero byte, and a schema's id in four

Decoder = Callable[[Sequence[bytes | None]], tuple[Table, Sequence[int]]]
"""Gives the messages' records, and for each row the index of its message.

No message makes it raise. It raises `Postponed` where it needs a service that does not answer.
"""


class Postponed(Exception):
    """The same messages must be decoded again later. Says why."""


def is_framed(message: bytes) -> bool:
    return len(message) >= FRAME_BYTES and message[0] == 0


def unframed(message: bytes) -> bytes:
    return message[FRAME_BYTES:] if is_framed(message) else message


def decode_each(
    messages: Sequence[bytes | None], parse: Callable[[bytes], Sequence[object]]
) -> tuple[Table, list[int]]:
    """Decode with `parse`, which gives the records of one message: none if it has no news."""
    records: list[object] = []
    origins: list[int] = []
    for index, message in enumerate(messages):
        if message is None:
            found: Sequence[object] = [Rejected("tombstone")]
        elif len(message) > MAX_MESSAGE_BYTES:
            found = [Rejected("too_large")]
        else:
            found = parse(message) if message else [Rejected("empty")]
        records += found
        origins += [index] * len(found)
    return table_of(records), origins
