"""A table's rows, each with its key and its time."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np

from anydensity._api.base import Options
from anydensity._api.data import label
from streamer._assembly.dates import DateOrder, Row
from streamer._assembly.stage import Key, Output
from streamer._formats.points import flattened
from streamer._sources.base import Delivery


class Placed(NamedTuple):
    key: Key
    seconds: float
    values: dict[str, Any]  # less the key and the time
    row: Row


class Placer:
    """Rejects the rows that have no key or no time."""

    def __init__(self, options: Options) -> None:
        assert options.time
        self.dates = DateOrder(options.time, options.timezone)
        self._key, self._time = options.key, options.time

    def export(self) -> dict[str, Any]:
        dates = self.dates
        return {"day_first": dates.day_first, "waiting": msgspec.to_builtins(dates.waiting)}

    def restore(self, state: dict[str, Any]) -> None:
        waiting = msgspec.convert(state.get("waiting", []), list[Row])
        self.dates.restore(state.get("day_first"), waiting)

    def placed(self, delivery: Delivery, out: Output) -> Iterator[Placed]:
        table = flattened(delivery.table)
        column = table.columns.get(self._time, np.full(table.size, np.nan))
        rows = [
            Row(values, delivery.origin(at), at, table.rejected.get(at))
            for at, values in enumerate(table.records())
        ]
        for row, seconds in self.dates.timed(rows, column):
            values = row.values if row.place is not None else dict(row.values)
            names = [label(values.pop(name, None)) for name in self._key]
            reason = "no_time" if math.isnan(seconds) else "no_key" if None in names else None
            if reason := row.rejected or reason:
                reject(row, reason, delivery, out)
            else:
                del values[self._time]
                yield Placed(tuple(map(str, names)), seconds, values, row)


def reject(row: Row, reason: str, delivery: Delivery, out: Output) -> None:
    if row.place is not None:
        out.reject(reason, delivery, row.place)
    else:
        out.reject_held(reason, row.origin, row.values)
