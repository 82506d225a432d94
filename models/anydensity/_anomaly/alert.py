"""What the detector reports: alerts on records, and the events of incidents."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from anydensity._anomaly.blame import Evidence
from anydensity._queries.explain import Blame


@dataclass(frozen=True)
class Alert:
    """A strange record, or a key that has fallen silent."""

    row: int  # in the table that was learned
    incident: int  # shared by consecutive alerts of one key, and by its incident if they open one
    key: dict[str, str | None] | None
    time: float | None  # seconds since 1970
    surprise: float | None = None
    p_value: float | None = None
    evidence: Evidence | None = field(default=None, compare=False, repr=False)

    @property
    def silent(self) -> bool:
        """Whether it reports a key that has stopped, and no record. It then has no scores."""
        return self.surprise is None

    @cached_property
    def fields(self) -> list[Blame]:
        """Up to five, most to blame first. Only a silent key has none."""
        return self.evidence.for_alert() if self.evidence else []


@dataclass(frozen=True)
class Event:
    """A key's incident has opened, changed or ended. `row` and `time` say when that was decided."""

    event: Literal["opened", "updated", "resolved"]
    incident: int
    row: int  # in the table that was learned
    time: float | None
    key: dict[str, str | None] | None
    surprise: float | None  # None where no record of the key led to it
    fields: list[Blame]  # once it is resolved, those of its last event
    silent: bool
    since: float | None  # about when it began
    reason: Literal["recovered", "became_normal", "accepted", "expired"] | None = None

    def as_dict(self) -> dict[str, Any]:
        """As JSON data. Only a resolved one has a `reason`."""
        return {name: it for name, it in vars(self).items() if name != "reason" or it}


class Raised(NamedTuple):
    """Each in the order of its rows."""

    alerts: list[Alert]
    events: list[Event]
