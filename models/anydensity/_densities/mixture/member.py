"""A mixture as a pool member."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import gammaln, ndtr, stdtr

from anydensity._densities.base import Distribution, Space, StepwiseMember, Sums, add_sums
from anydensity._densities.curves import Curves
from anydensity._densities.mixture.estep import end_block, run
from anydensity._densities.mixture.gaps import regress
from anydensity._densities.mixture.layout import AGE, Form, Parameters, Statistics, Tracker, padded
from anydensity._densities.mixture.marginal import Marginal, marginal_parameters
from anydensity._densities.mixture.mstep import derive
from anydensity._densities.program import Program
from anydensity._densities.warp import Warp
from anydensity._jit.arrays import Floats, Ints, Singles
from anydensity._jit.bundles import aligned
from anydensity._state import Stored

_UNWEIGHTED = np.empty(0)
_NO_POSTERIOR = np.empty((0, 0), np.float32)


@dataclass(frozen=True)
class Design(Stored):
    """The choices that tell one mixture from another."""

    k: int = 1
    half_life: float = math.inf
    dof: float = 0.0  # 0 for Gaussian components
    knots: int = 0  # 0 for no warp beyond standardising
    group: int = 0  # fields to a block of the covariance, a multiple of 8; 0 for full
    prior: float = 1.0  # how many records the pooled covariance counts for in each component

    def __str__(self) -> str:
        kind = ("warped " if self.knots else "") + ("student" if self.dof else "gaussian")
        blocks = f", blocks={self.group}" if self.group else ""
        return f"{kind}(k={self.k}, half_life={self.half_life:.0f}{blocks})"

    def pass_work(self, space: Space) -> float:
        """The work of scoring and summarising one record."""
        d, g = space.numeric, min(self.group or space.numeric, space.numeric)
        codes = int(np.minimum(space.sizes, 8).sum())  # about as many as a tile holds
        component = 0.9 + 0.007 * d * (g + 4) + 0.03 * codes
        summary = min(self.k, 2.5) * (3 + 0.045 * d * g) + len(space.sizes) * (3 + min(self.k, 6))
        return 14 + d * (6.4 if self.knots else 0.7) + self.k * component + summary

    def step_work(self, space: Space) -> float:
        """The work of one M-step."""
        d, g = space.numeric, min(self.group or space.numeric, space.numeric)
        return 200 + self.k * (125 + d * (2 + g + 0.02 * g * g) + 15 * int(space.sizes.sum()))

    def work(self, space: Space) -> float:
        return self.pass_work(space) + self.step_work(space) / min(self.half_life / 8, 1024)


@dataclass
class Mixture(StepwiseMember):
    """k components over warped numeric fields, each with a table for each categorical field."""

    space: Space
    design: Design
    order: Ints  # [d] the column that each of its numeric fields is read from
    warp: Warp
    totals: tuple[Floats, ...]  # the decayed `Statistics`
    summary: tuple[Floats, ...]  # those of the unfinished block
    tracker: tuple[Floats | Ints, ...]  # a `Tracker`
    _state: tuple[Form, Statistics, Statistics, Parameters, Tracker] = field(init=False)

    def __post_init__(self) -> None:
        form = form_of(self.space, self.design, self.order, self.warp)
        totals, summary = Statistics(*self.totals), Statistics(*self.summary)
        tracker = Tracker(*self.tracker)  # type: ignore[arg-type]
        blank = Statistics.zeros(self.design.k, form)
        wanted = (*blank, *blank, *Tracker.start(blank.first, 0))
        for array, like in zip((*totals, *summary, *tracker), wanted, strict=True):
            if (array.shape, array.dtype) != (like.shape, like.dtype):
                raise ValueError("a mixture's arrays do not fit its design")
        for own, array in zip(blank, summary, strict=True):
            own[:] = array
        self.summary, summary = tuple(blank), blank
        fit = Parameters.like(totals)
        derive(form, totals, tracker.mean, fit)
        self._state = form, totals, summary, fit, tracker

    @property
    def name(self) -> str:
        return str(self.design)

    @property
    def work(self) -> float:
        return self.design.work(self.space)

    def _program(self) -> Program:
        return Program(run, *self._state, _UNWEIGHTED, _NO_POSTERIOR)

    def summarise(self, rows: Floats) -> tuple[Sums, Floats]:
        return self.e_step(rows, np.ones(len(rows)))

    def absorb(self, sums: Sums, records: int, sample: Floats) -> None:
        """One step of EM. Its memory is never shorter than the batch."""
        clock = self._state[-1].clock
        clock[AGE] += records
        memory = min(self.design.half_life, clock[AGE] / 2)
        # Its unfinished block is centred on the same means, which are about to move.
        whole = add_sums(sums, self.summary)
        for pending in self.summary:
            pending[:] = 0
        self.m_step(whole, 0.5 ** (records / memory))

    def e_step(self, rows: Floats, weights: Floats) -> tuple[Statistics, Floats]:
        form, totals, _, fit, tracker = self._state
        summary = Statistics.zeros(self.design.k, form)
        state = form, totals, summary, fit, tracker, np.ascontiguousarray(weights), _NO_POSTERIOR
        return summary, Program(run, *state).run(rows, learn=False)

    def m_step(self, sums: Sums, keep: float) -> None:
        form, totals, _, fit, tracker = self._state
        end_block(form, totals, Statistics(*sums), fit, tracker, keep)
        tracker.shares[:-1] = tracker.shares[-1]

    def posterior(self, rows: Floats) -> Singles:
        posterior = np.empty((len(rows), self.design.k), np.float32)
        Program(run, *self._state, _UNWEIGHTED, posterior).run(rows, learn=False)
        return posterior

    def sample(self, given: Floats, n: int, rng: np.random.Generator) -> Floats:
        form, _, _, fit, _ = self._state
        shares, free, mean, cov, dof = self._given(given)
        picks = rng.choice(len(shares), n, p=shares)
        noise = rng.standard_normal((n, len(free)))
        if dof:
            noise /= np.sqrt(rng.chisquare(dof, (n, 1)) / dof)
        z, rows = np.zeros((n, len(self.order))), np.tile(given, (n, 1))
        for c in np.unique(picks):
            mine = np.flatnonzero(picks == c)
            z[np.ix_(mine, free)] = mean[c] + noise[mine] @ np.linalg.cholesky(cov[c]).T
            for j in np.flatnonzero(np.isnan(given[len(self.order) :])):
                table = np.exp(fit.log_table[c, form.starts[j] : form.starts[j + 1]], dtype=float)
                codes = rng.choice(len(table), len(mine), p=table / table.sum())
                rows[mine, len(self.order) + j] = codes
        rows[:, self.order[free]] = self.warp.inverse(z)[:, free]
        return rows

    def cdf(self, given: Floats, field: int, values: Floats) -> Floats:
        shares, places, mean, scale, dof = self.conditional_mixtures(given[None], np.array([field]))
        t = (Warp(self.warp.tables[places]).forward(values[:, None]) - mean) / scale
        return np.asarray((stdtr(dof, t) if dof[0] else ndtr(t)) @ shares[0])

    def marginal(self, kept: Ints) -> Distribution:
        form, _, _, fit, tracker = self._state
        part = object.__new__(Mixture)  # it has parameters, and no statistics to derive them from
        places = np.argsort(self.order)[kept]
        part.design, part.order = self.design, np.arange(len(kept))
        part.warp = Warp(self.warp.tables[places])
        fit, mean = marginal_parameters(fit, tracker.mean, form.group, places)
        resolution = form.resolution[places]
        form = form._replace(
            warp=part.warp.tables, order=part.order, resolution=resolution, group=len(kept)
        )
        unused = Statistics.zeros(self.design.k, form)
        part._state = form, unused, unused, fit, tracker._replace(mean=mean)
        categorical = np.arange(self.space.numeric, self.space.width)
        return Marginal(self, part, np.concatenate([kept, categorical]))

    def sharpened(self, steps: Floats) -> Distribution:
        totals, removed = self._state[1], np.minimum(steps / self.space.resolution, 1) ** 2
        blur = totals.blur.copy()
        blur[:, : len(steps)] *= np.maximum(1 - removed[self.order], 1 / 16)
        return replace(self, totals=totals._replace(blur=blur))

    def conditionals(
        self, rows: Floats, fields: Ints, shares: Floats, min_share: float, out: Curves
    ) -> None:
        used = np.flatnonzero(shares)
        weights, places, mean, scale, dof = self.conditional_mixtures(rows[used], fields[used])
        weights[weights < np.minimum(min_share / shares[used], weights.max(axis=1))[:, None]] = 0
        weights *= (shares[used] / weights.sum(axis=1))[:, None]
        row, c = np.nonzero(weights)
        terms = weights[row, c], mean[row, c], scale[row, c], dof[row]
        out.add_students(used[row], *terms, self.warp.tables, places[row])

    def conditional_mixtures(
        self, rows: Floats, fields: Ints
    ) -> tuple[Floats, Ints, Floats, Floats, Floats]:
        """For each row, the distribution of a numeric field that it lacks, given what it holds.

        That is a mixture on the warped scale: weights [n, k], the field's place in the warp [n],
        means and scales [n, k], and degrees of freedom [n], which are 0 for a Gaussian.
        """
        form, _, _, fit, _ = self._state
        places = np.argsort(self.order)[fields]
        z = self.warp.forward(rows[:, self.order]).clip(-1e6, 1e6)
        mean, variance, distance = regress(fit, form.group, z, places)
        dof = np.zeros(len(rows))
        if form.dof:
            dof += form.dof + (~np.isnan(z)).sum(axis=1)
            variance *= (form.dof + distance) / dof[:, None]
        shares = self.posterior(rows).astype(np.float64)
        return shares / shares.sum(axis=1, keepdims=True), places, mean, np.sqrt(variance), dof

    def _given(self, given: Floats) -> tuple[Floats, Ints, Floats, Floats, float]:
        """The conditional mixture: weights, the free fields, means, scale matrices and dof."""
        form, _, _, fit, _ = self._state
        k, d = self.design.k, len(self.order)
        shares = self.posterior(given[None])[0].astype(np.float64)
        z = self.warp.forward(given[None, self.order])[0].clip(-1e6, 1e6)
        free = np.flatnonzero(np.isnan(z))
        whitener = np.zeros((k, d, d))
        for low in range(0, d, form.group):
            high = min(low + form.group, d)
            whitener[:, low:high, low:high] = fit.whitener[:, low:high, : high - low]
        y = whitener @ np.nan_to_num(z - fit.centre[:, :d])[:, :, None]
        basis, triangle = np.linalg.qr(whitener[:, :, free])
        root, along = np.linalg.inv(triangle), basis.mT @ y
        mean, cov = fit.centre[:, free] - (root @ along)[:, :, 0], root @ root.mT
        dof = form.dof and form.dof + d - len(free)
        if dof:
            cov *= (form.dof + ((y - basis @ along) ** 2).sum(axis=1, keepdims=True)) / dof
        return shares / shares.sum(), free, mean, cov, dof


def form_of(space: Space, design: Design, order: Ints, warp: Warp) -> Form:
    d = space.numeric
    group = min(design.group or d, d) or 1
    if sorted(order) != list(range(d)) or len(warp.tables) != d or design.k < 1:
        raise ValueError("a mixture does not fit its space")
    if group < 1 or (group < d and group != padded(group)):
        raise ValueError(f"covariance blocks of {group} fields are not a multiple of 8")
    starts = np.concatenate([[0], np.cumsum(space.sizes)]).astype(np.int64)
    numbers = float(design.dof), float(design.half_life), float(design.prior)
    arrays = aligned(warp.tables), order, space.resolution[order], starts, _peaks(design.dof, d)
    return Form(*arrays, group, *numbers)


def _peaks(dof: float, d: int) -> Floats:
    halves = np.arange(d + 1) / 2
    if not dof:
        return -halves * math.log(2 * math.pi)
    ratios = gammaln(dof / 2 + halves) - gammaln(dof / 2)
    return np.asarray(ratios - halves * math.log(dof * math.pi))
