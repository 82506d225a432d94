"""Whole fits. With no clock a budget is counted in work, so these repeat exactly."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal

from anydensity import StackedDensity, load
from anydensity._data.ranges import estimate_ranges
from anydensity._data.table import Table
from anydensity._densities.base import Space
from anydensity._densities.grid import GridSpec
from anydensity._densities.kernel_density import KernelSpec
from anydensity._model.snapshot import Snapshot
from anydensity._options import Options
from anydensity._training.anytime import fitting
from anydensity._training.anytime.budget import Budget
from anydensity._training.anytime.search import Folds, Search, single_best, stacked, uniform
from anydensity._training.anytime.static import sequence

MEANS = np.array([[0.0, 0.0], [6.0, 1.0], [2.0, 7.0]])
COV = np.array([[1.0, 0.6], [0.6, 1.0]])


def clusters(n, seed=0):
    rng = np.random.default_rng(seed)
    return MEANS[rng.integers(0, 3, n)] + rng.multivariate_normal([0, 0], COV, n)


TEST = clusters(4000, 1)
TRUTH = logsumexp([multivariate_normal(m, COV).logpdf(TEST) for m in MEANS], 0, 1 / 3).mean()


def shortfall(learner):
    return TRUTH - learner.score(Table.of(TEST)).log_density.mean()


def held_out_gain(result):
    return Snapshot.of(result.learner).describe()["information_gain"]


def search_on(rows, count, size):
    resolution, gate = estimate_ranges(rows, np.full(2, np.nan))
    folds = Folds(Space(resolution, np.zeros(0, np.int64)), gate, rows, count, size)
    return Search(folds, Budget(10), 0, lambda search: None)


@pytest.mark.parametrize("folds", [1, 3])
@pytest.mark.parametrize("strategy", fitting.STRATEGIES)
def test_each_strategy_comes_near_the_true_density_and_is_normalised(strategy, folds):
    model = StackedDensity().fit(clusters(3000), budget=0.3, strategy=strategy, folds=folds)
    assert -0.01 < shortfall(model._learner) < (0.4 if strategy == "uniform" else 0.06)
    axis = np.arange(-14, 21, 0.2)
    mesh = np.array(list(itertools.product(axis, axis)))
    assert np.exp(model.logpdf(mesh)).sum() * 0.04 == pytest.approx(1, abs=0.005)


def test_the_static_rules_weight_the_papers_sequence_as_they_say():
    found = {}
    for rule in (single_best, uniform, stacked):
        sequence(search := search_on(clusters(600), 1, 300), rule)
        found[rule] = search.ensemble.scores.mean()
    kinds = [candidate.spec.kind for candidate in search.built]
    assert kinds == ["kernels"] * 8 + ["gaussian"] * 4
    table = np.stack([candidate.scores for candidate in search.built])
    best = minimize(lambda x: -logsumexp(table, 0, softmax(x)[:, None]).mean(), np.zeros(12))
    assert found[single_best] == pytest.approx(table.mean(axis=1).max())
    assert found[uniform] == pytest.approx(logsumexp(table, 0, 1 / 12).mean())
    assert found[stacked] == pytest.approx(-best.fun, abs=2e-3)


@pytest.mark.parametrize(("count", "size"), [(1, 20), (4, 25), (3, 10)])
def test_no_fold_trains_on_a_row_that_it_validates(count, size):
    rows = clusters(100)
    folds = search_on(rows, count, size).folds
    for fold in range(count):
        both = np.vstack([folds.training(fold, 1000).rows, folds.validation(fold)])
        np.testing.assert_array_equal(np.sort(both, axis=0), np.sort(rows, axis=0))


def test_the_refit_takes_in_the_validation_rows():
    sequence(search := search_on(clusters(600), 3, 200), uniform)
    kernels, *_, mixture = (slot.member for slot in search.pool().slots[3:])
    assert kernels.clock[0] == 600
    assert mixture.totals[0][:, 0].sum() == pytest.approx(600, abs=2)
    assert search.built[-1].members[0].totals[0][:, 0].sum() == pytest.approx(400, abs=2)


def test_answers_improve_on_growing_subsets_and_end_within_the_budget():
    rows = np.random.default_rng(0).gamma(2.0, size=(200_000, 3)).cumprod(axis=1)
    result = fitting.fit([Table.of(rows)], Options(), budget := Budget(1.0))
    gains, sizes = np.array([(step.gain, step.rows) for step in result.profile[2:]]).T
    assert (np.diff(gains) > 0).all()
    # The first step pays for 4/9 of the training rows, so the subsets can grow only 2.25-fold.
    assert sizes[-1] > 2 * sizes[0]
    assert sizes[-1] > 0.95 * result.sampled  # all but those that validate or are held out
    assert 0.8 < budget.elapsed <= 1.0
    assert held_out_gain(result) == pytest.approx(gains[-1], abs=0.15)


@pytest.mark.parametrize("strategy", fitting.STRATEGIES)
def test_a_machine_ten_times_slower_keeps_to_its_budget(strategy):
    budget = None
    budget = Budget(2.0, lambda: budget._work * 1e-8 if budget else 0.0)
    fitting.fit([Table.of(clusters(60_000))], Options(), budget, strategy)
    assert budget.elapsed < 2.2


def test_an_endless_input_gets_early_answers_and_only_its_share_of_the_budget():
    budget, table = Budget(3.0), Table.of(clusters(5000))

    def endless():
        while True:
            budget.spend(5e7)
            yield table

    result = fitting.fit(endless(), Options(), budget)
    assert not result.complete
    first = next(step for step in result.profile if step.gain > 0.5)
    assert first.seconds < 1
    assert first.records < result.learner.records
    assert budget.elapsed <= 3


def test_ctrl_c_keeps_the_best_so_far():
    def on_step(step):
        if step.gain > 0.5:
            raise KeyboardInterrupt

    result = fitting.fit([Table.of(clusters(3000))], Options(), b := Budget(60), on_step=on_step)
    assert b.interrupted
    assert b.elapsed < 1
    assert held_out_gain(result) > 0.5


def test_ctrl_c_while_reading_fits_what_has_been_read():
    def tables():
        yield Table.of(clusters(3000))
        raise KeyboardInterrupt

    result = fitting.fit(tables(), Options(), budget := Budget(60))
    assert budget.elapsed < 1
    assert not result.complete
    assert shortfall(result.learner) < 0.06


def test_a_silent_input_is_given_up_when_the_budget_ends():
    budget = Budget(20, itertools.count().__next__)
    with pytest.raises(ValueError, match="the budget ended with only 0 usable records"):
        fitting.fit(itertools.repeat(None), Options(), budget)
    assert budget.elapsed < 23


def test_a_second_fit_starts_afresh():
    model = StackedDensity().fit(np.hstack([TEST, TEST**2]), budget=0.01)
    assert shortfall(model.fit(clusters(3000), budget=0.1)._learner) < 0.06


def test_a_search_that_gains_no_more_ends_early():
    fitting.fit([Table.of(clusters(200))], Options(), budget := Budget(3600), folds=1)
    assert budget.elapsed < 10


@pytest.mark.parametrize("spec", [GridSpec, KernelSpec])
def test_a_failing_member_is_counted_and_harms_nothing(monkeypatch, spec):
    monkeypatch.setattr(spec, "fit", lambda *_: 1 / 0)
    learner = StackedDensity().fit(clusters(3000), budget=0.3)._learner
    assert learner.ensemble.pool.failures > 0
    assert shortfall(learner) < 0.06


def test_a_fit_repeats_saves_and_goes_on_learning(tmp_path):
    model, again = (StackedDensity(seed=3).fit(clusters(2000), budget="200ms") for _ in range(2))
    again.save(tmp_path / "m.anyd")
    again = load(tmp_path / "m.anyd")
    np.testing.assert_array_equal(model.score_many(TEST), again.score_many(TEST))
    for each in (model, again):
        each.learn_many(clusters(3000, 2) + 30)
    np.testing.assert_array_equal(model.logpdf(TEST), again.logpdf(TEST))
    assert model.logpdf(TEST + 30).mean() > TRUTH - 0.3


def test_p_values_are_calibrated_on_rows_that_were_never_learned():
    learner = StackedDensity().fit(clusters(40_000), budget=2)._learner  # holds out 2,000 rows
    assert 0.03 < (learner.score(Table.of(TEST)).p_value < 0.05).mean() < 0.07


def test_units_and_one_extreme_value_change_only_the_jacobian():
    rows = clusters(3000) * [1e12, 1e-9]
    rows[17, 0] = 1e300
    model = StackedDensity().fit(rows, budget=0.3)
    assert model.logpdf(TEST * [1e12, 1e-9]).mean() + np.log(1e3) == pytest.approx(TRUTH, abs=0.06)


@pytest.mark.parametrize("strategy", ["adaptive", "stacked", "single-mixture"])
@pytest.mark.parametrize("shape", ["tiny", "wide", "categories", "constant", "holes"])
def test_awkward_tables_get_finite_scores(shape, strategy):
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    frame = {
        "tiny": pd.DataFrame(clusters(16)),
        "wide": pd.DataFrame(rng.normal(size=(40, 100))),
        "categories": pd.DataFrame(rng.choice(list("abc"), (300, 3))),
        "constant": pd.DataFrame({"one": 1.0, "x": x, "copy": x}),
        "holes": pd.DataFrame({"x": x, "y": np.where(x > 1.5, x, np.nan), "up": x > 0}),
    }[shape]
    model = StackedDensity().fit(frame, budget=0.15, strategy=strategy)
    assert np.isfinite([model.logpdf(frame), model.score_many(frame)]).all()
    assert model._learner.ensemble.pool.failures == 0


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"target": "x0"}, {}, "--target"),
        ({"key": "x0"}, {}, "--key"),
        ({"time": "x0"}, {}, "--time"),
        ({"rules": {"x0": {"transform": "rate"}}}, {}, "a transform of 'x0'"),
        ({}, {"strategy": "best"}, "expected adaptive, single-mixture"),
        ({}, {"folds": 0}, "from 1 to 20"),
        ({}, {"budget": -1}, "a time above 0"),
        ({}, {}, "at least 8 records, and there are 6"),
    ],
)
def test_refusals(options, arguments, message):
    given = {"budget": 1, "strategy": "adaptive", "folds": None, "clock": None} | arguments
    with pytest.raises(ValueError, match=message):
        fitting.fit_table(Table.of(clusters(6)), Options.of(options), **given)


@pytest.mark.parametrize("seed", [0, 1])
def test_a_table_simulated_from_the_fits_own_seed_is_split_at_random(seed):
    x = np.random.default_rng(seed).random((1000, 1))
    model = StackedDensity(seed=seed, budget=0.05).fit(x)
    assert model.logpdf(np.linspace(0.02, 0.98, 49)[:, None]) == pytest.approx(0, abs=0.5)
