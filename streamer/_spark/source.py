"""The daemon's Kafka source, which stops reading when Spark takes over and goes on watching."""

import threading
from dataclasses import replace
from typing import Any

from streamer._kafka.survey import Part, Survey
from streamer._sources.base import Delivery, Position, Status
from streamer._sources.kafka.source import KafkaSource
from streamer._sources.kafka.trial import Trial


class SparkSource(KafkaSource):
    """It still knows the lag, the end, outages and lost offsets. `problem` is Spark's."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.problem: str | None = None
        self._reading, self._wanted, self._woken = True, False, threading.Event()
        self._surveyed: Survey | None = None

    @property
    def offsets(self) -> dict[Part, int]:
        return self._cursor.offsets

    def seek(self, position: Position) -> None:
        super().seek(position)
        self._known = position  # holds the ids of the topics that Spark's checkpoint is for

    def hand_over(self) -> bool:
        """Stop reading, once a record has shown that the settings fit. Spark cannot go back."""
        self._wanted = True
        if self._reading and not self._trial:
            self._reading, self._fault, self._damage.paused = False, None, {}
            self._drop_reader()
        return not self._reading

    def _reads_again(self, trial: Trial) -> bool:
        return self._wanted or super()._reads_again(trial)

    def read(self, timeout: float) -> Delivery | None:
        if self._reading:
            return super().read(timeout)
        if self._woken.wait(timeout):
            self._woken.clear()
        return None

    def wake(self) -> None:
        self._woken.set()

    def recreated(self) -> bool | None:
        """Whether a topic has just been replaced by another; None until Kafka has answered."""
        survey = self._watcher.survey
        if survey is None or survey is self._surveyed:
            return None if survey is None else False
        self._cursor.reconcile(survey)
        self._surveyed, known, self._known = survey, self._known, self._cursor.position()
        return any(known.get(f"{name}/id", it) != it for name, it in survey.topic_ids.items())

    def ends_at(self, offsets: dict[Part, int]) -> bool:
        """Whether it would be `at_end` there."""
        return self._cursor.at_end(offsets, ())

    def advance_to(self, offsets: dict[Part, int]) -> Position:
        """Move forward to where Spark has read, and give the position to checkpoint."""
        self._cursor.advance({it: max(at, self.offsets.get(it, 0)) for it, at in offsets.items()})
        return self._cursor.position()

    def status(self) -> Status:
        status = super().status()
        return replace(status, problem=status.problem or self.problem)
