"""Moves keys' blocks to other fields or labels. Each key keeps what it knows of the rest."""

import numpy as np

from anydensity._anomaly.state import Shape
from anydensity._data.recoding import Recoding
from anydensity._jit.arrays import Floats
from anydensity._sequence import recode
from anydensity._sequence.own import GlobalPrior


def recoded(
    blocks: Floats, old: Shape, new: Shape, recoding: Recoding, prior: GlobalPrior
) -> Floats:
    """`blocks` [m, old.size] as [m, new.size]. A new field starts as it does for a new key."""
    moved, members = np.zeros((len(blocks), new.size)), blocks[:, : old.layout.size].copy()
    moved[:, : new.layout.size] = recode.recoded(members, old.layout, new.layout, recoding, prior)
    source, target, places = old.views(blocks), new.views(moved), recoding.columns
    target.keys[:] = source.keys
    target.fields[:, places >= 0] = source.fields[:, places[places >= 0]]
    if new.layout.timed:
        kept = np.flatnonzero(recoding.numeric >= 0)
        target.calendars[:, kept] = source.calendars[:, recoding.numeric[kept]]
    if not recoding.same_fields:  # the joint view has another mean
        target.keys["joint_count"] = 0
    return moved
