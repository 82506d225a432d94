"""Records as named columns of raw values: what every source produces."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import lru_cache
from itertools import accumulate, chain, repeat
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anydensity._data import frames
from anydensity._errors import InputError
from anydensity._options import Options

MAX_DEPTH = 16
MAX_RECORD_FIELDS = 1024
MAX_NAME_LENGTH = 256

Column = frames.Column
_ABSENT_OR_NUMBER = {float, int, type(None)}
_SCALARS = _ABSENT_OR_NUMBER | {str, bool}
_IMMUTABLE = Real | str | date | np.generic | None
Flat = dict[str, Any]


@dataclass(frozen=True)
class Table:
    """`size` records, by column.

    A column is float64 with NaN for an absent value, or holds objects: numbers, text, booleans,
    and None for an absent value. Both spellings of a number mean the same. `rejected` gives the
    reason for each row that could not be read; such a row holds no values, and keeps its place.
    """

    size: int
    columns: Mapping[str, Column]
    rejected: dict[int, str] = field(default_factory=dict)

    def slice(self, start: int, stop: int) -> "Table":
        """The rows from `start` up to `stop`."""
        stop = min(stop, self.size)
        return Table(
            stop - start,
            _columns(self.columns.records[start:stop])
            if isinstance(self.columns, _SparseColumns)
            else {name: column[start:stop] for name, column in self.columns.items()},
            {row - start: why for row, why in self.rejected.items() if start <= row < stop},
        )

    def take(self, rows: NDArray[np.int64]) -> "Table":
        """These `rows`, in this order."""
        places = enumerate(rows.tolist() if self.rejected else ())
        return Table(
            len(rows),
            _columns([self.columns.records[row] for row in rows.tolist()])
            if isinstance(self.columns, _SparseColumns)
            else {name: column[rows] for name, column in self.columns.items()},
            {place: self.rejected[row] for place, row in places if row in self.rejected},
        )

    def records(self) -> list[Flat]:
        """Each row's present values."""
        rows: list[Flat] = [{} for _ in range(self.size)]
        if isinstance(self.columns, _SparseColumns):
            pairs = (record.items() for record in self.columns.records)
            return [
                {name: it for name, it in some if it is not None and it == it} for some in pairs
            ]
        for name, column in self.columns.items():
            filled = np.flatnonzero(column != None if column.dtype == object else column == column)  # noqa: E711
            for row, value in zip(filled.tolist(), column[filled].tolist(), strict=True):
                rows[row][name] = value
        return rows

    @classmethod
    def joined(cls, tables: Sequence["Table"]) -> "Table":
        """One after another."""
        starts = [0, *accumulate(table.size for table in tables)]
        rejected = {
            start + row: reason
            for start, table in zip(starts, tables, strict=False)
            for row, reason in table.rejected.items()
        }
        names = dict.fromkeys(chain.from_iterable(table.columns for table in tables))
        dense = (it for it in tables if not isinstance(it.columns, _SparseColumns))
        if _is_sparse(len(names) * starts[-1], sum(len(it.columns) * it.size for it in dense)):
            return cls(starts[-1], _columns([r for it in tables for r in it.records()]), rejected)
        return cls(starts[-1], {name: _joined(tables, name) for name in names}, rejected)

    @classmethod
    def from_records(
        cls, records: Sequence[object], rejected: Mapping[int, str] | None = None
    ) -> "Table":
        """Read dicts, giving nested values dotted names. Rows in `rejected` are not looked at."""
        reasons = dict(rejected or {})
        flat: list[Any] = list(records)
        for row in reasons:
            flat[row] = {}
        if (columns := _columns_if_flat(flat)) is None:
            for row, record in enumerate(flat):
                try:
                    flat[row] = _leaves(record)
                except _Unreadable as error:
                    flat[row], reasons[row] = {}, str(error)
            columns = _columns(flat)
        return cls(len(flat), columns, reasons)

    @classmethod
    def of(cls, rows: Any, names: Sequence[str] = (), options: Options | None = None) -> "Table":
        """Read a data frame, a list of dicts, or a 2-D array whose columns are `names`.

        The key and the time of the `options` may be in a frame's index.
        """
        if is_records(rows):
            return cls.from_records(rows)
        if (frame := frames.as_frame(rows)) is not None:
            return cls(len(frame), frames.columns_of(frame, options or Options()))
        if hasattr(rows, "toarray"):
            raise InputError("sparse matrices are not supported; give a dense array")
        array = np.asarray(rows, dtype=object if isinstance(rows, Sequence) else None)
        if array.dtype.kind == "c":
            raise InputError("Complex data not supported")
        if array.ndim != 2:
            raise InputError("Reshape your data: expected a 2-D array, a frame or a list of dicts")
        names = names or [f"x{index}" for index in range(array.shape[1])]
        if len(names) != array.shape[1]:
            raise WidthError(len(names), array.shape[1])
        frames.require_distinct(names)
        return cls(len(array), {name: frames.typed(array[:, at]) for at, name in enumerate(names)})


class WidthError(InputError):
    """An array has another number of columns than its names."""

    def __str__(self) -> str:
        return "expected {} columns, but the array has {}".format(*self.args)


def is_records(rows: Any) -> bool:
    return isinstance(rows, Sequence) and (not rows or isinstance(rows[0], Mapping))


def _joined(tables: Sequence[Table], name: str) -> Column:
    parts = [it.columns[name] if name in it.columns else np.full(it.size, np.nan) for it in tables]
    if any(it.dtype == object for it in parts):
        parts = [
            it if it.dtype == object else np.where(np.isnan(it), np.array(None), it) for it in parts
        ]
    return np.concatenate(parts)


def _is_sparse(cells: int, values: int) -> bool:
    return cells > 2**16 + 8 * values


def flat_copy(record: Any) -> Flat | None:
    """A record's values by their dotted names. None if it is unreadable, or a value can change."""
    if type(record) is dict and _SCALARS.issuperset(map(type, record.values())) and _valid(*record):
        return record.copy()
    try:
        leaves = _leaves(record)
    except _Unreadable:
        return None
    return leaves if all(map(isinstance, leaves.values(), repeat(_IMMUTABLE))) else None


@lru_cache(16, typed=True)
def _valid(*names: object) -> bool:
    """Whether a record's keys are its fields' names as they stand."""
    valid = (type(name) is str and len(name) <= MAX_NAME_LENGTH for name in names)
    return len(names) <= MAX_RECORD_FIELDS and all(valid)


def column_of(values: list[object]) -> Column:
    """A float64 column where all values are numbers or None, else one of objects."""
    if set(map(type, values)) <= _ABSENT_OR_NUMBER:
        try:
            column = np.fromiter(values, dtype=np.float64, count=len(values))
        except OverflowError:
            pass
        else:
            # Larger integers may be identifiers or categories, which rounding would merge.
            if not (np.abs(column) >= 2.0**53).any():
                return column
    return np.fromiter(values, dtype=object, count=len(values))


class _Unreadable(Exception):
    """Carries the reason under which a record is rejected."""


def _columns_if_flat(records: list[Any]) -> Mapping[str, Column] | None:
    """The columns, if every record is within the limits and needs no flattening."""
    if set(map(type, records)) != {dict} or max(map(len, records)) > MAX_RECORD_FIELDS:
        return None
    if not _SCALARS.issuperset(map(type, records[0].values())):
        return None
    columns = _columns(records)
    if isinstance(columns, _SparseColumns):
        return None
    for name, column in columns.items():
        if type(name) is not str or len(name) > MAX_NAME_LENGTH:
            return None
        if column.dtype == object and not _SCALARS.issuperset(map(type, column)):
            return None
    return columns


def _leaves(record: object) -> Flat:
    if not isinstance(record, dict | Mapping):
        raise _Unreadable("not_an_object")
    leaves: Flat = {}
    _walk(leaves, "", record.items(), 1)
    return leaves


def _walk(leaves: Flat, prefix: str, items: Iterable[tuple[object, Any]], depth: int) -> None:
    if depth > MAX_DEPTH:
        raise _Unreadable("too_deep")
    for key, value in items:
        name = f"{prefix}{key}"
        if len(name) > MAX_NAME_LENGTH:
            raise _Unreadable("name_too_long")
        if isinstance(value, frames.DURATIONS):
            value = frames.seconds(value)
        if isinstance(value, dict):
            _walk(leaves, f"{name}.", value.items(), depth + 1)
        elif isinstance(value, (list, tuple)):
            _walk(leaves, f"{name}.", enumerate(value), depth + 1)
        elif name in leaves:  # as in {"a.b": 1, "a": {"b": 2}}
            if leaves[name] is None:
                leaves[name] = value
            elif value is not None and not np.array_equal(value, leaves[name]):
                raise _Unreadable("repeated_name")
        elif len(leaves) == MAX_RECORD_FIELDS:
            raise _Unreadable("too_many_fields")
        else:
            leaves[name] = value


def _columns(records: list[Flat]) -> Mapping[str, Column]:
    names = list(records[0]) if records else []
    if all(map(names.__eq__, map(list, records))):
        cells = list(chain.from_iterable(map(dict.values, records)))
        if cells and type(cells[0]) is float and (whole := column_of(cells)).dtype != object:
            return dict(zip(names, whole.reshape(len(records), -1).T.copy(), strict=True))
        return {name: column_of(cells[at :: len(names)]) for at, name in enumerate(names)}
    names = list(dict.fromkeys(chain.from_iterable(records)))
    if _is_sparse(len(names) * len(records), sum(map(len, records))):
        return _SparseColumns(records)
    return {name: column_of(list(map(dict.get, records, repeat(name)))) for name in names}


class _SparseColumns(Mapping[str, Column]):
    """Columns built only when asked for.

    Where records share few names, all the columns together would take quadratic memory.
    """

    def __init__(self, records: list[Flat]) -> None:
        self.records = records
        self._rows: dict[str, list[int]] = {}
        for row, record in enumerate(records):
            for name in record:
                self._rows.setdefault(name, []).append(row)

    def __getitem__(self, name: str) -> Column:
        rows = self._rows[name]
        values = column_of([self.records[row][name] for row in rows])
        column = np.full(len(self.records), None if values.dtype == object else np.nan)
        column[rows] = values
        return column

    def __contains__(self, name: object) -> bool:
        return name in self._rows

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)
