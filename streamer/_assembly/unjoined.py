"""`--join none` on a metric feed: each row of points is a record, with its tags as fields."""

import math
from collections.abc import Mapping
from typing import Any

import msgspec

from anydensity._api.base import Options
from anydensity._api.data import LARGEST
from streamer._assembly.counters import Reading, rate_of, rest_of, rise_of
from streamer._assembly.stage import Output
from streamer._assembly.survey import Timed, timed_rows
from streamer._formats.columns import Point
from streamer._formats.points import PointRow, field_name
from streamer._sources.base import Delivery

MAX_READINGS = 2**18


class Unjoined:
    """A `Stage`. Only the rules' `transforms` make rates here, each within its own series."""

    pending = forced = 0

    def __init__(self, options: Options, transforms: Mapping[str, str]) -> None:
        self._options, self._transforms = options, transforms
        self._readings: dict[str, Reading] = {}  # the longest idle first

    def start(self, rows: list[Timed], out: Output) -> None:
        for origin, points in rows:
            out.add(self._record(points), origin)

    def add(self, delivery: Delivery, out: Output) -> None:
        for row, points in timed_rows(delivery, self._options.timezone, out, untimed=True):
            out.add_row(self._record(points), delivery, row)

    def wait(self, calm: float, out: Output) -> None:
        """No record waits."""

    def finish(self, out: Output) -> None:
        """No record waits."""

    def left_out(self) -> dict[str, str]:
        return {}

    def learned(self) -> Any:
        return None

    def export(self) -> Any:
        return dict(self._readings)

    def restore(self, learned: Any, state: Any) -> None:
        self._readings = msgspec.convert(state or {}, dict[str, Reading])

    def _record(self, points: list[Point]) -> object:
        for point in points if self._transforms else ():
            for field, value in point.fields.items():
                name = field_name(point.measurement, field)
                if (
                    name in self._transforms
                    and type(value) in (int, float)
                    and abs(value) < LARGEST
                ):
                    point.fields[field] = self._transformed(name, point, value)
        return PointRow(points).flat()

    def _transformed(self, name: str, point: Point, value: float) -> float:
        series = repr((name, sorted(point.tags.items())))
        last = self._readings.pop(series, None)
        timed = self._options.time and point.time is not None
        now = point.time if timed else last[0] + 1 if last else 0.0
        number, rest = float(value), rest_of(value)
        rate = rate_of(last, now, number, rest, math.inf) if last else math.nan
        self._readings[series] = now, number, rest, rate if rate == rate else 0.0
        if len(self._readings) > MAX_READINGS:
            self._readings = dict(list(self._readings.items())[MAX_READINGS // 8 :])
        return rate if self._transforms[name] == "rate" or not last else rise_of(last, number, rest)
