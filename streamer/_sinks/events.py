"""The events of incidents, as `--incidents` gives them."""

from typing import Any

import msgspec

from anydensity._api.model import Event

Body = dict[str, Any]


def body_of(event: Event, origin: str, in_file: bool) -> Body:
    """`origin` is that of the event's row, which other keys' silence and expiry may share."""
    suffix = f"/{event.reason or 'silent'}/{event.incident}" if event.surprise is None else ""
    body = {"event": event.event, "incident": event.incident, "id": origin + suffix}
    body |= event.as_dict()
    if in_file:
        body["row"] = int(origin.removeprefix("row/"))
    else:
        del body["row"]
    return body


def lines_of(bodies: list[Body]) -> bytes:
    return msgspec.json.Encoder().encode_lines(bodies)
