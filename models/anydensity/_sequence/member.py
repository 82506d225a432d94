"""A key's own members as densities that can be queried, unpacked from its state."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtr

from anydensity._densities.base import Distribution, sharpening
from anydensity._densities.density import Density
from anydensity._jit.arrays import Bools, Floats, Ints, Singles
from anydensity._sequence import fields, key_statistics
from anydensity._sequence import layout as at
from anydensity._sequence.layout import Layout
from anydensity._sequence.own import GlobalPrior
from anydensity._sequence.student import DOF, FARTHEST, RIDGE, SPREAD, shrinkage

_NAMES = "own(long)", "own(medium)", "own(walk)"  # reference, level and random walk


@dataclass(frozen=True)
class Student(Distribution):
    """A Student-t over the numeric fields, times independent categories. It never learns."""

    name: str
    mean: Floats  # [d]
    unit: Floats  # [d]
    scatter: Floats  # [d, d] of the fields in `unit`s
    tables: tuple[Floats, ...]  # each categorical field's probabilities
    peaks: Floats  # as in `GlobalPrior`

    def logpdf(self, rows: Floats) -> Floats:
        d, out = len(self.mean), np.empty(len(rows))
        for seen, some in _patterns(~np.isnan(rows[:, :d])):
            root, white = self._whiten(rows[some], seen)
            volume = np.log(root.diagonal()).sum() + np.log(self.unit[seen]).sum()
            k, distance = len(root), np.square(white).sum(axis=0)
            out[some] = self.peaks[k] - volume - (DOF + k) / 2 * np.log1p(distance / DOF)
        for table, codes in zip(self.tables, rows.T[d:], strict=True):
            known = ~np.isnan(codes)
            out[known] += np.log(table[codes[known].astype(np.int64)])
        return out

    def sample(self, given: Floats, n: int, rng: np.random.Generator) -> Floats:
        d, rows = len(self.mean), np.tile(given, (n, 1))
        unseen = np.flatnonzero(np.isnan(given[:d]))
        centre, scatter, dof = self._given(given, unseen)
        draws = rng.standard_normal((n, len(unseen))) @ _root(scatter).T
        draws *= np.sqrt(dof / rng.chisquare(dof, (n, 1)))
        rows[:, unseen] = self.mean[unseen] + self.unit[unseen] * (centre + draws)
        for j, table in enumerate(self.tables, d):
            if np.isnan(given[j]):
                rows[:, j] = rng.choice(len(table), n, p=table / table.sum())
        return rows

    def cdf(self, given: Floats, field: int, values: Floats) -> Floats:
        centre, scatter, dof = self._given(given, np.array([field]))
        with np.errstate(over="ignore"):
            z = (values - self.mean[field]) / self.unit[field]
            return np.asarray(stdtr(dof, (z - centre[0]) / np.sqrt(max(scatter[0, 0], RIDGE))))

    def sharpened(self, steps: Floats) -> Distribution:
        scales = self.unit * np.sqrt(self.scatter.diagonal())
        return replace(self, unit=self.unit * sharpening(scales, steps))

    def given_the_others(self, row: Floats) -> tuple[Ints, Floats, Floats]:
        """The numbers that `row` has, and for each its mean and spread by the rest of those."""
        seen = np.flatnonzero(~np.isnan(row[: len(self.mean)]))
        precision, unit = np.linalg.inv(self.scatter[np.ix_(seen, seen)]), self.unit[seen]
        values = row[seen].clip(-fields.LARGEST, fields.LARGEST)
        z = ((values - self.mean[seen]) / unit).clip(-FARTHEST, FARTHEST)
        sharpness = np.maximum(precision.diagonal(), RIDGE)
        spreads = unit * SPREAD / np.sqrt(sharpness)
        return seen, values - unit * (precision @ z) / sharpness, spreads

    def _whiten(self, rows: Floats, seen: Bools) -> tuple[Floats, Floats]:
        values = rows[:, : len(seen)][:, seen].clip(-fields.LARGEST, fields.LARGEST)
        z = ((values - self.mean[seen]) / self.unit[seen]).clip(-FARTHEST, FARTHEST)
        root = _root(self.scatter[np.ix_(seen, seen)])
        return root, np.linalg.solve(root, z.T)

    def _given(self, given: Floats, wanted: np.ndarray) -> tuple[Floats, Floats, float]:
        """The centre, scatter and degrees of freedom of the `wanted` fields, given the others."""
        seen = ~np.isnan(given[: len(self.mean)])
        root, white = self._whiten(given[None], seen)
        links = np.linalg.solve(root, self.scatter[np.ix_(seen, wanted)])
        stretch = (DOF + np.square(white).sum()) / (DOF + len(root))
        scatter = stretch * (self.scatter[np.ix_(wanted, wanted)] - links.T @ links)
        return (links.T @ white)[:, 0], scatter, DOF + len(root)


def label_shares(state: Floats, layout: Layout, prior: GlobalPrior) -> tuple[Floats, ...]:
    """Each categorical field's probabilities."""
    small = state.view(np.float32)
    starts = layout.categories + np.cumsum(prior.sizes + 1) - prior.sizes - 1
    return tuple(
        key_statistics.category_shares(small[start : start + size + 1])
        for start, size in zip(starts, prior.sizes, strict=True)
    )


def unpack(
    state: Floats, layout: Layout, prior: GlobalPrior, shift: Floats | Singles, count: int
) -> list[Student]:
    """The first `count` members, at a time when the fields' seasons are `shift` [d]."""
    d, floor = layout.d, fields.floors(state, prior.resolution, prior.shared)
    members, tables = [], label_shares(state, layout, prior)
    for m in range(count):
        part = state[layout.members + m * layout.member_size :][: layout.member_size]
        _, mean, scale = part[1 : 1 + 3 * d].reshape(3, d)
        unit, scatter = np.maximum(scale, floor), _scatter(part[1 + 3 * d :], d, layout.group)
        diagonal = scatter.diagonal() + (floor / unit) ** 2 + RIDGE
        scatter *= 1 - shrinkage(part[0], layout.group)
        np.fill_diagonal(scatter, diagonal)
        members.append(Student(_NAMES[m], mean + shift, unit, scatter, tables, prior.peaks))
    return members


def stacked(global_density: Density, state: Floats, members: list[Student]) -> Density:
    """A key's stack: the global density, and its own members."""
    shares = state[at.OWN] * state[at.SHARES : at.SHARES + len(members)]
    weights = np.concatenate([(1 - state[at.OWN]) * global_density.weights, shares])
    together = *global_density.members, *members
    return Density(global_density.space, together, weights, global_density.gate, len(members))


def _scatter(packed: Floats, d: int, group: int) -> Floats:
    """The block-diagonal matrix [d, d] from its blocks' packed upper triangles."""
    upper = np.triu_indices(group)
    blocks = packed.reshape(-1, len(upper[0]))
    whole = np.zeros((len(blocks) * group,) * 2)
    for first, block in zip(range(0, len(whole), group), blocks, strict=True):
        whole[first + upper[0], first + upper[1]] = block
        whole[first + upper[1], first + upper[0]] = block
    return whole[:d, :d].copy()


def _root(scatter: Floats) -> Floats:
    """Cholesky's factor. Rounding may leave a conditional scatter slightly indefinite."""
    try:
        return np.linalg.cholesky(scatter).astype(np.float64)
    except np.linalg.LinAlgError:
        lift = RIDGE * scatter.diagonal().max() - 2 * np.linalg.eigvalsh(scatter)[0]
        return np.linalg.cholesky(scatter + abs(lift) * np.eye(len(scatter)))


def _patterns(observed: Bools) -> Iterator[tuple[Bools, list[int]]]:
    groups: dict[bytes, list[int]] = {}
    for row, seen in enumerate(observed):
        groups.setdefault(seen.tobytes(), []).append(row)
    return ((observed[rows[0]], rows) for rows in groups.values())
