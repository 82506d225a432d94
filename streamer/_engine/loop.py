"""The loop behind `serve`, `demo` and `replay`: read, score, learn, publish, checkpoint.

    engine = Engine(FileSource(path), Feed(settings), on_scores=write)
    engine.run(until_end=True)
    engine.save(model_path)

The thread that calls `run` owns the learner. Other threads read `view`, and may call `stop`,
`change` and `checkpoint_after`. Whoever made the source, the state folder and the outputs closes
them.
"""

import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Protocol

from anydensity._api.base import InputError
from anydensity._api.model import Learner, Scores, Snapshot, modelfile, write_atomically
from streamer._assembly.feed import Feed
from streamer._engine.checkpoint import Bookmark, StateFolder
from streamer._engine.feedlog import FeedLog
from streamer._engine.history import SnapshotHistory
from streamer._engine.saved import Saved
from streamer._engine.shedding import Shedder
from streamer._engine.view import View
from streamer._engine.watchdog import Watchdog
from streamer._formats.messages import WRONG_FORMAT
from streamer._sources.base import Delivery, Position, Source
from streamer._sources.file import FileSource
from streamer._sources.http import HttpSource, Unavailable

VIEW_SECONDS = 0.25  # the minimum time between snapshots that nobody is waiting for
READ_SECONDS = 0.1
RETRY_SECONDS = 2.0
_LEAST_WARM_UP = 16  # records, from a file that may yet grow

log = logging.getLogger(__name__)


class UnsavedError(OSError):
    """The last checkpoint could not be written. The learner itself is sound."""


class Part(Protocol):
    """A helper whose state, as JSON data, is saved with the model's."""

    def export(self) -> Any: ...

    def restore(self, state: Any) -> None: ...


class Engine:
    """Feeds one source to one learner.

    `finite` says that nothing follows the source's end, so warm-up ends there too. `on_scores`
    gets every delivery that has rows, and `on_view` every new view, on the engine's thread.
    Both the learner and `on_scores` see the records that the `feed` makes of the source's rows.
    `shed` thins learning while the source lags. Without a checkpoint, it starts from `saved`.
    `on_connect` is called once the state is accepted, before the parts are restored, and
    `on_start` after that. Nothing is read while `may_read` gives False, and all else goes on.
    `on_read` follows every read, even an empty one, and `before_learning` comes within each.

    The replica and the Spark driver are subclasses. They override `_step` and `_publish_view`.
    """

    holds_keys = True  # in its own learner

    def __init__(
        self,
        source: Source,
        feed: Feed,
        *,
        parts: Mapping[str, Part] | None = None,
        finite: bool = True,
        shed: bool = False,
        state: StateFolder | None = None,
        saved: Saved | None = None,
        checkpoint_every: float = 10.0,
        on_scores: Callable[[Delivery, Scores], None] = lambda delivery, scores: None,
        on_view: Callable[[View], None] = lambda view: None,
        on_connect: Callable[[], None] = lambda: None,
        on_start: Callable[[], None] = lambda: None,
        may_read: Callable[[], bool] = lambda: True,
        on_read: Callable[[], None] = lambda: None,
        before_learning: Callable[[Learner], None] = lambda learner: None,
        before_checkpoint: Callable[[], None] = lambda: None,
        timer: Callable[[str], AbstractContextManager[Any]] = lambda stage: nullcontext(),
    ) -> None:
        self.source, self.state, self.watchdog = source, state, Watchdog()
        self.feed, self._finite, self._checkpoint_every = feed, finite, checkpoint_every
        self._on_scores, self._on_view, self._timer = on_scores, on_view, timer
        self._on_connect, self._may_read = on_connect, may_read
        self._on_start, self._on_read = on_start, on_read
        self._before_learning, self._before_checkpoint = before_learning, before_checkpoint
        self._feed_log = FeedLog()
        self._shedder = Shedder() if shed else None
        self._parts = dict(parts or {})
        self._identity: dict[str, str] | None = None
        self._position: Position = {}
        self._unseen = self._unsaved = self._stopping = self._ended = self._until_end = False
        self._checkpoint_due = math.inf
        self._waiting: list[tuple[Future[Any], Future[bool]]] = []
        self._changes: list[tuple[Callable[[Learner], None], Future[None]]] = []
        self._waiting_lock = threading.Lock()
        self._restored, self._saved = state.restore(feed) if state else None, saved
        self.learner = self._restored.learner if self._restored else self._first_learner()
        self.history = SnapshotHistory(state.path if state else None)
        self.view = self._view()

    def connect(self) -> bool:
        """Try once to reach the source, check the state against it, and seek. `run` does too."""
        if self._identity is not None:
            return True
        if self._restored and isinstance(self.source, FileSource):
            self.source.find_again(self._restored.bookmark.source)
        if (identity := self.source.identity()) is None:
            return False
        parts: Mapping[str, Any] = {}
        if self.state and self._restored:
            if self.state.matches(self._restored.bookmark.source, identity):
                self._position = self._restored.bookmark.position
                parts = self._restored.bookmark.parts
                recipe = self._restored.bookmark.recipe
                self.feed.resume(self.learner.options, recipe, parts.get("join"))
                log.info("resuming after %d records", self.learner.records)
            else:
                self.learner = self._first_learner()
                self.history = SnapshotHistory(self.state.path)
            self.view = self._view()
        self._on_connect()
        for name, saved in parts.items():
            if name in self._parts:
                self._parts[name].restore(saved)
        self.source.seek(dict(self._position))
        self._identity, self._restored, self._saved = identity, None, None
        return True

    def _first_learner(self) -> Learner:
        if self._saved is None:
            return Learner(self.feed.options)
        learner, recipe = self._saved
        self.feed.resume(learner.options, recipe)
        log.info("starting from a model of %d records", learner.records)
        return learner

    def run(self, *, until_end: bool = False) -> None:
        """Learn until `stop`, or the source's end; then publish and checkpoint what was learned.

        After an exception nothing is checkpointed, since the learner may be half way through a
        delivery. Raises `UnsavedError` if the last checkpoint cannot be written.
        """
        saved, self._until_end = False, until_end
        try:
            with self.watchdog.watching_compiler():
                while not self._stopping and not self.connect():
                    self.watchdog.beat()
                    time.sleep(READ_SECONDS)
                self._on_start()
                self._publish_view()
                self._checkpoint_due = time.monotonic()  # pins the position of a first start
                while not self._stopping and not (self._step() and until_end):
                    self.watchdog.beat()
                saved = self._checkpoint()
        finally:
            self._feed_log.close()
            with self._waiting_lock:
                self._ended = True
                for _, done in self._changes:
                    done.set_exception(Unavailable("the daemon is stopping; nothing changed"))
                for _, checkpoint in self._waiting:
                    checkpoint.set_result(saved)
        if self.state and not saved:
            raise UnsavedError(self.state.problem)

    def stop(self) -> None:
        """Ask `run` to return. Takes no lock, so a signal handler may call it."""
        self._stopping = True

    def change(self, action: Callable[[Learner], None]) -> Future[None]:
        """Have `action` done to the learner between two deliveries."""
        done: Future[None] = Future()
        done.set_running_or_notify_cancel()
        with self._waiting_lock:
            if self._ended or self._identity is None:
                why = "is stopping" if self._ended else "has not reached its source yet"
                raise Unavailable(f"the daemon {why}; nothing changed")
            self._changes.append((action, done))
        return done

    def checkpoint_after(self, after: Future[Any]) -> Future[bool]:
        """Publish and checkpoint as soon as `after` is done. The result says whether it worked."""
        checkpoint: Future[bool] = Future()
        checkpoint.set_running_or_notify_cancel()  # a caller that gives up cannot cancel it
        with self._waiting_lock:
            if self._ended:
                checkpoint.set_result(not self._unsaved)
            else:
                self._waiting.append((after, checkpoint))
        return checkpoint

    def save(self, path: str | Path) -> None:
        """Write the whole model, able to go on learning. Only once `run` has returned."""
        data = modelfile.dumps(self.learner, self.view.extra)
        write_atomically(Path(path), data)

    def _step(self) -> bool:
        """One read, and whatever has fallen due. Returns whether the source is at its end."""
        if self._may_read():
            at_end = self._read()
            self._on_read()
        else:
            at_end = False
            time.sleep(READ_SECONDS)
        self._do_what_is_due()
        return at_end

    def _read(self) -> bool:
        began = time.monotonic()
        delivery = self.source.read(READ_SECONDS)
        status, at_end = self.source.status(), self.source.at_end()
        ended = at_end and (self._until_end or (self._finite and not self.feed.live))
        deliveries = self.feed.take(delivery, self._position, status, ended)
        if self.feed.options != self.learner.options:
            self._start_again()
        self.learner.behind = status.stalled
        self._before_learning(self.learner)
        for each in deliveries:
            self._learn(each)
        if at_end := self.source.at_end():
            target = self.learner.target  # has a warm-up of its own
            warming = not self.learner.ready or (target and target.early)
            if self._finite and warming and (ended or self.learner.records >= _LEAST_WARM_UP):
                self.learner.finish()
                self._unseen = self._unsaved = True
            if delivery is None:  # a source that has ended may return at once
                time.sleep(max(0.0, began + READ_SECONDS / 2 - time.monotonic()))
        return at_end

    def _start_again(self) -> None:
        """With the key and time that the feed has shown. Records before its points were strays."""
        old, self.learner = self.learner, Learner(self.feed.options)
        self.learner.paused, self.learner.seen, self._unseen = old.paused, old.seen, True
        self.learner.count_rejected(Counter(old.rejected) + Counter({WRONG_FORMAT: old.records}))

    def _do_what_is_due(self) -> None:
        if self._journal_needs_checkpoint():
            self._unsaved, self._checkpoint_due = True, -math.inf
        while self._changes:
            self._changes[0][0](self.learner)
            self._unseen = self._unsaved = True
            self._changes.pop(0)[1].set_result(None)
        with self._waiting_lock:
            due = [pair for pair in self._waiting if pair[0].done()]
        if due or (self._unsaved and time.monotonic() >= self._checkpoint_due):
            saved = self._checkpoint()
            with self._waiting_lock:
                for pair in due:
                    self._waiting.remove(pair)
                    pair[1].set_result(saved)
        elif (
            time.monotonic() - self.view.taken >= VIEW_SECONDS
            or self.learner.ready != self.view.snapshot.ready
        ):
            self._refresh()

    def _journal_needs_checkpoint(self) -> bool:
        working = self.state is not None and not self.state.problem  # else one is due anyway
        return working and isinstance(self.source, HttpSource) and self.source.needs_checkpoint()

    def _checkpoint_the_start(self) -> None:
        """Give the first checkpoint of posted records an older one to go back to."""
        state = self.state
        if state and not (state.newest or state.problem) and isinstance(self.source, HttpSource):
            self._unsaved = True
            if self._checkpoint():
                self._checkpoint_due = -math.inf

    def _learn(self, delivery: Delivery) -> None:
        self._checkpoint_the_start()
        self._unsaved, self._unseen = True, self._unseen or self.feed.assembles
        if delivery.leaving:
            self.learner.forget_fields(delivery.leaving)
        if delivery.table.size:
            self._unseen = True
            try:
                with self._shedding(delivery.table.size):
                    scores = self.learner.update(delivery.table, self._timer)
            except InputError as error:
                if not isinstance(self.source, HttpSource):
                    raise
                log.error("%s; the warm-up starts again", error)
                self.source.refused(error)
            else:
                self._feed_log.rejected(scores.rejected, delivery.origin)
                self._on_scores(delivery, scores)
        self._position = dict(delivery.position)

    def _shedding(self, rows: int) -> AbstractContextManager[None]:
        if self._shedder is None:
            return nullcontext()
        backlog = sum(self.source.status().backlog.values())
        return self._shedder.deciding(self.learner, rows, backlog)

    def _refresh(self) -> None:
        if self._unseen:
            with self._timer("snapshot"):
                self.view, self._unseen = self._view(), False
            self._publish_view()

    def _view(self) -> View:
        return View(Snapshot.of(self.learner), feed=self.feed)

    def _publish_view(self) -> None:
        if self._identity is not None:  # restored state may yet prove to be another source's
            self._feed_log.described(self.view.description)
            self._on_view(self.view)

    def _checkpoint(self) -> bool:
        self._refresh()
        if not self._unsaved or self._identity is None:
            return True
        wait = self._checkpoint_every
        self._before_checkpoint()
        if self.state:
            with self._timer("checkpoint"):
                if not self.state.save(self.learner, self._bookmark(self._identity)):
                    self._checkpoint_due = time.monotonic() + min(wait, RETRY_SECONDS)
                    return False
            self.source.checkpointed(dict(self._position))
        self.history.add(self.learner, self.view.id, self.state.newest if self.state else None)
        self._unsaved, self._checkpoint_due = False, time.monotonic() + wait
        return True

    def _bookmark(self, identity: dict[str, str]) -> Bookmark:
        parts = {name: part.export() for name, part in self._parts.items()}
        parts |= {"join": self.feed.export()} if self.feed.assembles else {}
        position = self._position
        if isinstance(self.source, FileSource):  # it may have been rotated since the last delivery
            identity, position = self.source.identity(), self.source.position
        where, recipe = [*self.feed.options.where], self.feed.recipe
        return Bookmark(identity, position, self.view.id, where, None, parts, recipe)
