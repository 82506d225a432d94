import numpy as np
import pandas as pd
import pytest

from anydensity._errors import InputError
from anydensity._options import Options
from streamer._assembly import dates, windows
from streamer._assembly.feed import Recipe
from tests.assembly import Run

OPTIONS = Options(key=("host",), time="t")


def joining(width, **more):
    return Run(OPTIONS, join=width, **more)


def fleet(seed=0):
    """Three hosts' measurements, at times that jitter and so come slightly out of order."""
    rng = np.random.default_rng(seed)
    return [
        {"host": host, "t": 10 * tick + rng.uniform(0, 13), name: rng.normal()}
        for tick in range(40)
        for host in "abc"
        for name in ("cpu.idle", "mem.used", "disk.free")
    ]


def test_gives_the_means_that_pandas_does_however_it_is_cut_and_restored():
    records = fleet()
    whole = joining(10).take(records, ended=True)
    frame = pd.DataFrame(records).assign(t=lambda it: it.t // 10 * 10)
    expected = frame.groupby(["host", "t"]).mean()
    found = pd.DataFrame(whole).set_index(["host", "t"]).sort_index()
    pd.testing.assert_frame_equal(found, expected, check_like=True)

    assert joining(10).restarting(records, 7) == whole


def dated(start, form):
    times = pd.date_range(start, periods=60, freq="8h").strftime(form)
    return [{"host": "a", "t": t, name: n} for n, t in enumerate(times) for name in "cm"]


@pytest.mark.parametrize("start", ["2026-03-29", "2026-04-01", "2026-04-04"])
@pytest.mark.parametrize("form", ["%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M", "%d.%m.%Y %H:%M"])
def test_dates_in_either_order_join_as_iso_dates_do_across_restarts(start, form):
    expected = joining(600).take(dated(start, "%Y-%m-%d %H:%M"), ended=True)
    records = dated(start, form)
    assert len(expected) == 60
    assert joining(600).take(records, ended=True) == expected
    assert joining(600).restarting(records, 7) == expected


def test_dates_that_never_show_their_order_are_refused(monkeypatch):
    records = dated("2026-04-01", "%d/%m/%Y")[:20]
    with pytest.raises(InputError, match="'01/04/2026', which do not show whether the day"):
        joining(600).take(records, ended=True)
    monkeypatch.setattr(dates, "MAX_WAITING_VALUES", 30)
    with pytest.raises(InputError, match="write them as YYYY-MM-DD"):
        joining(600).take(records)


def test_one_unclear_date_holds_up_no_other_times():
    rows = [{"host": "a", "t": t, "x": 1} for t in ("01/04/2026", "1970-01-01T00:00:10")]
    assert joining(10).take(rows, ended=True) == ["no_time", rows[1] | {"t": 10}]


def test_windows_that_the_first_release_left_open_are_completed():
    window = {"key": ["a"], "number": 0, "origin": "x/0/0/0", "rows": 1, "means": {"c": [1.0, 1]}}
    run = joining(10)
    run.feed.resume(OPTIONS, Recipe("records", 10), {"windows": [window], "progress": {"x/0": 0}})
    joined = run.take([{"host": "a", "t": 1, "m": 2}], ended=True)
    assert joined == [{"host": "a", "t": 0, "c": 1, "m": 2}]


def test_a_key_that_stops_gives_up_its_windows_before_it_would_be_silent():
    rows = [{"host": h, "t": 10 * n, "x": n} for n in range(40) for h in ("abc" if n < 9 else "ab")]
    joined = joining(10).take(rows)
    last = max(place for place, it in enumerate(joined) if it["host"] == "c")
    assert joined[last]["t"] == 80
    assert joined[last - 1]["t"] < 80 + 10 * 10


def test_a_live_feed_is_not_kept_waiting_for_later_windows():
    run = joining(10, live=True)

    def at(moment, *names):
        run.now = moment
        return run.take([{"host": "a", "t": moment, name: 1} for name in names])

    assert at(0, "c", "m") == at(19) == []
    assert at(20) == [{"host": "a", "t": 0, "c": 1, "m": 1}]
    assert at(30, "c") == at(35) == at(36, "m") == []
    assert at(37) == [{"host": "a", "t": 30, "c": 1, "m": 1}]


def test_rows_that_cannot_be_placed_are_rejected_and_differing_tags_dropped(caplog):
    rows = [
        {"host": "a", "t": 1, "zone": "z", "path": p, "free": f} for p, f in (("/", 1), ("/x", 3))
    ]
    joined = joining(10).take([{"host": "a"}, {"t": 1}, 7, *rows], ended=True)
    merged = {"host": "a", "t": 0, "zone": "z", "free": 2}
    assert joined == ["no_time", "no_key", "not_an_object", merged]
    assert "differ in 'path'" in caplog.text


@pytest.mark.parametrize("varying", ["host", "t"])
def test_open_windows_are_bounded_and_none_is_lost(monkeypatch, varying):
    monkeypatch.setattr(windows, "MAX_OPEN_VALUES", 900)
    run = joining(10)
    joined = run.take([{"host": "a", "t": 0, "x": 1, varying: -10 * n} for n in range(1000)])
    assert (run.feed.stage.pending, run.feed.stage.forced, len(joined)) == (100, 900, 900)
