"""What a key's fields will do: quantiles at each step, and when they cross a limit."""

import math
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

import numpy as np

from anydensity._data.context import key_of
from anydensity._data.support import Support
from anydensity._errors import InputError
from anydensity._jit.arrays import Bools, Floats
from anydensity._options import seconds
from anydensity._queries.model import Model
from anydensity._queries.predict import checked_levels
from anydensity._queries.situation import columns_of
from anydensity._sequence.series.forecast import MIN_VALUES, Forecaster

FORECAST_LEVELS = 0.1, 0.5, 0.9
MAX_STEPS = 100_000
MAX_VALUES = 1_000_000  # steps times fields times quantiles

Key = str | Sequence[object] | Mapping[str, object] | None


def forecast(
    model: Model,
    fields: Sequence[str],
    horizon: float | str | timedelta,
    levels: Sequence[float] = FORECAST_LEVELS,
    key: Key = None,
    above: float | None = None,
    below: float | None = None,
) -> dict[str, Any]:
    """`times`, and for each field its `quantiles` there. With no `fields`, all that can be."""
    levels, entries = checked_levels(levels), model.schema.columns
    if not model.options.time:
        raise InputError("a forecast needs a time field; name one with --time")
    _check_limits(above, below)
    columns, forecaster = columns_of(model, fields), _forecaster(model, key)
    for j in columns:
        if entries[j].vocabulary:
            raise InputError(f"fields: {entries[j].name!r} is categorical, and has no quantiles")
        if (count := forecaster.values(j)) < MIN_VALUES:
            raise InputError(
                f"fields: {entries[j].name!r} has had {count} values, and needs {MIN_VALUES}"
            )
    if not columns:
        numeric = columns_of(model, [it.name for it in model.schema.fields if not it.vocabulary])
        columns = [j for j in numeric if forecaster.values(j) >= MIN_VALUES]
    steps = _steps(_seconds(horizon), forecaster.pace, len(columns) * len(levels))
    times = forecaster.times(steps)
    limit, found = below if above is None else above, []
    for j in columns:
        support, floor = entries[j].support or Support(), entries[j].floor
        paths = support.foreseen(forecaster.quantiles(j, times, np.array(levels)), floor)
        field: dict[str, Any] = {
            "name": entries[j].name,
            "quantiles": dict(zip(map(str, levels), paths.tolist(), strict=True)),
        }
        if limit is not None:
            # The field is above a limit with probability τ once its (1 − τ) quantile is.
            edges = np.array(levels) if above is None else 1 - np.array(levels)
            # No ceiling here: one that was guessed wrongly must not hide a crossing.
            paths = forecaster.quantiles(j, times, edges).clip(floor)
            reached = paths <= limit if above is None else paths >= limit
            field["crossing"] = _crossing(times, levels, reached)
        found.append(field)
    return {"times": times.tolist(), "fields": found}


def _check_limits(above: float | None, below: float | None) -> None:
    if above is not None and below is not None:
        raise InputError("above and below are both given; choose one")
    for name, limit in (("above", above), ("below", below)):
        if limit is not None and not math.isfinite(limit):
            raise InputError(f"{name}: expected a number, not {limit}")


def _forecaster(model: Model, key: Key) -> Forecaster:
    names = model.options.key
    if key is None and names:
        raise InputError(f"key: a forecast is for one {' and '.join(names)}; name it")
    if key is not None and not names:
        raise InputError("key: the model has no key; it learns one with --key")
    if key is not None and not isinstance(key, Mapping):
        values = list(key) if isinstance(key, list | tuple) else [key]
        key = dict(zip(names, values, strict=False)) if len(values) == len(names) else {}
    if key is not None and set(key) != set(names):
        raise InputError(f"key: expected a value for each of {', '.join(names)}")
    forecaster = model.forecaster(key_of(dict(key or {}), model.options))
    who = f"key: {repr(', '.join(map(str, key.values())))[:256]}" if key else "the model"
    if not forecaster.records and key:
        raise InputError(f"{who} is not a key that this model holds a history of")
    if forecaster.records < MIN_VALUES:
        raise InputError(f"{who} has had {forecaster.records} records, and needs {MIN_VALUES}")
    if not forecaster.pace:
        raise InputError(f"{who} has no pace yet: its times have not moved forward")
    return forecaster


def _seconds(horizon: float | str | timedelta) -> float:
    if isinstance(horizon, timedelta):
        return horizon.total_seconds()
    try:
        return seconds(horizon) if isinstance(horizon, str) else float(horizon)
    except InputError as error:
        raise InputError(f"horizon: {error}") from None


def _steps(horizon: float, pace: float, series: int) -> int:
    limit = min(MAX_STEPS, MAX_VALUES // max(series, 1))
    if not horizon > 0:
        raise InputError(f"horizon: expected a time above 0, not {horizon}")
    if horizon / pace > limit + 0.5:
        raise InputError(
            f"horizon: at most {limit} steps of {pace:g} s, or {limit * pace:.0f} s, "
            "for these fields and quantiles"
        )
    return max(round(horizon / pace), 1)


def _crossing(times: Floats, levels: list[float], reached: Bools) -> dict[str, float | None] | None:
    """For each level, the first time at which its row of `reached` [levels, steps] holds."""
    first = [float(times[row.argmax()]) if row.any() else None for row in reached]
    return dict(zip(map(str, levels), first, strict=True)) if reached.any() else None
