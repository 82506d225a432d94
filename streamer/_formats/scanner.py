"""The kernel that reads flat JSON objects with known names.

It reads a number only where it can prove the rounding right. Every other value is a token, which
it copies out for msgspec to parse. A message of any other form is marked unsure.

Throughout, `data` [bytes] holds all the messages, `at` is a place in it, and `end` is the place
after the current message.
"""

import numpy as np

from anydensity._api.data import Bools, Floats, Ints, checked_kernel
from streamer._formats.lexing import byte_at, read_number, read_token, same_bytes
from streamer._formats.packed import Bytes

_OPEN, _CLOSE, _COLON, _COMMA = b"{}:,"
_NULL, _NAN = int.from_bytes(b"null"), int.from_bytes(b"NaN")
_IS_SPACE = np.array([byte in b" \t\r\n" for byte in range(256)])


@checked_kernel
def _past_space(data: Bytes, at: int, end: int) -> int:
    for place in range(at, end):
        if not _IS_SPACE[byte_at(data, place, end)]:
            return place
    return end


@checked_kernel
def _is_absent(data: Bytes, at: int, size: int) -> bool:
    """Whether the token of `size` bytes at `at` is `null` or `NaN`."""
    word = 0
    for step in range(size if size <= 4 else 0):
        word = word << 8 | byte_at(data, at + step, at + size)
    return word in (_NULL, _NAN)


@checked_kernel
def _name(data: Bytes, at: int, end: int, names: Bytes, edges: Ints, guess: int) -> int:
    """Which name, quotes included, begins at `at`, or -1. Name j is `edges[j]` to `edges[j+1]`."""
    count = len(edges) - 1
    for step in range(guess, guess + count):
        j = step if step < count else step - count
        size = edges[j + 1] - edges[j]
        if size <= end - at and same_bytes(data, at, names, edges[j], size):
            return j
    return -1


@checked_kernel
def scan(
    data: Bytes, spans: Ints, names: Bytes, edges: Ints,
    numbers: Floats, codes: Ints, sure: Bools, tokens: Bytes, recent: Ints,
) -> int:  # fmt: skip
    """Read n messages with d names. Returns how many bytes of `tokens` are used.

    `spans` [n, 2] has each message's start and size in `data`. Name j, with its quotes, lies in
    `names` [bytes] between `edges[j]` and `edges[j + 1]`. The other arrays are outputs.
    `sure` [n] begins as False, and is set for each message that was read whole.

    `numbers` [d, n] begins as NaN and `codes` [d, n] as 0. Code c stands for the c-th token, each
    of which has a comma before it in `tokens`. `recent` [slots, 3] begins as 0, and holds the code,
    start and size of tokens by hash, so that repeated ones are mostly copied once.
    """
    used = count = 0
    for row in range(len(spans)):
        end = spans[row, 0] + spans[row, 1]
        at, j, before = _past_space(data, spans[row, 0], end), -1, _OPEN
        while byte_at(data, at, end) == before:
            at = _past_space(data, at + 1, end)
            j = _name(data, at, end, names, edges, j + 1)
            if j < 0 or codes[j, row] or not np.isnan(numbers[j, row]):  # unknown, or repeated
                break
            at = _past_space(data, at + edges[j + 1] - edges[j], end)
            if byte_at(data, at, end) != _COLON:
                break
            start = _past_space(data, at + 1, end)
            numbers[j, row], at = read_number(data, start, end)
            if np.isnan(numbers[j, row]):
                mixed, at = read_token(data, start, end)
                size, slot = at - start, (mixed ^ mixed >> 15) % len(recent)
                if size == 0 or size >= len(tokens) - used:
                    break
                if not _is_absent(data, start, size):
                    last = recent[slot, 1]
                    if recent[slot, 2] != size or not same_bytes(data, start, data, last, size):
                        count += 1
                        recent[slot, 0], recent[slot, 1], recent[slot, 2] = count, start, size
                        tokens[used] = _COMMA
                        for step in range(size):
                            tokens[used + 1 + step] = data[start + step]
                        used += 1 + size
                    codes[j, row] = recent[slot, 0]
            at, before = _past_space(data, at, end), _COMMA
            if byte_at(data, at, end) == _CLOSE:
                sure[row] = _past_space(data, at + 1, end) == end
    return used
