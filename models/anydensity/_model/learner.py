"""The learner: raw tables in, scores out. It drives the learning step, and one thread owns it."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np

from anydensity._anomaly.arguments import Detections
from anydensity._anomaly.incidents import Incidents
from anydensity._anomaly.mode import Mode
from anydensity._anomaly.raising import placed
from anydensity._data.batch import NO_FIELD, Batch
from anydensity._data.inference import KINDS
from anydensity._data.look import Change
from anydensity._data.schema import Schema
from anydensity._data.table import Table
from anydensity._data.times import infer_day_first
from anydensity._data.transforms import History
from anydensity._data.warmup import WARM_UP, infer_schema, records_of
from anydensity._data.watch import Watch
from anydensity._data.where import select
from anydensity._densities.density import Density
from anydensity._ensemble.online import Estimates, OnlineEnsemble
from anydensity._ensemble.pool import Timer, untimed
from anydensity._errors import InputError
from anydensity._jit.arrays import Floats
from anydensity._model import step
from anydensity._model.revision import field_changes
from anydensity._model.scores import Scores, Trace
from anydensity._model.state import LearnerState
from anydensity._options import Options
from anydensity._state import clone

REFUSED = "refused_warm_up"
_MAX_CELLS = 2**22  # of the copies of keys' members that one part's alerts may hold


class Learner(LearnerState):
    """The whole model, with the methods that take tables through `step.py`."""

    def update(self, table: Table, timer: Timer = untimed, alerts: bool = True) -> Scores:
        """Score each row, then learn it. Without `alerts`, records' alerts are only counted."""
        scores, start = Scores.blank(table.size, table.rejected), 0
        while start < table.size:
            if self.ready:
                room = min(
                    self.period - self.unreviewed, _MAX_CELLS // self.config.shape.layout.size
                )
                self._learn(part := table.slice(start, start + room), start, scores, timer, alerts)
            else:
                room = WARM_UP - len(self.early)
                self._warm_up(part := table.slice(start, start + room), start, scores)
            start += part.size
        self.count_rejected(Counter(scores.rejected.values()))
        if self.target is None:
            return scores
        predict = self.target.predict if self.paused else self.target.update
        return replace(scores, predictions=predict(table))

    def score(
        self,
        table: Table,
        history: History | None = None,
        log_density: bool = True,
        mode: Mode = Mode.SCORE,
    ) -> Scores:
        """Score without changing anything. `history` links the tables of one sequence.

        Each row's density is that of its key's next. Without `log_density`, it is left NaN.
        """
        table = select(table, self.options.where, lenient=True)
        scores = Scores.blank(table.size, table.rejected)
        if self.ready:
            batch = step.encode(self, table, Mode.SCORE, history=history)
            rows, context = batch.rows, batch.context
            if self.options.key and not log_density:  # a key's surprise is by its own members
                estimates = Estimates.unknown(len(rows))
            else:
                estimates = step.estimate(self, rows, learn=False)
            found = step.detect(self, rows, context, estimates, mode)
            logs = found.scores[0]
            if log_density:
                estimates = step.condition(
                    self, rows, context, estimates, logs, found.seasons, mode
                )
            logs[:] = estimates.log_density if log_density else np.nan
            _fill(scores, batch, found, self.schema)
            scores.rejected.update(batch.rejected)
        return replace(scores, predictions=self.target.predict(table) if self.target else None)

    def situate(self, table: Table) -> tuple[Floats, Callable[[int], Density]]:
        """The encoded rows, and the density that applies to each, given its key and time."""
        if self.ensemble is None:
            raise InputError("the model is still warming up")
        table, context = step.transform(self, table, Mode.SCORE)
        own = self.detector.densities(self.config, self.ensemble.pool, context)
        common = self.ensemble.pool.density
        made: dict[tuple[str, str], Density] = {}

        def density(row: int) -> Density:
            key, time = context.keys[row] if context.keys else "", float(context.times[row])
            if (name := (key, repr(time))) not in made:
                made[name] = self.sequences.density(self.sequence_config, key, time, *own(row))
            return made[name]

        return self.schema.encode(table), density if self.sequential else lambda row: common

    def finish(self) -> None:
        """End the warm-up now, because no more records will come."""
        if self.target:
            self.target.finish()
        if not self.ready and not self.early and not self.schema.ignored:
            raise InputError("there are no records to learn from")
        if not self.ready and not (self.early and self._start()):
            reasons = "; ".join(f"{k!r} is {v}" for k, v in list(self.schema.ignored.items())[:5])
            raise InputError(f"no field can be modelled: {reasons or 'all are nearly empty'}")

    def reconfigure(self, options: Options) -> None:
        """Take the settings that state does not depend on."""
        self.options = options

    def forget_fields(self, names: Collection[str]) -> None:
        """Take these out of the model, unless no other would be left. They may join again."""
        for record in self.early:
            for name in record.keys() & names:
                del record[name]
        modelled = [name for name in self.schema.names if name in names]
        if self.ensemble and self.ensemble.reservoir and 0 < len(modelled) < len(self.schema.names):
            step.change_fields(self, dict.fromkeys(modelled, Change("gone", [])))
        for name in names:
            self.schema.ignored.pop(name, None)
            self.watch.pending.values.pop(name, None)

    def accept(self, incident: int) -> bool:
        """Make an open incident the new normal. False if none is open under this number."""
        return bool(self.detector.accept(incident, self.options))

    def forget_incidents(self) -> None:
        """Have none open, with no event: nobody who hears of the next ones has heard of these."""
        if self.ready:
            self.detector.adopt(Incidents(), self.config.shape)

    def revert(self, earlier: "Learner") -> None:
        """Go back to an earlier copy's model. Counts, incidents and their numbers stay."""
        if not earlier.ready:
            raise InputError("that model was still warming up")
        past = clone(earlier)
        past.detector.skip_incidents(self.detector.last_incident)
        past.detector.adopt(self.detector.incidents, past.config.shape)
        self.schema, self.ensemble, self.detector = past.schema, past.ensemble, past.detector
        self.target, self.recent, self.watch = past.target, past.recent, Watch()
        self.sequences = past.sequences
        self.unreviewed, self.reshaped, self.reverts = 0, self.records, self.reverts + 1

    def _learn(self, part: Table, start: int, scores: Scores, timer: Timer, alerts: bool) -> None:
        """The four stages, on rows that go no further than the next review."""
        mode = step.live_mode(self)
        batch = step.encode(self, part, mode, start=start)
        scores.rejected.update(batch.rejected)
        if self.muted is None or self.muted:
            batch = self._score_muted(batch, scores)
        estimates = step.estimate(self, batch.rows, not (self.paused or self.shedding), timer)
        self.shed += len(batch.rows) if self.shedding and not self.paused else 0
        detections = step.detect(self, batch.rows, batch.context, estimates, mode, self.tracing)
        logs = detections.scores[0]
        estimates = step.condition(
            self, batch.rows, batch.context, estimates, logs, detections.seasons, mode
        )
        logs[:] = estimates.log_density
        _fill(scores, batch, detections, self.schema)
        found = step.raised_by(self, batch, detections, alerts)
        later = step.account(self, batch.table, estimates, int(detections.anomaly.sum()), timer)
        for raised in found, placed(later, start + part.size - 1, batch.end_time):
            scores.alerts.extend(raised.alerts)
            scores.events.extend(raised.events)

    def _score_muted(self, batch: Batch, scores: Scores) -> Batch:
        """Score and count the rows of keys in maintenance, and return the others."""
        keys, muted = batch.context.keys or [""] * len(batch.rows), self.muted
        chosen = np.array([muted is None or key in muted for key in keys], np.bool_)
        if chosen.any():
            some, mode = batch.where(chosen), Mode.SCORE_NEXT
            estimates = step.estimate(self, some.rows, learn=False)
            found = step.detect(self, some.rows, some.context, estimates, mode, self.tracing)
            found.anomaly[:] = False
            _fill(scores, some, found, self.schema)
            step.count(self, len(some.rows), 0)
        return batch.where(~chosen)

    def _warm_up(self, part: Table, start: int, scores: Scores) -> None:
        part = step.transform(self, part, Mode.LEARN)[0]
        for row, record in enumerate(records_of(part, self.options)):
            if record is None:
                scores.rejected.setdefault(start + row, NO_FIELD)
            else:
                self.early.append(record)
                self.records += 1
        if self.schema.ignored:  # an earlier warm-up had nothing to model
            self.watch.observe(part, self.schema, self.seen)
        try:
            if len(self.early) == WARM_UP and not self._start(self._found(self.seen + part.size)):
                self.early = []
        except InputError:  # the caller may go on, with other records
            self.count_rejected(Counter({REFUSED: WARM_UP}))
            self.schema, self.early, self.records = Schema(), [], self.records - WARM_UP
            raise
        self.seen += part.size

    def _found(self, now: int) -> dict[str, str]:
        """The kinds of the fields that no warm-up alone shows. Their values join this one's."""
        changes = field_changes(self.watch, self.schema, self.options, now)
        changes = {name: it for name, it in changes.items() if it.role in KINDS}
        for name, change in changes.items():
            for record, text in zip(self.early, change.labels, strict=False):
                record.setdefault(name, text)
        return {name: change.role for name, change in changes.items()}

    def _start(self, roles: dict[str, str] | None = None) -> bool:
        """Fit on the first half of the warm-up; the second gives the first forward scores."""
        options = self.options
        self.schema = infer_schema(self.early, options, self.transforms.present(options), roles)
        for name in (*self.schema.names, *self.schema.ignored):
            self.watch.pending.values.pop(name, None)
        if not self.schema.fields:
            return False
        self.watch.looks.clear()
        if options.time:
            times = [record[options.time] for record in self.early if options.time in record]
            self.day_first = infer_day_first(options.time, times, options.timezone)
        table = Table.from_records(self.early)  # transformed already
        batch = Batch.of(table, self.schema.encode(table, learn=True), step.context_of(self, table))
        rows, half = batch.rows, len(batch.rows) // 2
        half = half if (~np.isnan(rows[:half])).sum(axis=0).min() >= 8 else 0
        first, sizes = rows[: half or None], self.schema.sizes
        self.ensemble = OnlineEnsemble.start(first, self.declared_resolution, sizes, options.seed)
        later = step.estimate(self, rows[half:], learn=bool(half))
        self.detector.set_prior(self.ensemble.pool)
        log_density = np.concatenate([np.full(half, np.nan), later.log_density])
        estimates = Estimates(log_density, log_density, self.ensemble.pool.gate.passes(rows))
        found = step.detect(self, rows, batch.context, estimates, Mode.LEARN)
        step.condition(
            self, rows, batch.context, estimates, found.scores[0], found.seasons, Mode.LEARN
        )
        step.review_keys(self)
        self.early, self.reshaped = [], self.records
        return True


def _fill(scores: Scores, batch: Batch, detections: Detections, schema: Schema) -> None:
    """Write a batch's detections to its rows of `scores`."""
    whole = len(batch.places) == batch.table.size
    at = slice(batch.start, batch.start + batch.table.size) if whole else batch.start + batch.places
    scores.log_density[at], scores.surprise[at], scores.p_value[at] = detections.scores
    scores.anomaly[at] = detections.anomaly
    if len(bands := detections.bands):
        numeric = schema.columns[: bands.shape[1]]
        floors = np.array([[entry.floor] * 3 for entry in numeric]).reshape(-1, 3)
        np.maximum(bands, floors, out=bands)  # in one run for each row, not one for each field
        names, values = [entry.name for entry in numeric], batch.rows[:, : len(numeric)]
        scores.traces.append(
            Trace(batch.start + batch.places, *batch.context, names, values, bands)
        )
