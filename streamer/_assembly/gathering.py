"""Puts a table's points into their windows, a run of rows at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, groupby, pairwise
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np

from anydensity._api.data import Floats, Ints
from streamer._assembly.stage import Key
from streamer._assembly.windows import OVERHEAD, Window, Windows, numbers_of
from streamer._formats.columns import Point, Points, Series, ranges
from streamer._formats.points import PointTable

_COPIES = 8  # of a window's points, beyond which they are made one

Run = tuple[Points, int, int]
"""Some points, from a start to a stop."""


class Gathered:
    """A window's points, whose times are in seconds, as `runs` of other `Points`."""

    def __init__(self) -> None:
        self.size = 0
        self.runs: list[Run] = []
        self._own = 0  # the first runs are whole copies, which are its own

    @classmethod
    def restored(cls, state: Any) -> "Gathered":
        points, gathered = Points.of(msgspec.convert(state, list[Point])), cls()
        points = msgspec.structs.replace(points, times=points.times.astype(np.float64))
        gathered.runs, gathered._own = [(points, 0, len(points))], 1
        gathered.size = int((OVERHEAD + points.sizes).sum())
        return gathered

    def export(self) -> list[Point]:
        return [it for points, start, stop in self.runs for it in points[start:stop].singly()]

    def detach(self) -> None:
        """Copy its latest runs, so that a window does not keep their whole table in memory."""
        own = self._own if self._own < _COPIES else 0
        by_source = groupby(self.runs[own:], itemgetter(0))
        copy = Points.joined([points[_places(runs)] for points, runs in by_source])
        self.runs[own:], self._own = [(copy, 0, len(copy))], own + 1


def _places(runs: Iterable[Run]) -> Ints:
    return np.array([at for _, start, stop in runs for at in range(start, stop)], np.int64)


class PointWindow(Window):
    points: Gathered = msgspec.field(default_factory=Gathered)

    @property
    def size(self) -> int:
        return OVERHEAD + self.points.size


class Closed(NamedTuple):
    """Window i has the points from `edges[i]` to `edges[i + 1]`, in the order of their times."""

    keys: list[Key]
    points: Points
    edges: list[int]

    @classmethod
    def of(cls, windows: Sequence[PointWindow]) -> "Closed":
        runs = [run for it in windows for run in it.points.runs]
        sources = [*dict.fromkeys(points for points, _, _ in runs)]
        shifts = dict(zip(sources, accumulate(map(len, sources), initial=0), strict=False))
        firsts, sizes = np.array([(shifts[it] + start, stop - start) for it, start, stop in runs]).T
        points, chosen = Points.joined(sources), ranges(firsts, sizes)
        owners = (
            np.arange(len(windows)).repeat([len(it.points.runs) for it in windows]).repeat(sizes)
        )
        edges = owners.searchsorted(np.arange(len(windows) + 1)).tolist()
        order = chosen[np.lexsort((points.times[chosen], owners))]
        return cls([it.key for it in windows], points[order], edges)

    def series(self, window: int) -> list[Series]:
        return self.points.series[self.edges[window] : self.edges[window + 1]].tolist()  # type: ignore[no-any-return]


def gather(
    windows: Windows[PointWindow],
    table: PointTable,
    seconds: Floats,
    key: Sequence[str],
    origin: Callable[[int], str],
) -> Iterator[int | None]:
    """Add the rows in order, as if one by one. `seconds` [rows] are their times.

    Yields each row that has no points or no time, and None whenever windows have closed.
    """
    points = msgspec.structs.replace(table.points, times=seconds.repeat(table.counts))
    edges = np.append(table.firsts, len(points))
    sizes = np.append(0, (OVERHEAD + points.sizes).cumsum())[edges].tolist()  # before each row
    times, firsts, filled = seconds.tolist(), edges.tolist(), dict[int, PointWindow]()
    for own, row, stop in _runs(table, numbers_of(seconds, windows.width), key):
        if own is None:
            yield from range(row, stop)
            continue
        while row < stop:
            window = windows.window(own, times[row], partial(origin, row))
            end = stop if windows.has_room(window, sizes[stop] - sizes[row]) else row + 1
            window.points.runs.append((points, firsts[row], firsts[end]))
            window.points.size += sizes[end] - sizes[row]
            windows.grew(window, sizes[end] - sizes[row], end - row)
            filled[id(window)], row = window, end
            if windows.closed:
                yield None
    for window in filter(windows.is_open, filled.values()):
        window.points.detach()


def _runs(
    table: PointTable, numbers: Floats, names: Sequence[str]
) -> Iterator[tuple[Key | None, int, int]]:
    """The key, start and stop of each run of rows with one key and one of the windows' `numbers`.

    The key is None for rows that belong in no window. Points without its tags share the empty key.
    """
    usable = np.flatnonzero((table.counts > 0) & ~np.isnan(numbers))
    series = table.points.series[table.firsts[usable]].tolist()
    places: dict[Key | None, int] = {None: 0}
    known = dict.fromkeys(series, 0)
    for it in known:
        tags = dict(it.tags)
        key = tuple([str(tags.get(name, "")) for name in names])
        known[it] = places.setdefault(key, len(places))
    codes, keys = np.zeros(table.size, np.int64), [*places]
    codes[usable] = np.fromiter(map(known.__getitem__, series), np.int64, len(series))
    starts = np.flatnonzero(np.append(True, (np.diff(codes) != 0) | (np.diff(numbers) != 0)))
    spans = pairwise([*starts.tolist(), table.size])
    return ((keys[code], *span) for code, span in zip(codes[starts].tolist(), spans, strict=True))
