import numpy as np
import pandas as pd
import pytest
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from anydensity._data.table import Table
from anydensity._model.learner import Learner
from anydensity._model.snapshot import Snapshot
from anydensity._options import Options
from streamer._engine.view import View
from streamer._oncall.log import IncidentLog
from streamer._oncall.store import Store
from streamer._sinks import paging
from streamer._sinks.events import body_of
from streamer._sinks.paging import UNSEEN_SECONDS, ZERO_SECONDS, KeyMetrics, scraper

AWKWARD = 'a"} 1\n\\b{é'
HIGH = {
    "name": AWKWARD,
    "value": 9,
    "direction": "high",
    "expected": {"low": 1, "median": 2, "high": 3},
}


class Scraped:
    def __init__(self, most=3000, folder=None, **options):
        self.learner, self.now, self._most = Learner(Options.of(options)), 1e9, most
        self.learner.tracing, self._folder = True, folder
        self.start()

    def start(self):
        self.log, self.registry = IncidentLog(Store(self._folder), self.clock), CollectorRegistry()
        self.registry.register(KeyMetrics(self.view, self.log, self._most, self.clock))

    def clock(self):
        return self.now

    def view(self):
        return View(Snapshot.of(self.learner))

    def learn(self, frame):
        first, scores = self.learner.seen, self.learner.update(Table.of(frame))
        bodies = [body_of(it, f"row/{first + it.row}", True) for it in scores.events]
        self.log.add(scores, bodies, self.learner.options, first)
        for number in self.log.open:
            self.log.announce(number)

    def note(self, *kinds, number=1, key=None, fields=(HIGH,), announced=True):
        for kind in kinds:
            body = {"event": kind, "incident": number, "id": f"row/{number}", "key": key}
            self.log.note(body | {"since": None, "time": None, "fields": list(fields)})
        if announced:
            self.log.announce(number)

    def samples(self, name, who=""):
        token = scraper.set(who)
        text = generate_latest(self.registry).decode()
        scraper.reset(token)
        samples = [it for family in text_string_to_metric_families(text) for it in family.samples]
        assert len({(it.name, *it.labels.items()) for it in samples}) == len(samples)
        return [(it.labels, it.value) for it in samples if it.name == f"anydensity_{name}"]

    def states(self, who=""):
        return [value for _, value in self.samples("incident", who)]


def fleet(steps=420):
    step, host = np.indices((steps, 4)).reshape(2, -1)
    rng = np.random.default_rng(0)
    columns = {"host": np.array(list("abcd"))[host], "t": 10 * step}
    return pd.DataFrame(columns | {it: rng.normal(30, 1, len(step)) for it in ("cpu", "disk")})


def test_an_incident_keeps_its_first_labels_and_is_0_for_a_while_after():
    scraped, key = Scraped(), {"host.name": AWKWARD, "key": "k", "daemon_url": "u", "1": None}
    scraped.note("opened", key=key)
    scraped.note("updated", key=key, fields=[HIGH | {"name": "other", "value": 20}])
    labels = {"key": f"{AWKWARD},k,u,", "field": AWKWARD, "direction": "high", "incident": "1"}
    labels |= {"host_name": AWKWARD, "key_key": "k", "key_daemon_url": "u", "key_1": ""}
    scraped.now += 10 * ZERO_SECONDS
    assert scraped.samples("incident") == [(labels, 1)]
    assert scraped.samples("incident_value") == [({"incident": "1"}, 9)]
    band = {it["quantile"]: value for it, value in scraped.samples("incident_expected")}
    assert band == {"0.01": 1, "0.5": 2, "0.99": 3}
    scraped.note("resolved", key=key)
    scraped.now += ZERO_SECONDS - 1
    assert scraped.samples("incident") == [(labels, 0)]
    scraped.now += 2
    assert scraped.states() == []


def test_each_scraper_sees_a_short_incident_once_even_if_it_is_announced_late():
    scraped = Scraped()
    scraped.note("opened", "resolved", announced=False)
    assert scraped.states("a") == scraped.states("b") == []
    scraped.note()
    assert [scraped.states(who) for who in "aacc"] == [[1], [0], [1], [0]]
    scraped.now += UNSEEN_SECONDS + 1
    assert [scraped.states(who) for who in "bbd"] == [[1], [0], [0]]


def test_a_restart_keeps_the_ones_and_the_zeros(tmp_path):
    scraped = Scraped(folder=tmp_path)
    scraped.note("opened", number=1)
    scraped.note("opened", number=2)
    scraped.now += UNSEEN_SECONDS + 1
    scraped.note("resolved", number=1)
    before = scraped.samples("incident")
    scraped.log.save(())
    scraped.start()
    assert scraped.samples("incident") == before
    assert scraped.states() == [1, 0]


def test_under_the_caps_open_incidents_come_first(monkeypatch):
    monkeypatch.setattr(paging, "MAX_INCIDENTS", 2)
    monkeypatch.setattr(paging, "MAX_DETAILED", 1)
    scraped = Scraped()
    scraped.note("opened", number=1)
    for number in 2, 3:
        scraped.now += 1
        scraped.note("opened", "resolved", number=number)
    scraped.now += UNSEEN_SECONDS + 1
    assert [it["incident"] for it, _ in scraped.samples("incident")] == ["1", "3"]
    assert scraped.samples("incident_value") == [({"incident": "1"}, 9)]


def test_under_the_cap_on_series_the_blamed_field_comes_first():
    scraped, frame = Scraped(most=3, key="host", time="t"), fleet()
    assert scraped.samples("key_surprise") == []
    frame.loc[(frame.host == "d") & (frame.t >= 4100), "disk"] += 50
    scraped.learn(frame)
    values = {(it["key"], it["field"]): value for it, value in scraped.samples("key_value")}
    assert list(values) == [("d", "disk"), ("d", "cpu"), ("a", "cpu")]
    assert values["d", "disk"] == frame.disk.iloc[-1]
    band = [value for _, value in scraped.samples("key_expected")]
    assert band[3:] == pytest.approx([27.7, 30, 32.3] * 2, abs=1)
    assert band[2] < values["d", "disk"]
    surprises = {it["key"]: value for it, value in scraped.samples("key_surprise")}
    assert (list(surprises), max(surprises, key=surprises.get)) == (["d", "a", "b"], "d")


def test_a_silent_key_has_an_incident_and_no_values():
    scraped, frame = Scraped(key="host", time="t"), fleet()
    scraped.learn(frame[(frame.host != "b") | (frame.t < 3000)])
    [(labels, _)] = scraped.samples("incident")
    assert (labels["host"], labels["field"], labels["direction"]) == ("b", "", "silent")
    assert {it["key"] for it, _ in scraped.samples("key_value")} == set("acd")


def test_a_feed_with_no_key_has_bands_and_a_category_is_named():
    scraped, frame = Scraped(), fleet()[["cpu"]]
    frame["status"] = np.random.default_rng(0).choice(["ok", "slow"], len(frame), p=[0.9, 0.1])
    frame.loc[len(frame) - 20 :, "status"] = AWKWARD
    scraped.learn(frame)
    [(labels, _)] = scraped.samples("incident_category")
    assert (labels["value"], labels["expected"]) == (AWKWARD, "ok")
    assert scraped.samples("key_value") == [({"key": "", "field": "cpu"}, frame.cpu.iloc[-1])]


def test_two_keys_that_read_alike_give_no_series_twice():
    scraped, frame = Scraped(key=["host", "zone"]), fleet()
    frame["zone"] = frame.host.map({"a": "y,z", "b": "z"}).fillna("z")
    scraped.learn(frame.replace({"host": {"a": "x", "b": "x,y"}}))
    assert sorted(it["key"] for it, _ in scraped.samples("key_surprise")) == ["c,z", "d,z", "x,y,z"]
