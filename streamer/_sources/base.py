"""What the engine asks of a source."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Protocol

from anydensity._api.data import Table

Position = dict[str, int]
"""The next offset to read in each part of a source: `TOPIC/PARTITION`, or `row` in a file."""


@dataclass(frozen=True)
class Delivery:
    """Records in order, and the position just after them.

    `table` may be empty where only the position moved. `origin(row)` says where a row came from,
    uniquely within the source: `TOPIC/PARTITION/OFFSET/PLACE`, `row/NUMBER` or
    `prometheus/TIME/PLACE`. `message(row)` gives the message that held it, where the source has
    messages.
    """

    table: Table
    position: Position
    origin: Callable[[int], str]
    message: Callable[[int], bytes | None] | None = None
    leaving: Collection[str] = ()  # fields that the model should forget first

    def after(self, row: int) -> "Delivery":
        """The rows that follow this one."""
        first, origin, message = row + 1, self.origin, self.message
        rest = self.table.slice(first, self.table.size)
        later = message and (lambda at: message(first + at))
        return Delivery(rest, self.position, lambda at: origin(first + at), later)


@dataclass(frozen=True)
class Status:
    """A source's health. `problem` says why it cannot be read now, and is None when it can."""

    problem: str | None = None
    lag: dict[str, int] = field(default_factory=dict)
    lost: int = 0  # offsets that expired, were deleted or were skipped before they were read
    paused: frozenset[str] = frozenset()  # parts whose lag will not fall until someone acts
    uncommitted: str | None = None  # why lag tools are not shown the offsets
    stalled: bool = False  # some part has unread records, and the others go on without it
    unread: bool = False  # more waits than `lag` shows

    @property
    def behind(self) -> bool:
        return self.unread or bool(self.backlog)

    @property
    def backlog(self) -> dict[str, int]:
        """The lag of each part that is behind, and is being read."""
        return {part: lag for part, lag in self.lag.items() if lag and part not in self.paused}


class Source(Protocol):
    """An ordered, resumable feed. Only the engine's thread calls it, apart from `status`."""

    def identity(self) -> dict[str, str] | None:
        """What saved state must match, or None while that cannot be known (a broker is down).

        Blocks for a few seconds at most. Raises `InputError` where the source does not exist.
        """

    def seek(self, position: Position) -> None:
        """Go on from a checkpoint's position; empty on a first start. Called before any read."""

    def read(self, timeout: float) -> Delivery | None:
        """The next records, a bounded number of them, or None if none came in time."""

    def at_end(self) -> bool:
        """Whether all that the source held when it was opened has been delivered."""

    def checkpointed(self, position: Position) -> None:
        """Told once `position` is safely on disk. Never raises, and never blocks for long."""

    def status(self) -> Status:
        """The latest known health. Safe from any thread, and never blocks."""

    def close(self) -> None: ...
