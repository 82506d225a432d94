"""A uniform sample, of bounded size, of the rows that have been read."""

from collections import Counter
from dataclasses import replace

import numpy as np

from anydensity._data.batch import NO_FIELD
from anydensity._data.inference import infer
from anydensity._data.pending import conclusive, labels_of
from anydensity._data.schema import Field, Schema
from anydensity._data.table import MAX_RECORD_FIELDS, Column, Table
from anydensity._data.values import first_labels, label, numbers
from anydensity._data.vocabulary import MAX_CATEGORIES, Vocabulary
from anydensity._data.warmup import WARM_UP, infer_schema, records_of
from anydensity._data.watch import Watch
from anydensity._errors import InputError
from anydensity._jit.arrays import Floats
from anydensity._options import Options
from anydensity._state import clone

# With the seed alone, the keys would be the very numbers that a table simulated from it was made
# of, and the sample's order would follow its values.
_SALT = 0x5A3D
_LONGEST_PERIOD = 65536  # rows between reviews of the fields
_MAX_LABELS = 16384  # of one field; the commonest of them make its vocabulary


class Sampler:
    """Each row draws a random key, and those with the lowest keys are kept, in key order.

    So any run of the sample is a uniform sample too, however the table was sorted.
    """

    def __init__(self, options: Options, cells: int) -> None:
        self.records = 0
        self.rejected: Counter[str] = Counter()
        self._options, self._cells = options, cells
        self._rng = np.random.default_rng([options.seed, _SALT])
        self._schema: Schema | None = None
        self._early: list[dict[str, str]] = []
        self._late: dict[str, list[tuple[float, str]]] = {}  # each value, with its row's key
        self._watch, self._seen, self._due = Watch(), 0, 0  # in rows since the warm-up
        self._parts: list[Floats] = []  # [n, 1 + fields]: the key, then cells in the fields' order
        self._threshold = 1.0  # a row with a higher key cannot be kept

    @property
    def width(self) -> int:
        return len(self._schema.fields) if self._schema else 0

    def add(self, table: Table) -> None:
        self.rejected.update(table.rejected.values())
        self.records += table.size - len(table.rejected)
        start = 0
        while self._schema is None and start < table.size:
            part = table.slice(start, start + WARM_UP - len(self._early))
            self._early += filter(None, records := records_of(part, self._options))
            self._reject(records.count(None) - len(part.rejected))
            start += part.size
            if len(self._early) >= WARM_UP:
                self._start()
        while start < table.size:
            if self._seen == self._due:
                self._review()
            self._keep(part := table.slice(start, start + self._due - self._seen))
            self._watch.observe_known(part, self._seen)
            start, self._seen = start + part.size, self._seen + part.size

    def draw(self, limit: int | None = None) -> tuple[Schema, Floats]:
        """The fields, and up to `limit` encoded rows in random order."""
        if self._schema is None and not self._early:
            raise InputError("there are no records to learn from")
        schema = clone(self._schema or self._start())
        keys, *columns = self._compact()[:limit].T
        cells = dict(zip(schema.names, columns, strict=True))
        for name, late in self._late.items():
            labels = [text for _, text in late]
            enough = conclusive(name, labels, self._options)
            role = infer(name, labels, self._options) if enough else "nearly empty"
            if late and schema.admit(name, role):
                cells[name] = _column(schema.fields[-1], late, keys)
        _require_fields(schema)
        for at, entry in enumerate(schema.fields):
            if entry.vocabulary:
                kept, cells[entry.name] = _commonest(entry.vocabulary, cells[entry.name])
                schema.fields[at] = replace(entry, vocabulary=kept)
        rows = np.column_stack([cells[entry.name] for entry in schema.columns])
        return schema, rows[~np.isnan(rows).all(axis=1)]

    def require_fields(self) -> None:
        """Refuse a table whose fields have been inferred, and all left out."""
        if self._schema:
            _require_fields(self._schema)

    def _start(self) -> Schema:
        self._schema = infer_schema(self._early, self._options)
        self._keep(Table.from_records(self._early))
        return self._schema

    def _reject(self, count: int) -> None:
        self.records -= count
        self.rejected += Counter({NO_FIELD: count})

    def _keep(self, table: Table) -> None:
        assert self._schema
        keys = self._rng.random(table.size)
        self._admit(self._schema, table, keys)
        picks, room = np.flatnonzero(keys < self._threshold), self._capacity
        if len(picks) > room:
            picks = picks[np.argpartition(keys[picks], room)[:room]]
        part = np.full((len(picks), 1 + self.width), np.nan)
        part[:, 0] = keys[picks]
        for at, entry in enumerate(self._schema.fields, 1):
            if entry.name in table.columns:
                part[:, at] = _encode(entry, table.columns[entry.name][picks])
        empty = np.isnan(part[:, 1:]).all(axis=1)
        if empty.any():  # a row that has only a late field waits for it
            empty &= ~np.isin(part[:, 0], [key for late in self._late.values() for key, _ in late])
        self._reject(sum(row not in table.rejected for row in picks[empty].tolist()))
        self._parts.append(part[~empty])
        if sum(map(len, self._parts)) > 1.5 * room or len(self._parts) > 4096:
            self._compact()

    def _admit(self, schema: Schema, table: Table, keys: Floats) -> None:
        """Infer the fields that the first records lacked, as their values come."""
        known = {*schema.names, *schema.ignored}
        for name in table.columns:
            if name in known or (name not in self._late and len(self._late) >= MAX_RECORD_FIELDS):
                continue
            earlier, column = self._late.setdefault(name, []), table.columns[name]
            labels = [text for _, text in earlier] + first_labels(column, WARM_UP - len(earlier))
            if len(labels) < WARM_UP:
                cells = labels_of(table, [name], WARM_UP).get(name, ())
                earlier += ((float(keys[row]), text) for row, text in cells)
                continue
            del self._late[name]
            if schema.admit(name, infer(name, labels, self._options)) and earlier:
                rows = self._compact()
                rows[:, -1] = _column(schema.fields[-1], earlier, rows[:, 0])

    def _review(self) -> None:
        """Change the fields' roles. The rows so far lose the values of those that change."""
        schema, self._due = (
            self._schema,
            self._seen + min(max(self._seen // 8, 128), _LONGEST_PERIOD),
        )
        assert schema
        changes = self._watch.review(schema, self._options, self._seen, counted=False)
        if not changes:
            return
        keys, *columns = self._compact().T
        cells = {k: v for k, v in zip(schema.names, columns, strict=True) if k not in changes}
        for name, change in changes.items():
            schema.admit(name, change.role)
        blank = np.full(len(keys), np.nan)
        rows = np.column_stack([keys, *(cells.get(name, blank) for name in schema.names)])
        self._parts = [rows[~np.isnan(rows[:, 1:]).all(axis=1)]]

    @property
    def _capacity(self) -> int:
        return max(2048, self._cells // max(self.width, 4))

    def _compact(self) -> Floats:
        keys = np.concatenate([part[:, 0] for part in self._parts])
        order = np.argsort(keys)[: self._capacity]
        places = np.full(len(keys), -1)
        places[order] = np.arange(len(order))
        whole = np.full((len(order), 1 + self.width), np.nan)
        while self._parts:
            part = self._parts.pop()
            places, own = np.split(places, [len(places) - len(part)])
            whole[own[own >= 0], : part.shape[1]] = part[own >= 0]
        if len(whole) == self._capacity:
            self._threshold = float(whole[-1, 0])
        self._parts = [whole]
        return whole


def _require_fields(schema: Schema) -> None:
    if not schema.fields:
        reasons = [f"{name!r} is {why}" for name, why in schema.ignored.items()][:5]
        raise InputError(f"no field can be modelled: {'; '.join(reasons) or 'all are empty'}")


def _column(entry: Field, cells: list[tuple[float, str]], keys: Floats) -> Floats:
    """A late field's first values [n], in the rows that have these `keys` [n]."""
    column, labels = np.full(len(keys), np.nan), dict(cells)
    places = np.flatnonzero(np.isin(keys, list(labels)))
    column[places] = _encode(entry, np.array([labels[key] for key in keys[places]], object))
    return column


def _encode(entry: Field, column: Column) -> Floats:
    """Numbers, or codes in a vocabulary that grows as labels are met."""
    if entry.vocabulary is None:
        values, invalid = numbers(column)
        entry.invalid += invalid
        entry.lowest = float(np.fmin.reduce(values, initial=entry.lowest))
        return values
    cells, back = column, np.arange(len(column))
    if column.dtype != object:
        cells, back = np.unique(column, return_inverse=True)
    codes, labels = entry.vocabulary.encode(cells), entry.vocabulary.labels
    if len(labels) < _MAX_LABELS and (new := codes == 0).any():
        fresh = filter(None, dict.fromkeys(map(label, cells[new])))
        entry.vocabulary = Vocabulary([*labels, *fresh][:_MAX_LABELS])
        codes[new] = entry.vocabulary.encode(cells[new])
    return codes[back]


def _commonest(met: Vocabulary, codes: Floats) -> tuple[Vocabulary, Floats]:
    """The vocabulary of the commonest labels, and the codes in it."""
    known = ~np.isnan(codes)
    old = codes[known].astype(np.int64)
    counts = np.bincount(old, minlength=met.size)[1:]
    common = np.argsort(-counts, kind="stable")[:MAX_CATEGORIES]
    kept = Vocabulary(sorted(met.labels[at] for at in common if counts[at]))
    new = codes.copy()
    new[known] = np.append(0.0, kept.encode(np.array(met.labels, dtype=object)))[old]
    kept.overflow = int((new == 0).sum())
    return kept, new
