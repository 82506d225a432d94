"""Forecasts, against the laws that made the data."""

from copy import deepcopy
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from anydensity import StackedDensity

START, N = 1767571200, 4000


def frame(seed, n=N):
    rng, steps = np.random.default_rng(seed), np.arange(n)
    return pd.DataFrame(
        {
            "t": START + 300 * steps,
            "disk": 20 + 0.01 * steps + rng.normal(0, 0.2, n),
            "free": 900 - 0.1 * steps + rng.normal(0, 2, n),
            "load": 50 + 20 * np.sin(2 * np.pi * steps / 288) + rng.normal(0, 2, n),
            "noise": rng.normal(5, 1, n),
            "errors": rng.poisson(4, n) * (rng.random(n) < 0.04),
            "queue": rng.poisson(0.7, n),
            "zone": rng.choice(["a", "b"], n),
        }
    )


@pytest.fixture(scope="module")
def model():
    model = StackedDensity(time="t")
    model.learn_many(frame(0))
    return model


@pytest.fixture(scope="module")
def keyed():
    model = StackedDensity(time="t", key="host")
    rows = [
        frame(1, 300).assign(host="a"),
        frame(2, 300).assign(host="b", noise=lambda it: it.noise + 90),
    ]
    model.learn_many(pd.concat([*rows, frame(3, 300)[-10:].assign(host="new")]).sort_values("t"))
    return model


def paths(model, name, *args, **more):
    [field] = model.forecast(name, *args, **more)["fields"]
    return np.array(list(field["quantiles"].values()))


def test_steps_follow_the_last_record_at_its_pace(model):
    reply = model.forecast(["load", "disk"], timedelta(hours=1))
    assert reply == model.forecast(["load", "disk"], 3600) == model.forecast(["load", "disk"], "1h")
    assert reply["times"] == [START + 300 * n for n in range(N, N + 12)]
    assert [it["name"] for it in reply["fields"]] == ["load", "disk"]
    assert len(model.forecast([], 1)["fields"]) == 6


@pytest.mark.parametrize(("name", "sd"), [("disk", 0.2), ("load", 2), ("noise", 1)])
def test_the_band_holds_what_comes_and_is_about_twice_the_noise_at_most(model, name, sd):
    low, _, high = paths(model, name, "1d")
    later = np.array([frame(seed, N + 288)[name][N:] for seed in range(5)])
    assert ((low <= later) & (later <= high)).mean() > 0.65  # 0.79 ± 0.07 over seeds
    assert (high - low).mean() < 2.2 * 2.56 * sd


def test_quantiles_do_not_cross_and_counts_are_never_negative(model):
    levels = [0.001, 0.05, 0.3, 0.5, 0.8, 0.99, 0.999]
    for field in model.forecast([], "30d", levels)["fields"]:
        found = np.array(list(field["quantiles"].values()))
        assert (np.diff(found, axis=0) >= 0).all()
        assert found.min() >= 0
    errors = paths(model, "errors", 300, levels)[:, 0]
    assert errors[:5].tolist() == [0] * 5
    assert 3 < errors[5] < 8


@pytest.mark.parametrize(
    ("name", "limit", "step"), [("disk", {"above": 90}, 7000), ("free", {"below": 100}, 8000)]
)
def test_a_trend_crosses_its_limit_on_time(model, name, limit, step):
    [field] = model.forecast(name, "30d", **limit)["fields"]
    early, median, late = ((it - START) / 300 for it in field["crossing"].values())
    assert early < median < late
    assert median == pytest.approx(step, abs=0.05 * (step - N))
    assert model.forecast(name, "1d", **limit)["fields"][0]["crossing"] is None


@pytest.fixture(scope="module")
def slow():
    """Ten days of minutes. Two fields rise by 1 a day, and one has jumped once."""
    rng, steps = np.random.default_rng(20), np.arange(14_400)
    days, noise = steps / 1440, rng.normal(size=(3, len(steps)))
    fields = {"noisy": 50 + days + noise[0] / 4, "whole": np.floor(50.5 + days)}
    fields |= {"jumped": 50 + 10 * (days > 8.5) + noise[1] / 4, "walk": noise[2].cumsum()}
    model = StackedDensity(time="t")
    model.learn_many(pd.DataFrame(fields | {"t": START + 60 * steps}))
    return model


@pytest.mark.parametrize("name", ["noisy", "whole"])
def test_a_trend_too_slow_to_show_in_hours_crosses_on_the_right_day(slow, name):
    [field] = slow.forecast(name, "60d", above=70)["fields"]
    early, median, late = ((it - START) / 86400 for it in field["crossing"].values())
    assert early < 20 < late
    assert median == pytest.approx(20, abs=2)


def test_one_jump_is_no_trend_and_a_walk_s_band_keeps_growing(slow):
    assert paths(slow, "jumped", "7d")[1, -1] == pytest.approx(60, abs=3)
    low, _, high = paths(slow, "walk", "7d")[:, -1]
    assert 0.5 < (high - low) / (2.56 * 10_080**0.5) < 2.5


def test_a_value_out_of_range_leaves_the_forecast_as_it_was(model):
    hit = deepcopy(model)
    hit.learn_many(frame(0, N + 1)[-1:].assign(disk=2.0**64))
    assert hit.forecast("disk", "1d") == model.forecast("disk", "1d")


def test_each_key_has_its_own_forecast(keyed):
    assert paths(keyed, "noise", "1h", [0.5], "a") == pytest.approx(5, abs=1)
    assert paths(keyed, "noise", "1h", [0.5], {"host": "b"}) == pytest.approx(95, abs=1)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"key": "c"}, "'c' is not a key"),
        ({"key": "new"}, "has had 10 records, and needs 32"),
        ({"key": None}, "for one host"),
        ({"key": ["a", "b"]}, "a value for each of host"),
        ({"fields": "zone"}, "categorical"),
        ({"fields": "dsk"}, "did you mean 'disk'"),
        ({"horizon": 1e12}, "at most 100000 steps of 300 s"),
        ({"horizon": np.nan}, "horizon: expected a time above 0"),
        ({"horizon": "soon"}, "horizon: expected a time above 0"),
        ({"quantiles": [1.5]}, "quantiles"),
        ({"above": 1, "below": 2}, "choose one"),
        ({"above": np.inf}, "above: expected a number"),
    ],
)
def test_a_wrong_question_is_refused_with_its_cause(keyed, change, cause):
    with pytest.raises(ValueError, match=cause):
        keyed.forecast(**{"fields": "disk", "horizon": 600, "key": "a"} | change)


def test_a_model_with_no_time_or_no_records_cannot_forecast():
    for options, cause in ({}, "needs a time field"), ({"time": "t"}, "warming up"):
        with pytest.raises(ValueError, match=cause):
            StackedDensity(**options).forecast("disk", 600)
