"""The learner, what it gives, and its file."""

from anydensity._anomaly.alert import Alert, Event, Raised
from anydensity._classification import Target
from anydensity._model.learner import Learner
from anydensity._model.precompile import compile_late_kernels
from anydensity._model.scores import Scores, Trace
from anydensity._model.snapshot import Snapshot
from anydensity._state import clone
from anydensity._storage import modelfile
from anydensity._storage.files import (
    make_private_folder,
    open_private,
    sync_folder,
    write_atomically,
)
from anydensity._storage.segments import Segment, SegmentWriter

__all__ = [
    "Alert",
    "Event",
    "Learner",
    "Raised",
    "Scores",
    "Segment",
    "SegmentWriter",
    "Snapshot",
    "Target",
    "Trace",
    "clone",
    "compile_late_kernels",
    "make_private_folder",
    "modelfile",
    "open_private",
    "sync_folder",
    "write_atomically",
]
