"""The kernel that reads line protocol.

It finds where each line's values are, and reads the times and the plain numbers. The rest it copies
out for the general parser, once for all the lines that share it: a line's *outline*, which is the
line with 0 for each value and no time, and any other value as a *token*. A message with a line of
an unusual form, such as a comment, is left out whole.

`data`, `at` and `end` are as in `lexing.py`. A place of -1 says that the form is unusual.
"""

from typing import NamedTuple

import numpy as np

from anydensity._api.data import Floats, Ints, checked_kernel
from streamer._formats.lexing import byte_at, read_digits, read_number, read_token
from streamer._formats.packed import Bytes
from streamer._formats.texts import Texts, numbered

NO_TIME = -1
_SPACE, _COMMA, _EQUALS, _ESCAPE, _NEWLINE, _RETURN, _HASH, _MINUS, _ZERO = b" ,=\\\n\r#-0"
_SIGNED, _UNSIGNED = b"iu"
_IN_HEAD = np.array([byte > _SPACE and byte not in b'"\\' for byte in range(256)])
_IN_KEY = _IN_HEAD & np.array([byte not in b",=" for byte in range(256)])
_LONGEST_HEAD = 2048  # bytes; a longer one may have too many tags


class Lines(NamedTuple):
    """What `scan` writes."""

    messages: Ints  # [lines]
    outlines: Ints  # [lines]
    times: Ints  # [lines]
    sizes: Ints  # [lines], the number of values
    values: Floats  # [values], NaN for a token
    tokens: Ints  # [values], set only for those

    @classmethod
    def empty(cls, lines: int, values: int) -> "Lines":
        messages, outlines, times, sizes = np.empty((4, lines), np.int64)
        return cls(messages, outlines, times, sizes, np.empty(values), np.empty(values, np.int64))


@checked_kernel
def _copy_name(data: Bytes, at: int, end: int, plain: Bytes, out: Bytes, used: int) -> int:
    """Copy bytes that are `plain` [256] or escaped to `out` from `used` on. Returns how many."""
    for size in range(end - at):
        byte = data[np.uint64(at + size)]
        if not plain[byte]:
            escaped = size > 0 and data[at + size - 1] == _ESCAPE
            if not (byte in (_SPACE, _COMMA, _EQUALS) if escaped else byte == _ESCAPE):
                return size
        out[np.uint64(used + size)] = byte
    return end - at


@checked_kernel
def _ends_value(byte: int) -> bool:
    return byte in (_COMMA, _SPACE, _NEWLINE, _RETURN, 0)


@checked_kernel
def _plain_number(data: Bytes, at: int, end: int) -> tuple[float, int]:
    """A float or an integer below 2^53 and the place after it, or NaN."""
    negative = byte_at(data, at, end) == _MINUS
    value, after = read_number(data, at, end)
    suffix = byte_at(data, after, end)
    if suffix == _SIGNED or (suffix == _UNSIGNED and not negative):
        if read_digits(data, at + negative, end, 0)[1] != after:
            return np.nan, at
        after += 1
    if not _ends_value(byte_at(data, after, end)) or (negative and value == 0):
        return np.nan, at
    return value, after


@checked_kernel
def _copy_token(data: Bytes, at: int, end: int, tokens: Texts) -> tuple[int, int]:
    """The number of the token at `at`, and the place after it."""
    after, used = read_token(data, at, end)[1], tokens.edges[tokens.used[0]]
    for step in range(after - at):
        if data[at + step] in (_NEWLINE, 0):
            return 0, -1
        tokens.data[used + step] = data[at + step]
    return (numbered(tokens, used + after - at), after) if after > at else (0, -1)


@checked_kernel
def _ending(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """The time that may follow a line's values, and the place of the line's end."""
    time = NO_TIME
    if byte_at(data, at, end) == _SPACE:
        first = at + 1
        time, at = read_digits(data, first, min(end, first + 18), 0)
        last = byte_at(data, at, end) - _ZERO  # nanoseconds have 19 digits
        if 0 <= last <= 9 and time < 9 * 10**17:
            time, at = 10 * time + last, at + 1
        if at == first or byte_at(data, first, end) == _ZERO:
            return time, -1
    at += byte_at(data, at, end) == _RETURN
    return time, at if at == end or byte_at(data, at, end) == _NEWLINE else -1


@checked_kernel
def _line(
    data: Bytes,
    at: int,
    end: int,
    out: Lines,
    line: int,
    first: int,
    outlines: Texts,
    tokens: Texts,
) -> int:
    """Read one `line`, with its values from `first` on. Returns the place of its end."""
    outline, used, last = outlines.data, outlines.edges[outlines.used[0]], first
    size = _copy_name(data, at, end, _IN_HEAD, outline, used)
    if not 0 < size <= _LONGEST_HEAD or byte_at(data, at, end) == _HASH:
        return -1
    at, used, before = at + size, used + size, _SPACE
    while byte_at(data, at, end) == before:
        outline[used] = before
        size = 1 + _copy_name(data, at + 1, end, _IN_KEY, outline, used + 1)
        if size == 1 or byte_at(data, at + size, end) != _EQUALS:
            return -1
        start = at + size + 1
        out.values[last], at = _plain_number(data, start, end)
        if np.isnan(out.values[last]):
            out.tokens[last], at = _copy_token(data, start, end, tokens)
            if at < 0:
                return -1
        outline[used + size], outline[used + size + 1] = _EQUALS, _ZERO
        used, last, before = used + size + 2, last + 1, _COMMA
    if last == first:
        return -1
    out.outlines[line], out.sizes[line] = numbered(outlines, used), last - first
    out.times[line], at = _ending(data, at, end)
    return at


@checked_kernel
def room(data: Bytes, spans: Ints) -> tuple[int, int, int]:
    """The most lines, values and bytes of text that `scan` can find in these messages."""
    lines = values = size = 0
    for message in range(len(spans)):
        own = data[spans[message, 0] : spans[message, 0] + max(spans[message, 1], 0)]
        lines, size = lines + 1, size + len(own)
        for byte in own:
            lines, values = lines + (byte == _NEWLINE), values + (byte == _EQUALS)
    return lines, values, size


@checked_kernel
def scan(data: Bytes, spans: Ints, out: Lines, outlines: Texts, tokens: Texts) -> tuple[int, int]:
    """Read the messages whose starts and sizes are `spans` [n, 2]. The rest are outputs.

    Returns the number of lines and of values.
    """
    lines = values = 0
    for message in range(len(spans)):
        at, end = spans[message, 0], spans[message, 0] + spans[message, 1]
        before = lines, values
        while at < end:
            if byte_at(data, at, end) != _NEWLINE:
                at = _line(data, at, end, out, lines, values, outlines, tokens)
                if at < 0:
                    lines, values = before
                    break
                out.messages[lines] = message
                lines, values = lines + 1, values + out.sizes[lines]
            at += 1
    return lines, values
