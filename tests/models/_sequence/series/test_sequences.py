"""A record's density given its key's earlier records."""

from copy import deepcopy
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from anydensity import StackedDensity, load
from anydensity._data.table import Table
from anydensity._data.times import DAY
from anydensity._model.learner import Learner
from anydensity._options import Options
from anydensity._sequence.series.state import Shape

MONDAY = 1767571200


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def scored(frame, cuts=(), **options):
    """Each record's log density before it was learned, and the learner."""
    learner, ends = Learner(Options(time="t", **options)), [0, *cuts, len(frame)]
    tables = [Table.of(frame.iloc[a:b], ()) for a, b in pairwise(ends)]
    return np.concatenate([learner.update(it).log_density for it in tables]), learner


def series(values, pace=60):
    return pd.DataFrame({"t": MONDAY + pace * np.arange(len(values), dtype=float), "x": values})


def fleet(rng, steps=400):
    """Three hosts, each with a random walk, a zero-heavy field and a label that holds."""
    shape = steps, 3
    frame = pd.DataFrame(
        {
            "t": MONDAY + 60.0 * np.arange(steps).repeat(3),
            "host": ["a", "b", "c"] * steps,
            "x": (rng.normal(size=shape).cumsum(axis=0) + np.array([0, 50, 500])).ravel(),
            "y": (rng.lognormal(size=shape) * (rng.random(shape) < 0.3)).ravel().round(2),
            "mode": np.where((rng.random(shape) < 0.05).cumsum(axis=0) % 2, "on", "off").ravel(),
        }
    )
    frame.loc[rng.random(len(frame)) < 0.05, "y"] = np.nan
    return frame


@pytest.fixture(scope="module")
def model():
    model = StackedDensity(time="t", key="host")
    model.learn_many(fleet(np.random.default_rng(1)))
    return model


def mesh(centre, finest, widest, n):
    """Points that crowd round the `centre`s, and each one's share of the line."""
    offsets = finest * np.sinh(np.linspace(-1, 1, n) * np.arcsinh(widest / finest))
    points = np.unique(np.add.outer(centre, offsets))
    return points, np.gradient(points)


def test_the_conditional_density_integrates_to_one(model):
    last = fleet(np.random.default_rng(1)).iloc[-2]
    known = {"host": "b", "t": last["t"] + 60}
    (x, dx), (y, dy) = mesh([last["x"]], 1.0, 3000, 201), mesh([0.0], 1e-3, 3000, 601)
    plane = pd.DataFrame({"x": x.repeat(len(y)), "y": np.tile(y, len(x))} | known)
    assert np.exp(model.logpdf(plane)) @ np.outer(dx, dy).ravel() == pytest.approx(1, abs=0.01)
    line = pd.DataFrame({"x": x} | known)
    masses = [np.exp(model.logpdf(line.assign(mode=it))) @ dx for it in ("on", "off", "other")]
    assert sum(masses) == pytest.approx(1, abs=0.005)
    assert np.exp(model.logpdf(line)).max() == pytest.approx(stats.norm.pdf(0), rel=0.25)


def test_queries_are_answered_by_the_density_that_scores(model):
    known = {"host": "c", "t": MONDAY + 60 * 400}
    answer = model.marginal("x", given=known)
    points = pd.DataFrame({"x": answer["fields"][0]["mesh"]} | known)
    assert answer["density"] == pytest.approx(np.exp(model.logpdf(points)), rel=1e-3)
    draws = [it["x"] for it in model.sample(2000, seed=0, given=known)]
    assert stats.kstest(draws, lambda x: np.interp(x, points["x"], answer["cdf"])).pvalue > 0.001


def test_with_no_key_or_a_far_time_the_past_has_no_say(model):
    def width(**known):
        [[field]] = model.predict([known], "x", quantiles=[0.1, 0.9])
        return field["quantiles"]["0.9"] - field["quantiles"]["0.1"]

    soon = MONDAY + 60 * 400
    assert width(host="a", t=soon) == pytest.approx(2.56, abs=1)
    assert width(host="a", t=soon + 30 * DAY) > 2 * width(host="a", t=soon)
    assert width(t=soon) > 400


def test_no_score_depends_on_a_later_record_or_on_where_tables_end(rng):
    frame, other = fleet(rng), fleet(rng)
    whole = scored(frame, key=("host",))[0]
    changed = scored(pd.concat([frame[:900], other[900:]]), key=("host",))[0]
    np.testing.assert_array_equal(changed[:900], whole[:900])
    np.testing.assert_array_equal(scored(frame, (5, 300, 301, 1000), key=("host",))[0], whole)
    assert np.isfinite(whole[300:]).all()


def test_a_record_is_scored_as_it_would_be_learned(rng):
    frame = fleet(rng)
    learner, table = scored(frame[:-1], key=("host",))[1], Table.of(frame[-1:], ())
    assert learner.score(table).log_density == pytest.approx(learner.update(table).log_density)


def test_a_saved_model_and_single_records_go_on_exactly(rng, tmp_path):
    frame, whole = fleet(rng), StackedDensity(time="t", key="host")
    whole.learn_many(frame[:700])
    whole.save(tmp_path / "model")
    models = whole, load(tmp_path / "model"), deepcopy(whole)
    for it in models[:2]:
        it.learn_many(frame[700:-3])
    for record in frame[700:-3].to_dict("records"):
        models[2].learn_one(record)
    assert len({it.logpdf(frame[-3:]).tobytes() for it in models}) == 1


def regret(values, truth, pace=60, share=0.25):
    """Nats a record under the true density, over the last `share` of a series."""
    return (truth - scored(series(values, pace))[0])[-int(share * len(values)) :].mean()


@pytest.mark.parametrize("kind", ["walk", "trend", "oscillation", "period", "day"])
def test_what_the_past_tells_is_used(rng, kind):
    n, pace = 6000, 300
    steps, noise = np.arange(n), rng.normal(size=n)
    values = {
        "walk": noise.cumsum(),
        "trend": 0.2 * steps + noise,
        "oscillation": noise.copy(),
        "period": 20 * (steps % 17 < 3) + noise,
        "day": 30 * np.sin(2 * np.pi * steps * pace / DAY) + noise,
    }[kind]
    for i in range(2, n * (kind == "oscillation")):
        values[i] += 1.6 * values[i - 1] - 0.9 * values[i - 2]
    assert regret(values, stats.norm.logpdf(noise), pace) < 0.25


def test_a_nightly_job_of_ten_minutes_is_expected_then_and_not_before(rng):
    minutes = np.arange(14 * 1440) % 1440
    values = 10 + 50 * ((minutes >= 180) & (minutes < 190)) + rng.normal(size=len(minutes))
    model = StackedDensity(time="t")
    model.learn_many(series(values))
    median = np.array(model.forecast("x", "1d", [0.5])["fields"][0]["quantiles"]["0.5"])
    assert median[183:187].min() > 45
    assert np.abs(np.delete(median, slice(170, 200)) - 10).max() < 6


def test_the_spread_follows_the_time_of_day(rng):
    scales = np.where(np.arange(8000) % 288 < 144, 1.0, 10.0)
    values = rng.normal(100, scales)
    assert regret(values, stats.norm.logpdf(values, 100, scales), 300) < 0.15


@pytest.mark.parametrize("trouble", ["gaps", "late", "repeated", "ahead", "behind", "none", "huge"])
def test_a_bad_time_or_value_costs_the_later_records_little(rng, trouble):
    frame = series(rng.normal(size=2000).cumsum())
    clean, some = scored(frame)[0], np.arange(600, 1200, 7)
    if trouble == "gaps":
        frame.loc[1000:, "t"] += 3 * DAY
    elif trouble == "huge":
        frame.loc[1190, "x"] = 1e300
    else:
        shift = {"late": -200, "repeated": -60, "ahead": 3e8, "behind": -3e8, "none": np.nan}
        frame.loc[1190 if trouble in ("ahead", "behind") else some, "t"] += shift[trouble]
    found, learner = scored(frame)
    assert found[1210:].mean() > clean[1210:].mean() - 0.05
    assert learner.sequences.states_of(learner.sequence_config, "").keys[0]["clock"][0] == 60


def test_a_key_keeps_what_it_knows_when_fields_and_labels_join(rng):
    frame = fleet(rng, 1500)
    late = frame.index >= 1500
    frame["a_new"] = np.where(late, rng.normal(size=len(frame)), np.nan)
    frame["mode"] = np.where(late & (frame["host"] == "a"), "idle", frame["mode"])
    learner = Learner(Options(time="t", key=("host",)))
    for part in frame[~late].drop(columns="a_new"), frame[late]:
        learner.update(Table.of(part, ()))
    names = [it.name for it in learner.schema.columns]
    for key in learner.detector.keys.names:
        counts = learner.sequences.states_of(learner.sequence_config, key).series[0]["count"]
        assert counts[names.index("x")] == 1500
        assert 0 < counts[names.index("a_new")] <= 1000
    known = {"host": "a", "t": MONDAY + 60 * 1500}
    assert learner.score(Table.from_records([known | {"mode": "idle"}])).log_density[0] > -0.1


def test_a_key_s_series_are_bounded_as_its_other_state_is(rng):
    frame = series(rng.normal(size=3000)).assign(host=[f"h{n // 30}" for n in range(3000)])
    learner = scored(frame, key=("host",), max_keys=20)[1]
    assert set(learner.sequences.keys.names) <= set(learner.detector.keys.names)
    assert 0 < len(learner.sequences.keys.names) <= 20


def test_a_key_s_size_is_linear_in_its_fields():
    sizes = [8 * Shape(d, 0).size for d in (8, 16, 24)]
    assert sizes[2] - sizes[1] == sizes[1] - sizes[0] < sizes[0] < 9 * 1024
