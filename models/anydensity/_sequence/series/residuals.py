"""How the fields' residuals move together: Student-t mixtures that all keys share.

    p(x | past) = mixture((x − centre) / scale) / Πⱼ scaleⱼ

Two mixtures take the autoregression for the centre, one quick to adapt and one detailed. The third
takes the last value, which suits fields that hold and then jump together. Centre and scale depend
on the past alone, so each is a normalised density, and a missing field integrates out exactly.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from itertools import zip_longest

import numpy as np

from anydensity._densities.base import Sample, Space
from anydensity._densities.mixture.fitting import fit_mixture
from anydensity._densities.mixture.member import Design, Mixture
from anydensity._ensemble.reservoir import Reservoir
from anydensity._jit.arrays import Floats
from anydensity._jit.threads import threads_for, together
from anydensity._sequence.series.views import PREVIOUS, RECENT
from anydensity._state import Stored

CENTRES = RECENT, PREVIOUS
DESIGNS = (
    (0, Design(k=2, half_life=256.0, dof=6.0)),  # each with its place in `CENTRES`
    (0, Design(k=8, half_life=4096.0, dof=6.0)),
    (1, Design(k=8, half_life=4096.0, dof=6.0)),
)
_FIRST_FIT, _LONGEST_WAIT = 128, 2**16  # rows; they are fitted again each time the rows double
_FIT_ROWS, _ROWS_A_COMPONENT, _ITERATIONS = 1024, 48, 5
_MAX_CELLS = 2**18  # of the sample
_WIDEST, _BLOCK = 24, 16  # more fields than the first get covariances in blocks of the second


@dataclass
class Residuals(Stored):
    """`sample` holds recent rows of both residuals and their scales, d of each."""

    sample: Reservoir
    min_scales: Floats  # [d] under these, a mixture would be sharper than the resolution
    mixtures: list[Mixture] = field(default_factory=list)
    fitted: int = 0  # the sample's count at the last fit

    def __post_init__(self) -> None:
        d = len(self.min_scales)
        if self.sample.rows.shape[1] != 3 * d or any(it.space.width != d for it in self.mixtures):
            raise ValueError("the residuals' mixtures do not fit their fields")

    @classmethod
    def empty(cls, d: int) -> "Residuals":
        rows = min(2 * _FIT_ROWS, _MAX_CELLS // max(3 * d, 1))
        return cls(Reservoir(np.zeros((rows, 3 * d)), np.full(rows, -1)), np.zeros(d))

    def run(self, values: Floats, views: Floats, scales: Floats, learn: bool) -> Floats:
        """Each mixture's log density [3, n] of `values` [n, d]; NaN before the first fit."""
        out = np.full((len(DESIGNS), len(values)), np.nan)
        residuals = [values - views[:, :, 0, view] for view in CENTRES]
        if learn and values.size:
            early = min(
                max(self.until_fit - _FIT_ROWS, 0), len(values)
            )  # the fit will not see them
            self.sample.count += early
            if early < len(values):
                self.sample.add(np.hstack([*residuals, scales])[early:])
        if self.mixtures and values.size:
            scales = np.maximum(scales, self.min_scales)
            with np.errstate(over="ignore"):
                scaled = [it / scales for it in residuals]
            log_volume = np.einsum("ij,ij->i", np.log(scales), values == values)
            pairs = zip(DESIGNS, self.mixtures, strict=True)
            tasks = [partial(it.program.run, scaled[centre], learn) for (centre, _), it in pairs]
            work = len(values) * sum(it.work for it in self.mixtures)
            np.subtract(together(tasks, threads_for(work)), log_volume, out=out)
        return out

    @property
    def until_fit(self) -> int:
        """How many more rows are learned before `fit` is due."""
        return max(_FIRST_FIT, self.fitted + min(self.fitted, _LONGEST_WAIT)) - self.sample.count

    def fit(self, resolution: Floats, seed: int) -> None:
        count, d = self.sample.count, len(resolution)
        recent = self.sample.sample(Space(np.ones(3 * d), np.empty(0, np.int64)), _FIT_ROWS)
        *residuals, scales = np.split(recent.rows, 3, axis=1)
        space = Space(np.median(resolution / scales, axis=0).clip(1e-6, 4), recent.space.sizes)
        self.fitted, self.min_scales = count, resolution / space.resolution
        scales, rng = np.maximum(scales, self.min_scales), np.random.default_rng([seed, count])
        parents, self.mixtures = self.mixtures, []
        for (centre, design), parent in zip_longest(DESIGNS, parents):
            with np.errstate(over="ignore"):
                rows = np.ascontiguousarray((residuals[centre] / scales).clip(-1e3, 1e3))
            k = min(design.k, max(len(rows) // _ROWS_A_COMPONENT, 1))
            design = replace(design, k=k, group=_BLOCK if d > _WIDEST else 0)
            sample = Sample(space, rows, recent.ages)
            self.mixtures.append(fit_mixture(sample, design, rng, _ITERATIONS, parent))
