import json
import random
import struct

import pytest
from google.protobuf import json_format
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.metrics.v1 import metrics_pb2

from streamer._formats import otlp
from streamer._formats.otlp import outlines, parser, scanner, wire
from streamer._formats.packed import Packed
from tests.tables import records_of, spelled

NOW = 1700000000000000001


def decode(messages, threads=1):
    """With the kernel, which must agree with the general parser."""
    found = otlp.decode_scanning(Packed.of(messages), threads)
    expected = parser.decode_singly(messages)
    assert (spelled(found[0]), found[1]) == (spelled(expected[0]), expected[1])
    return found


@pytest.fixture
def left(monkeypatch):
    """The messages that the kernel leaves to the general parser."""
    messages = []
    monkeypatch.setattr(
        otlp, "decode_singly", lambda some: messages.extend(some) or parser.decode_singly(some)
    )
    return messages


def attributes(**pairs):
    return {"attributes": [{"key": k, "value": {"stringValue": v}} for k, v in pairs.items()]}


def metric(name, kind, *points):
    return {"name": name, kind: {"dataPoints": [{"timeUnixNano": str(NOW)} | p for p in points]}}


def request(metrics, **resource):
    scoped = {"resource": attributes(**resource), "scopeMetrics": [{"metrics": metrics}]}
    return {"resourceMetrics": [scoped]}


def binary(document):
    return json_format.ParseDict(document, ExportMetricsServiceRequest()).SerializeToString()


def test_both_encodings_give_a_record_for_each_set_of_attributes():
    quantiles = [{"quantile": 0.99, "value": 4}]
    exemplars = [{"traceId": "5b8efff798038103d269b633813fc60c", "spanId": "eee19b7ec3c1b174"}]
    metrics = [
        metric("load", "gauge", {"asDouble": 0.5, "exemplars": exemplars}),
        metric("bytes", "sum", {"asInt": "7"}, {"asInt": "0", **attributes(way="in")}),
        metric("stale", "gauge", {"asDouble": 1, "flags": 1}),
        metric("ms", "histogram", {"count": "4", "sum": 10, "max": 6}),
        metric("exp", "exponentialHistogram", {"count": "0"}),
        metric("gc", "summary", {"count": "2", "sum": 5, "quantileValues": quantiles}),
    ]
    shared = {"host": "a", "timestamp": NOW}
    first = {"load": 0.5, "bytes": 7, "ms.count": 4, "ms.sum": 10, "ms.max": 6, "ms.mean": 2.5}
    first |= {"exp.count": 0, "gc.count": 2, "gc.sum": 5, "gc.mean": 2.5, "gc.p99": 4}
    document = request(metrics, host="a")
    table, origins = decode([binary(document), json.dumps(document | {"later": 1}).encode()])
    assert records_of(table) == [shared | first, shared | {"way": "in", "bytes": 0}] * 2
    assert origins == [0, 0, 1, 1]


def test_a_small_message_cannot_stand_for_a_huge_table():
    points = [{"asInt": "1", "timeUnixNano": str(n + 1)} for n in range(3000)]
    document = request([metric("m", "gauge", *points)], **{f"a{n}": "x" for n in range(1000)})
    assert records_of(decode([binary(document)])[0]) == ["too_large"]


@pytest.mark.parametrize(
    ("message", "names"),
    [
        ("MetricsData", "resource_metrics"),
        ("ResourceMetrics", "scope_metrics"),
        ("ScopeMetrics", "metrics"),
        ("Metric", " ".join(it.name for it in metrics_pb2.Metric.DESCRIPTOR.oneofs[0].fields)),
        ("Gauge", "data_points"),
        ("Sum", "data_points"),
        ("NumberDataPoint", "start_time_unix_nano time_unix_nano as_double as_int exemplars"),
    ],
)
def test_the_tags_are_those_of_the_descriptors(message, names):
    for name in names.split():
        it = getattr(metrics_pb2, message).DESCRIPTOR.fields_by_name[name]
        wire_types = dict.fromkeys([it.TYPE_DOUBLE, it.TYPE_FIXED64, it.TYPE_SFIXED64], 1)
        wire_types[it.TYPE_MESSAGE] = 2
        assert getattr(scanner, name.upper()) == it.number << 3 | wire_types[it.type]


def field(number, value):
    """A message is a list of (tag, value), and a value is another, or its bytes."""
    if isinstance(value, list | bytes):
        return number << 3 | 2, value
    return number << 3 | 1, struct.pack("<Q", value % 2**64)


def double(number, value):
    return number << 3 | 1, struct.pack("<d", value)


def encoded(fields):
    values = ((tag, encoded(it) if type(it) is list else it) for tag, it in fields)
    return b"".join(wire.nested([t], it) if t & 7 == 2 else bytes([t]) + it for t, it in values)


def random_attributes(rng, number):
    values = [field(1, b"a"), field(1, "é".encode() * 70), (0x10, b"\1"), (0x18, b"\1")]
    values = 4 * [*values, double(4, 1.0), field(5, [])] + [double(4, float("nan"))]
    keys = rng.sample([b"a", b"b"], rng.randrange(3))
    return [field(number, [field(1, key), field(2, [rng.choice(values)])]) for key in keys]


def random_metric(rng):
    shape, points = rng.choice([5, 5, 7, 7, 9]), []
    values = [double(4, it) for it in (0.5, -0.0, 1e300, float("nan"))]
    values += [field(6, it) for it in (7, -3, 2**53 + 1, -(2**63))]
    for _ in range(rng.randrange(1, 4)):
        point = [
            field(3, rng.choice([NOW] * 9 + [NOW + 1, 0, 2**63])),
            field(2, rng.choice([0, -1])),
        ]
        point += random_attributes(rng, 9 if shape == 9 else 7)
        if shape == 9:
            point += [field(4, 3), double(5, 1.5), field(6, bytes(16))]
        else:
            point += [rng.choice(values)]
            point += rng.choice([[]] * 9 + [[(0x40, b"\1")], [field(5, [double(3, 1.0)])]])
        points.append(field(1, point))
    declared = rng.sample([(0x10, b"\1"), (0x10, b"\2"), (0x18, b"\1")], rng.randrange(3))
    return [field(1, rng.choice([b"m", b"n"])), field(shape, points + declared), field(3, b"s")]


def random_message(rng):
    def several(number, make):
        return [field(number, make()) for _ in range(rng.randrange(1, 3))]

    def scope():
        return [field(1, [field(1, b"scope")]), *several(2, lambda: random_metric(rng))]

    return several(1, lambda: [field(1, random_attributes(rng, 1)), *several(2, scope)])


def within(fields):
    yield fields
    for _, value in fields:
        if type(value) is list:
            yield from within(value)


def damaged(rng):
    """A message with one change to its fields, or else to its bytes."""
    message = random_message(rng)
    fields = rng.choice([it for it in within(message) if it])
    at, change = rng.randrange(len(fields)), rng.randrange(8)
    odd = [(0x78, b"\x80" * rng.choice([0, 9, 10]) + b"\1"), (0x7D, bytes(4)), (0x7B, b"\x7c")]
    odd += [(0x80, b"\1\1"), (0x99, b"\0" + bytes(8)), (0, b"\0"), field(15, bytes(130))]
    odd += [field(rng.randrange(12), rng.choice([b"", b"\xff", bytes(7), 5]))] * 5
    if change == 0:
        rng.shuffle(fields)
    elif change == 1:
        del fields[at]
    elif change < 5:
        fields.insert(at, rng.choice(fields if change == 2 else odd))
    data = bytearray(encoded(message))
    at = rng.randrange(len(data) or 1)
    if change == 5:
        del data[at:]
    elif change > 5:
        data[at] = rng.randrange(256) if change == 6 else (data[at] + rng.choice([-1, 1])) % 256
    return bytes(data)


def test_the_kernel_agrees_with_the_parser_on_damaged_messages_with_any_number_of_threads(left):
    rng = random.Random(0)
    messages = [*(damaged(rng) for _ in range(1000)), None]
    table, origins = decode(messages)
    assert 200 < len(table.rejected) < len(left) < 700
    threaded, same = otlp.decode_scanning(Packed.of(messages), threads=3)
    assert (spelled(threaded), same) == (spelled(table), origins)


def test_an_attribute_is_too_deep_where_it_is_for_the_parser():
    value, messages = [field(1, b"x")], []
    for _ in range(52):
        value = [field(5, [field(1, value)])]
        point = [field(7, [field(1, b"a"), field(2, value)]), field(6, 1)]
        messages.append(wire.nested([0x0A, 0x12, 0x12, 0x2A, 0x0A], encoded(point)))
    assert 0 < len(decode(messages)[0].rejected) < 10


def test_a_message_with_more_entries_than_there_is_room_for_is_read():
    points = [field(1, [field(6, n)]) for n in range(50)]
    for metrics in (
        [field(2, [field(5, points)])],
        [field(2, [])] * 50 + [field(2, [field(5, points)])],
    ):
        table, _ = decode([wire.nested([0x0A, 0x12], encoded(metrics))])
        assert table.counts.tolist() == [50]


def test_only_histograms_are_read_point_by_point(monkeypatch, left):
    shapes, measured = [], outlines.measured
    monkeypatch.setattr(outlines, "measured", lambda it: shapes.append(it.name) or measured(it))
    points = [{"asInt": "1", **attributes(core=str(n))} for n in range(40)]
    metrics = [metric("cpu", "sum", *points), metric("ms", "histogram", {"count": "4"})]
    table, _ = otlp.decode([binary(request(metrics, host="a"))] * 50)
    assert (table.size, table.rejected, left) == (41 * 50, {}, [])
    assert (shapes.count("cpu"), shapes.count("ms")) == (1, 50)


def test_small_reads_and_json_do_not_load_the_kernel(monkeypatch):
    monkeypatch.delattr(scanner, "scan")
    document = request([metric("load", "gauge", {"asDouble": 0.5})], host="a" * 1000)
    assert (
        otlp.decode([binary(document), None, *[json.dumps(document).encode()] * 70])[0].size == 72
    )
