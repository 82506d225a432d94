"""One incident for each fault, rightly blamed, and otherwise none."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from anydensity import StackedDensity
from anydensity._data.table import Table
from anydensity._errors import InputError
from anydensity._model.snapshot import Snapshot
from anydensity._options import Options
from anydensity._storage import modelfile

MONDAY = 1_767_571_200


def timed(seconds, **fields):
    frame = pd.DataFrame(fields)
    return frame.assign(t=MONDAY + seconds * frame.index)


def fleet(values, seconds=60):
    """`values` is [rounds, hosts]."""
    rounds, hosts = np.indices(values.shape).reshape(2, -1)
    return pd.DataFrame({"host": hosts, "t": MONDAY + seconds * rounds, "cpu": values.ravel()})


def opened(scores, start=0):
    return [it for it in scores.events if it.event == "opened" and it.row >= start]


def blamed(event):
    return [(it["name"], it["direction"]) for it in event.fields]


def test_a_lasting_fault_is_one_incident_until_it_ends(run, rng):
    cpu = rng.normal(30, 2, 4000)
    cpu[2000:3500] = rng.normal(97, 0.5, 1500)
    scores, _ = run(timed(10, cpu=cpu, memory=rng.normal(60, 1, 4000)), time="t")
    first, last = scores.events
    assert (first.event, first.row, blamed(first)) == ("opened", 2000, [("cpu", "high")])
    assert first.fields[0]["value"] == cpu[2000]
    assert [*first.fields[0]["expected"].values()] == pytest.approx([25.3, 30, 34.7], abs=1)
    assert (last.reason, last.incident, last.fields) == ("recovered", first.incident, first.fields)
    assert 3500 < last.row < 3590
    assert last.since == first.time == MONDAY + 20_000
    assert {it.incident for it in scores.alerts if 2000 <= it.row < 3500} == {first.incident}
    assert scores.anomaly[2000:3500].all()
    assert scores.anomaly[3500:].sum() < 5


@pytest.mark.parametrize(
    ("size", "options", "least", "most"),
    [(5, {}, 360, 1440), (60, {}, 1440, 1440), (60, {"memory": "2d"}, 90, 90)],
)
def test_a_shift_becomes_normal_after_its_stated_time(run, rng, size, options, least, most):
    x = rng.normal(100, 1, 7000) + size * (np.arange(7000) >= 3000)
    x[6500] += 15
    scores, _ = run(timed(60, x=x), time="t", **options)
    first, last, later, *_ = (it for it in scores.events if it.event != "updated")
    assert last.reason == "became_normal"
    assert least <= last.row - first.row <= most
    assert later.row == 6500


def test_a_mild_lasting_change_opens_one_and_a_lone_mild_record_does_not(run, rng):
    x = rng.normal(0, 1, 6000)
    x[[2000, 3000]], x[5000:5100] = 3.8, x[5000:5100] + 3
    [event] = opened(run({"x": x})[0])
    assert 5000 <= event.row < 5020


@pytest.mark.parametrize("swing", [0, 8])
@pytest.mark.parametrize("slope", [1, -1])
def test_a_slow_leak_opens_one_long_before_the_limit(run, rng, swing, slope):
    steps = np.arange(9000)
    leak = np.maximum(steps - 6000, 0) / 100
    used = 50 + lfilter([1], [1, -0.9], rng.normal(0, 0.2, 9000)) + slope * leak
    used += swing * np.sin(2 * np.pi * steps / 1440)
    others = {f"x{it}": rng.normal(size=9000) for it in range(9)}
    first = opened(run(timed(60, used=used, **others), time="t")[0], 6000)[0]
    assert blamed(first) == [("used", "high" if slope > 0 else "low")]
    assert leak[first.row] < 22


@pytest.mark.parametrize("whole", [False, True])
def test_a_disk_that_fills_as_it_always_has_opens_none(run, rng, whole):
    used = 50.5 + np.arange(11_000) / 1440 + rng.normal(0, 0.02, 11_000)
    assert not opened(run(timed(60, used=used // 1 if whole else used), time="t")[0], 1440)


def test_a_job_with_sharp_edges_is_quiet_on_schedule(run, rng):
    minutes = np.arange(10 * 1440) % 1440
    x = rng.normal(10, 1, len(minutes)) + 50 * ((minutes >= 902) & (minutes < 912))
    assert not opened(run(timed(60, x=x), time="t")[0], 4 * 1440)


def test_steady_climbs_and_random_walks_are_no_leaks(run, rng):
    walks = {f"walk{it}": rng.normal(size=9000).cumsum() for it in range(3)}
    frame = timed(10, disk=np.arange(9000) / 50 + rng.normal(size=9000), **walks)
    assert len(opened(run(frame, time="t")[0])) <= 1


def test_a_second_field_and_a_far_worse_value_update_it(run, rng):
    a, b = rng.normal(size=(2, 2300))
    a[2000:] += 9
    b[2100:] -= 9
    a[2200:] += 9000
    events = run({"a": a, "b": b})[0].events
    assert [(it.event, it.row // 100) for it in events] == [
        ("opened", 20),
        ("updated", 21),
        ("updated", 22),
    ]
    assert sorted(blamed(events[1])) == [("a", "high"), ("b", "low")]
    assert len({it.incident for it in events}) == 1


@pytest.mark.parametrize("fault", ["stuck", "label", "relation", "zero", "parts"])
def test_each_kind_of_fault_is_named(run, rng, fault):
    user, noise = rng.normal(20, 3, 2100), rng.normal(size=2100)
    frame = pd.DataFrame({"user": user, "watts": 5 * user + noise, "state": "ok"})
    frame["rows"], frame["heat"] = rng.lognormal(7, 0.4, 2100), rng.normal(50, 1, 2100)
    frame.loc[::3, "state"], late = "busy", frame.index >= 2000
    name, value, expected = {
        "stuck": ("heat", 50.25, {("heat", "stuck")}),
        "label": ("state", "failed", {("state", "unusual")}),
        "relation": ("watts", 200 - frame["watts"], {("watts", "unusual"), ("user", "unusual")}),
        "zero": ("rows", 0, {("rows", "low")}),
        "parts": ("user", 90 + noise, {("user", "high"), ("idle", "low")}),
    }[fault]
    frame[name] = frame[name].mask(late, value)
    if fault == "parts":
        frame["idle"] = 100 - frame["user"]
    [event] = opened(run(frame)[0], 2000)
    assert event.row < 2030
    assert set(blamed(event)) == expected


@pytest.mark.parametrize("size", [1, 1e9])
@pytest.mark.parametrize("share", [0.03, 0.3])
def test_a_bursty_field_blunts_no_other(run, rng, share, size):
    cpu, spikes = rng.normal(30, 1, 8000), np.arange(4000, 8000, 700)
    cpu[spikes] += 30
    scores, _ = run({"cpu": cpu, "io": size * rng.pareto(2, 8000) * (rng.random(8000) < share)})
    assert scores.anomaly[spikes].all()
    assert [it.row for it in opened(scores, 4000) if it.fields[0]["name"] == "cpu"] == [*spikes]
    assert len(opened(scores, 4000)) <= len(spikes) + 1


def test_a_bursty_key_blunts_no_other(run, rng):
    bursts = rng.lognormal(15, 1, 900) * (rng.random(900) < 0.05)
    values = np.c_[rng.normal(200, 10, 900), bursts]
    values[800, 0] = 350
    scores, _ = run(fleet(values), key="host", time="t")
    assert [it.row for it in opened(scores, 1200)] == [1600]


def test_a_new_key_borrows_from_its_peers_and_alerts_through_a_lasting_fault(run, rng):
    values = rng.normal(20, 1, (505, 20))
    values[445:, 0] *= 4
    frame = fleet(values).query("host > 0 or index >= 8000")
    scores, _ = run(frame, key="host", time="t")
    faulty = np.flatnonzero(frame["cpu"] > 50)
    assert scores.anomaly[faulty].all()
    assert [(it.row, it.key) for it in opened(scores)] == [(faulty[0], {"host": "0"})]


def test_keys_that_live_for_twenty_records_still_have_incidents(run, rng):
    cpu = rng.normal(40, 1, 6000)
    cpu[[4006, 5015]] += 50
    scores, _ = run({"pod": np.arange(6000) // 20, "cpu": cpu}, key="pod")
    assert [it.row for it in opened(scores) if not it.silent] == [4006, 5015]


def test_a_fault_of_the_whole_fleet_opens_one_each_and_hides_no_later_one(run, rng):
    values = rng.normal(40, 1, (420, 40))
    values[200:260] += 25
    values[340 + 10 * np.arange(8), np.arange(8)] += 14
    scores, _ = run(fleet(values), key="host", time="t")
    assert [it.row // 40 for it in opened(scores)] == [200] * 40 + [*range(340, 420, 10)]
    assert all(it.fields for it in scores.alerts)


def test_sentinels_hide_no_later_fault(run, rng):
    heat = rng.normal(20, 1, 4000)
    heat[2000:2006], heat[2500:2503], heat[[2200, 3500]] = 2.0**64, 1.7e308, 33
    scores, _ = run({"heat": heat, "fan": rng.normal(900, 30, 4000)})
    assert [it.row for it in opened(scores)] == [2000, 2200, 2500, 3500]


def test_a_fault_does_not_come_back_in_the_next_day_s_profile(run, rng):
    load = rng.normal(100 + 40 * np.sin(2 * np.pi * np.arange(4600) / 288), 2)
    load[3500:3548] += 150
    scores, _ = run(timed(300, load=load), time="t")
    assert [it.row for it in opened(scores, 3000)] == [3500]
    assert scores.anomaly[3550:].sum() < 6


def test_a_new_nightly_job_becomes_ordinary_and_is_then_missed(run, rng):
    sent = rng.normal(20, 2, (22, 288))
    sent[10:21, 50:53] += rng.normal(150, 5, (11, 3))
    nights = [it.row // 288 for it in opened(run(timed(300, x=sent.ravel()), time="t")[0], 2880)]
    assert nights[:3] == [10, 11, 12]
    assert [it for it in nights if it > 14] == [21]


def test_noisy_weekends_do_not_blunt_the_week(run, rng):
    weekend = np.arange(42 * 96) // 96 % 7 >= 5
    orders, dips = rng.normal(1000, np.where(weekend, 200, 20)), [2930, 3100, 3500, 3650]
    orders[dips] = 820
    scores, _ = run(timed(900, orders=orders), time="t")
    assert scores.anomaly[dips].all()
    assert scores.anomaly[2700:][weekend[2700:]].mean() < 0.01


def test_rules_keep_incidents_shut_too(run, rng):
    x = rng.normal(50, 1, 3000)
    x[1500:1550], x[2500:2550] = 30, 70
    scores, _ = run({"x": x, "y": rng.normal(size=3000)}, rules={"x": {"direction": "up"}})
    assert [it.row for it in opened(scores)] == [2500]


def test_silence_is_an_incident_that_the_key_s_return_resolves(run, rng):
    frame = fleet(rng.normal(size=(700, 10)))
    scores, _ = run(frame[(frame["host"] != 3) | ~frame.index.isin(range(3000, 5000))], key="host")
    first, last = scores.events
    assert (first.event, first.silent, first.fields, first.key) == (
        "opened",
        True,
        [],
        {"host": "3"},
    )
    assert (last.reason, last.incident) == ("recovered", first.incident)


def test_the_incident_of_a_key_that_never_returns_expires(run, rng):
    frame = pd.DataFrame({"x": rng.normal(size=6000), "pod": np.arange(6000) // 100})
    scores, learner = run(frame, key="pod", max_keys=10)
    ended = {it.incident for it in scores.events if it.reason == "expired"}
    assert len(ended) > 15
    assert len(opened(scores)) == len(ended) + len(learner.detector.incidents.open)
    assert learner.detector.incidents.open.keys() <= learner.detector.keys.blocks.keys()


def test_an_incident_outlasts_a_restart_a_new_field_and_a_revert(run, rng):
    frame = pd.DataFrame({"x": rng.normal(size=3000), "y": rng.normal(size=3000)})
    frame.loc[1500:1900, "x"] += 20
    frame.loc[:1500, "y"] = np.nan
    _, learner = run(frame[:1400])
    kept = Snapshot.of(learner).learner
    [first] = learner.update(Table.of(frame[1400:1600])).events
    learner = modelfile.loads(modelfile.dumps(learner))[0]
    events = learner.update(Table.of(frame[1600:1850])).events
    assert "y" in learner.schema.names
    learner.revert(kept)
    events += learner.update(Table.of(frame[1850:])).events
    assert {it.incident for it in events} == {first.incident}
    assert [it.reason for it in events if it.event != "updated"] == ["recovered"]


def test_the_library_counts_rows_over_its_calls_and_gives_each_event_once(rng):
    model, x = StackedDensity(), rng.normal(size=1500)
    x[1200:1210] = 30
    model.learn_many(pd.DataFrame({"x": x[:1000]}))
    for value in x[1000:].tolist():
        model.score_one({"x": value})
        model.learn_one({"x": value})
    first, last = model.incidents()
    assert (first["event"], first["row"], last["reason"]) == ("opened", 1200, "recovered")
    assert "reason" not in first
    assert model.incidents() == []


def test_rows_that_are_asked_about_apart_are_not_measured_from_the_last_record(run, rng):
    x = lfilter([1], [1, -0.98], rng.normal(size=12_000))
    _, learner = run({"x": x[:8000]})
    assert learner.score(Table.of(pd.DataFrame({"x": x[8000:]}))).anomaly.mean() < 0.003
    assert learner.score(Table.from_records([{"x": 60.0}])).anomaly[0]


@pytest.mark.parametrize(
    ("given", "message"),
    [("1/week", "needs a time"), ("often", "incident rate"), (2, "between"), ("1/year", "one of")],
)
def test_a_wrong_incident_rate_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        Options.of({"incident_rate": given})


def test_a_higher_incident_rate_opens_more_and_no_more_than_it_says(run, rng):
    frame = timed(60, x=rng.standard_t(3, 40_000))
    few, many = (len(opened(run(frame, time="t", incident_rate=it)[0])) for it in (None, "3/day"))
    assert few <= 5 < many < 1.5 * 3 * 40_000 / 1440


def test_the_first_bursts_of_a_wide_fleet_open_nothing_and_a_lasting_fault_does(run, rng):
    rounds, hosts = np.indices((700, 6)).reshape(2, -1)
    frame = pd.DataFrame(rng.normal(50, 2, (len(rounds), 64))).add_prefix("x")
    bursting = (hosts < 2) & (rounds % 90 >= 87)
    for name in "x0", "x1", "x2":
        frame[name] = bursting * rng.lognormal(8, 0.3, len(rounds))
    frame.loc[(hosts == 3) & (rounds >= 150) & (rounds < 200), "x9"] += 200
    frame.loc[(hosts == 0) & (rounds >= 600), "x8"] += 200
    scores, _ = run(frame.assign(host=hosts, t=MONDAY + 10 * rounds), key="host", time="t")
    young, later = opened(scores)
    assert (young.key, blamed(young)[0]) == ({"host": "3"}, ("x9", "high"))
    assert (later.key, blamed(later)[0]) == ({"host": "0"}, ("x8", "high"))
    assert young.row // 6 <= 156
    assert later.row // 6 <= 620


def test_a_fast_feed_is_young_for_longer_than_its_first_minutes(run, rng):
    frame = pd.DataFrame(rng.normal(50, 2, (900, 20))).add_prefix("x")
    frame["reads"] = 3e5 * (frame.index == 400)
    frame.loc[800:, "x0"] += 100
    scores, _ = run(frame.assign(t=MONDAY + frame.index), time="t")
    [incident] = opened(scores)
    assert (blamed(incident)[0], 800 <= incident.row < 810) == (("x0", "high"), True)


def test_a_key_is_silent_by_event_time_and_not_while_its_source_is_behind(run, rng):
    frame = fleet(rng.normal(30, 2, (700, 3)))
    rounds = (frame.t - MONDAY) // 60
    delayed = (frame.host == 0) & rounds.between(300, 599)
    order = np.argsort(np.where(delayed, 599.5, rounds), kind="stable")
    scores, _ = run(frame.iloc[order], key="host", time="t")
    assert [it.key for it in opened(scores) if it.silent] == [{"host": "0"}]
    _, learner = run(frame, key="host", time="t")
    later = frame.assign(t=frame.t + 700 * 60)[frame.host != 1]
    learner.behind = True
    assert not opened(learner.update(Table.of(later[:200])))
    learner.behind = False
    assert [it.key for it in opened(learner.update(Table.of(later[200:300])))] == [{"host": "1"}]


@pytest.mark.parametrize(("width", "rounds"), [(8, 40), (30, 40), (30, 120)])
def test_a_fault_on_all_of_a_young_fleet_opens_an_incident_for_each_key(run, rng, width, rounds):
    steps, hosts = np.indices((rounds + 6, 100)).reshape(2, -1)
    frame = pd.DataFrame(rng.normal(50, 2, (len(steps), width))).add_prefix("x")
    frame.loc[steps >= rounds, "x0"] += 500
    scores, _ = run(frame.assign(host=hosts, t=MONDAY + 60 * steps), key="host", time="t")
    assert sorted(int(it.key["host"]) for it in opened(scores, 100 * rounds)) == [*range(100)]


def test_a_step_that_no_single_record_proves_is_not_learned_away(run, rng):
    frame = pd.DataFrame(rng.normal(50, 2, (1600, 90))).add_prefix("x")
    frame.loc[1500:, "x0"] += 24
    scores, _ = run(frame.assign(t=MONDAY + 10 * frame.index), time="t")
    [incident] = opened(scores)
    assert (blamed(incident)[0], 1500 <= incident.row < 1540) == (("x0", "high"), True)
