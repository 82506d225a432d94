"""Times, lengths of time and numbers as people read them."""

import math
from datetime import UTC, datetime, timedelta

_UNITS = ("d", 86400), ("h", 3600), ("min", 60), ("s", 1)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def moment(seconds: float) -> str:
    """In UTC.

    >>> moment(1767590000)
    '2026-01-05 05:13:20'
    """
    return f"{_EPOCH + timedelta(seconds=seconds):%Y-%m-%d %H:%M:%S}"


def duration(seconds: float) -> str:
    """In its largest unit and the next.

    >>> duration(3725), duration(0.25)
    ('1 h 2 min', '0.25 s')
    """
    if seconds < 10:
        return f"{round(seconds, 3):.3g} s"
    parts, left = list[str](), round(seconds)
    for unit, size in _UNITS:
        count, left = divmod(left, size)
        if count or parts:
            parts.append(f"{count:,} {unit}" if count else "")
    return " ".join(parts[:2]).strip()


def numbers(*values: float) -> list[str]:
    """With all their whole digits, and as many others as tell them apart.

    >>> numbers(12345.0, 0.99991, 0.99994)
    ['12,345', '0.99991', '0.99994']
    """
    for digits in range(4, 10):
        texts = [_number(it, digits) for it in values]
        if len(set(texts)) == len(set(values)):
            return texts
    return [_number(it, 4) for it in values]


def _number(value: float, digits: int) -> str:
    if not 1e-4 <= abs(value) < 1e15:
        return f"{value + 0.0:.{digits}g}"
    text = f"{value:,.{max(digits - 1 - math.floor(math.log10(abs(value))), 0)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text
