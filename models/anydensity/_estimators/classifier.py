"""Supervised grids as a classifier for river and scikit-learn."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from river.base import Classifier
from sklearn.base import ClassifierMixin
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from anydensity._classification import Target
from anydensity._classification.classes import MAX_NAMED_CLASSES
from anydensity._data.table import Table, is_records
from anydensity._errors import InputError
from anydensity._estimators.base import Estimator, as_record, numbered_categories
from anydensity._estimators.summary import Summary
from anydensity._jit.arrays import Floats
from anydensity._options import Options
from anydensity._state import clone

_CLASS = "(class)"


class GridClassifier(ClassifierMixin, Estimator, Classifier):  # type: ignore[misc]
    """Predicts a class from numeric and categorical fields, with nothing to tune or scale.

    It stacks MODL data grids, which it searches for again as the stream goes on. Fields may be
    missing, and may come and go. The keywords are the command line's options of the same names.

    >>> model = GridClassifier()
    >>> for n in range(300):
    ...     model.learn_one({"load": n * 7 % 100}, "slow" if n * 7 % 100 > 80 else "ok")
    >>> model.predict_one({"load": 95})
    'slow'
    """

    def __init__(
        self,
        *,
        fields: Sequence[str] | None = None,
        ignore: Sequence[str] | None = None,
        categorical: Sequence[str] | None = None,
        numeric: Sequence[str] | None = None,
        seed: int = 0,
    ) -> None:
        self.fields = fields
        self.ignore = ignore
        self.categorical = categorical
        self.numeric = numeric
        self.seed = seed
        self._start(Target(self._options()))

    def _options(self, more: Sequence[str] = ()) -> Options:
        given = {name: getattr(self, name) for name in ("fields", "ignore", "numeric", "seed")}
        declared = Options.of({"categorical": self.categorical}).categorical
        return Options.of(given | {"target": _CLASS, "categorical": [*declared, *more, _CLASS]})

    def _start(self, target: Target, names: Sequence[str] = ()) -> None:
        self._target, self._names = target, names
        self._young: Target | None = None  # answers during the warm-up
        self._classes: dict[Hashable, int] = {}  # the target learns these numbers

    def _apply_params(self) -> None:
        options = self._options()
        if not self._classes:
            self._start(Target(options))

    def __sklearn_is_fitted__(self) -> bool:
        return bool(self._classes)

    @property
    def _positions(self) -> Sequence[str]:
        return self._names

    def _summary(self) -> Summary:
        if not self._classes:
            return Summary("It has learned no records.")
        it = (self._young or self._target).summary()
        return Summary.of(f"Learned {it['records']:,} records of {len(self._classes)} classes.", it)

    @property
    def classes_(self) -> Any:
        """In the order of `predict_proba`'s columns: sorted by `fit`, and then as they were met."""
        if not self._classes:
            raise AttributeError("classes_ is set by learning")
        classes = list(self._classes)
        if len({*map(type, classes)}) == 1 and np.isscalar(classes[0]):
            return np.array(classes)
        return np.fromiter(classes, object, len(classes))

    def fit(self, X: Any, y: Any) -> Self:
        """Start afresh on rows and their classes. It can go on with `learn_one`."""
        table = self._read_all(X, options := self._options())
        if y is None:
            raise InputError("GridClassifier requires y to be passed, but the target y is None")
        y = column_or_1d(np.asarray(y), warn=True)
        if y.dtype == object and (missing := [at for at, it in enumerate(y) if _is_missing(it)]):
            raise InputError(f"y has no class for row {missing[0]}; leave such rows out")
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        if len(y) != table.size:
            raise InputError(f"X has {table.size} rows, and y has {len(y)}")
        if len(classes) > MAX_NAMED_CLASSES:
            raise InputError(f"y has {len(classes)} classes, and the limit is {MAX_NAMED_CLASSES}")
        target = Target(self._options(numbered_categories(X, table, options)))
        labelled = Table(table.size, {**table.columns, _CLASS: codes.astype(float)}, table.rejected)
        target.update(labelled.take(np.random.default_rng(self.seed).permutation(table.size)))
        target.finish()
        self._start(target, () if is_records(X) else tuple(table.columns))
        self._classes = {it: code for code, it in enumerate(classes.tolist())}
        return self

    def predict_proba(self, X: Any) -> Floats:
        """[rows, classes], in the order of `classes_`."""
        self._require_fitted()
        return self._probabilities(self._read(self._matched(X), self._target.options, self._names))

    def predict(self, X: Any) -> Any:
        """Each row's likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def _probabilities(self, table: Table) -> Floats:
        """Given that the class is one of those met so far."""
        if table.rejected:
            row, reason = next(iter(table.rejected.items()))
            raise InputError(f"row {row} cannot be read: {reason.replace('_', ' ')}")
        found = (self._young or self._target).predict(table)
        shares = np.zeros((table.size, len(self._classes)))
        shares[:, [*map(int, found.classes)]] = found.probabilities[:, :-1]
        return np.asarray(shares / shares.sum(axis=1, keepdims=True))

    @property
    def _multiclass(self) -> bool:
        return True

    def learn_one(self, x: Mapping[Any, Any], y: Hashable) -> None:
        """A record whose class is None or NaN is skipped."""
        if _is_missing(y):
            return
        if y not in self._classes and len(self._classes) == MAX_NAMED_CLASSES:
            raise InputError(
                f"{y!r} is one class over the limit of {MAX_NAMED_CLASSES}; to predict a number, "
                "use a regressor, or `query predict` on a density"
            )
        table = _table({**as_record(x), _CLASS: self._classes.get(y, len(self._classes))})
        self._classes.setdefault(y, len(self._classes))
        self._target.update(table)
        if self._target.ready:
            self._young = None
        elif self._young and self._target.records.bit_count() > 1:
            self._young.update(table)
        else:  # infer the fields afresh each time that the records double
            self._young = clone(self._target)
            self._young.finish()

    def predict_proba_one(self, x: Mapping[Any, Any], **kwargs: Any) -> dict[Any, float]:
        """Each class's probability, given that it is one of those met so far."""
        if not self._classes:
            return {}
        [shares] = self._probabilities(_table(as_record(x))).tolist()
        return dict(zip(self._classes, shares, strict=True))


def _is_missing(y: Any) -> bool:
    """None, NaN, or pandas' NA, which compares as itself."""
    same = y == y
    return y is None or not (isinstance(same, bool | np.bool_) and same)


def _table(record: Mapping[Any, Any]) -> Table:
    table = Table.from_records([record])
    if table.rejected:
        raise InputError(f"the record cannot be read: {table.rejected[0].replace('_', ' ')}")
    return table
