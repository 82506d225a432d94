"""From the fields' evidence and the joint view to a record's raw score.

    fields   = 0.9 · the root mean square of the evidence + 0.1 · the largest
    strength = fields + 0.08 · joint + 0.4 · unexplained

*Joint* is how strange the record is for the key's own members and the stack, less its mean. What is
*unexplained* of it no one field shows, as with a broken relation. The score depends on how smooth
the key's fields are. Where records are independent, it is fields + 0.25 · joint + 0.75 ·
unexplained. Where they are a sequence, faults last, so it is the root mean square of the strength
over the last few records and the last 80.
"""

import math
from typing import NamedTuple

from anydensity._anomaly.views import ORDINARY, SHUFFLED
from anydensity._jit.arrays import Record
from anydensity._jit.decorators import borrowing_inlined
from anydensity._sequence.averages import clip, rate_of

_LARGEST_SHARE = 0.1  # so that one field among hundreds still counts
# The joint view varies more than the fields do, and has heavier tails.
_JOINT_WEIGHT, _JOINT_ALONE = 0.08, 0.25
_EXPLAINED, _JOINT_NOISE = 3.0, 5.0  # what a lone spike adds for its excess; the 98% quantile
_SEQUENCE_NOISE = 8.0  # more, as the relations between smooth fields wander
_UNEXPLAINED_WEIGHT, _UNEXPLAINED_ALONE = 0.4, 0.75
_JOINT_MEMORY, _JOINT_CLIP = 16384.0, 8.0
_ROUGH, _SMOOTH = 1.05, 0.85  # the mean roughness at which smoothing starts, and is whole
_QUICK_RATE, _SLOW_RATE, _SLOW_WEIGHT = 0.3, 0.012, 1.5
_MOST_QUICK, _MOST_SLOW = 30.0, 4.5  # strength that is remembered, so that a gross fault passes
_FALLEN = 0.5**2  # a record that is half as strong as the last few is no part of their fault
_MAX_GAIN = 30.0  # see `least_p_value`
_SEQUENCE_UNIT = 4.0  # gives both scores about the same quantiles


class Evidence(NamedTuple):
    """A record's fields, taken together."""

    fields: float
    sudden: float  # the same, mostly from the last view
    largest: float
    trust: float  # in the joint view, which knows nothing of bursts or of noisy hours
    smoothness: float  # from 0 for independent records, to 1


@borrowing_inlined
def combine(readings: Record, with_excused: bool) -> Evidence:
    count, squares, raw, sudden, largest, roughness, varying = 0, 0.0, 0.0, 0.0, 0.0, 0.0, 0
    for j in range(len(readings)):
        it = readings[j]
        if it.value != it.value:
            continue
        count += 1
        if it.roughness == it.roughness:
            roughness, varying = roughness + it.roughness, varying + 1
        if with_excused or not it.excused:
            squares, raw = (
                squares + it.evidence**2,
                raw + max(it.raw, it.in_joint) ** 2,
            )
            sudden, largest = sudden + it.sudden**2, max(largest, it.evidence)
    each = 1 / max(count, 1)
    fields = (1 - _LARGEST_SHARE) * math.sqrt(squares * each) + _LARGEST_SHARE * largest
    trust = math.sqrt(squares / raw) if raw > squares else 1.0
    smoothness = (_ROUGH - (roughness / varying if varying else SHUFFLED)) / (_ROUGH - _SMOOTH)
    return Evidence(
        fields, math.sqrt(sudden * each), largest, trust, min(max(smoothness, 0.0), 1.0)
    )


@borrowing_inlined
def centred(key: Record, joint: float, trust: float) -> float:
    """The joint view less the key's mean of it; 0 where either is unknown."""
    if not (key.joint_count and joint == joint):
        return 0.0
    away = joint - key.joint_mean
    return float(away * trust if away > 0 else away)


@borrowing_inlined
def _unexplained(evidence: Evidence, joint: float) -> float:
    """The part of the joint view that no field shows by itself."""
    noise = _JOINT_NOISE + _SEQUENCE_NOISE * evidence.smoothness
    return max(joint - _EXPLAINED * max(evidence.largest - ORDINARY, 0.0) - noise, 0.0)


@borrowing_inlined
def strength(evidence: Evidence, joint: float) -> float:
    return (
        evidence.fields
        + _JOINT_WEIGHT * max(joint, 0.0)
        + _UNEXPLAINED_WEIGHT * _unexplained(evidence, joint)
    )


@borrowing_inlined
def score(key: Record, evidence: Evidence, joint: float, near: bool) -> float:
    """Unless the record is `near` the key's last ones, it is taken to follow ordinary ones."""
    alone = (
        evidence.fields + _JOINT_ALONE * joint + _UNEXPLAINED_ALONE * _unexplained(evidence, joint)
    )
    if not evidence.smoothness:
        return alone
    quick, slow = (key.quick, key.slow) if near else (key.usual, key.usual)
    square = strength(evidence, joint) ** 2
    quick += _QUICK_RATE * (square - quick)
    slow += _SLOW_RATE * (min(square, _MOST_SLOW**2) - slow)
    smoothed = _SEQUENCE_UNIT * math.sqrt((quick + _SLOW_WEIGHT * slow) / (1 + _SLOW_WEIGHT))
    return alone + evidence.smoothness * (smoothed - alone)


@borrowing_inlined
def least_p_value(key: Record, evidence: Evidence, strength: float) -> float:
    """Earlier records can make a p-value 30 times smaller than the record's own, and no more.

    So the ordinary records that follow a fault raise no alert. Its own is that of an exponential.
    """
    spread = math.sqrt(max(key.usual - key.mean**2, 0.0))
    if not (evidence.smoothness and spread):
        return 0.0
    if strength < ORDINARY and strength**2 < _FALLEN * key.quick:
        return 1 / _MAX_GAIN
    return math.exp(-1 - max((strength - key.mean) / spread, -1.0)) / _MAX_GAIN


@borrowing_inlined
def follow(key: Record, strength: float) -> None:
    key.quick += _QUICK_RATE * (min(strength, _MOST_QUICK) ** 2 - key.quick) + 1e-30
    rate = rate_of(key.records, 1 / _SLOW_RATE)
    key.slow += rate * (min(strength, _MOST_SLOW) ** 2 - key.slow) + 1e-30


@borrowing_inlined
def learn(key: Record, strength: float, joint: float) -> None:
    """Learn a record that is in no incident. `joint` is not centred."""
    rate = rate_of(key.records / 2 - 0.5, _JOINT_MEMORY)
    key.usual += rate * (min(strength, _MOST_SLOW) ** 2 - key.usual) + 1e-30
    key.mean += rate * (min(strength, _MOST_SLOW) - key.mean) + 1e-30
    if joint == joint:
        step = clip(joint - key.joint_mean, _JOINT_CLIP) if key.joint_count else joint
        # Later records weigh more, since a young stack soon gets better.
        key.joint_mean += rate_of(key.joint_count / 2, _JOINT_MEMORY) * step
        key.joint_count += 1
