"""Puts the daemon together, and takes it apart in the right order."""

import logging
import signal
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from anydensity._api.base import InputError
from streamer._assembly.feed import Feed
from streamer._config.settings import Endpoint, Settings, token
from streamer._engine.checkpoint import StateFolder
from streamer._engine.loop import Engine, UnsavedError
from streamer._engine.replica import Replica, SnapshotSource
from streamer._engine.saved import open_model
from streamer._engine.view import View
from streamer._http import server
from streamer._http.app import create_app
from streamer._http.service import Service
from streamer._kafka.address import Address
from streamer._results import Results
from streamer._sinks.distribution import Distribution
from streamer._sinks.metrics import Metrics
from streamer._sinks.outputs import Outputs, flag, incidents_file, topics_of
from streamer._sinks.paging import KeyMetrics
from streamer._sources.base import Source
from streamer._sources.file import FileSource
from streamer._sources.http import HttpSource
from streamer._sources.kafka.source import KafkaSource
from streamer._sources.prometheus.api import is_prometheus
from streamer._sources.prometheus.source import PrometheusSource

_NOT_FOR_REPLICAS = (
    "source",
    "state",
    "model",
    "save",
    "publish",
    "alerts",
    "incidents",
    "dead_letters",
    "until_end",
)

log = logging.getLogger(__name__)


def run(
    settings: Settings, source: Source | None = None, kind: Callable[..., Engine] = Engine
) -> None:
    """Serve and learn until SIGTERM or SIGINT, or the source's end if that was asked for.

    `source` takes the place of the one that the settings name, and `kind` makes the engine.
    """
    with ExitStack() as stack:
        settings, saved = open_model(settings) if settings.model else (settings, None)
        topics = topics_of(settings)
        tls = server.tls(settings.tls_cert, settings.tls_key)
        listener, access = server.bind(settings.listen, token(), settings.no_token)
        stack.enter_context(listener)
        source = stack.enter_context(closing(source or _open_source(settings, topics)))
        outputs = Outputs(topics, stack, incidents_file(settings))
        service = _assemble(settings, source, outputs, stack, partial(kind, saved=saved))
        engine, inbox = service.engine, source if isinstance(source, HttpSource) else None

        def stop() -> None:
            service.stopping = True
            # Senders may be waiting, so the engine runs to the end of the queue.
            (inbox.seal if inbox else engine.stop)()

        stack.enter_context(_on_signals(stop))
        engine.connect()  # state from another source is refused before it answers a query
        stack.enter_context(server.serving(create_app(service, access), listener, tls))
        if inbox:
            stack.callback(inbox.close)  # after a failure, senders are told before HTTP stops
        scheme = "https" if tls else "http"
        log.info("listening on %s://%s", scheme, Endpoint(*listener.getsockname()[:2]))
        try:
            engine.run(until_end=settings.until_end or inbox is not None)
        except UnsavedError:
            if settings.save:  # it may be on a disk that has room
                engine.save(settings.save)
            raise
        if settings.save:
            engine.save(settings.save)
        service.outputs.finish(bool(settings.state), lambda: service.stopping, engine.watchdog.beat)
        warming = "" if engine.view.snapshot.ready else ", still warming up"
        log.info("stopped after %d records%s", engine.view.snapshot.records, warming)
        if settings.until_end and isinstance(source, KafkaSource) and not service.stopping:
            source.require_all_read()


def _open_source(settings: Settings, topics: dict[str, Address]) -> Source:
    if settings.replica_of:
        _refuse(settings, _NOT_FOR_REPLICAS, "does not go with --replica-of, which learns nothing")
        return SnapshotSource(topics["replica_of"])
    if "source" in topics:
        return KafkaSource.of(settings, topics["source"])
    _refuse(settings, ["dead_letters"], "needs a Kafka topic as the SOURCE")
    if is_prometheus(settings.source):
        return PrometheusSource(settings, str(settings.source))
    if settings.source is not None:
        return FileSource(settings.source, settings=settings, follow=not settings.until_end)
    if settings.format not in ("auto", "json"):
        raise InputError(f"--format {settings.format} needs a SOURCE, and records come over HTTP")
    if settings.time_assumed:
        replace(settings.options, time=None)  # raises, and names the setting that needs a time
    _refuse(settings, ["until_end", "join", "window"], "needs a SOURCE, and records come over HTTP")
    return HttpSource(Path(settings.state, "journal") if settings.state else None)


def _refuse(settings: Settings, names: Iterable[str], cause: str) -> None:
    for name in names:
        if getattr(settings, name):
            raise InputError(f"{flag(name)} {cause}")


def _assemble(
    settings: Settings,
    source: Source,
    outputs: Outputs,
    stack: ExitStack,
    kind: Callable[..., Engine],
) -> Service:
    metrics, state = Metrics(), _open_state(settings, stack)
    results = Results(settings, source, outputs, state.path if state else None)
    stack.enter_context(closing(results))

    def on_view(view: View) -> None:
        metrics.counters.add(view)
        outputs.publish(view)
        results.activity.add_view(view)

    def may_read() -> bool:
        return outputs.make_room() or service.stopping  # a stop has only the queued posts to read

    engine: Engine
    if isinstance(source, SnapshotSource):
        engine = Replica(source, metrics.counters.add)
    else:
        engine = kind(
            source,
            Feed.of(settings, source),
            parts=results.parts,
            finite=isinstance(source, FileSource),
            shed=settings.shed,
            state=state,
            checkpoint_every=settings.checkpoint_every,
            on_scores=lambda delivery, scores: results.add(delivery, scores, engine),
            on_view=on_view,
            on_connect=results.open,
            on_start=lambda: results.resume(engine),
            may_read=may_read,
            on_read=results.incidents.catch_up,
            before_learning=results.prepare,
            before_checkpoint=lambda: results.save(engine.learner),
            timer=metrics.timer,
        )
    alerts, incidents = results.alerts, results.incidents
    metrics.watch(engine, outputs, alerts, incidents)
    metrics.registry.register(Distribution(lambda: engine.view))
    metrics.registry.register(KeyMetrics(lambda: engine.view, incidents.log, settings.max_series))
    parts = alerts, incidents, results.maintenance, results.activity
    service: Service = Service(engine, metrics, outputs, *parts)
    return service


def _open_state(settings: Settings, stack: ExitStack) -> StateFolder | None:
    if not settings.state:
        return None
    reset = settings.on_mismatch == "reset"
    return stack.enter_context(closing(StateFolder(Path(settings.state), reset_on_mismatch=reset)))


@contextmanager
def _on_signals(stop: Callable[[], None]) -> Iterator[None]:
    """A repeated signal changes nothing: wrappers such as make and timeout pass on a second."""
    numbers = (signal.SIGTERM, signal.SIGINT)
    before = {number: signal.signal(number, lambda *_: stop()) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
