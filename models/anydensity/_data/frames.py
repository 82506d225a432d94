"""Data frames of any library that narwhals knows, as the columns of a table."""

from collections import Counter
from collections.abc import Iterable
from datetime import timedelta
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from anydensity._errors import InputError
from anydensity._options import Options

Column = NDArray[Any]
DURATIONS = timedelta, np.timedelta64
_STORED_INDEX = "__index_level_"  # Arrow's name for a pandas index that has none


def as_frame(rows: Any) -> Any:
    """A narwhals frame, or None if `rows` are something else. A series is one column."""
    try:
        frame = nw.from_native(rows, pass_through=True, allow_series=True)
    except nw.exceptions.DuplicateError:
        require_distinct(rows.column_names if hasattr(rows, "column_names") else rows.columns)
        raise
    if isinstance(frame, nw.LazyFrame):
        raise InputError("expected a data frame, not a lazy one; collect it first")
    if isinstance(frame, nw.Series):
        return frame.alias("x0" if frame.name in (None, "") else frame.name).to_frame()
    return frame if isinstance(frame, nw.DataFrame) else None


def columns_of(frame: Any, options: Options) -> dict[str, Column]:
    """Its columns, and those levels of a pandas index that are the key or the time."""
    schema = frame.schema
    require_distinct(schema)
    columns = _numbers(frame, schema) or {
        str(it.name): _column(it, options) for it in frame.iter_columns()
    }
    columns = {name: it for name, it in columns.items() if not name.startswith(_STORED_INDEX)}
    if (index := nw.maybe_get_index(frame)) is not None:
        for name in filter(None, (*options.key, options.time)):
            if name not in columns and (level := _level(index, name, options)) is not None:
                columns[name] = _column(level.alias(name), options)
    return columns


def categorical(frame: Any) -> list[str]:
    """The columns that the frame itself holds as categories."""
    return [str(name) for name, kind in frame.schema.items() if kind in (nw.Categorical, nw.Enum)]


def require_distinct(names: Iterable[object]) -> None:
    for name, count in Counter(map(str, names)).items():
        if count > 1:
            raise InputError(f"{count} columns are named {name!r}; give each its own name")


def seconds(duration: Any) -> Any:
    """Of one of `DURATIONS`, or of an array of NumPy's."""
    unit = timedelta(seconds=1) if isinstance(duration, timedelta) else np.timedelta64(1, "s")
    return duration / unit


def typed(array: NDArray[Any]) -> Column:
    """Numbers and durations as float64, unless that would round whole ones. Dates become text."""
    if array.dtype.kind == "m":
        return np.asarray(seconds(array))
    if array.dtype == object and any(issubclass(it, DURATIONS) for it in {*map(type, array)}):
        cells = (seconds(it) if isinstance(it, DURATIONS) else it for it in array)
        return np.fromiter(cells, object, len(array))
    whole = array.dtype.kind in "iu"
    huge = whole and max(array.max(initial=0), -int(array.min(initial=0))) >= 2**53
    if array.dtype.kind in "fiu" and not huge:
        return array.astype(np.float64, copy=False)
    return (array.astype(str) if array.dtype.kind == "M" else array).astype(object)


def _level(index: Any, name: str, options: Options) -> Any:
    """The level of this name. One of dates with no name is the time, whatever that is called."""
    for place, own in enumerate(index.names):
        if own == name or (own is None and name == options.time):
            level = nw.from_native(index.get_level_values(place).to_series(), series_only=True)
            if own == name or level.dtype == nw.Datetime:
                return level
    return None


def _numbers(frame: Any, schema: Any) -> dict[str, Column]:
    """All the columns at once, which is quicker, if they are all plain numbers."""
    if not {nw.Float64, nw.Int64} >= {*map(type, schema.values())}:
        return {}
    whole = np.asarray(frame.to_native())
    if whole.dtype != np.float64:
        return {}
    columns = dict(zip(map(str, schema), whole.T, strict=True))
    counts = (columns[str(name)] for name, kind in schema.items() if type(kind) is nw.Int64)
    return {} if any(map(_is_rounded, counts)) else columns


def _is_rounded(whole_numbers: NDArray[Any]) -> bool:
    return whole_numbers.dtype.kind == "f" and bool((np.abs(whole_numbers) >= 2**53).any())


def _column(series: Any, options: Options) -> Column:
    kind = series.dtype
    if isinstance(kind, nw.Datetime):
        return _moments(series, options)
    if kind.is_nested() or kind in (nw.Unknown, nw.Int128, nw.UInt128):
        return np.fromiter(series.to_list(), object, len(series))
    if kind.is_decimal():
        series = series.cast(nw.Float64)
    values = series.to_numpy()
    rounded = kind.is_integer() and _is_rounded(values)
    if rounded:
        cells = np.fromiter(series.to_list(), object, len(series))
    else:
        plain = values.dtype.kind not in "fiumM" and kind != nw.Object
        cells = np.asarray(values, object) if plain else typed(values)
    if series.null_count():  # Arrow fills those of a dictionary with one of its values
        absent = np.array(None if cells.dtype == object else np.nan)
        return np.where(series.is_null().to_numpy(), absent, cells)
    return cells


def _moments(series: Any, options: Options) -> Column:
    """The time field as seconds since 1970. Other dates, and those on a wall clock, as text."""
    zoned = series.dtype.time_zone is not None
    if zoned:
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    moments = series.to_numpy()
    if series.name == options.time and (zoned or options.timezone == "UTC"):
        since = moments.astype("datetime64[us]") - np.datetime64(0, "us")
        return np.asarray(since / np.timedelta64(1, "s"))
    texts = np.datetime_as_string(moments, timezone="UTC" if zoned else "naive").astype(object)
    return np.where(np.isnat(moments), np.array(None), texts)
