"""The events of incidents, as `--incidents` gives them."""

from typing import Any

import msgspec

from anydensity._api.model import Event
from streamer._files.outbox import OutboxMessage

Body = dict[str, Any]


def body_of(event: Event, origin: str, in_file: bool) -> Body:
    """`origin` is that of the event's row, which other keys' silence and expiry may share."""
    suffix = f"/{event.reason or 'silent'}/{event.incident}" if event.surprise is None else ""
    body = {"event": event.event, "incident": event.incident, "id": origin + suffix}
    body |= event.as_dict()
    if in_file:
        body["row"] = int(origin.removeprefix("row/").partition("@")[0])
    else:
        del body["row"]
    return body


def ending_of(events: list[Body], reason: str) -> Body:
    """The end of an incident that no record led to, given its events so far."""
    first, last = events[0], events[-1]
    name = f"{first['id']}/{reason}/{first['incident']}"
    ending = {"event": "resolved", "id": name, "time": None, "surprise": None, "reason": reason}
    return last | ending


def message_of(body: Body) -> OutboxMessage:
    """An event or an alert under its key, which keeps each key's messages in order."""
    return OutboxMessage(msgspec.json.encode(body["key"]).decode(), msgspec.json.encode(body))


def lines_of(bodies: list[Body]) -> bytes:
    return msgspec.json.Encoder().encode_lines(bodies)
