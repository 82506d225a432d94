"""InfluxDB's line protocol: a point for each line.

Large reads go through the kernel in `lines.py`, and `line_parser.py` gets what that leaves.
"""

import re
from collections.abc import Sequence
from weakref import WeakValueDictionary

import numpy as np

from anydensity._api.data import Ints, Table
from streamer._config.settings import Settings
from streamer._formats.columns import Points, Series, exact_values, nearest, objects
from streamer._formats.line_parser import parse_line, parse_value
from streamer._formats.lines import NO_TIME, Lines, room, scan
from streamer._formats.messages import Decoder, decode_each
from streamer._formats.packed import Packed
from streamer._formats.points import PointRow, Rejected
from streamer._formats.scanning import Scanned, scan_or_parse, scanning_threads
from streamer._formats.texts import Texts

_known = WeakValueDictionary[bytes, Series]()  # by outline, while the assembly still holds them

_NAME = rb"(?>[^\\ ,\n]|\\[^\n])++"
_HEAD = rb"[ \t]*+%s(?>,%s)*+ ++" % (_NAME, _NAME)
_KEY = rb'(?>[^\\ ,="\n]|\\[^\n])++='
START = re.compile(rb'(?![\[{"#])%s%s[-"\d.tTfF]' % (_HEAD, _KEY))
"""Matches the beginning of a point."""

# A string may hold a line end, so a line is as many as make one whole point, or else one.
_FIELD = rb'%s(?:"(?>[^"\\]|\\.){0,65536}+"|[^ ,"\n]++)' % _KEY
_LINE = re.compile(
    rb"(?!#)%s%s(?>,%s){0,1024}+(?: ++-?\d++)?[ \r]*+(?=\n|\Z)|[^\n]++" % (_HEAD, _FIELD, _FIELD),
    re.DOTALL,
)


def decoder(settings: Settings) -> Decoder:
    return decode


def decode(messages: Sequence[bytes | None]) -> tuple[Table, list[int]]:
    packed = Packed.of(messages)
    size = int(packed.spans[:, 1].sum())
    if threads := scanning_threads(size):
        return decode_scanning(packed, threads)
    return decode_singly(messages)


def decode_singly(messages: Sequence[bytes | None]) -> tuple[Table, list[int]]:
    """With the general parser alone."""
    return decode_each(messages, _points)


def decode_scanning(packed: Packed, threads: int = 1) -> tuple[Table, list[int]]:
    """The same, with the kernel on so many `threads`."""
    return scan_or_parse(packed, threads, _scanned, decode_singly)


def _scanned(packed: Packed, chosen: Ints) -> Scanned:
    spans = packed.spans[chosen]
    lines, most, size = room(packed.data, spans)
    out = Lines.empty(lines, most)
    outlines, tokens = Texts.empty(size, lines), Texts.empty(size, most)
    count, used = scan(packed.data, spans, out, outlines, tokens)
    messages, sizes, values = out.messages[:count], out.sizes[:count], out.values[:used]

    known = [*map(_series, outlines.tolist())]
    widths = np.array([len(it.fields) if it else 0 for it in known], np.int64)
    wrong = widths[out.outlines[:count]] != sizes  # a bad name, or one that is repeated

    odd = np.flatnonzero(np.isnan(values))
    cells, codes = objects([*map(_value, tokens.tolist())]), out.tokens[odd]
    values[odd] = np.array([*map(nearest, cells)], np.float64)[codes]
    unread = odd[np.array([it is None for it in cells], np.bool_)[codes]]
    wrong[sizes.cumsum().searchsorted(unread, "right")] = True

    times = out.times[:count]
    if (times == NO_TIME).any():
        times = np.where(times == NO_TIME, np.array(None), times)
    series = objects(known)[out.outlines[:count]]
    exact = exact_values(sizes, values, lambda place: cells[out.tokens[place]])
    points = Points(series, times, np.zeros(count), exact, sizes, sizes.cumsum() - sizes, values)
    sure = np.flatnonzero(~np.isin(messages, messages[wrong]))
    return Scanned(points[sure], np.ones(len(sure), np.int64), chosen[messages[sure]])


def _series(outline: bytes) -> Series | None:
    series = _known.get(outline)
    if series is None and type(row := _point(outline)) is PointRow:
        series = Series.of(row[0])
        if outline.count(b"=") == len(series.tags) + len(series.fields):
            _known[outline] = series  # but not the endless outlines that repeat a name
    return series


def _value(token: bytes) -> object:
    """None if it is not one."""
    try:
        return parse_value(token.decode())
    except UnicodeDecodeError:
        return None


def _points(message: bytes) -> list[object]:
    lines = _LINE.findall(message) if b'"' in message else message.split(b"\n")
    points = [_point(line) for line in map(bytes.strip, lines) if line and line[:1] != b"#"]
    return points or [Rejected("empty")]


def _point(line: bytes) -> object:
    try:
        point = parse_line(line.decode())
    except UnicodeDecodeError:
        return Rejected("bad_utf8")
    return point if isinstance(point, Rejected) else PointRow([point])
