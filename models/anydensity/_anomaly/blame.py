"""The fields that are to blame for a record, from the evidence that the detector had of it.

A field is `{"name", "value", "contribution", "direction", "expected"}`. Where no field stands out
by itself, the blame goes to those that do not fit the others.
"""

import math
from dataclasses import dataclass

import numpy as np

from anydensity._anomaly.notices import Z_99
from anydensity._data.schema import Field
from anydensity._densities.base import Member
from anydensity._jit.arrays import Bools, Floats, Record
from anydensity._queries.explain import Blame, blame_category
from anydensity._sequence import member
from anydensity._sequence.deferred import Copy
from anydensity._sequence.layout import Layout
from anydensity._sequence.own import GlobalPrior

_MOST_FIELDS = 5
_CLEAR = 7.0  # evidence from which a field stands out by itself: 4.4 σ in every view
_NOTABLE = 3.5  # and from which it is not ordinary
_FLAT_SPAN = 3.0  # scales, over which a value that has nothing to do with the others might lie


@dataclass(frozen=True)
class Evidence:
    """A record, and what was normal just before it. Later learning changes none of it."""

    entries: list[Field]
    row: Floats
    labels: dict[str, str | None]  # of the categorical fields
    findings: Record  # [width] of FINDING
    members: Floats  # the key's own
    layout: Layout
    prior: GlobalPrior
    settled: Member | Copy | None  # the pool's best member, some time before

    def for_alert(self) -> list[Blame]:
        """The fields, most to blame first."""
        findings, unusual, order = self._ranked()
        return [self._blame(j, findings[j], bool(unusual[j])) for j in order]

    def for_incident(self) -> list[Blame]:
        """The same, less the ordinary ones. The first stays, as part of an unusual whole."""
        findings, unusual, (first, *rest) = self._ranked()
        evidence, blamed = findings["evidence"], findings["blamed"]
        least = max(evidence[first] / 2, _NOTABLE)
        chosen = [first, *(j for j in rest if blamed[j] or evidence[j] >= least)]
        fields = [self._blame(j, findings[j], bool(unusual[j])) for j in chosen]
        return [
            it | {"direction": "unusual"} if it["direction"] == "ordinary" else it for it in fields
        ]

    def _ranked(self) -> tuple[Record, Bools, list[int]]:
        """The findings, which of them come from the other fields, and the few most to blame."""
        findings, unusual = self.findings, np.zeros(len(self.findings), np.bool_)
        if not (findings["evidence"] >= _CLEAR).any() and (~np.isnan(self.row)).sum() > 1:
            unusual = self._relate(findings := findings.copy())
        order = (-findings["evidence"]).argsort(kind="stable")[:_MOST_FIELDS].tolist()
        return findings, unusual, [j for j in order if not math.isnan(self.row[j])]

    def _blame(self, j: int, finding: Record, unusual: bool) -> Blame:
        entry, d = self.entries[j], self.layout.d
        if j < d:
            told = _number(float(self.row[j]), finding, entry.floor, unusual)
        else:
            shares = member.label_shares(self.members, self.layout, self.prior)[j - d]
            told = blame_category(entry, int(self.row[j]), shares)
            told["value"] = self.labels.get(entry.name, told["value"])
            told["direction"] = "unusual" if finding["evidence"] > _NOTABLE else "ordinary"
        return {"name": entry.name} | told | {"contribution": float(finding["evidence"])}

    def _relate(self, findings: Record) -> Bools:
        """Raise the `findings` of fields that are further out given the others.

        Returns which are in their own range, and so get the one that the others give them.
        """
        d, evidence, alone = self.layout.d, findings["evidence"], findings["evidence"].copy()
        [reference] = member.unpack(
            self.members, self.layout, self.prior, findings["season"][:d], 1
        )
        seen, medians, spreads = reference.given_the_others(self.row)
        together = 4 * np.log1p(np.square((self.row[seen] - medians) / spreads) / 4)
        some = (together > np.maximum(evidence[seen], _NOTABLE)) & (evidence[seen] > 0)
        evidence[seen[some]], own = together[some], findings[seen]
        inside = (own["low"] <= self.row[seen]) & (self.row[seen] <= own["high"])
        at, medians, reach = (
            seen[some & inside],
            medians[some & inside],
            Z_99 * spreads[some & inside],
        )
        findings["low"][at], findings["high"][at] = medians - reach, medians + reach
        findings["median"][at] = medians
        if self.settled and np.nanmax(evidence) < _CLEAR:
            settled = self.settled() if isinstance(self.settled, Copy) else self.settled
            rows = np.where(np.eye(len(self.row) + 1, len(self.row), -1), np.nan, self.row)
            whole, *others = settled.logpdf(rows)
            spans = np.r_[_FLAT_SPAN * self.prior.scale, self.prior.sizes]
            with np.errstate(invalid="ignore"):  # a density of 0 with the field and without it
                odds = np.array(others) - whole - np.log(spans)  # of such a value, as in `explain`
            evidence[:] = np.where(
                (odds > np.maximum(evidence, _NOTABLE)) & (alone > 0), odds, evidence
            )
        return np.isin(np.arange(len(evidence)), at)


def _number(value: float, finding: Record, lowest: float, unusual: bool) -> Blame:
    expected = {name: max(float(finding[name]), lowest) for name in ("low", "median", "high")}
    if finding["stuck"] and expected["low"] <= value <= expected["high"]:
        direction = "stuck"
    elif unusual or expected["low"] <= value <= expected["high"]:
        direction = "unusual" if finding["evidence"] > _NOTABLE else "ordinary"
    else:
        direction = "high" if value > expected["high"] else "low"
    return {"value": value, "contribution": 0.0, "direction": direction, "expected": expected}
