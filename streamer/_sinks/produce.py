"""Sends a source's records to a topic, one JSON object a message."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
from kafka.errors import KafkaError

from anydensity._api.data import Column, Table
from streamer._formats.points import flattened
from streamer._kafka import clients, topics
from streamer._kafka.address import Address
from streamer._sources.base import Delivery, Source

_encode = msgspec.json.Encoder(enc_hook=str).encode


@dataclass
class Report:
    """What has happened so far. `failure` says why sending stopped before the end."""

    created: bool = False
    sent: int = 0
    unreadable: Counter[str] = field(default_factory=Counter)
    failure: str | None = None


def produce(source: Source, address: Address) -> Report:
    """Send the records round-robin to the partitions. Stops after a batch in which one failed."""
    topic, report = address.only_topic(), Report()
    deliveries = _deliveries(source)
    delivery = next(deliveries, None)  # so that a file that cannot be read creates no topic
    try:
        with closing(clients.admin(address)) as admin:
            report.created = topics.ensure(admin, topic)
        with clients.producer(address, batch_size=128 << 10, linger_ms=10) as producer:
            while delivery and not report.failure:
                _send(producer, topic, delivery, report)
                delivery = next(deliveries, None)
    except KafkaError as error:
        report.failure = clients.explain(error)
    return report


def messages(table: Table) -> Iterator[tuple[int, bytes]]:
    """Each readable row's number and its JSON, without its absent values."""
    names, columns = list(table.columns), [_cells(column) for column in table.columns.values()]
    for row in range(table.size):
        if row not in table.rejected:
            pairs = zip(names, columns, strict=True)
            yield (
                row,
                _encode({name: cells[row] for name, cells in pairs if cells[row] is not None}),
            )


def _cells(column: Column) -> list[object]:
    if column.dtype == object:
        return list(column)
    cells = column.astype(object)
    whole = (np.abs(column) < 2.0**53) & (column == np.trunc(column))
    cells[whole] = column[whole].astype(np.int64).astype(object)
    cells[np.isnan(column)] = None
    return list(cells)


def _deliveries(source: Source) -> Iterator[Delivery]:
    while not source.at_end():
        if delivery := source.read(0.1):
            yield delivery


def _send(producer: Any, topic: str, delivery: Delivery, report: Report) -> None:
    """Wait for the whole delivery, since the producer's queue has no bound of its own."""
    report.unreadable.update((table := flattened(delivery.table)).rejected.values())
    partitions = len(producer.partitions_for(topic))
    futures: dict[int, Any] = {}
    errors: dict[int, KafkaError] = {}
    for row, value in messages(table):
        try:
            partition = (report.sent + len(futures)) % partitions
            futures[row] = producer.send(topic, value, partition=partition)
        except KafkaError as error:
            errors[row] = error
            break
    # Not `flush`, which fails when the client splits a batch that the broker found too large.
    deadline = time.monotonic() + 2 * clients.DELIVERY_SECONDS
    for row, future in futures.items():
        try:
            future.get(max(0.0, deadline - time.monotonic()))
            report.sent += 1
        except KafkaError as error:
            errors[row] = error
    if errors:
        row = min(errors)
        report.failure = f"{delivery.origin(row)} was not delivered: {clients.explain(errors[row])}"
