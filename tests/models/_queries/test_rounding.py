"""Values that repeat come back as often as they went in."""

import numpy as np
import pandas as pd
import pytest

from anydensity import StackedDensity


def events(n=3000):
    rng = np.random.default_rng(5)
    return pd.DataFrame(
        {
            "load": rng.normal(size=n),
            "host": (host := rng.choice(["a", "b"], n)),
            "on_b": (host == "b") * 1,
            "failed": (rng.random(n) < 0.01) * 1,
            "retries": rng.poisson(0.02, n),
            "sign": rng.choice([-1, 1], n),
            "status": rng.choice([200, 404, 500], n, p=[0.9, 0.05, 0.05]),
            "bytes": (rng.random(n) < 0.1) * rng.lognormal(2, 1.5, n).round(),
        }
    )


def learned(how):
    rows, model = events(), StackedDensity(budget=0.5)
    if how == "fit":
        return model.fit(rows)
    model.set_params(key="host" if how == "keyed" else None, time="t" if how == "timed" else None)
    model.learn_many(rows.assign(t=1.7e9 + 60 * rows.index) if how == "timed" else rows)
    return model


@pytest.fixture(scope="module", params=["fit", "stream", "keyed", "timed"])
def model(request):
    return learned(request.param)


def test_rare_values_stay_rare_and_none_falls_between_levels(model):
    data, drawn = events(), pd.DataFrame(model.sample(20_000, seed=0, given={"host": "a"}))
    for name in "failed", "retries":
        assert drawn[name].mean() == pytest.approx(data[name].mean(), abs=0.015), name
    assert drawn["on_b"].mean() < 0.03
    tolerance = 0.1 if model.key else 0.05  # a key's own members have one peak each
    assert (drawn["bytes"] == 0).mean() == pytest.approx(0.9, abs=tolerance)
    assert set(drawn["sign"]) == {-1, 1}
    assert set(drawn["status"]) == {200, 404, 500}
    assert (drawn["status"] == 200).mean() == pytest.approx(0.9, abs=tolerance)


def test_their_quantiles_are_the_datas(model):
    names = ["failed", "status", "on_b"]
    [found] = model.predict([{"host": "b"}], names, quantiles=[0.1, 0.5, 0.8])
    assert [[*it["quantiles"].values()] for it in found] == [[0] * 3, [200] * 3, [1] * 3]
    [failed] = model.marginal("failed", given={"host": "b"}, quantiles=[0.95])["fields"]
    assert failed["quantiles"] == {"0.95": 0}


def test_old_shares_do_not_override_a_change():
    rng, model = np.random.default_rng(0), StackedDensity()
    for flag, cost in (0.01, 0.3), (0.95, 1):
        paid = (rng.random(6000) < cost) * rng.normal(100, 10, 6000)
        model.learn_many(pd.DataFrame({"flag": (rng.random(6000) < flag) * 1, "cost": paid}))
    drawn = pd.DataFrame(model.sample(5000, seed=0))
    assert drawn["flag"].mean() > 0.85
    assert (drawn["cost"] == 0).mean() < 0.05


def test_a_forecast_is_whole_for_counts_and_a_share_stays_under_100():
    rng, model = np.random.default_rng(0), StackedDensity(time="t")
    cpu, jobs = rng.normal(93, 8, 2000).clip(max=100), rng.poisson(4, 2000)
    model.learn_many(pd.DataFrame({"t": 1.7e9 + 60 * np.arange(2000), "cpu": cpu, "jobs": jobs}))
    cpu, jobs = model.forecast(["cpu", "jobs"], "1h", [0.5, 0.99])["fields"]
    assert max(cpu["quantiles"]["0.99"]) == 100
    assert set(jobs["quantiles"]["0.5"]) <= {3, 4, 5}


def test_a_warped_members_draws_stay_where_the_stack_has_density():
    rng, model = np.random.default_rng(0), StackedDensity()
    model.learn_many((rng.random((3000, 5)) < 0.1) * rng.exponential(10, (3000, 5)))
    assert pd.DataFrame(model.sample(50_000, seed=1)).max(axis=None) < 20_000
