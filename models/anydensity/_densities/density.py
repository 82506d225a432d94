"""The stacked density of Smyth and Wolpert (1997): p(x) = Σ_m weight_m · p_m(x)."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from anydensity._data.ranges import Gate
from anydensity._densities.base import Distribution, Space
from anydensity._jit.arrays import Floats
from anydensity._jit.decorators import kernel
from anydensity._jit.threads import threads_for, together

_VALUE_WORK = 4  # about the nanoseconds that a member takes to score one value


@dataclass(frozen=True)
class Density:
    """K members and their `weights` [K].

    Outside the gate, only two kinds have any density: member 0, the broad one, and the last `own`
    members, which belong to one key.
    """

    space: Space
    members: tuple[Distribution, ...]
    weights: Floats
    gate: Gate
    own: int = 0

    def table(self, rows: Floats, scorers: Sequence[Callable[[Floats], Floats]] = ()) -> Floats:
        """Each member's log density [K, n]. `scorers` take the place of the members' `logpdf`."""
        table, inside = np.empty((len(self.members), len(rows))), self.gate.passes(rows)
        gated = () if inside.all() else range(1, len(self.members) - self.own)

        def fill(index: int, logpdf: Callable[[Floats], Floats]) -> None:
            if index in gated:
                table[index], table[index, inside] = -np.inf, logpdf(rows[inside])
            else:
                table[index] = logpdf(rows)

        pairs = enumerate(scorers or [it.logpdf for it in self.members])
        threads = threads_for(rows.size * len(table) * _VALUE_WORK)
        together([partial(fill, *pair) for pair in pairs], threads)
        return np.fmax(table, -np.inf, out=table)  # NaN counts as no density

    def combine(self, table: Floats) -> Floats:
        """The stack's log density [n], from the members'."""
        combine(np.ascontiguousarray(table), self.weights, out := np.empty(table.shape[1]))
        return out

    def logpdf(self, rows: Floats) -> Floats:
        return self.combine(self.table(rows))

    def given(self, row: Floats) -> Floats:
        """The members' weights once the observed cells of `row` are known."""
        return np.asarray(self.shares(self.table(row[None]))[:, 0])

    def shares(self, table: Floats) -> Floats:
        """The members' weights [K, n] given each row, from their log densities."""
        weights = self.weights[:, None] * np.exp(table - table.max(axis=0))
        return np.asarray(weights / weights.sum(axis=0))

    def sample(self, given: Floats, n: int, rng: np.random.Generator) -> Floats:
        """Rows [n, width] that agree with the observed cells of `given`."""
        picks = rng.choice(len(self.members), n, p=self.given(given))
        rows = np.empty((n, self.space.width))
        for index in np.unique(picks):
            rows[picks == index] = self.members[index].sample(
                given, int((picks == index).sum()), rng
            )
        gated, free = (picks > 0) & (picks < len(self.members) - self.own), np.isnan(given)
        for j in np.flatnonzero(free[: self.space.numeric]):
            rows[gated, j] = rows[gated, j].clip(self.gate.low[j], self.gate.high[j])
        return rows


@kernel
def combine(table: Floats, weights: Floats, out: Floats) -> None:
    """Write log Σ `weights` [K] · exp(`table` [K, n]) to `out` [n], skipping NaN terms."""
    for i in range(len(out)):
        best, whole = table[0, i], 0.0
        for m in range(len(table)):
            best = table[m, i] if table[m, i] > best else best
        for m in range(len(table)):
            if table[m, i] == table[m, i]:
                whole += weights[m] * math.exp(table[m, i] - best)
        out[i] = best + math.log(whole)
