"""Where `replay` puts the events of incidents."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial

from anydensity._api.model import Event
from streamer._cli.output import Output
from streamer._config.settings import Settings
from streamer._files.outbox import Outbox
from streamer._kafka import address
from streamer._kafka.security import security_of
from streamer._sinks.events import Body, body_of, lines_of, message_of

Origin = Callable[[int], str]


@contextmanager
def event_writer(
    place: str | None, settings: Settings
) -> Iterator[Callable[[list[Event], Origin], bool]]:
    """Yields a function that writes events, and gives False once a pipe's reader has gone."""
    if place is None:
        yield lambda events, origin: True
    elif "://" in place:
        from streamer._sinks.outputs import Outputs  # loads the Kafka client

        with ExitStack() as stack:
            outputs = Outputs({"incidents": address.parse(place, security_of(settings))}, stack)
            finish = partial(outputs.finish, False, lambda: False, lambda: None)
            yield partial(_send, outputs.outboxes["incidents"], finish)
            finish()
    else:
        with closing(Output(place)) as output:
            yield partial(_write, output)
            output.write(b"")  # makes the file, though it has no events


def body_at(event: Event, origin: Origin) -> Body:
    place = origin(event.row)
    return body_of(event, place, in_file=place.startswith("row/"))


def _write(output: Output, events: list[Event], origin: Origin) -> bool:
    if events:
        output.write(lines_of([body_at(it, origin) for it in events]))
    return not output.abandoned


def _send(outbox: Outbox, finish: Callable[[], None], events: list[Event], origin: Origin) -> bool:
    for event in events:
        outbox.add(message_of(body_at(event, origin)))
    if not outbox.make_room():
        finish()
    return True
