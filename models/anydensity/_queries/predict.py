"""What to expect of some fields, given a record's others."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from anydensity._data.predictions import Predictions
from anydensity._data.schema import Field
from anydensity._data.table import Table
from anydensity._densities.density import Density
from anydensity._errors import InputError
from anydensity._jit.arrays import Floats
from anydensity._queries.conditional import Conditionals, focused, probabilities
from anydensity._queries.model import Model
from anydensity._queries.rounding import Rounding
from anydensity._queries.situation import batches, categories, columns_of, keyed, labelled

LEVELS = 0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99
MAX_LEVELS = 16

Summary = dict[str, Any]


def predict(
    model: Model, table: Table, fields: Sequence[str], levels: Sequence[float] = LEVELS
) -> list[list[Summary]]:
    """For each row, each field's distribution given the row's fields that were not asked for.

    With no `fields`, those that each row lacks. An unreadable row gets none.
    """
    levels, target = checked_levels(levels), model.options.target
    if target and list(fields).count(target) > 1:
        raise InputError(f"fields: {target!r} is named twice")
    modelled = [name for name in fields if name != target]
    found: list[dict[str, Summary]] = [{} for _ in range(table.size)]
    if modelled or not fields:
        entries, asked = model.schema.columns, columns_of(model, modelled)
        rounding = None
        for places, rows, density in batches(model, table, 256 // max(len(entries) // 16, 1)):
            rows[:, asked], rounding = np.nan, rounding or Rounding(entries, density)
            for j in asked or range(len(entries)):
                if len(lacking := np.flatnonzero(np.isnan(rows[:, j]))):
                    narrow = focused(density, rows[lacking], [j])
                    answers = summaries(narrow, rounding, rows[lacking], [j], levels)
                    for place, (answer,) in zip(places[lacking], answers, strict=True):
                        found[place][entries[j].name] = answer
    if target and target in fields and model.target:
        if not model.target.ready:
            warming = f"the model of the target {target!r} is still warming up"
            raise InputError(f"fields: {model.target.problem or warming}")
        for place, odds in enumerate(classes(model.target.predict(table))):
            if odds and place not in table.rejected:
                found[place][target] = {"name": target} | odds
    return [[it[name] for name in fields or model.names if name in it] for it in found]


def classes(predictions: Predictions) -> list[Summary | None]:
    """Each row's probabilities for the target, or None where there are none."""
    return [
        None if np.isnan(row).any() else labelled(predictions.classes, row[:-1], row[-1])
        for row in predictions.probabilities
    ]


def summaries(
    density: Density, rounding: Rounding, rows: Floats, columns: list[int], levels: list[float]
) -> list[list[Summary]]:
    """For each row and column, the quantiles or probabilities given the row's other cells."""
    entries = rounding.entries
    found: list[list[Summary]] = [[{"name": entries[j].name} for j in columns] for _ in rows]
    for at, j in enumerate(columns):
        if entries[j].vocabulary:
            answers = [categories(entries[j], it) for it in probabilities(density, rows, j)]
        else:
            curves = Conditionals(rounding.sharpened(density, [j]), rows, np.full(len(rows), j))
            values = rounding.nearest(j, curves.quantiles(levels))
            answers = [{"quantiles": keyed(levels, it)} for it in values]
        for fields, answer in zip(found, answers, strict=True):
            fields[at] |= answer
    return found


def impute(model: Model, table: Table) -> list[dict[str, object]]:
    """Each row's missing fields, as their conditional medians or likeliest labels."""
    found, entries = predict(model, table, (), [0.5]), {it.name: it for it in model.schema.fields}
    return [{it["name"]: _best_guess(it, entries[it["name"]]) for it in row} for row in found]


def _best_guess(summary: Summary, entry: Field) -> object:
    if "other" in summary:
        return next(iter(summary.get("probabilities", ())), None)
    return entry.as_cell(summary["quantiles"]["0.5"])


def checked_levels(given: float | Sequence[float]) -> list[float]:
    levels = np.ravel(given).tolist()
    if not 0 < len(levels) <= MAX_LEVELS:
        raise InputError(f"quantiles: expected 1 to {MAX_LEVELS} levels, not {len(levels)}")
    for level in levels:
        if not 0.001 <= level <= 0.999:
            raise InputError(f"quantiles: a level must lie from 0.001 to 0.999, not {level}")
    return sorted(set(map(float, levels)))
