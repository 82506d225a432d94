"""Reads the scanner's outlines with the generated parser."""

from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

from anydensity._api.data import MAX_RECORD_FIELDS, Bools, Column
from streamer._formats.columns import Point
from streamer._formats.otlp import scanner
from streamer._formats.otlp.parser import attributes_of, is_stale, measured
from streamer._formats.otlp.scanner import METRIC, POINT, RESOURCE, SCOPE, WHOLE
from streamer._formats.otlp.wire import nested

Tags = dict[str, object]

_TO_METRIC = scanner.RESOURCE_METRICS, scanner.SCOPE_METRICS, scanner.METRICS
_PATHS = {RESOURCE: _TO_METRIC[:1], SCOPE: _TO_METRIC[:2], METRIC: _TO_METRIC}
_PATHS[POINT] = *_TO_METRIC, scanner.GAUGE, scanner.DATA_POINTS


class Outlines:
    """What those of some entries say, by number. Only resources and points have `attributes`."""

    def __init__(self, texts: list[bytes], entries: Column) -> None:
        self.attributes: list[Tags] = [{}] * len(texts)
        self._metrics: dict[int, Any] = {}
        self._doubtful, self._stale = np.zeros((2, len(texts)), np.bool_)
        used = np.concatenate([entries[it] for it in ("resource", "scope", "metric", "point")])
        for number in np.flatnonzero(np.bincount(used[used != WHOLE])).tolist():
            try:
                self._read(number, texts[number][0], texts[number][1:])
            except DecodeError:
                self._doubtful[number] = True

    def usable(self, entries: Column) -> Bools:
        """Not for stale points, nor for any entry of a message with a doubtful outline."""
        messages, points = entries["message"], entries["point"]
        doubtful = self._doubtful[points] & (points != WHOLE)
        for name in "resource", "scope", "metric":
            doubtful |= self._doubtful[entries[name]]
        stale: Bools = self._stale[points] & (points != WHOLE)
        return ~(stale | np.isin(messages, messages[doubtful]))

    def points(self, metric: int) -> list[Point]:
        """Those of a whole metric, with only their own attributes as tags."""
        found = []
        for name, values, kind, point in measured(self._metrics[metric]):
            if not is_stale(point):
                own, time = attributes_of(point.attributes), point.time_unix_nano or None
                found.append(Point(name, own, values, time, kind, point.start_time_unix_nano))
        return found

    def sample(self, metric: int) -> Point:
        """A point with the name and kind of a gauge or a sum. It stays in that outline."""
        outline = self._metrics[metric]
        getattr(outline, outline.WhichOneof("data")).data_points.add(as_double=0)
        return self.points(metric)[0]

    def _read(self, number: int, whose: Any, fields: bytes) -> None:
        """In their place within a whole message, since the parser limits the depth."""
        [resource] = MetricsData.FromString(nested(_PATHS[whose], fields)).resource_metrics
        if whose == RESOURCE:
            self._note(number, attributes_of(resource.resource.attributes))
        elif whose == METRIC:
            self._metrics[number] = resource.scope_metrics[0].metrics[0]
        elif whose == POINT:
            [point] = resource.scope_metrics[0].metrics[0].gauge.data_points
            self._stale[number] = is_stale(point)
            self._note(number, attributes_of(point.attributes))

    def _note(self, number: int, tags: Tags) -> None:
        has_nan = any(it != it for it in tags.values())  # it differs from itself in another point
        self.attributes[number] = tags
        self._doubtful[number] = has_nan or len(tags) > MAX_RECORD_FIELDS
