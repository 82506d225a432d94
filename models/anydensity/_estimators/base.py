"""What the estimators share: scikit-learn's conventions beside river's, and reading rows."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from anydensity._data import frames
from anydensity._data.inference import declared_role, numbers_among
from anydensity._data.table import Table, WidthError, is_records
from anydensity._data.values import first_labels
from anydensity._data.warmup import WARM_UP
from anydensity._errors import InputError
from anydensity._estimators.summary import Summary
from anydensity._jit.arrays import Floats
from anydensity._options import Options


class Estimator(BaseEstimator):  # type: ignore[misc]
    """It comes before river's class among a class's bases."""

    @property
    def _positions(self) -> Sequence[str]:
        """The names of an array's columns; none until an array or a frame has been learned."""
        raise NotImplementedError

    def _apply_params(self) -> None:
        """Check the keywords, and take those up that do not need a new `fit`."""
        raise NotImplementedError

    def _summary(self) -> Summary:
        raise NotImplementedError

    def set_params(self, **params: Any) -> Self:
        """Change keywords. What has been learned stays, until the next `fit`."""
        before = self.get_params()
        try:
            super().set_params(**params)
            self._apply_params()
        except (TypeError, ValueError):
            super().set_params(**before)
            raise
        return self

    def clone(self, new_params: Any = None, include_attributes: bool = False) -> Any:
        """river's. It fails on an empty tuple, so it gets lists for tuples."""
        lists = {name: list(it) for name, it in self.get_params().items() if type(it) is tuple}
        return super().clone(lists | (new_params or {}), include_attributes)

    @property
    def n_features_in_(self) -> int:
        if not self._positions:
            raise AttributeError("n_features_in_ is set by learning an array or a data frame")
        return len(self._positions)

    @property
    def feature_names_in_(self) -> Any:
        if list(self._positions) == [f"x{at}" for at in range(len(self._positions))]:
            raise AttributeError("feature_names_in_ is set by learning a data frame")
        return np.array(self._positions, object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"this {type(self).__name__} is still warming up; call fit")

    def _read(self, rows: Any, options: Options, names: Sequence[str] = ()) -> Table:
        """A data frame, a list of dicts, or a 2-D array whose columns are `names`."""
        try:
            return Table.of(rows, names, options)
        except WidthError as error:  # scikit-learn's users look for its own words
            expecting = f"{type(self).__name__} is expecting {len(names)} features as input"
            raise InputError(f"X has {error.args[1]} features, but {expecting}: {error}") from None

    def _matched(self, rows: Any) -> Any:
        """For scikit-learn's calls, where a frame with none of the learned columns is a mistake.

        After an array was learned, such a frame is read by position.
        """
        frame = frames.as_frame(rows)
        if frame is None or not self._positions or {*map(str, frame.columns)} & {*self._positions}:
            return rows
        if hasattr(self, "feature_names_in_"):
            example = self._positions[0]
            raise InputError(f"X has none of the columns that were learned, such as {example!r}")
        return frame.to_numpy()

    def _read_all(self, rows: Any, options: Options) -> Table:
        """The rows for a `fit`."""
        table = self._read(rows, options)
        if not is_records(rows) and not table.columns:
            shape = f"0 feature(s) (shape=({table.size}, 0))"
            raise InputError(f"X has {shape} while a minimum of 1 is required.")
        if table.size < 2:
            raise InputError(f"X has {table.size} sample(s), and a fit needs more")
        return table

    def _repr_html_(self) -> str:
        return self._summary().html(repr(self))

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        summary, title = self._summary(), repr(self)
        return {"text/plain": summary.text(title), "text/html": summary.html(title)}


class DensityEstimator(Estimator):
    """scikit-learn's names for `logpdf`."""

    def logpdf(self, X: Any) -> Floats:
        raise NotImplementedError

    def score_samples(self, X: Any) -> Floats:
        """Each row's log density: higher is more usual."""
        self._require_fitted()
        return self.logpdf(self._matched(X))

    def score(self, X: Any, y: object = None) -> float:
        """The sum of the rows' log densities."""
        logs = self.score_samples(X)
        if len(logs) and np.isnan(logs).all():
            raise InputError("no row has a value for any of the model's fields")
        return float(np.nansum(logs))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "density_estimator"
        return tags


def as_record(x: Any) -> Mapping[Any, Any]:
    """A mapping as it is, and a row of a pandas frame as a dict."""
    if type(x) is dict or isinstance(x, Mapping):
        return x
    if not hasattr(x, "items") or getattr(x, "ndim", 1) != 1:
        raise InputError(f"expected one record, such as a dict, not a {type(x).__name__}")
    return dict(x.dropna().items() if hasattr(x, "dropna") else x.items())


def numbered_categories(rows: Any, table: Table, options: Options) -> tuple[str, ...]:
    """A frame's categorical columns that would pass for numbers, and have no role declared."""
    names = [] if (frame := frames.as_frame(rows)) is None else frames.categorical(frame)
    return tuple(
        name
        for name in names
        if len(numbers_among(first_labels(table.columns[name][:WARM_UP], 16)))
        and not (declared_role(name, options) or options.rule_of(name))
    )
