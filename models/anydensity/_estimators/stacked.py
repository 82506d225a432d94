"""The stacked density as a river anomaly detector, and a scikit-learn density estimator."""

import math
import os
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from operator import is_
from typing import Any, Self

from river.base import AnomalyDetector

from anydensity._anomaly.alert import Event
from anydensity._anomaly.mode import Mode
from anydensity._data.table import Flat, Table, flat_copy, is_records
from anydensity._data.warmup import WARM_UP
from anydensity._data.where import conditions, select
from anydensity._errors import InputError
from anydensity._estimators.base import DensityEstimator, as_record, numbered_categories
from anydensity._estimators.summary import Summary
from anydensity._jit.arrays import Floats
from anydensity._model.learner import Learner
from anydensity._model.snapshot import Snapshot
from anydensity._options import Options, declared, names_of
from anydensity._queries.explain import explain
from anydensity._queries.forecast import FORECAST_LEVELS, Key, forecast
from anydensity._queries.marginal import marginal
from anydensity._queries.modes import modes
from anydensity._queries.predict import LEVELS, impute, predict
from anydensity._queries.sample import sample
from anydensity._queries.situation import Given
from anydensity._storage import modelfile
from anydensity._storage.files import write_atomically
from anydensity._training.anytime.fitting import fit_table, needs_order
from anydensity._training.anytime.weights import checked
from anydensity._training.single.stepper import Stepper

_FREE_OPTIONS = "alert_rate", "incident_rate", "memory", "max_keys", "seed"  # of what is learned
_MAX_WAITING = 1024
_MAX_EVENTS = 10_000
_MAX_STEPS = 32  # waiting records that are quicker learned one by one than as a table


class StackedDensity(DensityEstimator, AnomalyDetector):  # type: ignore[misc]
    """The joint density of a stream of records, with nothing to tune.

    Rows are a data frame or a list of dicts, matched by name, or a 2-D array, matched by
    position. The first 128 records are the warm-up: until then arrays of scores hold NaN, and
    `score_one` gives 0.0. The keywords are the command line's learning options, and the `budget`
    of `fit`.

    >>> import numpy as np
    >>> rows = np.random.default_rng(0).normal(size=(2000, 2))
    >>> model = StackedDensity(seed=0)
    >>> model.learn_many(rows)
    >>> ordinary, strange = model.score_many([[0.1, -0.3], [6.0, 6.0]])
    >>> bool(ordinary < 1 < 5 < strange)
    True
    """

    _stepper: Stepper | None = None
    _scored: tuple[object, Flat | None] = None, None  # the record last scored, and a copy of it

    def __init__(
        self,
        *,
        fields: Sequence[str] | None = None,
        ignore: Sequence[str] | None = None,
        categorical: Sequence[str] | None = None,
        numeric: Sequence[str] | None = None,
        resolution: Mapping[str, float] | None = None,
        where: str | Sequence[str] | dict[str, object] | None = None,
        key: str | Sequence[str] | None = None,
        time: str | None = None,
        timezone: str = "UTC",
        target: str | None = None,
        memory: float | str | None = None,
        max_keys: int = 10_000,
        rules: Mapping[str, Mapping[str, Any]] | None = None,
        alert_rate: float | str = 0.001,
        incident_rate: float | str | None = None,
        seed: int = 0,
        budget: float | str = 10.0,
    ) -> None:
        self.fields = fields
        self.ignore = ignore
        self.categorical = categorical
        self.numeric = numeric
        self.resolution = resolution
        self.where = where
        self.key = key
        self.time = time
        self.timezone = timezone
        self.target = target
        self.memory = memory
        self.max_keys = max_keys
        self.rules = rules
        self.alert_rate = alert_rate
        self.incident_rate = incident_rate
        self.seed = seed
        self.budget = budget
        self._waiting: list[Any] = []
        self._learner = Learner(self._options())

    def _options(self) -> Options:
        options = Options.of({name: getattr(self, name) for name in declared(Options)})
        conditions(options.where)
        return options

    def _apply_params(self) -> None:
        options, learner = self._options(), self._learner
        if _is_blank(learner):
            self._learner = Learner(options)
        else:
            free = {name: getattr(options, name) for name in _FREE_OPTIONS}
            learner.reconfigure(replace(learner.options, **free))

    def __sklearn_is_fitted__(self) -> bool:
        return self._learner.ready

    @property
    def _positions(self) -> Sequence[str]:
        return self._state.positions

    def _summary(self) -> Summary:
        it = self._now.describe()
        if not self._learner.ready:
            return Summary(f"Warming up: {it['records']} of {WARM_UP} records.")
        keys = f" of {it['keys']['active']:,} keys" if self._learner.options.key else ""
        state = f"Learned {it['records']:,} records{keys}."
        if it["log_density"] is not None:
            state += (
                f" Mean log density {it['log_density']:.2f}, which is "
                f"{it['information_gain']:.2f} nats above one Gaussian's."
            )
        return Summary.of(state, it)

    def __getstate__(self) -> dict[str, Any]:
        self._catch_up()
        return vars(self) | {"_stepper": None, "_scored": (None, None)}

    def clone(self, new_params: Any = None, include_attributes: bool = False) -> Any:
        self.__dict__ = self.__getstate__()  # river copies the attributes one by one
        return super().clone(new_params, include_attributes)

    @property
    def _learner(self) -> Learner:
        """Single records wait until the model is needed, which changes no result."""
        self._catch_up()
        return self._state

    @_learner.setter
    def _learner(self, learner: Learner) -> None:
        self._state, self._waiting, self._stepper = learner, [], None
        self._events: deque[Event] = deque(maxlen=_MAX_EVENTS)

    def _catch_up(self) -> None:
        if self._stepper:
            with self._stepper.lock:
                self._stepper.settle()
        if self._waiting:
            records, self._waiting = self._waiting, []
            self._update(Table.from_records(records))

    def _update(self, table: Table) -> None:
        learner, before = self._state, self._state.seen
        events = learner.update(select(table, learner.options.where), alerts=False).events
        self._events.extend(replace(it, row=before + it.row) for it in events)

    def learn_one(self, x: Mapping[Any, Any]) -> None:
        x, (scored, flat) = as_record(x), self._scored
        if not (flat and x is scored and x == flat and all(map(is_, x.values(), flat.values()))):
            flat = flat_copy(x)
        self._waiting.append(x if flat is None else flat)
        if flat is None or not self._state.ready or len(self._waiting) == _MAX_WAITING:
            self._catch_up()

    def learn_many(self, X: Any) -> None:
        """Learn rows in order. Older ones fade. How they are split over calls does not matter."""
        table = self._table(X)
        if _is_blank(self._learner):
            self._learner = Learner(_for_frame(X, table, self._learner.options))
        if not self._learner.positions and not is_records(X):
            self._learner.positions = tuple(table.columns)
        self._update(table)

    def incidents(self) -> list[dict[str, Any]]:
        """The events of incidents since the last call, oldest first; the last 10,000 at most.

        They are those of `--incidents`, less the `id`. `row` counts the rows that were learned.

        >>> import numpy as np
        >>> cpu = np.random.default_rng(0).normal(25, 3, 1100)
        >>> cpu[1000:1020] = 99
        >>> model = StackedDensity()
        >>> model.learn_many([{"cpu": value} for value in cpu])
        >>> opened, resolved = model.incidents()
        >>> opened["row"], opened["fields"][0]["direction"], resolved["reason"]
        (1000, 'high', 'recovered')
        """
        self._catch_up()
        return [self._events.popleft().as_dict() for _ in range(len(self._events))]

    def fit(
        self,
        X: Any,
        y: object = None,
        sample_weight: Any = None,
        *,
        budget: float | str | None = None,
        strategy: str = "adaptive",
        folds: int | None = None,
        clock: Callable[[], float] | None = None,
    ) -> Self:
        """Start afresh on a table whose order means nothing, for `budget` seconds.

        With no `clock`, such as `time.monotonic`, seconds are estimated work, and a fit repeats.
        With a `key`, `time`, `target` or transform, order matters, and it is `learn_many` afresh.
        """
        table = self._read_all(X, options := self._options())
        options, events = _for_frame(X, table, options), []
        weights = None if sample_weight is None else checked(sample_weight, table.size)
        table = select(table, options.where)
        if not needs_order(options):
            budget = self.budget if budget is None else budget
            learner = fit_table(table, options, budget, strategy, folds, clock, weights)
        elif weights is None:
            events = (learner := Learner(options)).update(table, alerts=False).events
            learner.finish()
        else:
            raise InputError("sample_weight cannot go with a key, time, target or transform")
        self._learner, learner.positions = learner, () if is_records(X) else tuple(table.columns)
        self._events.extend(events)
        return self

    def score_one(self, x: Mapping[Any, Any]) -> float:
        """The record's surprise, as the next of its key: higher is stranger."""
        if (surprise := self._step(x := as_record(x))) is None:
            table = Table.from_records([x])
            scores = self._learner.score(table, log_density=False, mode=Mode.SCORE_NEXT)
            surprise = float(scores.surprise[0])
        return 0.0 if math.isnan(surprise) else surprise

    def _step(self, x: Mapping[Any, Any]) -> float | None:
        """Learn the few records that wait, and score one, unless any of them needs a table."""
        if len(self._waiting) > _MAX_STEPS:
            self._catch_up()
        stepper = self._stepper = self._stepper or Stepper(self._state, self._events.extend)
        with stepper.lock:
            while self._waiting and stepper.learn(self._waiting[0]):
                del self._waiting[0]
            self._scored = x, (flat := flat_copy(x))
            return None if self._waiting or flat is None else stepper.score(flat)

    def score_many(self, X: Any) -> Floats:
        """Each row's surprise by itself. Only its time can make it the next of its key."""
        return self._learner.score(self._table(X), log_density=False).surprise

    def logpdf(self, X: Any) -> Floats:
        """Each row's log density, with its missing fields marginalised."""
        return self._learner.score(self._table(X)).log_density

    def explain(self, X: Any, *, most: int | None = None) -> list[list[dict[str, Any]]]:
        """Each row's fields, most to blame first, with what was expected given the others."""
        return explain(self._now, self._table(X), most)

    def predict(
        self, X: Any, fields: str | Sequence[str] = (), *, quantiles: Sequence[float] = LEVELS
    ) -> list[list[dict[str, Any]]]:
        """The distribution of `fields` given each row's others; by default, of those it lacks."""
        if not self._learner.target:
            self._require_fitted()
        return predict(self._now, self._table(X), names_of(fields), quantiles)

    def impute(self, X: Any) -> list[dict[str, object]]:
        """For each row, the fields that it lacks: conditional medians, and likeliest labels."""
        return impute(self._now, self._table(X))

    def forecast(
        self,
        fields: str | Sequence[str],
        horizon: float | str | timedelta,
        quantiles: Sequence[float] = FORECAST_LEVELS,
        key: Key = None,
        *,
        above: float | None = None,
        below: float | None = None,
    ) -> dict[str, Any]:
        """Each field's quantiles at the key's own pace, from the step after its last record.

        `horizon` is seconds, a `timedelta`, or text such as `6h`. With `above` or `below`, each
        field also has `crossing`: the quantiles of the time at which it gets there.

        >>> model = StackedDensity(time="t")
        >>> model.learn_many([{"t": 1.7e9 + 60 * n, "disk": 40 + n / 50} for n in range(1000)])
        >>> [disk] = model.forecast("disk", "2d", above=90)["fields"]
        >>> round((disk["crossing"]["0.5"] - 1.7e9) / 60, -2)
        2500.0
        """
        return forecast(self._now, names_of(fields), horizon, quantiles, key, above, below)

    def marginal(
        self,
        fields: str | Sequence[str],
        *,
        given: Given = None,
        points: int | None = None,
        quantiles: Sequence[float] = LEVELS,
    ) -> dict[str, Any]:
        """The density of one or two fields on a mesh, and their quantiles."""
        return marginal(self._now, names_of(fields), given, points, quantiles)

    def modes(self, most: int = 8, *, given: Given = None) -> list[dict[str, Any]]:
        """The main modes as clusters, largest first."""
        return modes(self._now, most, given)

    def sample(
        self, n: int = 1, *, seed: int | None = None, given: Given = None
    ) -> list[dict[str, object]]:
        """Draw records. `given` is a partial record, which may hold the key and the time."""
        return sample(self._now, n, seed, given)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file. It holds a sample of the records that were learned."""
        write_atomically(path, modelfile.dumps(self._learner))

    @property
    def _now(self) -> Snapshot:
        return Snapshot(self._learner)

    def _table(self, rows: Any) -> Table:
        learner = self._learner
        return self._read(rows, learner.options, learner.positions or learner.schema.names)


def load(path: str | os.PathLike[str]) -> StackedDensity:
    """Open a model file, from `save`, a command's `--save` or the daemon. It can keep learning.

    >>> import tempfile
    >>> import numpy as np
    >>> rows = np.random.default_rng(0).normal(size=(500, 2))
    >>> model = StackedDensity()
    >>> model.learn_many(rows)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model.save(f"{folder}/model.anyd")
    ...     restored = load(f"{folder}/model.anyd")
    >>> np.allclose(restored.logpdf(rows), model.logpdf(rows))
    True
    """
    learner, _ = modelfile.read(path)
    model = StackedDensity(**vars(learner.options))
    model._learner = learner
    return model


def _is_blank(learner: Learner) -> bool:
    return not (learner.seen or learner.records)


def _for_frame(rows: Any, table: Table, options: Options) -> Options:
    more = numbered_categories(rows, table, options)
    return replace(options, categorical=(*options.categorical, *more))
