"""Makes rows of the scanner's entries. Python runs for each outline and each series of a read."""

import numpy as np

from anydensity._api.data import Column, Ints
from streamer._formats.columns import Point, Points, Series, exact_values, objects
from streamer._formats.otlp import scanner
from streamer._formats.otlp.outlines import Outlines, Tags
from streamer._formats.otlp.parser import MAX_VALUES
from streamer._formats.packed import Packed
from streamer._formats.scanning import Scanned


def scanned(packed: Packed, chosen: Ints) -> Scanned:
    spans = packed.spans[chosen]
    entries, texts = scanner.room(int(spans[:, 1].clip(0).sum()))
    entries = _mostly_scanned(entries[: scanner.scan(packed.data, spans, entries, texts)])
    outlines = Outlines(texts.tolist(), entries)
    entries, singles = _expanded(entries.compress(outlines.usable(entries)), outlines)
    known = outlines.attributes + [it.tags for it in singles]
    order, counts = _rows(entries, known)

    leaders = entries.take(order[counts.cumsum() - counts])  # a row has its first point's tags
    firsts, codes = _distinct(leaders["resource"], leaders["point"])
    tags = [known[a] | known[b] for a, b in leaders[["resource", "point"]][firsts].tolist()]

    entries, codes = entries.take(order), codes.repeat(counts)
    places = entries["point"] - len(outlines.attributes)  # among the singles
    plain, single = np.flatnonzero(places < 0), np.flatnonzero(places >= 0)
    points = _columns(entries.take(plain), outlines, tags, codes[plain])
    if len(single):
        singles = objects(singles)[places[single]].tolist()
        for point, code in zip(singles, codes[single].tolist(), strict=True):
            point.tags = tags[code]
        points = Points.joined([points, Points.of(singles)])[np.append(plain, single).argsort()]
    return Scanned(points, counts, chosen[leaders["message"]])


def _mostly_scanned(entries: Column) -> Column:
    """Less the messages with more whole metrics than points, on which the parser is quicker."""
    messages, signs = entries["message"], np.where(entries["point"] == scanner.WHOLE, -1, 1)
    return entries.compress(np.bincount(messages, signs)[messages] >= 0)


def _expanded(entries: Column, outlines: Outlines) -> tuple[Column, list[Point]]:
    """With an entry for each point of a whole metric, and those *single* points.

    They are numbered as if their attributes were further outlines.
    """
    whole = entries["point"] == scanner.WHOLE
    if not whole.any():
        return entries, []
    found = [*map(outlines.points, entries["metric"][whole].tolist())]
    sizes, singles = np.ones(len(entries), np.int64), [it for some in found for it in some]
    sizes[whole] = [*map(len, found)]
    entries, whole = entries.repeat(sizes), whole.repeat(sizes)
    entries["point"][whole] = len(outlines.attributes) + np.arange(len(singles))
    entries["time"][whole] = np.array([it.time or 0 for it in singles], np.uint64)
    return entries, singles


def _rows(entries: Column, attributes: list[Tags]) -> tuple[Ints, Ints]:
    """The entries in the order of their rows, and how many each row has.

    A message that stands for too many attribute values has none.
    """
    equal: dict[object, int] = {}  # in any order
    classes = [equal.setdefault(frozenset(it.items()), len(equal)) for it in attributes]
    messages, owners = entries["message"], np.array([entries["resource"], entries["point"]])
    firsts, rows = _distinct(messages, entries["time"], *np.array(classes, np.int64)[owners])
    sizes = np.array([*map(len, attributes)], np.int64)[owners[:, firsts]].sum(axis=0)
    kept = np.flatnonzero(np.bincount(messages[firsts], sizes)[messages] <= MAX_VALUES)
    leaders = firsts[rows[kept]]
    counts = np.bincount(leaders)
    return kept[leaders.argsort(kind="stable")], counts[counts > 0]


def _distinct(*columns: Column) -> tuple[Ints, Ints]:
    """The first place of each distinct row of these `columns` [n], and each row's number [n]."""
    order = np.lexsort(columns[::-1])
    new = np.arange(len(order)) == 0
    for column in columns:
        new[1:] |= np.diff(column[order]) != 0
    codes = np.empty_like(order)
    codes[order] = new.cumsum() - 1
    return order[new], codes


def _columns(entries: Column, outlines: Outlines, tags: list[Tags], tag_codes: Ints) -> Points:
    """The points of gauges and sums, whose tags are those at `tag_codes` [n]."""
    firsts, codes = _distinct(tag_codes, entries["metric"])
    metrics, series = entries["metric"][firsts].tolist(), []
    samples = {it: outlines.sample(it) for it in set(metrics)}
    for metric, code in zip(metrics, tag_codes[firsts].tolist(), strict=True):
        samples[metric].tags = tags[code]
        series.append(Series.of(samples[metric]))

    integers, doubles = entries["value"].view(np.int64), entries["value"].view(np.float64)
    whole, sizes = entries["value_tag"] == scanner.AS_INT, np.ones(len(entries), np.int64)
    values = np.where(whole, integers, doubles)
    exact = exact_values(sizes, values, lambda at: (integers if whole[at] else doubles).item(at))
    times, starts = entries["time"].astype(np.int64), entries["start"].astype(np.float64)
    if (times <= 0).any():
        times = objects([it or None for it in entries["time"].tolist()])
    return Points(objects(series)[codes], times, starts, exact, sizes, sizes.cumsum() - 1, values)
