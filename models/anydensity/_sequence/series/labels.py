"""A categorical field's density, given its key's earlier labels.

    P(c) = r · [c is the last label] + (1 − r) · (n_c + ½ / size) / (n + ½)

The weight r of a repeat is learned by online EM, and the counts are halved when they grow large.
"""

import numpy as np

from anydensity._jit.arrays import Floats, Singles
from anydensity._jit.decorators import borrowing_inlined
from anydensity._sequence.averages import rate_of
from anydensity._sequence.series.state import CODES, LAST_CODE, REPEAT, TOTAL

_PRIOR = 0.5
_MAX_COUNT = 4096.0
_REPEAT_MEMORY, _MIN_WEIGHT = 128.0, 1e-3


def probabilities(cells: Singles) -> Floats:
    """Of each code, from a field's cells [CODES + size]."""
    counts, repeat = cells[CODES:].astype(np.float64), float(cells[REPEAT])
    shares = (counts + _PRIOR / len(counts)) / (float(cells[TOTAL]) + _PRIOR)
    return np.asarray(
        repeat * (np.arange(len(counts)) == cells[LAST_CODE] - 1) + (1 - repeat) * shares
    )


@borrowing_inlined
def probability(cells: Singles, size: int, code: int, learn: bool) -> float:
    """That of `code`, from the field's cells, which come first in `cells`. It may then learn it."""
    repeat, total = float(cells[REPEAT]), float(cells[TOTAL])
    again = repeat * (code + 1 == cells[LAST_CODE])
    whole = again + (1 - repeat) * (cells[CODES + code] + _PRIOR / size) / (total + _PRIOR)
    if learn:
        share = min(max(again / whole, _MIN_WEIGHT), 1 - _MIN_WEIGHT)
        cells[REPEAT] = (
            repeat + rate_of(total + 1, _REPEAT_MEMORY) * (share - repeat) if total else 0.25
        )
        cells[LAST_CODE], cells[TOTAL] = code + 1, total + 1
        cells[CODES + code] += 1
        if total >= _MAX_COUNT:
            cells[TOTAL] /= 2
            for cell in range(CODES, CODES + size):
                cells[cell] = cells[cell] / 2 if cells[cell] > 1e-20 else 0.0
    return float(whole)
