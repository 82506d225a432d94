"""What scoring a table gives."""

from dataclasses import dataclass, field

import numpy as np

from anydensity._anomaly.alert import Alert, Event
from anydensity._data.predictions import Predictions
from anydensity._jit.arrays import Bools, Floats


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

    @classmethod
    def blank(cls, size: int, rejected: dict[int, str]) -> "Scores":
        numbers = np.full((3, size), np.nan)
        return cls(numbers[0], numbers[1], numbers[2], np.zeros(size, np.bool_), dict(rejected))
