"""Incidents and keys as JSON data, for the routes, the metrics and the report."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from anydensity._api.base import InputError, Options
from anydensity._api.data import key_fields, key_of
from anydensity._api.model import Snapshot
from streamer._oncall.log import IncidentLog
from streamer._oncall.maintenance import Maintenance
from streamer._oncall.store import Entry

STATES = "incident", "silent", "maintenance", "ok"


def name_of(key: Mapping[str, str | None] | None) -> str:
    """A key as people write it: `web-03`, or `web-03,eu` for two fields."""
    return ",".join(value or "" for value in (key or {}).values())


def key_named(name: str, options: Options) -> str:
    """The model's own spelling of the key."""
    if not options.key:
        raise InputError("key: this model was learned without --key")
    values = name.split(",") if len(options.key) > 1 else [name]
    if len(values) != len(options.key):
        raise InputError(f"key: expected a value for each of {','.join(options.key)}")
    return key_of(dict(zip(options.key, values, strict=True)), options)


def summary_of(entry: Entry) -> dict[str, Any]:
    first, last = entry.first, entry.last
    return {
        "incident": entry.number,
        "id": first["id"],
        "state": "open" if entry.is_open else "resolved",
        "key": first["key"],
        "name": name_of(first["key"]),
        "since": first["since"],
        "time": first["time"],
        "resolved": None if entry.is_open else last["time"],
        "reason": last.get("reason"),
        "received": entry.received,
        "ended": entry.ended,
        "surprise": first["surprise"],
        "silent": last["silent"],
        "fields": last["fields"],
    }


def details_of(entry: Entry, log: IncidentLog) -> dict[str, Any]:
    return summary_of(entry) | {
        "opening": entry.first["fields"],
        "axis": "record" if entry.first["time"] is None else "time",
        "span": dict(zip(("start", "opened", "end"), entry.span, strict=True)),
        "series": log.series(entry.number),
    }


class KeyList:
    """All of a model's keys: those with an incident first, and then the strangest."""

    def __init__(self, snapshot: Snapshot, log: IncidentLog, maintenance: Maintenance) -> None:
        self._options = options = snapshot.options
        self.keys, silent, self._times = snapshot.learner.detector.keys.describe()
        with log.lock:
            self.surprises, self._received = log.recent.latest(self.keys).T
            entries = log.open.values()
            self._open = {key_of(it.first["key"] or {}, options): it.number for it in entries}
        troubled = np.array([key in self._open for key in self.keys], np.bool_)
        muted = np.array([maintenance.covers(key) for key in self.keys], np.bool_)
        self.states = np.select([muted, silent, troubled], [2, 1, 0], 3)
        self.order = np.lexsort([-np.nan_to_num(self.surprises, nan=-np.inf), ~troubled])

    def name(self, place: int) -> str:
        return name_of(key_fields(self.keys[place], self._options))

    def entry(self, place: int) -> dict[str, Any]:
        key = self.keys[place]
        return {
            "key": key_fields(key, self._options),
            "name": self.name(place),
            "state": STATES[self.states[place]],
            "last_seen": float(self._times[place] or self._received[place]),
            "surprise": float(self.surprises[place]),
            "incident": self._open.get(key),
        }
