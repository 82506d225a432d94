"""`replay --report` and `--labels`."""

from anydensity._api.model import Learner, Scores, write_atomically
from streamer._assembly.feed import Feed
from streamer._cli.events import Origin, body_at
from streamer._cli.tally import Tally
from streamer._config.settings import Settings
from streamer._files.reading import label
from streamer._reports.backtest.labels import Label, LabelFile
from streamer._reports.backtest.recording import Recording
from streamer._reports.backtest.report import Report
from streamer._reports.backtest.settings import settings_of
from streamer._sources.prometheus.api import is_prometheus


class Backtest:
    """Making it reads the `labels`. They are held against the feed's key and time after warm-up."""

    def __init__(
        self, settings: Settings, source: str, report: str | None, labels: str | None
    ) -> None:
        self._settings, self._source, self._report = settings, source, report
        self._file = None if labels is None else LabelFile(labels, settings.options.timezone)
        self._labels: list[Label] | None = None
        self._recording = Recording(plots=report is not None)

    def prepare(self, learner: Learner) -> None:
        learner.tracing = True

    def add(self, scores: Scores, origin: Origin, learner: Learner) -> None:
        if learner.ready:
            self._fit_labels(learner)
        self._recording.add(scores, [body_at(it, origin) for it in scores.events], learner)

    def finish(self, learner: Learner, feed: Feed, tally: Tally) -> dict[str, str]:
        """Write the report. Returns what the labels add to the summary."""
        self._fit_labels(learner)
        self._recording.finish()
        report = Report(self._recording, self._labels)
        if self._report is not None:
            settings = settings_of(self._settings, feed, is_prometheus(self._source))
            settings |= {"--labels": self._file.name} if self._file else {}
            counts = tally.lines() | {"fields": f"{len(learner.schema.names):,}"}
            warning = self._file.warning if self._file else None
            html = report.html(label(self._source), counts, settings, warning)
            try:
                write_atomically(self._report, html)
            except OSError as error:
                raise OSError(f"cannot write to {self._report}: {error.strerror}") from None
        return report.summary()

    def close(self) -> None:
        self._recording.close()

    def _fit_labels(self, learner: Learner) -> None:
        if self._file and self._labels is None:
            self._labels = self._file.labels(learner.options)
