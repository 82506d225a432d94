"""Values and fields that have broken systems of this kind."""

import numpy as np
import pandas as pd
import pytest

from anydensity._data.table import Table
from anydensity._model.learner import Learner
from anydensity._model.snapshot import Snapshot
from anydensity._options import Options


def noise(rng, n, names="abc"):
    return pd.DataFrame(rng.normal(size=(n, len(names))), columns=list(names))


def finite(scores, start=128):
    return np.isfinite([scores.log_density, scores.surprise, scores.p_value])[:, start:].all()


@pytest.mark.parametrize("extreme", [2.0**64, 1e300, -1e300])
@pytest.mark.parametrize("key", [None, "host"])
def test_an_extreme_value_alerts_and_leaves_no_trace(run, rng, extreme, key):
    calm = noise(rng, 2000).assign(host=["p", "q"] * 1000)
    hit = pd.concat([calm[:1000], calm[:1].assign(a=extreme), calm[1000:]])
    (without, _), (scores, _) = run(calm, key=key), run(hit, key=key)
    assert finite(scores)
    assert scores.anomaly[1000]
    # A key's series are float32, and take the resolution from reviews, which count that record.
    rounding = 1e-6 if key else 1e-9
    assert scores.log_density[1001:] == pytest.approx(without.log_density[1000:], abs=rounding)
    assert scores.surprise[1001:] == pytest.approx(without.surprise[1000:], abs=1e-9)


def test_an_extreme_first_value_of_a_key_does_not_blind_it(run, rng):
    frame = noise(rng, 3000).assign(host=["p"] * 1000 + ["p", "q"] * 1000)
    frame.loc[1001, "a"], frame.loc[2001, "a"] = 1e300, 12
    assert run(frame, key="host")[0].anomaly[2001]


def test_offsets_and_scales_change_nothing_but_the_units(run, rng):
    plain = noise(rng, 3000)
    plain.loc[[1500, 2500], "b"] = 9
    odd = plain * [1, 1e-9, 1e12] + [1e9, 0, 0]
    (expected, _), (scores, _) = run(plain), run(odd)
    shift = (scores.log_density - expected.log_density)[512:].mean()
    assert shift == pytest.approx(-np.log(1e3), abs=0.02)
    assert scores.anomaly[[1500, 2500]].all()
    assert (scores.anomaly != expected.anomaly).sum() <= 1


def test_one_keys_units_move_its_density_and_not_its_alerts(run, rng):
    plain = noise(rng, 6000).assign(host=["p", "q", "r"] * 2000)
    plain.loc[[3001, 4501], "a"] = 9
    scaled = plain.assign(a=plain["a"] * np.where(plain["host"] == "q", 1000, 1))
    (expected, _), (scores, _) = run(plain, key="host"), run(scaled, key="host")
    shift = (scores.log_density - expected.log_density)[1501::3].mean()
    assert shift == pytest.approx(-np.log(1000), abs=0.15)
    assert scores.anomaly[[3001, 4501]].all()
    assert (scores.anomaly != expected.anomaly).sum() <= 1


@pytest.mark.parametrize("key", [None, "host"])
def test_constants_copies_and_identical_first_records_score_finitely(run, rng, key):
    frame = noise(rng, 1500, "ab").assign(copy=lambda it: it["a"], constant=7.0, host="p")
    frame.loc[:200, ["a", "b", "copy"]] = 1.0
    assert finite(run(frame, key=key)[0])


@pytest.mark.parametrize("key", [None, "host"])
def test_the_next_integer_is_far_less_surprising_than_a_distant_one(run, rng, key):
    _, learner = run(noise(rng, 2000, "a").assign(n=2, host="p"), key=key)
    asked = Table.from_records([{"a": 0, "n": n, "host": "p"} for n in (2, 3, 3000)])
    usual, near, far = learner.score(asked).surprise
    assert usual + 2 < near < far / 4


@pytest.mark.parametrize("key", [None, "host"])
@pytest.mark.parametrize("change", ["shift", "zero", "stuck"])
def test_a_lasting_change_alerts_then_becomes_normal(run, rng, change, key):
    frame = (noise(rng, 6000) + 20).assign(host="p")
    frame.loc[3000:, "a"] = {"shift": frame["a"][3000:] + 15, "zero": 0, "stuck": 20.125}[change]
    scores, _ = run(frame, key=key)
    assert scores.anomaly[3016:3100].mean() > 0.9
    assert len({it.incident for it in scores.alerts if 3016 <= it.row < 3400}) == 1
    assert scores.anomaly[3560:].mean() < 0.003


def test_two_spikes_around_an_ordinary_record_are_both_flagged(run, rng):
    frame = noise(rng, 1003)
    frame.loc[1000:, :] = [[10, 0, 0], [0, 0, 0], [10, 0, 0]]
    assert run(frame)[0].anomaly[1000:].tolist() == [True, False, True]


def test_the_order_of_a_records_fields_changes_nothing(rng):
    records = noise(rng, 600).assign(host=["p", "q"] * 300).to_dict("records")
    shuffled = [{name: it[name] for name in rng.permutation(list(it)).tolist()} for it in records]
    first, second = (
        Learner(Options(key=("host",))).update(Table.from_records(it)) for it in (records, shuffled)
    )
    np.testing.assert_array_equal(first.surprise, second.surprise)


def test_every_spelling_of_a_missing_value_is_marginalised(run, rng):
    _, learner = run(noise(rng, 600))
    spellings = [None, float("nan"), float("inf"), "NaN", "Infinity", "", "NA", "broken"]
    asked = [{"a": 1, "b": 2}, *({"a": 1, "b": "2", "c": cell} for cell in spellings)]
    scores = learner.score(Table.from_records(asked))
    assert not scores.rejected
    assert len(set(scores.log_density)) == len(set(scores.surprise)) == 1


def test_text_is_a_number_a_category_or_counted(run, rng):
    frame = noise(rng, 600, "a").astype(str).assign(up=rng.random(600) < 0.5)
    frame.loc[300:302, "a"] = "oops"
    described = Snapshot.of(run(frame)[1]).describe()["fields"]
    assert [(it["kind"], it["invalid"]) for it in described] == [("numeric", 3), ("categorical", 0)]


@pytest.mark.parametrize(("fields", "names"), [(None, "abc"), (["a", "b"], "ab")])
def test_a_late_field_joins_unless_the_fields_were_given(run, rng, fields, names):
    frame = noise(rng, 3000).assign(host=["p", "q"] * 1500)
    frame.loc[:1000, "c"], frame.loc[2800, "c"] = np.nan, 15
    scores, learner = run(frame, fields=fields, key="host")
    assert learner.schema.names == tuple(names)
    assert scores.anomaly[2800] == (fields is None)
    assert scores.anomaly[1000:2800].sum() <= 6


def test_endless_keys_and_categories_stay_under_their_caps(run, rng):
    n = 12_000
    hosts = [f"h{i % 20}" if i % 2 else f"once{i}" for i in range(n)]
    frame = noise(rng, n, "a").assign(host=hosts, path=[f"/{i // 8}" for i in range(n)])
    frame.loc[n - 1, "a"] = 1e4
    scores, learner = run(frame, key="host", max_keys=200)
    model = Snapshot.of(learner).describe()
    assert len(learner.detector.keys.blocks) <= 200
    assert model["keys"]["overflow"] + model["keys"]["expired"] >= n // 2 - 200
    assert model["fields"][1]["categories"] <= 255 < model["fields"][1]["other"]
    assert scores.anomaly[-1]  # a steady key kept its history


@pytest.mark.parametrize("key", [None, "host"])
def test_more_fields_than_records(run, rng, key):
    frame = pd.DataFrame(rng.normal(size=(300, 200))).add_prefix("x").assign(host="p")
    frame.iloc[-1, :40] += 6
    scores, _ = run(frame, key=key)
    assert finite(scores)
    assert np.flatnonzero(scores.anomaly).tolist() == [299]


@pytest.mark.parametrize("time", [None, "t"])
def test_a_counter_that_resets_is_no_spike(run, rng, time):
    steps = rng.normal(100, 5, (2, 1500)) * [[1], [1000]]
    steps[0, 1400] *= 3
    counts = steps.cumsum(axis=1)
    counts[:, 1000:] -= counts[:, 999:1000]
    frame = pd.DataFrame({"sent": counts.T.ravel(), "host": ["p", "q"] * 1500})
    frame = frame.assign(a=rng.normal(size=3000), t=1.7e9 + 10 * (frame.index // 2))
    scores, learner = run(frame, key="host", time=time, rules={"sent": {"transform": "rate"}})
    assert not scores.anomaly[2000:2004].any()
    blame = next(it for it in scores.alerts if it.row == 2800).fields[0]
    assert blame["name"] == "sent"
    assert blame["expected"]["median"] == pytest.approx(10 if time else 100, rel=0.05)
    assert learner.records == 3000


SPELLINGS = {
    "ms": lambda t: t * 1000,
    "µs": lambda t: t * 10**6,
    "ns": lambda t: t * 10**9,
    "text": str,
    "iso": lambda t: f"{pd.Timestamp(t, unit='s').isoformat()}Z",
    "offset": lambda t: pd.Timestamp(t, unit="s", tz="Asia/Kolkata").isoformat(),
    "day first": lambda t: pd.Timestamp(t, unit="s").strftime("%d/%m/%Y %H:%M:%S"),
    "words": lambda t: pd.Timestamp(t, unit="s").strftime("%b %d, %Y %I:%M %p"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_of_a_time_gives_the_same_scores(run, rng, spelling):
    times = (1_706_400_000 + 1800 * np.arange(600)).tolist()  # from 28 January into February
    frame = noise(rng, 600, "a").add(5 * np.sin(np.arange(600) * np.pi / 24), axis=0)
    expected, _ = run(frame.assign(t=times), time="t")
    scores, _ = run(frame.assign(t=list(map(SPELLINGS[spelling], times))), time="t")
    assert scores.log_density[128:] == pytest.approx(expected.log_density[128:], abs=1e-6)


def test_late_repeated_and_future_times_do_not_age_the_model(run, rng):
    frame = noise(rng, 4000).assign(t=1.7e9 + 40 * (np.arange(4000) // 4))
    frame.loc[::50, "t"] -= 200
    frame.loc[[0, 3000], "t"] = 4e9
    frame.loc[3500:, "a"] += 15
    scores, learner = run(frame, time="t", memory="1d")
    assert learner.records == 4000
    assert scores.anomaly[3000:3500].sum() <= 3
    lasted = np.flatnonzero(scores.anomaly[:3900])[-1] - 3500
    assert lasted * 10 == pytest.approx(86400 / 32, rel=0.2)
