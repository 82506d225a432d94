"""An executor sends alerts and dead letters by the daemon's own code, and reports events."""

import functools
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from anydensity._api.data import Ints
from anydensity._api.model import Raised
from streamer._files.outbox import Outbox
from streamer._kafka.address import Address
from streamer._kafka.writer import TopicWriter
from streamer._sinks.alerts import MAX_RECENT, Alerts
from streamer._sinks.events import Body, body_of
from streamer._spark.report import Report

NO_ARRIVALS = np.empty((0, 5), np.int64)  # stamp, topic, partition, offset, place
_MIN_LISTED = 8


@functools.cache
def outbox(address: Address, name: str) -> Outbox:
    """One for each Python worker, which Spark keeps from task to task."""
    return Outbox(TopicWriter(address), name.replace("_", " "))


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


class TaskAlerts:
    """One task's alerts and events. `origin` names the rows that the next are about.

    An event that no row raised gets the batch's `latest` time.
    """

    def __init__(self, topics: dict[str, Address], batch_info: dict[str, Any]) -> None:
        self.origin: Callable[[int], str] = str
        self.latest = np.nan
        self.topics, self._batch_info = topics["source"].topics, batch_info
        self._outbox = outbox(topics["alerts"], "alerts") if "alerts" in topics else None
        self._alerts = Alerts(self._outbox, self._is_history)
        self._before = self._outbox.sent if self._outbox else 0
        self._raised = self._last_incident = 0
        self._events: list[tuple[Body, bool]] = []

    def take_origins(self, arrivals: Ints) -> None:
        """From `arrivals` [n, 5]."""
        self.origin = lambda row: origin(self.topics, arrivals[row])

    def send(self, raised: Raised) -> None:
        self._raised += sum(not alert.silent for alert in raised.alerts)
        numbers = [it.incident for it in raised.alerts] + [it.incident for it in raised.events]
        self._last_incident = max([self._last_incident, *numbers])
        self._alerts.add(raised.alerts, self._origin)
        for event in raised.events:
            place = self._origin(event.row)
            body = body_of(event, place, in_file=False)
            if event.row < 0:
                body["time"] = None if np.isnan(self.latest) else float(self.latest)
            self._events.append((body, self._is_history(place)))
        if self._outbox and not self._outbox.make_room():
            deliver(self._outbox)

    def report(self, detectors: int) -> Report:
        """Wait for delivery, and report. The list of alerts is shared among `detectors` tasks."""
        counts = Counter(alerts=self._raised)
        if self._outbox:
            deliver(self._outbox)
            counts["sent alerts"] = self._outbox.sent - self._before
        recent = self._alerts.recent(max(MAX_RECENT // detectors, _MIN_LISTED))[::-1]
        blamed = self._alerts.blamed
        return Report(None, None, counts, self._last_incident, blamed, recent, self._events)

    def _origin(self, row: int) -> str:
        return self.origin(row) if row >= 0 else self._batch_info["name"]

    def _is_history(self, place: str) -> bool:
        if place == self._batch_info["name"]:
            return bool(self._batch_info["history"])
        topic, partition, offset, _ = place.split("/")
        return int(offset) < int(self._batch_info["history"].get(f"{topic}/{partition}", 0))
