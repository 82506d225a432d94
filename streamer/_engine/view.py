"""What every thread but the engine's sees of the model."""

import secrets
import time
from functools import cached_property
from typing import Any

import msgspec

from anydensity._api.model import Snapshot, modelfile
from streamer._assembly.feed import Feed


class View:
    """A snapshot under an id of its own. It never changes; the engine swaps in a new one."""

    def __init__(self, snapshot: Snapshot, id: str | None = None, feed: Feed | None = None):
        self.snapshot = snapshot
        self.taken = time.monotonic()
        # The random part keeps ids apart across crashes, lost state and a clock set back.
        self.id = id or f"{time.time_ns() // 10**6}-{secrets.token_hex(6)}"
        self.description: dict[str, Any] = {"snapshot_id": self.id, **snapshot.describe()}
        self.extra: dict[str, Any] = {"snapshot_id": self.id}  # for its model file
        if feed:
            self.description |= feed.describe(self.description["ignored"])
            self.extra["feed"] = msgspec.to_builtins(feed.recipe)

    @cached_property
    def model_file(self) -> bytes:
        """The snapshot as a model file, made once."""
        return modelfile.dumps(self.snapshot.learner, self.extra)
