"""What a topic holds now, as a source that ends."""

import time

from anydensity._api.base import InputError
from streamer._sources.base import Delivery, Position
from streamer._sources.kafka.source import KafkaSource

PATIENCE_SECONDS = 60.0  # of an outage, once reading has begun
_TRIES = 2  # to reach a broker at the start, of a few seconds each


class HeldTopic(KafkaSource):
    """It commits no offsets, and no window closes by the clock. A lasting outage is an error."""

    live = False

    def identity(self) -> dict[str, str]:
        for _ in range(_TRIES):
            if identity := super().identity():
                return identity
        raise InputError(self.status().problem or f"cannot reach Kafka at {self._address.brokers}")

    def seek(self, position: Position) -> None:
        super().seek(position)
        self._sound_at = time.monotonic()

    def read(self, timeout: float) -> Delivery | None:
        passed_over = self._passed_over()
        delivery, problem = super().read(timeout), self.status().problem
        if delivery or not problem or self._passed_over() > passed_over:
            self._sound_at = time.monotonic()
        if super().at_end():
            self.require_all_read()
            if self._passed_over():
                why = "that matches --where" if self._settings.options.where else "but tombstones"
                raise InputError(f"{self._address} holds nothing {why}")
        elif time.monotonic() - self._sound_at > PATIENCE_SECONDS:
            raise OSError(problem)
        return delivery

    def at_end(self) -> bool:
        """Not where every message was passed over, for which `read` raises."""
        return super().at_end() and not self._passed_over()

    def checkpointed(self, position: Position) -> None:
        """A daemon that reads the same topic keeps its group's offsets."""

    def _passed_over(self) -> int:
        """Rises while messages are looked through for a first usable record."""
        return sum(self._trial.reached.values()) if self._trial else 0
