import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.exceptions import NotFittedError
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from anydensity import GridClassifier, OnlineMixture, StackedDensity

DENSITIES = [StackedDensity(budget=0.1), OnlineMixture(2)]


def skipped(model):
    reasons = {
        "check_estimator_tags_renamed": "river's base class has a `_more_tags` of its own",
        "check_do_not_raise_errors_in_init_or_set_params": "a stream may never call `fit`, so "
        "keywords are checked at once",
    }
    if isinstance(model, StackedDensity):
        reasons["check_estimators_pickle"] = (
            "it compares `predict` as an array, which here gives each row's missing fields; "
            "`test_a_read_only_copy_scores_and_learns` stands in"
        )
    return reasons


@pytest.mark.filterwarnings("ignore:.*occurred during set_params")
@parametrize_with_checks(
    [StackedDensity(budget=0.005), OnlineMixture(2), GridClassifier()],
    expected_failed_checks=skipped,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def blobs(n, seed=0):
    rng = np.random.default_rng(seed)
    far = rng.random(n) < 0.5
    return rng.normal(size=(n, 2)) + 8 * far[:, None], far


@pytest.mark.parametrize("model", DENSITIES, ids=str)
def test_a_pipeline_scores_as_a_gaussian_mixture_does(model):
    (train, _), (test, _) = blobs(2000), blobs(2000, 1)
    with pytest.raises(NotFittedError):
        model.score_samples(test)
    ours, peer = (
        make_pipeline(StandardScaler(), it).fit(train)
        for it in (clone(model), GaussianMixture(2, random_state=0))
    )
    assert ours.score_samples(test).mean() == pytest.approx(peer.score(test), abs=0.05)
    assert ours.score(test) == pytest.approx(ours.score_samples(test).sum())


def test_a_grid_search_finds_the_keyword_that_fits():
    search = GridSearchCV(OnlineMixture(), {"n_components": [1, 2]}, cv=2).fit(blobs(600)[0])
    assert search.best_params_ == {"n_components": 2}
    rows = pd.DataFrame({"x": np.random.default_rng(0).normal(size=300)})
    grid = {"resolution": [{"x": 20.0}, {"x": 0.01}]}
    search = GridSearchCV(StackedDensity(budget=0.02), grid, cv=2, refit=False).fit(rows)
    assert search.best_index_ == 1


@pytest.mark.parametrize("model", DENSITIES, ids=str)
@pytest.mark.parametrize("weights", [(1, 9), (0.01, 0.09)])
def test_weights_move_the_mass_and_reward_no_memorising(model, weights):
    (train, far), (test, beyond) = blobs(2000), blobs(4000, 1)
    fitted = clone(model).fit(train, sample_weight=np.where(far, *weights[::-1]))
    truth = stats.norm.logpdf(test - 8 * beyond[:, None]).sum(axis=1)
    errors = fitted.score_samples(test) - truth - np.log(np.where(beyond, 0.9, 0.1))
    assert [errors[beyond].mean(), errors[~beyond].mean()] == pytest.approx([0, 0], abs=0.2)


def test_whole_weights_of_categories_are_counts():
    table = pd.DataFrame({"zone": [*"aabbc"], "state": ["up", "down"] * 2 + ["up"]})
    counts = np.array([5000, 1000, 1500, 2500, 0])
    model = StackedDensity(budget=0.1).fit(table, sample_weight=counts)
    assert np.exp(model.score_samples(table)) == pytest.approx(counts / 10_000, abs=0.01)


@pytest.mark.parametrize("weights", [[1.0] * 49, [-1.0] * 50, [np.nan] * 50, [0] * 50])
def test_wrong_weights_are_refused(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        StackedDensity().fit(blobs(50)[0], sample_weight=weights)


def test_with_a_time_fit_learns_the_rows_in_order_afresh():
    walk = pd.DataFrame({"t": 1.7e9 + 60 * np.arange(500), "x": blobs(500)[0][:, 0].cumsum()})
    streamed, fitted = StackedDensity(time="t"), StackedDensity(time="t").fit(walk[::-1])
    streamed.learn_many(walk)
    assert np.array_equal(fitted.fit(walk).score_samples(walk), streamed.logpdf(walk))


def test_set_params_keeps_what_was_learned_and_a_refused_value_changes_nothing():
    rows, model = blobs(300)[0], StackedDensity(budget=0.02).set_params(ignore="x1")
    model.learn_many(rows)
    before = model.logpdf(rows)
    with pytest.raises(ValueError, match="alert rate"):
        model.set_params(seed=5, alert_rate=7)
    assert (model.seed, model.alert_rate) == (0, 0.001)
    model.set_params(ignore="x0", alert_rate=0.01)
    assert np.array_equal(model.logpdf(rows), before)
    assert (list(model.sample()[0]), model._learner.options.alert_rate) == (["x0"], 0.01)
    assert list(model.fit(rows).sample()[0]) == ["x1"]


def test_a_read_only_copy_scores_and_learns(tmp_path):
    rows, model = blobs(600)[0], StackedDensity()
    model.learn_many(rows[:300])
    joblib.dump(model, tmp_path / "model")
    copies = joblib.load(tmp_path / "model", mmap_mode="r"), pickle.loads(pickle.dumps(model))
    for it in model, *copies:
        it.learn_many(rows[300:])
    assert all(np.array_equal(it.logpdf(rows), model.logpdf(rows)) for it in copies)


def test_the_classifier_fits_a_frame_that_is_sorted_by_class_and_goes_on_learning():
    X, codes = load_wine(return_X_y=True, as_frame=True)
    y = codes.map({0: "barolo", 1: "grignolino", 2: "barbera"})
    assert cross_val_score(GridClassifier(), X, y).mean() > 0.9
    model, first = GridClassifier().fit(X, y), X.iloc[0].to_dict()
    assert model.classes_.tolist() == ["barbera", "barolo", "grignolino"]
    assert model.feature_names_in_.tolist() == list(X)
    assert model.predict_proba(X[X.columns[::-1]])[0] == pytest.approx(
        [*model.predict_proba_one(first).values()]
    )
    model.learn_one(first, "asti")
    assert (model.classes_[-1], model.predict_proba(X).shape) == ("asti", (len(X), 4))


def test_a_notebook_shows_the_fields_and_members_as_text():
    rows = pd.DataFrame(blobs(300)[0], columns=["<b>cpu</b>", "load"]).assign(n=range(300))
    assert "0 of 128 records" in StackedDensity()._repr_html_()
    shown = StackedDensity(seed=3, budget=0.02).fit(rows)._repr_mimebundle_()
    for part in "seed=3", "Learned 300 records", "a row number", "Weight":
        assert part in shown["text/plain"]
        assert part in shown["text/html"]
    for model in OnlineMixture(2).fit(rows), GridClassifier().fit(rows, rows["load"] > 4):
        assert "&lt;b&gt;cpu" in model._repr_html_()
    assert "<b>" not in shown["text/html"]


def labelled(n=400):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(n, 2)), columns=["a", "b"])
    return frame, frame["a"] > 0


each_estimator = pytest.mark.parametrize(
    "model", [StackedDensity(budget=0.1), OnlineMixture(2), GridClassifier()], ids=repr
)


@each_estimator
def test_a_frame_with_other_columns_is_refused_or_after_an_array_read_by_position(model):
    X, y = labelled()
    model = clone(model).fit(X.to_numpy(), y)
    assert model.score(X, y) == model.score(X.to_numpy(), y)
    with pytest.raises(ValueError, match="none of the columns that were learned, such as 'a'"):
        model.fit(X, y).score(X.rename(columns=str.upper), y)


def test_rows_without_a_modelled_field_have_no_total_score():
    model = StackedDensity(budget=0.1).fit(labelled()[0].to_dict("records"))
    with pytest.raises(ValueError, match="no row has a value"):
        model.score([{"A": 1}])


@pytest.mark.parametrize("model", [StackedDensity(budget=0.1), OnlineMixture(2)], ids=repr)
def test_a_fit_that_fails_leaves_the_model_as_it_was(model):
    X, y = labelled()
    before = (model := clone(model).fit(X, y)).score(X, y)
    with pytest.raises(ValueError, match=r"no numbers|no records"):
        model.fit(pd.DataFrame({"note": [None] * len(y)}), y)
    assert model.score(X, y) == before


@each_estimator
def test_a_row_of_a_frame_is_a_record_and_anything_else_is_refused(model):
    (X, y), by_row, by_dict = labelled(300), clone(model), clone(model)
    supervised = isinstance(model, GridClassifier)
    for at, row in X.iterrows():
        by_row.learn_one(row, *[y[at]] * supervised)
        by_dict.learn_one(row.to_dict(), *[y[at]] * supervised)
    ask, strange = "predict_proba_one" if supervised else "score_one", pd.Series({"a": 9, "b": 9})
    assert getattr(by_row, ask)(strange) == getattr(by_dict, ask)(strange.to_dict()) != 0
    for wrong in [1, 2], "text", X:
        with pytest.raises(ValueError, match="expected one record"):
            by_row.learn_one(wrong, *[True] * supervised)
        with pytest.raises(ValueError, match="expected one record"):
            getattr(by_row, ask)(wrong)


def test_numbered_columns_may_be_named_by_their_numbers():
    rows = pd.DataFrame(np.c_[1.7e9 + 60 * np.arange(400), labelled()[0], np.arange(400) % 2])
    model = StackedDensity(time=0, key=3, ignore=()).clone().fit(rows)
    assert model.forecast(1, "1h", key=1) == model.forecast("1", "1h", key=1)
    [answers] = model.predict(rows[:1], [1, 2], quantiles=0.5)
    assert [(it["name"], *it["quantiles"]) for it in answers] == [("1", "0.5"), ("2", "0.5")]


def test_classes_keep_their_type_and_a_missing_one_is_named_or_skipped():
    X, y = labelled()
    model = GridClassifier().fit(X, y.astype("boolean"))
    assert model.predict(X).dtype == bool
    for missing in None, np.nan, pd.NA:
        with pytest.raises(ValueError, match="no class for row 1"):
            model.fit(X[:3], pd.Series(["up", missing, "down"], dtype=object))
        model.learn_one({"a": 1}, missing)
    assert model.classes_.tolist() == [False, True]
