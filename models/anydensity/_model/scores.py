"""What scoring a table gives."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from anydensity._anomaly.alert import Alert, Event
from anydensity._data.predictions import Predictions
from anydensity._jit.arrays import Bools, Floats, Ints


class Trace(NamedTuple):
    """Some n records of the feed, with what was expected of their d numeric fields."""

    rows: Ints  # [n] in the table
    keys: list[str] | None
    times: Floats  # [n] NaN where unknown
    names: list[str]  # [d]
    values: Floats  # [n, d] after any transform
    bands: Floats  # [n, d, 3] the 1st, 50th and 99th percentiles


@dataclass(frozen=True)
class Scores:
    """One entry for each row. Numbers are NaN during warm-up and for the rows in `rejected`."""

    log_density: Floats
    surprise: Floats
    p_value: Floats
    anomaly: Bools
    rejected: dict[int, str]
    predictions: Predictions | None = None  # with a target
    alerts: list[Alert] = field(default_factory=list)  # raised while learning
    events: list[Event] = field(default_factory=list)  # of incidents, likewise
    traces: list[Trace] = field(default_factory=list)  # in order, from a learner that is `tracing`

    @classmethod
    def blank(cls, size: int, rejected: dict[int, str]) -> "Scores":
        numbers = np.full((3, size), np.nan)
        return cls(numbers[0], numbers[1], numbers[2], np.zeros(size, np.bool_), dict(rejected))
