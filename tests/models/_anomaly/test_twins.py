"""Each stage's kernels against their NumPy twin."""

from types import SimpleNamespace

import numba
import numpy as np
import pytest

from anydensity._anomaly import decision, drift, peaks, references, scoring, views
from anydensity._anomaly.decision import BECAME_NORMAL, OPENED, Limits
from anydensity._anomaly.state import FIELD, KEY, PEAKS
from anydensity._anomaly.views import READING
from anydensity._data.times import DAY, WEEK
from anydensity._sequence import profiles
from anydensity._sequence.profiles import CALENDAR
from tests import detector as twin
from tests.series import unpacked

MEMORY, FLOOR = 600.0, 1e-4


def assert_alike(record, other, tolerance=1e-9):
    for name, part in vars(other).items():
        np.testing.assert_allclose(record[name], part, tolerance, tolerance, err_msg=name)


def fill(record, names, values):
    for name, value in zip(names.split(), values, strict=True):
        record[name] = value


@numba.njit
def field_step(field, reading, peers):
    views.read_number(field, reading, MEMORY, peers)
    reading.drift = drift.evidence(field, reading)
    references.follow(field, reading)
    references.learn_excess(field, reading, MEMORY)
    references.learn_number(field, reading, MEMORY, False)


@pytest.mark.parametrize("kind", ["noise", "walk", "bursts", "skewed", "leak", "constant"])
def test_a_field_is_read_and_learned_as_its_twin(rng, kind):
    noise, steps = rng.normal(size=900), np.arange(900)
    values = {
        "noise": noise,
        "walk": 100 + noise.cumsum(),
        "bursts": np.exp(3 * noise) * (rng.random(900) < 0.2),
        "skewed": np.exp(7 + 0.4 * noise) * (rng.random(900) < 0.99),
        "leak": 50 + noise + np.maximum(steps - 500, 0) / 5,
        "constant": 2.0 + (steps % 400 == 399),
    }[kind] + 80 * (steps // 20 == 35)
    [field], [reading], drifts = np.zeros(1, FIELD), np.zeros(1, READING), []
    field["levels"], field["variances"], field["count"] = values[0], values[:12].var(), 12
    for step, value in enumerate(values):
        field["blamed"] = 703 <= step < 730
        given = value, np.sin(step), rng.choice([1, 1.5]), rng.choice([1] * 30 + [9, 99]), FLOOR
        fill(reading, "value season factor gap floor", given)
        expected = twin.read(other := unpacked(field), *given, MEMORY)
        twin.follow(other, expected, *given)
        twin.learn(other, expected, *given[:2], *given[3:], MEMORY)
        field_step(field, reading, np.zeros(2))
        assert_alike(reading, expected)
        assert_alike(field, other)
        drifts.append(expected.drift)
    assert kind != "leak" or max(drifts) > drift.THRESHOLD


@numba.njit
def calendar_step(calendar, moment, value, away, daily):
    expected = profiles.expect(calendar, moment)
    profiles.learn_centre(calendar, moment, 1800.0, value, FLOOR, daily)
    profiles.learn_spread(calendar, moment, 1800.0, away, FLOOR, daily)
    return expected


def test_a_calendar_expects_and_learns_as_its_twin(rng):
    [calendar], moments = np.zeros(1, CALENDAR), (1800.0 * np.arange(1200) + 7) % WEEK
    noise = rng.normal(size=1200) * np.where(moments > 5 * DAY, 6, 1)
    values = 50 + 10 * np.sin(2 * np.pi * moments / DAY) + 5 * (moments > 5 * DAY) + noise
    for step, (moment, value, away) in enumerate(zip(moments, values, abs(noise), strict=True)):
        other, daily = unpacked(calendar), step % 50 < 45
        expected = twin.expect(other, moment)
        twin.learn_centres(other, moment, 1800, value, FLOOR, daily)
        twin.learn_factors(other, moment, 1800, away, FLOOR, daily)
        found = calendar_step(calendar, moment, value, away, daily)
        assert found == pytest.approx(expected, 1e-4, 1e-4)
        assert_alike(calendar, other, 1e-3)
    assert calendar["week_spread"][10:].min() > 2


@numba.njit
def record_score(key, readings, joint, near):
    evidence = scoring.combine(readings, True)
    centred = scoring.centred(key, joint, evidence.trust)
    strength = scoring.strength(evidence, centred)
    least = scoring.least_p_value(key, evidence, strength)
    return scoring.score(key, evidence, centred, near), strength, evidence.sudden, least


def test_a_record_is_scored_as_its_twin(rng):
    [key] = np.zeros(1, KEY)
    for _ in range(300):
        readings = np.zeros(width := rng.integers(1, 9), READING)
        readings["value"][1:] = rng.choice([0, 0, np.nan], width - 1)
        readings["raw"], readings["sudden"], readings["in_joint"] = rng.lognormal(0, 1, (3, width))
        readings["evidence"] = np.minimum(readings["raw"], 3.5 + readings["raw"] / 9)
        readings["roughness"] = rng.uniform(0.6, 1.3, width)
        fill(key, "quick slow usual mean joint_count joint_mean", [*rng.uniform(2, 5, 3), 1, 9, 1])
        given = readings, rng.exponential(9), rng.random() < 0.7
        parts = SimpleNamespace(**{name: key[name] for name in KEY.names})
        assert record_score(key, *given) == pytest.approx(twin.score(parts, *given))


@numba.njit
def thresholds_of(key, peers, ordinary, incidents, rate, width):
    for highest in ordinary:
        peaks.learn(key.peaks, highest)
    for highest in incidents:
        peaks.count(key.incident_peaks, highest)
    peaks.set_thresholds(key, peers, rate, width)


@pytest.mark.parametrize(("blocks", "faults"), [(7, 0), (40, 2), (800, 5), (800, 80)])
@pytest.mark.parametrize("width", [1, 30])
def test_thresholds_are_those_of_their_twin(rng, blocks, faults, width):
    [key], ordinary = np.zeros(1, KEY), rng.gumbel([3, 1.5, 1], [0.8, 0.3, 0.1], (blocks, 3))
    key["records"], incidents = 32 * blocks, rng.uniform(20, 70, (faults, 3))
    thresholds_of(key, np.zeros(1, PEAKS)[0], ordinary, incidents, 1e-4, width)
    expected = [
        twin.threshold(ordinary[:, it], incidents[:, it], it, 1e-4, width, 32 * blocks)
        for it in range(3)
    ]
    assert key["thresholds"] == pytest.approx(expected, 1e-6)
    assert (min(expected) > 20) == (faults == 80)


@numba.njit
def decisions(key, fields, readings, sudden, strength, limits):
    heights, events = np.zeros(len(sudden)), np.zeros(len(sudden), np.int64)
    for i in range(len(sudden)):
        decision.add_evidence(key, sudden[i], strength[i])
        heights[i] = decision.height_of(key, fields, readings)
        events[i] = decision.decide(key, heights[i], 0.0, limits)
        if events[i] == OPENED:
            decision.note_event(key)
        key.incident.age += key.incident.open
        if events[i] > OPENED:
            decision.close(key, fields, False)
    return heights, events


def test_incidents_open_and_resolve_as_their_twin(rng):
    [key], (sudden, strength) = np.zeros(1, KEY), rng.exponential(1, (2, 6000))
    for start, length, size in (500, 1, 30), (1000, 40, 9), (2000, 300, 3), (4000, 900, 40):
        strength[start : start + length] += size
    key["medians"], key["thresholds"] = [3, 2, 1.3], [8, 5, 3]
    none = np.zeros(0, FIELD), np.zeros(0, READING)
    heights, events = decisions(key, *none, sudden, strength, Limits(1e-4, 4.0, 100.0, 250.0))
    expected = twin.heights(sudden, strength, key["medians"], key["thresholds"])
    np.testing.assert_allclose(heights, expected, atol=1e-12)
    ends = np.flatnonzero(events > OPENED)
    found = [
        *zip(np.flatnonzero(events == OPENED), ends, events[ends] == BECAME_NORMAL, strict=True)
    ]
    assert found == twin.incidents(expected, 4, 100, 250)
    assert {normal for *_, normal in found} == {False, True}
