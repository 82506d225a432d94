"""Tables whose rows are points. `_assembly` builds records from them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from anydensity._api.data import Column, Floats, Ints, Table, epoch_seconds
from streamer._formats.columns import Point, Points, ranges

TIME = "timestamp"
REPEATED_NAME = "repeated_name"


class Rejected(str):
    """Stands in a record's place, and is the reason."""


class PointRow(list[Point]):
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


@dataclass(frozen=True, kw_only=True)
class PointTable(Table):
    """Row i has the next `counts[i]` of the `points`. Its columns are made only if they are read.

    A row with none is in `others`, as a record or `Rejected`.
    """

    points: Points
    counts: Ints
    others: dict[int, object]

    @cached_property
    def firsts(self) -> Ints:
        """Each row's first point."""
        return np.cumsum(self.counts) - self.counts

    def slice(self, start: int, stop: int) -> Table:
        return self.take(np.arange(start, min(stop, self.size)))

    def take(self, rows: Ints) -> Table:
        counts = self.counts[rows]
        others = {at: self.others[int(rows[at])] for at in np.flatnonzero(counts == 0).tolist()}
        return point_table(self.points[ranges(self.firsts[rows], counts)], counts, others)

    def rejecting(self, reasons: Mapping[int, str]) -> Table:
        """With these rows rejected too."""
        counts = self.counts.copy()
        counts[[*reasons]] = 0
        others = self.others | {row: Rejected(reason) for row, reason in reasons.items()}
        return point_table(self.points[ranges(self.firsts, counts)], counts, others)


class _FlatColumns(Mapping[str, Column]):
    def __init__(self, points: Points, counts: Ints, others: dict[int, object]) -> None:
        self._points, self._counts, self._others = points, counts, others

    def rows(self) -> list[object]:
        points, spans = self._points.singly(), pairwise([0, *self._counts.cumsum().tolist()])
        return [
            PointRow(points[start:stop]) if start < stop else self._others[row]
            for row, (start, stop) in enumerate(spans)
        ]

    @cached_property
    def table(self) -> Table:
        return table_of([it.flat() if type(it) is PointRow else it for it in self.rows()])

    def __getitem__(self, name: str) -> Column:
        return self.table.columns[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.table.columns)

    def __len__(self) -> int:
        return len(self.table.columns)


def point_table(points: Points, counts: Ints, others: dict[int, object]) -> Table:
    """A `PointTable`, or without any points an ordinary one."""
    if not len(points):
        return table_of([others[row] for row in range(len(counts))])
    rejected = {row: str(it) for row, it in sorted(others.items()) if type(it) is Rejected}
    columns = _FlatColumns(points, counts, others)
    return PointTable(len(counts), columns, rejected, points=points, counts=counts, others=others)


def table_of(rows: list[object]) -> Table:
    """From records, `PointRow` and `Rejected`."""
    kinds = set(map(type, rows))
    if PointRow in kinds:
        points = Points.of([point for it in rows if type(it) is PointRow for point in it])
        counts = np.array([len(it) if type(it) is PointRow else 0 for it in rows], np.int64)
        others = {row: rows[row] for row in np.flatnonzero(counts == 0).tolist()}
        return point_table(points, counts, others)
    rejected = {}
    if Rejected in kinds:
        rejected = {at: str(it) for at, it in enumerate(rows) if type(it) is Rejected}
    return Table.from_records(rows, rejected)


def flattened(table: Table) -> Table:
    """With each row of points as a record. That may reject more of them."""
    return table.columns.table if isinstance(table.columns, _FlatColumns) else table


def rows_of(table: Table) -> list[object]:
    """What `table_of` takes."""
    if isinstance(table.columns, _FlatColumns):
        return table.columns.rows()
    rows: list[object] = [*table.records()]
    for row, reason in table.rejected.items():
        rows[row] = Rejected(reason)
    return rows


def concatenated(tables: Sequence[Table]) -> Table:
    if not (points := [it.points for it in tables if isinstance(it, PointTable)]):
        return Table.joined(tables)
    counts, others = [], dict[int, object]()
    for table, first in zip(
        tables, accumulate((it.size for it in tables), initial=0), strict=False
    ):
        counts.append(table.counts if isinstance(table, PointTable) else np.zeros(table.size, int))
        own = table.others.items() if isinstance(table, PointTable) else enumerate(rows_of(table))
        others |= {first + row: it for row, it in own}
    return point_table(Points.joined(points), np.concatenate(counts), others)


def interleaved(tables: Sequence[Table], origins: Sequence[Ints]) -> tuple[Table, list[int]]:
    """The rows of all `tables` in the order of their messages, which are their `origins`."""
    order = np.argsort(every := np.concatenate(origins), kind="stable")
    return concatenated(tables).take(order), every[order].tolist()


def time_field(table: Table) -> str | None:
    """The field that holds events' times, by its name."""
    return next((it for it in ("time", TIME, "@timestamp", "ts") if it in table.columns), None)


def times_of(table: Table, name: str | None, timezone: str) -> Floats:
    """Each row's seconds since 1970, or NaN. Points have their own, unless another is named."""
    if isinstance(table, PointTable) and name in (None, TIME):
        times, filled = np.full(table.size, np.nan), table.counts > 0
        try:
            times[filled] = table.points.times[table.firsts[filled]].astype(np.float64)
            return epoch_seconds(times, timezone)
        except (ValueError, TypeError, OverflowError):
            name = TIME
    if name not in table.columns:
        return np.full(table.size, np.nan)
    return epoch_seconds(table.columns[str(name)], timezone)
