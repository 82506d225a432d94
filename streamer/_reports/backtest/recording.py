"""Collects a replay's incidents in bounded memory: all briefly, and the latest in full."""

import math
from collections import deque
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from anydensity._api.base import Options
from anydensity._api.data import Floats, key_of
from anydensity._api.model import Learner, Scores
from streamer._oncall.log import Body, IncidentLog
from streamer._oncall.recent import COLUMNS
from streamer._oncall.store import Store
from streamer._reports.backtest.coverage import Coverage

MAX_LISTED = 1000  # incidents whose fields are kept
MAX_PLOTTED = 4  # fields of one incident
MAX_PLOT_BYTES = 8 << 20  # of all plots, as JSON


@dataclass(slots=True)
class Incident:
    """Its `start`, `opened` and `closed` are positions. `key` is in the model's spelling."""

    number: int
    key: str
    opened: float
    start: float
    closed: float = math.inf
    reason: str | None = None
    details: "Details | None" = None


@dataclass(slots=True)
class Details:
    row: int | None  # in a file
    opening: list[dict[str, Any]]  # the fields to blame; none for a silent key
    later: list[dict[str, Any]]  # those that only an update blamed
    fell_silent: bool = False
    plots: str | None = ""  # a JSON list of series; None where they gave way to later ones


class Recording:
    """`incidents` are in the order of their opening. The learner must be `tracing`."""

    def __init__(self, plots: bool = True) -> None:
        self.incidents: list[Incident] = []
        self.coverage, self.options = Coverage(), Options()
        self._open: dict[int, Incident] = {}
        self._store = Store()
        self._log = IncidentLog(self._store) if plots else None
        self._plotted: deque[Details] = deque()
        self._plot_bytes = 0

    def add(self, scores: Scores, bodies: list[Body], learner: Learner) -> None:
        """The `scores` of the table that was just learned, whose events have these `bodies`."""
        self.options = options = learner.options
        first = learner.seen - len(scores.surprise)
        for trace in scores.traces:
            positions = trace.times if options.time else (first + trace.rows).astype(float)
            self.coverage.add(trace.keys, positions)
        if self._log:
            self._log.add(scores, bodies, options, first)
            self._log.recent.keep_only(learner.detector.keys.names)
        for event, body in zip(scores.events, bodies, strict=True):
            at = event.time if options.time else first + event.row
            self._note(body, max(self.coverage.last, 0.0) if at is None else at)

    def finish(self) -> None:
        """Give the incidents that are still open their plots."""
        for incident in self._open.values():
            self._keep_plots(incident)

    def close(self) -> None:
        self._store.close()

    def _note(self, body: Body, at: float) -> None:
        number = body["incident"]
        if body["event"] == "opened":
            key, since = key_of(body["key"] or {}, self.options), body["since"]
            details = Details(body.get("row"), body["fields"], [])
            self._open[number] = Incident(number, key, at, since or at, details=details)
            self.incidents.append(self._open[number])
            if len(self.incidents) > MAX_LISTED:
                self.incidents[-MAX_LISTED - 1].details = None
        elif body["event"] == "resolved" and (incident := self._open.pop(number, None)):
            incident.closed, incident.reason = at, body["reason"]
            self._keep_plots(incident)
        elif number in self._open and (kept := self._open[number].details):
            known = {it["name"] for it in (*kept.opening, *kept.later)}
            kept.later += [it for it in body["fields"] if it["name"] not in known]
            kept.fell_silent |= body["silent"]

    def _keep_plots(self, incident: Incident) -> None:
        points = self._store.take(incident.number)
        series = [_series(name, it) for name, it in points.items() if len(it)][:MAX_PLOTTED]
        if not (series and incident.details):
            return
        incident.details.plots = text = msgspec.json.encode(series).decode()
        self._plotted.append(incident.details)
        self._plot_bytes += len(text)
        while self._plot_bytes > MAX_PLOT_BYTES or len(self._plotted) > MAX_LISTED:
            oldest = self._plotted.popleft()
            self._plot_bytes, oldest.plots = self._plot_bytes - len(oldest.plots or ""), None


def _series(name: str, points: Floats) -> dict[str, object]:
    """With numbers rounded to a thousandth of the band's usual width, which halves their text."""
    widths = points[:, 4] - points[:, 2]
    widths, rounded = widths[np.isfinite(widths) & (widths > 0)], points.tolist()
    if len(widths):
        decimals = max(3 - math.floor(math.log10(np.median(widths))), 0)
        rounded = [[time, *(round(it, decimals) for it in rest)] for time, *rest in rounded]
    return {"name": name} | dict(zip(COLUMNS, zip(*rounded, strict=True), strict=True))
