"""How time and memory grow at ten times the records, fields and keys, and what threads gain.

Each stream is simulated, and runs in a process of its own, once on one thread and once on all.
"""

import os
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from unittest.mock import patch

import numpy as np

from anydensity._data.table import Table
from anydensity._model.learner import Learner
from anydensity._options import Options
from anydensity._storage import modelfile

ROWS, FACTORS = 4096, 4
STREAMS = [  # records, fields, keys, and the share of values that are missing
    (200_000, 8, 0, 0.0),
    (2_000_000, 8, 0, 0.0),
    (200_000, 80, 0, 0.0),
    (200_000, 8, 0, 0.1),
    (200_000, 80, 0, 0.1),
    (200_000, 8, 100, 0.0),
    (200_000, 80, 100, 0.0),
    (200_000, 8, 1000, 0.0),
    (200_000, 8, 10_000, 0.0),
]


def tables(records, fields, keys, missing):
    """Skewed fields that share a few factors. Keys have their own levels, and report in turn."""
    rng = np.random.default_rng(0)
    loadings, levels = rng.normal(size=(FACTORS, fields)), rng.normal(size=(keys or 1, fields))
    names = np.array([f"host-{key}" for key in range(keys)], object)
    for start in range(0, records, ROWS):
        step, key = np.divmod(np.arange(start, min(start + ROWS, records)), keys or 1)
        logs = levels[key] + rng.normal(size=(len(key), FACTORS)) @ loadings
        values = np.exp((logs + rng.normal(size=logs.shape)) / 4)
        values[rng.random(values.shape) < missing] = np.nan
        context = {"host": names[key], "t": 1.7e9 + 60.0 * step} if keys else {}
        yield Table(len(key), dict(Table.of(values).columns) | context)


def run(records, fields, keys, missing):
    """Wall microseconds a record, the process's peak memory in MB, and the model file's size."""
    options = Options.of({"key": "host", "time": "t"} if keys else {})
    Learner(options).update(next(tables(ROWS, 8, min(keys, 10), missing)))  # loads the kernels
    learner, seconds = Learner(options), 0.0
    for table in tables(records, fields, keys, missing):
        began = time.perf_counter()
        learner.update(table)
        seconds += time.perf_counter() - began
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    return seconds / records * 1e6, peak, len(modelfile.dumps(learner)) / 1e6


def apart(threads, stream):
    limits = {"OMP_NUM_THREADS": str(threads), "OPENBLAS_NUM_THREADS": "1"}
    with patch.dict(os.environ, limits), ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(run, *stream).result()


def report():
    cores = os.cpu_count()
    print(f"| Records | Fields | Keys | Missing | µs each | On {cores} cores | Memory | Model |")
    print("|--:" * 8 + "|")
    for stream in STREAMS:
        (alone, peak, size), together = apart(1, stream), apart(cores, stream)[0]
        cells = "| {:,} | {} | {:,} | {:.0%} ".format(*stream)
        print(f"{cells}| {alone:.1f} | {together:.1f} | {peak:,.0f} MB | {size:,.1f} MB |")


if __name__ == "__main__":
    report()
