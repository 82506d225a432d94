"""Takes what the engine scores to everything in the daemon that shows or sends it."""

from collections.abc import Callable
from pathlib import Path

from anydensity._api.model import Learner, Scores
from streamer._config.settings import Settings
from streamer._engine.loop import Engine, Part
from streamer._http.page.trail import RecentActivity
from streamer._oncall.log import IncidentLog
from streamer._oncall.maintenance import Maintenance
from streamer._oncall.store import Store
from streamer._sinks.alerts import Alerts
from streamer._sinks.deadletters import dead_letters
from streamer._sinks.events import body_of
from streamer._sinks.incidents import Incidents, open_in
from streamer._sinks.outputs import Outputs
from streamer._sources.base import Delivery, Source
from streamer._sources.file import FileSource
from streamer._sources.http import HttpSource
from streamer._sources.kafka.source import KafkaSource
from streamer._sources.prometheus.source import PrometheusSource


class Results:
    """Its methods are the engine's hooks. `folder` is the state's."""

    def __init__(
        self, settings: Settings, source: Source, outputs: Outputs, folder: Path | None
    ) -> None:
        self._source, self._outputs, self._folder = source, outputs, folder
        self._is_history, past_history = _history(settings, source)
        self._log = IncidentLog(Store(folder))
        self.activity, self.maintenance = RecentActivity(), Maintenance()
        self.alerts = Alerts(outputs.outboxes.get("alerts"), self._is_history)
        self.incidents = Incidents(outputs.outboxes.get("incidents"), past_history, self._log)

    @property
    def parts(self) -> dict[str, Part]:
        own: dict[str, Part] = {"anomalies": self.alerts, "open_incidents": self.incidents}
        return {**own, "maintenance": self.maintenance, **self._outputs.outboxes}

    def open(self) -> None:
        """Once the state is accepted, or has been archived."""
        if self._folder:
            self._outputs.open(self._folder / "outbox")
        if (path := self._log.store.path) and not path.exists():
            self._log.store.close()
            self._log.use(Store(self._folder))

    def resume(self, engine: Engine) -> None:
        self.incidents.resume()
        if engine.holds_keys:
            self.incidents.keep_only(open_in(engine.learner))

    def prepare(self, learner: Learner) -> None:
        learner.tracing = True
        self.maintenance.apply(learner)

    def add(self, delivery: Delivery, scores: Scores, engine: Engine) -> None:
        source, learner = self._source, engine.learner
        self.alerts.add(scores.alerts, delivery.origin)
        origins = [delivery.origin(event.row) for event in scores.events]
        in_file = [isinstance(source, FileSource)] * len(origins)
        bodies = [*map(body_of, scores.events, origins, in_file)]
        self._log.add(scores, bodies, learner.options, learner.seen - delivery.table.size)
        for body, origin in zip(bodies, origins, strict=True):
            self.incidents.deliver(body, self._is_history(origin))
        self.activity.add_scores(delivery.table, scores, engine.view.snapshot)
        if isinstance(source, HttpSource):
            source.scored(delivery, scores)
        if outbox := self._outputs.outboxes.get("dead_letters"):
            for message in dead_letters(delivery, scores):
                outbox.add(message)

    def save(self, learner: Learner) -> None:
        self._log.save(learner.detector.keys.names)

    def close(self) -> None:
        self._log.store.close()


def _history(
    settings: Settings, source: Source
) -> tuple[Callable[[str], bool], Callable[[], bool]]:
    """Whether an origin is in history that is not to be sent, and whether all of that is read."""
    if isinstance(source, KafkaSource | PrometheusSource) and not settings.alert_backlog:
        return source.is_history, source.past_history
    return lambda origin: False, lambda: True
