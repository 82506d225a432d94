"""A small fleet with known faults, and its backtest."""

import json

import numpy as np

from streamer._cli import main

START, STEP, TICKS = 1_767_571_200 - 3 * 3600, 60, 600  # from three hours before a Monday
SPIKE, SILENT = 400, 500  # the ticks at which the first host's load is high, and the last stops
FLAGS = "--key", "host", "--time", "time"


def at(tick):
    return START + STEP * tick


def fleet(hosts=("web-1", "web-2", "web-3"), field="load", faults=True):
    rng = np.random.default_rng(0)
    for tick in range(TICKS):
        for host in hosts:
            load, memory = rng.normal([3000, 40], [20, 1]).round(2).tolist()
            if faults and host == hosts[0] and SPIKE <= tick < SPIKE + 10:
                load = 12345.0 + tick - SPIKE
            if not (faults and len(hosts) > 1 and host == hosts[-1] and tick >= SILENT):
                yield {"time": at(tick), "host": host, field: load, "memory": memory}


def write_lines(path, records):
    path.write_text("".join(json.dumps(it) + "\n" for it in records))
    return str(path)


def backtest(folder, source, *flags, labels=None):
    """The report's path. `labels` is the text of a file."""
    report = folder / "report.html"
    if labels is not None:
        (folder / "labels.csv").write_text(labels)
        flags += "--labels", str(folder / "labels.csv")
    assert main(["replay", source, "--report", str(report), *flags]) == 0
    return report


def summary_in(printed):
    return {line[:18].strip(): line[18:] for line in printed.splitlines()}
