"""One record at a time gives what tables give, to the bit."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pytest

from anydensity import StackedDensity
from anydensity._anomaly.mode import Mode
from anydensity._data.table import Table
from anydensity._model.learner import Learner
from anydensity._storage import modelfile

ODD = [None, np.nan, np.inf, 1e305, 10**400, "12.5", "n/a", "text", True, np.float32(2), Decimal(3)]


def feed(n, odd=0.0):
    """It changes half way, gains a field and a label later on, and has some odd records."""
    rng, records = np.random.default_rng(0), []
    for i in range(n):
        load = float(rng.gamma(2.0)) + 9 * (i > n // 2)
        record = {
            "load": load,
            "disk": {"wait": load**2 + rng.normal(), "queue": int(rng.poisson(40))},
            "zone": "abc"[rng.integers(2 + (i > n // 3))],
            "host": f"h{rng.integers(3 + i // 200)}",
            "at": 1.7e9 + 1700 * i,
        } | ({7: rng.normal()} if i > 2 * n // 3 else {})
        if rng.random() < odd:
            record[rng.choice(["load", "zone", "host", "at"])] = ODD[rng.integers(len(ODD))]
        if rng.random() < odd / 4:
            at = datetime.fromtimestamp(1.7e9 + 1700 * i, UTC)
            record = [{}, {"load": 1e12}, {"zone": "a", "at": at}, {"x" * 300: 1}][rng.integers(4)]
        records.append(record)
    return records


def as_next(model, record):
    """By a table's path."""
    return model._learner.score(Table.from_records([record]), mode=Mode.SCORE_NEXT).surprise[0]


@pytest.mark.parametrize(
    "options",
    [
        {"ignore": ["at"], "alert_rate": 0.01},
        {"key": "host", "time": "at", "timezone": "Europe/Paris", "max_keys": 8},
        {"ignore": ["at", "host"], "target": "zone"},
        {"ignore": ["at"], "where": "zone=a"},
    ],
)
def test_scores_and_state_are_those_of_tables(options):
    single, tables, alone = (StackedDensity(**options) for _ in range(3))
    records = feed(2400, odd=0.03)
    for i, record in enumerate(records):
        surprise = single.score_one(record)
        if i % 7 == 0:
            tables.learn_many(records[max(i - 7, 0) : i])
            assert surprise == np.nan_to_num(as_next(tables, record), posinf=np.inf)
        single.learn_one(record)
        if i % 500 == 499:
            single = (
                pickle.loads(pickle.dumps(single)) if i % 1000 == 999 else copy.deepcopy(single)
            )
    alone.learn_many(records)
    assert alone._learner.alerts or "alert_rate" not in options
    assert modelfile.dumps(single._learner) == modelfile.dumps(alone._learner)
    assert single.incidents() == alone.incidents()


def test_a_change_that_the_sentinel_sees_is_met_at_the_same_record():
    rows = np.random.default_rng(0).normal(size=(22_000, 2))
    rows[20_300:] += 8
    single, tables = StackedDensity(), StackedDensity()
    tables.learn_many(rows)
    single.learn_many(rows[:20_000])
    for x0, x1 in rows[20_000:].tolist():
        single.score_one({"x0": x0, "x1": x1})
        single.learn_one({"x0": x0, "x1": x1})
    assert tables._learner.ensemble.alarmed > 20_300
    assert modelfile.dumps(single._learner) == modelfile.dumps(tables._learner)


def test_ordinary_records_need_no_table(monkeypatch):
    model, records = StackedDensity(key="host", time="at"), feed(900)[:400]
    model.learn_many(records)
    monkeypatch.delattr(Learner, "score")
    monkeypatch.delattr(Learner, "update")
    for record in records:
        model.score_one(record | {"load": None})
        model.learn_one(record | {"load": None})
    model.score_one(records[0])
    assert model._learner.records == 800


def test_a_record_may_be_changed_once_it_is_learned():
    reused, fresh, record = StackedDensity(), StackedDensity(), {"a": 0.0, "b": {"c": 0.0}}
    for a, c in np.random.default_rng(0).normal(size=(300, 2)).tolist():
        record["a"], record["b"]["c"] = a, c
        reused.score_one(record)
        reused.learn_one(record)
        fresh.learn_one({"a": a, "b": {"c": c}})
    assert modelfile.dumps(reused._learner) == modelfile.dumps(fresh._learner)


def test_a_value_that_is_swapped_for_an_equal_one_is_learned_as_it_now_is():
    swapped, plain, records = (
        StackedDensity(ignore=["at"]),
        StackedDensity(ignore=["at"]),
        feed(300),
    )
    for model in (swapped, plain):
        model.learn_many(records)
    swapped.score_one(record := {"load": 1.0, "zone": 1})
    record["zone"] = True
    for model in (swapped, plain):
        model.learn_one(record)
    assert modelfile.dumps(swapped._learner) == modelfile.dumps(plain._learner)


def test_river_clones_a_model_with_records_under_way():
    model, records = StackedDensity(ignore=["at"]), feed(300)
    for record in records:
        model.score_one(record)
        model.learn_one(record)
    twin = model.clone(include_attributes=True)
    assert twin._learner.records == 300
    assert modelfile.dumps(twin._learner) == modelfile.dumps(model._learner)


def test_threads_may_score_at_once_in_either_way():
    model, records = StackedDensity(key="host", ignore=["at"]), feed(1500)
    model.learn_many(records)
    before, expected = modelfile.dumps(model._learner), [as_next(model, it) for it in records]

    def score(i):
        return model.score_one(records[i]) if i % 3 else as_next(model, records[i])

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(score, range(len(records)))) == expected
    assert modelfile.dumps(model._learner) == before


def test_river_measures_the_model_and_not_the_compiler():
    model, records = StackedDensity(ignore=["at"]), feed(600)
    for record in records:
        model.score_one(record)
        model.learn_one(record)
    assert model._raw_memory_usage < 3 * len(modelfile.dumps(model._learner))
