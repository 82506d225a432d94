"""Holds incidents against labels.

A label is *caught* by the first incident of its key that opens from its start to a few steps after
its end. Failing that, it was *already open* if one that opened earlier was open at its start, and
else it was *missed*. An incident that did neither for any label is *false*, unless it is a
*repeat*: a later one within a label.
"""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Literal

from anydensity._api.base import Options
from anydensity._api.data import key_fields
from streamer._reports.backtest.coverage import Coverage
from streamer._reports.backtest.labels import Label
from streamer._reports.backtest.recording import Incident

GRACE_STEPS = 3

Result = Literal["caught", "already open", "missed", "outside the span", "unknown key"]
Verdict = Literal["caught", "already open", "repeat", "false"]
_BEST_FIRST: tuple[Verdict, ...] = "caught", "already open", "repeat", "false"


@dataclass(frozen=True)
class Outcome:
    label: Label
    result: Result
    incident: Incident | None = None

    @property
    def delay(self) -> float | None:
        caught = self.result == "caught" and self.incident
        return caught.opened - self.label.start if caught else None


@dataclass(frozen=True)
class Matching:
    """An outcome for each label, and a verdict for each incident, both in the order given."""

    outcomes: list[Outcome]
    verdicts: list[Verdict]
    grace: float

    @property
    def results(self) -> Counter[Result]:
        return Counter(it.result for it in self.outcomes)

    @property
    def judged(self) -> int:
        """The labels that an incident could have caught."""
        return sum(it.result in ("caught", "already open", "missed") for it in self.outcomes)

    @property
    def delays(self) -> tuple[float, float] | None:
        """The median and the longest."""
        delays = [it.delay for it in self.outcomes if it.delay is not None]
        return (median(delays), max(delays)) if delays else None


def match(
    labels: Sequence[Label], incidents: Sequence[Incident], coverage: Coverage, options: Options
) -> Matching:
    grace, outcomes = GRACE_STEPS * coverage.step, []
    ranks = [_BEST_FIRST.index("false")] * len(incidents)
    indices = {
        names: _Index(names, incidents, coverage, options)
        for names in {tuple(it.key) for it in labels}
    }
    for label in labels:
        index, values = indices[tuple(label.key)], tuple(label.key.values())
        own, opened = index.places.get(values, []), lambda place: incidents[place].opened
        first = bisect_left(own, label.start, key=opened)
        within = own[first : bisect_right(own, label.end + grace, key=opened)]
        earlier = [it for it in own[:first] if incidents[it].closed > label.start]
        found: dict[Verdict, list[int]] = {"caught": within[:1], "repeat": within[1:]}
        # A key's records may begin after the label has ended, or the replay end before it begins.
        begins = index.begins.get(values, None if coverage.all_keys else coverage.first)
        if within:
            outcome = Outcome(label, "caught", incidents[within[0]])
        elif label.start > coverage.last or label.end < (begins or coverage.first):
            outcome = Outcome(label, "outside the span")
        elif earlier:
            outcome = Outcome(label, "already open", incidents[earlier[-1]])
            found["already open"] = earlier[-1:]
        else:
            outcome = Outcome(label, "unknown key" if begins is None and not own else "missed")
        outcomes.append(outcome)
        for verdict, places in found.items():
            for place in places:
                ranks[place] = min(ranks[place], _BEST_FIRST.index(verdict))
    return Matching(outcomes, [_BEST_FIRST[it] for it in ranks], grace)


class _Index:
    """By the values of the key fields `names`: the incidents' `places` in the order of their
    opening, and the position at which scoring `begins`."""

    def __init__(
        self,
        names: tuple[str, ...],
        incidents: Sequence[Incident],
        coverage: Coverage,
        options: Options,
    ) -> None:
        def values_of(key: str) -> tuple[str | None, ...]:
            fields = key_fields(key, options) or {}
            return tuple(fields[name] for name in names)

        self.places: dict[tuple[str | None, ...], list[int]] = defaultdict(list)
        for place in sorted(range(len(incidents)), key=lambda it: incidents[it].opened):
            self.places[values_of(incidents[place].key)].append(place)
        self.begins: dict[tuple[str | None, ...], float] = {}
        for key, first in zip(coverage.keys, coverage.spans[:, 0].tolist(), strict=True):
            values = values_of(key)
            self.begins[values] = min(first, self.begins.get(values, first))
