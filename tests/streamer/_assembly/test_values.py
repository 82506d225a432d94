"""The kernels of a metric feed, against a plain twin in Python's exact integers."""

import math
import random
from collections import defaultdict

import pytest

from streamer._assembly import history, windows
from tests.assembly import START, Run, line

COUNTERS = {"small_total": 2**32 - 9000, "middle_total": 2**60 + 1, "large_total": 2**64 - 9000}


def points(ticks):
    """Each host's come in any order, and some twice in a step or not at all."""
    rng, totals = random.Random(0), {host: dict(COUNTERS) for host in "abc"}
    for tick in range(ticks):
        step = []
        for host, own in totals.items():
            for part in sorted(rng.sample([0, 0.25, 0.5], rng.choice([0, 1, 1, 1, 3]))):
                for name in own:
                    own[name] += rng.randrange(300, 330)
                own["small_total"] %= 2**32
                own["large_total"] %= 2**64
                others = {"load": rng.gauss(0, 1e6), "state": rng.choice(["up", "down"])}
                step.append((host, tick + part, own | others))
        yield from rng.sample(step, len(step))


def written(host, tick, fields):
    spelled = {name: f"{it}u" for name, it in fields.items() if name in COUNTERS}
    return line("m", tick, fields | spelled | {"state": f'"{fields["state"]}"'}, host=host)


def twin(points):
    """Each host's and step's record."""
    found, last, speeds = defaultdict(lambda: defaultdict(list)), {}, {}
    for host, tick, fields in sorted(points, key=lambda it: it[:2]):
        record = found[host, START + 10 * int(tick)]
        record["m.load"].append(fields["load"])
        record["m.state"] = fields["state"]
        for name in COUNTERS if host in last else ():
            then, before = last[host]
            rise, limit = fields[name] - before[name], 2 ** (32 if name == "small_total" else 64)
            rate = rise % limit / (10 * (tick - then))
            if rise >= 0 or rate <= 4 * speeds[host, name]:
                record[f"m.{name}"].append(rate)
            speeds[host, name] = rate
        last[host] = tick, fields
    return {
        place: {k: it if k == "m.state" else math.fsum(it) / len(it) for k, it in record.items()}
        for place, record in found.items()
    }


@pytest.mark.parametrize("every", [23, 10_000])
def test_rates_means_and_labels_are_the_twins_to_the_bit_across_restarts(every, monkeypatch):
    monkeypatch.setattr(history, "_SPARE", 0)
    sent = [*points(80)]
    records = Run(join=10).restarting([written(*it) for it in sent], every)
    assert {(it.pop("host"), it.pop("timestamp")): it for it in records} == twin(sent)


def test_windows_that_close_for_room_do_so_at_the_same_row_however_rows_are_cut(monkeypatch):
    monkeypatch.setattr(windows, "MAX_OPEN_VALUES", 50)
    lines = [line(f"m{n}", t, {"x": n + t / 7}, host="a") for t in range(25) for n in range(8)]
    whole, single = Run(), Run()
    expected = [it for one in lines for it in single.take([one])] + single.take(ended=True)
    assert whole.take(lines, ended=True) == expected
    assert whole.feed.stage.forced == single.feed.stage.forced > 0
