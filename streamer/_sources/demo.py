"""A simulated fleet with daily cycles, drift and incidents. Each host reports once a minute."""

import time

import numpy as np

from anydensity._api.data import Table
from streamer._sources.base import Delivery, Position, Status

ROLES = np.repeat(["web", "api", "db"], [6, 4, 2])
HOSTS = np.array([f"{role}-{index + 1:02d}" for index, role in enumerate(ROLES)])
ROWS_PER_HOUR = 60 * len(HOSTS)
HISTORY_HOURS = 72  # delivered at once on a first start
HISTORY_ROWS = HISTORY_HOURS * ROWS_PER_HOUR
ROWS_PER_SECOND = 120  # a simulated hour takes 6 seconds
# Each simulated day after the history has these faults: the minutes in which each starts and ends.
FAULTS = {"spike": (60, 180), "leak": (120, 600), "silence": (330, 510), "errors": (960, 1020)}


def simulate_hour(hour: int, seed: int) -> Table:
    """One hour of records. It depends on nothing else, so a restart goes on with the same ones."""
    rng = np.random.default_rng([seed, hour])
    minute = 60 * hour + np.repeat(np.arange(60), len(HOSTS))
    host = np.tile(np.arange(len(HOSTS)), 60)
    role, day = ROLES[host], minute / 1440

    def noise(spread: float) -> np.ndarray:
        return rng.lognormal(0, spread, ROWS_PER_HOUR)

    cycle = 1 - 0.7 * np.cos(2 * np.pi * (day - 0.125))  # quietest at 03:00
    drift = 1 + 0.25 * np.sin(2 * np.pi * day / 9)
    traffic = np.select([role == "web", role == "api"], [220, 140], 60)
    requests = rng.poisson(traffic * cycle * drift * noise(0.08)).astype(float)
    cost = np.select([role == "web", role == "api"], [0.13, 0.22], 0.55)
    cpu = np.minimum((4 + cost * requests) * noise(0.05), 100)
    memory = (np.where(role == "db", 55, 30) + host + 2 * cycle) * noise(0.01)
    latency = 60 * cost / (1.05 - cpu / 100) * noise(0.15)

    def during(fault: str) -> np.ndarray:
        """The rows that it strikes. Each day, the faults are on other hosts."""
        (start, end), today = FAULTS[fault], np.random.default_rng([seed, hour // 24, 1])
        struck = today.permutation(len(HOSTS))[list(FAULTS).index(fault)]
        within = (start <= minute % 1440) & (minute % 1440 < end)
        return np.asarray(within & (host == struck) & (hour >= HISTORY_HOURS))

    latency[during("spike")] *= 20
    memory += during("leak") * 30 * np.interp(minute % 1440, FAULTS["leak"], (0, 1))
    failing = np.where(during("errors"), 0.4, 0.001)

    stamps = np.datetime64("2026-01-05T00:00:00") + minute.astype("timedelta64[m]")
    columns = {
        "time": np.datetime_as_string(stamps, timezone="UTC").astype(object),
        "host": HOSTS[host].astype(object),
        "role": role.astype(object),
        "requests": requests,
        "cpu": cpu.round(1),
        "memory": memory.round(1),
        "latency_ms": latency.round(2),
        "errors": rng.binomial(requests.astype(int), failing).astype(float),
    }
    return Table(ROWS_PER_HOUR, columns).take(np.flatnonzero(~during("silence")))


class DemoSource:
    """Three days of history, and then records at a steady pace, without end.

    The position counts the rows that a silent host does not send too.
    """

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self.seek({})

    def identity(self) -> dict[str, str]:
        return {"records from": "the demo"}

    def seek(self, position: Position) -> None:
        self._row = position.get("row", 0)
        self._began, self._first_live_row = time.monotonic(), max(self._row, HISTORY_ROWS)

    def read(self, timeout: float) -> Delivery | None:
        if self._row >= self._first_live_row:
            time.sleep(timeout)
        due = self._first_live_row + int((time.monotonic() - self._began) * ROWS_PER_SECOND)
        if due <= (first := self._row):
            return None
        hour, start = divmod(first, ROWS_PER_HOUR)
        table = simulate_hour(hour, self._seed)
        self._row = min(due, first - start + ROWS_PER_HOUR)
        sent = [(row - first + start) * table.size // ROWS_PER_HOUR for row in (first, self._row)]
        table = table.slice(*sent)
        return Delivery(table, {"row": self._row}, lambda row: f"row/{first + row}")

    def at_end(self) -> bool:
        return False

    def checkpointed(self, position: Position) -> None:
        """There are no offsets to commit."""

    def status(self) -> Status:
        return Status()

    def close(self) -> None:
        """Nothing is open."""
