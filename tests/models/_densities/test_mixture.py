import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp
from sklearn.mixture import GaussianMixture

from anydensity._densities.base import Sample, Space
from anydensity._densities.mixture.fitting import fit_mixture
from anydensity._densities.mixture.member import Design


def clusters(n, d, seed=0, k=3):
    shape = np.random.default_rng(d)
    centres, mixing = 4 * shape.normal(size=(k, d)), shape.normal(size=(k, d, d)) + np.eye(d)
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, k, n)
    return centres[labels] + np.einsum("nij,nj->ni", mixing[labels], rng.normal(size=(n, d)))


def fitted(rows, iterations=20, **design):
    space = Space(np.full(rows.shape[1], 1e-6), np.zeros(0, np.int64))
    sample = Sample(space, rows, np.zeros(len(rows)))
    return fit_mixture(sample, Design(**design), np.random.default_rng(1), iterations)


@pytest.mark.parametrize(("d", "group"), [(1, 0), (5, 0), (11, 0), (19, 8)])
@pytest.mark.parametrize("dof", [0, 4])
def test_scores_equal_scipys_with_and_without_missing_fields(d, group, dof):
    model = fitted(clusters(3000, d), k=3, dof=dof, group=group)
    _, _, means, covs, _ = model._given(np.full(d, np.nan))
    weights = model.posterior(np.full((1, d), np.nan))[0]
    rows = clusters(40, d, seed=1)
    rows[20:, 1:][np.random.default_rng(2).random((20, d - 1)) < 0.4] = np.nan
    slopes = model.warp.forward(np.ones((1, d)))[0] - model.warp.forward(np.zeros((1, d)))[0]
    for z, found in zip(model.warp.forward(rows[:, model.order]), model.logpdf(rows), strict=True):
        seen = ~np.isnan(z)
        parts = [(m[seen], c[np.ix_(seen, seen)]) for m, c in zip(means, covs, strict=True)]
        laws = [
            stats.multivariate_t(*p, df=dof) if dof else stats.multivariate_normal(*p)
            for p in parts
        ]
        expected = logsumexp([law.logpdf(z[seen]) for law in laws], b=weights)
        assert found == pytest.approx(expected + np.log(slopes[seen]).sum(), abs=5e-3)


def test_batch_and_online_em_reach_scikit_learns_likelihood():
    train, test = clusters(30000, 4), clusters(5000, 4, seed=1)
    peer = GaussianMixture(3, random_state=0, n_init=3).fit(train).score(test)
    assert fitted(train, k=6).logpdf(test).mean() > peer - 0.02
    online = fitted(train[:256], iterations=2, k=6)
    online.update(train[256:])
    assert online.logpdf(test).mean() > peer - 0.03


def test_missing_values_do_not_bias_the_covariance():
    cov = np.array([[1, 0.9, 0.5], [0.9, 1, 0.4], [0.5, 0.4, 1]])
    rng = np.random.default_rng(0)
    rows = rng.multivariate_normal(np.zeros(3), cov, 20000)
    rows[rows[:, 0] > 0, 1] = np.nan
    rows[rng.random(20000) < 0.3, 2] = np.nan
    drawn = fitted(rows, iterations=40).sample(np.full(3, np.nan), 100000, rng)
    assert np.cov(drawn.T) == pytest.approx(cov, abs=0.04)


@pytest.mark.parametrize(("d", "group", "noise"), [(3, 0, 1), (8, 0, 0.01), (21, 8, 1), (30, 0, 1)])
def test_the_sums_of_records_with_gaps_equal_numpys(d, group, noise):
    rng = np.random.default_rng(d)
    rows = rng.normal(size=(500, 2)) @ rng.normal(size=(2, d)) + noise * rng.normal(size=(500, d))
    model = fitted(rows, group=group)
    _, _, [mean], [cov], _ = model._given(np.full(d, np.nan))
    rows[rng.random(rows.shape) < rng.random((500, 1))] = np.nan
    first, second = np.zeros(d), np.zeros((d, d))
    for z in model.warp.forward(rows[:, model.order]) - mean:
        seen = ~np.isnan(z)
        slopes = np.linalg.solve(cov[np.ix_(seen, seen)], cov[seen]).T
        filled = slopes @ z[seen]
        first, second = first + filled, second + np.outer(filled, filled) + cov - slopes @ cov[seen]
    sums, size = model.e_step(rows, np.ones(500))[0], group or d
    assert sums.first[0, :d] == pytest.approx(first, abs=0.01)
    for i, row in enumerate(sums.second[0]):
        assert row[: i % size + 1] == pytest.approx(second[i, i - i % size : i + 1], abs=0.02)


def test_summaries_add():
    rows = clusters(1000, 3)
    model, ones = fitted(rows, k=3), np.ones(1000)
    whole = model.e_step(rows, ones)[0]
    parts = [model.e_step(part, ones)[0] for part in (rows[:333], rows[333:])]
    for total, first, second in zip(whole, *parts, strict=True):
        assert first + second == pytest.approx(total)


def test_a_dead_component_is_reseeded_where_the_data_moved():
    rng = np.random.default_rng(0)
    model = fitted(rng.normal(size=(300, 2)), k=4, half_life=64)
    moved = rng.normal(size=(4000, 2)) + 40 + 20 * rng.integers(0, 2, (4000, 1))
    assert model.update(moved)[-500:].mean() > -np.log(2 * np.pi * np.e * 2) - 0.4
