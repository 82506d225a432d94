import math

import numpy as np
import pytest
from scipy.special import ndtri

from anydensity._densities.warp import MAX_KNOTS, Warp, moments


def normal_scores(values, step, knots):
    """The twin of a warp's knots, and their normal scores."""
    ordered = np.sort(values[~np.isnan(values)])
    n = len(ordered)
    count = max(3, min(knots, int(math.sqrt(n) / 1.5)))
    picks = ordered[
        (np.sin(np.arange(1, count + 1) * np.pi / 2 / (count + 1)) ** 2 * n).astype(int)
    ]
    tied = (ordered == picks[:, None]).sum(axis=1) * 2 * count > n
    first, *edges = np.sort(np.r_[picks + step / 2, picks[tied] - step / 2])
    x = [first]
    for edge in edges:
        x += [edge] if edge - x[-1] > 0.9 * step else []
    x = np.array(x)[np.linspace(0, len(x) - 1, min(len(x), MAX_KNOTS)).round().astype(int)]
    below = np.searchsorted(ordered, x) + 0.5 * np.arange(1, len(x) + 1)
    return x, ndtri(below / (n + 0.5 * (len(x) + 1)))


def columns(n):
    """Smooth, whole, zero-heavy and constant, with gaps."""
    rng = np.random.default_rng(n)
    zero_heavy = rng.lognormal(size=n) * (rng.random(n) < 0.3)
    values = np.c_[rng.normal(size=n), rng.integers(0, 45, n), zero_heavy, np.full(n, 7.0)]
    return np.where(rng.random(values.shape) < 0.1, np.nan, values), np.array([1e-6, 0.1, 1e-3, 1])


@pytest.mark.parametrize("n", [30, 501, 9001])
@pytest.mark.parametrize("knots", [7, MAX_KNOTS])
def test_knots_map_to_the_normal_scores_that_numpy_gives(n, knots):
    values, steps = columns(n)
    warp = Warp.fit(values, steps, knots)
    for j, step in enumerate(steps):
        x, z = normal_scores(values[:, j], step, knots)
        points = np.tile(np.r_[x, (x[1:] + x[:-1]) / 2][:, None], len(steps))
        assert warp.forward(points)[:, j] == pytest.approx(np.r_[z, (z[1:] + z[:-1]) / 2], abs=1e-7)


def test_moments_equal_numpys_and_do_not_overflow():
    values, steps = columns(200)
    expected = np.nanmean(values, axis=0), np.maximum(np.nanstd(values, axis=0), steps)
    for unit in 1, 1e290:
        assert np.array(moments(values * unit, steps * unit)) / unit == pytest.approx(
            np.array(expected)
        )
    assert np.array(moments(values[:5] * np.nan, steps)).tolist() == [[0] * 4, steps.tolist()]
