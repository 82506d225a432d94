"""Settings: flags override `ANYDENSITY_*` variables, which override the TOML file."""

import difflib
import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import msgspec

from anydensity._api.base import (
    InputError,
    Options,
    TimeNeededError,
    declared,
    option,
    seconds,
    split_names,
)

PREFIX = "ANYDENSITY_"


class Endpoint:
    """Where to listen, written as `HOST:PORT` or `[IPV6]:PORT`."""

    def __init__(self, host: str, port: int) -> None:
        self.host, self.port = host, port

    @classmethod
    def parse(cls, value: object) -> "Endpoint":
        match = re.fullmatch(r"(?:\[([\w:.%]+)\]|([\w.-]+)):(\d{1,5})", str(value))
        if not match or int(match[3]) > 65535:
            raise ValueError("expected HOST:PORT, such as 127.0.0.1:8750")
        return cls(match[1] or match[2], int(match[3]))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def _places(value: object) -> tuple[str, ...]:
    places = msgspec.convert(value, tuple[str, ...])
    if not all(re.fullmatch(r"[\w.-]+/[0-9]{1,10}/[0-9]{1,19}", place) for place in places):
        raise ValueError("expected TOPIC/PARTITION/OFFSET, such as metrics/0/1200")
    return places


def _count(value: object) -> int:
    if not str(value).isdecimal():
        raise ValueError("expected a whole number from 0 up")
    return int(str(value))


def _width(value: object) -> float:
    return 0.0 if str(value).lower() in ("none", "0", "0s") else seconds(value)


def _group(value: object) -> str:
    if not isinstance(value, str) or not 0 < len(value) <= 255:
        raise ValueError("expected a name of 1 to 255 characters")
    return value


# A format is the module of that name in `_formats`, which has a function `decoder(settings)`.
Format = Literal["auto", "json", "influx", "otlp", "avro"]
_LOOPBACK = Endpoint("127.0.0.1", 8750)
_TOPIC = "kafka://…"


@dataclass(frozen=True, kw_only=True)
class Serving:
    listen: Endpoint = option(
        _LOOPBACK, "Where to serve HTTP (default {default}).", "HOST:PORT", parse=Endpoint.parse
    )
    no_token: bool = option(False, "Listen beyond loopback without a bearer token.")
    tls_cert: str | None = option(None, "Serve HTTPS with this certificate chain.", "FILE")
    tls_key: str | None = option(None, "Its private key, unless that file holds it.", "FILE")
    log_format: Literal["text", "json"] = option(
        "text", "The form of log lines (default {default})."
    )
    state: str | None = option(None, "Keep checkpoints here, and resume from them.", "DIR")
    checkpoint_every: float = option(
        10.0, "Time between checkpoints (default {default:g}s).", "TIME", parse=seconds
    )
    on_mismatch: Literal["refuse", "reset"] = option(
        "refuse", "With state from other settings: exit, or archive it."
    )
    publish: str | None = option(None, "Publish snapshots to this compacted topic.", _TOPIC)
    alerts: str | None = option(None, "Send alerts to this topic.", _TOPIC)
    incidents: str | None = option(
        None, "Append incident events to this file, or send them to this topic.", f"FILE|{_TOPIC}"
    )
    max_series: int = option(
        3000, "Keys' fields to give in the metrics (default {default}).", "N", parse=_count
    )
    model: str | None = option(None, "Start from this saved model, if there is no state.", "MODEL")
    save: str | None = option(None, "Write the model to this file at exit.", "MODEL")


@dataclass(frozen=True, kw_only=True)
class Assembly:
    format: Format = option("auto", "Of messages or lines: {choices} (default {default}).", "NAME")
    join: float | None = option(
        None,
        "Merge each key's records within such a window, or none. Metrics show their own.",
        "TIME",
        parse=_width,
    )
    window: float | None = option(
        None, "Summarise each key's events in windows of this length.", "TIME", parse=seconds
    )


@dataclass(frozen=True, kw_only=True)
class Prometheus:
    queries: dict[str, str] = option({}, "The PromQL of each field.", flag=False)
    preset: Literal["node", None] = option(None, "Query node_exporter's metrics, beside [queries].")
    step: float = option(
        30.0, "Time between records from Prometheus (default {default:g}s).", "TIME", parse=seconds
    )
    backfill: float = option(
        14 * 86400.0, "History to learn first from Prometheus (default 14d).", "TIME", parse=_width
    )
    prometheus_delay: float = option(
        35.0, "How long to wait for late samples (default {default:g}s).", "TIME", parse=seconds
    )
    prometheus_user: str | None = option(None, "With ANYDENSITY_PROMETHEUS_PASSWORD.", "NAME")
    prometheus_ca: str | None = option(None, "Trust this authority, not the system's.", "FILE")
    prometheus_cert: str | None = option(None, "The client's certificate.", "FILE")
    prometheus_key: str | None = option(None, "Its private key, unless that file holds it.", "FILE")


@dataclass(frozen=True, kw_only=True)
class Reading:
    source: str | None = option(None, "The feed, which a command takes as SOURCE.", flag=False)
    schema_registry: str | None = option(None, "Where the schemas of Avro messages are.", "URL")
    schema_registry_user: str | None = option(
        None, "With ANYDENSITY_SCHEMA_REGISTRY_PASSWORD.", "NAME"
    )
    schema_registry_ca: str | None = option(None, "Trust this authority for the registry.", "FILE")
    alert_backlog: bool = option(
        False, "Send alerts and incidents of what the source held at the first start too."
    )
    dead_letters: str | None = option(None, "Copy rejected messages to this topic.", _TOPIC)
    replica_of: str | None = option(
        None, "Serve the snapshots published here, and learn nothing.", _TOPIC
    )
    start: Literal["earliest", "latest"] = option(
        "earliest", "Where to start a topic without state (default {default})."
    )
    kafka_group: str = option(
        "anydensity", "Show offsets to lag tools here (default {default}).", "NAME", parse=_group
    )
    skip_batch: tuple[str, ...] = option(
        (),
        "Give up the damaged batch that has paused a partition here; repeatable.",
        "TOPIC/PARTITION/OFFSET",
        parse=_places,
    )
    until_end: bool = option(False, "Exit once what the source holds has been learned.")
    shed: bool = option(False, "While behind the source, learn one record in eight; score all.")


@dataclass(frozen=True, kw_only=True)
class Kafka:
    kafka_tls: bool = option(False, "Reach Kafka over TLS.")
    kafka_ca: str | None = option(
        None, "Trust this authority, not the system's. Implies --kafka-tls.", "FILE"
    )
    kafka_cert: str | None = option(None, "The client's certificate. Implies --kafka-tls.", "FILE")
    kafka_key: str | None = option(None, "Its private key, unless that file holds it.", "FILE")
    kafka_sasl: Literal["plain", "scram-sha-256", "scram-sha-512", None] = option(
        None, "Log in with {choices}.", "NAME"
    )
    kafka_user: str | None = option(None, "The SASL user, with ANYDENSITY_KAFKA_PASSWORD.", "NAME")


@dataclass(frozen=True, kw_only=True)
class Settings(Serving, Assembly, Reading, Kafka, Prometheus):
    """Every setting. One file can serve all commands; each reads the settings that it has."""

    options: Options = field(default_factory=Options)  # the part that the learner takes
    switched_off: frozenset[str] = frozenset()  # "key" and "time", where they were given as none
    time_assumed: bool = False  # another option needs a time, which the feed must then bring


_LEARNING = declared(Options)
_DECLARED = _LEARNING | declared(Settings)


def load(flags: Mapping[str, object], environ: Mapping[str, str] = os.environ) -> Settings:
    """Merge the three layers. A flag of None was not given; `config` names the TOML file."""
    values: dict[str, Any] = {}
    if config := flags.get("config") or environ.get(PREFIX + "CONFIG"):
        for name, value in _read_toml(Path(str(config))).items():
            values[name] = _convert(name, value, f"{name} in {config}")
    for name, setting in _DECLARED.items():
        variable = PREFIX + name.upper()
        if flags.get(name) is not None:
            values[name] = _convert(name, flags[name], "--" + name.replace("_", "-"))
        elif environ.get(variable) and get_origin(setting.type) is not dict:
            values[name] = _convert(name, environ[variable], variable)
    given = {name: values.pop(name) for name in _LEARNING if name in values}
    off = frozenset(it for it in ("key", "time") if given.get(it) in ("none", ("none",)))
    given = {name: value for name, value in given.items() if name not in off}
    try:
        options = Options.of(given)
    except TimeNeededError:
        if "join" not in flags or "time" in off:  # the command assembles no records
            raise
        options, values["time_assumed"] = Options.of(given | {"time": "timestamp"}), True
    if options.where:
        from anydensity._api.data import conditions  # loads NumPy, which `--help` can do without

        conditions(options.where)
    return Settings(options=options, switched_off=off, **values)


def choices(kind: Any) -> list[str]:
    """The words that a `Literal` allows; none for any other type."""
    return [word for word in get_args(kind) if word] if get_origin(kind) is Literal else []


def secret(name: str, environ: Mapping[str, str] = os.environ) -> str | None:
    """From a variable or a file. It is kept out of `Settings`, so nothing can log or store it."""
    value, path = environ.get(PREFIX + name), environ.get(f"{PREFIX}{name}_FILE")
    if value and path:
        raise InputError(f"both {PREFIX}{name} and {PREFIX}{name}_FILE are set; choose one")
    return _read_text(Path(path)).rstrip("\r\n") if path else value or None


def token(environ: Mapping[str, str] = os.environ, name: str = "TOKEN") -> str | None:
    """A bearer token, by default from `ANYDENSITY_TOKEN` or `ANYDENSITY_TOKEN_FILE`."""
    if (value := secret(name, environ)) is None:
        return None
    if not re.fullmatch(r"[!-~]+", value := value.strip()):
        where = environ.get(f"{PREFIX}{name}_FILE") or PREFIX + name
        raise InputError(f"the token in {where} must be one word of printable ASCII")
    return value


def _read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text") from None


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(_read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    for name in table:
        if name not in _DECLARED:
            close = difflib.get_close_matches(name, _DECLARED, n=1)
            hint = f"; did you mean {close[0]!r}?" if close else ""
            raise InputError(f"unknown setting {name!r} in {path}{hint}")
    return table


def _convert(name: str, value: object, where: str) -> Any:
    kind, parse = _DECLARED[name].type, _DECLARED[name].parse
    if get_origin(kind) is tuple and isinstance(value, str):
        parts = [value] if name == "where" else split_names(value)  # a value may hold a comma
        value = [part.strip() for part in parts if part.strip()]
    if words := choices(kind):
        if str(value).lower() not in words:
            raise InputError(f"{where} is {value!r}: expected {' or '.join(words)}")
        return str(value).lower()
    try:
        return parse(value) if parse else msgspec.convert(value, kind, strict=False)
    except ValueError as error:
        cause = str(error)
        raise InputError(f"{where} is {value!r}: {cause[0].lower()}{cause[1:]}") from None
