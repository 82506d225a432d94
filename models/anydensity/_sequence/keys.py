"""The table of keys: capped, watched for silence, and swept of those that have gone.

A known key is silent after max(16 · its mean gap, 4 · its longest gap, 256) records of the feed.
Where it has times, 256 need not pass, and the other keys must be 16 of its steps past its last.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from anydensity._jit.arrays import Bools, Floats, Ints
from anydensity._sequence import layout as at
from anydensity._sequence.cache import KeyStateCache
from anydensity._sequence.deferred import Deferred
from anydensity._state import Blocks, Stored

STEPS = 16  # of a key's own, after which it is missed
SAMPLED = 64  # keys, the first, that stand for all in a mean
_KNOWN = 16  # records after which a key is missed
_LEAST_WAIT = 256  # records, without times
_AHEAD = 64  # times the wait, after which it is silent though its clock was ahead of the others'
_EXPIRY = 1024  # times the wait that makes a key silent


@dataclass
class Keys(Stored):
    """Absence is counted in the feed's records, so no clock or outage can make keys look silent.

    A key's state is immutable bytes, so a snapshot shares those that have not changed.
    Keys that are learning lie in the cache, which any read of `blocks` clears.
    """

    blocks: Deferred[Blocks] = Deferred(Blocks)  # noqa: RUF009
    silent: int = 0  # at the last sweep
    expired: int = 0
    overflow: int = 0  # records whose key found no room
    swept: float = 0.0

    def __post_init__(self) -> None:
        self.cache = KeyStateCache(self.blocks)

    @property
    def names(self) -> Collection[str]:
        """The keys, without clearing the cache."""
        return self.cache.blocks

    def checkout(self, names: Sequence[str], size: int, max_keys: int) -> tuple[Floats, Ints]:
        """States to change in place until `blocks` is next read, and each name's row in them."""
        slots = self.cache.checkout(names, size, max_keys)
        self.blocks = self.cache.clear
        return self.cache.states, slots

    def copies(self, names: Sequence[str], size: int) -> tuple[Floats, Ints]:
        """The same, but nothing is kept."""
        cache = KeyStateCache(self.blocks)
        slots = cache.checkout(names, size, 0)
        return cache.states, slots

    def sweep(self, now: float, max_keys: int) -> tuple[list[str], list[str]]:
        """Return the keys that have just fallen silent, and those that have gone and are dropped.

        Overdue keys make room in a table that is nearly full. A live key never does.
        """
        if now - self.swept < 4 * len(self.names) or not self.names:
            return [], []
        self.swept, names = now, list(self.names)
        heads = self.cache.heads(at.HEAD)
        seen, gap, longest, arrivals, silent = heads[:, : at.INCIDENT].T
        patience = np.maximum(STEPS * gap, 4 * longest)
        patience = np.where(arrivals < _KNOWN, np.maximum(patience, 4 * len(names)), patience)
        overdue = (now - seen) / np.maximum(
            patience, np.where(heads[:, at.CLOCK], STEPS, _LEAST_WAIT)
        )
        if not overdue.max() > 1:
            self.silent = 0
            return [], []
        overdue[_is_only_behind(heads, overdue)] = 0
        fallen = np.flatnonzero((overdue > 1) & (arrivals >= _KNOWN) & (silent == 0))
        for name in (names[index] for index in fallen):
            state = np.frombuffer(self.blocks[name]).copy()
            state[at.SILENT] = 1
            self.blocks[name] = state.tobytes()
        gone = overdue > _EXPIRY
        crowd = np.argsort(-overdue, kind="stable")[: max(len(names) - max_keys * 9 // 10, 0)]
        gone[crowd[overdue[crowd] > 1]] = True
        for index in np.flatnonzero(gone):
            del self.blocks[names[index]]
        self.expired += int(gone.sum())
        self.silent = int(((overdue > 1) & (arrivals >= _KNOWN) & ~gone).sum())
        return [names[index] for index in fallen], [names[index] for index in gone.nonzero()[0]]

    def is_silent(self, name: str) -> bool:
        return name in self.names and bool(np.frombuffer(self.blocks[name])[at.SILENT])

    def forget(self, name: str) -> None:
        self.silent = max(self.silent - self.is_silent(name), 0)
        del self.blocks[name]
        self.expired += 1

    def excuse(self, names: Iterable[str], now: float) -> None:
        """Count these keys' absence from `now`."""
        for name in filter(self.names.__contains__, names):
            state = np.frombuffer(self.blocks[name]).copy()
            state[at.LAST_SEEN] = now
            self.blocks[name] = state.tobytes()

    def describe(self) -> tuple[list[str], Bools, Floats]:
        """The keys, whether each is silent, and its last time or 0."""
        blocks = self.blocks
        heads = np.frombuffer(b"".join(it[: 8 * at.HEAD] for it in blocks.values()))
        heads = heads.reshape(-1, at.HEAD)
        return list(blocks), heads[:, at.SILENT] > 0, heads[:, at.HEAD - 1]

    def admit(self, names: Iterable[str], size: int) -> None:
        """Give a blank block to each of these that has none."""
        blocks, blank = self.cache.blocks, bytes(8 * size)
        blocks.update({name: blank for name in names if name not in blocks})

    def in_groups(self, size: int) -> Iterator[tuple[list[str], Floats]]:
        """All the keys and their states [m, size], a few at a time."""
        names, step = list(self.blocks), max(2**20 // size, 1)
        for start in range(0, len(names), step):
            some = names[start : start + step]
            yield (
                some,
                np.frombuffer(b"".join(map(self.blocks.__getitem__, some))).reshape(-1, size),
            )

    def put(self, names: list[str], states: Floats) -> None:
        self.blocks.update(zip(names, map(np.ndarray.tobytes, states), strict=True))


def _is_only_behind(heads: Floats, overdue: Floats) -> Bools:
    """The overdue keys [n] that event time has not passed, as when one key sends its backlog."""
    pace, last = heads[:, at.CLOCK], heads[:, at.HEAD - 1]  # the clock ends with its last time
    if not len(others := last[(overdue <= 1) & (pace > 0)]):
        return np.zeros(len(heads), np.bool_)
    excused = (overdue > 1) & (overdue < _AHEAD) & (pace > 0) & (heads[:, at.SILENT] == 0)
    return np.asarray(excused & (others.max() - last < STEPS * pace))
