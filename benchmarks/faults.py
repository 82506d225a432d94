"""Kills the daemon again and again, while it reads a topic and while records are posted to it.

    python benchmarks/faults.py --kills 100

Among the kills are broker restarts, a full disk and a corrupt newest checkpoint. Needs Linux, Java
and Maven. Exits 1 unless the count, the model, the alerts, the incidents and the dead letters are
those of an uninterrupted run.
"""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.broker import Broker
from tests.crashes import Outcome, fault_run, posted_fault_run

BATCH = 5000
RUNS = {"topic": fault_run, "posts": posted_fault_run}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--source", choices=RUNS, help="only this one")
    arguments, command = parser.parse_args(), [sys.executable, "-m", "streamer"]
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        broker = Broker(Path(folder, "kafka"))
        try:
            broker.start()
            for source in [arguments.source] if arguments.source else RUNS:
                (place := Path(folder, source)).mkdir()
                found = RUNS[source](command, broker, place, arguments.kills, BATCH, report=print)
                results |= checks(source, BATCH * (arguments.kills + 1), *found)
        finally:
            broker.stop()
    for line, passed in results.items():
        print("ok  " if passed else "FAIL", line)
    return int(not all(results.values()))


def checks(source: str, sent: int, faulty: Outcome, calm: Outcome, repeats: int) -> dict[str, bool]:
    found = {
        f"{faulty.records} records counted, of {sent} sent": faulty.records == sent,
        "the model is the same to the bit": faulty.model == calm.model,
        f"{len(faulty.alerts)} alerts, against {len(calm.alerts)}; {repeats} were sent again": (
            faulty.alerts == calm.alerts != []
        ),
        f"{len(faulty.events)} incident events, against {len(calm.events)}": (
            faulty.events == calm.events != []
        ),
    }
    if source == "topic":
        same = faulty.dead_letters == calm.dead_letters != []
        found[f"{len(faulty.dead_letters)} dead letters"] = same
    return {f"{source}: {line}": passed for line, passed in found.items()}


if __name__ == "__main__":
    sys.exit(main())
