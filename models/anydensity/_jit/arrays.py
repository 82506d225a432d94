"""Array types, and two helpers that many methods share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from anydensity._jit.decorators import inlined

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Record = Any
"""A structured array, or one element, whose parts kernels read and write as attributes."""


def sorted_columns(values: Floats) -> list[Floats]:
    """Each column of `values` [n, d] in rising order, without its NaNs."""
    columns = values.T.copy()
    columns.sort()
    return [column[: column.searchsorted(np.nan)] for column in columns]


@inlined
def random_slot(count: int, size: int) -> int:
    """A slot below `size` that looks random, but depends on `count` alone (SplitMix64)."""
    z = np.uint64(count) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return int(np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(1))) % size
