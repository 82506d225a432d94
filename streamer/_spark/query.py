"""The streaming query, and Spark's checkpoint folder."""

import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from anydensity._api.model import write_atomically
from streamer._config.settings import Settings
from streamer._kafka import clients
from streamer._kafka.address import Address
from streamer._kafka.survey import Part
from streamer._spark import tasks

SHARDS_PER_PARTITION = 4


@dataclass(frozen=True)
class CheckpointFolder:
    """Spark's checkpoint, and beside it the model that the latest batch was scored under."""

    path: Path

    def committed(self) -> int:
        """The last batch that Spark has finished, or -1."""
        names = (file.name for file in self.path.glob("commits/*"))
        return max((int(name) for name in names if name.isdigit()), default=-1)

    def ends(self, batch: int) -> dict[Part, int]:
        """The offsets after a batch. Spark writes them down before it runs the batch."""
        topics = json.loads((self.path / "offsets" / str(batch)).read_text().splitlines()[-1])
        return {(name, int(at)): end for name, ends in topics.items() for at, end in ends.items()}

    def model(self, batch: int, reverts: int, make: Callable[[], bytes]) -> Path:
        """A batch that is run again meets the same model, and so raises the same alerts."""
        path = self.path / f"model-{batch}-{reverts}.anyd"
        if not path.exists():
            write_atomically(path, make())
        for older in set(self.path.glob("model-*")) - {path}:
            older.unlink()
        return path

    def remove_others(self) -> None:
        for other in set(self.path.parent.glob("run-*")) - {self.path}:
            shutil.rmtree(other, ignore_errors=True)


@dataclass(frozen=True)
class QueryPlan:
    """Builds the streaming query, and runs its micro-batches."""

    spark: Any
    settings: Settings
    address: Address
    max_batch: int
    assembles: bool = False  # whether records need their keys' earlier rows

    @property
    def sharded(self) -> bool:
        """Whether detectors outlive a batch, as keys, incidents and assembly need."""
        return bool(self.settings.options.key or self.settings.incidents or self.assembles)

    @property
    def shards(self) -> int:
        """Without keys, all rows are one sequence, and go through one."""
        if self.sharded and not self.settings.options.key:
            return 1
        return SHARDS_PER_PARTITION * int(self.spark.conf.get("spark.sql.shuffle.partitions"))

    def start(
        self,
        folder: CheckpointFolder,
        offsets: dict[Part, int],
        shards: int,
        each: Callable[[Any, int], None],
    ) -> Any:
        """Run `each` on every micro-batch. `offsets` count only while `folder` is new."""
        from pyspark.sql import functions as sql

        first: dict[str, dict[int, int]] = {}
        for (topic, partition), offset in offsets.items():
            first.setdefault(topic, {})[partition] = offset
        options = {
            "kafka.bootstrap.servers": self.address.brokers,
            "kafka.isolation.level": "read_committed",
            "kafka.allow.auto.create.topics": "false",
            "kafka.connections.max.idle.ms": int(clients.IDLE_SECONDS * 1000),
            "kafka.metadata.max.age.ms": int(clients.IDLE_SECONDS * 1000),
            "subscribe": ",".join(self.address.topics),
            "startingOffsets": json.dumps(first),
            "maxOffsetsPerTrigger": self.max_batch,
            "minPartitions": self.spark.sparkContext.defaultParallelism,
            "failOnDataLoss": "false",  # the source's cursor reports the gap
            **_security(self.address, self.settings),
        }
        names = sql.array(*map(sql.lit, self.address.topics))
        stream = self.spark.readStream.format("kafka").options(**options).load()
        stream = stream.select(
            "value",
            sql.unix_millis("timestamp").alias("stamp"),
            (sql.array_position(names, stream.topic) - 1).alias("topic"),
            "partition",
            "offset",
        )
        if self.sharded:
            split = tasks.split_rows if self.assembles else tasks.split_by_shard
            sharded = stream.mapInArrow(partial(split, self.settings, shards), tasks.PACKETS)
            step = partial(tasks.update_shard, self.settings, shards)
            stream = sharded.groupBy("shard").applyInPandasWithState(
                step, tasks.PACKETS, "keys binary", "append", "NoTimeout"
            )
        writer = stream.writeStream.option("checkpointLocation", f"file:{folder.path}")
        return writer.trigger(processingTime="500 milliseconds").foreachBatch(each).start()

    def run(self, frame: Any, model: Path) -> list[bytes]:
        """Run a micro-batch under a model, and give its few reports."""
        context, count, shared = self.spark.sparkContext, frame.rdd.getNumPartitions(), None
        try:
            if self.sharded:
                context.setLocalProperty(tasks.MODEL_PROPERTY, str(model))
                frame = frame.mapInArrow(tasks.combine, tasks.PACKETS)
            else:
                shared = context.broadcast(model.read_bytes())
                frame = frame.mapInArrow(
                    partial(tasks.score, self.settings, shared, count), tasks.PACKETS
                )
            if count > tasks.FAN_IN:
                frame = frame.repartition(tasks.FAN_IN).mapInArrow(tasks.combine, tasks.PACKETS)
            return [bytes(row.data) for row in frame.collect()]
        finally:
            if shared:
                shared.destroy()


def _security(address: Address, settings: Settings) -> dict[str, object]:
    """The settings of the daemon's clients, for the Java one."""
    options = {"security.protocol": address.security.get("security_protocol", "PLAINTEXT")}
    if settings.kafka_ca:
        options["ssl.truststore.type"] = "PEM"
        options["ssl.truststore.certificates"] = Path(settings.kafka_ca).read_text("utf-8-sig")
    if mechanism := settings.kafka_sasl:
        module = "plain.Plain" if mechanism == "plain" else "scram.Scram"
        user, password = (
            json.dumps(address.security[f"sasl_plain_{it}"], ensure_ascii=False)
            for it in ("username", "password")
        )
        options["sasl.mechanism"] = mechanism.upper()
        options["sasl.jaas.config"] = (
            f"org.apache.kafka.common.security.{module}LoginModule required"
            f" username={user} password={password};"
        )
    return {f"kafka.{name}": value for name, value in options.items()}
