"""The mean test log density of `fit`, with its default budget, on each table of binary fields."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from anydensity import StackedDensity

SEEDS = range(3)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    print("| Table | Rows | Fields | Log density | Worst seed |\n|---|--:|--:|--:|--:|")
    for path in sorted(parser.parse_args().data.glob("suite/binary/*.train.csv.gz")):
        name = path.name.partition(".")[0]
        train, test = pd.read_csv(path), pd.read_csv(path.with_name(f"{name}.test.csv.gz"))
        found = [StackedDensity(seed=it).fit(train).score_samples(test).mean() for it in SEEDS]
        shape = "{:,} | {}".format(*train.shape)
        print(f"| `{name}` | {shape} | {np.mean(found):.2f} | {min(found):.2f} |", flush=True)


if __name__ == "__main__":
    main()
