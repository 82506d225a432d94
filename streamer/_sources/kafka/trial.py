"""A run uses up no message until one has shown that its settings fit the feed."""

import logging
from collections import Counter
from collections.abc import Callable, Collection

import numpy as np

from anydensity._api.base import base_name
from anydensity._api.data import FILTERED, NO_FIELD, Table, present, select
from streamer._config.settings import Settings
from streamer._formats.points import flattened, times_of
from streamer._kafka.survey import Part

_MANY = 10  # rejected records that make a problem
_ROUTINE = {FILTERED, "tombstone"}  # a sound feed may bring nothing else for a while
_HINTS = {
    FILTERED: "--where",
    NO_FIELD: "--fields and --ignore",
    "no_time": "--time",
    "no_key": "--key",
}

log = logging.getLogger(__name__)


class Trial:
    """Looks through rejected messages for a first usable record. `reached` is how far it is."""

    def __init__(self, settings: Settings, resumed: bool) -> None:
        self._settings = settings
        # At a first start, the warm-up has a better message for a field that no record has.
        self._fields = settings.options.fields if resumed else ()
        self._warned = False
        self.restart()

    def restart(self) -> None:
        self.reached: dict[Part, int] = {}
        self._reasons = Counter[str]()
        self._first = ""

    def passed(self, table: Table, origin: Callable[[int], str]) -> bool:
        """Whether the model can use a row of `table`. If not, its rows are counted."""
        reasons = self._rejections(table)
        if len(reasons) < table.size:
            return True
        if reasons:
            self._first = self._first or origin(0)
            self._reasons = self._reasons + Counter(reasons.values())  # other threads read it
            if not self._warned:
                self._warned = True
                log.warning(
                    "rejected %s: %s; the offsets stay where they are until a record is usable",
                    *(self._first, reasons[0]),
                )
        return False

    @property
    def problem(self) -> str | None:
        return self._summary() if self._reasons.total() >= _MANY else None

    @property
    def failure(self) -> str | None:
        """For a run that ends now."""
        return self._summary() if self._reasons.keys() - _ROUTINE else None

    def _summary(self) -> str:
        counts = self._reasons.most_common()
        listed = ", ".join(f"{count} {reason}" for reason, count in counts)
        hint = _HINTS.get(counts[0][0], "--format") if counts else ""
        return (
            f"every record from {self._first} on is rejected ({listed}),"
            f" and stays unread; check {hint}"
        )

    def _rejections(self, table: Table) -> dict[int, str]:
        """What the filter, the joiner and the learner would reject."""
        options = self._settings.options
        table = select(flattened(table), options.where)
        unmodelled = {*options.ignore, *options.key, options.time}
        wanted = {*map(base_name, self._fields)} | {*self._fields} or table.columns
        names = [name for name in wanted if name not in unmodelled]
        counted = self._settings.window  # an event needs no field but its time
        reasons = {} if counted else dict.fromkeys(_without(table, names), NO_FIELD)
        if (self._settings.join or self._settings.window) and not self._settings.time_assumed:
            for name in options.key:
                reasons |= dict.fromkeys(_without(table, [name]), "no_key")
            if options.time:
                untimed = np.isnan(times_of(table, options.time, options.timezone))
                reasons |= dict.fromkeys(np.flatnonzero(untimed).tolist(), "no_time")
        return reasons | table.rejected


def _without(table: Table, names: Collection[str]) -> list[int]:
    """The rows that have none of these fields."""
    empty = np.ones(table.size, np.bool_)
    for name in names:
        if name in table.columns and empty.any():
            empty &= ~present(table.columns[name])
    return np.flatnonzero(empty).tolist()
