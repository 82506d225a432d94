"""The alerts and the incidents of ordinary records, as multiples of the rates that were set."""

import argparse

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from anydensity._data.table import Table
from anydensity._model.learner import Learner
from anydensity._options import Options

RATES = 0.01, 0.001, 0.0001
SKIPPED = 512
START = 1_767_571_200


def gaussian(rng, n):
    return pd.DataFrame(rng.normal(size=(n, 6)) @ rng.normal(size=(6, 6))).add_prefix("x")


def heavy_tailed(rng, n):
    return pd.DataFrame({"t": rng.standard_t(2, n), "log": rng.lognormal(0, 2, n)})


def zero_heavy(rng, n):
    return pd.DataFrame(
        {
            "errors": rng.poisson(0.05, n),
            "bytes": (rng.random(n) < 0.2) * rng.exponential(1000, n),
            "load": rng.gamma(2, size=n),
        }
    )


def mixed(rng, n):
    route = rng.choice(4, n, p=[0.6, 0.3, 0.09, 0.01])
    return pd.DataFrame(
        {
            "route": np.array(list("abcd"))[route],
            "ok": rng.random(n) < 0.97,
            "latency": rng.lognormal(route, 0.3),
            "size": rng.normal(10 * route, 2),
        }
    )


def gappy(rng, n):
    """Fields of very different scales and shapes, in four patterns."""
    frame = pd.concat([gaussian(rng, n) * [1e-6, 1, 1, 1e6, 1, 1], zero_heavy(rng, n)], axis=1)
    gone = {"a": [], "b": ["x0", "errors"], "c": ["x3", "x4", "x5"], "d": frame.columns[1:]}
    frame["group"] = rng.choice(list(gone), n, p=[0.4, 0.2, 0.2, 0.2])
    for group, names in gone.items():
        frame.loc[frame["group"] == group, names] = np.nan
    return frame


def scaled_keys(rng, n):
    """Four keys: two shapes, each at two scales a thousandfold apart."""
    key = rng.integers(0, 4, n)
    values = np.where(key[:, None] < 2, rng.normal(5, 1, (n, 3)), rng.lognormal(0, 1, (n, 3)))
    frame = pd.DataFrame(values * np.where(key % 2, 1000, 1)[:, None]).add_prefix("x")
    return frame.assign(group=np.array(["a", "a × 1000", "b", "b × 1000"])[key])


def autocorrelated(rng, n):
    return pd.DataFrame(lfilter([1], [1, -0.98], rng.normal(size=(n, 3)), axis=0)).add_prefix("x")


def seasonal(rng, n):
    """A daily cycle at one record a minute, with noise in proportion."""
    level = 60 + 40 * np.sin(2 * np.pi * np.arange(n) / 1440)
    return pd.DataFrame(level[:, None] * rng.normal(1, 0.05, (n, 2))).add_prefix("x")


def wide(rng, n):
    values = rng.normal(size=(n, 4)) @ rng.normal(size=(4, 40)) + rng.standard_t(5, (n, 40))
    return pd.DataFrame(values).add_prefix("x")


def rare_bursts(rng, n):
    bursts = (rng.random(n) < 0.005) * rng.lognormal(8, 1, n)
    return pd.DataFrame({"cpu": rng.normal(30, 1, n), "bursts": bursts})


STREAMS = {
    gaussian: {},
    heavy_tailed: {},
    zero_heavy: {},
    mixed: {},
    gappy: {"ignore": "group"},
    scaled_keys: {"key": "group"},
}
LONG_STREAMS = autocorrelated, seasonal, wide, rare_bursts  # which need weeks to settle


def ratios(frame, options, rates=RATES):
    """For each group of records, the share with a p-value at or under each rate, over that rate.

    That is the alert share, since the rate changes nothing but the last comparison.
    """
    return _ratios(frame, Learner(Options.of(options)).update(Table.of(frame)), rates)


def _ratios(frame, scores, rates):
    p_values = scores.p_value[SKIPPED:]
    groups = frame["group"][SKIPPED:].to_numpy() if "group" in frame else np.full(len(p_values), "")
    return {
        group: [np.mean(p_values[groups == group] <= rate) / rate for rate in rates]
        for group in sorted(set(groups))
    }


def report(name, frame, options):
    """A row of the table. The last cell is the incidents, over those that the default allows."""
    scores = Learner(Options.of(options)).update(Table.of(frame))
    found = np.array([*_ratios(frame, scores, RATES).values()])
    cells = [
        "–".join(dict.fromkeys(f"{it:.2f}" for it in (min(some), max(some)))) for some in found.T
    ]
    opened = sum(it.event == "opened" and not it.silent for it in scores.events)
    allowed = len(frame) / 10_080  # one a week for each key, at a record a minute
    print(f"| {name} | {' | '.join(cells)} | {opened / allowed:.2f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=300_000)
    n = parser.parse_args().records
    print("| Stream | " + " | ".join(map(str, RATES)) + " | Incidents |\n|---|--:|--:|--:|--:|")
    for make, options in [*STREAMS.items(), *((it, {}) for it in LONG_STREAMS)]:
        frame = make(np.random.default_rng(1), n)
        minutes = frame.groupby("group").cumcount() if "key" in options else frame.index
        report(make.__name__, frame.assign(t=START + 60 * minutes), options | {"time": "t"})


if __name__ == "__main__":
    main()
