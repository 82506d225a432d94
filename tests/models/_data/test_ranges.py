import numpy as np
import pytest

from anydensity._data.ranges import _resolution


def resolution(ordered):
    """The twin, for values that differ by more than rounding, or not at all."""
    values, counts = np.unique(ordered, return_counts=True)
    gaps = np.diff(values)
    nearest = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))
    step = np.median(nearest.repeat(counts - 1)) if counts.max() > 1 else gaps.min()
    if len(values) >= 64:
        spread = values[3 * len(gaps) // 4] - values[len(gaps) // 4]
        step = min(step, max(min(4 * (1 - len(values) / len(ordered)), 1) * spread / 32, min(gaps)))
    return step


@pytest.mark.parametrize("digits", [0, 1, 2, 6])
def test_the_resolution_equals_its_numpy_twins(digits):
    rng = np.random.default_rng(digits)
    for size in 8, 30, 63, 64, 65, 200, 3000:
        values = (10 * rng.lognormal(size=size)).round(digits)
        for ordered in np.sort(values), np.sort(np.r_[values, np.full(size // 3, -50.0)]):
            assert _resolution(ordered) == pytest.approx(resolution(ordered), rel=1e-12)
