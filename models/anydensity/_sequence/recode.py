"""Moves keys' own members to other fields or labels. Each keeps what it knows of the rest."""

import numpy as np

from anydensity._data.recoding import Recoding
from anydensity._jit.arrays import Floats, Ints
from anydensity._sequence import layout as at
from anydensity._sequence.layout import Layout
from anydensity._sequence.own import GlobalPrior

MANY_LABELS = 32
_FIRST_COUNT = 0.5


def recoded(
    states: Floats, old: Layout, new: Layout, recoding: Recoding, prior: GlobalPrior
) -> Floats:
    """`states` [m, old.size] as [m, new.size]. A new field starts as it does for a new key."""
    out, places = np.zeros((len(states), new.size)), recoding.numeric
    out[:, : at.FIELDS] = states[:, : at.FIELDS]
    _move(states[:, at.FIELDS :], out[:, at.FIELDS :], places, at.FIELD_SIZE)
    for m in range(at.CANDIDATE + 1):
        source = states[:, old.members + m * old.member_size :]
        target = out[:, new.members + m * new.member_size :]
        target[:, 0], target[:, 1 + new.d : 1 + 3 * new.d] = (
            source[:, 0],
            np.r_[prior.centre, prior.scale],
        )
        for part in range(3):
            _move(source[:, 1 + part * old.d :], target[:, 1 + part * new.d :], places, 1)
        _move_scatter(source[:, 1 + 3 * old.d :], target[:, 1 + 3 * new.d :], old, new, places)
    small, smaller = states.view(np.float32), out.view(np.float32)
    smaller[:, new.bins : new.categories] = small[:, old.bins : old.categories]
    counts = smaller[:, new.categories :]
    counts[:, : int((recoding.after.sizes + 1).sum())] = _first_counts(recoding)
    for was, now, codes in recoding.labels(1):
        earlier = small[:, old.categories + was :][:, : 1 + len(codes)]
        np.add.at(counts.T, now + np.r_[0, 1 + codes], earlier.T)
    return out


def _move(source: np.ndarray, target: np.ndarray, places: Ints, width: int) -> None:
    """Copy each field's `width` columns from its earlier place, if it had one."""
    kept, cells = np.flatnonzero(places >= 0), np.arange(width)
    target[:, (kept[:, None] * width + cells).ravel()] = source[
        :, (places[kept, None] * width + cells).ravel()
    ]


def _move_scatter(source: Floats, target: Floats, old: Layout, new: Layout, places: Ints) -> None:
    """Fields that shared no block before start uncorrelated."""
    earlier = {pair: cell for cell, pair in enumerate(_pairs(old))}
    for cell, (a, b) in enumerate(_pairs(new)):
        if b < new.d:
            found = earlier.get((places[a], places[b]))
            target[:, cell] = a == b if found is None else source[:, found]


def _pairs(layout: Layout) -> list[tuple[int, int]]:
    """The two fields of each cell of a packed scatter. The last block may run past the fields."""
    upper = list(zip(*(it.tolist() for it in np.triu_indices(layout.group)), strict=True))
    return [(first + a, first + b) for first in range(0, layout.d, layout.group) for a, b in upper]


def _first_counts(recoding: Recoding) -> Floats:
    """For each categorical field, a total and then its codes' counts.

    A key may alert before it can have met each of many labels, so a new field's count as seen.
    """
    counts: list[float] = []
    for size, place in zip(
        recoding.after.sizes.tolist(), recoding.categorical.tolist(), strict=True
    ):
        each = _FIRST_COUNT if place < 0 and size > MANY_LABELS else 0.0
        counts += [each * size, *[each] * size]
    return np.array(counts)
