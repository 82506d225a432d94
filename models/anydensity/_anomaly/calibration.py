"""From a raw score to one that compares across keys and patterns, and on to a p-value.

Scores are counted in decayed histograms over asinh(score / 2), which is fine near 0 and never
saturates in order. A quantile map [6] holds a group's count, its decayed count, and its knots: the
median and the 90%, 99% and 99.9% quantiles. `map_score` is linear between knots, and takes a
group's to those of all records. Then, with n recent scores:

    p(s) = (1 + the count in the bin of s or above) / (n + 1)    up to the tail's edge
    p(s) = share · exp(−(s − edge) / scale)                      beyond it
"""

import math
from typing import NamedTuple

import numpy as np

from anydensity._anomaly.patterns import YOUNG
from anydensity._jit.arrays import Floats, Singles
from anydensity._jit.decorators import borrowing_inlined, inlined, subroutine
from anydensity._jit.simd.floats import to_bits
from anydensity._jit.simd.masks import larger, smaller
from anydensity._jit.simd.pointers import pointer
from anydensity._jit.simd.vectors import LANES, load, put, store, total
from anydensity._sequence.layout import KEY_BINS, MAP_SIZE

BINS = 1024
_LOW, _HIGH = -3.0, 7.0  # of asinh(score / 2)
_MEDIAN_TRUST, _TRUST = 2.0, 16.0  # scores that it takes to outweigh the parent's knot
_MAP_MEMORY = 2.0**15
_TAIL_MEMORY = 2.0**16
_MIN_SCORES = 16  # of its kind, before a record can alert
# The knots that are assumed until records have shown their own.
DEFAULT_MAP = np.array([0.0, 0.0, 0.0, 2.5, 6.0, 9.5])
# The tail: its count and decayed count; where the fitted part starts, its share and its scale.
EDGE, SHARE, SCALE = 2, 3, 4
FIRST_TAIL = (0.0, 0.0, 0.0, 1.0, 4.0)


_EDGES = np.append(2 * np.sinh(np.linspace(_LOW, _HIGH, BINS + 1)[1:-1]), np.inf)  # upper ones
# The leading bits of |score| + 2 give a span that holds one edge at most. Here are the bins of
# the spans' lower ends, for a positive and a negative score in turn.
_DROPPED, _TWO, _FARTHEST = 44, 1024 << 52, 2040.0
_ENDS = (_TWO + (np.arange(10 * 256 + 1) << _DROPPED)).view(np.float64) - 2
_GUESSES = _EDGES.searchsorted(np.c_[_ENDS[:-1], -_ENDS[1:]].ravel(), "right").astype(np.int16)


class Calibration(NamedTuple):
    """The detector's arrays, with one quantile map after another in the order of `patterns.py`."""

    maps: Floats
    counts: Singles
    tail: Floats
    tail_counts: Singles
    shares: Singles


class Scale(NamedTuple):
    """What one record's score goes through: its pattern's map and then, unless young, its key's."""

    common: Calibration
    pattern: int
    own: Floats


@borrowing_inlined
def calibrate(scale: Scale, raw: float) -> tuple[float, float]:
    """The surprise and the p-value of a raw score."""
    it, everyone = scale.common, pointer(scale.common.maps, 0)
    score = map_score(raw, everyone[scale.pattern * MAP_SIZE :], everyone)
    if scale.pattern != YOUNG:
        score = map_score(score, scale.own, everyone)
    score -= everyone[2]
    return score, p_value(score, bin_of(score), pointer(it.tail, 0), pointer(it.shares, 0))


@borrowing_inlined
def is_grown(scale: Scale) -> bool:
    """Whether there have been enough scores for a p-value to raise an alert."""
    alike = scale.common.maps[YOUNG * MAP_SIZE if scale.pattern == YOUNG else 0]
    return bool(alike >= _MIN_SCORES and scale.common.tail[0] >= 2 * _MIN_SCORES)


@borrowing_inlined
def learn(scale: Scale, raw: float, surprise: float, own_counts: Singles, keyed: bool) -> None:
    it, place = scale.common, bin_of(raw)
    everyone, counts = pointer(it.maps, 0), pointer(it.counts, 0)
    alike, alike_counts = everyone[scale.pattern * MAP_SIZE :], counts[scale.pattern * BINS :]
    own_place = bin_of(map_score(raw, alike, everyone)) // (BINS // KEY_BINS) if keyed else 0
    if count(alike, alike_counts, BINS, place):
        fit_knots(alike, alike_counts, BINS, everyone)
    if scale.pattern != YOUNG:
        if count(everyone, counts, BINS, place):
            fit_knots(everyone, counts, BINS, pointer(DEFAULT_MAP, 0))
        if keyed and count(scale.own, own_counts, KEY_BINS, own_place):
            fit_knots(scale.own, own_counts, KEY_BINS, everyone)
    tail, tail_counts = pointer(it.tail, 0), pointer(it.tail_counts, 0)
    if count(tail, tail_counts, BINS, bin_of(surprise)):
        fit_tail(tail, tail_counts, pointer(it.shares, 0))


@inlined
def bin_of(score: float) -> int:
    """The bin of asinh(score / 2), without a logarithm."""
    span = (to_bits(smaller(_FARTHEST, abs(score)) + 2) - _TWO) >> _DROPPED
    guess = pointer(_GUESSES, 0)[2 * span + (score < 0)]
    return int(guess + (score > pointer(_EDGES, 0)[guess]))


@inlined
def _score(place: float, bins: int) -> float:
    return 2 * math.sinh(_LOW + place / bins * (_HIGH - _LOW))


@inlined
def count(head: Floats, counts: Singles, bins: int, place: int) -> bool:
    """Add a score to `counts` [bins] and to both totals in `head`. Returns whether to refit."""
    counts[place] += np.float32(1)
    head[0] += 1
    head[1] += 1
    n = np.int64(head[0])
    return bool(not n & 7 and not n & (7 if n <= 32 else 31 if n <= 1024 else (bins >> 1) - 1))


@inlined
def _decay(head: Floats, counts: Singles, bins: int, memory: float) -> None:
    """A young model's scores soon change, so it keeps about the later half of them."""
    kept = smaller(smaller(head[1], larger(head[0] / 2, 64.0)), memory)
    for b in range(0, bins, LANES):  # adding and taking 1e-12 clears what would turn subnormal
        store(counts, b, load(counts, b) * (kept / head[1]) + 1e-12 - 1e-12)
    head[1] = kept


@subroutine
def _quantile(counts: Singles, bins: int, above: float) -> float:
    """The score that has this many counts above it."""
    b = bins
    while b:
        some = total(load(counts, b - LANES))
        if some >= above:
            break
        b, above = b - LANES, above - some
    while b and counts[b - 1] < above:
        b, above = b - 1, above - counts[b - 1]
    return _score(b - above / counts[b - 1] if b else 0.0, bins)


@subroutine
def fit_knots(quantile_map: Floats, counts: Singles, bins: int, parent: Floats) -> None:
    """Decay `counts` [bins], and write the knots of `quantile_map`.

    Each gap between knots is shrunk toward the parent's, the more so the fewer scores lie up there.
    """
    _decay(quantile_map, counts, bins, _MAP_MEMORY)
    n = quantile_map[1]
    below = _quantile(counts, bins, n / 2)
    quantile_map[2] = (n * below + _MEDIAN_TRUST * parent[2]) / (n + _MEDIAN_TRUST)
    stretch, evidence, above = 1.0, n / 2, n
    for knot in range(3, 6):
        above /= 10
        here, usual = _quantile(counts, bins, above), parent[knot] - parent[knot - 1]
        own = (here - below) / usual
        stretch = larger((evidence * own + _TRUST * stretch) / (evidence + _TRUST), 0.25)
        quantile_map[knot] = quantile_map[knot - 1] + stretch * usual
        stretch, evidence, below = larger(stretch, 0.5), above, here


@inlined
def map_score(score: float, quantile_map: Floats, parent: Floats) -> float:
    """The score that lies among the parent's knots where `score` lies among the group's."""
    if quantile_map[0] < 8:
        return score
    height = parent[2] + smaller(score - quantile_map[2], 0.0)
    for knot in range(2, 5):  # a sum over the gaps, as a branch on the score is hard to predict
        gap = quantile_map[knot + 1] - quantile_map[knot]
        rise = larger(score - quantile_map[knot], 0.0)
        covered = smaller(rise, gap) if knot < 4 else rise
        height += covered * ((parent[knot + 1] - parent[knot]) / gap)
    return float(height)


@inlined
def p_value(score: float, place: int, tail: Floats, shares: Singles) -> float:
    """The share of recent scores in its bin or above. Past the highest few, a fitted tail."""
    if score <= tail[EDGE]:
        return float(shares[place])
    return float(larger(tail[SHARE] * math.exp((tail[EDGE] - score) / tail[SCALE]), 1e-300))


@subroutine
def fit_tail(tail: Floats, counts: Singles, shares: Singles) -> None:
    """Decay `counts` [BINS], and write `tail` [5] and each bin's p-value to `shares` [BINS].

    The exponential's scale comes from quantiles, so that a few extreme scores cannot stretch it.
    """
    _decay(tail, counts, BINS, _TAIL_MEMORY)
    n, above, edge, beyond = tail[1], 0.0, BINS, 0.0
    top, each = smaller(larger(n / 64, smaller(n / 8, 8.0)), 24.0), 1 / (n + 1)
    for b in range(BINS - 1, -1, -1):
        if above <= top:
            edge, beyond = b + 1, above
        above += counts[b]
        put(shares, b, smaller((above + 1) * each, 1.0))
    tail[EDGE], tail[SHARE] = _score(float(edge), BINS), (beyond + 1) * each
    reach = _quantile(counts, BINS, top / 2) - _quantile(counts, BINS, 3 * top)
    tail[SCALE] = larger(reach / math.log(6), 0.25)
