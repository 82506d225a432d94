"""Answers against numerical integration of the joint density, and against the true one."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.integrate import cumulative_trapezoid, trapezoid

from anydensity import StackedDensity
from anydensity._data.table import Table
from anydensity._queries.marginal import marginal
from anydensity._queries.predict import predict
from anydensity._queries.sample import sample
from tests.services import SLOWDOWN, requests

TIERS = [*SLOWDOWN, "any other"]


def stretched(centre, scale, points):
    return centre + scale * np.sinh(np.linspace(-4, 4, points))


LATENCY, CPU = stretched(13, 5, 1500), stretched(50, 8, 300)


def joint(snapshot, **axes):
    """The density of whole records, on the product of `axes`."""
    mesh = np.meshgrid(*map(np.atleast_1d, axes.values()), indexing="ij")
    table = Table.of(pd.DataFrame(dict(zip(axes, map(np.ravel, mesh), strict=True))))
    rows, density_of = snapshot.situate(table)
    assert not np.isnan(rows).any()
    return np.exp(density_of(0).logpdf(rows)).reshape(mesh[0].shape)


def latency_given(snapshot, given):
    """By brute force: sum and integrate away each field that is not given."""
    axes = {"latency": LATENCY, "tier": TIERS, "cpu": CPU} | given
    heights = joint(snapshot, **axes).sum(axis=(1, 3))
    heights = heights[:, 0] if "cpu" in given else trapezoid(heights, CPU)
    return heights / trapezoid(heights, LATENCY)


GIVEN = [
    {"load": 4.5, "cpu": 46.0, "tier": "batch"},
    {"load": 6.0, "cpu": 59.0},
    {"load": 5.5, "tier": "web"},
    {"load": 3.5},
]


@pytest.mark.parametrize("given", GIVEN, ids=lambda given: "+".join(given))
def test_a_numeric_field_agrees_with_integration(motley, given):
    heights = latency_given(motley, given)
    below = cumulative_trapezoid(heights, LATENCY, initial=0)
    [[answer]] = predict(motley, Table.from_records([given]), ["latency"])
    for level, value in answer["quantiles"].items():
        assert np.interp(value, LATENCY, below) == pytest.approx(float(level), abs=0.002)
    drawn = marginal(motley, ["latency"], given, 1000)
    mesh = drawn["fields"][0]["mesh"]
    assert drawn["cdf"] == pytest.approx(np.interp(mesh, LATENCY, below), abs=0.002)
    assert trapezoid(np.abs(drawn["density"] - np.interp(mesh, LATENCY, heights)), mesh) < 0.01
    records = sample(motley, 4000, 0, given)
    assert all(record.items() >= given.items() for record in records)
    values = [record["latency"] for record in records]
    assert stats.kstest(values, lambda x: np.interp(x, LATENCY, below)).pvalue > 0.001


def test_a_categorical_field_agrees_with_integration(motley):
    given = {"load": 5.0, "latency": 14.5}
    masses = trapezoid(
        joint(motley, tier=TIERS, **given, cpu=stretched(50, 8, 4000)), stretched(50, 8, 4000)
    )
    [[answer]] = predict(motley, Table.from_records([given]), ["tier"])
    found = [*map(answer["probabilities"].get, SLOWDOWN), answer["other"]]
    assert found == pytest.approx(masses.ravel() / masses.sum(), abs=0.001)
    assert 0.05 < found[0] < 0.95


def test_a_pair_sums_to_its_margins(motley):
    pair = marginal(motley, ["tier", "cpu"], {"load": 5.0}, 128)
    records = [{"load": 5.0, "cpu": cpu} for cpu in [None, *pair["fields"][1]["mesh"]]]
    rows, density_of = motley.situate(Table.from_records(records))
    evidence, *heights = np.exp(density_of(0).logpdf(rows))
    assert pair["fields"][0]["mesh"] == ["batch", "web", None]
    assert np.sum(pair["density"], axis=0) * evidence == pytest.approx(heights, rel=1e-3)
    shares = trapezoid(pair["density"], pair["fields"][1]["mesh"])
    # Up to 0.005 lies beyond the mesh, and its 128 points miss up to 0.003 of narrow peaks.
    assert shares[1] == pytest.approx(pair["fields"][0]["probabilities"]["web"], abs=0.01)


@pytest.mark.parametrize("hidden", [(), ("tier",), ("load", "cpu")])
def test_the_90_percent_interval_covers_90_percent(model, hidden):
    frame = pd.DataFrame(requests(2000, seed=1))
    answers = model.predict(frame.drop(columns=list(hidden)), "latency", quantiles=[0.05, 0.95])
    low, high = np.array([list(it["quantiles"].values()) for [it] in answers]).T
    assert 0.87 <= frame["latency"].between(low, high).mean() <= 0.93


def test_the_latency_to_expect_is_the_true_one(model):
    [[answer]] = model.predict([{"load": 6, "tier": "batch", "latency": 1e9}], ["latency"])
    for level in (0.05, 0.5, 0.95):
        true = stats.lognorm.ppf(level, 0.1, scale=22)
        assert answer["quantiles"][str(level)] == pytest.approx(true, rel=0.04)


def test_imputation_fills_what_each_record_lacks(model):
    whole, part = model.impute([requests(1)[0], {"cpu": 60, "latency": 22, "tier": "NA"}])
    assert whole == {}
    assert part == {"load": pytest.approx(6, abs=0.15), "tier": "batch"}


@pytest.mark.parametrize("value", [1e300, -1e300, 1e12, 500.0, 1e-300])
def test_an_extreme_condition_gets_finite_answers(model, value):
    given = {"load": value}
    [[answer]] = model.predict([given], "cpu")
    numbers = [*answer["quantiles"].values(), *model.marginal("cpu", given=given)["density"]]
    numbers += [record["cpu"] for record in model.sample(20, seed=0, given=given)]
    numbers += [mode["share"] for mode in model.modes(given=given)]
    assert np.isfinite(numbers).all()


def test_a_field_that_was_never_negative_stays_so():
    rng, model = np.random.default_rng(0), StackedDensity()
    errors = rng.poisson(0.3, 2000)
    model.learn_many(pd.DataFrame({"errors": errors, "skew": errors - 1}))
    drawn = pd.DataFrame(model.sample(1000, seed=0))
    assert (drawn["errors"].min(), drawn["skew"].min()) == (0, -1)
    assert model.marginal("errors")["fields"][0]["quantiles"]["0.01"] == 0
    [[blame]] = model.explain([{"errors": -3}])
    assert (blame["direction"], blame["expected"]["low"]) == ("low", 0)


def test_the_target_is_answered_by_its_classifier():
    model = StackedDensity(target="tier")
    model.learn_many(requests(1500))
    [[tier, cpu]] = model.predict([{"load": 5, "latency": 20}], ["tier", "cpu"])
    assert tier["probabilities"]["batch"] > 0.9
    assert cpu["quantiles"]["0.5"] == pytest.approx(50, abs=2)


@pytest.mark.parametrize(
    ("ask", "cause"),
    [
        (lambda it: it.marginal("latancy"), "did you mean 'latency'"),
        (lambda it: it.marginal(["cpu", "cpu"]), "named twice"),
        (lambda it: it.marginal(["cpu", "load", "tier"]), "one or two"),
        (lambda it: it.marginal("cpu", given={"cpu": 1}), "both fields and given"),
        (lambda it: it.marginal(["cpu", "load"], points=129), "2 to 128"),
        (lambda it: it.sample(1, given={"cpu": "high"}), "'cpu' is numeric"),
        (lambda it: it.sample(1, given={"tier": "wbe"}), "never been 'wbe'"),
        (lambda it: it.predict([{}], "cpu", quantiles=[95]), "from 0.001 to 0.999"),
        (lambda it: it.explain([{}], most=0), "most:"),
        (lambda it: StackedDensity().predict([{}], "cpu"), "warming up"),
    ],
)
def test_a_wrong_question_names_its_cause(model, ask, cause):
    with pytest.raises(ValueError, match=cause):
        ask(model)


def test_a_key_s_answers_are_its_own_and_agree_with_its_scores():
    rng, model = np.random.default_rng(0), StackedDensity(key="host")
    hosts = rng.integers(0, 20, 6000)
    load = rng.normal(10.0 * hosts, 1)
    names = [f"h{it}" for it in hosts]
    model.learn_many(pd.DataFrame({"host": names, "load": load, "cpu": rng.normal(2 * load, 1)}))
    given = {"host": "h3"}
    answer = model.marginal("load", given=given)
    [field] = answer["fields"]
    assert field["quantiles"]["0.5"] == pytest.approx(30, abs=0.4)
    scored = model.logpdf([given | {"load": value} for value in field["mesh"]])
    assert answer["density"] == pytest.approx(np.exp(scored), rel=1e-3)
    below = cumulative_trapezoid(answer["density"], field["mesh"], initial=0) + answer["cdf"][0]
    assert answer["cdf"] == pytest.approx(below, abs=0.005)
    drawn = pd.DataFrame(model.sample(500, seed=0, given=given))
    assert drawn["cpu"].median() == pytest.approx(60, abs=1)
    assert model.explain([given | {"load": 100}])[0][0]["direction"] == "high"
    overall = model.marginal("load")["fields"][0]["quantiles"]
    assert overall["0.95"] - overall["0.05"] > 150
