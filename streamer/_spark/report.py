"""What executors tell the driver about a micro-batch."""

import pickle
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import reduce
from typing import Protocol, Self, TypeVar

from anydensity._api.training import ShardStats, Summary
from streamer._sinks.alerts import MAX_RECENT
from streamer._sinks.events import Body

MAX_LOGGED = 10


class _Merging(Protocol):
    def merge(self, other: Self) -> Self: ...


_M = TypeVar("_M", bound=_Merging)


@dataclass(frozen=True)
class Report:
    """Every part but the events is bounded, whatever the number of records."""

    summary: Summary | None = None
    stats: ShardStats | None = None
    counts: Counter[str] = field(default_factory=Counter)  # "alerts" and "sent OUTPUT"
    last_incident: int = 0
    blamed: Counter[str] = field(default_factory=Counter)
    recent: list[Body] = field(default_factory=list)  # alerts, oldest first
    events: list[tuple[Body, bool]] = field(default_factory=list)  # with whether it is history
    faults: list[tuple[str, str]] = field(default_factory=list)  # a few origins and reasons
    problem: str | None = None  # of the decoder

    def merge(self, other: "Report") -> "Report":
        return Report(
            _either(self.summary, other.summary),
            _either(self.stats, other.stats),
            self.counts + other.counts,
            max(self.last_incident, other.last_incident),
            self.blamed + other.blamed,
            (self.recent + other.recent)[-MAX_RECENT:],
            self.events + other.events,
            (self.faults + other.faults)[:MAX_LOGGED],
            self.problem or other.problem,
        )


def merged(packets: Iterable[bytes]) -> Report:
    """Packets are pickles, as is all that Spark carries for Python. None is ever stored."""
    return reduce(Report.merge, map(pickle.loads, packets), Report())


def _either(first: _M | None, second: _M | None) -> _M | None:
    return first.merge(second) if first and second else first or second
