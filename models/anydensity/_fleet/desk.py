"""The states of the keys in use, as rows of one array that the judge changes in place."""

from collections.abc import Sequence
from itertools import compress, repeat

import numpy as np

from anydensity._arrays import Floats, Ints
from anydensity._state import Blocks

_MOST_CELLS = 2**23  # 64 MB


def room(size: int) -> int:
    """How many keys of this size a desk can hold."""
    return max(_MOST_CELLS // size, 16)


class Desk:
    """A key's block is out of date from when it takes a row until the desk is cleared."""

    def __init__(self, blocks: Blocks) -> None:
        self.blocks = blocks
        self.rows: dict[str, int] = {}
        self.states: Floats = np.zeros((1, 0))  # the last row is blank

    def seat(self, names: Sequence[str], size: int, most: int) -> Ints:
        """Each name's row. A new key gets the blank one once there are `most` keys."""
        rows, blocks = self.rows, self.blocks
        slots = np.fromiter(map(rows.get, names, repeat(-1)), np.int64, len(names))
        absent = (slots < 0).nonzero()[0].tolist()
        if not absent:
            return slots
        missing = [names[place] for place in absent]
        distinct, blank = dict.fromkeys(missing), bytes(8 * size)
        new = [name for name in distinct if name not in blocks]
        blocks.update(dict.fromkeys(new[: max(most - len(blocks), 0)], blank))
        coming = [name for name in distinct if name in blocks] if new else list(distinct)
        if len(rows) + len(coming) >= len(self.states) or size != self.states.shape[1]:
            wanted = min(2 * (len(rows) + len(coming)), room(size))
            self.clear()
            if wanted >= len(self.states) or size != self.states.shape[1]:
                self.states = np.zeros((wanted + 1, size))
            return self.seat(names, size, most)
        cells, step = self.states.data.cast("B"), len(blank)
        for row, name in enumerate(coming, len(rows)):
            rows[name], cells[row * step : (row + 1) * step] = row, blocks[name]
        slots[absent] = list(map(rows.get, missing, repeat(len(self.states) - 1)))
        return slots

    def clear(self) -> Blocks:
        """Bring the blocks up to date, and return them."""
        self.blocks.update(zip(self.rows, map(np.ndarray.tobytes, self.states), strict=False))
        self.rows.clear()
        return self.blocks

    def heads(self, count: int) -> Floats:
        """The first `count` cells of every key's state, in the order of `blocks`."""
        slots = np.fromiter(map(self.rows.get, self.blocks, repeat(-1)), np.int64, len(self.blocks))
        heads, seated = np.empty((len(slots), count)), slots >= 0
        away = [it[: 8 * count] for it in compress(self.blocks.values(), (~seated).tolist())]
        heads[~seated] = np.frombuffer(b"".join(away)).reshape(-1, count)
        if self.rows:
            heads[seated] = self.states[slots[seated], :count]
        return heads
