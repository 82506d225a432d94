"""All keys' series, and the mixtures that they share."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from anydensity._data.context import Context
from anydensity._data.recoding import Recoding
from anydensity._data.schema import Schema
from anydensity._densities.base import Distribution
from anydensity._densities.broad import Broad
from anydensity._densities.density import Density
from anydensity._jit.arrays import Bools, Floats, Ints, Singles
from anydensity._jit.threads import by_key, threads_for, together
from anydensity._options import Options
from anydensity._sequence.averages import LARGEST
from anydensity._sequence.cache import room
from anydensity._sequence.keys import SAMPLED, Keys
from anydensity._sequence.series import kernel, labels
from anydensity._sequence.series.kernel import Expected, Fields, Records, Work
from anydensity._sequence.series.members import Independent, Scaled, WithLabels
from anydensity._sequence.series.residuals import CENTRES, DESIGNS, Residuals
from anydensity._sequence.series.state import CODES, KEY, LAST_CODE, MEMBERS, Shape, States
from anydensity._state import Stored

_FIELD_WORK = 150  # about the nanoseconds for one value
_MAX_CELLS = 2**15  # records times fields in one call, so that its arrays stay in the CPU's cache


@dataclass(frozen=True)
class SequenceConfig:
    """What the kernels need to know of the fields and the options."""

    broad: Broad
    options: Options
    shape: Shape
    fields: Fields

    @classmethod
    def of(cls, schema: Schema, broad: Broad, options: Options) -> "SequenceConfig":
        space, keyed, timed = broad.space, bool(options.key), bool(options.time)
        own = np.isnan(schema.declared_resolution(options)) & keyed
        prior = broad.centre.clip(-LARGEST, LARGEST), broad.scale.clip(1 / LARGEST, LARGEST)
        fields = Fields(space.resolution, own, *prior, space.sizes, keyed, timed)
        return cls(broad, options, Shape.of(space), fields)


@dataclass
class Sequences(Stored):
    """A feed with a time and no key has one key, the empty one."""

    keys: Keys = field(default_factory=Keys)
    residuals: Residuals | None = None

    def run(
        self, config: SequenceConfig, rows: Floats, context: Context, seasons: Singles,
        others: Floats, inside: Bools, admitted: Collection[str] | None,
    ) -> Floats:  # fmt: skip
        """The log density [n] of `rows` [n, width], stacked with the `others` [n] that they have.

        `seasons` are the detector's, and `inside` [n] is the gate's verdict. The keys that are
        `admitted` then learn their rows. With None, nothing learns.
        """
        shape, learn, out = config.shape, admitted is not None, np.empty(len(rows))
        d = shape.numeric
        residuals = self.residuals or Residuals.empty(d)
        self.residuals = residuals if learn else self.residuals
        step = _MAX_CELLS // max(d, 8)
        step = (
            min(step, room(shape.size, len(admitted or self.keys.names))) if context.keys else step
        )
        start = 0
        while start < len(rows):
            some = slice(start, start + (min(step, residuals.until_fit) if learn and d else step))
            part, names = np.ascontiguousarray(rows[some]), context.keys and context.keys[some]
            blocks, slots = self._states(names or [""], shape.size, admitted)
            slots = slots if names else slots.repeat(len(part))
            states, expected = shape.views(blocks), Expected.empty(len(part), d)
            times = np.ascontiguousarray(context.times[some])
            records = Records(part, times, seasons[some], inside[some], slots)
            threads = threads_for(part.size * _FIELD_WORK) if names else 1
            run = partial(kernel.estimate, states, config.fields, records)
            shares = by_key(slots, threads)
            together([partial(run, it, learn, expected, Work.empty(d)) for it in shares], threads)
            table = np.full((MEMBERS, len(part)), -np.inf)  # the mixtures' score if it is stray
            table[0], table[1] = others[some], expected.log_numbers
            usable = expected.near & ~expected.stray
            rest: Any = slice(None) if usable.all() else usable
            table[2:, rest] = residuals.run(
                part[rest, :d], expected.views[rest], expected.scales[rest], learn
            )
            table[1:] += np.where(expected.near, expected.log_labels, np.nan)
            out[some] = kernel.stack(states.keys, slots, table, usable & learn)
            if learn and not residuals.until_fit:
                residuals.fit(config.fields.resolution, config.options.seed)
            start = some.stop
        return out

    def density(
        self, config: SequenceConfig, key: str, time: float, others: Density, seasons: Singles
    ) -> Density:
        """The density that `run` would score a record of this key and time by."""
        space, work = config.broad.space, Work.empty(config.shape.numeric)
        states, expected = self.states_of(config, key), Expected.empty(1, space.numeric)
        times, blank = np.array([time]), np.full((1, space.width), np.nan)
        records = Records(blank, times, seasons[None], np.ones(1, bool), np.zeros(1, np.int64))
        kernel.estimate(states, config.fields, records, records.slots, False, expected, work)
        if not expected.near[0]:
            return others
        members: list[Distribution] = [
            Independent(work.experts[:, 0], work.experts[:, 1], work.weights)
        ]
        if self.residuals and self.residuals.mixtures:
            scale = np.maximum(expected.scales[0], self.residuals.min_scales)
            for (centre, _), mixture in zip(DESIGNS, self.residuals.mixtures, strict=True):
                members.append(Scaled(mixture, expected.views[0, :, 0, CENTRES[centre]], scale))
        parts = np.split(states.labels[0], np.cumsum(space.sizes + CODES))[:-1]
        tables = tuple(map(labels.probabilities, parts))
        own = states.keys[0]["weights"][1 : 1 + len(members)]
        own = np.where(own, own, kernel.FIRST_WEIGHT)
        weights = np.concatenate([(1 - own.sum()) * others.weights, own])
        both = *others.members, *(WithLabels(it, tables) for it in members)
        return Density(others.space, both, weights, others.gate, others.own + len(members))

    def weight_left(self) -> float:
        """The weight that the first keys' series leave, on average, to their other members."""
        keys = self.keys.cache.heads(KEY.itemsize // 8, SAMPLED).view(KEY)
        return 1 - float(keys["weights"][..., 1:].sum()) / max(len(keys), 1)

    def states_of(self, config: SequenceConfig, key: str) -> States:
        """A copy of a key's state, or a blank one, and then another blank one."""
        blocks = np.zeros((2, config.shape.size))
        if block := self.keys.blocks.get(key):
            blocks[0] = np.frombuffer(block)
        return config.shape.views(blocks)

    def forget(self, admitted: Collection[str], expired: int) -> None:
        """Drop the keys that are no longer `admitted`, if more have `expired` than last time."""
        if expired != self.keys.expired:
            self.keys.expired, blocks = expired, self.keys.blocks
            for name in [name for name in blocks if name not in admitted]:
                del blocks[name]

    def recode(self, recoding: Recoding) -> None:
        """Follow a change of fields or labels. Each key keeps what it knows of the rest."""
        old, new = Shape.of(recoding.before), Shape.of(recoding.after)
        kept = np.flatnonzero(recoding.numeric >= 0)
        for names, blocks in self.keys.in_groups(old.size):
            moved = np.zeros((len(blocks), new.size))
            source, target = old.views(blocks), new.views(moved)
            target.keys[:] = source.keys
            target.series[:, kept] = source.series[:, recoding.numeric[kept]]
            for was, now, codes in recoding.labels(CODES):
                target.labels[:, now : now + CODES] = source.labels[:, was : was + CODES]
                last = source.labels[:, was + LAST_CODE].astype(np.int64)
                target.labels[:, now + LAST_CODE] = np.r_[0, codes + 1][last]
                counts = source.labels[:, was + CODES :][:, : len(codes)]
                np.add.at(target.labels.T, now + CODES + codes, counts.T)
            self.keys.put(names, moved)
        if not recoding.same_numbers:
            self.residuals = None

    def _states(
        self, names: list[str], size: int, admitted: Collection[str] | None
    ) -> tuple[Floats, Ints]:
        if admitted is None:
            return self.keys.copies(names, size)
        if len(self.keys.names) < len(admitted):
            self.keys.admit([it for it in names if it in admitted], size)
        return self.keys.checkout(names, size, 0)
