"""Gives each pattern of missing fields a quantile map of its own, while there is room."""

import math
from dataclasses import dataclass, field

import numpy as np

from anydensity._jit.arrays import Floats, Ints
from anydensity._state import Stored

# The maps of all records, of young keys', of patterns without room, and of whole records.
EVERYONE, YOUNG, OTHER, WHOLE = range(4)
MAX_MAPS = 128


@dataclass
class Patterns(Stored):
    """Each pattern's row in `Detector.maps`, by its bits in hexadecimal."""

    maps: dict[str, int] = field(default_factory=dict)
    used: dict[str, int] = field(default_factory=dict)  # since the last sweep

    def find(self, rows: Floats, learn: bool) -> Ints:
        """The map [n] for each of `rows` [n, width]. With `learn`, new patterns get one."""
        if not math.isnan(rows.max(initial=0)):
            return np.full(len(rows), WHOLE)
        n, size = len(rows), -(-rows.shape[1] // 8)  # the bytes of a pattern
        missing = np.zeros((n, 64 * -(-size // 8)), np.bool_)
        np.isnan(rows, out=missing[:, : rows.shape[1]])
        packed = np.packbits(missing).reshape(n, -1)
        whole = packed.view(np.uint64 if size <= 8 else f"V{packed.shape[1]}").ravel()
        _, firsts, which, counts = np.unique(whole, True, True, True)
        maps = np.empty(len(firsts), np.int64)
        for place in np.argsort(firsts).tolist():  # in the order that they first came
            bits = packed[firsts[place], :size].tobytes()
            maps[place] = self._map(bits.hex(), int(counts[place]), learn) if any(bits) else WHOLE
        return maps[which]

    def _map(self, name: str, count: int, learn: bool) -> int:
        if learn and name not in self.maps and len(self.maps) < MAX_MAPS - WHOLE - 1:
            self.maps[name] = min({*range(WHOLE + 1, MAX_MAPS)} - {*self.maps.values()})
        if learn and name in self.maps:
            self.used[name] = self.used.get(name, 0) + count
        return self.maps.get(name, OTHER)

    def sweep(self) -> list[int]:
        """When full, free the maps that were hardly used, and return them."""
        full, used, self.used = len(self.maps) >= MAX_MAPS - WHOLE - 1, self.used, {}
        return [self.maps.pop(it) for it in list(self.maps) if full and used.get(it, 0) < 16]
