"""What every density and every pool member offers, and the space that they all share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from anydensity._densities.curves import Curves
from anydensity._densities.program import Program
from anydensity._jit.arrays import Floats, Ints, Singles
from anydensity._state import Stored

Sums = tuple[Floats, ...]
"""A member's sufficient statistics of some rows. Those of two batches add, array by array."""


@dataclass(frozen=True)
class Space(Stored):
    """The layout of a row: the numeric fields, then the categorical ones.

    Rows are C-ordered float64 arrays [n, width], with NaN for a missing value. A categorical
    value is a code from 0 (`other`) up to the field's size, exclusive. The measure is Lebesgue on
    numeric fields and counting on categorical ones. No member is sharper than `resolution`.
    """

    resolution: Floats
    sizes: Ints

    @property
    def numeric(self) -> int:
        return len(self.resolution)

    @property
    def width(self) -> int:
        return len(self.resolution) + len(self.sizes)


@dataclass(frozen=True)
class Sample:
    """Training rows [n, width], oldest first, and how many records ago each came [n].

    Ages are all 0 for a table whose order means nothing.
    """

    space: Space
    rows: Floats
    ages: Floats

    def weighted(self, half_life: float) -> tuple[Floats, Floats]:
        """The rows that still count at this half-life, and their weights."""
        first = int(np.searchsorted(-self.ages, -(self.ages[-1] + 6 * half_life)))
        return self.rows[first:], np.exp2((self.ages[-1] - self.ages[first:]) / half_life)


def sharpening(scales: Floats, steps: Floats) -> Floats:
    """The factors by which `Distribution.sharpened` shrinks these standard deviations."""
    blur = 0.37 * steps  # a little under the scale of a Gaussian or t whose peak is 1 / step
    return np.asarray(np.sqrt(np.maximum(1 - np.minimum(blur / scales, 1) ** 2, 1 / 16)))


class Distribution(ABC):
    """A normalised density over a space. Its methods may run on several threads at once."""

    @abstractmethod
    def logpdf(self, rows: Floats) -> Floats:
        """Log densities [n] of `rows` [n, width], with missing fields marginalised. Never NaN."""

    @abstractmethod
    def sample(self, given: Floats, n: int, rng: np.random.Generator) -> Floats:
        """Draw rows [n, width] that agree with the observed cells of `given` [width]."""

    @abstractmethod
    def cdf(self, given: Floats, field: int, values: Floats) -> Floats:
        """P(field <= value | the observed cells of `given`), for a numeric field that it lacks."""

    def marginal(self, kept: Ints) -> "Distribution":
        """The same density, for rows that lack every numeric field outside `kept` (sorted).

        Override it where leaving fields out once is quicker than doing so for each row.
        """
        return self

    def sharpened(self, steps: Floats) -> "Distribution":
        """Less most of the blur that the resolutions `steps` [d] force on it; 0 leaves a field be.

        It is for drawing fields whose values repeat. Override it where blur passes half a step.
        """
        return self

    def conditionals(
        self, rows: Floats, fields: Ints, shares: Floats, min_share: float, out: Curves
    ) -> None:
        """Add to curve i of `out` the cdf of `fields[i]` given `rows[i]`, times `shares[i]`.

        Parts that weigh under `min_share` may be left out. Override it where the cdf has a form
        that `Curves` can work out for many rows at once.
        """
        for i in np.flatnonzero(shares).tolist():
            out.add_function(i, shares[i], partial(self.cdf, rows[i], int(fields[i])))


class Member(Distribution, Stored):
    """A density that keeps learning. Each kind is a dataclass, listed in `_storage/schema.py`.

    Only `update` and `absorb` change a member.
    """

    @property
    @abstractmethod
    def name(self) -> str:
        """A short description, such as `gaussian(k=8, half_life=1024)`."""

    @property
    @abstractmethod
    def work(self) -> float:
        """The cost of `update` per record, in units of about a nanosecond, from sizes alone."""

    @abstractmethod
    def _program(self) -> Program:
        """Its kernel, bound to its arrays."""

    @cached_property
    def program(self) -> Program:
        """The kernel behind `logpdf` and `update`, which the pool calls by address."""
        return self._program()

    def logpdf(self, rows: Floats) -> Floats:
        return self.program.run(rows, learn=False)

    def update(self, rows: Floats) -> Floats:
        """Learn `rows` [n, width] in order. Returns the log density [n] of each just before that.

        Results and state are the same to the bit however a stream is cut into calls.
        """
        return self.program.run(rows, learn=True)

    def summarise(self, rows: Floats) -> tuple[Sums, Floats]:
        """The statistics of `rows` and their log densities [n]. It changes nothing.

        A member whose statistics do not add gives none, and learns a sample of the rows instead.
        """
        return (), self.logpdf(rows)

    def absorb(self, sums: Sums, records: int, sample: Floats) -> None:
        """Learn `records` rows from their `sums`. `sample` [m, width] holds some of them."""
        raise NotImplementedError(f"{self.name} gives no sums to absorb")

    def posterior(self, rows: Floats) -> Singles | None:
        """Each cluster's responsibility [n, k] for each row, or None if it has no clusters."""
        return None


class StepwiseMember(Member):
    """A member that batch EM fits one iteration at a time, so that a budget can stop it."""

    @abstractmethod
    def e_step(self, rows: Floats, weights: Floats) -> tuple[Sums, Floats]:
        """The statistics of `rows` with `weights` [n], and their log densities [n]."""

    @abstractmethod
    def m_step(self, sums: Sums, keep: float) -> None:
        """Refit to `keep` times the statistics that it holds, plus `sums`, which are used up."""


def add_sums(first: Sums, second: Sums) -> Sums:
    return tuple(a + b for a, b in zip(first, second, strict=True))
