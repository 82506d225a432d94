"""Delivers the events of incidents: to `--incidents`, to the metrics and to the log."""

import logging
import time
from collections.abc import Callable, Container
from typing import Any

import msgspec

from anydensity._api.model import Learner
from streamer._engine.feedlog import LogRateLimiter
from streamer._files.outbox import Outbox
from streamer._oncall.log import IncidentLog
from streamer._oncall.store import Store
from streamer._sinks.events import Body, ending_of, message_of


class _Open(msgspec.Struct):
    """An open incident: its `opened` event, then its latest `updated` if it has had one."""

    events: list[Body]
    announced: bool = False


class _State(msgspec.Struct):
    destination: str | None
    open: list[_Open]


class Incidents:
    """Sees that a reader gets each incident's `opened` first, and its `resolved` at the end.

    An incident that opens in a topic's history is held back. It is announced if it is still open
    at its first event after the history, or once `caught_up`. Events go out as they were made,
    however late, so a repeat is identical. The engine's thread calls it; any may read `opened`.
    """

    def __init__(
        self,
        outbox: Outbox | None = None,
        caught_up: Callable[[], bool] = lambda: True,
        log: IncidentLog | None = None,
    ) -> None:
        self.opened = 0  # in this process
        self.log = log or IncidentLog(Store())
        self._outbox, self._caught_up = outbox, caught_up
        self._destination = self._told = str(outbox.destination) if outbox else None
        self._open: dict[int, _Open] = {}  # by number
        self._holding = False
        self._lines = LogRateLimiter(10, "incident events", time.monotonic)

    def add(self, body: Body, history: bool = False) -> None:
        self.log.note(body)
        self.deliver(body, history)

    def deliver(self, body: Body, history: bool = False) -> None:
        """An event that the `log` has."""
        number, ends = body["incident"], body["event"] == "resolved"
        if (incident := self._open.get(number)) is None:
            if ends:
                return
            incident = self._open[number] = _Open([body | {"event": "opened"}])
            self._holding |= history
            if not history:
                self._announce(incident)
            return
        if not (history or incident.announced):
            self._announce(incident)
        if incident.announced:
            self._send(body)
            self.note(body)
        incident.events[1:] = [body]
        if ends:
            del self._open[number]

    def catch_up(self) -> None:
        """Announce those that were held back, if the history is over."""
        if self._holding and self._caught_up():
            self._holding = False
            for incident in self._open.values():
                if not incident.announced:
                    self._announce(incident)

    def resume(self) -> None:
        """After `restore`, tell a new destination of the incidents that are open."""
        if self._told != self._destination:
            self._told = self._destination
            for incident in self._open.values():
                for body in incident.events if incident.announced else ():
                    self._send(body)

    def keep_only(self, numbers: Container[int]) -> None:
        """Resolve the others, whose keys have started anew and so would never end them."""
        for number, incident in list(self._open.items()):
            if number not in numbers:
                self.add(ending_of(incident.events, "expired"), history=True)
        for number, entry in list(self.log.open.items()):  # it may have been a checkpoint ahead
            if number not in numbers:
                self.log.note(ending_of([entry.first, entry.last], "expired"))

    def end(self, number: int, reason: str) -> None:
        """Resolve one at no record."""
        if incident := self._open.get(number):
            self.add(ending_of(incident.events, reason), history=not incident.announced)

    def note(self, body: Body) -> None:
        """Count an opening. Log it, or a resolution, at a bounded rate."""
        self.opened += body["event"] == "opened"
        if body["event"] != "updated":
            self._lines.write(logging.INFO, map(_log_line, [body]), 1)

    def export(self) -> Any:
        return msgspec.to_builtins(_State(self._told, list(self._open.values())))

    def restore(self, state: Any) -> None:
        saved = msgspec.convert(state, _State)
        self._told, self._holding = saved.destination, True
        self._open = {it.events[0]["incident"]: it for it in saved.open}
        for number in self._open.keys() - self.log.open.keys():  # it was lost, or is ahead
            for body in self._open[number].events:
                self.log.note(body)
            if self._open[number].announced:
                self.log.announce(number)

    def _announce(self, incident: _Open) -> None:
        incident.announced = True
        self.log.announce(incident.events[0]["incident"])
        for body in incident.events:
            self._send(body)
            self.note(body)

    def _send(self, body: Body) -> None:
        if self._outbox:
            self._outbox.add(message_of(body))


def open_in(learner: Learner) -> set[int]:
    """The numbers of the incidents that its detector follows."""
    incidents = learner.detector.incidents
    return set(map(incidents.number, incidents.open))


def _log_line(body: Body) -> tuple[str, dict[str, Any]]:
    data = {name: body[name] for name in ("event", "id", "incident", "key", "surprise")}
    cause = "it fell silent"
    if body["fields"]:
        name, direction, value = (body["fields"][0][it] for it in ("name", "direction", "value"))
        data |= {"field": name, "direction": direction, "value": value}
        shown = f"{value:g}" if isinstance(value, float) else repr(value)
        cause = f"{name!r} is {direction} at {shown}"
    if reason := body.get("reason"):
        data["reason"] = cause = reason
    whose = f" for {body['key']}" if body["key"] else ""
    return f"incident {body['incident']} {body['event']}{whose} at {body['id']}: {cause}", data
