"""What the ways to build records have in common."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import msgspec

from streamer._assembly.records import Record, table_from
from streamer._formats.points import Rejected
from streamer._sources.base import Delivery, Position

Key = tuple[str, ...]


@dataclass
class Output:
    """Records and rejected rows, each with its origin."""

    records: list[object] = field(default_factory=list)
    origins: list[str] = field(default_factory=list)
    messages: dict[int, Callable[[], bytes | None]] = field(default_factory=dict)
    leaving: dict[int, list[str]] = field(default_factory=dict)  # fields, before these rows

    def add(self, record: object, origin: str) -> None:
        self.records.append(record)
        self.origins.append(origin)

    def add_row(self, record: object, delivery: Delivery, row: int) -> None:
        """What one row has become. If it is rejected, its own message is the dead letter."""
        if message := delivery.message:
            self.messages[len(self.records)] = lambda: message(row)
        self.add(record, delivery.origin(row))

    def reject(self, reason: str, delivery: Delivery, row: int) -> None:
        self.add_row(Rejected(reason), delivery, row)

    def reject_held(self, reason: str, origin: str, values: object) -> None:
        """A row that has waited, so that its message is gone."""
        self.messages[len(self.records)] = lambda: msgspec.json.encode(values)
        self.add(Rejected(reason), origin)

    def deliveries(self, position: Position) -> list[Delivery]:
        """One, and another from each row before which fields leave the model."""
        starts = sorted({0, *self.leaving})
        stops = [*starts[1:], len(self.records)]
        return [self._delivery(*span, position) for span in zip(starts, stops, strict=True)]

    def _delivery(self, start: int, stop: int, position: Position) -> Delivery:
        def message(row: int) -> bytes | None:
            if original := self.messages.get(start + row):
                return original()
            record = self.records[start + row]
            return msgspec.json.encode(record.as_dict() if type(record) is Record else record)

        table, origin = table_from(self.records[start:stop]), self.origins[start:stop].__getitem__
        return Delivery(table, position, origin, message, self.leaving.get(start, ()))


def of_keys(state: Any, wanted: Callable[[Key], bool]) -> Any:
    """A stage's exported `state`, with only these keys in each of its lists by key."""
    if not isinstance(state, dict):
        return state
    lists = {
        name: [it for it in state[name] if wanted(it["key"] if isinstance(it, dict) else it[0])]
        for name in state.keys() & {"windows", "last", "histories", "keys"}
    }
    return state | lists


class Stage(Protocol):
    """Builds records from rows. Only `wait` may depend on the clock, or on how rows are cut."""

    @property
    def pending(self) -> int:
        """Records that are not yet complete."""

    @property
    def forced(self) -> int:
        """Records that were given up early, for room."""

    def add(self, delivery: Delivery, out: Output) -> None: ...

    def wait(self, calm: float, out: Output) -> None:
        """A live feed has been read to its end, and has had no fault for `calm` seconds."""

    def finish(self, out: Output) -> None:
        """No more rows will come for any record that has begun."""

    def left_out(self) -> dict[str, str]:
        """Why each field that it gives no record is left out."""

    def learned(self) -> Any:
        """As JSON data, what gives the fields their names and meanings. A model keeps it."""

    def export(self) -> Any:
        """The rest of its state, which only a checkpoint keeps."""

    def restore(self, learned: Any, state: Any) -> None:
        """Either may be None."""
