"""What the detector's kernel takes and gives, and what its parts hand to each other."""

from typing import NamedTuple

import numpy as np

from anydensity._anomaly.calibration import Calibration
from anydensity._anomaly.state import Shape
from anydensity._anomaly.views import READING
from anydensity._jit.arrays import Bools, Floats, Ints, Record, Singles
from anydensity._sequence.estimate import Estimate
from anydensity._sequence.layout import Layout
from anydensity._sequence.own import GlobalPrior
from anydensity._sequence.work import new_work

NOTICE = np.dtype([("row", "i8"), ("incident", "i8"), ("event", "i8"), ("since", "f8")])
"""A record that raised an alert, an event of `decision.py`, or both."""
FINDING = np.dtype(
    [
        ("evidence", "f8"),  # NaN where the record lacks the field
        ("blamed", "f8"),
        ("stuck", "f8"),
        ("season", "f8"),
        # What was expected of a number, in the view where it is furthest out.
        ("low", "f8"),
        ("median", "f8"),
        ("high", "f8"),
    ]
)
"""One field of such a record."""


class Records(NamedTuple):
    """`rows` [n, width], and [n] of the rest."""

    rows: Floats
    global_log_density: Floats  # NaN for a record that only trains the key's own members
    patterns: Ints
    times: Floats  # seconds since 1970
    moments: Floats  # seconds since Monday began
    in_range: Bools  # whether it passed the global gate. One that did not may be usual for its key


class Policy(NamedTuple):
    """When to alert, and how long to remember. A rate by the second needs a clock to count."""

    alert_rate: float
    alerts_per_second: float
    incident_rate: float
    incidents_per_second: float
    memory: float  # seconds, if above 0
    ruled: bool  # whether any field has a direction or a least change
    directions: Floats  # [d] 1 where only rises count, -1 where only drops
    min_changes: Floats  # [d]


class Setting(NamedTuple):
    """What is the same for all keys, and does not learn."""

    layout: Layout
    prior: GlobalPrior
    policy: Policy


class Shared(NamedTuple):
    """What all keys learn together."""

    calibration: Calibration
    peaks: Record  # [1] of PEAKS
    burstiness: Floats  # [width or more, 2] one less the keys' mean `excess_share`
    totals: Floats  # the counts of records and of incidents, then the whole feed's clock


class Detections(NamedTuple):
    """The output, for n records with room for m notices."""

    scores: Floats  # [3, n] log density, surprise, p-value
    anomaly: Bools
    seasons: Singles  # [n, d, 2] each field's season and its spread's factor; [0, d, 2] if untimed
    bands: Floats  # [n, d, 3] each number's expected low, median and high; [0, d, 3] if not wanted
    noted: Ints  # [1] how many notices there are
    notices: Record  # [m] of NOTICE
    findings: Record  # [m, width] of FINDING
    members: Floats  # [m, layout.size] the key's own members, before they learned the record

    @classmethod
    def empty(cls, shape: Shape, n: int, m: int, banded: bool = False) -> "Detections":
        layout = shape.layout
        seasons = np.empty((n * layout.timed, layout.d, 2), np.float32)
        noted = np.empty(m, NOTICE), np.empty((m, shape.width), FINDING), np.empty((m, layout.size))
        each = np.empty((3, n)), np.zeros(n, np.bool_), seasons, np.empty((n * banded, layout.d, 3))
        return cls(*each, np.zeros(1, np.int64), *noted)

    def grown(self) -> "Detections":
        """With room for four times the notices."""
        notices, findings, members = (np.concatenate([it] * 4) for it in self[-3:])
        return self._replace(notices=notices, findings=findings, members=members)


class Work(NamedTuple):
    """Scratch arrays."""

    members: Floats  # see `_sequence/work.py`
    readings: Record  # [width] of READING

    @classmethod
    def empty(cls, shape: Shape) -> "Work":
        readings = np.zeros(shape.width, READING)
        readings["factor"] = 1
        return cls(new_work(shape.layout), readings)


class When(NamedTuple):
    time: float  # NaN if unknown
    moment: float  # of the week; without a time, that of the key's last record
    pace: float  # the key's seconds for each record; 0 while that is unknown
    gap: float  # steps from its last record


class Arrival(NamedTuple):
    """The record in hand, its key's row of `States`, and the scratch arrays."""

    place: int  # among the records
    row: Floats
    when: When
    state: Floats
    small: Singles
    calendars: Record
    fields: Record
    key: Record
    work: Floats
    readings: Record


class Counted(NamedTuple):
    """What counts toward an alert and an incident: not the fields that rules excuse."""

    p_value: float
    strength: float
    sudden: float


class Verdict(NamedTuple):
    """A record's scores."""

    estimate: Estimate
    pattern: int
    raw: float
    surprise: float
    p_value: float  # 1 while the calibration is too young to alert
    joint: float
    strength: float
    counted: Counted
