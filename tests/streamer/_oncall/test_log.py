import numpy as np
import pandas as pd
import pytest

from anydensity._data.table import Table
from anydensity._model.learner import Learner
from anydensity._model.scores import Trace
from anydensity._options import Options
from streamer._oncall import log as logs
from streamer._oncall import recent, store
from streamer._oncall.listing import details_of
from streamer._oncall.log import IncidentLog
from streamer._oncall.recent import RecentRecords
from streamer._oncall.store import Store
from streamer._sinks.events import body_of

START = 1_767_571_200


def fleet(rounds=1200, faulty=range(800, 900)):
    steps, hosts = np.indices((rounds, 3)).reshape(2, -1)
    rng = np.random.default_rng(0)
    cpu, disk = rng.normal(30 + 10 * hosts, 2), rng.normal(50, 1, len(hosts))
    cpu += 40 * ((hosts == 1) & np.isin(steps, faulty))
    disk += 40 * ((hosts == 1) & np.isin(steps, faulty[50:]))
    return pd.DataFrame({"host": hosts, "t": START + 10 * steps, "cpu": cpu, "disk": disk})


class Replay:
    def __init__(self, folder=None, **options):
        self.learner = Learner(Options.of({"key": "host", "time": "t"} | options))
        self.learner.tracing, self.log = True, IncidentLog(Store(folder))

    def learn(self, frame, every=10**6):
        for start in range(0, len(frame), every):
            first, learner = self.learner.seen, self.learner
            scores = learner.update(Table.of(frame[start : start + every]))
            bodies = [body_of(it, f"row/{first + it.row}", True) for it in scores.events]
            self.log.add(scores, bodies, learner.options, first)
        return self

    @property
    def incidents(self):
        found = (details_of(it, self.log) for it in self.log.store.entries.values())
        return [it | {"received": None, "ended": None} for it in found]


def test_an_incident_has_its_fields_from_before_it_began_to_its_end():
    frame = fleet()
    [incident] = Replay().learn(frame).incidents
    assert [incident] == Replay().learn(frame, every=7).incidents
    assert (incident["name"], incident["reason"]) == ("1", "recovered")
    assert incident["span"]["opened"] == incident["time"] == START + 8000
    assert [it["name"] for it in incident["series"]] == ["cpu", "disk"]
    own = frame[frame.host == 1].set_index("t")
    for series in incident["series"]:
        times = series["times"]
        assert times == list(range(int(times[0]), int(incident["resolved"]) + 1, 10))
        assert times[0] <= incident["time"] - 2400
        assert series["values"] == own[series["name"]][times].tolist()
    cpu = pd.DataFrame(incident["series"][0]).set_index("times")
    inside = cpu["values"].between(cpu.low, cpu.high)
    assert inside[cpu.index < START + 8000].mean() == pytest.approx(0.98, abs=0.025)
    assert not inside[(cpu.index >= START + 8000) & (cpu.index < START + 9000)].any()
    assert cpu["median"].to_numpy() == pytest.approx(40, abs=1)


def test_without_times_points_are_placed_by_their_record():
    frame = fleet().drop(columns="t")
    [incident] = Replay(time=None).learn(frame, every=500).incidents
    series = incident["series"][0]
    assert (incident["axis"], incident["span"]["opened"]) == ("record", 2401)
    assert series["values"] == frame.cpu[series["times"]].tolist()
    assert incident["span"]["end"] == series["times"][-1]


def test_an_open_incident_goes_on_after_a_restart(tmp_path):
    frame = fleet()
    run = Replay(tmp_path).learn(frame[:2460])
    run.log.save({"0", "1", "2"})
    run.log = IncidentLog(Store(tmp_path))
    [restarted], [whole] = run.learn(frame[2460:]).incidents, Replay().learn(frame).incidents
    assert restarted["series"][0] == whole["series"][0]
    assert restarted | {"series": None} == whole | {"series": None}
    assert (tmp_path / store.FILE).stat().st_mode & 0o777 == 0o600


def test_a_long_incident_is_thinned_evenly_and_keeps_its_peak():
    points = np.zeros((0, 5))
    for time in range(20_000):
        points = logs._thinned(np.vstack([points, [time, time == 4321, 0, 0, 0]]))
    assert len(points) <= logs.MAX_POINTS
    assert {0, 4321, 19_999} <= set(points[:, 0])
    assert np.diff(points[:, 0]).max() < 8 * 20_000 / logs.MAX_POINTS


def event(kind, number):
    body = {"event": kind, "incident": number, "id": f"row/{number}", "key": None}
    return body | {"since": None, "time": None}


def test_the_oldest_resolved_incidents_go_and_open_ones_stay(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "MAX_RESOLVED", 5)
    log = IncidentLog(Store(tmp_path))
    for number in range(1, 30):
        log.note(event("opened", number))
        if number != 2:
            log.note(event("resolved", number))
        log.save(())
    assert list(Store(tmp_path).entries) == list(log.store.entries) == [2, 25, 26, 27, 28, 29]


def test_a_damaged_store_is_put_aside(tmp_path, caplog):
    (tmp_path / store.FILE).write_bytes(b"not a database" * 100)
    assert Store(tmp_path).entries == {}
    assert "is damaged" in caplog.text
    assert (tmp_path / "incidents.damaged").exists()


def test_each_keys_last_records_outlast_new_keys_and_fields_in_bounded_memory(monkeypatch):
    monkeypatch.setattr(recent, "MAX_CELLS", 2000)
    rng, records, rows, count = np.random.default_rng(0), RecentRecords(), [], 0
    for step in range(60):
        size, names = int(rng.integers(1, 300)), ["a", "b", "c"][step // 40 :]
        keys, times = rng.integers(0, 1 + step // 2, size).astype(str), count + np.arange(size)
        values = times[:, None] + np.array([ord(it) for it in names]) / 1000
        trace = Trace(times, keys.tolist(), times, names, values, np.stack([values] * 3, axis=2))
        records.add(trace, times.astype(float), -times, 0.0)
        rows, count = rows + list(zip(keys.tolist(), times.tolist(), strict=True)), count + size
    records.keep_only({"0", "7"})
    assert not len(records.points("3", "b"))
    for key in "0", "7":
        times, points = [time for it, time in rows if it == key], records.points(key, "b")
        assert len(points) >= recent.SHORTEST
        assert points[:, 1].tolist() == [time + 0.098 for time in times[-len(points) :]]
        assert records.latest([key])[0, 0] == -times[-1]
    assert records._cells.size <= 4 * 2000
