"""Reads each step once: the history first, and then each new step once late samples have come."""

import logging
import math
import threading
import time
from concurrent.futures import Future, wait

import numpy as np

from anydensity._api.base import InputError
from anydensity._api.data import Table
from streamer._config.settings import Settings
from streamer._sources.base import Delivery, Position, Status
from streamer._sources.prometheus import preset
from streamer._sources.prometheus.api import Api, Refused, TooMuch, Unreachable
from streamer._sources.prometheus.ranges import Ranges, Steps

RETRY_SECONDS = 2.0
PATIENCE_SECONDS = 60.0  # of an outage, for a command that would else wait for ever
_FIRST_SCRAPE_SECONDS = 20.0  # for a server that was started together with the daemon
_CLOCK_SECONDS = 600.0  # between two looks at the server's clock

log = logging.getLogger(__name__)


class PrometheusSource:
    """A position has the next step's time, and that of the first step after the history.

    Both are in milliseconds, by the server's clock. Unless it is `patient`, an outage is an error.
    """

    def __init__(self, settings: Settings, url: str, patient: bool = True) -> None:
        self.step, self._step = settings.step, round(1000 * settings.step)
        if not math.isclose(self._step, 1000 * self.step):
            raise InputError("--step must be a whole number of milliseconds")
        self._api, self._settings, self._patient = Api(url, settings), settings, patient
        self._ranges: Ranges | None = None
        self._reading: Future[tuple[Steps, int]] | None = None
        self._next = self._history = self._goal = 0
        self._skew, self._clock_due = 0.0, 0.0  # of the server's clock from this one
        self._problem: str | None = None
        self._began = time.monotonic()
        self._told = False  # whether a position has been delivered
        self._failed_at = self._retry_at = 0.0

    def identity(self) -> dict[str, str] | None:
        """The address is no part of it, so a server can move."""
        if self._ranges is None and time.monotonic() >= self._retry_at:
            try:
                self._set_clock()
                self._ranges = Ranges(self._api, *self._queries(), self._step)
                self._note(None)
            except Unreachable as error:
                if isinstance(error, Refused) or not self._patient:
                    raise InputError(f"cannot query {self._api.url}: {error}") from None
                self._note(error)
        return {"records from": "Prometheus", "--step": f"{self.step:g}s"} if self._ranges else None

    def seek(self, position: Position) -> None:
        self._goal = self._newest() + self._step
        first = self._goal - round(self._settings.backfill / self.step) * self._step
        self._next, self._history = position.get("time", first), position.get("history", self._goal)
        self._told = bool(position)

    def read(self, timeout: float) -> Delivery | None:
        if not self._told:  # so that a restart has the same history
            self._told = True
            return self._delivery(Steps(Table(0, {}), np.empty(0, np.int64)))
        self._look_ahead()
        if not (self._reading and wait([self._reading], timeout).done):
            time.sleep(0 if self._reading else timeout)
            return None
        reading, self._reading = self._reading, None
        try:
            steps, self._next = reading.result()
        except Unreachable as error:
            self._note(error)
            lasting = time.monotonic() - self._failed_at > PATIENCE_SECONDS
            if not self._patient and (lasting or isinstance(error, Refused | TooMuch)):
                raise OSError(self._problem) from None
            return None
        self._note(None)
        self._look_ahead()
        return self._delivery(steps)

    def at_end(self) -> bool:
        return 0 < self._goal <= self._next

    def is_history(self, origin: str) -> bool:
        return 1000 * float(origin.split("/")[1]) < self._history - 0.5

    def past_history(self) -> bool:
        return self._next >= self._history

    def checkpointed(self, position: Position) -> None:
        """The server keeps no position."""

    def status(self) -> Status:
        """The lag is in steps. The newest is none, while it is being read."""
        behind = (self._newest() - self._next) // self._step if self._goal else 0
        return Status(self._problem, {"prometheus": max(behind, 0)})

    def close(self) -> None:
        """A query that is under way ends with the process."""

    def _queries(self) -> tuple[dict[str, str], set[str]]:
        """Each field's, and the fields of the preset. Refuses those that the server does."""
        settings, api, queries = self._settings, self._api, {}
        if settings.preset or not settings.queries:
            queries = preset.node_queries(self.step, preset.scrape_interval(api))
        newest = self._newest()
        for name, query in settings.queries.items():
            try:
                if not api.range(query, newest, newest, self._step).series():
                    log.warning("the query of %r gives no series now", name)
            except Refused as error:
                raise Refused(f"for {name!r}, {error}") from None
        span = round(settings.backfill + self.step)
        probe = f"count(count_over_time({preset.PROBE}[{span}s]))"
        if not (settings.preset or settings.queries or self._exists(preset.PROBE, probe)):
            hint = "give [queries] in the config file, or --preset node to wait for them"
            soon = self._patient and time.monotonic() < self._began + _FIRST_SCRAPE_SECONDS
            raise (Unreachable if soon else Refused)(f"it has no metric of node_exporter; {hint}")
        return queries | settings.queries, queries.keys() - settings.queries.keys()

    def _exists(self, *queries: str) -> bool:
        """Whether one of them gives a series. They go from the cheapest."""
        try:
            return any(self._api.instant(it).series() for it in queries)
        except TooMuch:
            return True

    def _look_ahead(self) -> None:
        """Ask for the next steps on another thread, which does not keep the process alive."""
        last = self._newest()
        if self._settings.until_end or not self._patient:
            last = min(last, self._goal - self._step)
        if not self._reading and self._next <= last and time.monotonic() >= self._retry_at:
            self._reading = Future()
            arguments = self._reading, self._next, last
            threading.Thread(target=self._fetch, args=arguments, daemon=True).start()

    def _fetch(self, result: Future[tuple[Steps, int]], start: int, last: int) -> None:
        assert self._ranges
        try:
            if time.monotonic() >= self._clock_due:
                self._set_clock()
            result.set_result(self._ranges.read(start, last))
        except Exception as error:
            result.set_exception(error)

    def _set_clock(self) -> None:
        data = self._api.instant("vector(time())").data
        try:
            seconds = float(data.result[0]["value"][0])  # type: ignore[union-attr]
        except (AttributeError, LookupError, TypeError, ValueError):
            raise Refused("it does not answer as Prometheus does") from None
        self._skew, self._clock_due = seconds - time.time(), time.monotonic() + _CLOCK_SECONDS

    def _newest(self) -> int:
        """The last step that can be read."""
        now = time.time() + self._skew - self._settings.prometheus_delay
        return int(1000 * now) // self._step * self._step

    def _delivery(self, steps: Steps) -> Delivery:
        def origin(row: int) -> str:
            at = steps.times[row]
            return f"prometheus/{at / 1000:.15g}/{row - steps.times.searchsorted(at)}"

        return Delivery(steps.table, {"time": self._next, "history": self._history}, origin)

    def _note(self, error: Unreachable | None) -> None:
        problem = error and f"cannot query {self._api.url}: {error}"
        if problem and not self._problem:
            self._failed_at = time.monotonic()
            log.warning("%s; trying again", problem)
        elif self._problem and not problem:
            log.info("%s answers again", self._api.url)
        self._problem = problem or None
        self._retry_at = time.monotonic() + RETRY_SECONDS * bool(error)
