"""The kernel that reads OTLP's protobuf.

A message holds resources, which hold scopes, which hold metrics, which hold points. The kernel
reads the times and values of gauges and sums. Every other byte it copies out for the generated
parser, once for all that share it: the *outline* of a resource, a scope or a metric is its fields
less what it holds, and a point's is its fields less its times and value.

Any other metric, and one with exemplars or of an unusual form, is copied whole. A message whose
resources or scopes are empty or of an unusual form is left out.

`data`, `at` and `end` are as in `lexing.py`. Most functions write entries to `out` from `count` on,
and return the new count, or -1 for an unusual form.
"""

import numpy as np

from anydensity._api.data import Bools, Column, Ints, checked_kernel
from streamer._formats.otlp.wire import (
    DELIMITED,
    FIXED64,
    MORE,
    copy_bytes,
    copy_fields,
    read_field,
    tag_of,
    tag_set,
)
from streamer._formats.packed import Bytes, load_uint64
from streamer._formats.texts import Texts, numbered

# Tags, under the fields' names in metrics.proto.
RESOURCE_METRICS = tag_of(1, DELIMITED)
SCOPE_METRICS = tag_of(2, DELIMITED)
METRICS = tag_of(2, DELIMITED)
GAUGE, SUM = tag_of(5, DELIMITED), tag_of(7, DELIMITED)
HISTOGRAM, EXPONENTIAL_HISTOGRAM, SUMMARY = (tag_of(it, DELIMITED) for it in (9, 10, 11))
DATA_POINTS = tag_of(1, DELIMITED)
START_TIME_UNIX_NANO, TIME_UNIX_NANO = tag_of(2, FIXED64), tag_of(3, FIXED64)
AS_DOUBLE, AS_INT = tag_of(4, FIXED64), tag_of(6, FIXED64)
EXEMPLARS = tag_of(5, DELIMITED)

_SCOPES, _METRICS, _POINTS = tag_set(SCOPE_METRICS), tag_set(METRICS), tag_set(DATA_POINTS)
_DATA = tag_set(GAUGE, SUM, HISTOGRAM, EXPONENTIAL_HISTOGRAM, SUMMARY)
_VARYING = tag_set(START_TIME_UNIX_NANO, TIME_UNIX_NANO, AS_DOUBLE, AS_INT, EXEMPLARS)

# An outline's first byte says whose it is. With plain integers, numba compiles a helper for each.
RESOURCE, SCOPE, METRIC, POINT = np.arange(4)
WHOLE = -1

_OUTLINES = [(name, np.int64) for name in ("resource", "scope", "metric", "point")]
_BITS = [(name, np.uint64) for name in ("time", "start", "value")]
ENTRY = np.dtype([("message", np.int64), *_OUTLINES, *_BITS, ("value_tag", np.int64)])
"""A point, with the numbers of its outlines. Or a metric, and then its `point` is `WHOLE`."""


def room(size: int) -> tuple[Column, Texts]:
    """The outputs of `scan` for so many bytes. A metric may be copied twice, if it proves unusual.

    A point with a time and a value takes 20 bytes, and whatever has an outline at least 2.
    """
    return np.empty(size // 16, ENTRY), Texts.empty(2 * size, size // 2)


@checked_kernel
def _begin(texts: Texts, whose: np.integer) -> int:
    """Begin an outline, and return the place for its fields."""
    start = int(texts.edges[texts.used[0]])
    texts.data[start] = whose
    return start + 1


@checked_kernel
def _outline(
    data: Bytes, at: int, end: int, whose: np.integer, left_out: Bools, texts: Texts
) -> int:
    """The number of the outline that has the fields which are not `left_out`, or -1."""
    used = copy_fields(data, at, end, left_out, texts.data, _begin(texts, whose))
    return numbered(texts, used) if used >= 0 else -1


@checked_kernel
def _point(data: Bytes, at: int, end: int, out: Column, count: int, texts: Texts) -> int:
    """Of a field that is repeated, the last counts."""
    outline = _outline(data, at, end, POINT, _VARYING, texts)
    if outline < 0 or count == len(out):
        return -1
    entry = out[count]
    entry.point, entry.time, entry.start, entry.value_tag = outline, 0, 0, 0
    while at < end:
        tag, start, at = read_field(data, at, end)
        if tag == TIME_UNIX_NANO:
            entry.time = load_uint64(data, start)
        elif tag == START_TIME_UNIX_NANO:
            entry.start = load_uint64(data, start)
        elif tag in (AS_DOUBLE, AS_INT):
            entry.value, entry.value_tag = load_uint64(data, start), tag
        elif tag == EXEMPLARS:
            return -1
    return count + 1 if entry.value_tag else -1


@checked_kernel
def _gauge_or_sum(data: Bytes, at: int, end: int, texts: Texts) -> tuple[int, int, int]:
    """A metric's outline, and the start and end of its data, which are equal if it is neither."""
    head = copy_fields(data, at, end, _DATA, texts.data, _begin(texts, METRIC))
    shape = start = stop = shapes = 0
    while at < end:
        tag, inner, at = read_field(data, at, end)
        if _DATA[tag]:
            shape, start, stop, shapes = tag, inner, at, shapes + 1
    if head < 0 or shapes != 1 or shape not in (GAUGE, SUM):
        return 0, 0, 0
    used = copy_fields(data, start, stop, _POINTS, texts.data, head + 2)
    if not 0 <= used - (head + 2) < MORE:
        return 0, 0, 0
    texts.data[head], texts.data[head + 1] = shape, used - (head + 2)  # the data's tag and length
    return numbered(texts, used), start, stop


@checked_kernel
def _metric(data: Bytes, at: int, end: int, out: Column, count: int, texts: Texts) -> int:
    (outline, start, stop), first = _gauge_or_sum(data, at, end, texts), count
    while start < stop and count >= 0:
        tag, inner, start = read_field(data, start, stop)
        if tag == DATA_POINTS:
            count = _point(data, inner, start, out, count, texts)
    if count <= first:
        if first == len(out):
            return -1
        outline = numbered(texts, copy_bytes(data, at, end, texts.data, _begin(texts, METRIC)))
        out[first].point, count = WHOLE, first + 1
    for entry in range(first, count):
        out[entry].metric = outline
    return count


@checked_kernel
def _scope(data: Bytes, at: int, end: int, out: Column, count: int, texts: Texts) -> int:
    outline, first = _outline(data, at, end, SCOPE, _METRICS, texts), count
    while at < end and outline >= 0 and count >= 0:
        tag, start, at = read_field(data, at, end)
        if tag == METRICS:
            count = _metric(data, start, at, out, count, texts)
    for entry in range(first, count):
        out[entry].scope = outline
    return count if count > first else -1


@checked_kernel
def _resource(data: Bytes, at: int, end: int, out: Column, count: int, texts: Texts) -> int:
    outline, first = _outline(data, at, end, RESOURCE, _SCOPES, texts), count
    while at < end and outline >= 0 and count >= 0:
        tag, start, at = read_field(data, at, end)
        if tag == SCOPE_METRICS:
            count = _scope(data, start, at, out, count, texts)
    for entry in range(first, count):
        out[entry].resource = outline
    return count if count > first else -1


@checked_kernel
def scan(data: Bytes, spans: Ints, out: Column, texts: Texts) -> int:
    """Read the messages whose starts and sizes are `spans` [n, 2]. The rest are outputs.

    Returns the number of entries. A message for whose entries there is no room is left out.
    """
    done = int(np.int64(0))  # a literal would have each helper compiled twice
    for message in range(len(spans)):
        at, end, count = spans[message, 0], spans[message, 0] + spans[message, 1], done
        while at < end and count >= 0:
            tag, start, at = read_field(data, at, end)
            count = _resource(data, start, at, out, count, texts) if tag == RESOURCE_METRICS else -1
        for entry in range(done, count):
            out[entry].message = message
        done = max(done, count)
    return done
