"""`--join` on ordinary records: merges those of one key and one window of time into one."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

from anydensity._api.base import Options
from anydensity._api.data import MAX_RECORD_FIELDS, label
from streamer._assembly.rows import Placer, reject
from streamer._assembly.stage import Output
from streamer._assembly.windows import OVERHEAD, Window, Windows
from streamer._sources.base import Delivery

log = logging.getLogger(__name__)


class _Merged(Window):
    means: dict[str, tuple[float, int]] = {}  # noqa: RUF012  # with the count of values
    labels: dict[str, str | None] = {}  # noqa: RUF012  # None where the rows disagree

    @property
    def size(self) -> int:
        return OVERHEAD + len(self.means) + len(self.labels)


class Joiner:
    """A `Stage`. `width` is in seconds."""

    def __init__(self, width: float, options: Options, clock: Callable[[], float]) -> None:
        self._width, self._options, self._placer = width, options, Placer(options)
        self._windows = Windows(_Merged, width, options.max_keys, clock)
        self._textual = {*options.categorical, options.target}
        self._warned = False

    @property
    def pending(self) -> int:
        return len(self._windows)

    @property
    def forced(self) -> int:
        return self._windows.forced

    def add(self, delivery: Delivery, out: Output) -> None:
        for key, seconds, values, row in self._placer.placed(delivery, out):
            window = self._windows.window(key, seconds, partial(str, row.origin))
            before = window.size
            if self._merge(window, values):
                self._windows.grew(window, window.size - before)
            else:
                reject(row, "too_many_fields", delivery, out)
            self._give(out)

    def wait(self, calm: float, out: Output) -> None:
        self._windows.close_quiet(calm)
        self._give(out)

    def finish(self, out: Output) -> None:
        self._placer.dates.require_settled()
        self._windows.close_all()
        self._give(out)

    def left_out(self) -> dict[str, str]:
        return {}

    def learned(self) -> Any:
        return None

    def export(self) -> Any:
        return self._windows.export() | self._placer.export()

    def restore(self, learned: Any, state: Any) -> None:
        if state:
            self._windows.restore(state)
            self._placer.restore(state)

    def _merge(self, window: _Merged, values: dict[str, Any]) -> bool:
        """Average numbers and compare labels. False if the record would have too many fields."""
        means, labels = window.means, window.labels
        fresh = sum(name not in means and name not in labels for name in values)
        if window.rows and window.size - OVERHEAD + fresh + len(window.key) >= MAX_RECORD_FIELDS:
            return False
        repeats, differing = False, None
        for name, value in values.items():
            if type(value) in (float, int) and name not in self._textual and abs(value) < 1e300:
                mean, count = means.get(name, (0.0, 0))
                means[name] = mean + (value - mean) / (count + 1), count + 1
                repeats |= count > 0
            elif (text := label(value)) is not None and labels.setdefault(name, text) != text:
                labels[name], differing = text if name in self._textual else None, name
        if repeats and differing and not self._warned:
            self._warned = True
            log.warning(
                "--join averages series that differ in %r; pick one with --where, or key on it",
                differing,
            )
        return True

    def _give(self, out: Output) -> None:
        for window in self._windows.closed:
            record: dict[str, object] = dict(zip(self._options.key, window.key, strict=True))
            record[str(self._options.time)] = window.number * self._width
            values = window.labels | {name: mean for name, (mean, _) in window.means.items()}
            record |= {name: it for name, it in sorted(values.items()) if it is not None}
            out.add(record, window.origin)
        self._windows.closed.clear()
