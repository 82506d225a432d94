"""The topics and the file that the daemon writes to."""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

from anydensity._api.base import InputError
from streamer._config.settings import Settings
from streamer._engine.view import View
from streamer._files.outbox import Destination, Outbox
from streamer._kafka import address
from streamer._kafka.address import Address
from streamer._kafka.publisher import Publisher
from streamer._kafka.security import security_of
from streamer._kafka.writer import TopicWriter
from streamer._sinks.eventfile import EventFile
from streamer._sources.prometheus.api import is_prometheus

_CONTENTS = {"alerts": "alerts", "incidents": "incident events", "dead_letters": "dead letters"}
_WRITTEN = ("publish", *_CONTENTS)
STOP_SECONDS = 5.0

log = logging.getLogger(__name__)


def topics_of(settings: Settings) -> dict[str, Address]:
    """The Kafka addresses, by setting. Refuses a topic that has two uses."""
    urls = {name: getattr(settings, name) for name in ("replica_of", *_WRITTEN)}
    if incidents_file(settings):
        del urls["incidents"]
    if "://" in (settings.source or "") and not is_prometheus(settings.source):
        urls = {"source": settings.source} | urls
    security = security_of(settings) if any(urls.values()) else {}
    topics = {name: address.parse(url, security) for name, url in urls.items() if url}
    users: dict[tuple[str, str], str] = {}
    for name, place in topics.items():
        for topic in place.topics if name == "source" else [place.only_topic()]:
            for server in place.servers:
                if (other := users.setdefault((server, topic), name)) != name:
                    use = "is being read" if other == "source" else f"{flag(other)} names too"
                    raise InputError(f"{flag(name)} names {topic}, which {use}")
    return topics


def incidents_file(settings: Settings) -> str | None:
    """`--incidents`, unless it is an address."""
    return None if "://" in (settings.incidents or "") else settings.incidents


def flag(setting: str) -> str:
    return "SOURCE" if setting == "source" else "--" + setting.replace("_", "-")


class Outputs:
    """`stack` closes them. `outboxes` are named by their setting. `file` takes the incidents."""

    def __init__(
        self, topics: dict[str, Address], stack: ExitStack, file: str | None = None
    ) -> None:
        self.publisher: Publisher | None = None
        self.outboxes: dict[str, Outbox] = {}
        destinations: dict[str, Destination] = {"incidents": EventFile(file)} if file else {}
        for name, place in topics.items():
            if name == "publish":
                self.publisher = stack.enter_context(closing(Publisher(place)))
            elif name in _WRITTEN:
                destinations[name] = TopicWriter(place)
        for name, destination in destinations.items():
            outbox = Outbox(destination, _CONTENTS[name])
            self.outboxes[name] = stack.enter_context(closing(outbox))

    def publish(self, view: View) -> None:
        if self.publisher and view.snapshot.ready:
            self.publisher.offer_snapshot(view.id, view.snapshot)

    def open(self, folder: Path) -> None:
        """Let messages wait on disk, and send those that already do."""
        for name, outbox in self.outboxes.items():
            outbox.open(folder / name)

    def make_room(self) -> bool:
        """Whether every outbox can take the messages of another read."""
        rooms = [outbox.make_room() for outbox in self.outboxes.values()]
        return all(rooms)

    def finish(self, saved: bool, stopping: Callable[[], bool], beat: Callable[[], None]) -> None:
        """Deliver what the outputs will take. `saved` says that the next start would send the rest.

        Then a stop is held up for `STOP_SECONDS` at most. Otherwise, raises if any are left.
        """
        deadline, lost = time.monotonic() + STOP_SECONDS, []

        def give_up() -> bool:
            beat()  # a long backlog is no stall
            return saved and stopping() and time.monotonic() > deadline

        for outbox in self.outboxes.values():
            outbox.flush(give_up)
            if outbox.waiting and saved:
                log.warning("%d %s wait for the next start", outbox.waiting, outbox.contents)
            elif outbox.waiting:
                lost.append(f"{outbox.waiting} {outbox.contents} are lost: {outbox.problem}")
        if lost:
            raise OSError("; ".join(lost))
