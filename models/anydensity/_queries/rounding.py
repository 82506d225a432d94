"""From a continuous density's draws and quantiles to values that their fields can take.

No member is sharper than a field's resolution, so about a tenth of the mass of a value that repeats
lies nearer to its neighbour. Plain rounding would turn a flag that is set in 1% of records into one
that is set in 11%. So such fields are read from a `sharpened` density, and the cuts between their
values are placed where the pool gives each value its share of the data.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from anydensity._data.schema import Field
from anydensity._data.support import Support
from anydensity._densities.density import Density
from anydensity._jit.arrays import Floats
from anydensity._queries.conditional import Conditionals, focused, spread

# The shares are of all time and all keys, so they may move a cut only so far.
_MARGIN = 0.25  # of the gap between two levels, which each keeps
_NEGLIGIBLE = 0.02  # of a field's scale; a smaller fraction may count as a zero
_RADII = 64  # that are tried around zero
_STRENGTHS = np.array([1, 0.85, 0.7, 0.5, 0])  # of the sharpening
_CLOSE = 0.002  # an error in a share that needs no further try
_STALE = 0.1  # and one which shows that the shares are no longer those of the density


class _Fit(NamedTuple):
    step: float  # for `sharpened`
    cuts: Floats  # between a field's levels, or else on either side of its zeros
    error: float  # the largest in a share


class Rounding:
    """For one query. `density` is that of any key and time."""

    def __init__(self, entries: list[Field], density: Density) -> None:
        self.entries, pool = entries, len(density.members) - density.own
        weights = density.weights[:pool] / density.weights[:pool].sum()
        self._pool = replace(density, members=density.members[:pool], weights=weights, own=0)
        self._fits: dict[int, _Fit | None] = {}

    def sharpened(self, density: Density, columns: Iterable[int]) -> Density:
        """The density to read these numeric `columns` from. None of them may be given."""
        return _sharpened(density, {j: fit.step for j in columns if (fit := self._fit(j))})

    def nearest(self, j: int, values: Floats) -> Floats:
        """For quantiles, whose order it keeps."""
        return self._support(j).nearest(self._cut(j, values), self.entries[j].floor)

    def drawn(self, j: int, values: Floats) -> Floats:
        return self._support(j).drawn(self._cut(j, values), self.entries[j].floor)

    def _support(self, j: int) -> Support:
        return self.entries[j].support or Support()

    def _cut(self, j: int, values: Floats) -> Floats:
        if (fit := self._fit(j)) is None:
            return values
        levels, places = self._support(j).levels()[0], fit.cuts.searchsorted(values)
        if not len(levels):
            return np.where(places == 1, 0.0, values)
        return np.where((levels[0] < values) & (values < levels[-1]), levels[places], values)

    def _fit(self, j: int) -> _Fit | None:
        if j not in self._fits:
            support = self._support(j)
            repeats = support.has_zeros or len(support.levels()[0]) > 1
            self._fits[j] = self._search(j) if repeats else None
        return self._fits[j]

    def _search(self, j: int) -> _Fit:
        """The sharpest that gives the data's shares. A member may rely on blur for rare values."""
        support, blank = self._support(j), np.full((1, self._pool.space.width), np.nan)
        density, fits = focused(self._pool, blank, [j]), list[_Fit]()
        (levels, shares), scale = support.levels(), float(spread(self._pool)[1][j])
        for step in (_STRENGTHS * density.space.resolution[j]).tolist():
            marginal = Conditionals(_sharpened(density, {j: step}), blank, np.array([j]))
            if len(levels):
                fits.append(_Fit(step, *_level_cuts(marginal, levels, shares)))
            else:
                fits.append(
                    _Fit(step, *_zero_cuts(marginal, support, self.entries[j].floor, scale))
                )
            if fits[-1].error < _CLOSE:
                break
        best = min(fits, key=lambda it: it.error)
        if len(levels) and best.error > _STALE:
            return fits[0]._replace(cuts=(levels[:-1] + levels[1:]) / 2)
        return best


def _sharpened(density: Density, by_field: dict[int, float]) -> Density:
    """The pool's members by these steps, and a key's own by the whole resolution."""
    if not by_field:
        return density
    (steps, whole), columns = np.zeros((2, density.space.numeric)), [*by_field]
    steps[columns], whole[columns] = [*by_field.values()], density.space.resolution[columns]
    pool, members = len(density.members) - density.own, enumerate(density.members)
    sharp = tuple(it.sharpened(steps if at < pool else whole) for at, it in members)
    return replace(density, members=sharp)


def _level_cuts(marginal: Conditionals, levels: Floats, shares: Floats) -> tuple[Floats, float]:
    """One between each two of the rising `levels`, and the error that is left."""
    margins, wanted = _MARGIN * np.diff(levels), shares.cumsum()[:-1]
    cuts = marginal.quantiles(wanted.tolist())[0].clip(levels[:-1] + margins, levels[1:] - margins)
    return cuts, float(np.abs(marginal.cdf(cuts[None])[0] - wanted).max())


def _zero_cuts(
    marginal: Conditionals, support: Support, floor: float, scale: float
) -> tuple[Floats, float]:
    """The two between which a value is a zero, and the error that is left."""
    widest = max((1 - _MARGIN) * support.least, 0 if support.whole else _NEGLIGIBLE * scale)
    radii = np.geomspace(max(support.least / 2, 1e-300), max(widest, 1e-300), _RADII)
    lows = -radii if floor < 0 else np.full(_RADII, -1e300)
    below = marginal.cdf(np.concatenate([lows, radii])[None]).reshape(2, -1)
    errors = np.abs(below[1] - below[0] - support.zero_share)
    return radii[errors.argmin()] * np.array([-1, 1]), float(errors.min())
