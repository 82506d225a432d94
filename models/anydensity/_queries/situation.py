"""From a question's names and values to columns, rows and densities."""

from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np

from anydensity._data.schema import Field
from anydensity._data.table import Table
from anydensity._densities.density import Density
from anydensity._errors import InputError
from anydensity._jit.arrays import Floats, Ints
from anydensity._queries.model import Model

_WIDE = 32  # beyond this many fields, a batch also shares its missing ones

Given = Mapping[str, Any] | None


def columns_of(model: Model, names: Sequence[str], part: str = "fields") -> list[int]:
    """Where each named field lies in a row."""
    if not model.ready:
        raise InputError("the model is still warming up")
    places = {entry.name: j for j, entry in enumerate(model.schema.columns)}
    for name in names:
        if name not in places:
            hint = ""
            if reason := model.schema.ignored.get(name):
                hint = f": it is {reason}"
            elif close := get_close_matches(name[:256], list(places), 1):
                hint = f"; did you mean {close[0]!r}?"
            raise InputError(f"{part}: {name[:256]!r} is not a modelled field{hint}")
    if len(set(names)) < len(names):
        raise InputError(f"{part}: {max(names, key=list(names).count)!r} is named twice")
    return [places[name] for name in names]


def situation(model: Model, given: Given) -> tuple[Floats, Density]:
    """The row and density for `given`, a partial record that may hold the key and the time."""
    table = Table.from_records([{} if given is None else given])
    if table.rejected:
        raise InputError(f"given: expected a record ({table.rejected[0].replace('_', ' ')})")
    roles = {*model.options.key, model.options.time}
    names = [name for name in table.columns if name not in roles]
    columns = columns_of(model, names, "given")
    density_of = model.situate(table)[1]
    rows = model.schema.encode(table)  # a transformed field is given as its rate or change
    if (time := model.options.time) and time in table.columns and np.isnan(model.times(table)[0]):
        raise InputError(f"time: cannot read {repr(table.columns[time].tolist()[0])[:80]}")
    entries = model.schema.columns
    for name, j in zip(names, columns, strict=True):
        shown = repr(table.columns[name].tolist()[0])[:80]
        if np.isnan(rows[0, j]):
            raise InputError(f"given: {name!r} is {entries[j].kind}, and cannot be {shown}")
        if (known := entries[j].vocabulary) and not rows[0, j] and not known.overflow:
            raise InputError(f"given: {name!r} has never been {shown}")
    return rows[0], density_of(0)


def batches(model: Model, table: Table, size: int) -> Iterator[tuple[Ints, Floats, Density]]:
    """The readable rows, at most `size` at a time that share a density: places, rows, density."""
    rows, density_of = model.situate(table)
    wide = rows.shape[1] > _WIDE
    groups: dict[object, tuple[Density, list[int]]] = {}
    for row in range(table.size):
        if row not in table.rejected:
            density = density_of(row)
            pattern = np.isnan(rows[row]).tobytes() if wide else None
            groups.setdefault((id(density), pattern), (density, []))[1].append(row)
    for density, places in groups.values():
        for start in range(0, len(places), max(size, 1)):
            some = np.array(places[start : start + max(size, 1)])
            yield some, rows[some], density


def keyed(levels: Sequence[float], values: Floats) -> dict[str, float]:
    """Quantiles by their levels."""
    return dict(zip(map(str, levels), values.tolist(), strict=True))


def labelled(labels: Sequence[str], shares: Floats, other: float) -> dict[str, Any]:
    """Each label's probability, likeliest first, and that of any label not listed."""
    order = np.argsort(-shares, kind="stable")
    return {"probabilities": {labels[i]: float(shares[i]) for i in order}, "other": float(other)}


def categories(entry: Field, shares: Floats) -> dict[str, Any]:
    """The same, from the probabilities of a field's codes."""
    assert entry.vocabulary
    return labelled(entry.vocabulary.labels, shares[1:], shares[0])
