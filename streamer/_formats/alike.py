"""The fast path for JSON: flat messages with no names but the first one's, read by a kernel."""

import re
from collections.abc import Sequence

import msgspec
import numpy as np

from anydensity._api.data import Bools, Column, Floats, Ints, Table, column_of
from streamer._formats.messages import FRAME_BYTES, MAX_MESSAGE_BYTES, Decoder, is_framed, unframed
from streamer._formats.packed import Packed
from streamer._formats.points import PointTable
from streamer._formats.scanner import scan

_STRING = re.compile(rb'("(?>[^"\\]++|\\.)*+")\s*(:?)')
_MAX_NAMES = 256  # a name out of its usual order is searched for among all of them
_SLOTS = 8191


def decode_alike(
    messages: Sequence[bytes | None], general: Decoder
) -> tuple[Table, Sequence[int]] | None:
    """What `general` would give, which gets only the messages that the kernel is unsure of.

    None where too few are alike for that to pay.
    """
    first, _ = general(messages[:1])
    if first.size != 1 or not 0 < len(first.columns) <= _MAX_NAMES or "schema" in first.columns:
        return None  # with a schema, it may be Connect's envelope
    message = messages[0] or b""
    spelled = [text for text, colon in _STRING.findall(unframed(message)) if colon]
    if [msgspec.json.decode(text) for text in spelled] != list(first.columns):
        return None
    packed = Packed.of(messages)
    shape, size = (len(spelled), len(packed)), int(packed.spans[:, 1].clip(0).sum())
    if shape[0] * shape[1] > size:  # mostly absent: leave it sparse
        return None
    numbers, codes = np.full(shape, np.nan), np.zeros(shape, np.int64)
    sure, text = np.zeros(len(packed), np.bool_), np.empty(size, np.uint8)
    names = np.frombuffer(bytearray().join(spelled), np.uint8)
    edges, recent = np.cumsum([0, *map(len, spelled)]), np.zeros((_SLOTS, 3), np.int64)
    spans = _past_frames(packed) if is_framed(message) else packed.spans
    used = scan(packed.data, spans, names, edges, numbers, codes, sure, text, recent)
    tokens, wrong = _tokens(text[:used].tobytes())
    sure &= packed.spans[:, 1] <= MAX_MESSAGE_BYTES
    if wrong.any():
        sure &= ~wrong[codes].any(axis=0)
    unsure = np.flatnonzero(~sure)
    if not sure[0] or 2 * len(unsure) > len(sure):
        return None
    numbers[:, unsure], codes[:, unsure] = np.nan, 0
    columns = {name: _column(numbers[j], codes[j], tokens) for j, name in enumerate(first.columns)}
    if not len(unsure):
        return Table(len(sure), columns), range(len(sure))
    others, theirs = general(packed[unsure])
    return None if type(others) is PointTable else _merged(columns, sure, others, theirs)


def _past_frames(packed: Packed) -> Ints:
    """The spans [n, 2] of the messages, less Confluent's framing where they have it."""
    starts, sizes = packed.spans.T
    framed = (sizes >= FRAME_BYTES) & (packed.data.take(starts, mode="clip") == 0)
    return packed.spans + np.outer(framed, [FRAME_BYTES, -FRAME_BYTES])


def _tokens(text: bytes) -> tuple[Column, Bools]:
    """The value of each code [codes], and whether its token is not strict JSON [codes]."""
    try:
        values = msgspec.json.decode(b"[null%b]" % text)
        wrong = np.zeros(len(values), np.bool_)
    except ValueError:
        values = [None, *map(_value, re.findall(rb'(?s),("(?>[^"\\]++|\\.)*+"|[^,]+)', text))]
        wrong = np.array([value is ... for value in values])
    return np.fromiter(values, object, len(values)), wrong


def _value(token: bytes) -> object:
    try:
        return msgspec.json.decode(token)
    except ValueError:
        return ...


def _column(numbers: Floats, codes: Ints, tokens: Column) -> Column:
    """One field's column [n], from its `numbers` [n] and its `codes` [n] into `tokens`."""
    if not codes.any():
        return numbers
    column, plain = tokens[codes], ~np.isnan(numbers)
    column[plain] = numbers[plain]
    return column if type(column[0]) in (str, bool) else column_of(column.tolist())


def _merged(
    columns: dict[str, Column], sure: Bools, others: Table, theirs: Sequence[int]
) -> tuple[Table, Sequence[int]] | None:
    """Put the rows of the unsure messages in their places. Each message has at least one.

    `sure` [messages] is where `columns` are right. `theirs` [rows of `others`] gives each row's
    message, counted among the unsure ones.
    """
    if len(others.columns) > 2 * len(columns) or others.size > len(sure):
        return None  # whole columns might take far more room than the messages
    counts = np.ones(len(sure), np.int64)
    counts[~sure] = np.bincount(theirs)
    origins = np.repeat(np.arange(len(sure)), counts)
    places = np.flatnonzero(~sure[origins])
    merged = {}
    for name in {**columns, **others.columns}:
        ours = columns[name][origins] if name in columns else np.full(len(origins), np.nan)
        if (other := others.columns.get(name)) is not None:
            if ours.dtype != other.dtype:
                ours, other = _objects(ours), _objects(other)
            ours[places] = other
        merged[name] = ours
    rejected = {int(places[row]): reason for row, reason in others.rejected.items()}
    return Table(len(origins), merged, rejected), origins.tolist()


def _objects(column: Column) -> Column:
    if column.dtype == object:
        return column
    objects = column.astype(object)
    objects[np.isnan(column)] = None
    return objects
