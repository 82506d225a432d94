"""What a batch of any size says to a fixed model, in a bounded number of bytes."""

from collections import Counter
from dataclasses import dataclass
from itertools import islice

import numpy as np

from anydensity._anomaly.mode import Mode
from anydensity._data.pending import MAX_PENDING, labels_of
from anydensity._data.schema import Schema
from anydensity._data.table import Column, Table
from anydensity._data.values import label
from anydensity._densities.base import Sums, add_sums
from anydensity._ensemble import batches
from anydensity._jit.arrays import Floats, Ints
from anydensity._model import step
from anydensity._model.learner import Learner
from anydensity._state import clone
from anydensity._training.summaries import draw
from anydensity._training.summaries.detecting import Scored
from anydensity._training.summaries.draw import Draw


@dataclass(frozen=True)
class Summary:
    """Summaries under one model merge in any order and grouping."""

    records: int
    gated: int
    rejected: Counter[str]
    unencoded: Ints  # for each column: cells that were no numbers, or labels learned as `other`
    lowest: Floats  # for each column
    sums: dict[int, Sums]  # by the member's serial number
    draw: Draw
    unused: Draw  # of the readable rows that have no modelled field

    def merge(self, other: "Summary") -> "Summary":
        return Summary(
            self.records + other.records,
            self.gated + other.gated,
            self.rejected + other.rejected,
            self.unencoded + other.unencoded,
            np.minimum(self.lowest, other.lowest),
            {serial: add_sums(sums, other.sums[serial]) for serial, sums in self.sums.items()},
            self.draw.merge(other.draw),
            self.unused.merge(other.unused),
        )


def summarise(
    learner: Learner, table: Table, arrivals: Ints
) -> tuple[Summary, Scored, dict[int, str]]:
    """The summary, the accepted rows with their scores, and why each other row was rejected.

    `arrivals` [n, 2 or more] holds each row's stamp, which orders it, and then the parts of an id
    that is its alone. The learner is not changed, but for the last values behind its transforms.
    """
    assert learner.ensemble
    schema = clone(learner.schema)
    batch = step.encode(learner, table, Mode.LEARN, schema=schema)
    rows, rejected = batch.rows, table.rejected | batch.rejected
    estimates, sums = batches.summarise(learner.ensemble, rows)

    unused = np.array(sorted(rejected.keys() - table.rejected.keys()), np.int64)
    blank = np.broadcast_to(np.nan, (len(unused), rows.shape[1]))
    summary = Summary(
        len(rows),
        int((~estimates.inside).sum()),
        Counter(rejected.values()),
        _unencoded(schema) - _unencoded(learner.schema),
        np.array([entry.lowest for entry in schema.columns]),
        sums,
        _draw(learner, table, arrivals, batch.places, rows, batch.context.times),
        _draw(learner, table, arrivals, unused, blank, blank[:, 0]),
    )
    return summary, Scored.of(schema, batch, estimates, arrivals[batch.places]), rejected


def _unencoded(schema: Schema) -> Ints:
    return np.array([entry.unencoded for entry in schema.columns])


def _draw(
    learner: Learner, table: Table, arrivals: Ints, places: Ints, rows: Floats, times: Floats
) -> Draw:
    """A sample of the table's rows at `places` [m], which are encoded as `rows` [m, width]."""
    priorities = draw.priorities(arrivals[places, 1:], learner.options.seed)
    kept = draw.lowest(priorities, draw.capacity(rows.shape[1]))
    novel = _novelties(learner, table, places[kept], rows[kept])
    return Draw(priorities[kept], arrivals[places[kept]], rows[kept], times[kept], novel)


def _novelties(learner: Learner, table: Table, places: Ints, rows: Floats) -> Column:
    schema = learner.schema
    found: dict[int, dict[str, str | None]] = {}
    for j, entry in enumerate(schema.columns):
        for row in np.flatnonzero(rows[:, j] == 0).tolist() if entry.vocabulary else ():
            found.setdefault(row, {})[entry.name] = label(table.columns[entry.name][places[row]])
    known = {*schema.names, *schema.ignored}
    unknown = islice((it for it in table.columns if it not in known), MAX_PENDING)
    for name in (*unknown, *(it for it in learner.watch.wanted if it in table.columns)):
        cells = Table(len(places), {name: table.columns[name][places]})
        for row, text in labels_of(cells, [name], len(places)).get(name, ()):
            found.setdefault(row, {})[name] = text
    return np.fromiter(map(found.get, range(len(places))), object, len(places))
