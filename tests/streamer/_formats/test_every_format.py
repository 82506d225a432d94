"""What holds for each wire format."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamer._config.settings import Format, Settings, choices
from streamer._formats import decoder_for
from streamer._sources.kafka.decoding import CheckedDecoder
from tests.registry import framed, registry
from tests.streamer._formats.test_avro import record
from tests.streamer._formats.test_otlp import binary, metric, request
from tests.tables import records_of

FORMATS = [name for name in choices(Format) if name != "auto"]
SCHEMA = record("R", host="string", load={"type": "map", "values": ["null", "double"]})
OTLP = request([metric("load", "gauge", {"asDouble": 0.5})], host="a")
CONNECT = {"schema": {"fields": [{"field": "a"}]}, "payload": {"a": [1]}}
SAMPLES = [
    ("json", b'{"metrics": [{"name": "m", "tags": {"host": "a"}, "fields": {"x": 1.5}}]}'),
    ("json", json.dumps(CONNECT).encode()),
    ("json", b'\0\0\0\n"{"host": "a", "load": 0.5}'),
    ("influx", b'cpu,host=a\\ b idle=90.5,n=3i,s="x\\"y" 1700000000000000000\n'),
    ("otlp", binary(OTLP)),
    ("otlp", json.dumps(OTLP).encode()),
    ("avro", framed(1, SCHEMA, {"host": "a", "load": {"now": 0.5}})),
]
IDS = [name for name, _ in SAMPLES]


@pytest.fixture(scope="module")
def decoders():
    with registry() as server:
        server.add(1, SCHEMA)
        yield {
            name: decoder_for(Settings(format=name, schema_registry=server.url))
            for name in choices(Format)
        }


PIECES = st.binary(max_size=4) | st.sampled_from([b"null", b"[]", b"{}", b'"', b"\\", b"1e999"])


@pytest.mark.parametrize(("name", "sound"), SAMPLES, ids=IDS)
@settings(derandomize=True, deadline=None, max_examples=200)
@given(edits=st.lists(st.tuples(st.integers(0, 400), st.integers(0, 8), PIECES), max_size=3))
def test_a_damaged_message_never_raises_nor_harms_its_neighbours(decoders, name, sound, edits):
    damaged = sound
    for at, length, piece in edits:
        at %= len(damaged) + 1
        damaged = damaged[:at] + piece + damaged[at + length :]
    [expected] = records_of(decoders[name]([sound])[0])
    table, origins = decoders[name]([sound, damaged, None, sound])
    first, *middle, tombstone, last = records_of(table)
    assert isinstance(expected, dict)
    assert (first, tombstone, last) == (expected, "tombstone", expected)
    assert middle
    assert origins == [0, *[1] * len(middle), 2, 3]


@pytest.mark.parametrize("chosen", FORMATS)
@pytest.mark.parametrize(("name", "message"), SAMPLES, ids=IDS)
def test_another_format_than_the_one_set_is_named(decoders, chosen, name, message):
    decode = CheckedDecoder(decoders[chosen], Settings(format=chosen))
    table, _ = decode([message])
    if chosen == name:
        assert (decode.problem, table.rejected) == (None, {})
    else:
        assert decode.problem.endswith(f"use --format {name}")
        assert set(records_of(table)) == {"wrong_format"}
        decode([dict(SAMPLES)[chosen]])
        assert decode.problem is None


@settings(derandomize=True, deadline=None, max_examples=50)
@given(samples=st.lists(st.sampled_from([*SAMPLES, ("json", None)]), min_size=1, max_size=8))
def test_auto_reads_each_message_as_its_own_format_does(decoders, samples):
    table, origins = decoders["auto"]([message for _, message in samples])
    assert records_of(table) == [records_of(decoders[name]([it])[0])[0] for name, it in samples]
    assert list(origins) == list(range(len(samples)))


def test_auto_asks_for_a_registry_when_it_meets_avro():
    decode = CheckedDecoder(decoder_for(Settings()), Settings())
    assert records_of(decode([dict(SAMPLES)["avro"]])[0]) == ["wrong_format"]
    assert decode.problem.endswith("use --schema-registry URL")


@pytest.mark.parametrize("name", choices(Format))
@pytest.mark.parametrize("unit", [b"[", b'{"a":', b'm s="x\n', b"a,", b"\\", b"\x0a\x7f"])
def test_a_large_repetitive_message_is_rejected(decoders, name, unit):
    table, _ = decoders[name]([unit * 20_000, b"x" * (4 * 2**20 + 1)])
    assert table.rejected[table.size - 1] == "too_large"
    assert len(table.rejected) == table.size
