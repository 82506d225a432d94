"""The general parser of line protocol, which reads one line as InfluxDB 1 does.

The `line-protocol-parser` package is its check in the tests. That cannot do the job here: it
interns every tag's and field's name, and from Python 3.12 on those are never freed.
"""

import math
import re

from anydensity._api.data import MAX_RECORD_FIELDS
from streamer._formats.columns import Point
from streamer._formats.points import Rejected

_BAD = Rejected("bad_line")
_LONGEST_HEAD = 65_535  # characters of the measurement and its tags
_LATEST = 2**63 - 2  # nanoseconds, on either side of 1970

# Before the fields any backslash escapes a separator. Among them it may be escaped itself.
_TAG_NAME = r"(?>[^ ,=\r\n]++|(?<=\\)[ ,=])++"
_MEASUREMENT = re.compile(r"[ \t]*+((?>[^ ,\r\n]++|(?<=\\)[ ,])++)")
_TAG = re.compile(rf",({_TAG_NAME})=({_TAG_NAME})")
_GAP = re.compile(r" [ \t]*+")
_VALUE = re.compile(r'(?>[^ ,"\\\r\n]++|\\["\\]?|"(?>[^"\\]++|\\.)*+")++', re.DOTALL)
_FIELD = re.compile(rf"((?>[^\\ ,=\r\n]++|\\.)++)=({_VALUE.pattern})(,?)", re.DOTALL)
_TIME = re.compile(r"(?: [ \t]*+(-?[0-9]{1,31})? *+)?")

_FLOAT = re.compile(r"-?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?")
_INTEGER = re.compile(r"-?[0-9]{1,31}i|[0-9]{1,31}u")
_INTEGERS = {"i": range(-(2**63), 2**63), "u": range(2**64)}
_BOOLEANS = dict.fromkeys(["t", "T", "true", "True", "TRUE"], True)
_BOOLEANS |= dict.fromkeys(["f", "F", "false", "False", "FALSE"], False)

_IN_MEASUREMENT, _IN_NAME, _IN_STRING = map(re.compile, [r"\\([ ,])", r"\\([ ,=])", r'\\(["\\])'])


def parse_line(line: str) -> Point | Rejected:
    """Tags and fields keep their order. Of a repeated field, the last value counts."""
    if "\0" in line or not (head := _MEASUREMENT.match(line)):
        return _BAD
    tags, at = dict[str, str](), head.end()
    while tag := _TAG.match(line, at):
        name, at = _unescaped(tag[1], _IN_NAME), tag.end()
        if name in tags:
            return _BAD
        if len(tags) == MAX_RECORD_FIELDS:
            return Rejected("too_many_fields")
        tags[name] = _unescaped(tag[2], _IN_NAME)
    if at > _LONGEST_HEAD or not (gap := _GAP.match(line, at)):
        return _BAD

    fields, at, more = dict[str, object](), gap.end(), True
    while more:
        if not (field := _FIELD.match(line, at)) or (value := parse_value(field[2])) is None:
            return _BAD
        fields[_unescaped(field[1], _IN_NAME)] = value
        at, more = field.end(), bool(field[3])

    if not (ending := _TIME.fullmatch(line, at)):
        return _BAD
    time = int(ending[1]) if ending[1] else None
    if time and abs(time) > _LATEST:
        return _BAD
    return Point(_unescaped(head[1], _IN_MEASUREMENT), tags, fields, time)


def parse_value(token: str) -> object:
    """A field's value, or None if the token is not one."""
    if _FLOAT.fullmatch(token):
        return number if math.isfinite(number := float(token)) else None
    if _INTEGER.fullmatch(token):
        return whole if (whole := int(token[:-1])) in _INTEGERS[token[-1]] else None
    if token[:1] == token[-1:] == '"' and _VALUE.fullmatch(token):  # pairs of quotes may be inside
        return _unescaped(token[1:-1], _IN_STRING)
    return _BOOLEANS.get(token)


def _unescaped(text: str, escape: re.Pattern[str]) -> str:
    return escape.sub(r"\1", text) if "\\" in text else text
