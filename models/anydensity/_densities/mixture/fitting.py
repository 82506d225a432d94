"""Batch EM on a sample: from k-means++ seeds, or from a parent by split and merge moves."""

import numpy as np

from anydensity._densities.base import Member, Sample
from anydensity._densities.mixture.layout import Form, Statistics, Tracker
from anydensity._densities.mixture.member import Design, Mixture, form_of
from anydensity._densities.warp import Warp
from anydensity._jit.arrays import Floats, Ints

_SEEDING_ROWS, _ROWS_A_CLUSTER = 1024, 64


def fit_mixture(
    sample: Sample,
    design: Design,
    rng: np.random.Generator,
    iterations: int,
    parent: Member | None = None,
) -> Mixture:
    """Fit `design` with a fresh warp. A `parent` lends its clusters, whatever its own design."""
    space = sample.space
    every_row, every_weight = sample.weighted(design.half_life)
    recent = every_row[every_weight.searchsorted(0.125) :, : space.numeric]
    warp = Warp.fit(recent[:: max(1, len(recent) // 16384)], space.resolution, design.knots)
    step = _start_step(len(every_row), design, iterations)
    some = slice((len(every_row) - 1) % step, None, step)
    rows, weights = np.ascontiguousarray(every_row[some]), step * every_weight[some]
    z = warp.forward(rows).clip(-1e3, 1e3)
    z[np.isnan(z)] = 0.0
    order = _correlated_order(z, design.group)
    if design.group:
        warp, z = Warp(warp.tables[order]), z.take(order, axis=1)
    codes = rows[:, space.numeric :]
    if design.k == 1:
        labels = np.zeros(len(rows), np.int64)
    elif parent is None or not space.numeric or (posterior := parent.posterior(rows)) is None:
        labels = seed_labels(z, codes, weights, design.k, rng)
    else:
        shares = posterior.cumsum(axis=1)
        labels = (shares[:, :-1] < rng.random((len(rows), 1))).sum(axis=1)
        labels = _split_and_merge(z, weights, labels, design.k, rng)
    form = form_of(space, design, order, warp)
    totals, mean = _statistics(form, z, codes, weights, labels, design.k)
    tracker = Tracker.start(mean, round(2 * weights.sum()))
    tracker.shares[:] = totals.mass[:, 0] / totals.mass[:, 0].sum()
    summary = Statistics.zeros(design.k, form)
    mixture = Mixture(space, design, order, warp, totals, summary, tracker)
    refine(mixture, every_row, every_weight, iterations)
    return mixture


def _start_step(n: int, design: Design, iterations: int) -> int:
    """The first clusters come from one in so many of n rows, if EM then goes over them all."""
    return max(n // max(_SEEDING_ROWS, _ROWS_A_CLUSTER * design.k), 1) if iterations else 1


def refine(mixture: Mixture, rows: Floats, weights: Floats, iterations: int) -> None:
    """Run batch EM on `rows` [n, width] with `weights` [n]. It changes `mixture`."""
    for _ in range(iterations):
        mixture.m_step(mixture.e_step(rows, weights)[0], keep=0.0)


def fit_work(sample: Sample, design: Design, iterations: int) -> float:
    """What `fit_mixture` costs, in the units of `Member.work`."""
    space, n = sample.space, len(sample.weighted(design.half_life)[1])
    setup = 4e5 + (1e4 if design.knots else 2e3) * space.numeric + 5e4 * design.k
    setup += n * space.numeric * (6 if design.knots else 3)
    each = 4 + len(space.sizes) / 2
    setup += _SEEDING_ROWS * design.k * len(space.sizes)
    setup += n // _start_step(n, design, iterations) * (20 * space.width + design.k * each)
    return setup + iterations * (3e4 + n * design.pass_work(space) + design.step_work(space))


def seed_labels(
    z: Floats, codes: Floats, weights: Floats, k: int, rng: np.random.Generator
) -> Ints:
    """The nearest [n] of k k-means++ seeds, for rows of `z` [n, d] and `codes` [n, categorical]."""
    picks = rng.choice(len(z), _SEEDING_ROWS, p=weights / weights.sum())
    seeds, symbols = z[picks], codes[picks]
    norms = np.einsum("ij,ij->i", seeds, seeds)
    # Capped, so that a few outliers do not take all the seeds.
    chosen, nearest = [0], np.full(len(picks), 4.0 * z.shape[1] + codes.shape[1])
    while len(chosen) < k:
        distances = norms + seeds @ (-2 * seeds[chosen[-1]]) + norms[chosen[-1]]
        if codes.shape[1]:
            distances += (symbols != symbols[chosen[-1]]).sum(axis=1)
        cumulative = np.minimum(nearest, np.abs(distances), out=nearest).cumsum()
        chosen.append(int(cumulative.searchsorted(rng.random() * cumulative[-1])))
    to_seeds = z @ (-2 * seeds[chosen].T)
    to_seeds += norms[chosen]
    if codes.shape[1]:
        own, theirs = (
            np.nan_to_num(it.T, nan=-1).astype(np.int16) for it in (codes, symbols[chosen])
        )
        differing = np.zeros(to_seeds.shape, np.int16)
        for column, symbol in zip(own, theirs, strict=True):
            differing += column[:, None] != np.ascontiguousarray(symbol)
        to_seeds += differing
    return np.asarray(to_seeds.argmin(axis=1), np.int64)


def _split_and_merge(
    z: Floats, weights: Floats, labels: Ints, k: int, rng: np.random.Generator
) -> Ints:
    """Relabel to k clusters: dissolve the lightest (label -1), then halve heavy ones."""
    mass = np.bincount(labels, weights)
    keep = min(k - int(rng.integers(0, 2 + k // 8)), int((mass > 2).sum()))
    survivors = np.argsort(-mass, kind="stable")[: max(keep, 1)]
    renumber = np.full(len(mass), -1)
    renumber[survivors] = np.arange(len(survivors))
    labels, mass = renumber[labels], np.pad(mass[survivors], (0, k - len(survivors)))
    for new in range(len(survivors), k):
        old = rng.choice(k, p=mass**2 / (mass**2).sum())
        mine = np.flatnonzero(labels == old)
        centred = z[mine] - z[mine].mean(axis=0)
        axis = rng.standard_normal(z.shape[1])
        for _ in range(rng.integers(0, 3)):  # power steps, toward the cluster's longest axis
            axis = centred.T @ (centred @ axis) / len(mine)
        moved = mine[centred @ axis > 0]
        if len(moved) < len(mine):
            labels[moved], mass[new] = new, weights[moved].sum()
            mass[old] -= mass[new]
    return np.asarray(labels, np.int64)


def _statistics(
    form: Form, z: Floats, codes: Floats, weights: Floats, labels: Ints, k: int
) -> tuple[Statistics, Floats]:
    """The statistics and means of labelled clusters, a little widened so that EM can move."""
    totals, d = Statistics.zeros(k, form), z.shape[1]
    mean = np.zeros_like(totals.first)
    ranked = np.argsort(labels.astype(np.int16), kind="stable")
    ends = labels[ranked].searchsorted(np.arange(k + 1)).tolist()
    points, w = z.take(ranked, axis=0), weights[ranked]
    roots = np.sqrt(w)[:, None]
    totals.mass[:] = np.bincount(labels + 1, weights, k + 1)[1:, None].clip(1e-9)
    for c, mine in enumerate(map(slice, ends, ends[1:])):
        mean[c, :d] = centre = w[mine] @ points[mine] / totals.mass[c, 0]
        centred = (points[mine] - centre) * roots[mine]
        for low in range(0, d, form.group):
            block = centred[:, low : low + form.group]
            n = block.shape[1]
            totals.second[c, low : low + n, :n] = block.T @ block
    totals.blur[:, :d] = totals.mass[:, :1] * np.where(z.any(axis=0), 1e-4, 1.0)
    for start, column in zip(form.starts, codes.T, strict=False):
        known = (labels >= 0) & ~np.isnan(column)
        cells = labels[known], start + column[known].astype(np.int64)
        np.add.at(totals.tally, cells, weights[known])
    return totals, mean


def _correlated_order(z: Floats, group: int) -> Ints:
    """An order of the fields in which each run of `group` holds strongly related ones."""
    d = z.shape[1]
    if not 0 < group < d:
        return np.arange(d)
    centred = z[-2048:] - z[-2048:].mean(axis=0)
    centred /= np.linalg.norm(centred, axis=0) + 1e-12
    information = -np.log1p(-np.minimum((centred.T @ centred) ** 2, 1 - 1e-9))
    np.fill_diagonal(information, 0)
    order, waiting = np.empty(d, np.int64), np.ones(d, np.bool_)
    strongest = links = information.max(axis=0)
    for place in range(d):
        order[place] = field = np.where(waiting, links if place % group else strongest, -1).argmax()
        links = np.maximum(links, information[field]) if place % group else information[field]
        waiting[field] = False
    return order
