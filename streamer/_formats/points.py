"""Points: what metric formats send. `_assembly` builds records from them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any, Literal

import msgspec
import numpy as np

from anydensity._api.data import Column, Floats, Ints, Table, epoch_seconds

TIME = "timestamp"
REPEATED_NAME = "repeated_name"

Kind = Literal["unknown", "gauge", "counter", "delta", "lifetime"]
"""What the sender says of its values. A `lifetime` one, such as a highest ever, is of no use."""


class Rejected(str):
    """Stands in a record's place, and is the reason."""


class Point(msgspec.Struct, array_like=True, gc=False):
    """The values of one series at one time. A field named "" is the measurement itself."""

    measurement: str
    tags: dict[str, Any]
    fields: dict[str, Any]
    time: Any  # in any unit, or None
    kind: Kind = "unknown"
    start: int = 0  # nanoseconds; since when a counter or a delta has counted, if that is known


class Points(list[Point]):
    """One row of a metric feed: points with the same tags and time."""

    def flat(self) -> dict[str, object] | Rejected:
        """As a record: `MEASUREMENT.FIELD`, bare tags, and `timestamp`."""
        tags, time = self[0].tags, self[0].time
        record = tags | {
            field_name(point.measurement, name): value
            for point in self
            for name, value in point.fields.items()
        }
        if time is not None:
            record[TIME] = time
        return record if tags.items() <= record.items() else Rejected(REPEATED_NAME)


def field_name(measurement: str, name: str) -> str:
    return f"{measurement}.{name}" if name else measurement


@dataclass(frozen=True)
class PointTable(Table):
    """`rows` are `Points`, records or `Rejected`. The columns are made only if they are read."""

    rows: list[object] = field(default_factory=list)

    def slice(self, start: int, stop: int) -> Table:
        return table_of(self.rows[start:stop])

    def take(self, rows: Ints) -> Table:
        return table_of([self.rows[row] for row in rows.tolist()])


class _FlatColumns(Mapping[str, Column]):
    def __init__(self, rows: list[object]) -> None:
        self._rows = rows

    @cached_property
    def table(self) -> Table:
        return table_of([it.flat() if type(it) is Points else it for it in self._rows])

    def __getitem__(self, name: str) -> Column:
        return self.table.columns[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.table.columns)

    def __len__(self) -> int:
        return len(self.table.columns)


def table_of(rows: list[object]) -> Table:
    """From records, `Points` and `Rejected`."""
    kinds = set(map(type, rows))
    rejected = {}
    if Rejected in kinds:
        rejected = {at: str(it) for at, it in enumerate(rows) if type(it) is Rejected}
    if Points in kinds:
        return PointTable(len(rows), _FlatColumns(rows), rejected, rows)
    return Table.from_records(rows, rejected)


def flattened(table: Table) -> Table:
    """With each row of points as a record. That may reject more of them."""
    return table.columns.table if isinstance(table.columns, _FlatColumns) else table


def rows_of(table: Table) -> list[object]:
    """What `table_of` takes."""
    if isinstance(table, PointTable):
        return table.rows
    rows: list[object] = [*table.records()]
    for row, reason in table.rejected.items():
        rows[row] = Rejected(reason)
    return rows


def concatenated(tables: Sequence[Table]) -> Table:
    if any(isinstance(table, PointTable) for table in tables):
        return table_of([*chain.from_iterable(map(rows_of, tables))])
    return Table.joined(tables)


def time_field(table: Table) -> str | None:
    """The field that holds events' times, by its name."""
    return next((it for it in ("time", TIME, "@timestamp", "ts") if it in table.columns), None)


def times_of(table: Table, name: str | None, timezone: str) -> Floats:
    """Each row's seconds since 1970, or NaN. Points have their own, unless another is named."""
    if isinstance(table, PointTable) and name in (None, TIME):
        cells = [it[0].time if type(it) is Points else None for it in table.rows]
        try:
            return epoch_seconds(np.array(cells, np.float64).reshape(table.size), timezone)
        except (ValueError, TypeError, OverflowError):
            name = TIME
    if name not in table.columns:
        return np.full(table.size, np.nan)
    return epoch_seconds(table.columns[str(name)], timezone)
