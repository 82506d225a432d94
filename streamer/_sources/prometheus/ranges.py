"""Reads whole steps of all the queries, in ranges as long as the server and the memory allow."""

import logging
import math
import time
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from anydensity._api.data import Ints, Table
from streamer._formats.columns import Kind, Point, Points, Series, objects
from streamer._formats.points import point_table
from streamer._sources.prometheus.api import Api, Reply, TooMuch, Unreachable

MAX_STEPS = 10_000  # Prometheus gives a series at most 11,000 points
PATIENCE_SECONDS = 600.0  # for a partial reply to become whole
_FIRST_STEPS = 16
_POINTS = 50_000  # in a range, as far as the last one tells
_GROWTH = 4

log = logging.getLogger(__name__)


class Steps(NamedTuple):
    """A row for each point, in the order of their `times` [n], which are in milliseconds."""

    table: Table
    times: Ints


class _Samples(NamedTuple):
    series: Series
    times: list[float]  # in seconds
    values: list[float]


class Ranges:
    """Fields in `gauges` are sure to be no counters."""

    def __init__(self, api: Api, queries: Mapping[str, str], gauges: set[str], step: int) -> None:
        self._api, self._queries, self._gauges, self._step = api, queries, gauges, step
        self._steps, self._most = _FIRST_STEPS, float(MAX_STEPS)
        self._partial_since: float | None = None
        self._warned: set[str] = set()

    def read(self, start: int, last: int) -> tuple[Steps, int]:
        """Some steps from `start` to at most `last`, and the time after them."""
        while True:
            end = min(last, start + (self._steps - 1) * self._step)
            try:
                steps = self._read(start, end)
                break
            except TooMuch:
                if end == start:
                    raise
                self._most = self._steps = max((end - start) // self._step // 2, 1)
        points, asked = steps.table.size, (end - start) // self._step + 1
        self._most = min(1.05 * self._most, MAX_STEPS)  # a limit may have been a passing one
        fitting = asked * _POINTS // max(points, 1)
        self._steps = max(min(_GROWTH * self._steps, fitting, int(self._most)), 1)
        return steps, end + self._step

    def _read(self, start: int, end: int) -> Steps:
        samples: list[_Samples] = []
        gap = None
        for name, query in sorted(self._queries.items()):
            try:
                reply = self._api.range(query, start, end, self._step)
            except Unreachable as error:
                raise type(error)(f"for {name!r}, {error}") from None
            gap = gap or reply.gap
            samples += self._samples(name, reply)
            if sum(len(it.times) for it in samples) > _GROWTH * _POINTS and end > start:
                raise TooMuch("its answers hold too many points")
        self._require_whole(gap)
        return _steps(samples, range(start, end + 1, self._step))

    def _samples(self, name: str, reply: Reply) -> Iterator[_Samples]:
        """Series are sorted, so that a row keeps its place."""
        for warning in reply.warnings or ():
            if warning.startswith("PromQL ") and name not in self._warned:
                self._warned.add(name)
                log.warning("Prometheus says of %r: %s", name, warning[:300])
        for series in sorted(reply.series(), key=lambda it: sorted(it.metric.items())):
            kind = "gauge" if name in self._gauges else _kind_of(series.metric.get("__name__", ""))
            yield _Samples(
                Series.of(Point(name, series.metric, {"": None}, None, kind)),
                [seconds for seconds, _ in series.values],
                [_number(text) for _, text in series.values],
            )

    def _require_whole(self, gap: str | None) -> None:
        """A partial reply would make hosts look silent, so it is asked for again for a while."""
        if gap is None:
            self._partial_since = None
            self._warned.discard("")
            return
        self._partial_since = self._partial_since or time.monotonic()
        if time.monotonic() - self._partial_since < PATIENCE_SECONDS:
            raise Unreachable(f"its answer is partial: {gap}")
        if "" not in self._warned:
            self._warned.add("")
            log.warning("Prometheus's answers stay partial (%s); reading them as they are", gap)


def _steps(samples: list[_Samples], asked: range) -> Steps:
    """The finite values at the times that were `asked` for."""
    series = objects([it.series for it in samples]).repeat([len(it.times) for it in samples])
    times = np.rint(1000 * np.concatenate([[], *(it.times for it in samples)]))
    values = np.concatenate([[], *(it.values for it in samples)])
    usable = np.flatnonzero(np.isin(times, asked) & np.isfinite(values))
    order = usable[times[usable].argsort(kind="stable")]
    count = len(order)
    ones, exact = np.ones(count, np.int64), np.full(count, None)
    seconds = (times[order] / 1000).astype(object)
    points = Points(series[order], seconds, np.zeros(count), exact, ones, order, values)
    return Steps(point_table(points, ones, {}), times[order].astype(np.int64))


def _kind_of(metric: str) -> Kind:
    """Functions drop a metric's name, so one that still has it is as its exporter gave it."""
    if metric.endswith("_total"):
        return "counter"
    return "unknown" if metric.endswith(("_count", "_sum", "_bucket")) else "gauge"


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
