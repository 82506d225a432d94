"""Says now and then how far a long replay has got."""

import logging
import time
from collections.abc import Callable

import numpy as np

from anydensity._api.data import Table, epoch_seconds
from anydensity._api.model import Learner
from streamer._cli.tally import Tally
from streamer._reports.wording import counted, moment
from streamer._sources.base import Source

EVERY_SECONDS = 5.0
_LAST_ROWS = 16  # among which a time is looked for

log = logging.getLogger(__name__)


class Progress:
    """The clock starts at the first table, as loading the kernels says nothing of the input."""

    def __init__(
        self, source: Source, tally: Tally, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._source, self._tally, self._clock = source, tally, clock
        self._told_at: float | None = None
        self._most_lag = 0

    def add(self, table: Table, learner: Learner) -> None:
        """After the tally has counted the `table`."""
        now = self._clock()
        if self._told_at is None:
            self._told_at = now
            self._share()
        elif now >= self._told_at + EVERY_SECONDS:
            self._told_at, tally = now, self._tally
            read = f"read {counted(tally.rows, 'record')}{self._share()}{_reached(table, learner)}"
            log.info("%s; %s so far", read, counted(tally.incidents, "incident"))

    def _share(self) -> str:
        """Known for a source that says how much is left."""
        lag = sum(self._source.status().lag.values())
        self._most_lag = most = max(self._most_lag, lag)
        return f" ({1 - lag / most:.0%})" if most else ""


def _reached(table: Table, learner: Learner) -> str:
    options = learner.options
    if options.time not in table.columns or not options.time:
        return ""
    cells = table.columns[options.time][-_LAST_ROWS:]
    times = epoch_seconds(cells, options.timezone, learner.day_first)
    known = times[~np.isnan(times)]
    return f", up to {moment(known[-1])} UTC" if len(known) else ""
