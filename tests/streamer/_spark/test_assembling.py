"""The shards' part of the job, in this process."""

import json
import pickle
from itertools import pairwise

import msgspec
import numpy as np
import pytest

from anydensity._data.table import Table
from anydensity._model.learner import Learner
from anydensity._options import Options
from anydensity._training.summaries.shards import Shard
from streamer._formats import influx
from streamer._spark.assembling import ShardFeed, pieces
from tests.assembly import Run, telegraf
from tests.tables import records_of

SHARDS = 3


def by_time(records):
    return sorted(records, key=lambda it: (it["timestamp"], it["host"]))


def test_shards_go_on_from_the_driver_through_uneven_batches():
    lines = list(telegraf(range(80), hosts=6))
    driver = Run()
    records = driver.take(lines[:1500])
    learner, saved = Learner(driver.feed.options), [None] * SHARDS
    start = {"recipe": msgspec.to_builtins(driver.feed.recipe), "stage": driver.feed.export()}
    parts = [lines[1500::2], lines[1501::2]]
    cuts = [(0, 0), (500, 40), (600, 700), (len(parts[0]), len(parts[1]))]
    for before, after in pairwise(cuts):
        tasks = []
        for part in 0, 1:
            offsets = range(before[part], after[part])
            table, _ = influx.decode(parts[part][offsets.start : offsets.stop])
            arrivals = np.array([(0, 0, part, offset, 0) for offset in offsets])
            tasks.append(pickle.dumps(pieces(table, arrivals, learner, ("t",), SHARDS)))
        ended = after == cuts[-1]
        info = {"start": start, "behind": [] if ended else ["t/0", "t/1"], "ended": ended}
        for index in range(SHARDS):
            feed = ShardFeed(driver.settings, learner, info, saved[index], index, SHARDS)
            delivery = feed.records([pickle.loads(it)[index] for it in tasks], ("t",))
            records += records_of(delivery.table)
            saved[index] = json.loads(json.dumps(feed.export()))
    assert by_time(records) == by_time(Run().take(lines, ended=True))


def test_a_shard_keeps_the_last_values_behind_its_rates():
    def table(steps):
        return Table.from_records([{"host": "a", "bytes": float(n * n)} for n in steps])

    model, saved = Learner(Options(key=("host",), rules={"bytes": {"transform": "rate"}})), None
    model.update(table(range(200)))
    for steps in range(200, 210), range(210, 220):
        shard, arrivals = Shard(model, saved, 0, 1), np.arange(20).reshape(10, 2)
        rates = shard.summarise(table(steps), arrivals)[1].rows[:, 0]
        assert rates.tolist() == pytest.approx([2 * n - 1 for n in steps])
        saved = shard.to_bytes()
