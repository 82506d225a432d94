import json

import numpy as np
import pytest

from anydensity._data.table import Table
from anydensity._options import Options
from streamer._sources.kafka import order
from streamer._sources.kafka.order import EventOrder
from streamer._sources.kafka.reader import Messages

TIMED = Options(time="t")
A, B = ("x", 0), ("x", 1)


def add(merge, part, times, first=0):
    offsets, size = first + np.arange(len(times)), len(times)
    messages = Messages([b""] * size, [part] * size, offsets, {part: first + size})
    times = np.array(times, float)
    merge.add(messages, Table(size, {"t": times}), np.arange(size), times)


def released(merge, behind):
    rows, reached = merge.release(behind, ())
    return rows.table.columns["t"].tolist() if rows else [], reached


def test_rows_wait_for_a_partition_that_is_behind_and_not_for_an_idle_one():
    merge = EventOrder()
    add(merge, A, range(0, 20, 2))
    assert released(merge, [B]) == ([], {A: 0})
    add(merge, B, range(1, 9, 2))
    assert released(merge, [B]) == (list(range(8)), {A: 4, B: 4})
    assert released(merge, []) == (list(range(8, 20, 2)), {A: 10, B: 4})


@pytest.mark.parametrize("error", [-1.7e9, 1e9])
def test_a_wrong_clock_neither_stalls_its_partition_nor_lets_it_run_ahead(error):
    merge, times = EventOrder(), 1.7e9 + np.arange(300.0)
    add(merge, A, times + error * (np.arange(300) % 5 == 4))
    add(merge, B, times[:100])
    assert released(merge, [A, B])[1][A] == pytest.approx(100, abs=1)


def test_a_partition_that_sends_nothing_is_not_waited_for_for_ever(monkeypatch):
    monkeypatch.setattr(order, "STALL_SECONDS", 0.0)
    merge = EventOrder()
    add(merge, A, [1, 2])
    found = [released(merge, [B])[0] for _ in range(order.STALL_READS + 1)]
    assert (found[-2:], merge.stalled) == ([[], [1, 2]], {B})
    add(merge, B, [0])
    assert (released(merge, [B])[0], merge.stalled) == ([0], set())


@pytest.mark.old_kafka
def test_an_uneven_backlog_comes_in_order_once_in_bounded_memory(broker, feed, monkeypatch):
    monkeypatch.setattr(order, "MAX_WAITING", 1000)
    monkeypatch.setattr("streamer._sources.kafka.reader.MAX_MESSAGES", 2048)
    topic, count = broker.topic(4), 30_000
    parts = np.random.default_rng(0).choice(3, count, p=[0.7, 0.25, 0.05])
    for part in range(3):
        rows = ({"n": n, "t": 1.7e9 + n} for n in np.flatnonzero(parts == part).tolist())
        broker.send(topic, [json.dumps(it).encode() for it in rows], part, linger_ms=50)
    first, waiting = feed(broker.url(topic), options=TIMED), []

    def half_way():
        waiting.append(len(rows.times) if (rows := first.source._order._rows) else 0)
        return len(first.values) > count // 2

    first.until(half_way)
    assert 0 < max(waiting) < 10_000
    second = feed(broker.url(topic), first.position, options=TIMED).to_end()
    assert first.values + second.values == list(range(count))
