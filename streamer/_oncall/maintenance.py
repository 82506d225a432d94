"""Windows, by the wall clock, in which keys open no incident and learn nothing."""

import logging
import time
from collections.abc import Callable
from typing import Any

import msgspec

from anydensity._api.model import Learner

log = logging.getLogger(__name__)


class Maintenance:
    """`ends` has each window's, by its key or None for all. It is replaced whole, for readers."""

    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self.ends: dict[str | None, float] = {}
        self._clock = clock

    def covers(self, key: str) -> bool:
        return None in self.ends or key in self.ends

    def begin(self, key: str | None, seconds: float) -> None:
        self.ends = self.ends | {key: self._clock() + seconds}

    def end(self, key: str | None) -> None:
        self.ends = {other: end for other, end in self.ends.items() if other != key}

    def apply(self, learner: Learner) -> None:
        """End the windows whose time is up, and tell the learner of the rest."""
        now = self._clock()
        for key in [key for key, end in self.ends.items() if end <= now]:
            log.info("the maintenance of %s has ended", "all keys" if key is None else repr(key))
            self.end(key)
        learner.muted = None if None in self.ends else frozenset(map(str, self.ends))

    def export(self) -> Any:
        return [*map(list, self.ends.items())]

    def restore(self, state: Any) -> None:
        self.ends = dict(msgspec.convert(state, list[tuple[str | None, float]]))
