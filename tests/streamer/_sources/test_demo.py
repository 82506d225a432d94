import numpy as np
import pytest

from anydensity._model.learner import Learner
from anydensity._options import Options
from streamer._sources.demo import (
    HISTORY_HOURS,
    ROWS_PER_HOUR,
    ROWS_PER_SECOND,
    DemoSource,
    simulate_hour,
)


def column(name, hours):
    return np.concatenate([simulate_hour(hour, 0).columns[name] for hour in hours])


def test_there_are_daily_cycles_and_drift():
    assert column("requests", [15]).mean() > 3 * column("requests", [3]).mean()
    assert column("requests", [15 + 48]).mean() > 1.3 * column("requests", [15 + 144]).mean()


@pytest.mark.parametrize("seed", [0, 1])
def test_a_spike_a_leak_and_a_silence_open_and_resolve_within_two_minutes(seed):
    learner, events = Learner(Options(key=("host",), time="time")), []
    for hour in range(HISTORY_HOURS + 120 * ROWS_PER_SECOND // ROWS_PER_HOUR):
        found = learner.update(simulate_hour(hour, seed)).events
        events += found if hour >= HISTORY_HOURS else []
    opened = [it for it in events if it.event == "opened"]
    causes = [it.fields[0]["name"] if it.fields else "silence" for it in opened]
    assert sorted(causes) == ["errors", "latency_ms", "memory", "silence"]
    assert {it.incident for it in opened} == {it.incident for it in events if it.reason}


def test_a_restart_goes_on_with_the_same_records():
    source = DemoSource(0)
    source.seek({"row": 1000})
    assert source.read(0).table.columns["cpu"].tolist() == column("cpu", [0, 1])[1000:].tolist()
