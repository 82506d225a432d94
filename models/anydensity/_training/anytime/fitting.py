"""A whole fit: read, search, refit, and wrap the answer as a model."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from anydensity._anomaly.mode import Mode
from anydensity._data.ranges import estimate_ranges
from anydensity._data.schema import Schema
from anydensity._data.table import Table
from anydensity._densities.base import Space
from anydensity._densities.catalog import initial_specs
from anydensity._densities.tree import TreeSpec
from anydensity._ensemble.online import OnlineEnsemble
from anydensity._ensemble.reservoir import Reservoir
from anydensity._errors import InputError
from anydensity._jit.arrays import Floats
from anydensity._model import step
from anydensity._model.learner import Learner
from anydensity._options import Options, seconds
from anydensity._training.anytime.adaptive import adaptive
from anydensity._training.anytime.budget import Budget, Clock
from anydensity._training.anytime.sampler import Sampler
from anydensity._training.anytime.search import Folds, Search, single_best, stacked, uniform
from anydensity._training.anytime.static import sequence, single_mixture
from anydensity._training.anytime.weights import resampled, taken_out, weighted

STRATEGIES: dict[str, Callable[[Search], None]] = {
    "adaptive": adaptive,
    "single-mixture": single_mixture,
    "single-best": partial(sequence, rule=single_best),
    "uniform": partial(sequence, rule=uniform),
    "stacked": partial(sequence, rule=stacked),
}
MAX_FOLDS = 20
MIN_ROWS = 8
_MAX_CELLS = 2**22  # of the sample
_CELLS = 2**19  # for a budget of a second; a longer one goes to larger members too
_READING_SHARE = 0.6  # of the budget
_MIN_WAIT = 5.0  # seconds for the first records, however short the budget
_PREVIEW = 0.25  # seconds for an early answer, while the table is still being read
_PREVIEW_ROWS = 8192
_FEW_ROWS = 256  # with more, a validation set does as well as folds that share the same time
_MAX_HELD_OUT = 4096
_MAX_VALIDATED = 16384


@dataclass(frozen=True)
class Step:
    """A point of the performance profile."""

    seconds: float
    gain: float  # nats a validation row, over one Gaussian
    members: int
    rows: int  # the most that a member was trained on
    records: int  # read so far


@dataclass(frozen=True)
class Result:
    """A fitted model, its performance profile, and how many rows its sample held."""

    learner: Learner
    profile: list[Step]
    sampled: int
    complete: bool  # whether the whole table was read


def needs_order(options: Options) -> str | None:
    """An option that only a stream can have, if there is one."""
    ordered = {"--target": options.target, "--key": options.key, "--time": options.time}
    for name, rule in options.rules.items():
        ordered[f"a transform of {name!r}"] = rule.get("transform")
    return next(filter(ordered.get, ordered), None)


def check(options: Options, strategy: str, folds: int | None) -> None:
    """Refuse what a fit cannot do."""
    if what := needs_order(options):
        other = "grid or replay" if what == "--target" else "replay"
        raise InputError(f"fit learns one density of unordered rows: for {what}, use {other}")
    if strategy not in STRATEGIES:
        raise InputError(f"the strategy is {strategy!r}: expected {', '.join(STRATEGIES)}")
    if folds is not None and folds not in range(1, MAX_FOLDS + 1):
        raise InputError(f"folds is {folds!r}: expected a whole number from 1 to {MAX_FOLDS}")


def fit(
    tables: Iterable[Table | None],
    options: Options,
    budget: Budget,
    strategy: str = "adaptive",
    folds: int | None = None,
    on_step: Callable[[Step], None] = lambda _: None,
    sampling: Options | None = None,
) -> Result:
    """Fit `tables` within `budget`. None among them stands for a wait.

    `sampling` are the options that `weights.weighted` gave with the table.
    """
    check(options, strategy, folds)
    cells = _CELLS * min(budget.seconds, budget.seconds**0.5)
    sampler = Sampler(sampling or options, int(min(cells, _MAX_CELLS)))
    profile: list[Step] = []
    preview = min(_PREVIEW, budget.seconds / 10)

    def note(search: Search) -> None:
        ensemble = search.ensemble
        used = [c for c, w in zip(ensemble.candidates, ensemble.weights, strict=True) if w > 1e-4]
        rows = max(candidate.rows for candidate in search.built or used)
        profile.append(Step(budget.elapsed, ensemble.gain, len(used), rows, sampler.records))
        on_step(profile[-1])

    def run(split: Folds, deadline: float, closing_rows: int = 0) -> Search:
        search = Search(split, budget, options.seed, note)
        # An interrupted search gets as long as the early ones had, so it answers no worse.
        search.deadline, search.safe_until = deadline, search.began + preview
        search.closing_rows = closing_rows
        note(search)
        try:
            STRATEGIES[strategy](search)
        except KeyboardInterrupt:
            budget.interrupt()
        return search

    def answer_early() -> None:
        drawn = taken_out(*sampler.draw(min(_PREVIEW_ROWS, 2**17 // sampler.width)))
        run(_split(*drawn, options, budget, 1)[0], budget.elapsed + preview)

    complete = _read(iter(tables), sampler, budget, answer_early)
    schema, rows, weights = taken_out(*sampler.draw())
    split, held_out = _split(schema, rows, weights, options, budget, folds)
    for j, entry in enumerate(schema.columns[: split.space.numeric]):
        entry.note(rows, j)
    search = run(split, budget.seconds - min(0.04 * budget.seconds, 0.25), len(held_out))
    learner = _learner(options, schema, search, held_out, sampler.records)
    learner.rejected = dict(sorted(sampler.rejected.items()))
    return Result(learner, profile, len(rows), complete)


def fit_table(
    table: Table,
    options: Options,
    budget: float | str,
    strategy: str,
    folds: int | None,
    clock: Clock | None,
    weights: Floats | None = None,
) -> Learner:
    """`fit` on one table, and any `weights` [n]. With no `clock`, seconds are estimated work."""
    check(options, strategy, folds)
    allowed = seconds(budget)
    if clock:
        warm_up()
    table, sampling = (table, None) if weights is None else weighted(table, weights, options)
    return fit([table], options, Budget(allowed, clock), strategy, folds, sampling=sampling).learner


@cache
def warm_up() -> None:
    """Load or compile every kernel that a fit runs, so that a timed one does not pay for it."""
    values = np.random.default_rng(0).normal(size=(400, 3))
    values[::7, 0], values[:, 2] = np.nan, values[:, 1] > 0
    table, options = Table.of(values), Options(categorical=("x2",))
    ensemble = fit([table], options, Budget(0.05)).learner.ensemble
    assert ensemble
    assert ensemble.reservoir
    sample, rng = ensemble.reservoir.sample(ensemble.pool.space), np.random.default_rng(0)
    for spec in {it.kind: it for it in (*initial_specs(sample.space), TreeSpec(16, 1024))}.values():
        spec.fit(sample, rng, ensemble.pool.slots[-1].member).logpdf(sample.rows)


def _read(
    tables: Iterator[Table | None], sampler: Sampler, budget: Budget, answer: Callable[[], None]
) -> bool:
    """Read for a share of the budget, with an answer now and then. Returns whether all was read."""
    due, last = 2 * _PREVIEW, _READING_SHARE * budget.seconds
    try:
        for table in tables:
            now = budget.elapsed
            if budget.interrupted or (now > last and sampler.records >= MIN_ROWS):
                return False
            if now > max(budget.seconds, _MIN_WAIT):
                sampler.require_fields()
                found = f"only {sampler.records} usable records"
                raise InputError(f"the budget ended with {found} read; give a longer one")
            if due < now < last - 2 * _PREVIEW and sampler.width and sampler.records >= MIN_ROWS:
                answer()
                due = 4 * now
            if table is not None:
                sampler.add(table)
    except KeyboardInterrupt:
        budget.interrupt()
        return False
    except InputError:
        if budget.interrupted:  # Ctrl-C also ends a pipe's writer, perhaps in mid-file
            return False
        raise
    return True


def _split(
    schema: Schema, rows: Floats, weights: Floats | None, options: Options, budget: Budget,
    count: int | None,
) -> tuple[Folds, Floats]:  # fmt: skip
    """The folds, and the rows that are held out of them to calibrate alerts and score the fit."""
    declared = schema.declared_resolution(options)
    resolution, gate = estimate_ranges(rows[:, : len(declared)], declared)
    budget.spend(40 * rows.size)
    rows = rows if (inside := gate.passes(rows)).all() else rows[inside]
    if len(rows) < MIN_ROWS:
        raise InputError(f"a fit needs at least {MIN_ROWS} records, and there are {len(rows)}")
    # Every candidate scores the validation rows, so a short budget can afford few.
    affordable = max(256, int(budget.seconds * 2**15 / max(rows.shape[1], 8)))
    held = min(max(len(rows) // 20, min(len(rows) // 8, 256)), _MAX_HELD_OUT, affordable // 4)
    rest = len(rows) - held
    count = min(count or (5 if rest < _FEW_ROWS else 1), rest)
    size = min(rest, _MAX_VALIDATED, affordable) // count
    size = size if count > 1 else min(size, rest // 5)
    if weights is not None:
        rows = resampled(rows, weights[inside], held + size * np.arange(count + 1), options.seed)
    return Folds(Space(resolution, schema.sizes), gate, rows[held:], count, size), rows[:held]


def _learner(
    options: Options, schema: Schema, search: Search, held_out: Floats, records: int
) -> Learner:
    """The answer, able to go on learning. Rows that it never learned calibrate its alerts."""
    rows = search.folds.rows
    reservoir = Reservoir.empty(rows.shape[1])
    reservoir.add(rows[: len(reservoir.rows)])
    ensemble = OnlineEnsemble.from_pool(search.pool(), reservoir)
    learner = Learner(options, schema, ensemble, records=records, seen=records, reshaped=records)
    estimates = step.estimate(learner, held_out, learn=False)
    context = step.context_of(learner, Table(len(held_out), {}))
    step.detect(learner, held_out, context, estimates, Mode.LEARN)
    learner.forget_incidents()
    learner.detector.review(ensemble.pool, options)
    step.remember(learner, estimates)
    return learner
