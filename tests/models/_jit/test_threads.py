import threading

import numpy as np
import pytest

from anydensity._data.table import Table
from anydensity._jit import threads
from anydensity._model.learner import Learner
from anydensity._options import Options
from anydensity._storage import modelfile


@pytest.fixture
def use(monkeypatch):
    """Sets the number of threads, and has the smallest piece of work shared among them."""

    def use(count):
        monkeypatch.setattr(threads, "cores", lambda: count)
        monkeypatch.setattr(threads, "_LEAST_WORK", 1)
        threads._helpers.cache_clear()

    yield use
    threads._helpers.cache_clear()


@pytest.mark.parametrize("options", [{}, {"key": "host", "time": "t"}])
def test_scores_and_state_do_not_depend_on_the_number_of_threads(use, options):
    rng, step = np.random.default_rng(0), np.arange(3000)
    values = rng.lognormal(size=(3000, 5)) + step[:, None] % 7
    values[rng.random(values.shape) < 0.05] = np.nan
    context = {"host": np.array([f"h{it % 7}" for it in step], object), "t": 1.7e9 + 9.0 * step}
    table, found = Table(3000, dict(Table.of(values).columns) | context), []
    for count in 1, 2, 5:
        use(count)
        learner = Learner(Options.of(options))
        both = learner.update(table), learner.score(table)
        scores = [array.tobytes() for it in both for array in (it.log_density, it.surprise)]
        found.append((scores, modelfile.dumps(learner)))
    assert found[0] == found[1] == found[2]


def test_tasks_run_side_by_side_and_keep_their_order(use):
    use(3)
    barrier = threading.Barrier(3, timeout=30)
    tasks = [lambda place=place: (place, barrier.wait())[0] for place in range(6)]
    assert threads.together(tasks, 3) == [*range(6)]


def test_an_error_on_another_thread_reaches_the_caller(use):
    use(2)
    barrier, caller = threading.Barrier(2, timeout=30), threading.current_thread()

    def task():
        barrier.wait()
        if threading.current_thread() is not caller:
            raise MemoryError

    with pytest.raises(MemoryError):
        threads.together([task, task], 2)


@pytest.mark.parametrize(("limit", "cores"), [("1", 1), ("3,1", 3), ("99", 8), ("", 8), ("0", 1)])
def test_the_environment_limits_the_cores(monkeypatch, limit, cores):
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(8), raising=False)
    assert threads.cores.__wrapped__() == cores
