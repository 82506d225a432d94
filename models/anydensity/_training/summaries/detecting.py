"""Alerts on rows that were scored apart from the learner, by one of several detectors at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from anydensity._anomaly.alert import Alert, Event, Raised
from anydensity._data.batch import Batch
from anydensity._data.context import Context
from anydensity._data.schema import Schema
from anydensity._data.table import Column, Table
from anydensity._data.values import label
from anydensity._ensemble.online import Estimates
from anydensity._jit.arrays import Bools, Floats, Ints
from anydensity._model import step
from anydensity._model.learner import Learner

_Numbered = TypeVar("_Numbered", Alert, Event)
_BLOCK = 4096  # rows at a time; each may need room for a copy of its key's state


@dataclass(frozen=True)
class Scored:
    """Encoded rows, with what the global density made of them."""

    rows: Floats  # [n, width]
    log_density: Floats
    baseline: Floats
    inside: Bools
    keys: Column
    times: Floats
    labels: Column  # [n, categorical fields] None, or the label that was coded as `other`
    arrivals: Ints  # [n, 2 or more] as `summarise` takes them

    @classmethod
    def of(cls, schema: Schema, batch: Batch, estimates: Estimates, arrivals: Ints) -> "Scored":
        rows, context = batch.rows, batch.context
        names = [entry.name for entry in schema.columns if entry.vocabulary]
        labels = np.full((len(rows), len(names)), None)
        for row, j in np.argwhere(rows[:, rows.shape[1] - len(names) :] == 0).tolist():
            labels[row, j] = label(batch.table.columns[names[j]][batch.places[row]])
        keys = np.array(context.keys or [""] * len(rows), object)
        return cls(rows, *estimates, keys, context.times, labels, arrivals)

    @classmethod
    def joined(cls, parts: Sequence["Scored"]) -> "Scored":
        """All the rows, in their order of arrival."""
        columns: Any = zip(*(vars(part).values() for part in parts), strict=True)
        whole = cls(*map(np.concatenate, columns))
        return whole.take(np.lexsort(whole.arrivals.T[::-1]))

    def take(self, places: Ints | slice) -> "Scored":
        return Scored(*(array[places] for array in vars(self).values()))


@dataclass(frozen=True)
class ShardId:
    """One of `count` shards. They number their incidents apart, from `base` up."""

    index: int
    count: int
    base: int

    @classmethod
    def under(cls, model: Learner, index: int, count: int) -> "ShardId":
        """Numbered on from the model's own incidents."""
        return cls(index, count, model.detector.last_incident)

    def renumber(self, raised: Raised) -> Raised:
        return Raised(
            [*map(self._renumbered, raised.alerts)], [*map(self._renumbered, raised.events)]
        )

    def _renumbered(self, it: _Numbered) -> _Numbered:
        nth = it.incident - self.base - 1
        return (
            it if nth < 0 else replace(it, incident=self.base + 1 + nth * self.count + self.index)
        )


def detect_rows(
    learner: Learner, scored: Scored, shard_id: ShardId
) -> Iterator[tuple[Floats, Raised]]:
    """Block by block, the log densities given key and time, and the alerts and events.

    The learner's detector learns the rows, so it must be the caller's own.
    """
    entries = [entry for entry in learner.schema.columns if entry.vocabulary]
    mode = step.live_mode(learner)
    for start in range(0, len(scored.rows), _BLOCK):
        block = scored.take(slice(start, start + _BLOCK))
        context = Context(block.keys.tolist() if learner.options.key else None, block.times)
        estimates = Estimates(block.log_density, block.baseline, block.inside)
        detections = step.detect(learner, block.rows, context, estimates, mode)
        logs = detections.scores[0]
        if learner.options.key:  # else a task sees only a part of the one sequence
            logs = step.condition(
                learner, block.rows, context, estimates, logs, detections.seasons, mode
            ).log_density
        flagged, labels = detections.notices["row"][: detections.noted[0]], block.labels.copy()
        for j, entry in enumerate(entries, -len(entries)):
            assert entry.vocabulary
            known = flagged[block.rows[flagged, j] > 0]
            labels[known, j] = entry.vocabulary.decode(block.rows[known, j])
        part = Table(len(labels), {it.name: labels[:, j] for j, it in enumerate(entries)})
        raised = step.raised_by(learner, Batch.of(part, block.rows, context, start), detections)
        step.count(learner, 0, 0, len(raised.alerts))
        yield logs, shard_id.renumber(raised)
