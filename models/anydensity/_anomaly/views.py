"""The evidence against one field, from how far it lies from its own history in four views.

| View | The value is measured from | Catches |
|---|---|---|
| `LONG_RUN` | Its long-run level | Shifts and saturation |
| `SEASONAL` | That, plus its daily and weekly profile | A missed job, a dip in the busy hour |
| `RECENT` | The level of its last 64 values, plus the profile | A step within a trend |
| `PREVIOUS` | The level of its last 3, plus the profile | Spikes, a change of spread |

Each view has the variance of its own residuals, which gives a z. Then

    evidence = Σ log(1 + z² / 4)

which is about 6 at 3.7 σ, 14 at 12 σ, and grows with the logarithm of the distance. A field that
passes `ORDINARY` more often or by more than a Gaussian would has that excess scaled down to a
Gaussian's. So every field's evidence has about the same tail, and a bursty one blunts no other.
"""

import math

import numpy as np

from anydensity._anomaly.state import LONG_RUN, PREVIOUS, RECENT, SEASONAL, VIEWS
from anydensity._jit.arrays import Floats, Record
from anydensity._jit.decorators import borrowing_inlined
from anydensity._jit.logs import log

READING = np.dtype(
    [
        ("value", "f8"),  # NaN where the record lacks the field; for a label, its surprisal
        ("season", "f8"),
        ("factor", "f8"),  # of the spread, at this time of day and week
        ("gap", "f8"),  # steps since the field's last value
        ("floor", "f8"),  # the least variance, from the field's resolution
        ("doubt", "f8"),  # the same, for a field that moves in steps or has had few values
        ("residuals", "f8", VIEWS),
        ("squares", "f8", VIEWS),  # z²
        ("raw", "f8"),  # the evidence before its excess is scaled down
        ("side", "i8"),  # 1 if it is beyond what is ordinary and low, and else 0
        ("evidence", "f8"),
        ("sudden", "f8"),  # the same, mostly from the last view
        ("in_joint", "f8"),  # the same by the reference model, which the joint view rests on
        ("drift", "f8"),
        ("stuck", "f8"),  # repeats, in a field that does not repeat
        ("roughness", "f8"),  # see `roughness`; NaN for a constant or a label
        ("excused", "f8"),  # 1 if a rule does not care about this move
    ]
)
"""One field of the record in hand. Nothing in it outlasts the record."""

ORDINARY = 3.5  # evidence that a Gaussian passes 2% of the time
BLAMED = 6.0  # and from which a field is to blame: 3.7 σ in every view
NEAR = 4.0  # steps after which a field's last values say little of its next
YOUNG = 32.0  # values over which the doubt of a new key's field fades
RECENT_MEMORY, PREVIOUS_MEMORY = 64.0, 3.0
SHUFFLED = 1.2  # the roughness of independent values: 1 + 1 / (2 · PREVIOUS_MEMORY − 1)
_SEQUENTIAL = 0.95  # under this roughness, the two short views are used
_DOF = 4.0
_CLIMBING = 0.02  # the roughness under which a field may be climbing steadily
_SMALL_MOVE = 3.0**2  # z² in the seasonal view
_LONG_TAIL = 9.0  # evidence; 6 σ
_FAR = 2.5**2  # z² under which a number is ordinary for the reference model
_FARTHEST = 1e100  # z²; the product of three cannot overflow
_STRETCH = 0.8  # a drop to 0 counts for 1 / (1 − this) times its size, and one halfway for 1.25
_SCHEDULED = 2.0**2  # z² in the long run, of a value that the seasonal view expects
_USUAL_EXCESS = 0.018  # for each value; a Gaussian has 0.014
_FREE_EXCESS = 32.0  # about one gross fault, which does not make a field bursty
_BORROWING = 512.0  # values over which a key stops being as bursty as its peers
_SUDDEN_SHARE = 0.6  # of the last view, in `sudden`
_PER_REPEAT = 3.0  # evidence, times the logarithm of the repeats of a stuck value or a rare label
_PER_NAT = 0.75  # so that a label counts about as a number of the same probability does


@borrowing_inlined
def nearer(first: float, second: float) -> float:
    return first if abs(first) < abs(second) else second


@borrowing_inlined
def variance(field: Record, reading: Record, view: int) -> float:
    return float(max(field.variances[view], reading.floor, reading.doubt))


@borrowing_inlined
def read_number(field: Record, reading: Record, memory: float, peers: Floats) -> None:
    """Complete `reading`, from its `value` to its `doubt`. The rest are for `excess_share`."""
    adjusted, residuals, squares = (
        reading.value - reading.season,
        reading.residuals,
        reading.squares,
    )
    level, stretch = field.levels[LONG_RUN], 1.0
    if reading.value < level and has_ratios(field):
        stretch = 1 / (1 - _STRETCH * (1 - max(reading.value, 0.0) / level) ** 2)
    residuals[LONG_RUN] = stretch * (reading.value - level)
    for view in range(SEASONAL, VIEWS):
        residual = adjusted - field.levels[view]
        if view >= RECENT:
            residual = _short_residual(field, reading, view - RECENT, residual)
        residuals[view] = residual / reading.factor
    for view in range(VIEWS):
        squares[view] = min(residuals[view] ** 2 / variance(field, reading, view), _FARTHEST)
    # What is usual at this time, such as a nightly job, is not far from the long run either.
    squares[LONG_RUN] = min(squares[LONG_RUN], max(stretch**2 * squares[SEASONAL], _SCHEDULED))
    reading.roughness = roughness(field, reading)
    if not (reading.roughness < _SEQUENTIAL and reading.gap <= NEAR):
        dropped = stretch > 1 and squares[LONG_RUN] > max(squares[SEASONAL], _SCHEDULED)
        squares[RECENT] = squares[PREVIOUS] = squares[LONG_RUN if dropped else SEASONAL]
    product = 1.0
    for view in range(PREVIOUS):
        product *= 1 + squares[view] * (1 / _DOF)
    slower, last = log(product), log(1 + squares[PREVIOUS] * (1 / _DOF))
    sudden = VIEWS * ((1 - _SUDDEN_SHARE) / PREVIOUS * slower + _SUDDEN_SHARE * last)
    reading.side = residuals[strongest(reading)] < 0 if slower + last > ORDINARY else 0
    _weigh(field, reading, slower + last, sudden, memory, peers)
    if reading.stuck:
        reading.evidence += _PER_REPEAT * log(reading.stuck)


@borrowing_inlined
def _short_residual(field: Record, reading: Record, which: int, residual: float) -> float:
    """Going back to where it was is no new evidence. Nor is failing to make a small seasonal move.

    A profile takes a steady climb for a rise through each day, with a drop where the day ends.
    """
    move, usual = reading.season - field.seasons[which], field.variances[SEASONAL]
    if field.variances[PREVIOUS] < _CLIMBING * usual and move * move <= _SMALL_MOVE * usual:
        residual = nearer(residual, residual + move)
    if field.away:
        residual = nearer(residual, reading.value - reading.season - field.before[which])
    return residual


@borrowing_inlined
def in_joint(square: float, timed: bool) -> float:
    """The evidence of a z² by the reference model. Without times, a long tail is still news."""
    if square <= _FAR:
        return 0.0
    return VIEWS * log(1 + square * (1 / _DOF)) - (0.0 if timed else _LONG_TAIL)


@borrowing_inlined
def read_label(field: Record, reading: Record, memory: float, peers: Floats) -> None:
    """The same for a categorical field, whose `value` is −log of its label's probability."""
    raw = _PER_NAT * max(reading.value - field.levels[LONG_RUN], 0.0) if field.count else 0.0
    if raw > ORDINARY:  # one rare label after another
        raw += _PER_REPEAT * log(field.away + 1)
    reading.drift, reading.roughness, reading.side = 0.0, np.nan, 0
    _weigh(field, reading, raw, raw, memory, peers)


@borrowing_inlined
def _weigh(
    field: Record, reading: Record, raw: float, sudden: float, memory: float, peers: Floats
) -> None:
    reading.raw, reading.evidence, reading.sudden = raw, raw, sudden
    if raw > ORDINARY:
        share = excess_share(field, reading.side, memory, 1 - peers[reading.side])
        reading.evidence = ORDINARY + share * (raw - ORDINARY)
        reading.sudden = sudden * reading.evidence / raw


@borrowing_inlined
def has_ratios(field: Record) -> bool:
    """Whether a drop counts about as its logarithm would: a skewed count's 0 is within 3 σ."""
    return bool(field.levels[LONG_RUN] > 0 and not field.linear)


@borrowing_inlined
def below(field: Record, view: int, centre: float, distance: float) -> float:
    """The value whose residual in a view is −`distance`."""
    if view == LONG_RUN and has_ratios(field):
        return centre - 2 * distance / (1 + math.sqrt(1 + 4 * _STRETCH * (distance / centre) ** 2))
    return centre - distance


@borrowing_inlined
def roughness(field: Record, reading: Record) -> float:
    """The last view's variance over the seasonal one's: near 0 for a smooth series.

    It starts from that of independent values.
    """
    if field.variances[LONG_RUN] <= reading.floor:
        return np.nan
    ratio = min(field.variances[PREVIOUS] / max(field.variances[SEASONAL], reading.floor), 1.5)
    return float((field.count * ratio + YOUNG * SHUFFLED) / (field.count + YOUNG))


@borrowing_inlined
def excess_share(field: Record, side: int, memory: float, peers: float) -> float:
    """The share of evidence beyond `ORDINARY` that counts. `peers` is the other keys' mean."""
    allowed = _USUAL_EXCESS * min(field.count, memory) + _FREE_EXCESS
    share = allowed / field.excess[side] if field.excess[side] > allowed else 1.0
    if field.count < _BORROWING:
        share = min(share, peers / (peers + (1 - peers) * (1 - field.count / _BORROWING)))
    return float(share)


@borrowing_inlined
def strongest(reading: Record) -> int:
    """The view in which a number is furthest out."""
    best = SEASONAL
    for view in range(VIEWS):
        if reading.squares[view] > reading.squares[best]:
            best = view
    return best


@borrowing_inlined
def centre(field: Record, reading: Record, view: int) -> float:
    """The value that a view expects."""
    return float(field.levels[view] + (0.0 if view == LONG_RUN else reading.season))
