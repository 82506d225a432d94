"""Builds records from a metric feed's points: one for each key and window."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import compress, islice
from typing import Any

import msgspec
import numpy as np

from anydensity._api.base import Options, base_name
from anydensity._api.data import label
from streamer._assembly.gathering import Closed, PointWindow, gather
from streamer._assembly.records import Record, Values
from streamer._assembly.selection import Choice, Sampling, Selection
from streamer._assembly.series import Catalog, Read, SeriesReader
from streamer._assembly.stage import Output
from streamer._assembly.survey import Timed
from streamer._assembly.windows import Windows
from streamer._formats.columns import Series
from streamer._formats.messages import WRONG_FORMAT
from streamer._formats.points import TIME, PointRow, PointTable, table_of, times_of
from streamer._sources.base import Delivery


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
        self._new_windows = partial(Windows, PointWindow, width, options.max_keys, clock)
        self._windows = self._new_windows()
        self._reader = SeriesReader(options.key, width, transforms)
        self._selection = Selection(options)
        self._due: list[tuple[int, PointWindow]] = []  # each closed one's place in the output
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
        if rows := _with_times(rows, out):
            self._settle(rows)
        for _ in self._gather_timed(self._windows, rows):
            self._reserve(out)
        self._give(out)

    def add(self, delivery: Delivery, out: Output) -> None:
        table, options = delivery.table, self._options
        if not isinstance(table, PointTable):
            for at in range(table.size):
                out.reject(table.rejected.get(at, WRONG_FORMAT), delivery, at)
            return
        seconds = times_of(table, None, options.timezone)
        for row in gather(self._windows, table, seconds, options.key, delivery.origin):
            if row is None:
                self._reserve(out)
            else:
                reason = "no_time" if table.counts[row] else table.rejected.get(row, WRONG_FORMAT)
                out.reject(reason, delivery, row)
        self._give(out)

    def wait(self, calm: float, out: Output) -> None:
        self._windows.close_quiet(calm)
        self._give(out)

    def finish(self, out: Output) -> None:
        self._windows.close_all()
        self._give(out)

    def left_out(self) -> dict[str, str]:
        return self._reader.notes | self._selection.left_out()

    def counters(self) -> list[str]:
        """The names, without tags, of the kept fields that are rates."""
        meters = self._reader.meters
        rates = set(compress(meters.names, meters.state["counter"].tolist()))
        return sorted(rates & {*map(base_name, self._selection.choice.kept)})

    def learned(self) -> Any:
        return msgspec.to_builtins(_Learned(self._reader.catalog(), self._selection.choice))

    def export(self) -> Any:
        sampling = msgspec.to_builtins(self._selection.sampling)
        return self._windows.export() | {"histories": self._reader.export(), "sampling": sampling}

    def restore(self, learned: Any, state: Any) -> None:
        known = msgspec.convert(learned, _Learned) if learned else _Learned(Catalog(), Choice())
        self._reader.use(known.catalog)
        self._selection.choice = known.choice
        if state:
            self._windows.restore(state)
            self._reader.restore(state["histories"])
            self._selection.sampling = msgspec.convert(state["sampling"], Sampling)

    def _gather_timed(self, windows: Windows[PointWindow], rows: list[Timed]) -> Iterator[object]:
        table = table_of([PointRow(points) for _, points in rows])
        if isinstance(table, PointTable):
            seconds = np.array([points[0].time for _, points in rows], np.float64)
            yield from gather(windows, table, seconds, self._options.key, lambda row: rows[row][0])

    def _settle(self, rows: list[Timed]) -> None:
        windows, reader = self._new_windows(), self._reader
        for _ in self._gather_timed(windows, rows):
            pass
        windows.close_all()
        closed = Closed.of(windows.closed)
        for window in range(len(closed.keys)):
            reader.tell_apart(closed.series(window))
        for _ in range(2):  # the first pass shows which fields are counters
            reads = [*self._reads(closed, None)]
            reader.restore([])
        self._selection.start(
            (key, it.records.values(row)) for it in reads for row, key in enumerate(it.keys)
        )

    def _reads(self, closed: Closed, max_keys: int | None) -> Iterator[Read]:
        first = 0
        while first < len(closed.keys):
            read = self._reader.read(closed, first, max_keys)
            windows = range(first, first := first + len(read.keys))
            if self._named:
                labels = [self._labels(closed.series(it)) for it in windows]
                read = read._replace(records=read.records.with_labels(labels))
            yield read

    def _labels(self, series: list[Series]) -> dict[str, str | None]:
        tags = {name: it for one in series for name, it in one.tags if name in self._named}
        return {name: label(it) for name, it in tags.items()}

    def _reserve(self, out: Output) -> None:
        """Keep places among the rejected rows for the windows that have closed."""
        for window in self._windows.closed:
            self._due.append((len(out.records), window))
            out.add(None, window.origin)
        self._windows.closed.clear()

    def _give(self, out: Output) -> None:
        """Make the records of all the closed windows together."""
        self._reserve(out)
        if not self._due:
            return
        closed, names = Closed.of([window for _, window in self._due]), self._options.key
        due, self._due = iter(self._due), []
        for read in self._reads(closed, self._options.max_keys):
            records, leaving = self._selection.select(read)
            for row, (place, window) in enumerate(islice(due, len(read.keys))):
                context: Values = {TIME: window.number * self._width}
                key = {name: it or None for name, it in zip(names, window.key, strict=True)}
                out.records[place] = Record(records, row, key | context)
                if row in leaving:
                    out.leaving[place] = leaving[row]
            self._reader.tidy(self._selection.choice.kept)


def _with_times(rows: Iterable[Timed], out: Output) -> list[Timed]:
    """Rejects the others."""
    timed = []
    for origin, points in rows:
        if points[0].time is None:
            out.reject_held("no_time", origin, points)
        else:
            timed.append((origin, points))
    return timed
