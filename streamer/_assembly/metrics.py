"""Builds records from a metric feed's points: one for each key and window."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import msgspec

from anydensity._api.base import Options, base_name
from anydensity._api.data import label
from streamer._assembly.selection import Choice, Sampling, Selection
from streamer._assembly.series import Catalog, History, SeriesReader, Values
from streamer._assembly.stage import Key, Output
from streamer._assembly.survey import Timed, timed_rows
from streamer._assembly.windows import OVERHEAD, Window, Windows
from streamer._formats.points import TIME, Point, field_name
from streamer._sources.base import Delivery


class _Points(Window):
    points: list[Point] = []  # noqa: RUF012

    @property
    def size(self) -> int:
        return OVERHEAD + _size(self.points)


class _Learned(msgspec.Struct):
    catalog: Catalog
    choice: Choice


class Assembler:
    """A `Stage`. `transforms` are the rules', by a field's name without its tags."""

    def __init__(
        self,
        width: float,
        options: Options,
        transforms: Mapping[str, str],
        clock: Callable[[], float],
    ) -> None:
        self._width, self._options = width, options
        self._new_windows = partial(Windows, _Points, width, options.max_keys, clock)
        self._windows = self._new_windows()
        self._reader = SeriesReader(options.key, width, transforms)
        self._selection = Selection(options)
        self._named = {*options.fields, *options.categorical, *options.numeric, options.target}
        self._named -= {*options.key, None}  # tags among these are fields too

    @property
    def pending(self) -> int:
        return len(self._windows)

    @property
    def forced(self) -> int:
        return self._windows.forced

    def start(self, rows: list[Timed], out: Output) -> None:
        """Settle names, then kinds, then the choice of fields on the first rows, and add them."""
        rows = [(origin, points) for origin, points in rows if self._is_timed(origin, points, out)]
        windows, reader = self._new_windows(), self._reader
        for origin, points in rows:
            self._place(windows, points, partial(str, origin))
        windows.close_all()
        for window in windows.closed:
            reader.tell_apart(window.points)
        for _ in range(2):  # the first pass shows which fields are counters
            records = [(window.key, self._values(window)) for window in windows.closed]
            reader.restore({})
        reader.changed.clear()
        self._selection.start(records)
        self.add_timed(rows, out)

    def add(self, delivery: Delivery, out: Output) -> None:
        for row, points in timed_rows(delivery, self._options.timezone, out):
            self._place(self._windows, points, partial(delivery.origin, row))
            if self._windows.closed:
                self._give(out)

    def add_timed(self, rows: Iterable[Timed], out: Output) -> None:
        for origin, points in rows:
            if self._is_timed(origin, points, out):
                self._place(self._windows, points, partial(str, origin))
        self._give(out)

    def wait(self, calm: float, out: Output) -> None:
        self._windows.close_quiet(calm)
        self._give(out)

    def finish(self, out: Output) -> None:
        self._windows.close_all()
        self._give(out)

    def left_out(self) -> dict[str, str]:
        return self._reader.catalog.notes | self._selection.left_out()

    def counters(self) -> list[str]:
        """The names, without tags, of the kept fields that are rates."""
        meters = self._reader.catalog.meters.items()
        rates = {field_name(it, name) for it, some in meters for name in some if some[name].counter}
        return sorted(rates & {*map(base_name, self._selection.choice.kept)})

    def learned(self) -> Any:
        return msgspec.to_builtins(_Learned(self._reader.catalog, self._selection.choice))

    def export(self) -> Any:
        own = {"histories": [*self._reader.histories.items()], "sampling": self._selection.sampling}
        return self._windows.export() | msgspec.to_builtins(own)

    def restore(self, learned: Any, state: Any) -> None:
        known = msgspec.convert(learned, _Learned) if learned else _Learned(Catalog(), Choice())
        self._reader.catalog, self._selection.choice = known.catalog, known.choice
        if state:
            self._windows.restore(state)
            histories = msgspec.convert(state["histories"], list[tuple[Key, History]])
            self._reader.restore(dict(histories))
            self._selection.sampling = msgspec.convert(state["sampling"], Sampling)

    def _is_timed(self, origin: str, points: list[Point], out: Output) -> bool:
        if points[0].time is None:
            out.reject_held("no_time", origin, points)
        return points[0].time is not None

    def _place(
        self, windows: Windows[_Points], points: list[Point], origin: Callable[[], str]
    ) -> None:
        window = windows.window(key_of(points[0], self._options), points[0].time, origin)
        window.points += points
        windows.grew(window, _size(points))

    def _values(self, window: _Points) -> Values:
        points = sorted(window.points, key=lambda it: it.time)
        values = self._reader.values(window.key, points)
        for point in points if self._named else ():
            values |= {name: label(it) for name, it in point.tags.items() if name in self._named}
        return values

    def _give(self, out: Output) -> None:
        reader, selection, options = self._reader, self._selection, self._options
        for window in self._windows.closed:
            values = self._values(window)
            if reader.changed:
                selection.start_again(reader.changed)
                reader.changed.clear()
            values = selection.select(window.key, values, len(reader.histories))
            if selection.leaving:
                out.leaving.setdefault(len(out.records), []).extend(selection.leaving)
                selection.leaving.clear()
            record = {name: it or None for name, it in zip(options.key, window.key, strict=True)}
            out.add(record | {TIME: window.number * self._width} | values, window.origin)
            reader.tidy(options.max_keys, selection.choice.kept)
        self._windows.closed.clear()


def key_of(point: Point, options: Options) -> Key:
    """Points without the key's tags share the empty key."""
    return tuple([str(point.tags.get(name, "")) for name in options.key])


def _size(points: list[Point]) -> int:
    return sum([OVERHEAD + len(point.fields) for point in points])
