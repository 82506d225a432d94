"""The stacked density as a river anomaly detector."""

import math
import os
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields as declared_fields
from dataclasses import replace
from datetime import timedelta
from operator import is_
from typing import Any, Self

from river.base import AnomalyDetector

from anydensity._anomaly.alert import Event
from anydensity._anomaly.mode import Mode
from anydensity._data.table import Flat, Table, flat_copy
from anydensity._data.where import conditions, select
from anydensity._jit.arrays import Floats
from anydensity._model.learner import Learner
from anydensity._model.snapshot import Snapshot
from anydensity._options import Options
from anydensity._queries.explain import explain
from anydensity._queries.forecast import FORECAST_LEVELS, Key, forecast
from anydensity._queries.marginal import marginal
from anydensity._queries.modes import modes
from anydensity._queries.predict import LEVELS, impute, predict
from anydensity._queries.sample import sample
from anydensity._queries.situation import Given
from anydensity._storage import modelfile
from anydensity._storage.files import write_atomically
from anydensity._training.anytime.fitting import fit_table
from anydensity._training.single.stepper import Stepper

_MAX_WAITING = 1024
_MAX_EVENTS = 10_000
_MAX_STEPS = 32  # waiting records that are quicker learned one by one than as a table


class StackedDensity(AnomalyDetector):  # type: ignore[misc]
    """The joint density of a stream of records, with nothing to tune.

    Rows are a data frame or a list of dicts, matched by name, or a 2-D array, matched by
    position. The first 128 records are the warm-up: until then arrays of scores hold NaN, and
    `score_one` gives 0.0. The keywords are the command line's learning options.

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
        given = {option.name: getattr(self, option.name) for option in declared_fields(Options)}
        self._waiting: list[Any] = []
        self._learner = Learner(Options.of(given))
        conditions(self._learner.options.where)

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
        events = learner.update(select(table, learner.options.where)).events
        self._events.extend(replace(it, row=before + it.row) for it in events)

    def learn_one(self, x: Mapping[Any, Any]) -> None:
        scored, flat = self._scored
        if not (flat and x is scored and x == flat and all(map(is_, x.values(), flat.values()))):
            flat = flat_copy(x)
        self._waiting.append(x if flat is None else flat)
        if flat is None or not self._state.ready or len(self._waiting) == _MAX_WAITING:
            self._catch_up()

    def learn_many(self, X: Any) -> None:
        """Learn rows in order. Older ones fade. How they are split over calls does not matter."""
        table = self._table(X)
        if not self._learner.positions and not _is_records(X):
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
        *,
        budget: float | str = 10.0,
        strategy: str = "adaptive",
        folds: int | None = None,
        clock: Callable[[], float] | None = None,
    ) -> Self:
        """Start afresh on a table whose order means nothing, for `budget` seconds.

        With no `clock`, such as `time.monotonic`, seconds are estimated work, and a fit repeats.
        """
        table = Table.of(X)
        options = self._learner.options
        self._learner = fit_table(
            select(table, options.where), options, budget, strategy, folds, clock
        )
        self._learner.positions = () if _is_records(X) else tuple(table.columns)
        return self

    def score_one(self, x: Mapping[Any, Any]) -> float:
        """The record's surprise, as the next of its key: higher is stranger."""
        if (surprise := self._step(x)) is None:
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
        return predict(self._now, self._table(X), _listed(fields), quantiles)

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
        return forecast(self._now, _listed(fields), horizon, quantiles, key, above, below)

    def marginal(
        self,
        fields: str | Sequence[str],
        *,
        given: Given = None,
        points: int | None = None,
        quantiles: Sequence[float] = LEVELS,
    ) -> dict[str, Any]:
        """The density of one or two fields on a mesh, and their quantiles."""
        return marginal(self._now, _listed(fields), given, points, quantiles)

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
        return Table.of(rows, self._learner.positions or self._learner.schema.names)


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
    given: dict[str, Any] = {
        name: list(value) if isinstance(value, tuple) else value  # river cannot clone ()
        for name, value in vars(learner.options).items()
    }
    model = StackedDensity(**given)
    model._learner = learner
    return model


def _listed(fields: str | Sequence[str]) -> list[str]:
    return [fields] if isinstance(fields, str) else list(fields)


def _is_records(rows: Any) -> bool:
    return isinstance(rows, Sequence) and (not rows or isinstance(rows[0], Mapping))
