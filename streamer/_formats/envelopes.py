"""The wrappers that Telegraf and Kafka Connect put around JSON records."""

import base64
from typing import Any

from streamer._formats import logical
from streamer._formats.columns import Point
from streamer._formats.messages import WRONG_FORMAT
from streamer._formats.points import TIME, PointRow, Rejected

ENVELOPE_KEYS = frozenset({"fields", "metrics", "payload", "resourceMetrics"})
"""An object with none of these keys is a plain record."""

_TELEGRAF = {"name", "fields", "tags", "timestamp"}


def unwrap(value: Any) -> list[object]:
    """The records in a JSON value. Anything that is not exactly a wrapper is left as it is."""
    if type(value) is not dict or ENVELOPE_KEYS.isdisjoint(value):
        return [value]
    if value.keys() == {"schema", "payload"} and isinstance(value["schema"], dict | None):
        if value["payload"] is None:
            return [Rejected("tombstone")]
        try:
            value = _converted(value["payload"], value["schema"])
        except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError):
            return [Rejected("bad_envelope")]
        if type(value) is list:
            return value or [Rejected("empty")]
        if type(value) is not dict:
            return [value]
    if type(value.get("resourceMetrics")) is list:
        return [Rejected(WRONG_FORMAT)]
    batch = value.get("metrics") if len(value) == 1 else None
    if type(batch) is list and (not batch or any(map(_is_metric, batch))):
        records = [_point(it) if _is_metric(it) else Rejected("bad_envelope") for it in batch]
        return records or [Rejected("empty")]
    return [_point(value) if _is_metric(value) else value]


def _is_metric(value: Any) -> bool:
    return (
        type(value) is dict
        and type(value.get("name")) is str
        and type(value.get("fields")) is dict
        and isinstance(value.get("tags"), dict | None)
        and value.keys() <= _TELEGRAF
    )


def _point(value: Any) -> object:
    tags, fields, time = value.get("tags") or {}, value["fields"], value.get("timestamp")
    if {dict, list} & {*map(type, (time, *tags.values(), *fields.values()))}:  # not Telegraf's own
        return tags | {f"{value['name']}.{name}": it for name, it in fields.items()} | {TIME: time}
    return PointRow([Point(value["name"], tags, fields, time)])


def _converted(value: Any, schema: Any) -> Any:
    """A value of Connect's, with the types that its schema names as numbers and text."""
    if type(schema) is not dict:
        return value
    kind = schema.get("name")
    if type(value) is int and kind in logical.CONNECT_COUNTS:
        return logical.CONNECT_COUNTS[kind](value)
    if type(value) is str and kind == logical.CONNECT_DECIMAL:
        return _decimal(value, schema["parameters"]["scale"])
    if type(value) is dict and kind == logical.VARIABLE_DECIMAL:
        return _decimal(value["value"], value["scale"])
    if type(value) is list and schema.get("type") == "map":  # pairs, as its keys are not text
        keys, values = schema.get("keys"), schema.get("values")
        return [[_converted(key, keys), _converted(it, values)] for key, it in value]
    if type(value) is list:
        return [_converted(item, schema.get("items")) for item in value]
    if type(value) is dict:
        parts = {part["field"]: part for part in schema.get("fields") or ()}
        other = schema.get("values")
        return {name: _converted(it, parts.get(name, other)) for name, it in value.items()}
    return value


def _decimal(text: str, scale: str | int) -> float | None:
    return logical.decimal(base64.b64decode(text, validate=True), int(scale))
