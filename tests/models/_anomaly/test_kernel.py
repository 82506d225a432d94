"""The kernel's short cuts, each against the plain way."""

import numba
import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_t

from anydensity._anomaly import arguments
from anydensity._anomaly.calibration import BINS, bin_of
from anydensity._anomaly.detector import Detector, DetectorConfig
from anydensity._anomaly.mode import Mode
from anydensity._data.context import Context
from anydensity._data.schema import Field, Schema
from anydensity._data.table import Table
from anydensity._densities.base import Space
from anydensity._densities.broad import Broad
from anydensity._jit.logs import log
from anydensity._model.learner import Learner
from anydensity._options import Options
from anydensity._sequence import cache, member
from anydensity._sequence import layout as at

compiled_log, compiled_bin = numba.njit(lambda x: log(x)), numba.njit(lambda x: bin_of(x))


def test_the_logarithm_equals_numpys(rng):
    values = np.r_[np.exp(rng.uniform(-700, 700, 5000)), rng.uniform(0.5, 2, 5000), np.inf, np.nan]
    np.testing.assert_allclose([*map(compiled_log, values)], np.log(values), rtol=1e-15, atol=1e-13)
    assert compiled_log(1.0) == 0


def test_bins_are_even_in_asinh(rng):
    places = np.r_[rng.uniform(-5, 9, 50_000), 0, -700, 700, -np.inf, np.inf]
    expected = np.floor((places + 3) / 10 * BINS).clip(0, BINS - 1)
    np.testing.assert_array_equal([*map(compiled_bin, 2 * np.sinh(places))], expected)
    assert 0 <= compiled_bin(np.nan) < BINS


def stream(rng, d, keys, n=600):
    """A setting, and rows with gaps, spikes and a lasting shift."""
    schema = Schema([Field(f"x{j:03}") for j in range(d)])
    broad = Broad(Space(np.full(d, 1e-3), np.zeros(0, np.int64)), np.zeros(d), np.ones(d))
    options = Options(key=("k",) if keys else (), alert_rate=0.1, max_keys=40)
    rows = rng.normal(size=(n, d)) @ rng.normal(size=(d, d))
    rows[rng.random(n) < 0.05] *= 10
    rows[-n // 4 :] += 100
    rows[:, 1:][(rng.random((n, d - 1)) < 0.3) & (rng.random((n, 1)) < 0.5)] = np.nan
    names = [f"k{key}" for key in rng.integers(0, keys, n)] if keys else None
    return DetectorConfig.of(schema, broad, options), rows, names


def run(detector, config, rows, names, mode=Mode.LEARN, global_log_density=-50.0):
    context, in_range = Context(names, np.full(len(rows), np.nan)), np.ones(len(rows), bool)
    return detector.run(
        config, rows, np.full(len(rows), global_log_density), in_range, context, mode
    )


@pytest.mark.parametrize("d", [2, 8, 11, 35])
def test_a_keys_density_equals_scipys_whatever_is_missing(rng, d):
    config, rows, names = stream(rng, d, keys=1)
    run(detector := Detector(), config, rows[:400], names[:400])
    state = np.frombuffer(detector.keys.blocks["k0"])
    students = member.unpack(state, config.shape.layout, config.setting.prior, np.zeros(d), 3)
    scored = run(detector, config, rows[400:440], names[400:440], Mode.SCORE, -1e9).scores[0]
    for row, found in zip(rows[400:440], scored, strict=True):
        seen = np.flatnonzero(~np.isnan(row))
        shapes = [(it.scatter * np.outer(it.unit, it.unit))[seen][:, seen] for it in students]
        densities = [
            multivariate_t(it.mean[seen], shape, df=4).pdf(row[seen])
            for it, shape in zip(students, shapes, strict=True)
        ]
        assert found == pytest.approx(np.log(state[at.OWN] * state[at.SHARES :][:3] @ densities))


@pytest.mark.parametrize(("d", "keys"), [(3, 0), (11, 0), (50, 0), (19, 2), (3, 50)])
def test_a_record_at_a_time_on_stale_scratch_and_a_small_cache_is_the_same(
    rng, monkeypatch, d, keys
):
    config, rows, names = stream(rng, d, keys, n=3000 if keys > 2 else 600)
    whole = run(detector := Detector(), config, rows, names)
    alerts, size = whole.noted[0], len(arguments.new_work(config.shape.layout))
    assert alerts > 16  # more than there is room for at first
    stale = rng.choice([np.nan, np.inf, 1e300, -1.0], size)
    monkeypatch.setattr(arguments, "new_work", lambda layout: stale.copy())
    monkeypatch.setattr(cache, "_MAX_CELLS", 30 * config.shape.size)
    monkeypatch.setattr(cache, "_CACHED", 0)
    for step in 1, 250:
        cut, places = Detector(), [slice(i, i + step) for i in range(0, len(rows), step)]
        parts = [run(cut, config, rows[some], names and names[some]) for some in places]
        befores = [it.members[: it.noted[0]] for it in parts]
        np.testing.assert_array_equal(np.hstack([it.scores for it in parts]), whole.scores)
        np.testing.assert_array_equal(np.hstack([it.anomaly for it in parts]), whole.anomaly)
        told = np.hstack([it.notices[: it.noted[0]][["incident", "event"]] for it in parts])
        assert told.tolist() == whole.notices[:alerts][["incident", "event"]].tolist()
        assert np.vstack(befores).tobytes() == whole.members[:alerts].tobytes()
        assert [*cut.keys.blocks.items()] == [*detector.keys.blocks.items()]
        assert cut.keys.overflow == detector.keys.overflow


def test_the_settled_member_is_the_pools_as_it_was(rng):
    learner, rows = Learner(Options()), rng.normal(size=(3000, 2))
    learner.update(Table.of(pd.DataFrame(rows)))
    pool, learner.detector.settled = learner.ensemble.pool, None
    learner.detector.review(pool, learner.options)
    best = pool.slots[pool.stacker.fitted.argmax()].member
    before = best.logpdf(rows[:50])
    best.update(rows + 3)
    assert not np.allclose(best.logpdf(rows[:50]), before)
    np.testing.assert_array_equal(learner.detector.settled.logpdf(rows[:50]), before)
