"""JSON messages: each is one object or an array of objects, bare or in an envelope.

Confluent's framing is stepped over. Its schema is not needed to read the JSON.
"""

import codecs
import re
from collections.abc import Sequence

import msgspec

from anydensity._api.data import Table
from streamer._config.settings import Settings
from streamer._formats.envelopes import ENVELOPE_KEYS, unwrap
from streamer._formats.messages import MAX_MESSAGE_BYTES, Decoder, unframed
from streamer._formats.points import Rejected, table_of

_MIN_FAST_MESSAGES = 1024  # messages from which the fast path is worth loading

_strict = msgspec.json.Decoder().decode
_overflowing = msgspec.json.Decoder(float_hook=float).decode  # reads 1e999 as infinity
# Strings are matched only to be stepped over; an unclosed one too, which keeps the scan linear.
_STRING_OR_CONSTANT = re.compile(rb'("(?>[^"\\]++|\\.)*+"?)|NaN|-?Infinity', re.DOTALL)


def decoder(settings: Settings) -> Decoder:
    return decode


def decode(messages: Sequence[bytes | None]) -> tuple[Table, Sequence[int]]:
    """The messages' records, and for each row the index of its message.

    Each message is decoded alone, so a bad one is one rejected row and harms no other.
    """
    if len(messages) >= _MIN_FAST_MESSAGES:
        from streamer._formats.alike import decode_alike  # loads numba

        if found := decode_alike(messages, decode_singly):
            return found
    return decode_singly(messages)


def decode_singly(messages: Sequence[bytes | None]) -> tuple[Table, Sequence[int]]:
    """The same, for messages of any form."""
    records: list[object] = []
    origins: list[int] = []
    for index, message in enumerate(messages):
        try:
            value = _strict(message) if message and len(message) <= MAX_MESSAGE_BYTES else None
        except (ValueError, RecursionError):
            value = None
        if type(value) is dict and ENVELOPE_KEYS.isdisjoint(value):
            records.append(value)
            origins.append(index)
            continue
        found = _records_in(value) if value is not None else _decode_leniently(message)
        for record in [Rejected(found)] if isinstance(found, str) else found:
            records.append(record)
            origins.append(index)
    return table_of(records), origins


def _decode_leniently(message: bytes | None) -> list[object] | str:
    """The records of a message that is not strict JSON, or the reason to reject it."""
    if message is None:
        return "tombstone"
    if len(message) > MAX_MESSAGE_BYTES:
        return "too_large"
    text = unframed(bytes(message)).removeprefix(codecs.BOM_UTF8)
    if not text.strip():
        return "empty"
    try:
        text.decode()
        if b"NaN" in text or b"Infinity" in text:
            text = _STRING_OR_CONSTANT.sub(lambda match: match[1] or b"null", text)
        return _records_in(_overflowing(text))
    except UnicodeDecodeError:
        return "bad_utf8"
    except RecursionError:
        return "too_deep"
    except ValueError:
        return "bad_json"


def _records_in(value: object) -> list[object] | str:
    values = value if isinstance(value, list) else [value]
    if not values:
        return "empty"
    if not any(type(item) is dict for item in values):
        return "not_an_object"
    return [record for item in values for record in unwrap(item)]
