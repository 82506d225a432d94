"""Reads any OTLP message with the generated parser, and makes an object for each point."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from google.protobuf import json_format
from google.protobuf.message import DecodeError
from opentelemetry.proto.metrics.v1.metrics_pb2 import (
    AGGREGATION_TEMPORALITY_DELTA,
    DATA_POINT_FLAGS_NO_RECORDED_VALUE_MASK,
    MetricsData,
)

from anydensity._api.data import MAX_RECORD_FIELDS, Table
from streamer._formats.columns import Kind, Point
from streamer._formats.messages import decode_each
from streamer._formats.points import PointRow, Rejected

MAX_VALUES = 2_000_000  # in a message's records, each of which repeats its resource's attributes
_SCALARS = ("string_value", "bool_value", "int_value", "double_value")


def decode_singly(messages: Sequence[bytes | None]) -> tuple[Table, list[int]]:
    return decode_each(messages, _records)


def _records(message: bytes) -> list[object]:
    if (data := _parse(message)) is None:
        return [Rejected("bad_otlp")]
    rows: dict[object, PointRow] = {}
    size, stale = 0, False
    for resource in data.resource_metrics:
        shared = attributes_of(resource.resource.attributes)
        if len(shared) > MAX_RECORD_FIELDS:
            return [Rejected("too_many_fields")]
        metrics = (metric for scope in resource.scope_metrics for metric in scope.metrics)
        owner = frozenset(shared.items())
        for name, values, kind, point in chain.from_iterable(map(measured, metrics)):
            if is_stale(point):
                stale = True
                continue
            own, time = attributes_of(point.attributes), point.time_unix_nano or None
            row = rows.setdefault((owner, frozenset(own.items()), time), PointRow())
            if not row and (size := size + len(shared) + len(own)) > MAX_VALUES:
                return [Rejected("too_large")]
            tags = row[0].tags if row else shared | own
            row.append(Point(name, tags, values, time, kind, point.start_time_unix_nano))
    return [*rows.values()] if rows or stale else [Rejected("empty")]


def _parse(message: bytes) -> Any:
    """`MetricsData` has the same encoding as the collector's `ExportMetricsServiceRequest`."""
    if not message.startswith(b"{"):
        try:
            return MetricsData.FromString(message)
        except DecodeError:
            pass  # its first byte is a line end, with which JSON may begin too
    try:
        # The hex ids of exemplars pass for base64, and are not used.
        text = message.decode("utf-8-sig")
        return json_format.Parse(text, MetricsData(), ignore_unknown_fields=True)
    except (json_format.ParseError, UnicodeDecodeError):
        return None


def attributes_of(pairs: Iterable[Any]) -> dict[str, object]:
    found = {}
    for pair in pairs:
        value = pair.value
        if text := value.string_value:  # as most are, which is quicker than asking for the kind
            found[pair.key] = text
        elif (kind := value.WhichOneof("value")) in _SCALARS:
            found[pair.key] = getattr(value, kind)
    return found


def is_stale(point: Any) -> bool:
    return bool(point.flags & DATA_POINT_FLAGS_NO_RECORDED_VALUE_MASK)


def measured(metric: Any) -> Iterator[tuple[str, dict[str, Any], Kind, Any]]:
    """The name, the values and their kind, and the data point."""
    if not (shape := metric.WhichOneof("data")):
        return
    data = getattr(metric, shape)
    delta = getattr(data, "aggregation_temporality", None) == AGGREGATION_TEMPORALITY_DELTA
    for point in data.data_points:
        for values, kind in _values(shape, data, delta, point):
            if values or is_stale(point):
                yield metric.name, values, kind, point


def _values(
    shape: str, data: Any, delta: bool, point: Any
) -> Iterator[tuple[dict[str, Any], Kind]]:
    if shape in ("gauge", "sum"):
        which, rises = point.WhichOneof("value"), shape == "sum" and data.is_monotonic
        values = {"": getattr(point, which)} if which else {}
        yield values, "delta" if delta else "counter" if rises else "gauge"
        return
    has_sum = shape == "summary" or point.HasField("sum")
    totals = {"count": point.count} | ({"sum": point.sum} if has_sum else {})
    yield totals, "delta" if delta else "counter"
    if shape == "summary":
        yield {f"p{100 * it.quantile:g}": it.value for it in point.quantile_values}, "gauge"
    else:
        extremes = {it: getattr(point, it) for it in ("min", "max") if point.HasField(it)}
        yield extremes, "gauge" if delta else "lifetime"
    if point.count and has_sum:
        yield {"mean": point.sum / point.count}, "gauge" if delta else "lifetime"
