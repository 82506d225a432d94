from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

from anydensity._data.table import Table
from anydensity._errors import InputError
from anydensity._model.learner import Learner
from anydensity._model.snapshot import Snapshot
from anydensity._options import Options
from anydensity._storage import modelfile

MONDAY = 1_704_067_200  # 1 January 2024, 00:00 UTC


def fleet(rng, n, hosts=10, every=60):
    host = np.arange(n) % hosts
    load = rng.normal(10 * host, 1)
    return pd.DataFrame(
        {
            "host": [f"h{it}" for it in host],
            "t": MONDAY + every * (np.arange(n) // hosts),
            "load": load,
            "lag": 2 * load + rng.normal(size=n),
            "mode": np.where(rng.random(n) < 0.9, "on", np.where(host % 2, "odd", "even")),
        }
    )


def daily(rng, days=7, every=600, hosts=1):
    t = MONDAY + np.arange(days * 86400 // every).repeat(hosts) * every
    level = 60 - 40 * np.cos((t - MONDAY) * 2 * np.pi / 86400)
    names = [f"h{it % hosts}" for it in range(len(t))]
    return pd.DataFrame({"t": t, "x": rng.normal(level, 3), "host": names})


def ask(learner, *records):
    return learner.score(Table.from_records(records))


def test_a_value_that_is_ordinary_globally_is_flagged_for_its_host(run, rng):
    _, learner = run(fleet(rng, 3000), key="host")
    record = {"load": 50, "lag": 100, "mode": "on"}
    scores = ask(learner, *(record | {"host": host} for host in ("h5", "h2", "new")))
    assert scores.anomaly.tolist() == [False, True, False]
    assert scores.log_density[0] > scores.log_density[2] > scores.log_density[1]


def test_a_new_key_is_scored_and_alerts_at_once(run, rng):
    frame = fleet(rng, 3100, hosts=1)
    frame.loc[3000:, "host"] = "new"
    frame.loc[[3020, 3060], "lag"] = 40
    scores, _ = run(frame, key="host")
    assert np.isfinite([scores.log_density[3000:], scores.p_value[3000:]]).all()
    assert np.flatnonzero(scores.anomaly[3000:]).tolist() == [20, 60]


@pytest.mark.parametrize("options", [{"key": "host"}, {"time": "t"}, {"key": "host", "time": "t"}])
def test_the_queried_density_is_the_scoring_one_and_is_normalised(run, rng, options):
    frame = fleet(rng, 3000, hosts=3, every=600)
    frame["load"] += 3 * np.sin(frame["t"] * 2 * np.pi / 86400)
    frame.loc[rng.random(3000) < 0.2, "lag"] = np.nan
    _, learner = run(frame[:-30], **options)
    table = Table.of(frame[-30:])
    rows, density_of = learner.situate(table)
    queried = [density_of(i).logpdf(rows[i : i + 1])[0] for i in range(30)]
    assert queried == pytest.approx(learner.score(table).log_density, abs=1e-6)

    record = frame[-1:].loc[:, ["host", "t"]].to_dict("records")[0]
    mesh = np.linspace(-200, 200, 8001)
    scores = ask(learner, *(record | {"load": x} for x in mesh), record | {"mode": "on"})
    rows, density_of = learner.situate(Table.from_records([record]))
    given = density_of(0).logpdf(rows)[0]
    assert np.trapezoid(np.exp(scores.log_density[:-1] - given), mesh) == pytest.approx(1, abs=2e-3)


def test_an_own_member_is_a_student_t_with_exact_conditionals(run, rng):
    _, learner = run(fleet(rng, 1000, hosts=2), key="host", ignore="mode")
    member = learner.situate(Table.from_records([{"host": "h1"}]))[1](0).members[-7]
    peer = stats.multivariate_t(member.mean, member.scatter * np.outer(*[member.unit] * 2), df=4)
    rows = rng.normal([20, 10], 3, (20, 2))
    assert member.logpdf(rows) == pytest.approx(peer.logpdf(rows))
    given = np.array([np.nan, 11.5])
    below, whole = (integrate.quad(lambda x: peer.pdf([x, 11.5]), -50, b)[0] for b in (23.5, 90))
    assert member.cdf(given, 0, np.array([23.5])) == pytest.approx(below / whole, abs=1e-4)
    draws = member.sample(given, 2000, rng)[:, 0]
    assert stats.kstest(draws, lambda x: member.cdf(given, 0, x)).pvalue > 0.001


@pytest.mark.parametrize("every", [60, 600, 3600])
@pytest.mark.parametrize("key", [None, "host"])
def test_a_noon_value_at_three_in_the_morning_is_flagged_after_a_week(run, rng, key, every):
    _, learner = run(daily(rng, every=every, hosts=2 if key else 1), time="t", key=key)
    night, noon = MONDAY + 7 * 86400 + 3 * 3600, MONDAY + 7 * 86400 + 12 * 3600
    asked = [(night, 100), (night, 32), (noon, 100), (noon, 32)]
    scores = ask(learner, *({"t": t, "x": x, "host": "h0"} for t, x in asked))
    assert scores.anomaly.tolist() == [True, False, False, True]


def test_the_time_raises_the_likelihood_only_where_it_matters(run, rng):
    def gain(frame):
        timed, _ = run(frame, time="t", ignore="host")
        return (timed.log_density - run(frame, ignore=["t", "host"])[0].log_density)[-500:].mean()

    frame = daily(rng, days=14)
    assert gain(frame) > 0.5
    assert abs(gain(frame.assign(x=rng.normal(size=len(frame))))) < 0.02


def test_weekends_are_learned(run, rng):
    frame = daily(rng, days=35, every=900)
    frame["x"] -= 30 * ((frame["t"] - MONDAY) // 86400 % 7 >= 5)
    _, learner = run(frame, time="t")
    noons = (MONDAY + (35 + day) * 86400 + 12 * 3600 for day in (2, 5))
    scores = ask(learner, *({"t": t, "x": x} for t in noons for x in (100, 70)))
    assert scores.anomaly.tolist() == [False, True, True, False]


def test_the_day_follows_the_time_zone_through_a_change_of_clocks(run, rng):
    t = pd.date_range("2024-03-18", "2024-04-01", freq="10min", tz="Europe/Paris")
    working = (t.hour >= 9) & (t.hour < 18)
    frame = pd.DataFrame({"t": t.astype(str), "x": rng.normal(20 * working, 1)})
    asked = {"t": "2024-04-01T07:50+02:00", "x": 0}, {"t": "2024-04-01T09:30+02:00", "x": 20}
    local, utc = (run(frame, time="t", timezone=zone)[1] for zone in ("Europe/Paris", "UTC"))
    assert ask(local, *asked).log_density[1] > ask(utc, *asked).log_density[1] + 1


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ("03/04/2024 10:00", "day or the month"),
        ("soon", "expected a date"),
        (None, "has 't'"),
        (46023.25, "spreadsheet"),
        (20240131235900, "without separators"),
    ],
)
def test_times_that_cannot_be_read_are_refused(run, rng, times, message):
    with pytest.raises(InputError, match=message):
        run({"x": rng.normal(size=200), "t": times}, time="t")


def test_a_silent_key_is_reported_once_and_no_other_is(run, rng):
    frame = fleet(rng, 8000).sample(frac=1, random_state=0)
    gone = (frame["host"] == "h3") & (np.arange(8000) > 4000)
    scores, learner = run(frame[~gone], key="host")
    [alert] = [it for it in scores.alerts if it.silent]
    assert alert.key == {"host": "h3"}
    assert 4000 < alert.row < 4800
    assert Snapshot.of(learner).describe()["keys"] == {
        "active": 9,
        "silent": 1,
        "expired": 0,
        "overflow": 0,
    }


def test_a_key_that_has_gone_expires(run, rng):
    frame = pd.DataFrame({"x": rng.normal(size=270_000), "host": "stays"})
    frame.loc[:200:2, "host"] = "goes"
    assert list(run(frame, key="host")[1].detector.keys.blocks) == ["stays"]


def test_a_key_keeps_its_categories_when_the_vocabulary_grows(run, rng):
    frame = fleet(rng, 6000, hosts=2)
    frame.loc[3000::20, "mode"] = "a late one"
    _, learner = run(frame, key="host")
    asked = ({"host": "h1", "mode": mode} for mode in ("on", "odd", "even", "a late one"))
    on, odd, even, late = np.exp(ask(learner, *asked).log_density)
    assert (on, odd) == pytest.approx((0.9, 0.1), abs=0.03)
    assert max(even, late) < 0.01


def test_cuts_queries_and_restarts_change_nothing(rng):
    frame = fleet(rng, 4000, hosts=30, every=900)
    frame.loc[2000:2300:30, "load"] += 50
    frame.loc[rng.random(4000) < 0.1, "lag"] = np.nan
    frame.loc[2500::7, "mode"] = "late"
    frame = frame[(frame["host"] != "h1") | (frame.index < 1500)]
    rules = {"lag": {"transform": "change"}, "load": {"direction": "up"}}
    options = Options(key=("host",), time="t", max_keys=25, rules=rules, alert_rate="200/day")
    whole, cut, table = Learner(options), Learner(options), Table.of(frame)
    expected, surprises, alerts = whole.update(table), [], []
    edges = [0, *sorted(rng.choice(table.size, 25, replace=False)), table.size]
    for start, stop in pairwise(edges):
        cut.score(table.slice(0, 50))
        scores = cut.update(table.slice(start, stop))
        surprises.append(scores.surprise)
        alerts += [(start + it.row, it.incident, it.key, it.fields) for it in scores.alerts]
        cut = modelfile.loads(modelfile.dumps(cut))[0]
    np.testing.assert_array_equal(np.concatenate(surprises), expected.surprise)
    assert alerts == [(it.row, it.incident, it.key, it.fields) for it in expected.alerts]
    assert {it.silent for it in expected.alerts} == {True, False}
    assert modelfile.dumps(cut) == modelfile.dumps(whole)


def test_a_snapshot_keeps_its_keys_and_may_be_published_without_them(run, rng):
    frame = fleet(rng, 3000, hosts=50)
    _, learner = run(frame, key="host")
    snapshot, table = Snapshot.of(learner), Table.of(frame[:50])
    before = snapshot.score(table).surprise
    learner.update(Table.of(frame.assign(load=0)))
    np.testing.assert_array_equal(snapshot.score(table).surprise, before)
