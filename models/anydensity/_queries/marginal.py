"""The density of one or two fields on a mesh, given others."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from anydensity._densities.density import Density
from anydensity._errors import InputError
from anydensity._jit.arrays import Floats
from anydensity._queries.conditional import Conditionals, focused
from anydensity._queries.model import Model
from anydensity._queries.predict import LEVELS, checked_levels, summaries
from anydensity._queries.rounding import Rounding
from anydensity._queries.situation import Given, columns_of, situation

MAX_POINTS = 1024, 128  # along each axis, for one field and for two
_POINTS = 200, 48
_REACH = 2.0, 0.5  # how far a mesh follows a tail, in widths of the central 90%


def marginal(
    model: Model,
    fields: Sequence[str],
    given: Given = None,
    points: int | None = None,
    levels: Sequence[float] = LEVELS,
) -> dict[str, Any]:
    """`fields`, each with its `mesh` and summary, and `density[i]` or `density[i][j]` there."""
    if len(fields) not in (1, 2):
        raise InputError(f"fields: expected one or two, not {len(fields)}")
    limit = MAX_POINTS[len(fields) - 1]
    points = _POINTS[len(fields) - 1] if points is None else points
    if not 2 <= points <= limit:
        raise InputError(f"points: expected 2 to {limit}, not {points}")
    columns, entries = columns_of(model, fields), model.schema.columns
    row, density = situation(model, given)
    for name, j in zip(fields, columns, strict=True):
        if not np.isnan(row[j]):
            raise InputError(f"{name!r} is in both fields and given; choose one")
    rounding = Rounding(entries, density)
    density = focused(density, row[None], columns, points ** len(columns))
    (described,) = summaries(density, rounding, row[None], columns, checked_levels(levels))
    axes = [_axis(density, row, j, points, _REACH[len(fields) - 1]) for j in columns]
    for summary, j, axis in zip(described, columns, axes, strict=True):
        vocabulary = entries[j].vocabulary
        summary["mesh"] = vocabulary.decode(axis) if vocabulary else axis.tolist()
    cells = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    mesh, logs = cells.reshape(-1, len(columns)), []
    for part in np.split(mesh, range(2048, len(mesh), 2048)):
        rows = np.tile(row, (len(part), 1))
        rows[:, columns] = part
        logs.append(density.logpdf(rows))
    heights = np.exp(np.concatenate(logs) - density.logpdf(row[None]))
    result = {"fields": described, "density": heights.reshape(cells.shape[:-1]).tolist()}
    if len(columns) == 1 and columns[0] < density.space.numeric:
        result["cdf"] = Conditionals(density, row[None], np.array(columns)).cdf(mesh.T)[0].tolist()
    return result


def _axis(density: Density, row: Floats, field: int, points: int, reach: float) -> Floats:
    """Even steps over all but the far tails; or every code, with `other` last."""
    if field >= density.space.numeric:
        return np.roll(np.arange(float(density.space.sizes[field - density.space.numeric])), -1)
    curve = Conditionals(density, row[None], np.array([field]))
    low, start, stop, high = curve.quantiles((0.002, 0.05, 0.95, 0.998))[0]
    low, high = max(low, start - reach * (stop - start)), min(high, stop + reach * (stop - start))
    margin = 0.1 * (high - low)
    return np.linspace(low - margin, high + margin, points)
