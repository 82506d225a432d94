"""`serve --replica-of`: answers queries from published snapshots, and learns nothing."""

import logging
import time
from collections.abc import Callable

from anydensity._api.base import InputError
from anydensity._api.model import Snapshot, modelfile
from streamer._assembly.feed import Feed
from streamer._config.settings import Settings
from streamer._engine.loop import READ_SECONDS, Engine
from streamer._engine.view import View
from streamer._kafka.address import Address
from streamer._kafka.chunks import Published
from streamer._kafka.follower import Follower
from streamer._sources.base import Position, Status

log = logging.getLogger(__name__)


class SnapshotSource:
    """A source of no records. Each read brings `view` up to date."""

    def __init__(self, address: Address) -> None:
        self.view: View | None = None
        self.publisher = ""  # the process that made `view`
        self._address, self._follower = address, Follower(address)
        self._tried: Published | None = None
        self._fault: str | None = None

    def read(self, timeout: float) -> None:
        newest = self._follower.newest
        if newest is None or newest == self._tried:
            time.sleep(timeout)
            return
        self._tried = newest
        try:
            learner, _ = modelfile.loads(newest.data, newest.segments.__getitem__)
        except InputError as error:
            fault = f"cannot load the newest snapshot of {self._address}: {error}"
            if fault != self._fault:
                log.error("%s", fault)
            self._fault = fault
        else:
            if self.view is None:
                log.info("serving the snapshots of %s", self._address)
            self.publisher = newest.publisher
            self.view, self._fault = View(Snapshot(learner), newest.snapshot_id), None

    def identity(self) -> dict[str, str]:
        return {"replica of": str(self._address)}

    def seek(self, position: Position) -> None:
        """The topic holds all of a replica's state."""

    def at_end(self) -> bool:
        return False

    def checkpointed(self, position: Position) -> None:
        """Nothing is checkpointed."""

    def status(self) -> Status:
        return Status(self._follower.problem or self._fault)

    def close(self) -> None:
        self._follower.close()


class Replica(Engine):
    """An engine whose views come from another one."""

    def __init__(self, source: SnapshotSource, on_snapshot: Callable[[View, str], None]) -> None:
        super().__init__(source, Feed(Settings()), finite=False)
        self._snapshots, self._on_snapshot = source, on_snapshot

    def _step(self) -> bool:
        self._snapshots.read(READ_SECONDS)
        if (view := self._snapshots.view) and view is not self.view:
            self._on_snapshot(view, self._snapshots.publisher)
            self.view = view
        return False
