"""Protobuf's wire format: a message is a run of fields, and each is a tag and a value.

`data`, `at` and `end` are as in `lexing.py`. Only the forms that OTLP uses are read: field numbers
up to 15, no groups, and lengths of up to four bytes.
"""

from collections.abc import Sequence

import numpy as np

from anydensity._api.data import Bools, checked_kernel
from streamer._formats.lexing import byte_at
from streamer._formats.packed import Bytes

VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5
UNUSUAL = 0  # no field has this tag
MORE = 0x80  # in a varint's byte, says that another follows


def tag_of(number: int, wire_type: int) -> int:
    return number << 3 | wire_type


def tag_set(*tags: int) -> Bools:
    """[128], true for these."""
    return np.isin(np.arange(MORE), tags)


def nested(path: Sequence[int], message: bytes) -> bytes:
    """An outer message that holds only this one, under the tags of `path`, the outermost first."""
    for tag in reversed(path):
        head, size = [tag], len(message)
        while size >= MORE:
            head.append(size % MORE | MORE)
            size //= MORE
        message = bytes([*head, size]) + message
    return message


@checked_kernel
def _read_varint(data: Bytes, at: int, end: int, longest: int) -> tuple[int, int]:
    """Its value and the place after it, which is past the `end` if it has over `longest` bytes."""
    value = 0
    for step in range(longest):
        byte = byte_at(data, at + step, end)
        value |= (byte & (MORE - 1)) << 7 * step
        if byte < MORE:
            return value, at + step + 1
    return 0, end + 1


@checked_kernel
def read_field(data: Bytes, at: int, end: int) -> tuple[int, int, int]:
    """Its tag, the place of its value, and the place after; or else `UNUSUAL` and the `end`."""
    tag, start, after = byte_at(data, at, end), at + 1, end + 1
    wire_type = tag & 7
    if wire_type == DELIMITED:
        size, start = _read_varint(data, start, end, 4)
        after = start + size
    elif wire_type == VARINT:
        after = _read_varint(data, start, end, 10)[1]
    elif wire_type in (FIXED64, FIXED32):
        after = start + (8 if wire_type == FIXED64 else 4)
    return (tag, start, after) if tag < MORE and after <= end else (UNUSUAL, end, end)


@checked_kernel
def copy_bytes(data: Bytes, at: int, end: int, out: Bytes, used: int) -> int:
    """Write them to `out` from `used` on. Returns the place after them there."""
    for step in range(end - at):
        out[np.uint64(used + step)] = data[np.uint64(at + step)]
    return used + end - at


@checked_kernel
def copy_fields(data: Bytes, at: int, end: int, left_out: Bools, out: Bytes, used: int) -> int:
    """The same for the fields whose tags are not `left_out`. Returns -1 if any is unusual."""
    while at < end:
        tag, _, after = read_field(data, at, end)
        if tag == UNUSUAL:
            return -1
        if not left_out[tag]:
            used = copy_bytes(data, at, after, out, used)
        at = after
    return used
