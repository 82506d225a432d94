"""`serve` draining a topic of stock Telegraf, beside an earlier commit on the same topic.

    python -m benchmarks.telegraf --data FOLDER

The folder's simulator gives 30 hosts for 6 hours, with a line in each message, keyed by host on 6
partitions. A drain is timed from the command's start to its exit, with a warm kernel cache. Needs
git, and Java and Maven for the broker, which shares the machine.
"""

import argparse
import os
import runpy
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

from tests.broker import Broker

EARLIER = "37c5d93"
FLAGS = {  # that commit had to be told what the feed is, and had no incidents
    "earlier": ["--format", "influx", "--key", "host", "--time", "timestamp", "--join", "10s"],
    "now": ["--incidents", "incidents.jsonl"],
}
HOSTS, HOURS, PARTITIONS = 30, 6, 6
WARMING_LINES = 150_000  # enough to call every kernel that a drain does
ROOT = Path(__file__).resolve().parents[1]


def fill(broker, lines):
    """The address of a new topic with each (host, line), and their number."""
    topic, count = broker.topic(PARTITIONS), 0
    with broker.producer(batch_size=2**18, linger_ms=100) as producer:
        for count, (host, line) in enumerate(lines, 1):
            sent = producer.send(topic, line.encode(), host.encode())
            if count % 50_000 == 0:  # its queue has no bound
                producer.flush()
        sent.get(60)
    return broker.url(topic), count


def unpack(commit, folder):
    folder.mkdir()
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True, check=True)
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    return folder


def drain(tree, flags, url, count):
    """With the code in `tree`."""
    env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [tree, tree / "models"]))}
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w") as log:
        command = [sys.executable, "-m", "streamer", "serve", url, "--until-end", "--alert-backlog"]
        command += ["--listen", "127.0.0.1:0", *flags]
        began = time.perf_counter()
        with subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log) as run:
            _, status, usage = os.wait4(run.pid, 0)
        seconds = time.perf_counter() - began
        assert status == 0, Path(log.name).read_text()[-3000:]
    return {
        "per_second": count / seconds,
        "cpu_us": (usage.ru_utime + usage.ru_stime) / count * 1e6,
        "megabytes": usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6,
    }


def measure(data, hours=HOURS, seed=0):
    """Every figure, by name."""
    simulate = runpy.run_path(str(data / "cases/telegraf.py"))["simulate"]
    with tempfile.TemporaryDirectory() as folder:
        trees = {"earlier": unpack(EARLIER, Path(folder, "earlier")), "now": ROOT}
        broker = Broker(Path(folder, "broker"))
        try:
            broker.start()
            short = fill(broker, islice(simulate(HOSTS, hours, seed)[0], WARMING_LINES))
            url, count = fill(broker, simulate(HOSTS, hours, seed)[0])
            for name, tree in trees.items():
                drain(tree, FLAGS[name], *short)
            figures = {name: drain(tree, FLAGS[name], url, count) for name, tree in trees.items()}
            return figures | {"lines": count}
        finally:
            broker.stop()


def report(figures):
    print(f"| {figures['lines']:,} lines | A second | × {EARLIER} | CPU µs each | Peak MB |")
    print("|---" + "|--:" * 4 + "|")
    for name, title in {"earlier": f"Commit {EARLIER}", "now": "This tree"}.items():
        it = figures[name]
        ratio = it["per_second"] / figures["earlier"]["per_second"]
        print(
            f"| {title} | {it['per_second']:,.0f} | {ratio:.1f} "
            f"| {it['cpu_us']:.1f} | {it['megabytes']:,.0f} |"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, required=True, help="holds cases/telegraf.py")
    parser.add_argument("--hours", type=float, default=HOURS, help="at least 1")
    arguments = parser.parse_args()
    report(measure(arguments.data, arguments.hours))
