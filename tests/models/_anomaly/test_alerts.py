import numpy as np
import pandas as pd
import pytest

from anydensity._data.table import Table
from anydensity._model.snapshot import Snapshot
from benchmarks.alert_rates import STREAMS, ratios


def related(rng, n):
    a = rng.normal(size=n)
    return pd.DataFrame({"a": a, "b": a + 0.05 * rng.normal(size=n), "c": rng.normal(size=n)})


@pytest.mark.parametrize("make", STREAMS, ids=lambda make: make.__name__)
def test_the_alert_share_is_the_rate(rng, make):
    found = ratios(make(rng, 30_000), STREAMS[make], [0.01])
    assert all(0.5 < ratio < 1.5 for [ratio] in found.values()), found


def test_alerts_are_the_records_under_the_rate(run, rng):
    scores, learner = run(related(rng, 3000), alert_rate=0.01)
    rows = np.flatnonzero(scores.p_value <= 0.01).tolist()
    assert [it.row for it in scores.alerts] == np.flatnonzero(scores.anomaly).tolist() == rows
    assert learner.alerts == len(rows) > 10


def test_a_rate_by_the_day_counts_the_whole_feed(run, rng):
    frame = related(rng, 28_800).assign(
        host=list("pqrs") * 7200, t=1.7e9 + np.arange(28_800) // 4 * 120
    )
    scores, _ = run(frame, key="host", time="t", alert_rate="10/day")
    assert 60 < scores.anomaly.sum() < 150  # in ten days


def test_surprise_does_not_saturate(run, rng):
    _, learner = run(related(rng, 1000))
    surprise = learner.score(Table.from_records([{"c": 10.0**k} for k in range(40)])).surprise
    assert (np.diff(surprise) > 5).all()


@pytest.mark.parametrize("key", [None, "host"])
def test_a_broken_relation_is_caught_and_explained(run, rng, key):
    frame = related(rng, 2001).assign(host="p")
    frame.loc[2000, ["a", "b", "c"]] = 0.7, -0.7, 0
    alert = run(frame, key=key)[0].alerts[-1]
    first, second = alert.fields[:2]
    assert alert.row == 2000
    assert {first["name"], second["name"]} == {"a", "b"}
    assert first["expected"]["median"] == pytest.approx(-first["value"], abs=0.1)


def test_a_broken_curve_is_caught_and_explained(run, rng):
    frame = related(rng, 8001).assign(a=lambda it: rng.uniform(-2, 2, len(it)))
    frame["b"] = frame["a"] ** 2 + 0.05 * rng.normal(size=8001)
    frame.loc[8000] = 0.1, 3, 0
    alert = run(frame)[0].alerts[-1]
    assert alert.row == 8000
    assert alert.fields[0]["name"] in "ab"
    assert alert.fields[0]["contribution"] > 4


def test_the_last_alert_of_an_incident_is_explained_like_the_first(run, rng):
    frame = related(rng, 2300)
    frame.loc[2000:, "c"] += 12
    alert = run(frame)[0].alerts[-1]
    blame = alert.fields[0]
    assert (alert.row, blame["name"], blame["direction"]) == (2299, "c", "high")
    assert blame["expected"]["high"] < 5


def test_an_incident_does_not_hide_its_recurrence(run):
    flagged = []
    for seed in range(20):
        frame = related(np.random.default_rng(seed), 4050)
        frame.loc[3000:3049, "c"] += 12
        frame.loc[4000:, "c"] += 12
        flagged.append(run(frame)[0].anomaly[4000:])
    # The stack has learned the first, which leaves about 1% of the second just short of an alert.
    assert np.mean(flagged) > 0.97


def test_a_short_incident_barely_changes_the_model(run, rng):
    calm = related(rng, 6000)
    hit = calm.copy()
    hit.loc[3000:3049, "c"] += 12
    hit.loc[4000:4049, "c"] += 12
    (expected, _), (scores, _) = run(calm), run(hit)
    assert abs((scores.log_density - expected.log_density)[3300:4000].mean()) < 0.1
    assert scores.anomaly[3000:3050].all()
    assert scores.anomaly[4000:4050].all()
    incidents = [it.incident for it in scores.alerts if it.row >= 3000 and it.row % 1000 < 50]
    assert incidents[:100] == [incidents[0]] * 50 + [incidents[50]] * 50 != [incidents[0]] * 100
    assert {it.incident for it in scores.alerts if it.surprise > 12} == set(incidents[:100])
    assert np.median(scores.surprise[4000:4050]) > 0.9 * np.median(scores.surprise[3000:3050])


@pytest.mark.parametrize(
    ("rule", "flagged"),
    [
        ({}, [True, True, True, True]),
        ({"direction": "up"}, [True, False, True, True]),
        ({"direction": "down"}, [False, True, False, True]),
        ({"min_change": 20}, [False, False, True, True]),
    ],
)
def test_rules_decide_and_change_no_score(run, rng, rule, flagged):
    frame = related(rng, 2000)
    asked = Table.of(pd.DataFrame({"a": [0, 0, 0, 1], "b": [0, 0, 0, -1], "c": [12, -12, 30, -12]}))
    scores = run(frame, rules={"c": rule})[1].score(asked)
    assert scores.anomaly.tolist() == flagged
    np.testing.assert_array_equal(scores.p_value, run(frame)[1].score(asked).p_value)


def test_a_change_is_measured_from_the_same_keys_last_record(run, rng):
    walks = rng.normal(size=(1500, 2)).cumsum(axis=0) + np.array([0, 1000])
    walks[1200:, 1] += 10
    frame = pd.DataFrame({"x": walks.ravel(), "host": ["p", "q"] * 1500})
    scores, learner = run(frame, key="host", rules={"x": {"transform": "change"}})
    assert scores.anomaly[2400:2410].tolist() == [False, True] + [False] * 8
    history, steps = {}, [{"host": "p", "x": walks[-1, 0] + 2 * i} for i in range(1, 30)]
    assert not any(learner.score(Table.from_records([it]), history).anomaly[0] for it in steps)


def test_a_paused_model_alerts_and_counts_and_stays_as_it_was(run, rng):
    frame = related(rng, 4000)
    _, learner = run(frame[:2000])
    probe = Table.of(frame[:20])
    before, learner.paused = learner.score(probe), True
    scores = learner.update(Table.of(frame[2000:].add([0, 0, 12])))
    assert scores.anomaly.all()
    assert (learner.records, len({it.incident for it in scores.alerts})) == (4000, 1)
    np.testing.assert_array_equal(learner.score(probe).surprise, before.surprise)


def test_a_reverted_model_scores_as_it_did_and_goes_on(run, rng):
    frame = related(rng, 4000)
    _, learner = run(frame[:2000])
    kept, probe = Snapshot.of(learner), Table.of(frame[:20])
    last = learner.update(Table.of(frame[2000:].add([0, 0, 12]))).alerts[-1]
    learner.revert(kept.learner)
    np.testing.assert_array_equal(learner.score(probe).surprise, kept.score(probe).surprise)
    scores = learner.update(Table.of(pd.concat([frame[2000:], frame[:1] + 50])))
    assert learner.records == 6001
    assert scores.anomaly.sum() < 10
    assert scores.alerts[-1].incident > last.incident


def test_shed_records_are_counted_scored_and_alerted_on(run, rng):
    frame = related(rng, 4000)
    frame.loc[3000, "c"] = 12
    _, learner = run(frame[:2000])
    learner.shedding = True
    scores = learner.update(Table.of(frame[2000:]))
    assert (learner.records, learner.shed, learner.ensemble.learned) == (4000, 2000, 2000)
    assert np.isfinite(scores.log_density).all()
    assert scores.anomaly[1000]


@pytest.mark.parametrize("seed", range(3))
def test_a_steady_climb_is_no_lasting_incident(run, seed):
    map_score = np.arange(30_000) / 2 + np.random.default_rng(seed).normal(size=30_000)
    assert run({"disk": map_score})[0].anomaly.mean() < 0.02
