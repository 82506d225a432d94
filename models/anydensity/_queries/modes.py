"""The main modes of the density, as readable clusters.

Members overlap and are of many kinds, so none of them holds the stack's clusters. Instead a
mixture is fitted to draws from the stack, and its components are joined until gaps part them.
"""

from itertools import combinations
from typing import Any

import numpy as np

from anydensity._data.schema import Field
from anydensity._densities.base import Sample, Space
from anydensity._densities.density import Density
from anydensity._densities.mixture.fitting import fit_mixture
from anydensity._densities.mixture.member import Design
from anydensity._errors import InputError
from anydensity._jit.arrays import Bools, Floats, Ints
from anydensity._queries.model import Model
from anydensity._queries.situation import Given, categories, keyed, situation

MAX_MODES = 16
_DRAWS = 4096
_LEVELS = 0.05, 0.5, 0.95
_MIN_SHARE = 0.01
_TOUCHING = 0.01  # of the smaller cluster's draws, the share that the other would claim
_DIP = 0.6  # a valley is under this share of the lower peak


def modes(model: Model, most: int = 8, given: Given = None) -> list[dict[str, Any]]:
    """`{"share", "fields"}` for each mode, largest first, with its most distinctive field first."""
    if not 1 <= most <= MAX_MODES:
        raise InputError(f"most: expected 1 to {MAX_MODES}, not {most}")
    row, density = situation(model, given)
    entries, free, rng = model.schema.columns, np.isnan(row), np.random.default_rng(0)
    floors = np.where(np.isnan(row), [entry.floor for entry in entries], -np.inf)
    rows = np.maximum(density.sample(row, 2 * _DRAWS, rng), floors)
    if len(numeric := np.flatnonzero(free[: density.space.numeric])):
        labels = _clusters(density, rows, numeric, rng)
    else:
        labels = np.unique(rows, axis=0, return_inverse=True)[1]
    shares = np.bincount(labels) / len(labels)
    order = np.argsort(-shares, kind="stable")[:most]
    return [
        {"share": float(shares[at]), "fields": _describe(entries, free, rows, labels == at)}
        for at in order[shares[order] >= min(_MIN_SHARE, shares.max())]
    ]


def _clusters(density: Density, rows: Floats, fields: Ints, rng: np.random.Generator) -> Ints:
    """Each row's cluster [n]. Half the rows fit the components, and the rest test for valleys."""
    x = np.ascontiguousarray(rows[:, fields])
    low, high = np.quantile(x, (0.001, 0.999), axis=0)
    span = np.maximum(high - low, density.space.resolution[fields])
    x = ((x - low) / span).clip(-0.5, 1.5)
    # Detail under a hundredth of a field's span, such as whole numbers, makes no mode.
    blur = np.maximum(density.space.resolution[fields] / span / 2, 0.01)
    x += blur * rng.standard_normal(x.shape)
    sample = Sample(Space(blur, np.empty(0, np.int64)), x[:_DRAWS], np.zeros(_DRAWS))
    design = Design(k=MAX_MODES, group=16 if len(fields) > 32 else 0)
    posteriors = fit_mixture(sample, design, rng, 30).posterior(x).astype(np.float64)
    assigned = (posteriors.cumsum(axis=1)[:, :-1] < rng.random((len(x), 1))).sum(axis=1)
    while pair := _joinable(x[_DRAWS:], posteriors[_DRAWS:], assigned[_DRAWS:]):
        posteriors[:, pair[0]] += posteriors[:, pair[1]]
        posteriors[:, pair[1]] = 0
        assigned[assigned == pair[1]] = pair[0]
    return np.asarray(posteriors.argmax(axis=1))


def _joinable(x: Floats, posteriors: Floats, assigned: Ints) -> tuple[int, int] | None:
    """The pair of clusters that overlap most, among those with no valley between them."""
    mass = posteriors.sum(axis=0)
    overlap = posteriors.T @ posteriors / np.minimum.outer(mass, mass).clip(1)
    for a, b in sorted(combinations(range(len(mass)), 2), key=lambda pair: -overlap[pair]):
        if overlap[a, b] < _TOUCHING:
            break
        if not _valley(x[assigned == a], x[assigned == b]):
            return a, b
    return None


def _valley(one: Floats, other: Floats) -> bool:
    """Whether the density dips between two sets of points, along Fisher's direction."""
    if min(len(one), len(other)) < _MIN_SHARE * _DRAWS:
        return False
    scatter = np.atleast_2d(np.cov(one.T) + np.cov(other.T))
    scatter += np.diag(scatter.diagonal()) * one.shape[1] / min(len(one), len(other))
    direction = np.linalg.solve(scatter, other.mean(axis=0) - one.mean(axis=0))
    left, right = one @ direction, other @ direction
    both, start, stop = np.concatenate([left, right]), np.median(left), np.median(right)
    if stop <= start:
        return False
    counts = np.histogram(both, 96, (2 * start - stop, 2 * stop - start))[0].astype(np.float64)
    from scipy.ndimage import gaussian_filter1d  # slow to load, and scoring does without it

    heights = gaussian_filter1d(counts, 3)
    before, after = np.maximum.accumulate(heights), np.maximum.accumulate(heights[::-1])[::-1]
    return bool((heights < _DIP * np.minimum(before, after))[32:64].any())


def _describe(entries: list[Field], free: Bools, rows: Floats, mine: Bools) -> list[dict[str, Any]]:
    """`contrast`, from 0 to 1, is how far a field alone tells this mode from the rest."""
    fields = []
    for j in np.flatnonzero(free):
        entry, column = entries[j], rows[:, j]
        if entry.vocabulary:
            cells, size = column.astype(np.int64), entry.vocabulary.size
            summary = categories(entry, np.bincount(cells[mine], minlength=size) / mine.sum())
        else:
            cells, size = np.searchsorted(np.quantile(column, np.arange(1, 32) / 32), column), 32
            summary = {"quantiles": keyed(_LEVELS, np.quantile(column[mine], _LEVELS))}
        inside, outside = (np.bincount(cells[it], minlength=size) for it in (mine, ~mine))
        gap = 0 if mine.all() else np.abs(inside / inside.sum() - outside / outside.sum()).sum()
        fields.append({"name": entry.name, "contrast": float(gap / 2)} | summary)
    return sorted(fields, key=lambda it: -it["contrast"])
