"""Points, which are what metric formats send: one by one, and many in columns."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, Literal
from weakref import WeakValueDictionary

import msgspec
import numpy as np

from anydensity._api.data import LARGEST, Column, Floats, Ints, checked_kernel

Kind = Literal["unknown", "gauge", "counter", "delta", "lifetime"]
"""What the sender says of its values. A `lifetime` one, such as a highest ever, is of no use."""

_EXACT = 2**53  # a float holds every integer up to this


class Point(msgspec.Struct, array_like=True, gc=False):
    """The values of one series at one time. A field named "" is the measurement itself."""

    measurement: str
    tags: dict[str, Any]
    fields: dict[str, Any]
    time: Any  # in any unit, or None
    kind: Kind = "unknown"
    start: float = 0  # nanoseconds; since when a counter or a delta has counted, if that is known


class Series(msgspec.Struct, frozen=True, eq=False, weakref=True):
    """All that a point has but its times and values. They are compared by identity, for speed."""

    measurement: str
    tags: tuple[tuple[str, Any], ...]
    fields: tuple[str, ...]
    kind: Kind

    @classmethod
    def of(cls, point: Point) -> "Series":
        """The same one for all points that are alike, for as long as anything holds it."""
        measurement, kind, fields = point.measurement, point.kind, tuple(point.fields)
        tags = tuple(point.tags.items()), tuple(map(type, point.tags.values()))  # 1 == 1.0 == True
        if (series := _in_use.get((measurement, tags, fields, kind))) is None:
            tags, fields = _shared(tags), _shared(fields)
            series = cls(measurement, tags[0], fields, kind)
            _in_use[measurement, tags, fields, kind] = series
        return series

    def __reduce__(self) -> tuple[Any, ...]:
        point = Point(
            self.measurement, dict(self.tags), dict.fromkeys(self.fields), None, self.kind
        )
        return Series.of, (point,)


_in_use = WeakValueDictionary[object, Series]()


@lru_cache(256)
def _shared(names: Any) -> Any:
    """An equal tuple from a recent call. Hosts share their fields, and an OTLP row its tags."""
    return names


class Points(msgspec.Struct, frozen=True, eq=False):
    """n points. Point i has a value for each field of `series[i]`, from `values[firsts[i]]` on.

    A value that is no number is NaN there, and one beyond 2^53 may be rounded. Then `exact[i]`
    has it as it came, under its field's place. For most points that is None.
    """

    series: Column  # [n] of `Series`
    times: Column  # [n] as they came: integers, or else objects
    starts: Floats  # [n]
    exact: Column  # [n] of dicts
    sizes: Ints  # [n], the number of fields
    firsts: Ints  # [n]
    values: Floats  # may also hold those of other points

    @classmethod
    def of(cls, points: Sequence[Point]) -> "Points":
        series = objects([*map(Series.of, points)])
        sizes = np.array([len(it.fields) for it in points], np.int64)
        cells = [*chain.from_iterable([it.fields.values() for it in points])]
        values = np.array([it if type(it) is float else nearest(it) for it in cells], np.float64)
        exact = exact_values(sizes, values, cells.__getitem__)
        times = objects([it.time for it in points])
        starts = np.array([it.start for it in points], np.float64)
        return cls(series, times, starts, exact, sizes, sizes.cumsum() - sizes, values)

    @classmethod
    def joined(cls, parts: Sequence["Points"]) -> "Points":
        """One after another. The result is a copy, and holds no other points' values."""
        own = [(it.series, it.times, it.starts, it.exact, it.sizes) for it in parts]
        series, times, starts, exact, sizes = map(np.concatenate, zip(*own, strict=True))
        values, used = np.empty(sizes.sum()), 0
        for it in parts:
            used = _append(it.values, it.firsts, it.sizes, values, used)
        return cls(series, times, starts, exact, sizes, sizes.cumsum() - sizes, values)

    def __len__(self) -> int:
        return len(self.series)

    def __getitem__(self, at: Ints | slice) -> "Points":
        series, times, starts, exact = self.series, self.times, self.starts, self.exact
        places = self.sizes[at], self.firsts[at]
        return Points(series[at], times[at], starts[at], exact[at], *places, self.values)

    def singly(self) -> list[Point]:
        """What `of` takes."""
        values, points, first = self.values[ranges(self.firsts, self.sizes)].tolist(), [], 0
        pairs, tags = None, {}
        columns = (it.tolist() for it in (self.series, self.times, self.starts, self.exact))
        for series, time, start, exact in zip(*columns, strict=True):
            if series.tags is not pairs:
                pairs, tags = series.tags, dict(series.tags)
            names = series.fields
            fields = dict(zip(names, values[first : (first := first + len(names))], strict=True))
            if exact:
                fields |= {names[place]: value for place, value in exact.items()}
            points.append(Point(series.measurement, tags, fields, time, series.kind, start))
        return points


@checked_kernel
def _append(values: Floats, firsts: Ints, sizes: Ints, out: Floats, used: int) -> int:
    """Write `values[ranges(firsts, sizes)]` to `out` from `used` on. Returns the place after."""
    for point in range(len(sizes)):
        for step in range(sizes[point]):
            out[used + step] = values[firsts[point] + step]
        used += sizes[point]
    return used


def objects(items: Sequence[object]) -> Column:
    return np.fromiter(items, object, len(items))


def ranges(firsts: Ints, sizes: Ints) -> Ints:
    """`sizes[i]` numbers from each of `firsts` on, all in one array."""
    shifts: Ints = (firsts - sizes.cumsum() + sizes).repeat(sizes)
    shifts += np.arange(len(shifts))
    return shifts


def nearest(value: object) -> float:
    """The float that stands for a value in `Points.values`."""
    if type(value) is int:
        return float(value) if abs(value) < LARGEST else LARGEST if value > 0 else -LARGEST
    return value if type(value) is float else np.nan


def exact_values(sizes: Ints, values: Floats, cell: Callable[[int], object]) -> Column:
    """`Points.exact` [n] for points of these `sizes` [n]. `cell` gives a value as it came."""
    exact, ends = np.full(len(sizes), None), sizes.cumsum()
    places = np.flatnonzero(~(np.abs(values) < _EXACT))
    owners = ends.searchsorted(places, "right")
    fields = places - (ends - sizes)[owners]
    for owner, field, place in zip(owners.tolist(), fields.tolist(), places.tolist(), strict=True):
        if exact[owner] is None:
            exact[owner] = {}
        exact[owner][field] = cell(place)
    return exact
