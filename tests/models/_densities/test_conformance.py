"""What every pool member must satisfy."""

import numpy as np
import pytest
from scipy import integrate, stats

from anydensity._densities.base import Sample, Space
from anydensity._densities.broad import Broad
from anydensity._densities.grid import GridForest
from anydensity._densities.kernel_density import KernelDensity
from anydensity._densities.mixture.fitting import fit_mixture
from anydensity._densities.mixture.member import Design
from anydensity._densities.tree import TreeSpec
from anydensity._state import clone
from anydensity._storage.tree import flatten

SPACE = Space(np.array([1e-3, 1e-3]), np.array([4]))
NOTHING = np.full(3, np.nan)


def mixture(**design):
    return lambda sample: fit_mixture(sample, Design(**design), np.random.default_rng(0), 5)


MEMBERS = {
    "baseline": mixture(),
    "gaussian": mixture(k=5, half_life=256),
    "student": mixture(k=3, half_life=64, dof=4),
    "warped gaussian": mixture(k=20, knots=47),
    "warped student": mixture(k=4, half_life=1024, dof=6, knots=7),
    "kernels": lambda sample: KernelDensity.fit(sample, 0.5, 700),
    "grid": lambda sample: GridForest.fit(sample, 1024),
    "tree": lambda sample: TreeSpec(32, 1024).fit(sample, np.random.default_rng(0), None),
    "broad": Broad.fit,
}


def draw(n, seed):
    rng = np.random.default_rng(seed)
    code = rng.integers(1, 4, n)
    x = rng.normal(2 * code, 0.7)
    rows = np.column_stack([x, x / 2 + rng.gamma(3, 0.5, n), code])
    rows[rng.random(rows.shape) < 0.05] = np.nan
    return rows


@pytest.fixture(scope="module", params=MEMBERS)
def member(request):
    member = MEMBERS[request.param](Sample(SPACE, draw(600, 0), np.arange(600.0)[::-1]))
    member.update(draw(501, 1))
    return member


def mesh(n):
    """Points that cover the reals, dense where the data are, and their quadrature weights."""
    edges = 4 + 2 * np.sinh(np.linspace(-9, 9, n + 1))
    return (edges[1:] + edges[:-1]) / 2, np.diff(edges)


def along(row, field, values):
    rows = np.tile(row, (len(values), 1))
    rows[:, field] = values
    return rows


def state(member):
    arrays = []
    return flatten(member, arrays), [array.tobytes() for array in arrays]


def test_integrates_to_one(member):
    x, dx = mesh(500)
    rows = np.stack(np.meshgrid(x, x, np.arange(4.0), indexing="ij"), axis=-1).reshape(-1, 3)
    density = np.exp(member.logpdf(rows)).reshape(500, 500, 4).sum(axis=2)
    assert dx @ density @ dx == pytest.approx(1, abs=0.015)
    assert member.logpdf(NOTHING[None])[0] == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize("row", [[4.1, 3.2, 2], [2.5, np.nan, 1], [5.5, 4.4, np.nan]])
def test_a_missing_field_is_integrated_out(member, row):
    x, dx = mesh(40000)
    for field, values, widths in ((0, x, dx), (1, x, dx), (2, np.arange(4.0), np.ones(4))):
        whole = np.exp(member.logpdf(along(row, field, values))) @ widths
        assert member.logpdf(along(row, field, [np.nan]))[0] == pytest.approx(
            np.log(whole), abs=3e-3
        )


@pytest.mark.parametrize("given", [NOTHING, [4.1, np.nan, np.nan], [2.2, np.nan, 1]])
def test_cdf_and_samples_agree_with_the_density(member, given):
    given, x = np.array(given), mesh(40000)[0]
    density = np.exp(member.logpdf(along(given, 1, x)) - member.logpdf(given[None]))
    expected = integrate.cumulative_trapezoid(density, x, initial=0)
    assert member.cdf(given, 1, x[::200]) == pytest.approx(expected[::200], abs=5e-3)
    rows = member.sample(given, 40000, np.random.default_rng(2))
    assert stats.kstest(rows[:, 1], lambda t: np.interp(t, x, expected)).pvalue > 1e-3
    known = ~np.isnan(given)
    assert (rows[:, known] == given[known]).all()
    if not known[2]:
        shares = np.exp(member.logpdf(along(given, 2, np.arange(4))) - member.logpdf(given[None]))
        found = np.bincount(rows[:, 2].astype(int), minlength=4) / 40000
        assert found == pytest.approx(shares, abs=0.01)


def test_sharpening_a_field_leaves_the_member_and_the_other_fields_as_they_are(member):
    rows = draw(50, 5)
    before, sharp = member.logpdf(rows), member.sharpened(np.array([0, 1e-3]))
    assert np.array_equal(member.logpdf(rows), before)
    rows[:, 1] = np.nan
    assert sharp.logpdf(rows) == pytest.approx(member.logpdf(rows), abs=1e-3)


def test_a_record_is_scored_before_it_is_learned(member):
    member = clone(member)
    for row in draw(70, 3):
        assert member.logpdf(row[None]) == pytest.approx(member.update(row[None]), abs=1e-9)


def test_cuts_and_round_trips_change_nothing(member):
    rows, whole, cut = draw(1500, 4), clone(member), clone(member)
    expected, found = whole.update(rows), []
    for part in np.split(rows, [1, 2, 19, 19, 300, 777, 1499]):
        cut.logpdf(rows[:5])
        found.append(cut.update(part))
        cut = clone(cut)
    assert np.array_equal(np.concatenate(found), expected)
    assert state(cut) == state(whole)


def test_values_out_of_range_give_no_nan_and_do_no_harm(member):
    member, rows = clone(member), draw(300, 5)
    before = np.median(member.logpdf(rows))
    extreme = np.array([[1e300, 3, 1], [4, -1e300, 2], [1e300, np.nan, 0]])
    assert not np.isnan(member.logpdf(extreme)).any()
    assert not np.isnan(member.update(np.vstack([extreme, rows]))).any()
    assert np.median(member.logpdf(rows)) > before - 1


@pytest.mark.parametrize("name", MEMBERS)
def test_no_member_is_sharper_than_the_resolution(name):
    rows = np.tile([7.0, 1e9], (600, 1))
    space = Space(np.array([0.5, 2.0]), np.zeros(0, np.int64))
    member = MEMBERS[name](Sample(space, rows, np.zeros(600)))
    scores = member.update(np.tile(rows, (4, 1)))
    assert np.isfinite(scores).all()
    assert scores.max() <= 0.05  # the resolutions multiply to 1
