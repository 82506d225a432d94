"""What the scanners' kernels share: reading numbers and tokens from bytes.

Throughout, `data` [bytes] holds all the messages, `at` is a place in it, and `end` is the place
after the current message.
"""

from fractions import Fraction

import numpy as np

from anydensity._api.data import checked_kernel
from streamer._formats.packed import Bytes, load_uint64

_MAX_EXPONENT = 200  # decimal; within it no product overflows or goes subnormal
_DIGITS_LIMIT = 10**17  # one more digit still fits an int64
_TENS = [Fraction(10) ** exponent for exponent in range(-_MAX_EXPONENT, _MAX_EXPONENT + 1)]
_HIGH = np.array([float(ten) for ten in _TENS])
_LOW = np.array([float(ten - Fraction(float(ten))) for ten in _TENS])
_QUOTE, _ESCAPE, _MINUS, _PLUS, _POINT, _ZERO, _E = b'"\\-+.0e'
_IN_WORD = np.array([bytes([byte]).isalnum() or byte in b"+-." for byte in range(256)])


@checked_kernel
def byte_at(data: Bytes, at: int, end: int) -> int:
    """The byte at `at`, or 0, which no sound text holds, past the message's end."""
    return np.int64(data[np.uint64(at)]) if at < end else 0  # type: ignore[return-value]


@checked_kernel
def same_bytes(data: Bytes, at: int, other: Bytes, start: int, size: int) -> bool:
    """Whether `size` bytes of `data` from `at` equal those of `other` from `start`."""
    if size >= 8:
        differ = load_uint64(data, at + size - 8) ^ load_uint64(other, start + size - 8)
        for step in range(0, size - 8, 8):
            differ |= load_uint64(data, at + step) ^ load_uint64(other, start + step)
        return not differ
    step = 0
    while step < size and data[np.uint64(at + step)] == other[np.uint64(start + step)]:
        step += 1
    return step == size


@checked_kernel
def read_digits(data: Bytes, at: int, end: int, value: int) -> tuple[int, int]:
    """Append digits to `value`, which becomes -1 once it has too many. Also the place after."""
    for place in range(at, end):
        digit = byte_at(data, place, end) - _ZERO
        if not 0 <= digit <= 9:
            return value, place
        value = 10 * value + digit if 0 <= value < _DIGITS_LIMIT else -1
    return value, end


@checked_kernel
def _halves(x: float) -> tuple[float, float]:
    """Veltkamp's split: x = high + low, with at most 26 significant bits in each."""
    spread = x * (2.0**27 + 1)
    high = spread - (spread - x)
    return high, x - high


@checked_kernel
def _nearest(digits: int, exponent: int) -> float:
    """The float nearest to digits · 10^exponent, or NaN if that lies too near a tie to tell.

    Both factors are pairs of floats, and Dekker's product of them errs by under 2^-100 of it.
    """
    whole, ten = float(digits), _HIGH[exponent + _MAX_EXPONENT]
    product, (a, b), (c, d) = whole * ten, _halves(whole), _halves(ten)
    rest = ((a * c - product) + a * d + b * c) + b * d
    rest += whole * _LOW[exponent + _MAX_EXPONENT] + float(digits - int(whole)) * ten
    error_bound = product * 2.0**-90
    above = product + (rest + error_bound)
    return above if above == product + (rest - error_bound) else np.nan


@checked_kernel
def read_number(data: Bytes, at: int, end: int) -> tuple[float, int]:
    """A number below 2^53, as JSON spells it, and the place after it, or NaN."""
    negative = byte_at(data, at, end) == _MINUS
    first = at + negative
    digits, at = read_digits(data, first, end, 0)
    if at == first or (at > first + 1 and byte_at(data, first, end) == _ZERO):
        return np.nan, at
    exponent, integer_end = 0, at
    if byte_at(data, at, end) == _POINT:
        digits, at = read_digits(data, at + 1, end, digits)
        exponent = integer_end + 1 - at
        if exponent == 0:
            return np.nan, at
    if byte_at(data, at, end) | 32 == _E:
        sign = byte_at(data, at + 1, end)
        first = at + 1 + (sign == _MINUS) + (sign == _PLUS)
        power, at = read_digits(data, first, end, 0)
        if at == first or power < 0:
            return np.nan, at
        exponent += -power if sign == _MINUS else power
    if digits < 0 or abs(exponent) > _MAX_EXPONENT:
        return np.nan, at
    value = _nearest(digits, exponent)
    if not value < 2.0**53:
        return np.nan, at
    return -value if negative and (digits or at > integer_end) else value, at  # -0 is an integer


@checked_kernel
def read_token(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """The hash of a string or a bare word, and the place after it, which is `at` for neither."""
    start, mixed = at, 0
    if byte_at(data, at, end) != _QUOTE:
        while _IN_WORD[byte_at(data, at, end)]:
            mixed, at = _mix(mixed, byte_at(data, at, end)), at + 1
        return mixed, at
    at += 1
    while at < end:
        byte = byte_at(data, at, end)
        if byte == _QUOTE:
            return mixed, at + 1
        mixed, at = _mix(mixed, byte), at + 1 + (byte == _ESCAPE)
    return 0, start


@checked_kernel
def _mix(mixed: int, byte: int) -> int:
    """One step of the 32-bit FNV-1a hash."""
    return ((mixed ^ byte) * 16777619) & 0xFFFFFFFF
