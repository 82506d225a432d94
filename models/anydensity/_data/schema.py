"""The modelled fields, and the translation between tables and rows."""

import math
from collections import Counter
from dataclasses import dataclass, field
from zlib import crc32

import numpy as np

from anydensity._data.inference import CATEGORICAL, KINDS, NUMERIC
from anydensity._data.support import Support
from anydensity._data.table import Table
from anydensity._data.values import LARGEST, numbers
from anydensity._data.vocabulary import MAX_CATEGORIES, Vocabulary
from anydensity._jit.arrays import Floats, Ints
from anydensity._jit.decorators import borrowing_kernel
from anydensity._jit.simd.vectors import put
from anydensity._options import Options
from anydensity._state import Stored

MAX_FIELDS = 256
MAX_IGNORED = 1024
OVER_LIMIT = f"over the limit of {MAX_FIELDS} fields"


@dataclass
class Field(Stored):
    """A modelled field, numeric or categorical."""

    name: str
    vocabulary: Vocabulary | None = None  # None for a numeric field
    invalid: int = 0  # cells that were not numbers
    lowest: float = np.inf  # the smallest number learned
    support: Support | None = field(default=None, compare=False)  # None until it learns a number

    @property
    def kind(self) -> str:
        return CATEGORICAL if self.vocabulary else NUMERIC

    @property
    def unencoded(self) -> int:
        """Cells that were no numbers, or labels learned as `other`."""
        return self.vocabulary.overflow if self.vocabulary else self.invalid

    @property
    def floor(self) -> float:
        """Tails cross zero, but a field that has never been negative is not reported as such."""
        return 0.0 if 0 <= self.lowest < np.inf else -np.inf

    def note(self, rows: Floats, column: int) -> None:
        """Learn which values a numeric field takes, from its column of `rows` [n, width]."""
        self.support = self.support or Support()
        self.support.note(rows, column)

    def as_cell(self, value: float) -> float:
        """An `int` if this field's values are whole, and so is this one."""
        whole = self.support and self.support.whole and abs(value) < 2**53 and value.is_integer()
        return int(value) if whole else value

    def frozen(self) -> "Field":
        """A copy, less the support, that later learning does not change."""
        vocabulary = self.vocabulary and Vocabulary(self.vocabulary.labels)
        return Field(self.name, vocabulary, self.invalid, self.lowest)

    def first_values(self, labels: list[str]) -> Floats:
        """Encode a new field's first values, which also start its vocabulary."""
        column = np.array(labels, dtype=object)
        if self.vocabulary is None:
            return numbers(column)[0]
        # Ties go by a hash. Of labels that come in turn, the known ones would else form a burst.
        counts = Counter(labels)
        ranked = sorted(counts, key=lambda it: (-counts[it], crc32(it.encode(errors="replace"))))
        self.vocabulary = Vocabulary(sorted(ranked[:MAX_CATEGORIES]))
        return self.vocabulary.encode(column)


@dataclass
class Schema(Stored):
    """The modelled fields, and the reason that each `ignored` one is left out.

    `fields` are in input order. A row's `columns` are sorted, so that order changes nothing.
    """

    fields: list[Field] = field(default_factory=list)
    ignored: dict[str, str] = field(default_factory=dict)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(entry.name for entry in self.fields)

    @property
    def columns(self) -> list[Field]:
        return sorted(self.fields, key=lambda entry: (entry.vocabulary is not None, entry.name))

    @property
    def sizes(self) -> Ints:
        """The number of codes of each categorical column."""
        return np.array([c.vocabulary.size for c in self.columns if c.vocabulary], np.int64)

    def declared_resolution(self, options: Options) -> Floats:
        """Each numeric column's resolution from the options, or NaN."""
        numeric = [entry.name for entry in self.columns if not entry.vocabulary]
        return np.array([options.resolution_of(name) for name in numeric], np.float64)

    def admit(self, name: str, role: str) -> bool:
        """Add a field, or note why it is ignored. `role` is what `infer` returns.

        A field that is modelled already starts afresh in its place, or leaves.
        """
        self.ignored.pop(name, None)
        place = self.names.index(name) if name in self.names else len(self.fields)
        del self.fields[place : place + 1]
        if role in KINDS:
            if len(self.fields) < MAX_FIELDS:
                self.fields.insert(
                    place, Field(name, Vocabulary() if role == CATEGORICAL else None)
                )
                return True
            role = OVER_LIMIT
        if len(self.ignored) < MAX_IGNORED:
            self.ignored[name] = role
        return False

    def encode(self, table: Table, learn: bool = False) -> Floats:
        """Rows [n, width]. With `learn`, new labels and invalid cells are noted."""
        rows = np.empty((table.size, len(self.fields)))
        for j, entry in enumerate(self.columns):
            if (column := table.columns.get(entry.name)) is None:
                rows[:, j] = np.nan
            elif entry.vocabulary:
                rows[:, j] = entry.vocabulary.encode(column, learn)
            else:
                values, invalid = numbers(column) if column.dtype != np.float64 else (column, 0)
                lowest = _write_column(values, rows, j)
                if learn:
                    entry.invalid += invalid
                    entry.lowest = min(entry.lowest, lowest) + 0.0
                    entry.note(rows, j)
        return rows

    def decode(self, rows: Floats) -> list[dict[str, object]]:
        """Records, with None for a category that the vocabulary lacks."""
        cells = {
            entry.name: entry.vocabulary.decode(column)
            if entry.vocabulary
            else [*map(entry.as_cell, column.tolist())]
            for entry, column in zip(self.columns, rows.T, strict=True)
        }
        names = self.names
        columns = [cells[name] for name in names]
        return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


@borrowing_kernel
def _write_column(values: Floats, rows: Floats, j: int) -> float:
    """Write `values` [n], clipped as by `numbers`, to `rows[:, j]`. Returns the smallest."""
    lowest = np.inf
    for i in range(min(len(values), len(rows))):
        value = values[i]
        if abs(value) > LARGEST:
            value = math.copysign(LARGEST, value) if abs(value) < np.inf else np.nan
        lowest = value if value < lowest else lowest
        put(rows, i * rows.shape[1] + j, value)
    return lowest
