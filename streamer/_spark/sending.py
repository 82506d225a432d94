"""Alerts and dead letters, sent from an executor by the daemon's own code."""

import functools
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from anydensity._api.data import Ints, Table
from anydensity._api.model import Raised, Scores
from streamer._kafka.address import Address
from streamer._kafka.outbox import Outbox
from streamer._sinks.alerts import MAX_RECENT, Alerts
from streamer._sources.base import Delivery
from streamer._spark.report import MAX_LOGGED, Report

NO_ARRIVALS = np.empty((0, 5), np.int64)  # stamp, topic, partition, offset, place
_MIN_LISTED = 8


@functools.cache
def outbox(address: Address, name: str) -> Outbox:
    """One for each Python worker, which Spark keeps from task to task."""
    return Outbox(address, name.replace("_", " "))


def deliver(box: Outbox) -> None:
    """Wait for the topic, and raise if it fails: Spark then runs the same batch again."""
    box.flush()
    if box.waiting:
        outbox.cache_clear()
        box.close()
        raise OSError(box.problem)


def origin(topics: tuple[str, ...], arrival: Ints) -> str:
    """`TOPIC/PARTITION/OFFSET/PLACE`, from one row [5] of arrivals."""
    _, topic, partition, offset, place = arrival.tolist()
    return f"{topics[topic]}/{partition}/{offset}/{place}"


class TaskAlerts(Alerts):
    """One task's alerts. Incidents up to `known` were counted in earlier batches."""

    def __init__(self, topics: dict[str, Address], batch_info: dict[str, Any], known: int) -> None:
        super().__init__(outbox(topics["alerts"], "alerts") if "alerts" in topics else None)
        self._topics, self._batch_info = topics["source"].topics, batch_info
        self._before = self._outbox.sent if self._outbox else 0
        self._state.last_incident, self._raised = known, 0
        self._arrivals, self._opened = NO_ARRIVALS, list[dict[str, Any]]()
        self.is_history = self._is_history

    def set_arrivals(self, arrivals: Ints) -> None:
        """Name the rows that the next alerts are about, by their `arrivals` [n, 5]."""
        self._state.rows += len(self._arrivals)
        self._arrivals = arrivals

    def send(self, raised: Raised) -> None:
        alerts = raised.alerts
        self._raised += sum(not alert.silent for alert in alerts)
        delivery = Delivery(Table(0, {}), {}, self._origin)
        self.add(delivery, replace(Scores.blank(0, {}), alerts=alerts))
        if self._outbox and not self._outbox.make_room():
            deliver(self._outbox)

    def report(self, detectors: int) -> Report:
        """Wait for delivery, and report. The list of alerts is shared among `detectors` tasks."""
        counts = Counter(alerts=self._raised, incidents=self.incidents)
        if self._outbox:
            deliver(self._outbox)
            counts["sent alerts"] = self._outbox.sent - self._before
        recent = self.recent(max(MAX_RECENT // detectors, _MIN_LISTED))[::-1]
        last = self._state.last_incident
        return Report(None, None, counts, last, self.blamed, recent, self._opened)

    def _origin(self, row: int) -> str:
        return origin(self._topics, self._arrivals[row]) if row >= 0 else self._batch_info["name"]

    def _is_history(self, place: str) -> bool:
        if place == self._batch_info["name"]:
            return bool(self._batch_info["history"])
        topic, partition, offset, _ = place.split("/")
        return int(offset) < int(self._batch_info["history"].get(f"{topic}/{partition}", 0))

    def _use_spare_time(self, history: bool) -> None:
        """A task has no idle time, so it explains only what it sends or reports."""

    def log_incident(self, body: dict[str, Any]) -> None:
        """Keep it for the report, since only the driver logs."""
        self._opened = [*self._opened, body][:MAX_LOGGED]
