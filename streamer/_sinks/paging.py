"""The metrics that name a key: its incident, its surprise, and its fields' values and bands."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from itertools import islice

import numpy as np
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from anydensity._api.data import key_fields, key_of
from streamer._engine.view import View
from streamer._oncall.listing import name_of
from streamer._oncall.log import IncidentLog
from streamer._oncall.store import Entry

MAX_INCIDENTS = 10_000
MAX_DETAILED = 1000  # incidents whose value and range are given
ZERO_SECONDS = 1200.0  # for which a resolved one is 0. The alert rule looks back less far
UNSEEN_SECONDS = 300.0  # for which it stays 1 for a scraper that has not seen it so
_MAX_SCRAPERS = 64
_QUANTILES = "0.01", "0.5", "0.99"
_TAKEN = {"key", "field", "direction", "incident", "quantile", "alertname", "severity"}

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
        self._scraped: dict[str, float] = {}

    def describe(self) -> list[Metric]:
        """Else registering it would count as a scrape."""
        return []

    def collect(self) -> Iterator[Metric]:
        with self._log.lock:
            return iter([*self._incidents(), *self._keys()])

    def _incidents(self) -> Iterator[Metric]:
        now, who = self._clock(), scraper.get()
        seen = max(self._scraped.pop(who, 0.0), now - UNSEEN_SECONDS)
        self._scraped = dict(list(self._scraped.items())[-_MAX_SCRAPERS:]) | {who: now}
        entries = (it for it in self._log.store.entries.values() if it.announced)
        recent = (it for it in entries if (it.ended or now) > now - ZERO_SECONDS)
        state = _family("incident", "1 while an incident is open, and 0 for a while after.")
        value = _family("incident_value", "Of the field most to blame, when it opened.")
        expected = _family("incident_expected", "The range that was expected of it.")
        for place, entry in enumerate(sorted(recent, key=_urgency)[:MAX_INCIDENTS]):
            blame = next(iter(entry.first["fields"]), {"name": "", "direction": "silent"})
            own = {"incident": str(entry.number)}
            labels = own | {"field": blame["name"], "direction": blame["direction"]}
            _add(
                state, _labels(entry.first["key"]) | labels, entry.is_open or entry.received > seen
            )
            if place < MAX_DETAILED and "median" in blame.get("expected", ()):
                _add(value, own, blame["value"])
                for level, part in zip(_QUANTILES, ("low", "median", "high"), strict=True):
                    _add(expected, own | {"quantile": level}, blame["expected"][part])
        return iter([state, value, expected])

    def _keys(self) -> Iterator[Metric]:
        """Those of open incidents first. The rest go by name, so that their series are unbroken."""
        snapshot, recent = self._view().snapshot, self._log.recent
        options, columns = snapshot.options, {name: j for j, name in enumerate(recent.names)}
        blamed = {
            key_of(it.first["key"] or {}, options): [field["name"] for field in it.last["fields"]]
            for it in self._log.open.values()
        }
        keys = list(dict.fromkeys([*blamed, *sorted(snapshot.learner.detector.keys.names)]))
        surprise = _family("key_surprise", "Of a key's last record.")
        value = _family("key_value", "A field of a key's last record.")
        expected = _family("key_expected", "The range that was expected of it.")
        keys = keys[: self._most]
        for key, number in zip(keys, recent.latest(keys)[:, 0].tolist(), strict=True):
            _add(surprise, {"key": name_of(key_fields(key, options))}, number)
        last_key, cells = None, np.empty((0, 4))
        for key, name in islice(_pairs(keys, blamed, recent.names), self._most):
            last_key, cells = key, cells if key == last_key else recent.last(key)
            if len(cells) and name in columns:
                labels = {"key": name_of(key_fields(key, options)), "field": name}
                now, *band = cells[columns[name]].tolist()
                _add(value, labels, now)
                for level, number in zip(_QUANTILES, band, strict=True):
                    _add(expected, labels | {"quantile": level}, number)
        return iter([surprise, value, expected])


def _pairs(
    keys: Sequence[str], blamed: dict[str, list[str]], names: Sequence[str]
) -> Iterator[tuple[str, str]]:
    yield from ((key, name) for key, some in blamed.items() for name in some)
    yield from ((key, name) for key in keys for name in names if name not in blamed.get(key, ()))


def _urgency(entry: Entry) -> tuple[bool, float]:
    return not entry.is_open, -entry.received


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
    return GaugeMetricFamily(f"anydensity_{name}", text)


def _add(family: Metric, labels: dict[str, str], value: float | None) -> None:
    if value is not None and value == value:
        family.add_sample(family.name, labels, float(value))
