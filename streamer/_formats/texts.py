"""Interning for the scanners' kernels, so that Python reads each distinct piece of text once."""

from typing import NamedTuple

import numpy as np

from anydensity._api.data import Ints, checked_kernel
from streamer._formats.lexing import same_bytes
from streamer._formats.packed import Bytes, load_uint64

_SLOTS, _PROBES = 16381, 4


class Texts(NamedTuple):
    """Numbered pieces of text. One that repeats nearly always gets the same number."""

    data: Bytes
    edges: Ints  # text k lies between `edges[k]` and `edges[k + 1]`
    slots: Ints  # by hash, a text's number plus 1
    used: Ints  # [1], the number of texts

    @classmethod
    def empty(cls, size: int, count: int) -> "Texts":
        """With room for `count` texts of `size` bytes in all."""
        edges = np.empty(count + 1, np.int64)
        edges[0] = 0
        return cls(
            np.empty(size, np.uint8), edges, np.zeros(_SLOTS, np.int64), np.zeros(1, np.int64)
        )

    def tolist(self) -> list[bytes]:
        edges = self.edges[: self.used[0] + 1].tolist()
        data = self.data[: edges[-1]].tobytes()
        return [*map(data.__getitem__, map(slice, edges, edges[1:]))]


@checked_kernel
def numbered(texts: Texts, stop: int) -> int:
    """The number of the text that has been written after the last one, up to `stop`."""
    count = int(texts.used[0])
    start, mixed = texts.edges[count], np.int64(0)
    words_end = stop - (stop - start) % 8
    for at in range(start, words_end, 8):
        mixed = (mixed ^ mixed >> 29 ^ np.int64(load_uint64(texts.data, at))) * 0x2545F4914F6CDD1D
    for at in range(words_end, stop):
        mixed = (mixed ^ mixed >> 29 ^ texts.data[at]) * 0x2545F4914F6CDD1D
    for probe in range(_PROBES):
        slot = ((mixed >> 16) + probe) % _SLOTS
        known = int(texts.slots[slot]) - 1
        if known < 0:
            break
        first, size = texts.edges[known], texts.edges[known + 1] - texts.edges[known]
        if size == stop - start and same_bytes(texts.data, start, texts.data, first, size):
            return known
    texts.slots[slot], texts.edges[count + 1], texts.used[0] = count + 1, stop, count + 1
    return count
