import math
import os
import threading
from contextlib import closing, contextmanager

import pytest

from anydensity._data.table import Table
from anydensity._model.scores import Scores
from streamer._engine.checkpoint import StateFolder
from streamer._engine.loop import Engine
from streamer._files import appendlog
from streamer._sources import http, journal
from tests.assembly import feed_of
from tests.broker import eventually

TABLE = Table.from_records([{"x": 1}])


@pytest.mark.parametrize(
    ("room", "size"), [(http.MAX_QUEUED_REQUESTS, 1), (2, http.MAX_QUEUED_BYTES // 2 - 8)]
)
def test_the_queue_is_bounded_and_frees_what_is_learned(room, size):
    source = http.HttpSource()
    futures = [source.offer(TABLE, size).learned for _ in range(room)]
    with pytest.raises(http.Unavailable, match="overloaded"):
        source.offer(TABLE, size)
    source.scored(source.read(0), Scores.blank(1, {}))
    assert [future.done() for future in futures[:2]] == [True, False]
    source.offer(TABLE, size)
    assert source.status().lag == {"http": room}


def test_sealing_refuses_more_and_ends_after_the_queue():
    source = http.HttpSource()
    source.offer(TABLE, 1)
    source.seal()
    with pytest.raises(http.Unavailable, match="stopping"):
        source.offer(TABLE, 1)
    assert not source.at_end()
    source.scored(source.read(0), Scores.blank(1, {}))
    assert source.at_end()


@contextmanager
def journaled(folder, row=0):
    with closing(http.HttpSource(folder / "journal")) as source:
        source.seek({"row": row})
        yield source


def post(source, *values):
    source.offer(Table.from_records([{"x": it} for it in values]), 1).taken.result(60)


def drain(source):
    deliveries = []
    while delivery := source.read(0):
        deliveries.append(delivery)
        if delivery.table.size:
            source.scored(delivery, Scores.blank(delivery.table.size, {}))
    return deliveries


def values(source):
    return [x for it in drain(source) for x in it.table.columns.get("x", ())]


def test_a_replay_gives_each_value_type_rejection_and_origin_as_first_read(tmp_path):
    odd = [math.nan, -math.inf, 10**400, 2**53 + 1, True, 1, 1.0, -0.0, "1", "é\n\x1bn\0", None]
    mixed = [{"z": it, "a": {"b": [0.1, 5e-324]}} for it in odd]
    sparse = [{f"f{n}": n, "name": "a"} for n in range(400)]

    def seen(source):
        return [
            (it.position, it.origin(0), it.table.rejected, name, str(cells.dtype), repr([*cells]))
            for it in drain(source)
            for name, cells in it.table.columns.items()
        ]

    with journaled(tmp_path) as source:
        for records in ([*mixed, 7], sparse):
            source.offer(Table.from_records(records), 1).taken.result(60)
        first = seen(source)
    with journaled(tmp_path) as source:
        assert source.status().lag == {"http": 412}
        assert seen(source) == first
    assert len(first) == 404


def test_posts_made_during_a_sync_share_the_next_and_none_is_read_before_it(tmp_path, monkeypatch):
    syncs, go = [], threading.Event()
    with journaled(tmp_path) as source:
        post(source, 0)
        drain(source)
        monkeypatch.setattr(os, "fsync", lambda file: (syncs.append(file), go.wait(60)))
        posts = [source.offer(TABLE, 1)]
        eventually(lambda: syncs)
        posts += [source.offer(TABLE, 1) for _ in range(99)]
        assert source.read(0) is None
        assert not any(it.taken.done() for it in posts)
        go.set()
        posts[-1].taken.result(60)
        assert (len(syncs), len(drain(source))) == (2, 100)


def test_new_posts_follow_the_replay_and_damage_is_counted_once(tmp_path, caplog):
    with journaled(tmp_path) as source:
        for pair in ("ab", "cd", "ef", "gh"):
            post(source, *pair)
    [path] = tmp_path.glob("journal/*")
    path.write_bytes(path.read_bytes().replace(b'"c"', b'"C"').replace(b'"h"', b'"H"'))
    with journaled(tmp_path) as source:
        post(source, "i")
        assert (values(source), source.status().lost) == ([*"abefi"], 4)
    assert "row/2 to row/3 are lost" in caplog.text
    with journaled(tmp_path, 8) as source:
        assert (values(source), source.status().lost) == (["i"], 0)


def test_the_journal_reaches_back_to_the_older_checkpoint_and_no_further(tmp_path, monkeypatch):
    monkeypatch.setattr(appendlog, "SEGMENT_BYTES", 1)
    with journaled(tmp_path, 10) as source:  # as in state that has no journal yet
        for row in range(10, 15):
            post(source, row)
            source.checkpointed(drain(source)[-1].position)
        post(source, 15)
    assert len(list(tmp_path.glob("journal/*"))) == 2
    with journaled(tmp_path, 14) as source:
        assert (values(source), source.status().lost) == ([14, 15], 0)


def test_a_full_journal_refuses_posts_until_the_engine_has_freed_it(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "MAX_BYTES", 4000)
    monkeypatch.setattr(journal, "CHECKPOINT_BYTES", 1000)
    with (
        closing(StateFolder(tmp_path)) as state,
        closing(http.HttpSource(tmp_path / "j")) as source,
    ):
        engine = Engine(
            source,
            feed_of(),
            finite=False,
            state=state,
            checkpoint_every=3600,
            on_scores=source.scored,
        )
        engine.connect()
        post(source, "a" * 4000)
        with pytest.raises(http.Unavailable, match="waits for a checkpoint; no record was taken"):
            post(source, "b")
        for _ in range(2):
            engine._step()
        post(source, "c")
        assert (values(source), source.status().problem) == (["c"], None)
