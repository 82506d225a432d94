"""InfluxDB's line protocol: a point for each line."""

import re
from collections.abc import Sequence

from line_protocol_parser import LineFormatError, parse_line

from anydensity._api.data import MAX_RECORD_FIELDS, Table
from streamer._config.settings import Settings
from streamer._formats.messages import Decoder, decode_each
from streamer._formats.points import Point, Points, Rejected

_NAME = rb"(?:[^\\ ,\n]|\\[^\n])++"
_HEAD = rb"[ \t]*+%s(?:,%s)*+ ++" % (_NAME, _NAME)
_TAGGED = re.compile(rb"(?:[^\\ ]++|\\++ ?)*+")
_KEY = rb'(?:[^\\ ,="\n]|\\[^\n])++='
START = re.compile(rb'(?![\[{"#])%s%s[-"\d.tTfF]' % (_HEAD, _KEY))
"""Matches the beginning of a point."""

# A string may hold a line end, so a line is as many as make one whole point, or else one.
_FIELD = rb'%s(?:"(?:[^"\\]|\\.){0,65536}+"|[^ ,"\n]++)' % _KEY
_LINE = re.compile(
    rb"(?!#)%s%s(?:,%s){0,1024}+(?: ++-?\d++)?[ \r]*+(?=\n|\Z)|[^\n]++" % (_HEAD, _FIELD, _FIELD),
    re.DOTALL,
)


def decoder(settings: Settings) -> Decoder:
    return decode


def decode(messages: Sequence[bytes | None]) -> tuple[Table, list[int]]:
    return decode_each(messages, _points)


def _points(message: bytes) -> list[object]:
    lines = _LINE.findall(message) if b'"' in message else message.split(b"\n")
    points = [_point(line) for line in map(bytes.strip, lines) if line and line[:1] != b"#"]
    return points or [Rejected("empty")]


def _point(line: bytes) -> object:
    head = _TAGGED.match(line) if len(line) > 4 * MAX_RECORD_FIELDS else None
    if head and head[0].count(b",") > MAX_RECORD_FIELDS:  # the parser is quadratic in the tags
        return Rejected("too_many_fields")
    try:
        point = parse_line(line.decode())  # given bytes that are not UTF-8, the parser crashes
    except UnicodeDecodeError:
        return Rejected("bad_utf8")
    except LineFormatError:
        return Rejected("bad_line")
    return Points([Point(point["measurement"], point["tags"], point["fields"], point["time"])])
