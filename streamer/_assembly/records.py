"""A metric feed's records as arrays, and the table that they make."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from anydensity._api.data import Bools, Column, Floats, Ints, Table, column_of
from streamer._formats.points import table_of

Values = dict[str, Any]


class Names(list[str]):
    """Fields' names, each of which keeps its place."""

    def __init__(self) -> None:
        self._places: dict[str, int] = {}

    def place(self, name: str) -> int:
        if name not in self._places:
            self._places[name] = len(self)
            self.append(name)
        return self._places[name]


@dataclass(frozen=True, eq=False)
class Records:
    """The m values of some records, in the order of their `rows`."""

    names: Names
    texts: list[str | None]  # the first is None
    rows: Ints  # [m]
    fields: Ints  # [m], places in the names
    numbers: Floats  # [m], NaN for a label
    labels: Ints  # [m], places in the texts

    def __getitem__(self, at: slice | Ints | Bools) -> "Records":
        arrays = self.rows[at], self.fields[at], self.numbers[at], self.labels[at]
        return Records(self.names, self.texts, *arrays)

    def span(self, start: int, stop: int) -> slice:
        """Of the values of these rows."""
        return slice(*self.rows.searchsorted([start, stop]).tolist())

    def values(self, row: int) -> Values:
        own = self[self.span(row, row + 1)]
        names, cells = map(self.names.__getitem__, own.fields.tolist()), own.numbers.tolist()
        for at in np.flatnonzero(np.isnan(own.numbers)).tolist():
            cells[at] = self.texts[own.labels[at]]
        return dict(zip(names, cells, strict=True))

    def present(self) -> dict[int, str]:
        """The fields that have any value, by their places."""
        return {it: self.names[it] for it in np.flatnonzero(np.bincount(self.fields)).tolist()}

    def with_labels(self, labels: Sequence[dict[str, str | None]]) -> "Records":
        """With these after each row's values."""
        rows = np.repeat(np.arange(len(labels)), [*map(len, labels)])
        fields = [self.names.place(name) for some in labels for name in some]
        texts = self.texts + [text for some in labels for text in some.values()]
        at = self.rows.searchsorted(rows, "right")
        return Records(
            self.names,
            texts,
            np.insert(self.rows, at, rows),
            np.insert(self.fields, at, fields),
            np.insert(self.numbers, at, np.nan),
            np.insert(self.labels, at, np.arange(len(self.texts), len(texts))),
        )


class Record(NamedTuple):
    among: Records
    row: int
    context: Values  # its key and its time

    def as_dict(self) -> Values:
        return self.context | self.among.values(self.row)


def table_from(rows: list[Any]) -> Table:
    """As `table_of`. Where a row is a `Record`, the others are too, or else `Rejected`."""
    records = {at: it for at, it in enumerate(rows) if type(it) is Record}
    if not records:
        return table_of(rows)
    contexts = [it.context if type(it) is Record else {} for it in rows]
    columns = {
        name: column_of([it.get(name) for it in contexts]) for name in contexts[min(records)]
    }
    labels: dict[str, dict[int, object]] = {}
    for among, places in groupby(records, lambda at: records[at].among):
        own = np.fromiter(places, np.int64)
        first, last = records[own[0]].row, records[own[-1]].row
        values = among[among.span(first, last + 1)]
        for name, column in _columns(values, values.rows - first, len(own)):
            if name not in columns:
                columns[name] = np.full(len(rows), np.nan)
            columns[name][own] = column
        texts = values[np.flatnonzero(values.labels)]
        places_in_table = own[texts.rows - first].tolist()
        for row, field, text in zip(places_in_table, texts.fields, texts.labels, strict=True):
            labels.setdefault(among.names[field], {})[row] = among.texts[text]
    for name, some in labels.items():
        cells = enumerate(columns[name].tolist())
        columns[name] = column_of([it if it == it else some.get(row) for row, it in cells])
    rejected = {at: str(it) for at, it in enumerate(rows) if at not in records}
    return Table(len(rows), columns, rejected)


def _columns(values: Records, rows: Ints, size: int) -> Iterator[tuple[str, Column]]:
    """Each field's numbers [size], with `values` in these `rows` [m], in the order of first use."""
    count = len(values.fields)
    firsts = np.full(len(values.names), count)
    np.minimum.at(firsts, values.fields, np.arange(count))
    fields = values.fields[np.sort(firsts[firsts < count])]
    places, cells = np.empty_like(firsts), np.full((len(fields), size), np.nan)
    places[fields] = np.arange(len(fields))
    cells[places[values.fields], rows] = values.numbers
    return zip(map(values.names.__getitem__, fields.tolist()), cells, strict=True)
