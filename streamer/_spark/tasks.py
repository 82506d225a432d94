"""What runs on the executors. A packet is a row of `PACKETS`; a report's shard is negative."""

import functools
import pickle
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np
import pyarrow as pa

from anydensity._api.data import FILTERED, Ints, Table
from anydensity._api.model import Learner, Scores, modelfile
from anydensity._api.training import (
    Scored,
    Shard,
    ShardId,
    Summary,
    detect_rows,
    shards_of,
    summarise,
)
from streamer._assembly.feed import matching
from streamer._config.settings import Settings
from streamer._formats import decoder_for
from streamer._formats.messages import Decoder
from streamer._formats.points import flattened, times_of
from streamer._sinks.deadletters import dead_letters
from streamer._sinks.outputs import topics_of
from streamer._sources.base import Delivery
from streamer._sources.kafka.decoding import CheckedDecoder
from streamer._spark import sending
from streamer._spark.assembling import Piece, ShardFeed, pieces
from streamer._spark.report import MAX_LOGGED, Report, merged

PACKETS = "shard int, data binary"
MODEL_PROPERTY = "anydensity.model"
FAN_IN = 8  # the most reports that reach the driver

_decoders: dict[object, Decoder] = {}  # Avro's holds the schemas that it has fetched


def score(settings: Settings, model: Any, tasks: int, batches: Iterable[Any]) -> Iterator[Any]:
    """Without shards: summarise messages, and detect anomalies with a copy of the detector."""
    learner, batch_info = modelfile.loads(model.value)
    shard_id = ShardId.under(learner, _context().partitionId(), tasks)
    reader = _Reader(settings, learner)
    alerts = sending.TaskAlerts(reader.topics, batch_info)
    for scored in map(reader.read, batches):
        alerts.take_origins(scored.arrivals)
        for _, raised in detect_rows(learner, scored, shard_id):
            alerts.send(raised)
    yield _packets({_report_shard(): reader.report().merge(alerts.report(tasks))})


def split_by_shard(settings: Settings, shards: int, batches: Iterable[Any]) -> Iterator[Any]:
    """Summarise messages, and send the scored rows to their keys' shards."""
    learner, _ = _shared_model(_context().getLocalProperty(MODEL_PROPERTY))
    reader, latest = _Reader(settings, learner), np.nan
    for scored in map(reader.read, batches):
        latest = np.fmax.reduce(scored.times, initial=latest)
        owners = shards_of(scored.keys.tolist(), shards)
        by_owner = np.argsort(owners, kind="stable")
        present, starts = np.unique(owners[by_owner], return_index=True)
        pieces = ((scored.take(some), 0, np.nan) for some in np.split(by_owner, starts[1:]))
        yield _packets(dict(zip(present.tolist(), pieces, strict=False)))
    report = reader.report()
    # Every shard gets a packet, so each runs, knows the batch's size and time, and can miss keys.
    nothing = summarise(learner, Table(0, {}), sending.NO_ARRIVALS)[1]
    records = report.summary.records if report.summary else 0
    yield _packets(
        {**dict.fromkeys(range(shards), (nothing, records, latest)), _report_shard(): report}
    )


def split_rows(settings: Settings, shards: int, batches: Iterable[Any]) -> Iterator[Any]:
    """Send decoded rows to their keys' shards, which build the records and summarise them."""
    learner, _ = _shared_model(_context().getLocalProperty(MODEL_PROPERTY))
    reader = _Reader(settings, learner)
    for delivery, arrivals in map(reader.decode, batches):
        reader.count_rejected(delivery)
        topics = reader.topics["source"].topics
        yield _packets(pieces(delivery.table, arrivals, learner, topics, shards))
    yield _packets({_report_shard(): reader.report()})


def update_shard(
    settings: Settings, shards: int, group: tuple[int], frames: Iterable[Any], state: Any
) -> Iterator[Any]:
    """One shard's step in Spark's state store."""
    index, packets = int(group[0]), (data for frame in frames for data in frame["data"])
    if index < 0:
        yield _packets({-1: merged(packets)}).to_pandas()
        return
    model, batch_info = _shared_model(_context().getLocalProperty(MODEL_PROPERTY))
    shard = Shard(model, bytes(state.get[0]) if state.exists else None, index, shards)
    contents, report = list(map(pickle.loads, packets)), Report()
    alerts = sending.TaskAlerts(topics_of(settings), batch_info)
    if isinstance(contents[0], Piece):
        feed = ShardFeed(settings, model, batch_info, shard.extra.get("feed"), index, shards)
        delivery = feed.records(contents, alerts.topics)
        arrivals = _arrivals(delivery.table, model, batch_info["name"], index)
        summary, scored, rejected = shard.summarise(delivery.table, arrivals)
        report = Report(summary, faults=_faults(delivery, rejected))
        shard.extra["feed"] = feed.export()
        rows, all_rows = sum(it.table.size for it in contents), sum(it.whole for it in contents)
        whole = summary.records * all_rows // max(rows, 1)
        alerts.latest = np.fmax.reduce([it.latest for it in contents])
        alerts.origin = lambda row: delivery.origin(scored.arrivals[row, -1])
    else:
        parts, records, times = zip(*contents, strict=True)
        scored, whole, alerts.latest = Scored.joined(parts), sum(records), np.fmax.reduce(times)
        alerts.take_origins(scored.arrivals)
    stats = shard.learn(scored, whole, alerts.send)
    state.update((shard.to_bytes(),))
    yield _packets({-1: report.merge(replace(alerts.report(shards), stats=stats))}).to_pandas()


def combine(batches: Iterable[Any]) -> Iterator[Any]:
    yield _packets({-1: merged(data.as_py() for batch in batches for data in batch["data"])})


class _Reader:
    """Decodes and summarises one task's messages."""

    def __init__(self, settings: Settings, learner: Learner) -> None:
        self.topics, self._learner = topics_of(settings), learner
        if (name := (settings.format, settings.schema_registry)) not in _decoders:
            _decoders[name] = decoder_for(settings)
        self._decode, self._report = CheckedDecoder(_decoders[name], settings), Report()

    def read(self, batch: Any) -> Scored:
        delivery, arrivals = self.decode(batch)
        summary, scored, rejected = summarise(self._learner, flattened(delivery.table), arrivals)
        self._note(summary, delivery, rejected)
        return scored

    def count_rejected(self, delivery: Delivery) -> None:
        """Where the other rows are summarised elsewhere."""
        nothing = summarise(self._learner, Table(0, {}), sending.NO_ARRIVALS)[0]
        rejected = delivery.table.rejected
        self._note(replace(nothing, rejected=Counter(rejected.values())), delivery, rejected)

    def decode(self, batch: Any) -> tuple[Delivery, Ints]:
        """`batch` has the value, then the timestamp, the topic's number, partition and offset."""
        values = batch["value"].to_numpy(zero_copy_only=False).tolist()
        table, found = self._decode(values)
        sources = np.array(found, np.int64)
        places = np.arange(table.size) - np.searchsorted(sources, sources)
        arrivals = np.column_stack([*(it.to_numpy()[sources] for it in batch.columns[1:]), places])

        def origin(row: int) -> str:
            return sending.origin(self.topics["source"].topics, arrivals[row])

        table = matching(table, self._learner.options)
        return Delivery(table, {}, origin, lambda row: values[found[row]]), arrivals

    def _note(self, summary: Summary, delivery: Delivery, rejected: dict[int, str]) -> None:
        counts = Counter[str]()
        if (faults := _faults(delivery, rejected)) and "dead_letters" in self.topics:
            box = sending.outbox(self.topics["dead_letters"], "dead_letters")
            before = box.sent
            for message in dead_letters(delivery, Scores.blank(0, rejected)):
                box.add(message)
            sending.deliver(box)
            counts["sent dead_letters"] = box.sent - before
        self._report = self._report.merge(Report(summary, counts=counts, faults=faults))

    def report(self) -> Report:
        return replace(self._report, problem=self._decode.problem)


def _faults(delivery: Delivery, rejected: dict[int, str]) -> list[tuple[str, str]]:
    rows = sorted(row for row, reason in rejected.items() if reason != FILTERED)
    return [(delivery.origin(row), rejected[row]) for row in rows[:MAX_LOGGED]]


def _arrivals(table: Table, learner: Learner, batch: str, shard: int) -> Ints:
    """For a shard's records: each one's time, and an id that ends in its row."""
    times = times_of(table, learner.options.time, learner.options.timezone)
    ids = [(0, crc32(batch.encode()), shard, row) for row in range(table.size)]
    stamps = np.nan_to_num(1000 * times).astype(np.int64)
    return np.column_stack([stamps, np.array(ids, np.int64).reshape(-1, 4)])


@functools.lru_cache(1)
def _shared_model(path: str) -> tuple[Learner, dict[str, Any]]:
    if not Path(path).exists():
        raise OSError(
            "with keys, incidents or joins, executors need --state at the driver's path,"
            f" and lack {path}"
        )
    return modelfile.read(path)


def _context() -> Any:
    from pyspark import TaskContext

    return TaskContext.get()


def _report_shard() -> int:
    return -1 - int(_context().partitionId()) % FAN_IN


def _packets(contents: dict[int, Any]) -> Any:
    data = pa.array([pickle.dumps(it, 5) for it in contents.values()], pa.binary())
    return pa.record_batch({"shard": pa.array(list(contents), pa.int32()), "data": data})
