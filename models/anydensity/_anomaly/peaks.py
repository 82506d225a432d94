"""The thresholds at which incidents open, from the peaks of earlier records.

Neighbouring records are no independent trials, so each block of 32 gives one peak for each channel.
The highest 30% of them are an exponential tail, with a scale from their mean excess:

    threshold = edge + scale · (margin · log(30% / the rate of incidents for a block) + rise)

Incidents are left out, so that one does not hide the next. Only where a key has far more of them
than its rate allows does the threshold rise to their peaks: what it does that often is ordinary.
"""

import math

from anydensity._anomaly.state import CHANNELS, PEAK_BINS, SUSTAINED
from anydensity._jit.arrays import Record, Singles
from anydensity._jit.decorators import borrowing_inlined, subroutine

BLOCK = 32
MIN_BLOCKS = 6  # before there is a threshold
_PER_UNIT = 24.0  # bins for each unit of log(1 + peak); the last starts at 51
_MEMORY = 2048.0  # blocks
_TAIL_SHARE = 0.3
_MAX_EXCESS = 6.0  # times the tail's median excess, so that faults do not stretch it
# A few peaks say little, so each channel's scale starts from a usual one, worth so many of them.
_USUAL_SCALES, _USUAL_WORTH = (1.0, 0.5, 0.3), 8.0
_LEAST_SCALE = 0.05  # of the edge
_LEAST = 6.0, 3.0, 2.0  # thresholds for one field: a noiseless one's are no lower than a Gaussian's
_LEAST_RISE = 0.25  # from the median peak to the threshold, as for a key that never varies
# One field's tail is heavier than exponential, and that of the mean of many is lighter but starts
# later. With w = 1 / √fields, the margin is the first plus w times the second; the rise is 1 − w
# times the third.
_MARGIN, _NARROW_MARGIN, _WIDE_RISE = 0.85, 0.75, 1.15
_OFTEN, _FREE_INCIDENTS = 16.0, 3.0  # times the rate, and how many more, before thresholds rise
_STEEPNESS = 3.0  # each incident beyond that many takes so many from what may open
_PEERS_WORTH = 8.0  # blocks of a key's own
_YOUNG_RECORDS = 4.0  # a key's thresholds are 1 + this / its records times higher


@borrowing_inlined
def _place_of(peak: float) -> int:
    return int(min(_PER_UNIT * math.log1p(peak), PEAK_BINS - 1))


@borrowing_inlined
def _peak_at(place: float) -> float:
    return math.expm1(place / _PER_UNIT)


@borrowing_inlined
def count(counts: Singles, highest: Record) -> None:
    """Add each channel's `highest` to `counts` [CHANNELS, PEAK_BINS]."""
    for channel in range(CHANNELS):
        counts[channel, _place_of(highest[channel])] += 1


@borrowing_inlined
def count_burst(counts: Singles, highest: Record) -> None:
    """Count it so often that the quick channels' thresholds rise to it. The slow one's stays."""
    for channel in range(SUSTAINED):
        counts[channel, _place_of(highest[channel])] += _FREE_INCIDENTS


@subroutine
def _quantile(counts: Singles, others: Singles, worth: float, channel: int, above: float) -> float:
    """The peak with so many `above` it, among `counts` + `worth` · `others`; else 0."""
    for place in range(PEAK_BINS - 1, -1, -1):
        here = counts[channel, place] + worth * others[channel, place]
        if here >= above:
            return _peak_at(place + 1 - above / here)
        above -= here
    return 0.0


@subroutine
def learn(peaks: Record, highest: Record) -> float:
    """Add an ordinary block, and fit the tails when that is due. Returns the share that is kept."""
    count(peaks.counts, highest)
    peaks.blocks += 1
    peaks.weight += 1
    if peaks.blocks < MIN_BLOCKS or (peaks.blocks > 64 and peaks.blocks % 8):
        return 1.0
    kept = min(_MEMORY / peaks.weight, 1.0)
    decay(peaks.counts, kept)
    peaks.weight *= kept
    counts, tail = peaks.counts, _TAIL_SHARE * peaks.weight
    for channel in range(CHANNELS):
        edge = _quantile(counts, counts, 0.0, channel, tail)
        most = _MAX_EXCESS * (_quantile(counts, counts, 0.0, channel, tail / 2) - edge)
        excess = 0.0
        for place in range(PEAK_BINS):
            if counts[channel, place]:
                excess += counts[channel, place] * min(max(_peak_at(place + 0.5) - edge, 0.0), most)
        peaks.median[channel] = _quantile(counts, counts, 0.0, channel, peaks.weight / 2)
        usual = _USUAL_SCALES[channel]
        ratio = max(excess / tail, _LEAST_SCALE * edge) / usual
        peaks.edge[channel] = edge
        peaks.scale[channel] = usual * ratio ** (tail / (tail + _USUAL_WORTH))
    return float(kept)


@subroutine
def decay(counts: Singles, kept: float) -> None:
    for channel in range(CHANNELS if kept < 1 else 0):
        for place in range(PEAK_BINS):
            left = counts[channel, place] * kept
            counts[channel, place] = left if left > 1e-6 else 0.0


@subroutine
def set_thresholds(key: Record, peers: Record, rate: float, width: int) -> None:
    """From its own peaks and its `peers`', for `rate` incidents a record of `width` fields."""
    own, target = key.peaks, rate * BLOCK
    mine = own.weight if own.blocks >= MIN_BLOCKS else 0.0
    theirs = _PEERS_WORTH if peers.blocks >= MIN_BLOCKS else 0.0
    if not mine + theirs:
        return
    share = mine / (mine + theirs)
    reach = (_MARGIN + _NARROW_MARGIN / math.sqrt(width)) * math.log(_TAIL_SHARE / target)
    reach += _WIDE_RISE * (1 - 1 / math.sqrt(width))
    often = _OFTEN * target * own.weight + _FREE_INCIDENTS
    for channel in range(CHANNELS):
        threshold = share * (own.edge[channel] + reach * own.scale[channel])
        threshold += (1 - share) * (peers.edge[channel] + reach * peers.scale[channel])
        threshold = max(threshold, _LEAST[channel] / math.sqrt(width))
        threshold *= 1 + _YOUNG_RECORDS / key.records
        passed, frequent = 0.0, 0.0
        for place in range(_place_of(threshold), PEAK_BINS):
            passed += own.counts[channel, place] + key.incident_peaks[channel, place]
        if passed > often:
            rank = max(often - _STEEPNESS * (passed - often), target * own.weight + 0.5)
            frequent = _quantile(own.counts, key.incident_peaks, 1.0, channel, rank)
        key.medians[channel] = share * own.median[channel] + (1 - share) * peers.median[channel]
        key.thresholds[channel] = max(threshold, frequent, key.medians[channel] + _LEAST_RISE)
