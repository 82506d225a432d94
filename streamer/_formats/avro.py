"""Avro in Confluent's framing: a zero byte, a schema's id in four bytes, and one datum."""

import io
import json
import logging
import time
from collections.abc import Sequence
from typing import Any, cast

import fastavro

from anydensity._api.base import InputError
from anydensity._api.data import MAX_DEPTH, Table
from streamer._config import secrets
from streamer._config.settings import Settings
from streamer._formats.avrotypes import for_reading
from streamer._formats.messages import (
    FRAME_BYTES,
    Decoder,
    Postponed,
    decode_each,
    is_framed,
)
from streamer._formats.points import Rejected
from streamer._formats.registry import Reference, Registered, Registry

_MAX_SCHEMAS = 1024
_MAX_REFERENCES = 100
_FETCH_SECONDS = 5.0  # in one call, so that the engine stays responsive

log = logging.getLogger(__name__)


def decoder(settings: Settings) -> Decoder:
    if not settings.schema_registry:
        raise InputError("the avro format needs --schema-registry URL")
    user, login = settings.schema_registry_user, None
    if user:
        login = f"{user}:{secrets.required('SCHEMA_REGISTRY_PASSWORD', '--schema-registry-user')}"
    tls = secrets.tls_context(settings.schema_registry_ca)
    return AvroDecoder(Registry(settings.schema_registry, login, tls))


class AvroDecoder:
    """Each message is read with the schema that it was written with."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._schemas: dict[int, Any] = {}  # parsed, or `Rejected`
        self._absent: set[int] = set()

    def __call__(self, messages: Sequence[bytes | None]) -> tuple[Table, list[int]]:
        deadline = time.monotonic() + _FETCH_SECONDS
        ids = {_schema_id(message) for message in messages if message and is_framed(message)}
        for number in sorted(ids - self._absent - self._schemas.keys()):
            if time.monotonic() > deadline:
                raise Postponed("still fetching schemas from the registry")
            if found := self._registry.by_id(number):
                self._schemas[number] = self._parse(number, found)
            else:
                self._absent.add(number)
        decoded = decode_each(messages, self._records)
        self._absent.clear()  # they may be registered later
        if len(self._schemas) > _MAX_SCHEMAS:
            self._schemas.clear()
        return decoded

    def _records(self, message: bytes) -> list[object]:
        if not is_framed(message):
            return [Rejected("bad_avro")]
        schema: Any = self._schemas.get(_schema_id(message), Rejected("unknown_schema"))
        if isinstance(schema, Rejected):
            return [schema]
        body = io.BytesIO(message[FRAME_BYTES:])
        try:
            datum = _plain(cast(Any, fastavro.schemaless_reader(body, schema))["datum"])
        except Exception:  # damaged data raises a dozen kinds
            return [Rejected("bad_avro")]
        if body.read(1):
            return [Rejected("bad_avro")]
        return datum if isinstance(datum, list) else [datum]

    def _parse(self, number: int, found: Registered) -> Any:
        named: dict[str, Any] = {}
        try:
            # Only a record carries the definitions of the types that it refers to.
            fields = [{"name": "datum", "type": self._resolve(found, named, set())}]
            whole = {"type": "record", "name": "_anydensity", "fields": fields}
            schema = fastavro.parse_schema(whole, named)
            _takes_bytes(schema, named, (), {})
        except Postponed:
            raise
        except Exception as error:
            log.warning("schema %d cannot be used: %.200s", number, error)
            return Rejected("bad_schema")
        return schema

    def _resolve(self, found: Registered, named: dict[str, Any], seen: set[Reference]) -> Any:
        if found.schema_type != "AVRO":
            raise ValueError(f"it is {found.schema_type}, not Avro")
        for reference in found.references or ():
            if reference not in seen:
                seen.add(reference)
                if len(seen) > _MAX_REFERENCES:
                    raise ValueError(f"it has over {_MAX_REFERENCES} references")
                if not (other := self._registry.by_reference(reference)):
                    raise ValueError(f"the registry lacks its reference {reference.subject!r}")
                fastavro.parse_schema(self._resolve(other, named, seen), named)
        return for_reading(json.loads(found.schema))


def _schema_id(message: bytes) -> int:
    return int.from_bytes(message[1:FRAME_BYTES], signed=True)


def _takes_bytes(
    schema: Any, named: dict[str, Any], within: tuple[str, ...], known: dict[str, bool]
) -> bool:
    """Whether a datum fills any bytes. Refuses schemas under which a short message has no bound:
    one that nests in itself overflows the reader's stack, and a list of nothings its memory.
    """
    if isinstance(schema, list):
        for branch in schema:
            _takes_bytes(branch, named, within, known)
        return True
    if isinstance(schema, str):
        return (
            _takes_bytes(named[schema], named, within, known)
            if schema in named
            else schema != "null"
        )
    kind = schema["type"]
    if kind in ("record", "error"):
        if (name := schema["name"]) in within:
            raise ValueError(f"{name!r} contains itself")
        if name not in known:
            inside = (*within, name)
            fills = [_takes_bytes(part["type"], named, inside, known) for part in schema["fields"]]
            known[name] = any(fills)
        return known[name]
    if kind == "array" and not _takes_bytes(schema["items"], named, within, known):
        raise ValueError("it has an array of empty items")
    if kind == "map":
        _takes_bytes(schema["values"], named, within, known)
    return bool(kind != "null" and schema.get("size") != 0)


def _plain(value: Any, depth: int = 0) -> Any:
    """The value with its raw bytes left out."""
    if value is None or isinstance(value, float | int | str) or depth > MAX_DEPTH:
        return value
    if isinstance(value, dict):
        return {name: _plain(item, depth + 1) for name, item in value.items()}
    if isinstance(value, list):
        return [_plain(item, depth + 1) for item in value]
    return None
