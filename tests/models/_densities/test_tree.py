import itertools
from dataclasses import replace

import numpy as np
import pytest

from anydensity._data.table import Table
from anydensity._densities.base import Sample, Space
from anydensity._densities.catalog import initial_specs
from anydensity._densities.grid import GridForest
from anydensity._densities.tree import TreeSpec
from anydensity._model.learner import Learner
from anydensity._options import Options


def categorical(rows, size):
    space = Space(np.zeros(0), np.full(rows.shape[1], size))
    return Sample(space, np.ascontiguousarray(rows, float), np.zeros(len(rows)))


def fitted(rows, size=3, states=16, half_life=4096):
    return TreeSpec(states, half_life).fit(categorical(rows, size), np.random.default_rng(0), None)


def one_hot(n, seed, letters=4):
    """A chain of letters from four, each spread over three fields: more than pairs can hold."""
    rng = np.random.default_rng(seed)
    chain = rng.choice(4, (n, letters), p=[0.7, 0.1, 0.1, 0.1]).cumsum(axis=1) % 4
    chain = (chain + rng.integers(0, 4, (n, 1))) % 4
    truth = np.log(1 / 4) + (letters - 1) * (0.7 * np.log(0.7) + 0.3 * np.log(0.1))
    return 1.0 + (chain[:, :, None] == np.arange(3)).reshape(n, -1), truth


def test_scores_and_expected_counts_equal_numpys_sum_over_every_state():
    rng = np.random.default_rng(0)
    rows = (rng.integers(0, 2, (300, 4)).cumsum(axis=1) % 3).astype(float)
    rows[:, 3] = rng.integers(0, 3, 300)
    tree = replace(fitted(rows), parents=np.array([-1, 0, 0, -1]))
    transitions, emissions = (it.astype(float) for it in tree._fit.tables)
    rows, weights = np.where(rng.random((45, 4)) < 0.3, np.nan, rows[:45]), rng.random(45)
    pairs, cells, scores = np.zeros((4, 16, 16)), np.zeros((12, 16)), []
    for row, weight in zip(rows, weights, strict=True):
        seen = {j: 3 * j + int(code) for j, code in enumerate(row) if code == code}
        own = [emissions[seen[j]] if j in seen else np.ones(16) for j in range(4)]
        links = transitions[0, 0], transitions[1], transitions[2], transitions[3, 0]
        joint = np.einsum("a,ab,ac,d,a,b,c,d->abcd", *links, *own, optimize=True)
        scores.append(np.log(joint.sum()))
        joint *= weight / joint.sum()
        for j, kept in enumerate(["a", "ab", "ac", "d"]):
            pairs[j, slice(None) if len(kept) == 2 else 0] += np.einsum(f"abcd->{kept}", joint)
            if j in seen:
                cells[seen[j]] += np.einsum(f"abcd->{kept[-1]}", joint)
    sums, found = tree.e_step(rows, weights)
    assert found == pytest.approx(scores, abs=1e-5)
    assert sums[0] == pytest.approx(pairs, abs=1e-4)
    assert sums[1] == pytest.approx(cells, abs=1e-4)


@pytest.mark.parametrize("states", [16, 48])
def test_the_probabilities_of_all_records_add_up_to_one(states):
    tree = fitted(one_hot(2000, 0, letters=3)[0], states=states)
    every = np.array([*itertools.product([0.0, 1.0, 2.0], repeat=9)])
    assert np.exp(tree.logpdf(every)).sum() == pytest.approx(1, abs=1e-5)


def test_it_nears_the_truth_where_a_tree_of_pairs_cannot():
    (train, _), (test, truth) = one_hot(6000, 0), one_hot(5000, 1)
    sample, rng = categorical(train, 3), np.random.default_rng(0)
    trees = [TreeSpec(16, 4096).fit(sample, rng, None) for _ in range(8)]
    best = max(trees, key=lambda tree: tree.logpdf(train).sum())
    for _ in range(20):
        best.m_step(best.e_step(train, np.ones(len(train)))[0], keep=0.0)
    assert GridForest.fit(sample, 1e6).logpdf(test).mean() < truth - 0.75
    assert best.logpdf(test).mean() > truth - 0.1


def test_online_em_reaches_what_batch_em_does():
    (train, _), (test, _) = one_hot(20_000, 0), one_hot(5000, 1)
    online, batch = fitted(train[:300]), fitted(train[:300])
    before = online.logpdf(test).mean()
    online.update(train[300:])
    for _ in range(8):
        batch.m_step(batch.e_step(train, np.ones(len(train)))[0], keep=0.0)
    assert online.logpdf(test).mean() > max(batch.logpdf(test).mean() - 0.05, before + 0.15)


def test_a_field_with_hundreds_of_children_does_not_underflow():
    rows = np.random.default_rng(0).integers(1, 3, (300, 1)).repeat(250, axis=1)
    tree = replace(fitted(rows), parents=np.r_[-1, np.zeros(249, int)])
    contrary = np.array([[1.0, 2.0] * 125, [0.0] * 250])
    assert (tree.update(contrary.repeat(100, axis=0)) > -1e4).all()
    assert np.isfinite(tree.logpdf(rows.astype(float))).all()


def test_a_stream_keeps_trees_only_where_they_pay():
    def weight(rows):
        learner = Learner(Options())
        learner.update(Table.of(np.array([*"abc"])[rows.astype(int)]))
        pool = learner.ensemble.pool
        return [
            it
            for slot, it in zip(pool.slots, pool.stacker.fitted, strict=True)
            if slot.kind == "tree"
        ]

    assert sum(weight(one_hot(5000, 0, letters=8)[0])) > 0.8
    assert not weight(np.random.default_rng(0).integers(0, 3, (20_000, 6)))
    mostly_numbers = Space(np.ones(8), np.full(5, 4))
    assert "tree" not in {spec.kind for spec in initial_specs(mostly_numbers)}
