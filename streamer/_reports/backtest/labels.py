"""Reads a file of labels: the spans of time in which a key was known to be in trouble."""

import logging
import re
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from anydensity._api.base import InputError, Options
from anydensity._api.data import (
    DAY_AND_MONTH,
    NUMBERED_DATES,
    Floats,
    Table,
    epoch_seconds,
    label,
    number,
)
from streamer._files import reading

_NOT_LABELS = "repeated_header", "total_row"
_CLOCK = re.compile(r":|\dT\d|\d ?[ap]\.?m", re.IGNORECASE)
_FIX = "write it as YYYY-MM-DD HH:MM:SS"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Label:
    """`start` and `end` are positions. A key field that `key` lacks may have any value."""

    start: float
    end: float
    key: dict[str, str] = field(default_factory=dict)
    note: str = ""


class LabelFile:
    """Reading it checks what can be checked before the feed has shown its key and time."""

    def __init__(self, path: str, timezone: str) -> None:
        self.name, self._zone = reading.label(path), timezone
        self.warning: str | None = None
        self._columns = self._texts(reading.read_table(path))
        self._bounds = [self._required("start"), self._required("end")]
        cells = [cell for name in self._bounds for cell in self._columns[name]]
        self._dated = next((it for it in cells if np.isnan(number(it))), None)
        self._spans(timed=bool(self._dated))

    def labels(self, options: Options) -> list[Label]:
        """For a feed with this key and time."""
        if self._dated and not options.time:
            raise InputError(
                f"{self.name} has times such as {self._dated!r}, but the feed is read without"
                " --time; name its time field, or give start and end as row numbers"
            )
        starts, ends = self._spans(bool(options.time)).T.tolist()
        keys, used = self._keys(options)
        others = [name for name in self._columns if name not in (*self._bounds, *used)]
        notes = (
            "; ".join(filter(None, (self._columns[name][row] for name in others)))
            for row in range(len(starts))
        )
        return [*map(Label, starts, ends, keys, notes)]

    def _texts(self, table: Table) -> dict[str, list[str]]:
        for row, reason in sorted(table.rejected.items()):
            if reason not in _NOT_LABELS:
                raise self._error(row, f"cannot be read ({reason})")
        rows = [row for row in range(table.size) if row not in table.rejected]
        if not rows:
            raise InputError(f"{self.name} holds no labels")
        columns = table.columns.items()
        return {name: [label(it) or "" for it in cells[rows].tolist()] for name, cells in columns}

    def _find(self, wanted: str) -> str | None:
        """A column, in any letter case."""
        found = [it for it in self._columns if it.strip().casefold() == wanted.casefold()]
        return wanted if wanted in found else next(iter(found), None)

    def _required(self, wanted: str) -> str:
        if not (name := self._find(wanted)):
            has = ", ".join(map(repr, list(self._columns)[:8]))
            raise InputError(f"{self.name} has no column {wanted!r}; it has {has}")
        if "" in self._columns[name]:
            hint = "; for a single moment, repeat its start" * (wanted == "end")
            raise self._error(self._columns[name].index(""), f"has no {wanted}{hint}")
        return name

    def _spans(self, timed: bool) -> Floats:
        """Each label's start and end [n, 2]."""
        starts, ends = (self._columns[name] for name in self._bounds)
        cells = [cell for pair in zip(starts, ends, strict=True) for cell in pair]
        spans = (self._times(cells) if timed else np.array([*map(number, cells)])).reshape(-1, 2)
        if timed and not any(_CLOCK.search(it) or not np.isnan(number(it)) for it in ends):
            spans[:, 1] = [self._next_day(it) for it in spans[:, 1].tolist()]
        for row in np.flatnonzero(spans[:, 1] < spans[:, 0])[:1].tolist():
            raise self._error(row, f"ends at {ends[row]!r}, before its start at {starts[row]!r}")
        return spans

    def _times(self, cells: list[str]) -> Floats:
        if all(any(it.fullmatch(cell) for it in NUMBERED_DATES.values()) for cell in cells):
            cause = "which may be a spreadsheet's day, a date without separators, or seconds"
            raise self._error(0, f"has {cells[0]}, {cause}; {_FIX}")
        dates = [match for cell in cells if (match := DAY_AND_MONTH.match(cell))]
        day_first = any(int(it[1]) > 12 or it[2] == "." for it in dates)
        settled = day_first != any(int(it[3]) > 12 for it in dates)
        times = epoch_seconds(np.array(cells, object), self._zone, day_first if settled else None)
        for at in np.flatnonzero(np.isnan(times))[:1].tolist():
            cause = "is no date with a whole year, nor a time since 1970"
            if not settled and DAY_AND_MONTH.match(cells[at]):
                cause = "does not show whether the day or the month comes first"
            raise self._error(at // 2, f"has {cells[at]!r}, which {cause}; {_FIX}")
        return times

    def _next_day(self, midnight: float) -> float:
        """An end that is only a date takes in that day."""
        day = datetime.fromtimestamp(midnight, ZoneInfo(self._zone))
        return (day + timedelta(days=1)).timestamp() - 0.001

    def _keys(self, options: Options) -> tuple[list[dict[str, str]], list[str]]:
        """Each label's key, and the columns that gave them."""
        found = {name: column for name in options.key if (column := self._find(name))}
        if not found and len(options.key) == 1 and (column := self._find("key")):
            found = {options.key[0]: column}
        if lacking := [name for name in options.key if name not in found]:
            self.warning = (
                f"{self.name} has no column {lacking[0]!r}, so each label holds for any of them"
            )
            log.warning("%s", self.warning)
        keys = [
            {name: text for name, column in found.items() if (text := self._columns[column][row])}
            for row in range(len(self._columns[self._bounds[0]]))
        ]
        return keys, list(found.values())

    def _error(self, row: int, what: str) -> InputError:
        return InputError(f"label {row + 1} of {self.name} {what}")
