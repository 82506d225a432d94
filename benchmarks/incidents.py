"""The suite's own figures on labelled telemetry, for each half of each family and for the whole.

The detector's constants were chosen on every other stream of a family, from the first by name.
"""

import argparse
import runpy
import tempfile
from functools import cache
from pathlib import Path

HALVES = {"chosen on": slice(0, None, 2), "other": slice(1, None, 2), "all": slice(None)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("families", nargs="*")
    args = parser.parse_args()
    labelled = args.data.resolve() / "suite/labelled"
    measure = runpy.run_path(str(labelled.parent / "measure.py"))
    replay = cache(measure["replay"])
    for family in args.families or measure["FAMILIES"]:
        for name, half in HALVES.items():
            with tempfile.TemporaryDirectory() as scratch:
                (folder := Path(scratch, family)).mkdir()
                (folder.parent / "blame.json").symlink_to(labelled / "blame.json")
                for path in sorted((labelled / family).glob("*.csv.gz"))[half]:
                    (folder / path.name).symlink_to(path)
                found = measure["figures"](folder.parent, family, lambda it: replay(it.resolve()))
            print(family, name, found, flush=True)


if __name__ == "__main__":
    main()
