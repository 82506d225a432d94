"""The states of the keys in use, as rows of one array that the detector changes in place."""

from collections.abc import Sequence
from itertools import compress, filterfalse, islice, repeat

import numpy as np

from anydensity._jit.arrays import Floats, Ints
from anydensity._state import Blocks

_MAX_CELLS, _CACHED = 2**23, 2**17  # 64 MB and 1 MB


def room(size: int, keys: int) -> int:
    """The cache's limit in rows. If not all keys can stay, it is small enough for a CPU cache."""
    return max((_MAX_CELLS if keys * size <= _MAX_CELLS else _CACHED) // size, 16)


class KeyStateCache:
    """`states` [rows, size]. A key's block is out of date from its `checkout` until `clear`."""

    def __init__(self, blocks: Blocks) -> None:
        self.blocks = blocks
        self.rows: dict[str, int] = {}
        self.states: Floats = np.zeros((1, 0))  # the last row is blank

    def checkout(self, names: Sequence[str], size: int, max_keys: int) -> Ints:
        """Each name's row [n]. A new key gets the blank one once there are `max_keys` keys."""
        rows, blocks = self.rows, self.blocks
        if coming := list(filterfalse(rows.__contains__, dict.fromkeys(names))):
            new = list(filterfalse(blocks.__contains__, coming))
            blocks.update(dict.fromkeys(new[: max(max_keys - len(blocks), 0)], bytes(8 * size)))
            coming = list(filter(blocks.__contains__, coming))
            needed, limit = len(rows) + len(coming), max(room(size, len(blocks)), len(names))
            if needed > min(len(self.states) - 1, limit) or size != self.states.shape[1]:
                self.clear()
                wanted = min(2 * needed, limit)
                if not wanted < len(self.states) <= 2 * limit or size != self.states.shape[1]:
                    self.states = np.zeros((wanted + 1, size))
                coming = list(filter(blocks.__contains__, dict.fromkeys(names)))
            for name in coming:
                self.states[rows.setdefault(name, len(rows))] = np.frombuffer(blocks[name])
        slots = map(rows.get, names, repeat(len(self.states) - 1))
        return np.fromiter(slots, np.int64, len(names))

    def clear(self) -> Blocks:
        """Bring the blocks up to date, and return them."""
        self.blocks.update(zip(self.rows, map(np.ndarray.tobytes, self.states), strict=False))
        self.rows.clear()
        return self.blocks

    def heads(self, cells: int, most: int | None = None) -> Floats:
        """The start of the first keys' states [keys, cells], in the order of `blocks`."""
        slots = np.fromiter(map(self.rows.get, islice(self.blocks, most), repeat(-1)), np.int64)
        heads, cached = np.empty((len(slots), cells)), slots >= 0
        away = [it[: 8 * cells] for it in compress(self.blocks.values(), (~cached).tolist())]
        heads[~cached] = np.frombuffer(b"".join(away)).reshape(-1, cells)
        if self.rows:
            heads[cached] = self.states[slots[cached], :cells]
        return heads
