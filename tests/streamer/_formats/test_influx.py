import random
import re
import sys

import line_protocol_parser
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamer._formats import influx
from streamer._formats.line_parser import parse_line
from streamer._formats.packed import Packed
from tests.tables import records_of, spelled


def decode(messages):
    """With the kernel, which must agree with the general parser."""
    found, expected = influx.decode_scanning(Packed.of(messages)), influx.decode_singly(messages)
    assert (spelled(found[0]), found[1]) == (spelled(expected[0]), expected[1])
    return found


@pytest.mark.parametrize(
    ("line", "record"),
    [
        ("m,h=a x=1 1556813561098000001", {"h": "a", "m.x": 1, "timestamp": 1556813561098000001}),
        ("m a=-1.5e+3,b=-7i,c=18446744073709551615u", {"m.a": -1500, "m.b": -7, "m.c": 2**64 - 1}),
        ("m a=t,b=FALSE,c=True", {"m.a": True, "m.b": False, "m.c": True}),
        (r'm s="a \"b\", c=d \\"', {"m.s": 'a "b", c=d \\'}),
        ('m s="two\nlines",x=1', {"m.s": "two\nlines", "m.x": 1}),
        (r"a\ b\,c,t\ \==v\,\  f\==1", {"t =": "v, ", "a b,c.f=": 1}),
        (r"disk,path=C:\Users x=1", {"path": "C:\\Users", "disk.x": 1}),
        ("m,t=🍭 é=1 -5\r", {"t": "🍭", "m.é": 1, "timestamp": -5}),
        ("m x=1 0", {"m.x": 1, "timestamp": 0}),
        ('m s="a "b" c"', {"m.s": 'a "b" c'}),
        ("m x=1,x=2", {"m.x": 2}),
        ("m x=5e-324,y=1e-400", {"m.x": 5e-324, "m.y": 0}),
        ("m x=1e400", "bad_line"),
        ("m x=1 9223372036854775807", "bad_line"),
        ("m,t=1,t=2 x=1", "bad_line"),
        ("m x=１", "bad_line"),
        ("m x=1_0", "bad_line"),
        ("m", "bad_line"),
        ("m,t=1", "bad_line"),
        ("m x=", "bad_line"),
        ("m x=1,", "bad_line"),
        ("m x=word", "bad_line"),
        ("m x=1.5i", "bad_line"),
        ("m x=1 soon", "bad_line"),
        ("m x=1 1 2", "bad_line"),
        ("m x=1\0,y=2", "bad_line"),
        ("m x=9223372036854775808i", "bad_line"),
        ("m x=-1u", "bad_line"),
        ('m s="open', "bad_line"),
    ],
)
def test_a_line_is_read_as_the_reference_says_and_alone(line, record):
    table, origins = decode([f"# note\nk v=1\n\n{line}\nk v=2\n".encode()])
    assert records_of(table) == [{"k.v": 1}, record, {"k.v": 2}]
    assert origins == [0, 0, 0]


def escaped(text, special):
    return "".join("\\" + char if char in special else char for char in text)


NAMES = st.text("ab ,=é", min_size=1, max_size=4)
VALUES = (
    st.floats(allow_nan=False, allow_infinity=False, allow_subnormal=False)
    | st.integers(-(2**63), 2**63 - 1)
    | st.booleans()
    | st.text('a ,="\\\n', max_size=5)
)


def written(value):
    if isinstance(value, str):
        return '"' + escaped(value, '"\\') + '"'
    return f"{value}i" if type(value) is int else repr(value)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(NAMES, st.dictionaries(NAMES, NAMES), st.dictionaries(NAMES, VALUES, min_size=1))
def test_what_is_written_by_the_rules_is_read_back(name, tags, fields):
    head = [
        escaped(name, " ,"),
        *(f"{escaped(k, ' ,=')}={escaped(v, ' ,=')}" for k, v in tags.items()),
    ]
    body = [f"{escaped(key, ' ,=')}={written(value)}" for key, value in fields.items()]
    line = f"{','.join(head)} {','.join(body)} 5\n"
    record = tags | {f"{name}.{key}": value for key, value in fields.items()} | {"timestamp": 5}
    assert records_of(decode([line.encode() * 2])[0]) == [record] * 2


SOUND = [
    b"cpu,cpu=cpu0,host=a idle=78.8152610441767,nice=0,tiny=1e-7 1767592800000000000",
    b"net,host=b sent=26264291454411i,drop=0u,huge=9007199254740993i,debt=-3i 1767592800",
    b'sys\\ tem,path=C:\\Users,a\\,b=c\\=d up=t,text="85 days, \\"0=1\\" \\\\",x\\ y=-0.5',
    b"a x=1 1\r\n\nb y=2,z=3\n",
]
PIECES = [
    *(bytes([it]) for it in b' ,="\\\n\r\t\0#-+.019eiutx\xff'),
    b"",
    b"\\\\",
    b",idle=1",
    b"inf",
]


def damaged(count, seed=0):
    rng = random.Random(seed)
    for _ in range(count):
        message = rng.choice(SOUND)
        for _ in range(rng.randrange(4)):
            at = rng.randrange(len(message) + 1)
            message = message[:at] + rng.choice(PIECES) + message[at + rng.choice([0, 0, 1, 4]) :]
        yield message[: rng.choice([None] * 7 + [rng.randrange(90)])]


def test_the_kernel_agrees_with_the_parser_on_damaged_lines_with_any_number_of_threads():
    messages = [*damaged(4000), None]
    table, origins = decode(messages)
    assert 1000 < len(table.rejected) < 3000
    threaded, same = influx.decode_scanning(Packed.of(messages), threads=3)
    assert (spelled(threaded), same) == (spelled(table), origins)


def test_sound_lines_do_not_need_the_parser_one_by_one(monkeypatch):
    parsed, parse = [], influx.parse_line
    monkeypatch.setattr(influx, "parse_line", lambda line: parsed.append(line) or parse(line))
    table, _ = influx.decode_scanning(Packed.of(SOUND * 100))
    assert (table.size, table.rejected) == (500, {})
    assert len(parsed) == 5  # the outlines


def by_the_peer(line):
    try:
        point = line_protocol_parser.parse_line(line)
    except (line_protocol_parser.LineFormatError, ValueError):
        return "bad_line"
    return point["measurement"], point["tags"], point["fields"], point["time"]


def test_the_parser_agrees_with_an_independent_one_on_damaged_lines():
    lines = [it.decode(errors="ignore").strip() for it in damaged(20_000, seed=1)]
    # The peer skips comments, takes a repeated field's first value, and refuses an underflow.
    lines = [it for it in lines if not re.search(r"(?s)^#|idle=.*idle=|e-\d{3}", it)]
    points = [*map(parse_line, lines)]
    found = [
        it if it == "bad_line" else (it.measurement, it.tags, it.fields, it.time) for it in points
    ]
    assert 5000 < found.count("bad_line") < 15_000
    assert found == [*map(by_the_peer, lines)]


def test_fields_come_in_the_order_that_they_are_written():
    [record] = records_of(decode([b"m,b=1,a=2 z=1,x=t,y=3i"])[0])
    assert [*record] == ["b", "a", "m.z", "m.x", "m.y"]


def test_names_are_not_interned():
    """From Python 3.12 on, a feed whose names never repeat would then grow without end."""
    point = parse_line("m,tag_seen_once=a field_seen_once=1")
    for name in [*point.tags, *point.fields]:
        assert sys.intern(name[:1] + name[1:]) is not name


def test_a_line_with_too_many_tags_is_rejected():
    def tagged(count):
        return "m" + "".join(f",t{n}=a" for n in range(count)) + " x=1"

    assert len(parse_line(tagged(1024)).tags) == 1024
    assert parse_line(tagged(1025)) == "too_many_fields"
