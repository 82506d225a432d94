"""Rows with weights, for members and a stack that take none.

In a table of categories and whole numbers, whole weights are counts, and rows are repeated.
Elsewhere a copy of a training row among the validation rows would reward members that memorise. So
there the weight goes through the sampler as a field, and each part of the split is drawn again from
its own rows, in proportion.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from anydensity._data.schema import Schema
from anydensity._data.table import Table
from anydensity._errors import InputError
from anydensity._jit.arrays import Floats, Ints
from anydensity._options import Options

_FIELD = "(weight)"
_MAX_CELLS = 2**22  # of a table with its rows repeated


def checked(weights: Any, rows: int) -> Floats:
    """A weight [rows] for each row. One number stands for all."""
    found = np.asarray(weights, np.float64)
    if found.shape not in ((), (rows,)):
        raise InputError(f"sample_weight has the shape {found.shape}, and there are {rows} rows")
    if not ((found >= 0) & (found < np.inf)).all():
        raise InputError("sample_weight must hold finite numbers from 0 up")
    if not found.any():
        raise InputError("sample_weight is zero for every row; at least one must be non-zero")
    return np.broadcast_to(found, rows)


def weighted(table: Table, weights: Floats, options: Options) -> tuple[Table, Options]:
    """The table to fit in place of this one, and the options to sample it by."""
    table, weights = table.take(kept := np.flatnonzero(weights)), weights[kept]
    numbers = (it for it in table.columns.values() if it.dtype != object)
    if all(map(_is_whole, (weights, *numbers))):
        size = int(min(weights.sum(), max(_MAX_CELLS // max(len(table.columns), 1), table.size)))
        if weights.max() > 1:
            table = table.take(_drawn(weights, size, np.random.default_rng(options.seed)))
        return table, options
    if weights.min() == weights.max():
        return table, options
    columns = {_FIELD: weights / weights.max(), **table.columns}
    chosen = options.fields and (*options.fields, _FIELD)
    options = replace(options, fields=chosen, numeric=(*options.numeric, _FIELD))
    return Table(table.size, columns, table.rejected), options


def taken_out(schema: Schema, rows: Floats) -> tuple[Schema, Floats, Floats | None]:
    """A sample without the field of weights, and those [n] if it had one."""
    if _FIELD not in schema.names:
        return schema, rows, None
    place = [entry.name for entry in schema.columns].index(_FIELD)
    weights, rows = rows[:, place], np.delete(rows, place, axis=1)
    filled = ~np.isnan(rows).all(axis=1)
    fields = [entry for entry in schema.fields if entry.name != _FIELD]
    return replace(schema, fields=fields), rows[filled], weights[filled]


def resampled(rows: Floats, weights: Floats, ends: Ints, seed: int) -> Floats:
    """`rows` [n, width], with each part that `ends` cut them into drawn again by the weights."""
    rng, parts = np.random.default_rng([seed, 2]), np.split(np.arange(len(rows)), ends)
    drawn = [part[_drawn(weights[part], len(part), rng)] for part in parts if len(part)]
    return np.asarray(rows[np.concatenate(drawn)])


def _drawn(weights: Floats, size: int, rng: np.random.Generator) -> Ints:
    """Places [size] in random order. Systematic sampling gives each its share, to within one."""
    ends = weights.cumsum()
    points = (np.arange(size) + rng.uniform(0.01, 0.99)) * (ends[-1] / size)
    return rng.permutation(ends.searchsorted(points))


def _is_whole(values: Floats) -> bool:
    return np.array_equal(values, values.round(), equal_nan=True)
