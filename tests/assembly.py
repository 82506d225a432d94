"""Runs a `Feed` in this process, and writes line protocol for it."""

import json
from itertools import count

import msgspec
import numpy as np

from anydensity._options import Options
from streamer._assembly.feed import Feed, Recipe
from streamer._config.settings import Settings
from streamer._formats import decoder_for
from streamer._formats.points import table_of
from streamer._sources.base import Delivery, Status
from tests.tables import records_of

START = 1_767_571_200


def feed_of(options=None):
    return Feed(Settings(options=options or Options()))


class Run:
    """Takes records, or messages in any format. `now` is its clock."""

    def __init__(self, options=None, live=False, **settings):
        self.settings, self.live = Settings(options=options or Options(), **settings), live
        self.now, self.leaving, self.origins, self._numbers = 0.0, [], [], count()
        self.feed = Feed(self.settings, live, clock=lambda: self.now)

    def take(self, rows=(), ended=False):
        rows, delivery = list(rows), None
        if rows:
            messages = isinstance(rows[0], bytes)
            table = decoder_for(self.settings)(rows)[0] if messages else table_of(rows)
            origins = [f"row/{next(self._numbers)}" for _ in range(table.size)]
            delivery = Delivery(table, {}, origins.__getitem__)
        found = self.feed.take(delivery, {}, Status(), ended)
        self.leaving += [name for it in found for name in it.leaving]
        self.origins += [it.origin(row) for it in found for row in range(it.table.size)]
        return [record for it in found for record in records_of(it.table)]

    def restart(self):
        """From what a checkpoint would hold."""
        old, self.feed = self.feed, Feed(self.settings, self.live, clock=lambda: self.now)
        recipe, state = json.loads(json.dumps([msgspec.to_builtins(old.recipe), old.export()]))
        self.feed.resume(old.options, msgspec.convert(recipe, Recipe), state)

    def restarting(self, rows, every):
        records = []
        for first in range(0, len(rows), every):
            records += self.take(rows[first : first + every])
            self.restart()
        return records + self.take(ended=True)

    @property
    def left_out(self):
        return {it["name"]: it["reason"] for it in self.feed.describe([])["ignored"]}


def line(measurement, tick, fields, **tags):
    """At 10 seconds for each tick."""
    head = ",".join([measurement, *(f"{name}={value}" for name, value in sorted(tags.items()))])
    body = ",".join(f"{name}={it}{'i' * (type(it) is int)}" for name, it in fields.items())
    return f"{head} {body} {round((START + 10 * tick) * 1000)}000000".encode()


def telegraf(ticks, hosts=4, busy=None):
    """Hosts as stock inputs report them: cores and a total, copies, constants and counters.

    The odd hosts have a second mount and a second interface. Each tick's values depend on it alone.
    """
    for tick in ticks:
        rng = np.random.default_rng(tick)
        for number in range(hosts):
            host, users = f"web-{number}", rng.normal(10 + 5 * (number % 8), 2, 2)
            users = rng.normal(97, 1, 2) if number == busy else users
            for cpu, user in {
                "cpu0": users[0],
                "cpu1": users[1],
                "cpu-total": users.mean(),
            }.items():
                fields = {"usage_user": user, "usage_system": rng.gamma(9) / 3, "usage_nice": 0.0}
                yield line("cpu", tick, fields, cpu=cpu, host=host)
            used = int(2**33 * rng.normal(0.4, 0.01))
            fields = {"used": used, "used_percent": used / 2**33 * 100, "total": 2**33}
            yield line("mem", tick, fields, host=host)
            for place, path in enumerate(["/", "/data"][: 1 + number % 2]):
                used = 10**9 * (place + 1) + 1000 * tick + int(rng.integers(1000))
                tags = {"device": f"sd{'ab'[place]}1", "fstype": "ext4", "mode": "rw", "path": path}
                yield line("disk", tick, {"used": used, "total": 2**34}, host=host, **tags)
                sent = 10**12 + (1000, 50)[place] * tick + int(rng.integers((100, 5)[place]))
                fields = {"bytes_sent": sent, "err_in": 0}
                yield line("net", tick, fields, host=host, interface=f"eth{place}")
