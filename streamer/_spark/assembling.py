"""Records that need a key's earlier rows are built in its shard: joins, windows and rates.

Executors decode their share and send each row to its key's shard, as it came. There the daemon's
own `Feed` takes it, and keeps its state in Spark's store beside the keys.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from anydensity._api.base import Options
from anydensity._api.data import Floats, Ints, Table, key_of
from anydensity._api.model import Learner
from anydensity._api.training import shards_of
from streamer._assembly.feed import Feed, Recipe
from streamer._assembly.stage import of_keys
from streamer._assembly.windows import QUIET_SECONDS
from streamer._config.settings import Settings
from streamer._formats.columns import Point
from streamer._formats.points import (
    PointRow,
    PointTable,
    concatenated,
    rows_of,
    table_of,
    times_of,
)
from streamer._sources.base import Delivery, Status
from streamer._sources.kafka.order import believable, turns_of
from streamer._spark import sending


@dataclass(frozen=True)
class Piece:
    """What one task has read for one shard."""

    table: Table
    arrivals: Ints  # [n, 5]
    times: Floats  # [n]
    fronts: dict[str, float]  # of the task's partitions, by `TOPIC/PARTITION`
    whole: int  # rows for all shards

    @property
    def latest(self) -> float:
        return max(filter(math.isfinite, self.fronts.values()), default=math.nan)


class _Waiting(msgspec.Struct, array_like=True):
    """A row that another partition has not yet caught up with."""

    arrival: list[int]
    time: float | None
    points: list[Point] | None
    record: Any


def pieces(
    table: Table, arrivals: Ints, learner: Learner, topics: tuple[str, ...], shards: int
) -> dict[int, Piece]:
    """One for every shard, so that each runs. Rejected rows are left out."""
    options = learner.options
    times, fronts = times_of(table, options.time, options.timezone), {}
    for topic, partition in np.unique(arrivals[:, 1:3], axis=0).tolist():
        own = (arrivals[:, 1] == topic) & (arrivals[:, 2] == partition)
        times[own], front = believable(times[own])
        fronts[f"{topics[topic]}/{partition}"] = front if front == front else math.inf
    owners = shards_of(_keys(table, options), shards)
    owners[[*table.rejected]] = -1
    found = {}
    for shard in range(shards):
        some = np.flatnonzero(owners == shard)
        own = concatenated([table.take(some)])  # a copy, without the other shards' values
        found[shard] = Piece(own, arrivals[some], times[some], fronts, table.size)
    return found


def _keys(table: Table, options: Options) -> list[str]:
    """Each row's."""
    if not isinstance(table, PointTable):
        return [key_of(it, options) for it in table.records()]
    keys, filled = np.empty(table.size, object), table.counts > 0
    series = table.points.series[table.firsts[filled]].tolist()
    known = {it: key_of(dict(it.tags), options) for it in set(series)}
    keys[filled] = [*map(known.__getitem__, series)]
    for row, it in table.others.items():
        keys[row] = key_of(it if type(it) is dict else {}, options)
    return [*keys]


class ShardFeed:
    """A shard's `Feed`. Without `saved` state, it takes its keys' part of the driver's."""

    def __init__(
        self,
        settings: Settings,
        learner: Learner,
        batch_info: dict[str, Any],
        saved: dict[str, Any] | None,
        index: int,
        count: int,
    ) -> None:
        self._info, self._now = batch_info, 0.0
        self._feed = Feed(settings, live=True, clock=lambda: self._now)
        options, state = learner.options, saved or batch_info["start"]

        def is_mine(key: Sequence[str]) -> bool:
            name = key_of(dict(zip(options.key, key, strict=True)), options)
            return bool(shards_of([name], count)[0] == index)

        stage = state["stage"] if saved else of_keys(state["stage"], is_mine)
        self._feed.resume(options, msgspec.convert(state["recipe"], Recipe), stage)
        self._waiting = msgspec.convert(state.get("waiting", []), list[_Waiting])

    def export(self) -> dict[str, Any]:
        state = {"recipe": self._feed.recipe, "stage": self._feed.export()}
        return dict(msgspec.to_builtins(state | {"waiting": self._waiting}))

    def records(self, pieces: Sequence[Piece], topics: tuple[str, ...]) -> Delivery:
        """Those that the batch completes. Rows wait for the partitions that have more to give."""
        rows = [PointRow(it.points) if it.points else it.record for it in self._waiting]
        table = concatenated([table_of(rows), *(piece.table for piece in pieces)])
        earlier = np.array([it.arrival for it in self._waiting], np.int64).reshape(-1, 5)
        arrivals = np.concatenate([earlier, *(piece.arrivals for piece in pieces)])
        times = np.array([it.time for it in self._waiting], np.float64)
        times = np.concatenate([times, *(piece.times for piece in pieces)])
        by_offset = np.lexsort(arrivals[:, :0:-1].T)
        turns = np.empty(table.size)
        parts = arrivals[by_offset, 1] << 32 | arrivals[by_offset, 2]
        turns[by_offset] = turns_of(times[by_offset], parts)
        due = turns <= self._horizon(pieces)
        held = by_offset[~due[by_offset]]
        self._waiting = [*map(_held, rows_of(table.take(held)), arrivals[held], times[held])]
        order = by_offset[np.argsort(turns[by_offset], kind="stable")]
        order = order[due[order]]

        def origin(row: int) -> str:
            return sending.origin(topics, arrivals[order[row]])

        delivery = Delivery(table.take(order), {}, origin)
        found = self._feed.take(delivery, {}, Status(), self._info["ended"])
        if not self._info["behind"]:  # what is complete need not wait for another batch
            self._now = QUIET_SECONDS
            found += self._feed.take(None, {}, Status(), False)
        origins = [it.origin(row) for it in found for row in range(it.table.size)]
        return Delivery(concatenated([it.table for it in found]), {}, origins.__getitem__)

    def _horizon(self, pieces: Sequence[Piece]) -> float:
        fronts: dict[str, float] = {}
        for piece in pieces:
            for part, front in piece.fronts.items():
                fronts[part] = max(front, fronts.get(part, front))
        return min((fronts[it] for it in self._info["behind"] if it in fronts), default=math.inf)


def _held(row: Any, arrival: Ints, time: float) -> _Waiting:
    points, record = (list(row), None) if type(row) is PointRow else (None, row)
    return _Waiting(arrival.tolist(), None if math.isnan(time) else float(time), points, record)
