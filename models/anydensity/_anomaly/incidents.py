"""The open incidents of all keys, and the events that open, update and resolve them."""

import json
from dataclasses import dataclass, field
from typing import Any

from anydensity._anomaly.alert import Event
from anydensity._data.context import key_fields
from anydensity._options import Options
from anydensity._queries.explain import Blame
from anydensity._state import Stored


@dataclass
class Incidents(Stored):
    """`open` has what each key's last event said: its `incident`, `fields`, `silent` and `since`.

    That is JSON text, which a snapshot need not copy.
    Events are made with the row -1 and no scores, for the caller to fill in.
    """

    open: dict[str, str] = field(default_factory=dict)

    def report(
        self, key: str, options: Options, number: int, fields: list[Blame], since: float | None
    ) -> Event:
        """Open the key's incident or update it. Without `fields`, the key is silent."""
        earlier = self.open.get(key)
        since = json.loads(earlier)["since"] if earlier else since
        told = {"incident": number, "fields": fields, "silent": not fields, "since": since}
        self.open[key] = json.dumps(told)
        return _event("updated" if earlier else "opened", key, options, told)

    def blames(self, key: str, fields: list[Blame]) -> bool:
        """Whether the last event of the key's incident named all of these."""
        told = json.loads(self.open[key])["fields"] if key in self.open else []
        return {it["name"] for it in fields} <= {it["name"] for it in told}

    def number(self, key: str) -> int:
        """Of the key's incident; 0 if it has none."""
        return int(json.loads(self.open[key])["incident"]) if key in self.open else 0

    def resolve(self, key: str, options: Options, reason: str) -> list[Event]:
        """The event, if the key has an incident."""
        if key not in self.open:
            return []
        return [
            _event("resolved", key, options, json.loads(self.open.pop(key)) | {"reason": reason})
        ]


def _event(event: Any, key: str, options: Options, told: dict[str, Any]) -> Event:
    return Event(event, row=-1, time=None, key=key_fields(key, options), surprise=None, **told)
