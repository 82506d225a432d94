"""The learning options, each declared once. Flags and settings derive from `Options`."""

import math
import re
from collections.abc import Callable, Container
from dataclasses import dataclass, field, fields
from numbers import Integral
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from anydensity._errors import InputError, TimeNeededError

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_PERIODS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 604800}
_RULES = {"direction": ("up", "down"), "transform": ("rate", "change"), "min_change": ()}
_NAME = re.compile(r'(?>\{(?>"(?>[^"\\]|\\.)*+"|[^{}"])*+\}|[^,])++')
MAX_KEYS = 10_000_000


def seconds(value: object) -> float:
    """Read `10`, `500ms`, `10s`, `5m`, `1h` or `1d`."""
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?(ms|s|m|h|d)?", str(value))
    if not match or not float(match[1]):
        raise InputError("expected a time above 0, such as 500ms, 10s, 5m or 1h")
    return float(match[1]) * _UNITS[match[2] or "s"]


def base_name(name: str) -> str:
    """A field's name without its tags: `disk.used` of `disk.used{path=/}`."""
    return name.partition("{")[0] if name.endswith("}") else name


def covers(names: Container[str], name: str) -> bool:
    """Whether a setting's `names` hold a field. One without tags stands for all its series."""
    return name in names or base_name(name) in names


def split_names(text: str) -> list[str]:
    """The names in `a,b{x=1,y=2}`."""
    return [name for part in _NAME.findall(text) if (name := part.strip())]


class Option(NamedTuple):
    """A setting, as `declared` gives it."""

    type: Any
    default: object
    help: str  # `{default}` stands for its default, and `{choices}` for a `Literal`'s words
    metavar: str | None = None  # None for a switch, or for a choice
    binds_state: bool = False  # whether saved state is of no use once it changes
    parse: Callable[[object], Any] | None = None
    flag: bool = True  # whether the command line has a flag for it


def option(default: Any, help: str, metavar: str | None = None, **more: Any) -> Any:
    """Declare a dataclass's field as a setting. The arguments are those of `Option`."""
    metadata = {"option": Option(None, default, help, metavar, **more)}
    if isinstance(default, dict):
        return field(default_factory=default.copy, metadata=metadata)
    return field(default=default, metadata=metadata)


def declared(cls: Any) -> dict[str, Option]:
    """A dataclass's settings, by name."""
    settings = (it for it in fields(cls) if it.metadata)
    return {it.name: it.metadata["option"]._replace(type=it.type) for it in settings}


Names = tuple[str, ...]


class Rate(NamedTuple):
    """A share of the records or a count for each second. The other is 0."""

    share: float
    per_second: float

    @classmethod
    def of(cls, what: str, given: float | str) -> "Rate":
        """Read `0.001` or `10/day`."""
        if not isinstance(given, str):
            if not 0 < given < 1:
                raise InputError(f"the {what} rate must lie between 0 and 1, not {given}")
            return cls(float(given), 0.0)
        count, _, period = given.partition("/")
        length = _PERIODS.get(period.strip().lower())
        if length is None or not 0 < _number(what, count) < math.inf:
            periods = ", ".join(_PERIODS)
            raise InputError(f"the {what} rate is {given!r}: expected N/ one of {periods}")
        return cls(0.0, float(count) / length)


@dataclass(frozen=True)
class Options:
    """What the user has declared. Everything else is inferred."""

    fields: Names = option((), "Model only these fields.", "A,B", binds_state=True)
    ignore: Names = option((), "Leave these fields out.", "A,B", binds_state=True)
    categorical: Names = option((), "Treat these fields as categories.", "A,B", binds_state=True)
    numeric: Names = option((), "Treat these fields as numbers.", "A,B", binds_state=True)
    resolution: dict[str, float] = option({}, "Each field's smallest step.", flag=False)
    # Whoever feeds the learner applies it.
    where: Names = option(
        (), "Learn only the records that match; repeatable.", "FIELD=VALUE", binds_state=True
    )
    key: Names = option(
        (), "Give each value of these fields a density of its own.", "A[,B]", binds_state=True
    )
    time: str | None = option(
        None, "The event time, for daily and weekly cycles.", "FIELD", binds_state=True
    )
    timezone: str = option(
        "UTC", "Zone of the cycles, and of times without one (default {default}).", "ZONE"
    )
    target: str | None = option(
        None, "Predict this field from the others, with data grids.", "FIELD", binds_state=True
    )
    memory: float | None = option(
        None, "With --time: how soon a lasting change becomes normal.", "TIME", parse=seconds
    )
    max_keys: int = option(
        10_000, "Keys to keep; the longest silent give way (default {default}).", "N"
    )
    # State depends on the transforms among them.
    rules: dict[str, dict[str, Any]] = option({}, "Each field's rule.", flag=False)
    alert_rate: float | str = option(
        0.001, "Share of ordinary records to flag (default {default}), or 10/day.", "RATE"
    )
    incident_rate: float | str | None = option(
        None, "Most incidents of a healthy key (default 1/week; without --time, 0.0001).", "RATE"
    )
    seed: int = option(0, "Seed of every random choice (default {default}).", "N")

    @classmethod
    def of(cls, given: dict[str, Any]) -> "Options":
        """From keywords or settings: None is the default, and one name stands for a list."""
        blank, known = cls(), declared(cls)
        values: dict[str, Any] = {}
        for name, value in given.items():
            default = getattr(blank, name)
            if value is None:
                continue
            if name == "where" and isinstance(value, dict):
                value = tuple(f"{field}={wanted}" for field, wanted in value.items())
            elif isinstance(default, tuple):
                value = names_of(value)
            elif name in ("time", "target"):
                value = str(value)
            elif parse := known[name].parse:
                value = parse(value)
            elif name.endswith("_rate") and isinstance(value, str) and "/" not in value:
                value = _number(name.removesuffix("_rate"), value)
            values[name] = dict(value) if isinstance(default, dict) else value
        return cls(**values)

    def __post_init__(self) -> None:
        for first, second in (("fields", "ignore"), ("categorical", "numeric")):
            if both := sorted(set(getattr(self, first)) & set(getattr(self, second))):
                raise InputError(f"{both[0]!r} is in both {first} and {second}; choose one")
        roles = [*self.key, *filter(None, (self.time, self.target))]
        if twice := next((name for name in roles if roles.count(name) > 1), None):
            raise InputError(f"{twice!r} is named twice among the key, the time and the target")
        for name, step in self.resolution.items():
            if not 0 < step < math.inf:
                raise InputError(f"the resolution of {name!r} must be above 0, not {step}")
        for name, rule in self.rules.items():
            _check_rule(name, rule)
        by_time = {
            "a memory": self.memory,
            f"an alert rate of {self.alert_rate}": self.alerts.per_second,
            f"an incident rate of {self.incident_rate}": self.incidents.per_second,
        }
        if not self.time and (what := next(filter(by_time.get, by_time), None)):
            raise TimeNeededError(f"{what} needs a time field; name one with --time")
        if not 0 < self.max_keys <= MAX_KEYS:
            raise InputError(f"max_keys must lie between 1 and {MAX_KEYS}, not {self.max_keys}")
        if not 0 <= self.seed < 2**63:
            raise InputError(f"the seed must lie between 0 and 2^63 - 1, not {self.seed}")
        try:
            ZoneInfo(self.timezone)
        except (KeyError, ValueError, OSError):
            known = "expected a name such as UTC or Europe/Paris"
            raise InputError(f"the time zone is {self.timezone!r}: {known}") from None

    def rule_of(self, name: str) -> dict[str, Any]:
        return self.rules.get(base_name(name), {}) | self.rules.get(name, {})

    def resolution_of(self, name: str) -> float:
        """NaN unless it is declared."""
        return self.resolution.get(name, self.resolution.get(base_name(name), math.nan))

    @property
    def transforms(self) -> dict[str, str]:
        rules = sorted(self.rules.items())
        return {name: rule["transform"] for name, rule in rules if "transform" in rule}

    @property
    def alerts(self) -> Rate:
        return Rate.of("alert", self.alert_rate)

    @property
    def incidents(self) -> Rate:
        default = "1/week" if self.time else 1e-4
        return Rate.of("incident", default if self.incident_rate is None else self.incident_rate)


def names_of(given: Any) -> Names:
    """One name or several, as text: a frame's columns may be numbered."""
    return tuple(map(str, [given] if isinstance(given, str | Integral) else given))


def _number(what: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"the {what} rate is {text!r}: expected a number, or 10/day") from None


def _check_rule(name: str, rule: dict[str, Any]) -> None:
    where = f"the rule for {name!r}"
    if not isinstance(rule, dict):
        raise InputError(f"{where} must be a table of {', '.join(_RULES)}")
    for part, value in rule.items():
        if part not in _RULES:
            raise InputError(f"{where} has {part!r}: expected {', '.join(_RULES)}")
        if choices := _RULES[part]:
            if value not in choices:
                raise InputError(f"{where} has {part} = {value!r}: expected {' or '.join(choices)}")
        elif type(value) not in (int, float) or not 0 <= value < math.inf:
            raise InputError(f"{where} has {part} = {value!r}: expected a number from 0 up")
