"""What the detector does with a record besides scoring it."""

from enum import IntEnum


class Mode(IntEnum):
    SCORE = 0  # change nothing. Only its time can make it the next of its key's sequence
    SCORE_NEXT = 1  # the same, but it is the next even without a time
    WATCH = 2  # keep track of keys and incidents
    LEARN = 3  # and learn
