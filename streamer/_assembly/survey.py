"""Holds a metric feed's first points, until they show its key and its interval."""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from statistics import median_low
from typing import Any

import msgspec

from anydensity._api.data import label
from streamer._assembly.selection import RUN
from streamer._assembly.stage import Output
from streamer._assembly.windows import MAX_OPEN_VALUES, OVERHEAD
from streamer._formats.columns import Point
from streamer._formats.messages import WRONG_FORMAT
from streamer._formats.points import PointRow, rows_of, times_of
from streamer._sources.base import Delivery

USUAL_INTERVAL = 10.0  # Telegraf's, for a feed in which no series has come twice
# Tags that name a sender, in Telegraf, OpenTelemetry and Prometheus.
_SENDERS = ["host", "host.name", "hostname", "instance", "k8s.pod.name", "service.instance.id"]
_SENDERS += ["k8s.node.name", "host.id", "service.name"]
_POLLED = {"agent_host", "source", "server", "url", "instance"}
_LONGEST_RUN = 256  # times of one series, where most others never come again

Timed = tuple[str, list[Point]]
"""A row's origin and its points, whose times are in seconds or None."""


def timed_rows(
    delivery: Delivery, timezone: str, out: Output, untimed: bool = False
) -> Iterator[tuple[int, PointRow]]:
    """Each row of points, with its time in seconds. Rejects the others, and those without one."""
    table = delivery.table
    times = times_of(table, None, timezone).tolist()
    for row, (points, seconds) in enumerate(zip(rows_of(table), times, strict=True)):
        if type(points) is not PointRow:
            out.reject(table.rejected.get(row, WRONG_FORMAT), delivery, row)
        elif math.isnan(seconds) and not untimed:
            out.reject("no_time", delivery, row)
        else:
            for point in points:
                point.time = None if math.isnan(seconds) else seconds
            yield row, points


class Survey:
    """The same points settle it however they are cut."""

    def __init__(self) -> None:
        self.rows: list[Timed] = []
        self._times: dict[object, list[float]] = {}  # of each series
        self._count = self._size = self._longest = 0

    @property
    def settled(self) -> bool:
        enough = self._count >= (RUN + 1) * len(self._times) > 0 or self._longest >= _LONGEST_RUN
        return enough or self._size >= MAX_OPEN_VALUES

    def export(self) -> Any:
        return msgspec.to_builtins(self.rows)

    def restore(self, state: Any) -> None:
        for origin, points in msgspec.convert(state or [], list[Timed]):
            self.add(origin, points)

    def add(self, origin: str, points: list[Point]) -> None:
        self.rows.append((origin, list(points)))
        for point in points:
            times = self._times.setdefault((point.measurement, *point.tags.items()), [])
            self._size += OVERHEAD + len(point.fields)
            if point.time is None or not times or point.time != times[-1]:
                times.append(point.time)
                self._count, self._longest = self._count + 1, max(self._longest, len(times))

    def is_timed(self) -> bool:
        return 2 * sum(points[0].time is not None for _, points in self.rows) > len(self.rows)

    def key(self, preferred: str | None = None) -> tuple[str, ...]:
        """The first tag known to name senders that most points have. Or else, and for a `host` that
        polls others, the tag with the most values among those that nearly all points have.
        """
        counts, values = Counter[str](), dict[str, set[str | None]]()
        for _, points in self.rows:
            counts.update(points[0].tags.keys())
            for name, value in points[0].tags.items():
                values.setdefault(name, set()).add(label(value))
        known = [it for it in (preferred or "", *_SENDERS) if 2 * counts[it] > len(self.rows)]
        if known and (known[0] != "host" or len(values["host"]) > 1):
            return (known[0],)
        others = [
            name
            for name in sorted(values.keys() & _POLLED if known else values)
            if 1 < len(values[name]) <= counts[name] / 2 and counts[name] >= 0.9 * len(self.rows)
        ]
        return tuple(sorted(others, key=lambda it: -len(values[it]))[:1] or known[:1])

    def interval(self) -> float:
        """The median time between a series' points, to two digits or a whole second."""
        gaps = []
        for times in self._times.values():
            known = sorted({it for it in times if it is not None})
            if steps := [later - it for it, later in pairwise(known)]:
                gaps.append(median_low(steps))
        gap = median_low(gaps) if gaps else USUAL_INTERVAL
        return max(float(f"{gap:.2g}" if gap < 100 else round(gap, -1)), 0.001)
