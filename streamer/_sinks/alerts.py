"""Delivers the learner's alerts: to a topic, to `/v1/anomalies` and to the metrics."""

import logging
from collections import Counter, deque
from collections.abc import Callable, Iterable
from typing import Any

from anydensity._api.model import Alert
from streamer._files.outbox import Outbox
from streamer._sinks.events import Body, message_of

MAX_RECENT = 100

log = logging.getLogger(__name__)


class Alerts:
    """The engine's thread adds. Any thread may read `recent` and `blamed`.

    `is_history` picks the origins whose alerts are listed, and neither sent nor counted. Their
    fields are worked out only if they are read or saved before newer alerts displace them.
    """

    def __init__(
        self, outbox: Outbox | None = None, is_history: Callable[[str], bool] = lambda origin: False
    ) -> None:
        self.blamed: Counter[str] = Counter()  # in this process
        self._outbox, self._is_history = outbox, is_history
        self._recent: deque[Body | tuple[Alert, str]] = deque(maxlen=MAX_RECENT)
        self._faulted = False

    def add(self, alerts: Iterable[Alert], origin_of: Callable[[int], str]) -> None:
        for alert in alerts:
            if self._is_history(origin := origin_of(alert.row)):
                self._recent.append((alert, origin))
                continue
            self._recent.append(body := self._body(alert, origin))
            if body["fields"]:
                self.blamed[body["fields"][0]["name"]] += 1
            if self._outbox:
                self._outbox.add(message_of(body))

    def recent(self, limit: int = MAX_RECENT) -> list[Body]:
        """Newest first."""
        entries = list(self._recent)[::-1][:limit]
        return [self._body(*it) if isinstance(it, tuple) else it for it in entries]

    def adopt(self, recent: list[Body], blamed: Counter[str]) -> None:
        """List and count alerts that another process has sent."""
        self._recent.extend(recent)
        self.blamed.update(blamed)

    def export(self) -> Any:
        return {"recent": self.recent()[::-1]}

    def restore(self, state: Any) -> None:
        self._recent.extend(state["recent"])

    def _body(self, alert: Alert, origin: str) -> Body:
        try:
            fields = alert.fields
        except Exception:  # the alert matters more than its explanation
            fields = []
            if not self._faulted:
                self._faulted = True
                log.exception("cannot explain the alert %s", origin)
        return {
            "id": f"{origin}/silent/{alert.incident}" if alert.silent else origin,
            "incident": alert.incident,
            "time": alert.time,
            "key": alert.key,
            "surprise": alert.surprise,
            "p_value": alert.p_value,
            "fields": fields,
            "silent": alert.silent,
        }
