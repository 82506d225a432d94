"""One online Gaussian mixture as a river anomaly detector, and a scikit-learn density estimator."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from river.base import AnomalyDetector

from anydensity._data.ranges import estimate_ranges
from anydensity._data.table import Table
from anydensity._data.values import numbers
from anydensity._densities.base import Sample, Space
from anydensity._densities.mixture.fitting import fit_mixture, refine
from anydensity._densities.mixture.member import Design, Mixture
from anydensity._errors import InputError
from anydensity._estimators.base import DensityEstimator, as_record
from anydensity._estimators.summary import Summary
from anydensity._jit.arrays import Bools, Floats
from anydensity._options import Options
from anydensity._training.anytime.weights import checked

_WARM_UP = 256
_ITERATIONS, _CONVERGED = 25, 1e-3  # of four steps of EM in a `fit`; nats a row


class OnlineMixture(DensityEstimator, AnomalyDetector):  # type: ignore[misc]
    """A full-covariance Gaussian mixture over numeric fields, learned by stepwise online EM.

    The fields are those of the first 256 records, which are the warm-up. NaN is a missing value.
    A record counts half as much after `half_life` more; by default memory grows with the stream.
    A value over a million of the warm-up's standard deviations away has density 0, and is not
    learned: `StackedDensity` is the estimator for feeds that may do anything.

    >>> import numpy as np
    >>> model = OnlineMixture(n_components=2)
    >>> model.learn_many(np.random.default_rng(0).normal(size=(20000, 1)))
    >>> round(float(model.logpdf([[0.0]])[0]), 1)
    -0.9
    """

    def __init__(self, n_components: int = 16, *, half_life: float = np.inf, seed: int = 0) -> None:
        self.n_components = n_components
        self.half_life = half_life
        self.seed = seed
        self._apply_params()
        self._names: list[str] = []
        self._early: list[Table] = []
        self._mixture: Mixture | None = None

    def _apply_params(self) -> None:
        count = self.n_components
        if not (isinstance(count, int | np.integer) and 1 <= count <= 1024):
            raise InputError(f"n_components must be a whole number from 1 to 1024: {count}")
        if not self.half_life >= 16:
            raise InputError(f"half_life must be at least 16 records, not {self.half_life}")

    def __sklearn_is_fitted__(self) -> bool:
        return self._mixture is not None

    @property
    def _positions(self) -> Sequence[str]:
        return self._names

    @property
    def _waiting(self) -> int:
        return sum(table.size for table in self._early)

    def _summary(self) -> Summary:
        if self._mixture is None:
            return Summary(f"Warming up: {self._waiting} of {_WARM_UP} records.")
        [shares] = self._mixture.posterior(np.full((1, len(self._names)), np.nan))
        weights = [(str(c), f"{shares[c]:.0%}") for c in np.argsort(-shares)]
        fields = [(name, "numeric") for name in self._names]
        tables = {("Field", "Kind"): fields, ("Component", "Weight"): weights}
        return Summary(f"{len(shares)} Gaussians over {len(fields)} fields.", tables)

    def fit(self, X: Any, y: object = None, sample_weight: Any = None) -> Self:
        """Start afresh, by batch EM on all the rows."""
        self._apply_params()
        table = self._read_all(X, Options())
        weights = checked(1.0 if sample_weight is None else sample_weight, table.size)
        names = list(table.columns)
        rows, weights = _numbers(table, names)[weights > 0], weights[weights > 0]
        (mixture, inside), last = self._start(rows, names), -np.inf
        rows, weights = rows[inside], weights[inside] / weights[inside].mean()
        for _ in range(_ITERATIONS):
            refine(mixture, rows, weights, 4)
            before, last = last, np.average(mixture.logpdf(rows), weights=weights)
            if last - before < _CONVERGED:
                break
        self._names, self._early, self._mixture = names, [], mixture
        return self

    def learn_one(self, x: Mapping[Any, Any]) -> None:
        self.learn_many([as_record(x)])

    def learn_many(self, X: Any) -> None:
        """Learn rows in order: a 2-D array, a data frame or a list of dicts."""
        if self._mixture is not None:
            self._mixture.update(self._rows(X))
            return
        table, wanted = self._read(X, Options(), self._names), _WARM_UP - self._waiting
        head = table.slice(0, wanted)
        columns = {name: numbers(column)[0].copy() for name, column in head.columns.items()}
        self._early.append(Table(head.size, columns))
        self._names += [name for name in columns if name not in self._names]
        if table.size >= wanted:
            early, self._early = np.vstack([*map(self._rows, self._early)]), []
            self._mixture, _ = self._start(early, self._names)
            rest = X[wanted:] if isinstance(X, np.ndarray) else table.slice(wanted, table.size)
            self._mixture.update(self._rows(rest))

    def logpdf(self, X: Any) -> Floats:
        """Each row's log density, with missing fields marginalised; NaN during warm-up."""
        if self._mixture is None:
            return np.full(len(X), np.nan)
        return self._mixture.logpdf(self._rows(X))

    def score_one(self, x: Mapping[Any, Any]) -> float:
        """Minus the record's log density; 0.0 during warm-up."""
        record = as_record(x)
        return 0.0 if self._mixture is None else -float(self.logpdf([record])[0])

    def _start(self, rows: Floats, names: list[str]) -> tuple[Mixture, Bools]:
        """A first fit, and which rows were in range for it."""
        if np.isnan(rows).all():
            raise InputError(f"the first {len(rows)} records hold no numbers")
        # Fitted in the order of the names, so that the order of a record's keys changes nothing.
        order = np.argsort(names)
        resolution, gate = estimate_ranges(rows[:, order], np.full(len(order), np.nan))
        rows = np.ascontiguousarray(rows[:, order])
        rows = rows[inside := gate.passes(rows)]
        space = Space(resolution, np.zeros(0, np.int64))
        design = Design(int(self.n_components), float(self.half_life))
        rng = np.random.default_rng(self.seed)
        fitted = fit_mixture(Sample(space, rows, np.zeros(len(rows))), design, rng, iterations=4)
        space = Space(resolution[np.argsort(order)], space.sizes)
        parts = fitted.warp, fitted.totals, fitted.summary, fitted.tracker
        return Mixture(space, design, order, *parts), inside

    def _rows(self, X: Any) -> Floats:
        plain = isinstance(X, np.ndarray) and X.dtype.kind in "fiu"
        if plain and X.shape[1:] == (len(self._names),):
            return np.require(X, np.float64, ["C", "W"])
        table = X if isinstance(X, Table) else self._read(X, Options(), self._names)
        return _numbers(table, self._names)


def _numbers(table: Table, names: list[str]) -> Floats:
    rows = np.full((table.size, len(names)), np.nan)
    for j, name in enumerate(names):
        if name in table.columns:
            rows[:, j] = numbers(table.columns[name])[0]
    return rows
