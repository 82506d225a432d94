"""Turns each window's points into a record, with a value for each series and field.

Python decides once what becomes of each field of a series, and keeps that as its *slots*. While a
key sends the same series, in any order, its values pass only through the kernels in `values.py`.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
import numpy as np

from anydensity._api.base import base_name
from anydensity._api.data import LARGEST, MAX_NAME_LENGTH, Floats, Ints, label
from streamer._assembly import values
from streamer._assembly.counters import Meters, StoredMeters, rest_of
from streamer._assembly.gathering import Closed
from streamer._assembly.history import ABSENT, Binding, History, Layout, Named, Readings
from streamer._assembly.names import Naming, Tags
from streamer._assembly.records import Names, Records
from streamer._assembly.stage import Key
from streamer._assembly.values import (
    KINDS,
    NONE,
    SKIPPED,
    TRANSFORMS,
    UNKNOWN,
    Averages,
    Slot,
    Slots,
)
from streamer._formats.columns import Points, Series
from streamer._formats.points import field_name

MAX_NOTES = 1024
_MAX_METERS = 16_384  # and as many measurements
_IDENTITIES = 16_384  # that are cached
_MAX_NAMES = 16_384  # of fields, after which they are numbered anew
_CORE_TAGS = ("cpu", "core", "cpu.logical_number")
_CORE, _ALL_CORES = re.compile(r"(?:cpu|core)?\d+"), re.compile(r"(?i)(?:cpu-|_)?total|all")
_MAX_POINTS = 4096  # that are read at once, but for the last window's
_TIDYING = 32  # windows between two looks for absent series


class Identity(NamedTuple):
    """A series, whichever key has it."""

    signature: str
    measurement: str
    tags: Tags  # less the key, and the one that names a core
    group: str  # the signature that its cores share
    core: str | None  # the tag that makes it a single core


class Catalog(msgspec.Struct):
    """What all keys share, by measurement."""

    namings: dict[str, Naming] = {}
    meters: StoredMeters = {}
    notes: dict[str, str] = {}  # what is left out or folded, and why


class Read(NamedTuple):
    """The records of some windows."""

    records: Records
    keys: list[Key]  # each one's
    fleets: list[int]  # the number of keys that were known then
    changed: dict[int, set[str]]  # by row, names without tags that went between level and rate


class SeriesReader:
    """Call `tidy` after each `read`."""

    def __init__(self, key: Sequence[str], width: float, transforms: Mapping[str, str]) -> None:
        self._key, self._width, self._transforms = frozenset(key), float(width), transforms
        self._identity = lru_cache(_IDENTITIES)(self._identify)
        self.use(Catalog())
        self.restore([])

    def use(self, catalog: Catalog) -> None:
        self._namings, self.notes = catalog.namings, catalog.notes
        self.meters, self._names = Meters(catalog.meters), Names()

    def catalog(self) -> Catalog:
        return Catalog(self._namings, self.meters.export(), self.notes)

    def export(self) -> Any:
        """Each key's history."""
        return [[[*key], self._readings.export(it)] for key, it in self._histories.items()]

    def restore(self, state: Any) -> None:
        self._readings, stored = Readings(), msgspec.convert(state, list[tuple[Key, Any]])
        self._histories = {key: self._readings.restore(it) for key, it in stored}  # idlest first
        self._windows = max((it.seen for it in self._histories.values()), default=0)

    def tell_apart(self, series: Iterable[Series]) -> None:
        """Look at a window before any series has a name, so that none needs an alias."""
        for measurement, groups in _by_measurement(map(self._identity_of, series)).items():
            self._naming(measurement).tell_apart([*groups.values()])

    def read(self, closed: Closed, first: int, max_keys: int | None) -> Read:
        """The windows from the `first` on, as far as nothing must be forgotten between them.

        Repeats of a series are averaged, and so are single cores that have no total. With
        `max_keys`, idle keys are forgotten.
        """
        slots, fleets = list[Slots](), list[int]()
        expiring: dict[Key, tuple[History, float]] = {}
        for window in range(first, len(closed.keys)):
            taken = closed.edges[window] - closed.edges[first]
            if (key := closed.keys[window]) in expiring or taken > _MAX_POINTS:
                break
            history = self._take(key, closed.series(window), slots)
            fleets.append(len(self._histories))
            if history.windows % _TIDYING == 0:
                history.forget_absent()
                expiring[key] = history, closed.points.times[closed.edges[window]]
            if max_keys is not None:
                self._forget_idle(max_keys)
            if self._is_crowded():
                break
        edges = np.array(closed.edges[first : first + len(fleets) + 1])
        points = closed.points[edges[0] : edges[-1]]
        records, changed = self._records(points, edges - edges[0], np.concatenate(slots))
        for history, seconds in expiring.values():
            self._readings.expire(history, seconds - ABSENT * self._width)
        return Read(records, closed.keys[first : first + len(fleets)], fleets, changed)

    def tidy(self, kept: Collection[str]) -> None:
        """If fields never repeat, forget those that are not `kept`."""
        self._readings.compact(self._histories.values())
        if not self._is_crowded():
            return
        if len(self.meters) > _MAX_METERS:
            self.meters = self.meters.only(set(map(base_name, kept)).__contains__)
            self._namings = {it: self._naming(it) for it in self.meters.places}
        self._names = Names()
        for history in self._histories.values():
            history.unbind()

    def _is_crowded(self) -> bool:
        due = self._windows % _TIDYING == 0
        return due and (len(self.meters) > _MAX_METERS or len(self._names) > _MAX_NAMES)

    def _forget_idle(self, max_keys: int) -> None:
        histories = self._histories
        oldest = self._windows - 2 * ABSENT * len(histories)
        while len(histories) > max_keys or next(iter(histories.values())).seen < oldest:
            del histories[next(iter(histories))]

    def _take(self, key: Key, series: list[Series], slots: list[Slots]) -> History:
        """Count a key's window, and append the `slots` of its points' `series`."""
        history = self._histories.pop(key) if key in self._histories else History()
        self._histories[key] = history
        self._windows += 1
        history.windows, history.seen = history.windows + 1, self._windows
        if (layout := history.layout) is None or layout.series != series:
            if history.settled != set(series):
                self._bind(history, series)
            layout = Layout.of(series, history.bindings)
            history.layout = layout if len(history.settled or ()) == len(series) else None
        slots.append(layout.slots)
        for named in layout.named:
            named.seen = history.windows
        return history

    def _records(
        self, points: Points, edges: Ints, slots: Slots
    ) -> tuple[Records, dict[int, set[str]]]:
        """For windows whose points lie between these `edges`. Also `Read.changed`."""
        firsts = np.append(0, points.sizes.cumsum())  # of each point's slots
        rests, labels, texts = _exact(points, firsts, slots)
        found, changes = np.empty(len(slots)), np.zeros(len(slots), np.bool_)
        columns = points.times, points.starts, points.sizes, points.firsts, points.values, rests
        state = self.meters.state, self._readings.state
        values.read(*columns, slots, self._width, *state, found, changes)
        out, changed = Averages.empty(slots, len(self._names)), dict[int, set[str]]()
        count = values.average(slots, found, labels, firsts[edges], out)
        for at in np.flatnonzero(changes).tolist():
            row = int(firsts[edges].searchsorted(at, "right")) - 1
            changed.setdefault(row, set()).add(self.meters.names[Slot(*slots[at]).meter])
        records = Records(self._names, texts, out.rows, out.fields, out.numbers, out.labels)
        return records[:count], changed

    def _bind(self, history: History, series: list[Series]) -> None:
        """Give each of a window's `series` its slots. Those of the last window are kept."""
        identities = {it: self._identity_of(it) for it in series}
        totals = {it.group for it in identities.values() if not it.core}
        used = {one: it for one, it in identities.items() if not (it.core and it.group in totals)}
        renamed = self._name(history, [used[it] for it in series if it in used])
        before, history.bindings = history.bindings, {}
        for it in identities:
            named = history.series[used[it].signature] if it in used else None
            binding = before.get(it)
            if binding is None or binding.named is not named:
                slots = np.array([*self._slots(it, named)], np.int32)
                binding = Binding(named, slots.reshape(-1, len(Slot._fields)))
            history.bindings[it] = binding
        history.settled = None if renamed else set(series)

    def _slots(self, series: Series, named: Named | None) -> Iterator[Slot]:
        measurement, kind = series.measurement, KINDS[series.kind]
        if named is None or kind == SKIPPED:
            yield from [Slot(SKIPPED)] * len(series.fields)
            return
        histogram = series.kind == "counter" and series.fields == ("count", "sum")
        for field in series.fields:
            base, meter = field_name(measurement, field), self.meters.place(measurement, field)
            transform = TRANSFORMS[self._transforms[base]] if base in self._transforms else NONE
            may_count = kind == UNKNOWN and not self.meters.state["sure"][meter]
            remembered = may_count or series.kind == "counter" or transform != NONE
            reading = self._readings.place(named, field) if remembered else NONE
            mean = NONE
            if histogram and field == "sum":  # its own mean is that of its lifetime
                mean = self._names.place(f"{measurement}.mean{named.suffix}")
            yield Slot(
                kind, transform, meter, reading, self._names.place(base + named.suffix), mean
            )

    def _name(self, history: History, identities: Sequence[Identity]) -> bool:
        """Give a suffix to each series that is new, or that has met another with the same one.

        Returns whether there was any.
        """
        known, owners = history.series, dict[tuple[str, str], str]()
        unnamed = [
            it
            for it in identities
            if it.signature not in known
            or owners.setdefault((it.measurement, known[it.signature].suffix), it.group) != it.group
        ]
        if not unnamed:
            return False
        groups = _by_measurement(identities)
        for measurement in dict.fromkeys(it.measurement for it in unnamed):
            series = [*groups[measurement].values()]
            self._naming(measurement).tell_apart(series, self._named(measurement))
        for it in unnamed:
            naming = self._naming(it.measurement)
            suffix = naming.suffix(it.tags)
            if owners.setdefault((it.measurement, suffix), it.group) != it.group:
                suffix = naming.full_suffix(it.tags)
            known[it.signature] = Named(it.measurement, dict(it.tags), suffix)
        return True

    def _named(self, measurement: str) -> Iterator[tuple[Tags, str]]:
        for history in self._histories.values():
            for it in history.series.values():
                if it.measurement == measurement:
                    yield it.tags, it.suffix

    def _naming(self, measurement: str) -> Naming:
        if measurement not in self._namings:
            self._namings[measurement] = Naming()
        return self._namings[measurement]

    def _identity_of(self, series: Series) -> Identity:
        tags = (it for it in series.tags if it[0] not in self._key)
        return self._identity(series.measurement, *tags)

    def _identify(self, measurement: str, *pairs: tuple[str, Any]) -> Identity:
        tags = {name: str(value) for name, value in sorted(pairs)}
        signature, core = repr((measurement, tags)), None
        for name in _CORE_TAGS:
            if _CORE.fullmatch(tags.get(name, "")):
                core = name
                if len(self.notes) < MAX_NOTES:
                    note = "single cores: their total stands for them, or else their mean"
                    self.notes[f"{measurement[:MAX_NAME_LENGTH]}{{{name}=*}}"] = note
            if core == name or _ALL_CORES.fullmatch(tags.get(name, "")):
                del tags[name]
        return Identity(signature, measurement, tags, repr((measurement, tags)), core)


def _exact(points: Points, firsts: Ints, slots: Slots) -> tuple[Floats, Ints, list[str | None]]:
    """What floats cannot hold: each slot's rest, its label's place in the texts, and the texts."""
    rests, labels = np.zeros(len(slots)), np.zeros(len(slots), np.int64)
    texts: list[str | None] = [None]
    odd, places = np.flatnonzero(points.exact), list[int]()
    for first, exact in zip(firsts[odd].tolist(), points.exact[odd].tolist(), strict=True):
        for place, value in exact.items():
            if type(value) in (int, float):
                rests[first + place] = rest_of(value) if abs(value) < LARGEST else 0.0
            elif (text := label(value)) is not None:
                places.append(first + place)
                texts.append(text)
    labels[places] = np.where(Slot(*slots[places].T).kind == SKIPPED, 0, np.arange(1, len(texts)))
    return rests, labels, texts


def _by_measurement(identities: Iterable[Identity]) -> dict[str, dict[str, Tags]]:
    groups: dict[str, dict[str, Tags]] = {}
    for it in identities:
        groups.setdefault(it.measurement, {})[it.group] = it.tags
    return groups
