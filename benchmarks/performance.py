"""Every speed target beside its peer, in one run. Needs a JDK, Maven and an idle machine.

python -m benchmarks.performance --data FOLDER
"""

import argparse
import subprocess
import sys
from pathlib import Path

from benchmarks import drain, mixture_speed, pool_speed, telegraf

SHAPES = {"plain": 12, "missing": 8, "keyed": 8, "wide": 3}  # the targets, over river's trees


def from_an_empty_model(data):
    """Each shape's ratio to river's trees, by the script that comes with the data."""
    lines = subprocess.check_output([sys.executable, data / "suite/speed.py"], text=True)
    return {name: float(ratio) for name, ratio in map(str.split, lines.splitlines())}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    data = parser.parse_args().data
    rows = [(name, ratio, SHAPES[name]) for name, ratio in from_an_empty_model(data).items()]
    # These two go first, as a child's peak memory starts at that of its parent. The first runs by
    # itself, or else its children would import this module, and pandas and river with it.
    subprocess.run([sys.executable, "-m", "benchmarks.growth"], check=True)
    print()
    telegraf.report(lines := telegraf.measure(data))
    rows.append(("Telegraf", lines["now"]["per_second"] / lines["earlier"]["per_second"], 8))
    print()
    mixture_speed.report(mixture_speed.measure(data))
    print()
    rows.append(("A mature model", pool_speed.report(data), 20))
    print()
    drain.report(flat := drain.measure(data))
    rows.append(("Flat JSON", flat["serve"]["per_second"] / flat["loop"]["per_second"], 15))
    print(flush=True)
    subprocess.run([sys.executable, "-m", "benchmarks.spark", "--only", "speed"], check=False)
    print("\n| Work | Times its peer | Target |\n|---|--:|--:|")
    for name, ratio, target in rows:
        print(f"| {name} | {ratio:.1f} | {target}{'' if ratio >= target else ', missed'} |")


if __name__ == "__main__":
    main()
