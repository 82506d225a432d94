"""Turns a key's points of one window into values: one for each series and field."""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from anydensity._api.base import base_name
from anydensity._api.data import LARGEST, MAX_NAME_LENGTH, label
from streamer._assembly.counters import Meter, Reading, rate_of
from streamer._assembly.names import Naming, Tags
from streamer._assembly.stage import Key
from streamer._formats.points import Point, field_name

MAX_NOTES = 1024
_MAX_METERS = 16_384  # and as many measurements
_IDENTITIES = 16_384  # that are cached
_CORE_TAGS = ("cpu", "core", "cpu.logical_number")
_CORE, _ALL_CORES = re.compile(r"(?:cpu|core)?\d+"), re.compile(r"(?i)(?:cpu-|_)?total|all")
_ABSENT = 128  # of its key's windows, after which a series is forgotten
_TIDYING = 32  # windows between two looks for those

Values = dict[str, Any]


class Identity(NamedTuple):
    """A series, whichever key has it."""

    signature: str
    measurement: str
    tags: Tags  # less the key, and the one that names a core
    group: str  # the signature that its cores share
    core: str | None  # the tag that makes it a single core


class _Series(msgspec.Struct, array_like=True, gc=False):
    measurement: str
    tags: dict[str, str]
    suffix: str
    seen: int = 0  # its key's count of windows
    start: int = 0
    readings: dict[str, Reading] = {}


class History(msgspec.Struct, array_like=True):
    """One key's series."""

    series: dict[str, _Series] = {}
    windows: int = 0
    seen: int = 0  # the feed's count of windows

    def forget(self, before: float) -> None:
        """The series that have long been absent, and the readings from `before` this time."""
        oldest = self.windows - _ABSENT
        self.series = {name: it for name, it in self.series.items() if it.seen > oldest}
        for series in self.series.values():
            series.readings = {name: it for name, it in series.readings.items() if it[0] >= before}


class Catalog(msgspec.Struct):
    """What all keys share, by measurement."""

    namings: dict[str, Naming] = {}
    meters: dict[str, dict[str, Meter]] = {}
    notes: dict[str, str] = {}  # what is left out or folded, and why


class SeriesReader:
    """`changed` collects the fields, without suffixes, that have changed between level and rate."""

    def __init__(self, key: Sequence[str], width: float, transforms: Mapping[str, str]) -> None:
        self.catalog = Catalog()
        self.histories: dict[Key, History] = {}  # the longest idle first
        self.changed: set[str] = set()
        self._key, self._width, self._transforms = frozenset(key), width, transforms
        self._identity = lru_cache(_IDENTITIES)(self._identify)
        self._windows = 0

    def restore(self, histories: dict[Key, History]) -> None:
        self.histories = histories
        self._windows = max((it.seen for it in histories.values()), default=0)

    def tell_apart(self, points: Sequence[Point]) -> None:
        """Look at a window before any series has a name, so that none needs an alias."""
        for measurement, groups in _by_measurement(map(self._identity_of, points)).items():
            self._naming(measurement).tell_apart([*groups.values()])

    def values(self, key: Key, points: Sequence[Point]) -> Values:
        """Repeats of a series are averaged, and so are single cores that have no total."""
        history = self.histories[key] = self.histories.pop(key, History())
        self._windows += 1
        history.windows, history.seen = history.windows + 1, self._windows
        identities = [*map(self._identity_of, points)]
        totals = {it.group for it in identities if not it.core}
        used = [it for it in identities if not (it.core and it.group in totals)]
        self._name(history, used)
        values: Values = {}
        repeats: dict[str, list[float]] = {}
        for point, identity in zip(points, identities, strict=True):
            if identity.core and identity.group in totals:
                continue
            series = history.series[identity.signature]
            series.seen, found = history.windows, self._read(point, series)
            for name in found.keys() & values.keys():
                if type(found[name]) is type(values[name]) is float:
                    repeats.setdefault(name, [values[name]]).append(found[name])
            values |= found
        if history.windows % _TIDYING == 0:
            history.forget(points[0].time - _ABSENT * self._width)
        return values | {name: math.fsum(some) / len(some) for name, some in repeats.items()}

    def tidy(self, max_keys: int, kept: Collection[str]) -> None:
        """Forget idle keys. If fields never repeat, forget those that are not `kept`."""
        histories, catalog = self.histories, self.catalog
        oldest = self._windows - 2 * _ABSENT * len(histories)
        while len(histories) > max_keys or next(iter(histories.values())).seen < oldest:
            del histories[next(iter(histories))]
        if self._windows % _TIDYING or sum(map(len, catalog.meters.values())) <= _MAX_METERS:
            return
        bases = set(map(base_name, kept))
        meters = (
            (measurement, {f: it for f, it in some.items() if field_name(measurement, f) in bases})
            for measurement, some in catalog.meters.items()
        )
        catalog.meters = {measurement: some for measurement, some in meters if some}
        catalog.namings = {it: self._naming(it) for it in catalog.meters}

    def _read(self, point: Point, series: _Series) -> Values:
        measurement, kind, suffix = point.measurement, point.kind, series.suffix
        if kind == "lifetime":
            return {}
        if point.start != series.start and kind == "counter":  # its sender began to count anew
            series.start, series.readings = point.start, {}
        meters, found = self.catalog.meters.setdefault(measurement, {}), Values()
        for field, value in point.fields.items():
            meter = meters.get(field) or meters.setdefault(field, Meter.of(measurement, field))
            base = f"{measurement}.{field}" if field else measurement
            if type(value) is not float and type(value) is not int:
                value = label(value)
            elif not abs(value) < LARGEST:
                continue
            elif base in self._transforms:
                meter.counter = self._transforms[base] == "rate"
                value = self._declared(series, field, point.time, value, meter.counter)
            elif kind == "delta":
                meter.counter = True
                span = point.time - point.start / 1e9
                value /= span if point.start and span > 1e-3 else self._width
            elif kind == "counter" or (kind == "unknown" and not meter.sure):
                if kind == "counter":
                    meter.counter = meter.sure = True
                value = self._counted(series, field, point.time, value, meter)
            else:
                value, meter.counter = float(value), False
            if value == value and value is not None:
                found[base + suffix] = value
        if kind == "counter":  # of a histogram, whose own mean is that of its lifetime
            count, total = (found.get(f"{measurement}.{it}{suffix}") for it in ("count", "sum"))
            if count and total is not None:
                found[f"{measurement}.mean{suffix}"] = total / count
        return found

    def _counted(
        self, series: _Series, field: str, seconds: float, value: float, meter: Meter
    ) -> float:
        """Its rate, unless the `meter` says that it is a gauge."""
        last, rate = series.readings.get(field), math.nan
        if last is not None:
            rate = rate_of(last, seconds, value, self._width)
            moved = value != last[1] and seconds > last[0]
            if moved and not meter.sure and meter.note(last[1], value, value > last[1] or rate > 0):
                self.changed.add(field_name(series.measurement, field))
        if last is None or seconds != last[0]:
            series.readings[field] = seconds, value, rate if rate == rate else 0.0
        return rate if meter.counter else float(value)

    def _declared(
        self, series: _Series, field: str, seconds: float, value: float, as_rate: bool
    ) -> float:
        last = series.readings.get(field)
        rate = self._counted(series, field, seconds, value, Meter(counter=True, sure=True))
        return rate if as_rate else float(value - last[1]) if last else math.nan

    def _name(self, history: History, identities: Sequence[Identity]) -> None:
        """Give a suffix to each series that is new, or that has met another with the same one."""
        known, owners = history.series, dict[tuple[str, str], str]()
        unnamed = [
            it
            for it in identities
            if it.signature not in known
            or owners.setdefault((it.measurement, known[it.signature].suffix), it.group) != it.group
        ]
        if not unnamed:
            return
        groups = _by_measurement(identities)
        for measurement in dict.fromkeys(it.measurement for it in unnamed):
            series = [*groups[measurement].values()]
            self._naming(measurement).tell_apart(series, self._named(measurement))
        for it in unnamed:
            naming = self._naming(it.measurement)
            suffix = naming.suffix(it.tags)
            if owners.setdefault((it.measurement, suffix), it.group) != it.group:
                suffix = naming.full_suffix(it.tags)
            known[it.signature] = _Series(it.measurement, dict(it.tags), suffix)

    def _named(self, measurement: str) -> Iterator[tuple[Tags, str]]:
        for history in self.histories.values():
            for it in history.series.values():
                if it.measurement == measurement:
                    yield it.tags, it.suffix

    def _naming(self, measurement: str) -> Naming:
        if measurement not in self.catalog.namings:
            self.catalog.namings[measurement] = Naming()
        return self.catalog.namings[measurement]

    def _identity_of(self, point: Point) -> Identity:
        tags = (it for it in point.tags.items() if it[0] not in self._key)
        return self._identity(point.measurement, *tags)

    def _identify(self, measurement: str, *pairs: tuple[str, Any]) -> Identity:
        tags = {name: str(value) for name, value in sorted(pairs)}
        signature, core = repr((measurement, tags)), None
        for name in _CORE_TAGS:
            if _CORE.fullmatch(tags.get(name, "")):
                core = name
                if len(self.catalog.notes) < MAX_NOTES:
                    note = "single cores: their total stands for them, or else their mean"
                    self.catalog.notes[f"{measurement[:MAX_NAME_LENGTH]}{{{name}=*}}"] = note
            if core == name or _ALL_CORES.fullmatch(tags.get(name, "")):
                del tags[name]
        return Identity(signature, measurement, tags, repr((measurement, tags)), core)


def _by_measurement(identities: Iterable[Identity]) -> dict[str, dict[str, Tags]]:
    groups: dict[str, dict[str, Tags]] = {}
    for it in identities:
        groups.setdefault(it.measurement, {})[it.group] = it.tags
    return groups
