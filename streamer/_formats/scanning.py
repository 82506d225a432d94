"""Shares a large read of points among threads, and gives the general parser what they leave."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from anydensity._api.data import Ints, Table, threads_for, together
from streamer._formats.columns import Points
from streamer._formats.messages import MAX_MESSAGE_BYTES, Decoder
from streamer._formats.packed import Packed
from streamer._formats.points import interleaved, point_table

_MIN_SCANNED = 2**16  # bytes in a read from which a kernel is worth loading
_BYTE_WORK = 0.25  # a thread pays from 1 MB, as the Python around its kernel holds the GIL


class Scanned(NamedTuple):
    """The rows of the messages that a kernel is sure of."""

    points: Points
    counts: Ints  # [rows], of each one's points
    origins: Ints  # [rows], each one's message


def scanning_threads(size: int) -> int:
    """For a read with `size` bytes to scan. 0 if the general parser should have it all."""
    return threads_for(size * _BYTE_WORK) if size >= _MIN_SCANNED else 0


def scan_or_parse(
    packed: Packed, threads: int, scan: Callable[[Packed, Ints], Scanned], parse: Decoder
) -> tuple[Table, list[int]]:
    """`scan` reads the messages with the given indices, and `parse` those that it gave no row."""
    small = np.flatnonzero(packed.spans[:, 1] <= MAX_MESSAGE_BYTES)
    tasks = [partial(scan, packed, some) for some in np.array_split(small, threads)]
    parts, counts, messages = zip(*together(tasks, threads), strict=True)
    points, origins = Points.joined(parts) if threads > 1 else parts[0], np.concatenate(messages)
    table = point_table(points, np.concatenate(counts), {})
    unsure = np.flatnonzero(np.bincount(origins, minlength=len(packed)) == 0)
    if not len(unsure):
        return table, origins.tolist()
    others, theirs = parse(packed[unsure])
    return interleaved([table, others], [origins, unsure[np.array(theirs, np.int64)]])
