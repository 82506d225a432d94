import numpy as np
import pandas as pd
import pytest

from anydensity._errors import InputError
from anydensity._options import Options
from tests.assembly import START, Run


def requests(minutes, each=60, seed=0, **more):
    rng, count = np.random.default_rng(seed), each * len(minutes)
    times = np.repeat(minutes, each) * 60 + np.tile(np.linspace(0.2, 59.8, each), len(minutes))
    columns = {
        "time": START + times,
        "status": rng.choice([200, 404, 500], count, p=[0.6, 0.2, 0.2]),
        "ms": rng.lognormal(4, 0.5, count),
        "request_id": [f"r{seed}-{n}" for n in range(count)],
    }
    return pd.DataFrame(columns | more)


def windows(events, every=None, **options):
    run, rows = Run(Options(**options), window=60), events.to_dict("records")
    found = pd.DataFrame(run.restarting(rows, every) if every else run.take(rows, ended=True))
    assert len(set(run.origins)) == len(run.origins)
    return found.assign(minute=(found.time - START) // 60).set_index("minute")


@pytest.mark.parametrize("every", [None, 47])
def test_counts_shares_and_quantiles_are_those_of_pandas(every):
    events = requests([*range(5), *range(8, 12)])
    found, groups = windows(events, every), events.groupby((events.time - START) // 60)
    assert found["count"].tolist() == [60] * 5 + [0] * 3 + [60] * 4
    found = found[found["count"] > 0]
    assert found["ms.p90"].tolist() == pytest.approx(groups.ms.quantile(0.9).tolist())
    shares = groups.status.apply(lambda it: (it == 500).mean())
    assert found["status.share{value=500}"].tolist() == pytest.approx(shares.tolist())
    assert not [name for name in found if name.startswith(("request_id", "status.p"))]


def test_a_key_that_stops_has_empty_windows_while_the_others_go_on():
    parts = [requests(range(n), host=h, seed=n) for h, n in (("a", 30), ("b", 31), ("c", 10))]
    found = windows(pd.concat(parts).sort_values("time"), key=("host",))
    stopped = found[found.host == "c"]["count"]
    assert stopped.index.tolist() == list(range(len(stopped)))
    assert stopped.tolist() == [60] * 10 + [0] * (len(stopped) - 10)
    assert 26 <= len(stopped) <= 31


def test_wrong_clocks_and_late_events_lose_nothing_and_empty_no_window():
    events = requests(range(20), host="a")
    events.loc[[300, 700], "time"] += [1e8, -600]
    ahead = requests(range(20), host="b", seed=1)
    both = pd.concat([events, ahead.assign(time=ahead.time + 86400 * 400)]).sort_index()
    found = windows(both, key=("host",))
    assert found["count"].sum() == len(both)
    assert found[found.index < 20]["count"].between(59, 61).tolist() == [True] * 20


def test_a_live_feed_that_stops_is_seen_by_the_clock_and_may_still_catch_up():
    run = Run(window=60, live=True)
    run.take(requests(range(3)).to_dict("records"))
    run.now = 330
    assert [it["count"] for it in run.take()] == [60, 0, 0, 0]
    delayed = run.take(requests(range(3, 9)).to_dict("records"))
    assert [(it["time"] - START, it["count"]) for it in delayed] == [
        (60 * minute, 60) for minute in range(3, 8)
    ]


def test_a_window_that_the_input_cuts_has_no_count():
    assert windows(requests(range(4))[30:-30])["count"].fillna(0).tolist() == [0, 60, 60, 0]


def test_a_busy_window_keeps_a_bounded_sample():
    events = requests([0], each=50_000)
    run = Run(window=60)
    run.take(events.to_dict("records"))
    assert len(str(run.feed.export())) < 150_000
    [record] = run.take(ended=True)
    assert record["count"] == 50_000
    assert record["ms.p50"] == pytest.approx(events.ms.median(), rel=0.03)


def test_events_need_a_time():
    with pytest.raises(InputError, match="--window needs --time"):
        Run(window=60).take([{"ms": 1}])
