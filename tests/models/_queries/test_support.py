import numpy as np
import pandas as pd
import pytest

from anydensity import StackedDensity, load
from anydensity._data.support import Support


def orders(n=3000):
    rng = np.random.default_rng(0)
    paid = rng.random(n) < 0.4
    return pd.DataFrame(
        {
            "month": np.sort(rng.integers(1, 13, n)),
            "retries": rng.poisson(0.4, n),
            "cost": paid * rng.lognormal(4, 1, n).round(2),
            "change": paid * rng.normal(size=n),
            "share": rng.random(n),
            "cpu": rng.normal(90, 10, n).clip(max=100),
            "used": 100 * rng.beta(5, 2, n),
            "latency": rng.exponential(5, n),
            "level": rng.normal(size=n),
        }
    )


@pytest.fixture(scope="module", params=["fit", "stream"])
def model(request, tmp_path_factory):
    model, path = StackedDensity(budget=0.5), tmp_path_factory.mktemp("model") / "orders.anyd"
    if request.param == "fit":
        model.fit(orders())
    else:
        model.learn_many(orders().sample(frac=1, random_state=0))
    model.save(path)
    return load(path)


def assert_valid(frame):
    assert (frame[["month", "retries"]] % 1 == 0).all(axis=None)
    assert frame["month"].between(1, 12).all()
    assert frame["share"].between(0, 1).all()
    assert (frame[["cpu", "used"]] <= 100).all(axis=None)
    assert (frame[["retries", "cost", "latency"]] >= 0).all(axis=None)


def test_samples_are_valid_records_with_zeros_as_often_as_the_data(model):
    data, drawn = orders(), pd.DataFrame(model.sample(20_000, seed=0))
    assert_valid(drawn)
    assert drawn.dtypes.equals(data.dtypes)
    assert (drawn == 0).mean().tolist() == pytest.approx((data == 0).mean().tolist(), abs=0.04)
    assert (drawn["latency"] > 0).all()
    assert (drawn["share"] == drawn["share"].max()).sum() == 1
    assert drawn["level"].max() > data["level"].max()


def test_imputed_values_and_quantiles_are_valid_too(model):
    rows = orders()[::60]
    rows = rows.mask(np.random.default_rng(1).random(rows.shape) < 0.5)
    imputed = pd.DataFrame(model.impute(rows), rows.index)
    assert_valid(rows.fillna(imputed))
    assert (imputed["cost"] == 0).any()
    assert type(model.impute([{"level": 0}])[0]["month"]) is int
    [answers] = model.predict([{}], list(rows), quantiles=[0.001, 0.2, 0.5, 0.999])
    quantiles = pd.DataFrame({it["name"]: it["quantiles"] for it in answers})
    assert_valid(quantiles)
    assert quantiles.loc["0.5", ["retries", "cost", "change"]].tolist() == [0, 0, 0]


def test_a_given_value_stays_as_it_is(model):
    [drawn] = model.sample(1, given={"month": 2.5, "cpu": 101})
    assert (drawn["month"], drawn["cpu"]) == (2.5, 101)


def noted(values):
    support = Support()
    for part in np.array_split(values[:, None], 3):
        support.note(part, 0)
    return support


def test_it_keeps_what_numpy_finds():
    values = np.random.default_rng(0).normal(size=500).round(1)
    values[::7] = np.nan
    support, seen = noted(values), values[~np.isnan(values)]
    least = np.abs(seen[seen != 0]).min()
    assert support.counts.tolist() == [len(seen), (seen % 1 != 0).sum(), (seen == 0).sum(), least]
    for side, signed in enumerate((-seen, seen)):
        outer = np.argsort(-signed, kind="stable")[:8]
        assert support.extremes[side].tolist() == signed[outer].tolist()
        assert support.arrivals[side].tolist() == (outer + 1).tolist()


def test_the_end_of_a_trend_is_no_bound_and_one_fraction_ends_the_rounding():
    rising = np.arange(1000.0)
    assert noted(rising).bounds(0.0) == (0, np.inf)
    assert noted(np.random.default_rng(0).permutation(rising)).bounds(0.0) == (0, 999)
    assert noted(rising).whole
    assert not noted(np.r_[rising, 0.5]).whole


def test_levels_are_numpys_distinct_values_while_they_are_few_and_settled():
    values = np.random.default_rng(0).choice(np.arange(16) / 4 - 1, 500)
    levels, counts = np.unique(values, return_counts=True)
    assert np.array_equal(noted(values).levels(), [levels, counts / 500])
    assert not len(noted(np.r_[values, 99, values]).levels()[0])
    assert not len(noted(values[:20]).levels()[0])
