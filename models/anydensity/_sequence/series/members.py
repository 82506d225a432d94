"""A key's sequence members at one time, as densities that can be queried."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import stats
from scipy.special import logsumexp, stdtr

from anydensity._densities.base import Distribution, sharpening
from anydensity._jit.arrays import Floats, Ints
from anydensity._sequence.series.experts import DOF, SKEWED, TAIL
from anydensity._sequence.series.state import EXPERTS

_DOFS = np.where(np.arange(EXPERTS) == TAIL, 1.0, DOF)


@dataclass(frozen=True)
class Independent(Distribution):
    """Numeric fields that each follow their own experts. All three arrays are [d, EXPERTS]."""

    centres: Floats
    scales: Floats
    weights: Floats

    def logpdf(self, rows: Floats) -> Floats:
        out = np.zeros(len(rows))
        for j in np.flatnonzero(~np.isnan(rows).all(axis=0)).tolist():
            seen = ~np.isnan(rows[:, j])
            z, x = self._standardised(j, rows[seen, j]), rows[seen, j]
            with np.errstate(over="ignore", divide="ignore"):
                logs = stats.t.logpdf(z, _DOFS) + np.log(self.weights[j] / self.scales[j])
            logs[:, SKEWED] -= np.log(np.where(x > 0, x, 1))
            out[seen] += logsumexp(logs, axis=1)
        return out

    def sample(self, given: Floats, n: int, rng: np.random.Generator) -> Floats:
        rows = np.tile(given, (n, 1))
        for j in np.flatnonzero(np.isnan(given)).tolist():
            picks = rng.choice(EXPERTS, n, p=self.weights[j] / self.weights[j].sum())
            draws = self.centres[j, picks] + self.scales[j, picks] * rng.standard_t(_DOFS[picks])
            rows[:, j] = np.where(picks == SKEWED, np.exp(np.minimum(draws, 700)), draws)
        return rows

    def cdf(self, given: Floats, field: int, values: Floats) -> Floats:
        return np.asarray(stdtr(_DOFS, self._standardised(field, values)) @ self.weights[field])

    def sharpened(self, steps: Floats) -> Distribution:
        steps = np.outer(steps, np.arange(EXPERTS) != SKEWED)  # that one's scale is of a logarithm
        return replace(self, scales=self.scales * sharpening(self.scales, steps))

    def _standardised(self, j: int, values: Floats) -> Floats:
        """[n, EXPERTS]"""
        columns = np.repeat(values[:, None], EXPERTS, axis=1)
        with np.errstate(over="ignore", divide="ignore"):
            columns[:, SKEWED] = np.log(np.maximum(values, 0))
            return np.asarray((columns - self.centres[j]) / self.scales[j])


@dataclass(frozen=True)
class Scaled(Distribution):
    """The density of centre + scale · z, both [d], where z has the density `standard`."""

    standard: Distribution
    centre: Floats
    scale: Floats

    def logpdf(self, rows: Floats) -> Floats:
        volumes = ~np.isnan(rows) @ np.log(self.scale)
        return np.asarray(self.standard.logpdf(self._standardised(rows)) - volumes)

    def sample(self, given: Floats, n: int, rng: np.random.Generator) -> Floats:
        draws = self.centre + self.scale * self.standard.sample(self._standardised(given), n, rng)
        return np.where(np.isnan(given), draws, given)

    def cdf(self, given: Floats, field: int, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            z = ((values - self.centre[field]) / self.scale[field]).clip(-1e150, 1e150)
        return self.standard.cdf(self._standardised(given), field, z)

    def marginal(self, kept: Ints) -> Distribution:
        return Scaled(self.standard.marginal(kept), self.centre, self.scale)

    def sharpened(self, steps: Floats) -> Distribution:
        return replace(self, standard=self.standard.sharpened(steps / self.scale))

    def _standardised(self, rows: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.asarray((rows - self.centre) / self.scale).clip(-1e150, 1e150)


@dataclass(frozen=True)
class WithLabels(Distribution):
    """A density of the numeric fields, times independent categorical ones, which come last."""

    numbers: Distribution
    tables: tuple[Floats, ...]  # each field's probabilities

    def logpdf(self, rows: Floats) -> Floats:
        d = rows.shape[1] - len(self.tables)
        out = self.numbers.logpdf(rows[:, :d])
        for table, codes in zip(self.tables, rows.T[d:], strict=True):
            known = ~np.isnan(codes)
            out[known] += np.log(table[codes[known].astype(np.int64)])
        return out

    def sample(self, given: Floats, n: int, rng: np.random.Generator) -> Floats:
        d, rows = len(given) - len(self.tables), np.tile(given, (n, 1))
        rows[:, :d] = self.numbers.sample(given[:d], n, rng)
        for j, table in enumerate(self.tables, d):
            if np.isnan(given[j]):
                rows[:, j] = rng.choice(len(table), n, p=table / table.sum())
        return rows

    def cdf(self, given: Floats, field: int, values: Floats) -> Floats:
        return self.numbers.cdf(given[: len(given) - len(self.tables)], field, values)

    def marginal(self, kept: Ints) -> Distribution:
        return WithLabels(self.numbers.marginal(kept), self.tables)

    def sharpened(self, steps: Floats) -> Distribution:
        return WithLabels(self.numbers.sharpened(steps), self.tables)
