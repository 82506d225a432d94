"""Delivers the learner's alerts: to a topic, to `/v1/anomalies`, to the metrics and to the log."""

import logging
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec

from anydensity._api.model import Alert, Scores
from streamer._engine.feedlog import LogRateLimiter
from streamer._kafka.outbox import Outbox, OutboxMessage
from streamer._sources.base import Delivery

MAX_RECENT = 100
MAX_FIELDS = 5
BURST = 1024  # explanations in a row; the second half is kept for the first alerts of incidents
RECORDS_PER_EXPLANATION = 64
_SPARE_SHARE = 0.05  # of the engine's time, for explaining alerts that go to no topic
_MAX_SPARE_SECONDS = 1.0
_REQUEST_SECONDS = 3.0

log = logging.getLogger(__name__)


class _AlertState(msgspec.Struct):
    """The last incident, and a token bucket that limits how many alerts are explained.

    It counts in whole records and never in time, so a restart explains the same alerts.
    """

    rows: int = 0
    credit: int = BURST * RECORDS_PER_EXPLANATION
    credited_at: int = 0
    last_incident: int = 0

    def take_credit(self, alert: Alert, opens_incident: bool) -> bool:
        """Pay for explaining `alert`. False, and nothing is paid, if it is not to be explained."""
        full, now = BURST * RECORDS_PER_EXPLANATION, self.rows + alert.row
        self.credit, self.credited_at = min(full, self.credit + now - self.credited_at), now
        width = len(alert.evidence.row) if alert.evidence else 0
        cost = RECORDS_PER_EXPLANATION + width**2 // 25
        if alert.silent or self.credit - cost < (0 if opens_incident else full // 2):
            return False
        self.credit -= cost
        return True


@dataclass
class _Entry:
    body: dict[str, Any]
    pending: Alert | None = None  # until it is explained
    live: bool = False


class Alerts:
    """The engine's thread adds. Any thread may read `recent`, `incidents` and `blamed`.

    `is_history` picks the origins whose alerts are listed, and neither sent nor counted. They
    are explained on request, and for a checkpoint unless `catching_up` will soon displace them.
    """

    def __init__(self, outbox: Outbox | None = None) -> None:
        self.incidents = 0  # in this process, like `blamed`
        self.blamed: Counter[str] = Counter()
        self.is_history: Callable[[str], bool] = lambda origin: False
        self.catching_up: Callable[[], bool] = lambda: False
        self._outbox = outbox
        self._state = _AlertState()
        self._recent: deque[_Entry] = deque(maxlen=MAX_RECENT)
        self._spare, self._spared_at = _MAX_SPARE_SECONDS, time.monotonic()
        self._lines = LogRateLimiter(10, "incidents", time.monotonic)
        self._faulted = False

    def add(self, delivery: Delivery, scores: Scores) -> None:
        state = self._state
        for alert in scores.alerts:
            origin = delivery.origin(alert.row)
            entry = _Entry(_body(alert, origin), alert, not self.is_history(origin))
            opens = alert.incident > state.last_incident
            state.last_incident = max(state.last_incident, alert.incident)
            if entry.live and self._outbox:
                if state.take_credit(alert, opens):
                    self._explain(entry)
                key = msgspec.json.encode(alert.key).decode()
                self._outbox.add(OutboxMessage(key, msgspec.json.encode(entry.body)))
            if entry.live and opens:
                self.incidents += 1
                self.log_incident(entry.body)
            self._recent.append(entry)
        state.rows += delivery.table.size
        self._use_spare_time(history=False)

    def recent(self, limit: int = MAX_RECENT) -> list[dict[str, Any]]:
        """Newest first. Those not yet explained are now, as far as a few seconds allow."""
        entries = list(self._recent)[::-1][:limit]
        self._explain_for(_REQUEST_SECONDS, entries)
        return [entry.body for entry in entries]

    def adopt(self, recent: list[dict[str, Any]], incidents: int, blamed: Counter[str]) -> None:
        """List and count alerts that another process has sent."""
        self._recent.extend(map(_Entry, recent))
        self.incidents += incidents
        self.blamed.update(blamed)

    def export(self) -> Any:
        self._use_spare_time(history=not self.catching_up())
        recent = [entry.body for entry in self._recent]
        return {"ledger": msgspec.to_builtins(self._state), "recent": recent}

    def restore(self, state: Any) -> None:
        self._state = msgspec.convert(state["ledger"], _AlertState)
        self._recent.extend(map(_Entry, state["recent"]))

    def _use_spare_time(self, history: bool) -> None:
        """Explain pending alerts, newest first, within a small share of the engine's time."""
        began = time.monotonic()
        earned = _SPARE_SHARE * (began - self._spared_at)
        self._spare = min(_MAX_SPARE_SECONDS, self._spare + earned)
        self._explain_for(self._spare, [it for it in reversed(self._recent) if it.live or history])
        self._spared_at = time.monotonic()
        # The first explanation may compile kernels, which is no debt to pay off for an hour.
        self._spare = max(-_MAX_SPARE_SECONDS, self._spare - (self._spared_at - began))

    def _explain_for(self, seconds: float, entries: list[_Entry]) -> None:
        deadline = time.monotonic() + seconds
        for entry in entries:
            if entry.pending and time.monotonic() < deadline:
                self._explain(entry)

    def _explain(self, entry: _Entry) -> None:
        if (alert := entry.pending) is None:
            return
        try:
            fields = alert.fields
        except Exception:  # the alert matters more than its explanation
            fields = []
            if not self._faulted:
                self._faulted = True
                log.exception("cannot explain the alert %s", entry.body["id"])
        if entry.pending and entry.live and fields:  # unless another thread was quicker
            self.blamed[fields[0]["name"]] += 1
        entry.body, entry.pending = entry.body | {"fields": fields}, None

    def log_incident(self, body: dict[str, Any]) -> None:
        """Log the alert that opened an incident, at a bounded rate."""
        what = "fell silent" if body["silent"] else f"has surprise {body['surprise']:.1f}"
        line = f"incident {body['incident']} at {body['id']}: {body['key'] or 'a record'} {what}"
        data = {name: body[name] for name in ("id", "incident", "key", "surprise")}
        self._lines.write(logging.INFO, [(line, data)], 1)


def _body(alert: Alert, origin: str) -> dict[str, Any]:
    return {
        "id": f"{origin}/silent/{alert.incident}" if alert.silent else origin,
        "incident": alert.incident,
        "time": alert.time,
        "key": alert.key,
        "surprise": alert.surprise,
        "p_value": alert.p_value,
        "fields": [],
        "silent": alert.silent,
    }
