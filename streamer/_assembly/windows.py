"""Gathers each key's rows by windows of time, and says when a window is complete.

Event time closes windows, so a feed gives the same records however it is cut. Only a live feed that
has been read to its end also closes them by the clock.
"""

import logging
import math
from bisect import insort
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

import msgspec
import numpy as np

from anydensity._api.data import Floats
from streamer._assembly.stage import Key

MAX_OPEN_VALUES = 2_000_000
QUIET_SECONDS = 1.0
OVERHEAD = 8  # a window or a point takes as much memory as this many values
# Rounds of the other keys after which a key that has stopped gives up its windows: a full one, any
# one, and one that is ahead of theirs. The first two come before the key would count as silent.
_ROUNDS_IF_FULL, _ROUNDS, _ROUNDS_IF_AHEAD = 4, 12, 96
_SLACK = 1e-6  # of a window, since 0.3 / 0.1 is under 3

log = logging.getLogger(__name__)


class Window(msgspec.Struct):
    """One key's rows in one window. A subclass holds their values.

    What is not JSON data there has `export` and `restored` to make it so, and back.
    """

    key: Key
    number: int
    origin: str  # of its first row
    rows: int = 0
    passed: int = 0  # `Windows.passed` at its last row

    @property
    def size(self) -> int:
        return OVERHEAD


_W = TypeVar("_W", bound=Window)


def number_of(seconds: float, width: float) -> int:
    return math.floor(seconds / width + _SLACK)


def numbers_of(seconds: Floats, width: float) -> Floats:
    return np.floor(seconds / width + _SLACK)


class Windows(Generic[_W]):
    """The caller takes what is in `closed`, in which each key's windows are in order."""

    def __init__(
        self, kind: type[_W], width: float, max_keys: int, clock: Callable[[], float]
    ) -> None:
        self.closed: list[_W] = []
        self.forced = 0
        self.passed = 0  # windows that a later row of their key has closed
        self._kind, self.width, self._max_keys, self._clock = kind, width, max_keys, clock
        self._open: dict[tuple[Key, int], _W] = {}  # oldest first
        self._numbers: dict[Key, list[int]] = {}  # of each key's open windows, sorted
        self._touched: dict[tuple[Key, int], float] = {}
        self._last: dict[Key, tuple[int, int]] = {}  # a key's last closed window, and its rows
        self._size = self._check_at = 0

    def __len__(self) -> int:
        return len(self._open)

    def export(self) -> dict[str, Any]:
        state = {"windows": [*self._open.values()], "last": [*self._last.items()]}
        state["counts"] = [self.passed, self._check_at]
        return dict(msgspec.to_builtins(state, enc_hook=lambda it: it.export()))

    def restore(self, state: dict[str, Any]) -> None:
        self.passed, self._check_at = state.get("counts", (0, 0))
        self._last = dict(msgspec.convert(state.get("last", ()), list[tuple[Key, tuple[int, int]]]))
        for window in state["windows"]:
            self._add(msgspec.convert(window, self._kind, dec_hook=_restored))

    def window(self, key: Key, seconds: float, origin: Callable[[], str]) -> _W:
        """The one for a row, which closes its key's from two windows before. Call `grew` next."""
        number = number_of(seconds, self.width)
        if (window := self._open.get((key, number))) is not None:
            return window
        window = self._add(self._kind(key, number, origin(), passed=self.passed))
        while self._numbers[key][0] + 2 <= number:
            self._close(key, self._numbers[key][0])
            self.passed += 1
        if self.passed >= self._check_at:
            self._close_abandoned(window)
        return window

    def is_open(self, window: _W) -> bool:
        return self._open.get((window.key, window.number)) is window

    def has_room(self, window: _W, values: int) -> bool:
        """Whether it is open, and can take so many `values` without any window closing."""
        return self._size + values <= MAX_OPEN_VALUES and self.is_open(window)

    def grew(self, window: _W, values: int, rows: int = 1) -> None:
        """It has taken so many `rows`, and is larger by so many `values`."""
        window.rows, window.passed = window.rows + rows, self.passed
        self._touched[window.key, window.number] = self._clock()
        self._size += values
        while self._size > MAX_OPEN_VALUES:
            self.forced += 1
            if self.forced == 1:
                log.warning("too many records wait to be joined; the oldest go as they are")
            self._close(*next(iter(self._open)))

    def close_quiet(self, calm: float) -> None:
        """Close what is quiet and as full as its key's last window, or has long been quiet."""
        now = self._clock()
        for window in _by_time(self._open.values()):
            key, number = window.key, window.number
            quiet = min(now - self._touched[key, number], calm)
            complete = self._is_full(window) or number + 2 <= self._numbers[key][-1]
            if quiet >= QUIET_SECONDS and (complete or quiet >= 2 * self.width):
                self._close_through(window)

    def close_all(self) -> None:
        for window in _by_time(self._open.values()):
            self._close(window.key, window.number)

    def _close_abandoned(self, newest: _W) -> None:
        keys = max(sum(len(it) > 1 for it in self._numbers.values()), 1)  # those that come again
        self._check_at = self.passed + max(keys, len(self._numbers) // _ROUNDS)
        stale = (it for it in self._open.values() if self.passed - it.passed > keys)
        for window in _by_time(stale):
            rounds = _ROUNDS_IF_FULL if self._is_full(window) else _ROUNDS
            rounds = rounds if window.number + 2 < newest.number else _ROUNDS_IF_AHEAD
            if self.passed - window.passed > rounds * keys:
                self._close(window.key, window.number)

    def _is_full(self, window: _W) -> bool:
        return window.rows >= self._last.get(window.key, (0, math.inf))[1]

    def _add(self, window: _W) -> _W:
        self._open[window.key, window.number] = window
        self._touched[window.key, window.number] = self._clock()
        insort(self._numbers.setdefault(window.key, []), window.number)
        self._size += window.size
        return window

    def _close_through(self, window: _W) -> None:
        """With its key's earlier ones, since a rate needs its values in order."""
        for number in [it for it in self._numbers[window.key] if it <= window.number]:
            self._close(window.key, number)

    def _close(self, key: Key, number: int) -> None:
        window = self._open.pop((key, number))
        del self._touched[key, number]
        self._numbers[key].remove(number)
        if not self._numbers[key]:
            del self._numbers[key]
        self._size -= window.size
        last, rows = self._last.pop(key, (None, 0))
        if last is None or not 0 <= last - number <= _ROUNDS_IF_AHEAD:
            last, rows = number, 0
        self._last[key] = last, rows + window.rows * (last == number)  # stragglers count too
        if len(self._last) > self._max_keys:
            del self._last[next(iter(self._last))]
        self.closed.append(window)


def _restored(kind: Any, data: Any) -> Any:
    return kind.restored(data)


def _by_time(windows: Iterable[_W]) -> list[_W]:
    return sorted(windows, key=lambda it: (it.number, it.key))
