"""The tree of a sample, and the counts from which its EM starts.

The tree joins the most dependent fields, as Chow and Liu's does. EM is slow from a random start, so
each field's states begin as the commonest patterns of that field and of those most like it.
"""

import numpy as np

from anydensity._densities.base import Sample
from anydensity._densities.grid.axes import Axes, Cells
from anydensity._densities.grid.structure import search
from anydensity._densities.tree.passes import Totals
from anydensity._jit.arrays import Floats, Ints
from anydensity._modl.forest import Codes, dependence, spanning_forest

MAX_ROWS = 2048
_NEIGHBOURS = 12
_CATEGORIES, _QUANTILES = 15, 4  # that a field's cells are reduced to, for patterns
_RARE = 1 / 8  # of an even share of the rows: a rarer pattern gets no state
# The share of trees that join like patterns instead. Most tables suit those less, but they keep
# together the fields that spell one value.
_BY_PATTERNS = 0.25
_BLUR = 0.1  # of the counts, that is spread evenly so that EM can move


def first_counts(
    sample: Sample, states: int, rng: np.random.Generator
) -> tuple[Axes, Ints, Totals]:
    """The fields' cells, their parents, and counts of at most `MAX_ROWS` rows."""
    space, rows = sample.space, sample.rows
    axes = search(space, rows, linked=False)[0]
    cells = axes.locate(rows[rng.permutation(len(rows))[:MAX_ROWS]], False)[0]
    codes = np.array([_rough(it, j < space.numeric) for j, it in enumerate(cells)])
    scores = dependence(codes, int(codes.max()) + 1)
    nearest = np.argsort(-scores, kind="stable")[:, :_NEIGHBOURS]
    labels = np.zeros((len(cells) + 1, cells.shape[1]), np.int64)  # the last is the roots' parent
    for j, others in enumerate(nearest):
        labels[j] = _patterns(codes[[j, *others]], states, rng)
    if rng.random() < _BY_PATTERNS:
        scores = dependence(labels[:-1].astype(np.uint8), states)
    parents = spanning_forest(scores)
    pairs = [_table(labels[up], states, labels[j], states) for j, up in enumerate(parents)]
    own = [_table(cells[j], size, labels[j], states) for j, size in enumerate(axes.sizes)]
    return axes, parents, Totals(np.array(pairs), np.vstack(own))


def _rough(cells: Cells, ordered: bool) -> Codes:
    """A few codes for a field's cells [n]. A missing value counts as one more, or as the lowest."""
    counts = np.bincount(cells + 1)
    if ordered:
        parts = (counts.cumsum() - counts / 2) * _QUANTILES // (len(cells) + 1)
    else:
        parts = np.minimum(np.argsort(np.argsort(-counts, kind="stable")), _CATEGORIES)
    return np.asarray(parts[cells + 1], np.uint8)


def _patterns(codes: Codes, states: int, rng: np.random.Generator) -> Ints:
    """A state [n] for each row. Each field of `codes` [fields, n] in turn splits those so far."""
    labels, used, least = np.zeros(codes.shape[1], np.int64), 1, 1.0
    for column in codes:
        size = int(column.max()) + 1
        pairs = labels * size + column
        counts = np.bincount(pairs, minlength=used * size)
        counts[counts.reshape(used, size).argmax(axis=1) + size * np.arange(used)] = 0  # these stay
        leaving = np.argsort(-counts, kind="stable")[: min((counts >= least).sum(), states - used)]
        renamed = np.arange(used).repeat(size)
        renamed[leaving] = used + np.arange(len(leaving))
        labels, used, least = renamed[pairs], used + len(leaving), _RARE * len(labels) / states
        if used == states:
            break
    for state in range(used, states):
        labels[(labels == np.bincount(labels).argmax()) & (rng.random(len(labels)) < 0.5)] = state
    return labels


def _table(first: Ints | Cells, size: int, labels: Ints, states: int) -> Floats:
    """The counts [size, states] of pairs, less those whose `first` is −1, and a little blurred."""
    counts = np.bincount((first + 1) * states + labels, minlength=(size + 1) * states)[states:]
    table = counts.reshape(size, states)
    return np.asarray((1 - _BLUR) * table + _BLUR * table.mean(axis=1, keepdims=True))
