"""Chooses which fields of a metric feed go to the model, from samples of a few keys' records.

A narrow feed keeps them all. In a wide one, constants and copies are left out until a later sample
shows that they no longer are. Some constants stay while there is room, since a field that joins
during a fault would learn the fault as normal.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from zlib import crc32

import msgspec
import numpy as np

from anydensity._api.base import Options, covers
from anydensity._api.data import (
    KINDS,
    MAX_FIELDS,
    MAX_NAME_LENGTH,
    OVER_LIMIT,
    Bools,
    Floats,
    declared_role,
    words_of,
)
from streamer._assembly.records import Records, Values
from streamer._assembly.series import Read
from streamer._assembly.stage import Key

CONSTANT, NEW = "constant so far", "new, and not yet steadily present"
NARROW = 64  # fields
RUN = 16  # records of one key in a sample
MAX_LEFT_OUT = 2048
_KEYS = 16  # in a sample; twice as many if they bring new fields
_STEADY = 8  # values before a new field is judged
_REST = 8  # to twice as many times a sample's records pass before the next
_GONE = 64  # rounds of the keys after which an absent field gives way
_MAX_CONSTANTS = 48
_TROUBLE = {"err", "errs", "error", "errors", "drop", "drops", "dropped", "fail", "failed", "oom"}
_TROUBLE |= {"failures", "timeouts", "retrans", "restarts", "status", "result", "up", "health"}
_FULLNESS = {"percent", "pct", "utilization", "usage", "depth", "backlog", "lag"}
_COPY = 1 - 1e-7  # the correlation of two fields' steps
_DISTINCT_STEPS = 6  # that it takes to show a copy: all steady ramps are alike


class Choice(msgspec.Struct):
    kept: dict[str, int] = {}  # with the count of records at each one's last value
    constants: list[str] = []  # among those
    left_out: dict[str, str] = {}


class Sampling(msgspec.Struct):
    records: int = 0
    begins: int = 0  # the count of records from which any key may be sampled
    runs: list[tuple[Key, list[Values]]] = []
    new: dict[str, int] = {}  # the values that each has had


class Selection:
    """The same records give the same choice, however they are cut."""

    def __init__(self, options: Options) -> None:
        self.choice, self.sampling = Choice(), Sampling()
        self._options, self._leaving = options, list[str]()

    def start(self, records: Iterable[tuple[Key, Values]]) -> None:
        """Choose from a feed's first records."""
        runs: dict[Key, list[Values]] = {}
        for key, values in records:
            runs.setdefault(key, []).append(values)
        counts = Counter(name for run in runs.values() for values in run for name in values)
        least = min(2, max(counts.values(), default=0))
        self._review([*runs.values()], [name for name, n in counts.items() if n >= least], 0)

    def select(self, read: Read) -> tuple[Records, dict[int, list[str]]]:
        """With only their kept values. Also the fields that the model should forget before rows."""
        records, sampling, leaving = read.records, self.sampling, {}
        kept, before = np.zeros(len(records.rows), np.bool_), sampling.records
        start, new = 0, self._unjudged(records)  # the choice has stood since row `start`
        for row, (key, keys) in enumerate(zip(read.keys, read.fleets, strict=True)):
            if row in read.changed:
                start = self._keep(records, start, row, before, kept)
                self._start_again(read.changed[row])
                new = self._unjudged(records)
            sampling.records += 1
            wanted = row in new and self._count_new(new[row])
            if self._sample(key, records, row, wanted, keys):
                start = self._keep(records, start, row, before, kept)
                self._review_sample(keys)
                new = self._unjudged(records)
            if self._leaving:
                leaving[row], self._leaving = self._leaving, []
        self._keep(records, start, len(read.keys), before, kept)
        return records[kept], leaving

    def left_out(self) -> dict[str, str]:
        return dict.fromkeys(self.sampling.new, NEW) | self.choice.left_out

    def _keep(self, records: Records, start: int, stop: int, before: int, kept: Bools) -> int:
        """Mark the `kept` values of these rows, and return `stop`. `before` records came first."""
        own = records[span := records.span(start, stop)]
        last, chosen = np.zeros(len(own.names), np.int64), np.zeros(len(own.names), np.bool_)
        np.maximum.at(last, own.fields, own.rows)
        for field, name in own.present().items():
            if name in self.choice.kept:
                chosen[field], self.choice.kept[name] = True, before + int(last[field]) + 1
        kept[span] = chosen[own.fields]
        return stop

    def _unjudged(self, records: Records) -> dict[int, set[str]]:
        """By row, the fields that are neither kept nor left out."""
        choice, fresh = self.choice, np.zeros(len(records.names), np.bool_)
        found: dict[int, set[str]] = {}
        for field, name in records.present().items():
            fresh[field] = name not in choice.kept and name not in choice.left_out
        own = records[np.flatnonzero(fresh[records.fields])]
        for row, field in zip(own.rows.tolist(), own.fields.tolist(), strict=True):
            found.setdefault(row, set()).add(own.names[field])
        return found

    def _count_new(self, names: set[str]) -> bool:
        """Returns whether any has come often enough to be judged."""
        sampling = self.sampling
        for name in sorted(names):
            sampling.new[name] = sampling.new.pop(name, 0) + 1
        if len(sampling.new) > MAX_LEFT_OUT:
            sampling.new = dict(list(sampling.new.items())[-MAX_LEFT_OUT // 2 :])
        return any(sampling.new.get(it, 0) >= _STEADY for it in names)

    def _start_again(self, bases: Collection[str]) -> None:
        """These fields have a new meaning, whatever their tags."""
        self._drop([name for name in self.choice.kept if covers(bases, name)])
        self.sampling.runs = []

    def _sample(self, key: Key, records: Records, row: int, wanted: bool, keys: int) -> bool:
        """Offer a record, in a feed of so many `keys`. Returns whether the sample is complete."""
        sampling = self.sampling
        run = next((run for owner, run in sampling.runs if owner == key), None)
        if run is None:
            room = 2 * _KEYS if wanted else _KEYS * (sampling.records >= sampling.begins)
            if len(sampling.runs) < room:
                if not sampling.runs and wanted:
                    sampling.begins = max(sampling.begins, sampling.records)
                sampling.runs.append((key, run := []))
        if run is not None:
            run.append(records.values(row))
        overdue = sampling.records > sampling.begins + _GONE * keys  # the sampled keys have gone
        return len(run or ()) >= RUN or bool(overdue and sampling.runs)

    def _review_sample(self, keys: int) -> None:
        sampling = self.sampling
        runs, sampling.runs = [run for _, run in sampling.runs], []
        present = dict.fromkeys(name for run in runs for values in run for name in values)
        steady = [it for it in present if sampling.new.get(it, _STEADY) >= _STEADY]
        self._review(runs, steady, sampling.records - _GONE * keys)
        rest = _REST * sum(map(len, runs))  # varied, so that other keys are sampled next
        sampling.begins = sampling.records + rest + crc32(b"%d" % sampling.records) % rest

    def _review(self, runs: list[list[Values]], names: list[str], gone: int) -> None:
        """Judge these `names`. Kept fields with no value since record `gone` may give way."""
        choice, options = self.choice, self._options
        reasons = {name: why for name in names if (why := _unwanted(name, options))}
        names = [name for name in names if name not in reasons]
        steps = _steps(runs, names)
        varying = {it for it in names if steps[it].any() or not _repeats(runs, it)}
        choice.constants = [name for name in choice.constants if name not in varying]
        fresh, spare = [name for name in names if name not in choice.kept], []
        if len({*choice.kept, *choice.left_out, *names}) > NARROW:
            named = (*options.fields, *options.rules, *options.numeric, *options.categorical)
            free = [it for it in fresh if not covers((*named, str(options.target)), it)]
            reasons |= {name: CONSTANT for name in free if name not in varying}
            copies = _copies({it: steps[it] for it in varying}, choice.kept)
            reasons |= {it: f"a copy of {copies[it]}" for it in free if it in copies}
            spare = _worth_watching([it for it in free if it not in varying])
        fresh = _in_turn([name for name in fresh if name not in reasons], choice.kept)
        absent = [name for name, seen in choice.kept.items() if seen < gone]
        lacking = len(choice.kept) + len(fresh) - MAX_FIELDS
        self._drop([*dict.fromkeys(absent + choice.constants[::-1])][: max(lacking, 0)])
        for name in fresh + spare[: _MAX_CONSTANTS - len(choice.constants)]:
            if len(choice.kept) < MAX_FIELDS:
                choice.kept[name] = self.sampling.records
                choice.constants += [name] * (reasons.pop(name, None) == CONSTANT)
                choice.left_out.pop(name, None)
            else:
                reasons.setdefault(name, OVER_LIMIT)
        choice.left_out = dict(list((choice.left_out | reasons).items())[-MAX_LEFT_OUT:])
        for name in (*names, *reasons):
            self.sampling.new.pop(name, None)

    def _drop(self, names: list[str]) -> None:
        self._leaving += names
        self.choice.constants = [name for name in self.choice.constants if name not in names]
        for name in names:
            del self.choice.kept[name]


def _unwanted(name: str, options: Options) -> str | None:
    if len(name) > MAX_NAME_LENGTH:
        return f"its name has over {MAX_NAME_LENGTH} characters"
    if role := declared_role(name, options):
        return None if role in KINDS or name == options.target else role
    words = words_of(name)
    return "a clock" if "uptime" in words or {"boot", "time"} <= words else None


def _repeats(runs: list[list[Values]], name: str) -> bool:
    """Whether some key has shown the field again and again."""
    return any(sum(name in values for values in run) > 2 for run in runs)


def _steps(runs: list[list[Values]], names: list[str]) -> dict[str, Floats]:
    """Each field's steps [n], less their mean and scaled to length 1 for each key.

    A steady ramp has steps of 1, and text a step wherever it changes.
    """
    blocks = []
    for run in runs:
        cells = [
            it if type(it) is float else _number(it)
            for values in run
            for it in map(values.get, names)
        ]
        table = np.array(cells).reshape(len(run), len(names))
        filled = np.maximum.accumulate(np.where(table == table, np.arange(len(run))[:, None], 0))
        steps = np.nan_to_num(np.diff(np.take_along_axis(table, filled, 0), axis=0))
        steps /= np.abs(steps).max(axis=0, initial=1e-300)
        centred = steps - steps.sum(axis=0) / max(len(steps), 1)
        length = np.linalg.norm(centred, axis=0)
        blocks.append(np.where(length > 1e-6, centred / np.maximum(length, 1e-6), steps.round()))
    return dict(zip(names, np.concatenate(blocks or [np.empty((0, len(names)))]).T, strict=True))


def _number(value: object) -> float:
    """That stands for a label, or for no value."""
    return float(crc32(value.encode(errors="replace"))) if type(value) is str else np.nan


def _copies(steps: dict[str, Floats], kept: Collection[str]) -> dict[str, str]:
    """The fields that move in proportion to another of their series, and that other one."""

    def preference(name: str) -> tuple[bool, bool, bool, str]:
        words = words_of(name)
        return name not in kept, not words & _FULLNESS, "used" not in words, name

    groups: dict[tuple[str, str], list[str]] = {}
    for name in sorted(steps, key=preference):
        if len(np.unique(steps[name].round(6))) >= _DISTINCT_STEPS:
            groups.setdefault(_series_of(name), []).append(name)
    copies: dict[str, str] = {}
    for names in groups.values():
        table = np.array([steps[name] for name in names])
        products = np.abs(table @ table.T)
        alike = products >= _COPY * np.maximum.outer(products.diagonal(), products.diagonal())
        firsts = zip(names, alike.argmax(axis=1).tolist(), strict=True)
        copies |= {name: names[first] for name, first in firsts if names[first] != name}
    return copies


def _series_of(name: str) -> tuple[str, str]:
    base, _, suffix = name.partition("{")
    return base.rpartition(".")[0], suffix


def _worth_watching(constants: list[str]) -> list[str]:
    """Those whose names say that a change would be trouble, the surest first."""
    groups = ([it for it in constants if words_of(it) & words] for words in (_TROUBLE, _FULLNESS))
    return [*dict.fromkeys(name for group in groups for name in _in_turn(group, ()))]


def _in_turn(names: list[str], kept: Collection[str]) -> list[str]:
    """Measurements take turns, so that many disks leave room for the memory."""
    taken, turns = Counter(_series_of(name)[0] for name in kept), {}
    for name in sorted(names, key=lambda it: (_series_of(it), it)):
        taken[measurement := _series_of(name)[0]] += 1
        turns[name] = taken[measurement]
    return sorted(turns, key=turns.__getitem__)
