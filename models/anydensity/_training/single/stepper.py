"""Takes single records through the members, the stacker and the detector, ahead of the learner.

Only what the next score depends on is done at once. The rest, such as the reservoirs and the
counts, waits for `settle`, which comes no later than the next review or the sentinel's test.
"""

import threading
from collections.abc import Callable

import numpy as np

from anydensity._anomaly.alert import Event
from anydensity._anomaly.mode import Mode
from anydensity._anomaly.patterns import WHOLE
from anydensity._anomaly.raising import placed
from anydensity._data.batch import Batch
from anydensity._data.context import key_of
from anydensity._data.table import Flat, Table
from anydensity._data.times import moment_of
from anydensity._jit.arrays import Singles
from anydensity._model import step
from anydensity._model.learner import Learner
from anydensity._training.single.links import LOG_DENSITY, MEMBERS, STACKED, SURPRISE, Links
from anydensity._training.single.row import Row


class Stepper:
    """`score` and `learn` decline a record that needs a table's path, such as one out of range.

    `on_events` gets the events of incidents, whose rows count all that the learner has seen.
    """

    def __init__(self, learner: Learner, on_events: Callable[[list[Event]], None]) -> None:
        self.learner, self.lock, self._on_events = learner, threading.Lock(), on_events
        self._room: int | None = None  # records until `settle`; None until `_refresh`
        self._records: list[Flat] = []
        self._results: list[bytes] = []
        self._seasons: list[Singles] = []
        self._alerts = self._missing = 0
        self._taken: Flat | None = None  # the record that the chains would read now
        self._columns: list[tuple[int, int]] = []

    def score(self, record: Flat) -> float | None:
        """The record's surprise."""
        if not self._take(record):
            return None
        self._links.score()
        return float(self._links.results.item(SURPRISE))

    def learn(self, record: Flat) -> bool:
        if not ((record is self._taken or self._take(record)) and self._room):
            return False
        links, detector = self._links, self.learner.detector
        if self._missing:
            links.pattern[:] = detector.maps_for(links.rows, True)
            if detector.maps is not links.maps:
                links.renew(self.learner)
        links.learn()
        self._blocks[self._key] = links.state.tobytes()
        self._taken = None
        if links.found.noted.item():
            self._raise(record)
        self._records.append(record)
        self._results.append(links.results.tobytes())
        self._seasons.append(links.found.seasons.copy())
        if len(self._records) == self._room:
            self.settle()
        return True

    def _raise(self, record: Flat) -> None:
        """Take the notice that the record just learned has left."""
        learner, found = self.learner, self._links.found
        self._alerts += found.anomaly.item()
        if found.notices["event"].item():
            table, row = Table.from_records([record]), learner.seen + len(self._records)
            batch = Batch.of(table, self._links.rows, step.context_of(learner, table), row)
            self._on_events(step.raised_by(learner, batch, found, alerts=False).events)
        found.noted[0] = 0

    def settle(self) -> None:
        """Bring the learner up to date. After this it may be read or changed."""
        records, self._records, self._room, self._taken = self._records, [], None, None
        if records:
            results = np.frombuffer(b"".join(self._results)).reshape(len(records), -1).T.copy()
            seasons = np.concatenate(self._seasons)
            alerts, self._alerts, self._results, self._seasons = self._alerts, 0, [], []
            learner, table = self.learner, Table.from_records(records)
            rows = learner.schema.encode(table, learn=True)
            estimates = step.observe(learner, rows, results[MEMBERS:], results[STACKED])
            logs = results[LOG_DENSITY]
            estimates = estimates._replace(log_density=logs)
            context = step.context_of(learner, table)
            if learner.sequential:
                estimates = step.condition(
                    learner, rows, context, estimates, logs, seasons, Mode.LEARN
                )
            later = step.account(learner, table, estimates, alerts)
            self._on_events(placed(later, learner.seen - 1, context.times[-1]).events)
            if learner.target:
                learner.target.update(table)

    def _take(self, record: Flat) -> bool:
        """Put a record where the chains read it, if they can do all that it needs."""
        learner, self._taken = self.learner, None
        options, detector = learner.options, learner.detector
        if self._room is None and not self._refresh():
            return False
        links = self._links
        self._missing = missing = self._row.fill(record)
        if missing == len(self._columns) or not self._gate.passes(links.rows).item():
            return False
        self._key = key_of(record, options) if options.key else ""
        if (block := self._blocks.get(self._key)) is None:
            return False
        links.state[:] = block
        links.pattern[0] = detector.maps_for(links.rows, False)[0] if missing else WHOLE
        if options.time:
            cell = record.get(options.time)
            links.times[:, 0] = moment_of(cell, options.timezone, learner.day_first)
        self._taken = record
        return True

    def _refresh(self) -> bool:
        """Follow what the learner has changed. Returns whether its records can be stepped."""
        learner = self.learner
        if learner.ensemble is None or learner.options.where or learner.options.transforms:
            return False
        columns = [(id(it), id(it.vocabulary)) for it in learner.schema.columns]
        shape = learner.config.shape
        if columns != self._columns or shape != self._links.shape:
            self._columns, self._row = columns, Row(learner.schema)
            self._links: Links = Links(self._row.cells, shape)
        self._links.renew(learner)
        self._blocks = learner.detector.keys.blocks
        room = min(learner.period - learner.unreviewed, learner.ensemble.room)
        self._gate, self._room = learner.ensemble.pool.gate, 0 if learner.paused else max(room, 0)
        return True
