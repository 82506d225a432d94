import numpy as np
import pytest

from anydensity._data.table import Table
from anydensity._ensemble import strategy
from anydensity._model.learner import Learner
from anydensity._options import Options
from benchmarks.drift import CHANGES, regime, trial


@pytest.mark.parametrize("change", CHANGES)
def test_it_recovers_from_a_change_and_remembers_the_old_regime(change):
    behind, learned, relearned = trial(CHANGES[change], seed=7, before=5000, after=1500)
    assert behind < 0.5
    assert relearned < learned


def test_a_stationary_stream_reports_no_drift():
    learner = Learner(Options())
    learner.update(Table.of(regime(np.random.default_rng(0))(8000)))
    before = learner.ensemble.drift.count
    learner.update(Table.of(regime(np.random.default_rng(0))(30_000)))
    assert learner.ensemble.drift.count == before


def test_the_pool_keeps_to_its_memory_cap(monkeypatch):
    rows = regime(np.random.default_rng(0))(4096)

    def peak_bytes():
        learner, sizes = Learner(Options()), []
        for part in np.split(rows, 16):
            learner.update(Table.of(part))
            sizes.append(sum(slot.size for slot in learner.ensemble.pool.slots))
        return max(sizes)

    cap = peak_bytes() // 2
    monkeypatch.setattr(strategy, "MAX_BYTES", cap)
    assert cap / 2 < peak_bytes() <= cap


def test_256_fields_are_learned_with_their_structure():
    rng = np.random.default_rng(0)
    rows = np.repeat(rng.normal(size=(1200, 64)), 4, axis=1) + 0.1 * rng.normal(size=(1200, 256))
    truth = -64 * (2 * np.log(2 * np.pi * np.e) + 0.5 * np.log(4.01) + 3 * np.log(0.1))
    scores = Learner(Options()).update(Table.of(rows[:, rng.permutation(256)]))
    assert truth - 25 < scores.log_density[-200:].mean() < truth + 3  # independent fields: -400


def test_a_member_that_has_long_paid_outlasts_one_poor_review():
    def survives(lasted):
        learner = Learner(Options())
        learner.update(Table.of(regime(np.random.default_rng(0))(3000)))
        pool, strategy = learner.ensemble.pool, learner.ensemble.strategy
        idle = pool.slots[3]
        idle.age, idle.past_gain, pool.stacker.table[3] = 10**6, 5.0, 0.0
        pool.stacker.fitted[3] = 1e-4
        strategy.review(pool, 4096, lasted)
        return any(slot is idle for slot in pool.slots)

    assert survives(10**6)
    assert not survives(4096)


def test_a_pool_gets_less_of_its_budget_for_gaps_and_beside_series_that_do_better():
    rng, times = np.random.default_rng(0), 1.7e9 + 60.0 * np.arange(4200)
    skewed = rng.normal(size=(4200, 1)) ** 2 + 0.1 * rng.normal(size=(4200, 3))
    walks = rng.normal(size=(4200, 3)).cumsum(axis=0) * [1, 10, 100]

    def share(rows, **options):
        learner, time = Learner(Options.of(options)), {"t": times} if options else {}
        learner.update(Table(len(rows), dict(Table.of(rows).columns) | time))
        return learner.ensemble.strategy.share

    assert share(skewed) == 1
    assert share(np.where(rng.random(skewed.shape) < 0.2, np.nan, skewed)) < 0.5
    assert share(walks, time="t") < 0.25 < 0.75 < share(skewed, time="t")
