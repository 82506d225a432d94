"""The daemon's engine, with Spark doing the reading once the warm-up is over.

The model's checkpoint holds the offsets and the number of its last batch. For each batch:

1. Spark writes down its offsets. After a crash, it runs the same batch again.
2. Executors send its alerts, update their keys, and report. After a crash, as in 1.
3. The driver absorbs the report, sends its events, and writes the model's checkpoint. After a
   crash, Spark runs the batch again for the keys' sake, and the report is dropped.
4. Spark commits the batch.
"""

import logging
import math
import secrets
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, cast

import msgspec

from anydensity._api.data import Table
from anydensity._api.model import Learner, Scores, modelfile
from anydensity._api.training import Summary, absorb, count, count_alerts
from streamer import _daemon
from streamer._config.settings import Settings
from streamer._engine.loop import READ_SECONDS, RETRY_SECONDS, Engine
from streamer._engine.view import View
from streamer._files.outbox import Outbox
from streamer._http.page.trail import MAX_POINTS
from streamer._kafka.survey import Part, label
from streamer._sinks.alerts import Alerts
from streamer._sinks.incidents import Incidents, open_in
from streamer._sinks.outputs import topics_of
from streamer._sources.base import Delivery
from streamer._spark.query import CheckpointFolder, QueryPlan
from streamer._spark.report import Report, merged
from streamer._spark.session import cause, session
from streamer._spark.source import SparkSource

WARM_UP = 16384  # records that the driver learns alone: a young model needs many small steps
MAX_FAILURES = 3  # in a row, with --until-end
_LOG_SECONDS, _LOG_RECORDS = 60.0, 10_000  # a smaller batch is logged once in this time

log = logging.getLogger(__name__)


def run(settings: Settings, master: str, conf: dict[str, str], max_batch: int) -> None:
    address = topics_of(settings)["source"]
    with ExitStack() as stack:

        def plan(state: Path) -> QueryPlan:
            spark = stack.enter_context(session(master, conf, state / "spark" / "jvm.log"))
            return QueryPlan(spark, settings, address, max_batch)

        source = SparkSource.of(settings, address)
        _daemon.run(settings, source, partial(Driver, plan))


class _Progress(msgspec.Struct):
    run: str = ""  # names Spark's checkpoint folder
    batch: int = -1  # the last that the model holds
    shards: int = 0
    reverts: int = 0
    keys: dict[str, int] = {}
    start: Any = None  # the feed's state at the hand-over, until the shards have taken it


class _Batch(NamedTuple):
    number: int
    reverts: int  # before the model that it ran under
    began: float
    ends: dict[Part, int]
    packets: list[bytes]


class Driver(Engine):
    """Spark's thread runs the batches, and hands each report to the engine's."""

    holds_keys = False

    def __init__(
        self, plan: Callable[[Path], QueryPlan], source: SparkSource, *arguments: Any, **more: Any
    ) -> None:
        super().__init__(source, *arguments, **more | {"parts": more["parts"] | {"spark": self}})
        assert self.state
        self._kafka, self._progress, self._current = source, _Progress(), (self.view, 0)
        self._query: Any = None
        self._incidents, self._has_room = cast(Incidents, self._parts["open_incidents"]), True
        self._failures, self._retry_at, self._logged_at = 0, 0.0, -math.inf
        self.connect()  # a wrong topic or state is refused before Spark's slow start
        self._plan = plan(self.state.path)

    def export(self) -> Any:
        return msgspec.to_builtins(self._progress)

    def restore(self, state: Any) -> None:
        self._progress = msgspec.convert(state, _Progress)

    def change(self, action: Callable[[Learner], None]) -> Future[None]:
        def watched(learner: Learner) -> None:
            before = learner.reverts
            action(learner)
            self._progress.reverts += learner.reverts - before

        return super().change(watched)

    def run(self, *, until_end: bool = False) -> None:
        try:
            super().run(until_end=until_end)
        finally:
            self._stop_query()

    @property
    def _folder(self) -> CheckpointFolder:
        assert self.state
        return CheckpointFolder(self.state.path.resolve() / "spark" / self._progress.run)

    def _step(self) -> bool:
        if self._progress.run or (self.learner.ready and self.learner.records >= WARM_UP):
            try:
                self._supervise()
            except Exception as error:
                if not self._stopping:  # a signal to the whole group stops the JVM too
                    raise OSError(f"Spark failed: {cause(error)}") from None
        at_end = super()._step()
        self._has_room = self._may_read()
        return at_end

    def _supervise(self) -> None:
        """Keep a query running from the model's offsets."""
        handed_over = self._kafka.hand_over()
        if (recreated := self._kafka.recreated()) is None:
            return
        if recreated:
            self._stop_query()
            self._progress = _Progress()
        if self._query and not self._query.isActive:
            self._note_failure(cause(self._query.exception() or OSError("its query was stopped")))
        if not handed_over or self._query or self._changes or time.monotonic() < self._retry_at:
            return
        if self._until_end and self._kafka.at_end():
            return
        progress = self._progress
        self._fit_plan()
        if progress.run and self._folder.committed() not in (progress.batch - 1, progress.batch):
            log.warning("Spark's checkpoint is not the model's; it starts anew, and so do the keys")
            progress.run = ""
        if progress.run and (progress.shards == 1) != (self._plan.shards == 1):
            log.info("Spark starts anew, since --incidents changes its plan")
            progress.run = ""
        if not progress.run:
            self._incidents.keep_only(open_in(self.learner) if self._plan.sharded else ())
            self._progress = _Progress(f"run-{secrets.token_hex(6)}", shards=self._plan.shards)
            self._progress.start = progress.start or self._give_up_feed()
            self._position, self._unsaved = self._kafka.advance_to({}), True
        if self._checkpoint():
            self._current = self.view, self._progress.reverts
            self._folder.remove_others()
            each = partial(self._run_batch, self._progress, self._folder)
            self._query = self._plan.start(
                self._folder, self._kafka.offsets, self._progress.shards, each
            )
            if not self._failures:
                log.info("Spark reads on from record %d", self.learner.records)
        else:
            self._retry_at = time.monotonic() + RETRY_SECONDS

    def _fit_plan(self) -> None:
        """To the key and time that the feed has shown."""
        found, settings = self.learner.options, self._plan.settings
        options = replace(settings.options, key=found.key, time=found.time)
        assembles = self.feed.assembles or bool(found.transforms)
        settings = replace(settings, options=options)
        self._plan = replace(self._plan, settings=settings, assembles=assembles)

    def _give_up_feed(self) -> Any:
        """Its state, for the shards. The driver keeps only what gives fields their names."""
        state = {"recipe": msgspec.to_builtins(self.feed.recipe), "stage": self.feed.export()}
        self.feed.resume(self.feed.options, self.feed.recipe)
        return state if self._plan.assembles else None

    def _note_failure(self, why: str) -> None:
        problem, self._query = f"Spark failed: {why}", None
        self._failures += 1
        if self._until_end and self._failures >= MAX_FAILURES:
            raise OSError(why)
        if problem != self._kafka.problem:
            log.error("%s; trying again", problem)
        self._kafka.problem, self._retry_at = problem, time.monotonic() + RETRY_SECONDS

    def _stop_query(self) -> None:
        if query := self._query:
            self._query = None
            with suppress(Exception):  # the JVM may have gone first
                query.stop()

    def _run_batch(
        self, progress: _Progress, folder: CheckpointFolder, frame: Any, batch: int
    ) -> None:
        """On Spark's thread. Spark commits the batch when this returns."""
        while not (self._has_room or self._ended):
            time.sleep(READ_SECONDS)
        began, (view, reverts) = time.monotonic(), self._current
        with self._timer("spark"):
            make = partial(self._model, view, progress, batch, folder.ends(batch))
            try:
                packets = self._plan.run(frame, folder.model(batch, reverts, make))
            except Exception as error:  # a long trace overflows the stack of Spark's thread
                raise RuntimeError(cause(error)) from None
        result = _Batch(batch, reverts, began, folder.ends(batch), packets)
        done = self.change(partial(self._absorb, progress, result))
        self._kafka.wake()
        while not self.checkpoint_after(done).result():
            done.result()
            if self._ended:
                raise OSError("the model's checkpoint was not written")
            time.sleep(RETRY_SECONDS)
        done.result()

    def _model(self, view: View, progress: _Progress, batch: int, ends: dict[Part, int]) -> bytes:
        history = {} if self._plan.settings.alert_backlog else self._kafka.unread_history()
        ended = self._until_end and self._kafka.ends_at(ends)
        batch_info = {
            "name": f"{progress.run}/{batch}",
            "history": {label(part): end for part, end in history.items()},
            "behind": [] if ended else [*map(label, self._kafka.behind(ends))],
            "ended": ended,
            "start": progress.start,
        }
        return modelfile.dumps(view.snapshot.learner, batch_info)

    def _absorb(self, progress: _Progress, batch: _Batch, learner: Learner) -> None:
        self._failures, self._kafka.problem = 0, None
        if progress is not self._progress or batch.number <= progress.batch:
            return
        began, before = time.monotonic(), learner.records
        with self._timer("absorb"):
            report = merged(batch.packets)
            count_alerts(learner, report.counts["alerts"], report.last_incident)
            self._record_report(report)
            progress.start = None if report.stats else progress.start
            if report.stats and learner.options.key:
                report.stats.inform(learner)
                progress.keys = {it: report.stats.keys[it] for it in self.view.description["keys"]}
            elif report.stats or not self._plan.sharded:
                _forget_incident(learner)
            if report.summary and batch.reverts == progress.reverts:
                self._sample_for_page(report.summary)
                absorb(learner, report.summary)
            elif report.summary:  # made under a model that has since been given up
                count(learner, report.summary)
        progress.batch, self._position = batch.number, self._kafka.advance_to(batch.ends)
        self._incidents.catch_up()
        self._kafka.problem, now = report.problem, time.monotonic()
        facts = {
            "batch": batch.number,
            "records": learner.records - before,
            "seconds": now - batch.began,
            "bytes": sum(map(len, batch.packets)),
        }
        if now - self._logged_at >= _LOG_SECONDS or facts["records"] >= _LOG_RECORDS:
            line = "batch {batch}: {records} records in {seconds:.1f} s; {bytes} bytes of reports"
            data = facts | {"absorb_seconds": now - began}
            log.info("%s", line.format_map(facts), extra={"data": data})
            self._logged_at = now

    def _record_report(self, report: Report) -> None:
        """Send the events, and bring the list of alerts, the counters and the log up to date."""
        alerts = cast(Alerts, self._parts["anomalies"])
        alerts.adopt(report.recent, report.blamed)
        for body, history in report.events:
            if self._plan.sharded:
                self._incidents.add(body, history)
            elif body["event"] == "opened" and not history:  # its detector ended with the task
                self._incidents.note(body)
        for name, part in self._parts.items():
            if isinstance(part, Outbox):
                part.sent += report.counts[f"sent {name}"]
        origins, reasons = [it[0] for it in report.faults], [it[1] for it in report.faults]
        self._feed_log.rejected(dict(enumerate(reasons)), origins.__getitem__)

    def _sample_for_page(self, summary: Summary) -> None:
        """Give the live page some of the sample."""
        rows = summary.draw.rows[:MAX_POINTS]
        table = Table.from_records(self.learner.schema.decode(rows[(rows == rows).all(axis=1)]))
        if table.size:
            self._on_scores(Delivery(table, {}, str), Scores.blank(table.size, {}))

    def _publish_view(self) -> None:
        self.view.description["keys"] |= self._progress.keys
        self._current = self.view, self._progress.reverts
        super()._publish_view()


def _forget_incident(learner: Learner) -> None:
    """Leave one that was open at the hand-over to the executors. The driver sees only a sample."""
    if (incidents := learner.detector.incidents).open:
        incidents.open.clear()
        learner.detector.adopt(incidents, learner.config.shape)
