"""Keys, shared out among shards. Each has a detector of its own, which outlives the batch."""

import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from anydensity._anomaly.alert import Raised
from anydensity._anomaly.incidents import Incidents
from anydensity._anomaly.patterns import WHOLE
from anydensity._data.schema import Schema
from anydensity._data.table import Table
from anydensity._densities.base import Sums, add_sums
from anydensity._ensemble.online import Estimates
from anydensity._jit.arrays import Floats, Ints
from anydensity._model import step
from anydensity._model.learner import Learner
from anydensity._sequence import layout as at
from anydensity._sequence.keys import Keys
from anydensity._state import Blocks, clone
from anydensity._storage import modelfile
from anydensity._training.summaries.detecting import Scored, ShardId, detect_rows
from anydensity._training.summaries.summary import Summary, summarise


def shards_of(keys: Sequence[str], count: int) -> Ints:
    """Each key's shard [n], by a hash that is the same in every process."""
    known = {key: zlib.crc32(key.encode(errors="replace")) % count for key in set(keys)}
    return np.fromiter(map(known.__getitem__, keys), np.int64, len(keys))


@dataclass(frozen=True)
class ShardStats:
    """What shards say of a batch. All of it adds."""

    keys: Counter[str]
    records: int
    calibration: Sums  # each shard's, times its records
    scores: Floats  # over rows inside the gate: their count, Σ log density, Σ baseline

    def merge(self, other: "ShardStats") -> "ShardStats":
        return ShardStats(
            self.keys + other.keys,
            self.records + other.records,
            add_sums(self.calibration, other.calibration),
            self.scores + other.scores,
        )

    def inform(self, learner: Learner) -> None:
        """The shards now hold the keys. The learner takes their mean calibration, for queries."""
        learner.detector.keys, learner.sequences.keys = Keys(), Keys()
        learner.detector.incidents = Incidents()
        if self.records:
            for array, total in zip(_calibration(learner), self.calibration, strict=True):
                array[:] = total / self.records
        if count := int(self.scores[0]):
            stacked, baseline = np.tile(self.scores[1:, None] / count, min(count, step.RECENT))
            step.remember(learner, Estimates(stacked, baseline, np.ones(len(stacked), np.bool_)))


class Shard:
    """One shard's keys and detector. `extra` is the caller's JSON data, and is saved with them."""

    def __init__(self, model: Learner, saved: bytes | None, index: int, count: int) -> None:
        """Without saved state, it starts from the model's calibration and its share of the keys."""
        assert model.ensemble
        self.extra: dict[str, Any]
        if saved:
            kept, self.extra = modelfile.loads(saved)
            self._learner = copy(model)  # its checks would refuse keys that are not yet recoded
            self._learner.detector, self._learner.sequences = kept.detector, kept.sequences
            self._learner.transforms = kept.transforms
            kept.detector.set_prior(model.ensemble.pool)
            if _shape(kept.schema) != _shape(model.schema):  # it has taken in fields or labels
                step.recode_keys(self._learner, kept.schema.columns)
        else:
            keys = _share(model.detector.keys, index, count)
            mine = {
                key: it for key, it in model.detector.incidents.open.items() if key in keys.names
            }
            detector = replace(model.detector, keys=keys, incidents=Incidents(mine))
            sequences = replace(model.sequences, keys=_share(model.sequences.keys, index, count))
            self._learner = replace(model, detector=clone(detector), sequences=clone(sequences))
            self._learner.transforms = clone(model.transforms)
            self.extra = {"base": model.detector.last_incident}
        self._id, self._now = ShardId(index, count, self.extra["base"]), model.records

    def summarise(self, table: Table, arrivals: Ints) -> tuple[Summary, Scored, dict[int, str]]:
        """As the function does, with rates and changes from this shard's own earlier rows."""
        return summarise(self._learner, table, arrivals)

    def learn(self, scored: Scored, whole: int, deliver: Callable[[Raised], None]) -> ShardStats:
        """Score and learn this shard's rows of a batch of `whole`. Silence has the row -1."""
        learner, scores = self._learner, np.zeros(3)
        detector, keys, start = learner.detector, learner.detector.keys, 0
        assert learner.ensemble
        # Keys' clocks count the whole feed's records, so that a shard notices its only key stop.
        # The detector counts one for each row, and here a row stands for `stride` of them.
        stride, present = max(whole / max(len(scored.rows), 1), 1), set(scored.keys.tolist())
        detector.totals[0] = self._now / stride
        _scale_clocks(keys, present, 1 / stride)
        for log_density, raised in detect_rows(learner, scored, self._id):
            rows = slice(start, start := start + len(log_density))
            in_range = scored.inside[rows]
            baseline = scored.baseline[rows]
            scores += in_range.sum(), log_density[in_range].sum(), baseline[in_range].sum()
            deliver(raised)
        _scale_clocks(keys, present, stride)
        # A batch's partitions are not in step, so silence is measured up to its start.
        detector.totals[0] = self._now
        deliver(self._id.renumber(step.review_keys(learner)))
        counts = {name: getattr(keys, name) for name in ("silent", "expired", "overflow")}
        counts["active"] = len(keys.blocks) - keys.silent
        weighted = tuple(start * array.astype(np.float64) for array in _calibration(learner))
        return ShardStats(Counter(counts), start, weighted, scores)

    def to_bytes(self) -> bytes:
        it = self._learner
        keys = Learner(it.options, it.schema, detector=it.detector, sequences=it.sequences)
        keys.transforms = it.transforms
        return modelfile.dumps(keys, self.extra)


def _share(keys: Keys, index: int, count: int) -> Keys:
    names = list(keys.blocks)
    mine = (names[place] for place in np.flatnonzero(shards_of(names, count) == index))
    return Keys(Blocks({name: keys.blocks[name] for name in mine}))


def _scale_clocks(keys: Keys, names: set[str], factor: float) -> None:
    for name in names & keys.blocks.keys():
        state = np.frombuffer(keys.blocks[name]).copy()
        state[[at.LAST_SEEN, at.GAP, at.LONGEST_GAP]] *= factor
        keys.blocks[name] = state.tobytes()


def _shape(schema: Schema) -> list[object]:
    return [(it.name, it.vocabulary and it.vocabulary.labels) for it in schema.columns]


def _calibration(learner: Learner) -> tuple[Any, ...]:
    """The part that means the same in every shard: each numbers the other patterns its own way."""
    it = learner.detector
    return it.maps[: WHOLE + 1], it.counts[: WHOLE + 1], it.tail, it.tail_counts, it.shares
