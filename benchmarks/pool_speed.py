"""The whole default model's speed beside river's half-space trees and Random Cut Forest.

The records are eight fields of bitbrains_vms, played again and again to make a long stream.
"""

import argparse
import time
from collections import Counter
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pandas as pd
from river import anomaly, preprocessing
from threadpoolctl import threadpool_limits

from anydensity import StackedDensity
from anydensity._data.table import Table
from anydensity._model.learner import Learner
from anydensity._options import Options
from anydensity._storage import modelfile
from benchmarks.forest import forest_scores

RECORDS = 4_000_000
SINGLES, CHUNK = 40_000, 2000


def one_by_one(model, records):
    """CPU microseconds to score and then learn a record."""
    start = time.process_time()
    for record in records:
        model.score_one(record)
        model.learn_one(record)
    return (time.process_time() - start) / len(records) * 1e6


class Trees:
    """river's detector. Its runs alternate with our model's, as a machine's speed drifts."""

    def __init__(self, records):
        self._model = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees()
        self._records, self._times = cycle(records), []

    def time_chunk(self):
        self._times.append(one_by_one(self._model, list(islice(self._records, CHUNK))))

    def mean(self):
        """CPU microseconds a record, since this was last asked."""
        times, self._times = self._times, []
        return np.mean(times)


def stream(table, records, between=lambda: None, **options):
    """Score and learn: the learner, CPU seconds by stage, and the mean log density."""
    learner, stages, total = Learner(Options.of(options)), Counter(), 0.0

    @contextmanager
    def timer(stage):
        start = time.process_time()
        yield
        stages[stage] += time.process_time() - start

    while learner.seen < records:
        with timer("all"):
            scores = learner.update(table.slice(0, records - learner.seen), timer)
        total += np.nansum(scores.log_density)
        between()
    return learner, stages, total / records


def beside_peers(frame):
    records, table = frame[:SINGLES].to_dict("records"), Table.of(frame)
    trees = Trees(records)
    stream(table, 20_000)  # loads the kernels
    one_by_one(StackedDensity(), records[:CHUNK])
    forest = forest_scores(frame[:100_000].to_numpy())[1] * 10
    print(f"Random Cut Forest: {forest:.1f} µs a record\n")
    print("| Records | µs each | river's | × | Density | Pool | Stack | Reviews | Rest | Model |")
    print("|--:" * 10 + "|")
    for count in RECORDS // 100, RECORDS // 10, RECORDS:
        learner, stages, log_density = stream(table, count, trees.time_chunk)
        whole, *parts = (stages[it] / count * 1e6 for it in ("all", "learn", "restack", "review"))
        cells = " | ".join(f"{it:.2f}" for it in (*parts, whole - sum(parts)))
        size, theirs = len(modelfile.dumps(learner)) / 1e6, trees.mean()
        print(
            f"| {count:,} | {whole:.2f} | {theirs:.1f} | {theirs / whole:.1f} | {log_density:.2f} "
            f"| {cells} | {size:.1f} MB |"
        )
    mature = theirs / whole
    print("\n| `score_one` plus `learn_one`, after | µs each | river's | × |\n|--:|--:|--:|--:|")
    for before in len(frame), 0:
        model, times = StackedDensity(), []
        model.learn_many(frame[:before])
        for start in range(0, SINGLES, CHUNK):
            times.append(one_by_one(model, records[start : start + CHUNK]))
            trees.time_chunk()
        ours, theirs = np.mean(times), trees.mean()
        print(f"| {before:,} records | {ours:.1f} | {theirs:.1f} | {theirs / ours:.2f} |")
    return mature


def report(data):
    """Prints its tables, and returns a mature model's ratio to river's trees."""
    with threadpool_limits(1):
        return beside_peers(pd.read_csv(data / "data/bitbrains_vms.csv.gz").iloc[:, 4:12])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    report(parser.parse_args().data)
