"""A mixture over a few of its numeric fields, for queries that leave most of them out.

Marginalising m fields in the E-step costs m² for each row, field and component. Here it is done
once: each component's covariance is cut down to the kept fields, and factorised anew.
"""

from dataclasses import dataclass

import numpy as np

from anydensity._densities.base import Distribution
from anydensity._densities.curves import Curves
from anydensity._densities.mixture.layout import Parameters, padded
from anydensity._jit.arrays import Floats, Ints, Singles
from anydensity._jit.decorators import kernel


@dataclass(frozen=True)
class Marginal(Distribution):
    """Stands for `whole` on rows that lack every field outside `columns`, which are sorted."""

    whole: Distribution
    part: Distribution  # over those columns alone
    columns: Ints

    def logpdf(self, rows: Floats) -> Floats:
        return self.part.logpdf(rows.take(self.columns, axis=1))

    def sample(self, given: Floats, n: int, rng: np.random.Generator) -> Floats:
        return self.whole.sample(given, n, rng)

    def cdf(self, given: Floats, field: int, values: Floats) -> Floats:
        return self.part.cdf(given[self.columns], int(self.columns.searchsorted(field)), values)

    def sharpened(self, steps: Floats) -> Distribution:
        return self.whole.sharpened(steps).marginal(self.columns[self.columns < len(steps)])

    def conditionals(
        self, rows: Floats, fields: Ints, shares: Floats, min_share: float, out: Curves
    ) -> None:
        rows, fields = rows.take(self.columns, axis=1), self.columns.searchsorted(fields)
        self.part.conditionals(rows, fields, shares, min_share, out)


def marginal_parameters(
    fit: Parameters, means: Floats, group: int, places: Ints
) -> tuple[Parameters, Floats]:
    """The parameters and means [k, padded(m)] over the fields at `places` [m], as one block."""
    k, d = len(means), len(places)
    roots = _inverse_rows(fit.whitener, group, places)
    factor = np.asarray(np.linalg.qr(roots.mT, "r")).mT
    whitener, mean = np.zeros((k, d, padded(d)), np.float32), np.zeros((k, padded(d)))
    whitener[:, :, :d], mean[:, :d] = np.tril(np.linalg.inv(factor)), means[:, places]
    log_det = -np.log(np.abs(factor.diagonal(axis1=1, axis2=2))).sum(axis=1)
    return Parameters(whitener, mean.astype(np.float32), log_det, fit.log_table), mean


@kernel
def _inverse_rows(whitener: Singles, group: int, places: Ints) -> Floats:
    """Rows `places` [k, n, d] of the inverse of each block-diagonal, lower-triangular whitener."""
    k, d = whitener.shape[:2]
    out = np.zeros((k, len(places), d))
    for c in range(k):
        for at in range(len(places)):
            low = places[at] // group * group
            out[c, at, places[at]] = 1.0
            for i in range(places[at], low - 1, -1):
                out[c, at, i] /= whitener[c, i, i - low]
                for j in range(low, i):
                    out[c, at, j] -= out[c, at, i] * whitener[c, i, j - low]
    return out
