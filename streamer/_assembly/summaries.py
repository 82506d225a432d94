"""What `--window` says of a window's events: their count, shares of labels and quantiles."""

from collections import Counter
from typing import Any

import msgspec
import numpy as np

from anydensity._api.base import Options
from anydensity._api.data import (
    CATEGORICAL,
    KINDS,
    LARGEST,
    MAX_FIELDS,
    NUMERIC,
    declared_role,
    infer,
    label,
    number,
    words_of,
)
from streamer._assembly.names import suffix_of

COUNT = "count"
QUANTILES = {"p50": 0.5, "p90": 0.9, "p99": 0.99}
MAX_LABELS = 16  # of a field, that get a share
MAX_VALUES = 4096  # of a number in a window. Beyond that, every second is kept, and so on
_SAMPLE = 128  # values that settle a field's role
_OFTEN = 8  # times that a label has come, before it gets a share
_CANDIDATES = 256  # labels of a field that are counted
_CODES = {"status", "code"}


class _Numbers(msgspec.Struct, array_like=True):
    values: list[float] = []
    count: int = 0
    stride: int = 1

    def add(self, value: float) -> None:
        if self.count % self.stride == 0:
            self.values.append(value)
            if len(self.values) == MAX_VALUES:
                self.values, self.stride = self.values[::2], 2 * self.stride
        self.count += 1


class Events(msgspec.Struct):
    """One key's events in one window."""

    origin: str
    count: int = 0
    numbers: dict[str, _Numbers] = {}
    labels: dict[str, dict[str, int]] = {}  # "" counts those that found no room
    unsettled: dict[str, list[str]] = {}


class Fields(msgspec.Struct):
    """The events' fields, for all keys."""

    roles: dict[str, str] = {}
    samples: dict[str, list[str]] = {}  # of those without a role yet
    shared: dict[str, list[str]] = {}  # the labels that get a share
    candidates: dict[str, dict[str, int]] = {}

    def add(self, events: Events, values: dict[str, Any], options: Options) -> None:
        events.count += 1
        for name, value in values.items():
            if role := self.roles.get(name):
                self._add(events, name, role, value)
            elif (text := label(value)) and self._sample(name, text, options):
                events.unsettled.setdefault(name, []).append(text)

    def summary(self, events: Events, options: Options) -> dict[str, float]:
        for name, texts in events.unsettled.items():
            role = self.roles.get(name) or _role(name, self.samples.get(name, texts), options)
            for text in texts:
                self._add(events, name, role, text)
        record = {COUNT: float(events.count)}
        for name, counts in events.labels.items():
            total = sum(counts.values())
            for text in self._shared(name, counts):
                record[f"{name}.share{suffix_of({'value': text})}"] = counts.get(text, 0) / total
        for name, numbers in events.numbers.items():
            levels = np.quantile(numbers.values, [*QUANTILES.values()]).tolist()
            record |= {f"{name}.{it}": level for it, level in zip(QUANTILES, levels, strict=True)}
        return record

    def left_out(self) -> dict[str, str]:
        reasons = {name: role for name, role in self.roles.items() if role not in KINDS}
        note = f"only {MAX_LABELS} labels of a field get a share"
        full = (name for name, some in self.shared.items() if len(some) == MAX_LABELS)
        return reasons | {f"{name}.share{{value=*}}": note for name in full}

    def _sample(self, name: str, text: str, options: Options) -> bool:
        """Note a value of a field that has no role. False if there is no room for the field."""
        if name not in self.samples and len(self.samples) + len(self.roles) >= 4 * MAX_FIELDS:
            rarest = min(self.samples, key=lambda it: len(self.samples[it]), default=None)
            if rarest is None:
                return False
            del self.samples[rarest]
        self.samples.setdefault(name, []).append(text)
        if len(self.samples[name]) == _SAMPLE:
            self.roles[name] = _role(name, self.samples.pop(name), options)
        return True

    def _add(self, events: Events, name: str, role: str, value: Any) -> None:
        if role == NUMERIC:
            value = value if type(value) is float else number(label(value) or "")
            if abs(value) <= LARGEST:
                if name not in events.numbers:
                    events.numbers[name] = _Numbers()
                events.numbers[name].add(value)
        elif role == CATEGORICAL and (text := label(value)):
            counts = events.labels.setdefault(name, {})
            room = text in counts or len(counts) < _CANDIDATES or text in self.shared.get(name, ())
            counts[text if room else ""] = counts.get(text if room else "", 0) + 1

    def _shared(self, name: str, counts: dict[str, int]) -> list[str]:
        if name not in self.roles and name not in self.shared and len(self.shared) >= MAX_FIELDS:
            return []
        shared = self.shared.setdefault(name, [])
        if len(shared) < MAX_LABELS:
            totals = Counter(self.candidates.get(name, {})) + Counter(counts)
            ranked = [it for it in totals.most_common(_CANDIDATES) if it[0] not in ("", *shared)]
            shared += [text for text, count in ranked if count >= _OFTEN]
            del shared[MAX_LABELS:]
            self.candidates[name] = {text: count for text, count in ranked if text not in shared}
        return shared


def _role(name: str, labels: list[str], options: Options) -> str:
    """As in any feed, but a status code is a category."""
    role = infer(name, labels, options)
    coded = words_of(name) & _CODES and all(text.lstrip("-").isdigit() for text in labels)
    return CATEGORICAL if coded and role == NUMERIC and not declared_role(name, options) else role
