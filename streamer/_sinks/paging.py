"""The metrics that name a key: its incident, its surprise, and its fields' values and bands."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from itertools import compress, islice
from typing import Any

import numpy as np
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from anydensity._api.data import key_fields, key_of
from anydensity._api.model import Snapshot
from streamer._engine.view import View
from streamer._oncall.listing import name_of
from streamer._oncall.log import IncidentLog
from streamer._oncall.store import Entry

MAX_INCIDENTS = 10_000
MAX_DETAILED = 1000  # incidents whose value and range are given
ZERO_SECONDS = 1200.0  # for which a resolved one is 0. The alert rule looks back less far
UNSEEN_SECONDS = 300.0  # a scraper's first scrape has those as 1 that opened this recently
_MAX_SCRAPERS = 64
_MAX_TEXT = 200  # characters of a category
_SILENT = {"name": "", "direction": "silent"}
_QUANTILES = "0.01", "0.5", "0.99"
# Labels that the metric, the alert rule or the routing reads, so that no key field may set them.
_TAKEN = {"incident", "field", "direction", "alertname", "alertstate", "severity", "daemon_url"}

scraper: ContextVar[str] = ContextVar("scraper", default="")
"""Who asks, so that each of two servers sees a short incident."""


class KeyMetrics(Collector):
    """`most` is the cap on pairs of a key and a field."""

    def __init__(
        self,
        view: Callable[[], View],
        log: IncidentLog,
        most: int,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._view, self._log, self._most, self._clock = view, log, most, clock
        self._scrapes = 0
        self._scraped: dict[str, int] = {}  # each scraper's last scrape
        self._listed: dict[tuple[int, str], int] = {}  # each incident's first

    def describe(self) -> list[Metric]:
        """Else registering it would count as a scrape."""
        return []

    def collect(self) -> Iterator[Metric]:
        snapshot = self._view().snapshot
        with self._log.lock:
            return iter([*_incidents(self._states()), *self._keys(snapshot)])

    def _states(self) -> list[tuple[Entry, bool]]:
        """The incidents to list, most urgent first, and whether each is 1 for this scraper."""
        now, who = self._clock(), scraper.get()
        self._scrapes += 1
        last = self._scraped.pop(who, None)
        self._scraped = dict(list(self._scraped.items())[-_MAX_SCRAPERS:]) | {who: self._scrapes}
        listed, states = {}, []
        for entry in self._log.store.entries.values():
            if entry.announced and (entry.ended or now) > now - ZERO_SECONDS:
                name = entry.number, entry.first["id"]
                listed[name] = first = self._listed.get(name, self._scrapes)
                unseen = first > last if last else entry.received > now - UNSEEN_SECONDS
                states.append((entry, entry.is_open or unseen))
        self._listed = listed
        return sorted(states, key=lambda it: (not it[1], -it[0].received))[:MAX_INCIDENTS]

    def _keys(self, snapshot: Snapshot) -> list[Metric]:
        """Those of open incidents first. The rest go by name, so that their series are unbroken."""
        options, recent = snapshot.options, self._log.recent
        blamed = {
            key_of(it.first["key"] or {}, options): [field["name"] for field in it.last["fields"]]
            for it in self._log.open.values()
        }
        known, silent, _ = snapshot.learner.detector.keys.describe()
        gone = set(compress(known, silent))  # their last values would pass for present ones
        keys = (key for key in dict.fromkeys([*blamed, *sorted(known)]) if key not in gone)
        by_label: dict[str, str] = {}  # two keys with commas in them can share a label
        for key in islice(keys, self._most):
            by_label.setdefault(name_of(key_fields(key, options)), key)
        label_of = {key: label for label, key in by_label.items()}
        surprise = _family("key_surprise", "Of a key's last record.")
        value = _family("key_value", "A field of a key's last record.")
        expected = _family("key_expected", "The range that was expected of it.")
        for label, number in zip(by_label, recent.latest([*label_of])[:, 0].tolist(), strict=True):
            _add(surprise, {"key": label}, number)
        columns = {name: j for j, name in enumerate(recent.names)}
        last_key, cells = None, np.empty((0, 4))
        for key, name in islice(_pairs([*label_of], blamed, recent.names), self._most):
            last_key, cells = key, cells if key == last_key else recent.last(key)
            if len(cells) and name in columns:
                labels = {"key": label_of[key], "field": name}
                now, *band = cells[columns[name]].tolist()
                _add(value, labels, now)
                for level, number in zip(_QUANTILES, band, strict=True):
                    _add(expected, labels | {"quantile": level}, number)
        return [surprise, value, expected]


def _incidents(states: list[tuple[Entry, bool]]) -> list[Metric]:
    """Each as it opened, since a label that changed would make it another alert."""
    state = _family("incident", "1 while an incident is open, and 0 for a while after.")
    value = _family("incident_value", "Of the field most to blame, when it opened.")
    expected = _family("incident_expected", "The range that was expected of it.")
    category = _family("incident_category", "For a category: its value, and the likeliest one.")
    for place, (entry, firing) in enumerate(states):
        blame: dict[str, Any] = next(iter(entry.first["fields"]), _SILENT)
        own = {"incident": str(entry.number)}
        labels = own | {"field": blame["name"], "direction": blame["direction"]}
        _add(state, _labels(entry.first["key"]) | labels, firing)
        usual = blame.get("expected", {}) if place < MAX_DETAILED else {}
        if "median" in usual:
            _add(value, own, blame["value"])
            for level, part in zip(_QUANTILES, ("low", "median", "high"), strict=True):
                _add(expected, own | {"quantile": level}, usual[part])
        elif (shares := usual.get("probabilities")) is not None:
            texts = {"value": blame["value"], "expected": max(shares, key=shares.get, default="")}
            _add(category, own | {name: str(it)[:_MAX_TEXT] for name, it in texts.items()}, 1)
    return [state, value, expected, category]


def _pairs(
    keys: Sequence[str], blamed: dict[str, list[str]], names: Sequence[str]
) -> Iterator[tuple[str, str]]:
    yield from ((key, name) for key in keys for name in blamed.get(key, ()))
    yield from ((key, name) for key in keys for name in names if name not in blamed.get(key, ()))


def _labels(key: dict[str, str | None] | None) -> dict[str, str]:
    """The key, and each of its fields under a name that Prometheus allows."""
    labels = {"key": name_of(key)}
    for field, value in (key or {}).items():
        name = re.sub(r"[^A-Za-z0-9_]", "_", field)
        while name in _TAKEN or name in labels or not name[:1].isalpha():
            name = f"key_{name}"
        labels[name] = value or ""
    return labels


def _family(name: str, text: str) -> Metric:
    """A gauge may not have the label `quantile`, and a summary would need a count."""
    kind = "unknown" if name.endswith("_expected") else "gauge"
    return Metric(f"anydensity_{name}", text, kind)


def _add(family: Metric, labels: dict[str, str], value: float | None) -> None:
    if value is not None and value == value:
        family.add_sample(family.name, labels, float(value))
