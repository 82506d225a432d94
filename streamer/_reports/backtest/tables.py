"""The report's overviews: incidents by key and week, and along the replayed span."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from streamer._reports.backtest.coverage import Coverage, week_of
from streamer._reports.backtest.recording import Incident
from streamer._reports.wording import moment

MAX_KEYS, MAX_WEEKS = 200, 53
_PLACES = 500  # along a strip, so that many incidents make few marks


class Mark(NamedTuple):
    """In per cent of the replayed span."""

    left: float
    width: float


class KeyRow(NamedTuple):
    key: str | None  # None for all keys
    total: int
    weeks: list[int]
    marks: list[Mark]


class ByKey(NamedTuple):
    """`rows` begin with all keys, and go on with those that have the most incidents."""

    weeks: list[str]
    rows: list[KeyRow]
    troubled: int  # keys that have an incident


def by_key(incidents: Sequence[Incident], coverage: Coverage, timed: bool) -> ByKey:
    """Only weeks that have records get a column, and the oldest of too many share one."""
    starts = week_of(np.array([it.opened for it in incidents]))
    weeks = sorted(coverage.weeks.union(starts.tolist())) if timed else []
    names = [moment(it).split()[0] for it in weeks[-MAX_WEEKS:]]
    if len(weeks) > MAX_WEEKS:
        names[0] += " and before"
    columns = np.searchsorted(weeks[-MAX_WEEKS:], starts).tolist()
    places: dict[str, list[int]] = defaultdict(list)
    for place, incident in enumerate(incidents):
        places[incident.key].append(place)

    def row(key: str | None, own: Sequence[int]) -> KeyRow:
        counts = Counter(columns[it] for it in own)
        spans = ((incidents[it].opened, incidents[it].closed) for it in own)
        return KeyRow(
            key, len(own), [counts[it] for it in range(len(names))], marks(spans, coverage)
        )

    keys = sorted(places, key=lambda it: (-len(places[it]), it))[:MAX_KEYS]
    rows = [row(None, range(len(incidents))), *(row(key, places[key]) for key in keys)]
    return ByKey(names, rows, len(places))


def marks(spans: Iterable[tuple[float, float]], coverage: Coverage) -> list[Mark]:
    """Spans that touch become one mark, and a short one stays visible."""
    covered = np.zeros(_PLACES + 2, np.int8)
    scale = _PLACES / max(coverage.last - coverage.first, 1e-9)
    for span in spans:
        left, right = (
            int(min(max((it - coverage.first) * scale, 0), _PLACES - 1)) for it in sorted(span)
        )
        covered[1 + left : 2 + right] = 1
    edges = np.flatnonzero(np.diff(covered)).reshape(-1, 2) * 100 / _PLACES
    return [Mark(round(left, 1), round(right - left, 1)) for left, right in edges.tolist()]
