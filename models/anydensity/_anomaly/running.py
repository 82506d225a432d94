"""The two ways to call the detector's kernel on many records."""

from functools import partial

import numpy as np

from anydensity._anomaly import kernel
from anydensity._anomaly.arguments import Detections, Records, Setting, Shared, Work
from anydensity._anomaly.state import Shape, States
from anydensity._jit.arrays import Ints
from anydensity._jit.threads import by_key, threads_for, together

_FIELD_WORK = 40  # about the nanoseconds to score one value

_Known = tuple[States, Setting, Shared, int]


def in_order(
    records: Records, places: Ints, slots: Ints, known: _Known, shape: Shape, out: Detections
) -> Detections:
    """Learn or watch records, on one thread: each moves the calibration that all keys share."""
    work, done = Work.empty(shape), 0
    while True:
        done += kernel.detect(records, places[done:], slots[done:], *known, out, work)
        if done == len(slots):
            return out
        out = out.grown()


def key_by_key(
    records: Records, places: Ints, slots: Ints, known: _Known, shape: Shape, out: Detections
) -> None:
    """Score records. Their order changes nothing, so a key's members are factorised only once."""
    threads, tasks = threads_for(len(slots) * shape.width * _FIELD_WORK), []
    for some in by_key(slots, threads):
        some = some[np.argsort(slots[some], kind="stable")]
        given = records, places[some], slots[some], *known, out, Work.empty(shape)
        tasks.append(partial(kernel.detect, *given))
    together(tasks, threads)
