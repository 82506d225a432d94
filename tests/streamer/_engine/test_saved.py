import json

import numpy as np
import pytest

from anydensity import StackedDensity
from anydensity._errors import InputError
from streamer._assembly.feed import Feed
from streamer._config.settings import load
from streamer._engine.checkpoint import StateFolder
from streamer._engine.loop import Engine
from streamer._engine.saved import open_model
from streamer._sources.file import FileSource
from tests.assembly import telegraf


def run(feed, flags, state=None, save=None):
    settings = load(flags | {"source": str(feed)}, {})
    settings, saved = open_model(settings) if settings.model else (settings, None)
    source, scores = FileSource(str(feed), settings=settings), []
    folder = state and StateFolder(state)
    engine = Engine(
        source, Feed(settings), state=folder, saved=saved, on_scores=lambda _, it: scores.append(it)
    )
    engine.run(until_end=True)
    if save:
        engine.save(save)
    for it in filter(None, (source, folder)):
        it.close()
    return engine.learner, scores


@pytest.fixture
def saved(tmp_path):
    """A model whose incident is open, and a feed of the records that follow."""
    values = np.random.default_rng(0).normal(size=700) + 50 * (np.arange(700) // 10 == 59)
    records = [{"t": 1.7e9 + 60 * n, "x": x} for n, x in enumerate(values.tolist())]
    model = StackedDensity(time="t", alert_rate=0.01).fit(records[:600])
    assert [it["event"] for it in model.incidents()] == ["opened"]
    model.save(tmp_path / "m.anyd")
    (tmp_path / "feed.jsonl").write_text("".join(json.dumps(it) + "\n" for it in records[600:]))
    return tmp_path / "feed.jsonl", {"model": str(tmp_path / "m.anyd")}


def test_it_goes_on_with_the_models_options_and_then_from_its_own_state(saved, tmp_path):
    feed, flags = saved
    learner, scores = run(feed, flags | {"max_keys": 5}, tmp_path / "state")
    options, events = learner.options, [event.event for it in scores for event in it.events]
    assert (options.time, options.alert_rate, options.max_keys) == ("t", 0.01, 5)
    assert (learner.records, events) == (700, ["opened", "resolved"])
    with feed.open("a") as more:
        more.write('{"t": 1700042000, "x": 0}\n')
    assert run(feed, flags, tmp_path / "state")[0].records == 701


def test_a_setting_that_the_model_was_not_made_with_is_refused(saved):
    with pytest.raises(InputError, match=r"m\.anyd was made with --key unset, not --key host"):
        run(saved[0], saved[1] | {"key": "host"})
    with pytest.raises(InputError, match="was made with --time t, not --time unset"):
        run(saved[0], saved[1] | {"time": "none"})


def test_a_model_of_a_metric_feed_makes_the_same_fields_of_the_next_points(tmp_path):
    lines = [line + b"\n" for line in telegraf(range(200))]
    for name, some in ("first", lines[: len(lines) // 2]), ("second", lines[len(lines) // 2 :]):
        (tmp_path / name).write_bytes(b"".join(some))
    first = run(tmp_path / "first", {}, save=tmp_path / "m.anyd")[0]
    second = run(tmp_path / "second", {"model": str(tmp_path / "m.anyd")})[0]
    assert (second.schema.names, second.options.key) == (first.schema.names, ("host",))
    assert second.records == pytest.approx(2 * first.records, abs=6)


def test_a_key_that_was_silent_when_the_model_was_saved_is_reported_again(tmp_path):
    def records(steps):
        hosts = [(n, host) for n in steps for host in "abcd"[: 4 if n < 300 else 3]]
        values = np.random.default_rng(steps.start).normal(size=len(hosts)).tolist()
        pairs = zip(hosts, values, strict=True)
        return [{"t": 1.7e9 + 60 * n, "host": host, "x": x} for (n, host), x in pairs]

    model = StackedDensity(key="host", time="t").fit(records(range(400)))
    assert [it["key"] for it in model.incidents() if it["silent"]] == [{"host": "d"}]
    model.save(tmp_path / "m.anyd")
    (tmp_path / "feed").write_text(
        "".join(json.dumps(it) + "\n" for it in records(range(400, 500)))
    )
    _, scores = run(tmp_path / "feed", {"model": str(tmp_path / "m.anyd")})
    silent = [(event.event, event.key) for it in scores for event in it.events if event.silent]
    assert silent == [("opened", {"host": "d"})]


def test_points_are_rejected_by_a_model_of_ready_records_unless_they_are_those(tmp_path, caplog):
    loads = np.random.default_rng(0).normal(size=200)
    StackedDensity(budget=0.05).fit([{"cpu.load": it} for it in loads]).save(tmp_path / "m.anyd")
    (tmp_path / "feed").write_text("".join(f"cpu load={it} 1700000000\n" for it in loads))
    flags = {"model": str(tmp_path / "m.anyd")}
    learner, _ = run(tmp_path / "feed", flags)
    assert (learner.records, learner.rejected) == (200, {"wrong_format": 200})
    assert caplog.text.count("replay --save") == 1
    assert run(tmp_path / "feed", flags | {"join": "none"})[0].records == 400
