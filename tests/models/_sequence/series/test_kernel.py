"""The series' kernels against their twins, one record at a time from the same state."""

import numpy as np
import pytest
from scipy.special import logsumexp

from anydensity._data.times import DAY, WEEK
from anydensity._sequence.series import kernel, labels
from anydensity._sequence.series.experts import PEAK
from anydensity._sequence.series.kernel import Expected, Fields, Records, Work
from anydensity._sequence.series.state import CODES, KEY, MEMBERS, Shape
from tests import series as twin

RESOLUTION, FIRST = 1e-3, np.zeros(1, np.int64)


def setting(numeric, sizes=()):
    shape = Shape(numeric, sum(sizes) + CODES * len(sizes))
    prior = np.zeros(numeric), np.ones(numeric)
    resolution = np.full(numeric, RESOLUTION), np.zeros(numeric, bool)
    fields = Fields(*resolution, *prior, np.array(sizes, np.int64), False, True)
    return shape.views(np.zeros((2, shape.size))), fields


def learn(states, fields, row, time, season=0.0, factor=1.0):
    d, times = len(fields.resolution), np.array([time])
    out, seasons = Expected.empty(1, d), np.full((1, d, 2), [season, factor], np.float32)
    records = Records(np.array([row]), times, seasons, np.ones(1, bool), FIRST)
    kernel.estimate(
        states, fields, records, np.arange(len(records.slots)), True, out, Work.empty(d)
    )
    return out


def stream(kind, rng, n=1700):
    """Half-hourly times with gaps, and values with outliers and a lasting jump."""
    times = 1800.0 * np.cumsum(rng.choice([1, 3, 100], n, p=[0.988, 0.01, 0.002])) + 7
    noise = rng.normal(size=n)
    values = {
        "daily": 50 + 10 * np.sin(2 * np.pi * times / DAY) + 5 * (times % WEEK > 5 * DAY) + noise,
        "cycle": 8 * np.sin(2 * np.pi * times / 1800 / 11) * (np.arange(n) < 600) + noise,
        "bursts": np.exp(2 * noise) * (rng.random(n) < 0.3),
        "walk": np.cumsum(noise + 0.1),
    }[kind]
    return times, values + 500 * (rng.random(n) < 0.003) + 2000 * (np.arange(n) > 1600)


@pytest.mark.parametrize("kind", ["daily", "cycle", "bursts", "walk"])
def test_a_series_expects_and_learns_as_its_twin(kind):
    (states, fields), periods = setting(1), set()
    times, values = stream(kind, np.random.default_rng(0))
    learn(states, fields, values[:1], times[0])
    for time, value in zip(times[1:], values[1:], strict=True):
        series, pace = states.series[0, 0], states.keys[0]["clock"][0]
        other, gap = twin.unpacked(series), (time - states.keys[0]["time"]) / pace if pace else 1
        calendar = round(9 * np.sin(2 * np.pi * time / DAY)), 1 + (time % WEEK > 5 * DAY)
        calendar = calendar if kind == "daily" else (0, 1)
        views, height = twin.step(other, *calendar, value, time, pace, gap, PEAK * RESOLUTION)
        found = learn(states, fields, [value], time, *calendar)
        assert np.allclose(found.views[0, 0], views, 1e-5, 1e-4)
        assert found.log_numbers[0] == pytest.approx(np.log(height), abs=1e-3)
        for name, part in vars(other).items():
            assert np.allclose(series[name], part, 1e-3, 2e-3), name
        periods.add(float(series["period"]))
    assert kind != "cycle" or 11 * 1800 in periods


def test_labels_are_as_likely_as_their_formula_says():
    (states, fields), rng = setting(0, [3]), np.random.default_rng(0)
    counts, repeat, last = np.zeros(3), 0.0, -1
    for n, code in enumerate(rng.integers(0, 3, 100).repeat(3)):
        again = repeat * (np.arange(3) == last)
        chances = again + (1 - repeat) * (counts + 0.5 / 3) / (n + 0.5)
        assert labels.probabilities(states.labels[0, : CODES + 3]) == pytest.approx(chances, 1e-4)
        found = learn(states, fields, [float(code)], 60.0 * n)
        assert found.log_labels[0] == pytest.approx(np.log(chances[code]), abs=1e-4)
        share = np.clip(again[code] / chances[code], 1e-3, 1 - 1e-3)
        repeat, last = repeat + (share - repeat) / min(n + 2, 128) if n else 0.25, code
        counts[code] += 1
    assert repeat == pytest.approx(2 / 3, abs=0.1)


def test_each_key_stacks_its_members_by_online_em():
    rng = np.random.default_rng(0)
    table, slots = rng.normal(-800, 3, (MEMBERS, 200)), rng.integers(0, 2, 200)
    table[2:, :50] = np.nan
    weights, counts, expected = np.full((2, MEMBERS - 1), 0.02), np.zeros(2), []
    for logs, slot in zip(table.T, slots, strict=True):
        present, own = ~np.isnan(logs), weights[slot]
        parts = np.log(np.r_[1 - own @ present[1:], own]) + logs
        expected.append(logsumexp(parts[present]))
        shares = np.exp(parts - expected[-1])[1:] * 0.999 + 2e-4
        own += np.nan_to_num(shares - own) / min(counts[slot] + 3, 16)
        counts[slot] += 1
    assert kernel.stack(np.zeros(2, KEY), slots, table, np.ones(200, bool)) == pytest.approx(
        expected
    )
