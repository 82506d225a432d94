"""Takes single records through the members, the stacker and the judge, ahead of the learner.

Only what the next score depends on is done at once. The rest, such as the reservoirs and the
counts, waits for `settle`, which comes no later than the next review or look of the sentinel.
"""

import threading
from collections.abc import Callable, Sequence
from operator import is_
from typing import Any

import numpy as np

from anydensity._alerts import judge
from anydensity._alerts.judge import LEARN, SCORE, Records, Verdicts
from anydensity._alerts.patterns import WHOLE
from anydensity._arrays import Call
from anydensity._context import key_of
from anydensity._density import combine
from anydensity._fleet.layout import LEARNED
from anydensity._learner import Learner
from anydensity._pool import Pool
from anydensity._single.chain import Chain
from anydensity._single.row import Row
from anydensity._table import Flat, Table
from anydensity._times import moment_of

# A record's results: the judge's three, the stack's log density, and then each member's.
_SURPRISE, _STACKED, _MEMBERS = 1, 3, 4


class Stepper:
    """`score` and `learn` decline a record that needs a table's path, such as a wild one."""

    def __init__(self, learner: Learner) -> None:
        self.learner, self.lock = learner, threading.Lock()
        self._room: int | None = None  # records until `settle`; None until the learner is looked at
        self._records: list[Flat] = []
        self._results: list[bytes] = []
        self._alerts = 0
        self._built: dict[str, Sequence[object]] = {}  # what each part was made from
        self._slots, self._patterns = np.zeros(1, np.int64), np.zeros(1, np.int64)
        self._incidents, self._times = np.zeros(1, np.int64), np.full((2, 1), np.nan)

    def score(self, record: Flat) -> float | None:
        """The record's surprise."""
        if not self._take(record, False):
            return None
        self._score_pool()
        self._score_judge()
        return float(self._out.item(_SURPRISE))

    def learn(self, record: Flat) -> bool:
        if not self._take(record, True):
            return False
        self._learn_pool()
        self._learn_judge()
        self._records.append(record)
        self._results.append(self._out.tobytes())
        self._alerts += self._incidents.item() > 0
        if len(self._records) == self._room:
            self.settle()
        return True

    def settle(self) -> None:
        """Bring the learner up to date. After this it may be read or changed."""
        records, self._records, self._room = self._records, [], None
        if records:
            results = np.frombuffer(b"".join(self._results)).reshape(len(records), -1).T.copy()
            alerts, self._alerts, self._results = self._alerts, 0, []
            scores = results[0], results[_STACKED], results[_MEMBERS:]
            self.learner.follow(Table.from_records(records), *scores, alerts)

    def _take(self, record: Flat, learn: bool) -> bool:
        """Put a record where the chains read it, if they can do all that it needs."""
        learner, options = self.learner, self.learner.options
        if self._room is None:
            if learner.stream is None or options.where or options.transforms:
                return False
            self._look(learner.stream.pool)
        if learn and not self._room:
            return False
        row, detector = self._row, learner.detector
        missing = row.fill(record)
        if missing == len(row.columns) or not self._gate.passes(row.cells).item():
            return False
        key, desk = key_of(record, options) if options.key else "", detector.keys.desk
        if key not in desk.rows:
            if key not in detector.keys.names:
                return False
            detector.keys.seat([key], learner.setting.layout.size, 0)
        self._slots[0] = slot = desk.rows[key]
        if not desk.states.item(slot, LEARNED):  # the judge would start it, even to score
            return False
        self._patterns[0] = detector.ladders_of(row.cells, learn)[0] if missing else WHOLE
        if options.time:
            self._times[:, 0] = moment_of(
                record.get(options.time), options.timezone, learner.day_first
            )
        if desk.states is not self._states or detector.ladders is not self._ladders:
            self._chain_judge()
        return True

    def _look(self, pool: Pool) -> None:
        """Make again whatever the learner has replaced since the last look."""
        learner, stacker = self.learner, pool.stacker
        columns = learner.schema.columns
        self._renew("row", [*columns, *(it.vocabulary for it in columns)], self._make_row)
        members = [it for slot in pool.slots for it in (slot.member, slot.frozen)]
        sources: list[object] = [self._row, stacker, stacker.fitted, *members]
        self._renew("pool", sources, lambda: self._chain_pool(pool))
        sources = [self._out, learner.setting, learner.detector, learner.detector.totals]
        self._renew("judge", sources, self._chain_judge)
        self._gate, self._room = pool.gate, learner.room

    def _renew(self, part: str, sources: Sequence[object], make: Callable[[], None]) -> None:
        known = self._built.get(part, ())
        if len(known) != len(sources) or not all(map(is_, known, sources)):
            make()
            self._built[part] = sources

    def _make_row(self) -> None:
        self._row = Row(self.learner.schema)

    def _chain_pool(self, pool: Pool) -> None:
        self._out = np.empty((_MEMBERS + len(pool.slots), 1))
        rows, stacked, table = self._row.cells, self._out[_STACKED], self._out[_MEMBERS:]
        weights = np.empty(len(table))

        def members(learn: bool) -> list[Call]:
            pairs = zip(pool.slots, table, strict=True)
            return [slot.member.call(rows, learn and not slot.frozen, out) for slot, out in pairs]

        stack = pool.stacker.weighing(weights), Call(combine, (table, weights, stacked))
        self._score_pool = Chain([*members(False), *stack])
        self._learn_pool = Chain([*members(True), pool.stacker.updating(table, stacked)])

    def _chain_judge(self) -> None:
        detector, setting = self.learner.detector, self.learner.setting
        self._states, self._ladders = detector.keys.desk.states, detector.ladders
        given = self._row.cells, self._out[_STACKED], self._patterns
        records = Records(*given, self._times[0], self._times[1], np.ones(1, np.bool_))
        out = Verdicts(self._out[:_STACKED], self._incidents, np.empty((1, setting.layout.size)))
        known: Any = records, 0, self._slots, *detector.known(setting, self._states)
        work = judge.new_work(setting.layout)
        self._score_judge, self._learn_judge = (
            Chain([Call(judge.judge, (*known, mode, out, 0, work))]) for mode in (SCORE, LEARN)
        )
