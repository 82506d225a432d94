"""Event times: numbers in any unit from seconds to nanoseconds, or dates as text."""

import math
import re
from datetime import datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np
from dateutil import parser

from anydensity._data.table import Column
from anydensity._data.values import label, number
from anydensity._errors import InputError
from anydensity._jit.arrays import Floats

DAY, WEEK = 86400, 7 * 86400
_QUARTER = 900  # seconds. Zones change their offsets on the quarter hour
_LATEST = 1e11  # seconds, in the year 5138. A larger number is in a smaller unit
DAY_AND_MONTH = re.compile(r"(\d\d?)([-/.])(\d\d?)[-/.]\d\d")
_YEAR_ANYWHERE = re.compile(r"\d\d-\d\d-\d\d(?!\d)")
_NAMED_OFFSET = re.compile(r" (?:GMT|UTC)?([-+]\d\d?(?::?\d\d)?)(?: [A-Z]{3,5}| \(.*\))?$")
NUMBERED_DATES = {
    "a spreadsheet's days": re.compile(r"[3-5]\d{4}(\.\d+)?"),
    "dates without separators": re.compile(r"20\d\d(0[1-9]|1[0-2])[0-3]\d(\d{4}|\d{6})?"),
}
_WANTED = "a date with a whole year, in --timezone or with an offset; or a time since 1970"
_EPOCHS = datetime(1, 1, 1), datetime(2, 2, 2)


def epoch_seconds(column: Column, timezone: str, day_first: bool | None = None) -> Floats:
    """Seconds since 1970, NaN where unreadable. Text without an offset is in `timezone`.

    Unless `day_first` settles it, a date such as 03/04/2026 is unreadable.
    """
    if column.dtype == object:
        zone, cells = ZoneInfo(timezone), column.tolist()
        known = {cell: _read(cell, zone, day_first) for cell in set(cells)}
        column = np.array([known[cell] for cell in cells], np.float64)
    seconds = column.copy()
    for _ in range(3):
        seconds[seconds >= _LATEST] /= 1000
    return np.where((seconds > -_LATEST / 10) & (seconds < _LATEST), seconds, np.nan)


def week_seconds(seconds: Floats, timezone: str) -> Floats:
    """Seconds since Monday at midnight, by the wall clocks of `timezone`."""
    local = seconds
    if timezone != "UTC":
        known, local = ~np.isnan(seconds), seconds.copy()
        quarters, index = np.unique(seconds[known] // _QUARTER, return_inverse=True)
        local[known] += np.array([_offset(it, timezone) for it in quarters.tolist()])[index]
    return (local + 3 * DAY) % WEEK


def moment_of(cell: object, timezone: str, day_first: bool | None) -> tuple[float, float]:
    """`epoch_seconds` and `week_seconds` of one cell."""
    seconds = cell if type(cell) is float else _read(cell, ZoneInfo(timezone), day_first)
    for _ in range(3):
        seconds = seconds / 1000 if seconds >= _LATEST else seconds
    if not -_LATEST / 10 < seconds < _LATEST:
        return math.nan, math.nan
    return seconds, (seconds + _offset(seconds // _QUARTER, timezone) + 3 * DAY) % WEEK


@lru_cache(256)
def _offset(quarter: float, timezone: str) -> float:
    shift = datetime.fromtimestamp(_QUARTER * quarter, ZoneInfo(timezone)).utcoffset()
    return shift.total_seconds() if shift else 0.0


def infer_day_first(name: str, labels: list[str], timezone: str) -> bool | None:
    """Whether the day comes first in these dates. Refuses a field that holds no clear times."""
    dates = [match for text in labels if (match := DAY_AND_MONTH.match(text))]
    day_first = None
    if dates:
        day_first = any(int(date[1]) > 12 or date[2] == "." for date in dates)
        if day_first == any(int(date[3]) > 12 for date in dates):
            raise InputError(
                f"{name!r} holds dates such as {dates[0].string!r}, which do not show whether the "
                "day or the month comes first; write them as YYYY-MM-DD"
            )
    for what, pattern in NUMBERED_DATES.items():
        if labels and all(map(pattern.fullmatch, labels)):
            raise InputError(
                f"{name!r} holds numbers such as {labels[0]}, which may be {what} or a time since "
                "1970; write dates as YYYY-MM-DD"
            )
    unread = np.isnan(epoch_seconds(np.array(labels, object), timezone, day_first))
    if 2 * unread.sum() > len(labels):
        example = labels[int(unread.argmax())]
        raise InputError(f"{name!r} holds {example!r}: expected {_WANTED}")
    return day_first


def _read(cell: object, zone: ZoneInfo, day_first: bool | None) -> float:
    if (text := label(cell)) is None:
        return math.nan
    if ":" not in text and not math.isnan(seconds := number(text)):
        return seconds
    try:
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            moment = _parse_date(text, zone, day_first)
        return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
    except (ValueError, OverflowError):
        return math.nan


def _parse_date(text: str, zone: ZoneInfo, day_first: bool | None) -> datetime:
    """A date in another spelling than ISO 8601's. It must name its year, month and day."""

    def named(name: str | None, offset: int | None) -> int | ZoneInfo | None:
        if offset is not None or name is None:
            return offset
        if name not in (zone.tzname(datetime(2026, month, 1)) for month in (1, 7)):
            raise ValueError("an abbreviation names no one zone")
        return zone

    # dateutil would read GMT+0200 as POSIX does, as two hours behind.
    text = _NAMED_OFFSET.sub(r" \1", text)
    numeric = DAY_AND_MONTH.match(text)
    if _YEAR_ANYWHERE.match(text):
        raise ValueError("the year could be first or last")
    if numeric and day_first is None:
        day_first = settled = int(numeric[1]) > 12 or numeric[2] == "."
        if not settled and int(numeric[3]) <= 12 and int(numeric[1]) != int(numeric[3]):
            raise ValueError("the day and the month could be swapped")
    first, second = (
        parser.parse(text, default=epoch, tzinfos=named, dayfirst=bool(numeric and day_first))
        for epoch in _EPOCHS
    )
    if first != second:
        raise ValueError("not a whole date")
    return first
