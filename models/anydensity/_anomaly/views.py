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

import numpy as np

from anydensity._anomaly.state import LONG_RUN, PREVIOUS, RECENT, SEASONAL, VIEWS
from anydensity._jit.arrays import Record
from anydensity._jit.decorators import borrowing_inlined
from anydensity._jit.logs import log

READING = np.dtype(
    [
        ("value", "f8"),  # NaN where the record lacks the field; for a label, its surprisal
        ("season", "f8"),
        ("factor", "f8"),  # of the spread, at this time of day and week
        ("gap", "f8"),  # steps since the field's last value
        ("floor", "f8"),  # the least variance, from the field's resolution
        ("doubt", "f8"),  # the same, while the key has had few values
        ("residuals", "f8", VIEWS),
        ("squares", "f8", VIEWS),  # z²
        ("raw", "f8"),  # the evidence before its excess is scaled down
        ("evidence", "f8"),
        ("sudden", "f8"),  # the same, mostly from the last view
        ("drift", "f8"),
        ("stuck", "f8"),  # repeats, in a field that does not repeat
        ("roughness", "f8"),  # see `roughness`; NaN for a constant or a label
        ("excused", "f8"),  # 1 if a rule does not care about this move
    ]
)
"""One field of the record in hand. Nothing in it outlasts the record."""

ORDINARY = 3.5  # evidence that a Gaussian passes 2% of the time
NEAR = 4.0  # steps after which a field's last values say little of its next
YOUNG = 32.0  # values over which the doubt of a new key's field fades
RECENT_MEMORY, PREVIOUS_MEMORY = 64.0, 3.0
SHUFFLED = 1.2  # the roughness of independent values: 1 + 1 / (2 · PREVIOUS_MEMORY − 1)
_SEQUENTIAL = 0.95  # under this roughness, the two short views are used
_DOF = 4.0
_FARTHEST = 1e60  # z²; the product of three cannot overflow
_LEAST_RATIO = 0.05  # a drop to under this share of the level counts as a drop to it
_USUAL_EXCESS = 0.02  # for each value; a Gaussian has 0.014
_FREE_EXCESS = 32.0  # about one gross fault, which does not make a field bursty
_BORROWING = 512.0  # values over which a key stops being as bursty as its peers
_SUDDEN_SHARE = 0.75  # of the last view, in `sudden`
_PER_REPEAT = 3.0  # evidence, times the logarithm of a stuck field's repeats
_PER_NAT = 0.75  # so that a label counts about as a number of the same probability does


@borrowing_inlined
def nearer(first: float, second: float) -> float:
    return first if abs(first) < abs(second) else second


@borrowing_inlined
def variance(field: Record, reading: Record, view: int) -> float:
    return float(max(field.variances[view], reading.floor, reading.doubt))


@borrowing_inlined
def read_number(field: Record, reading: Record, share: float) -> None:
    """Complete `reading`, from its `value` to its `doubt`. `share` is from `excess_share`."""
    adjusted, scaling = reading.value - reading.season, 1 / reading.factor
    residuals, squares = reading.residuals, reading.squares
    residuals[LONG_RUN] = _long_run_residual(field, reading.value)
    for view in range(SEASONAL, VIEWS):
        residual = adjusted - field.levels[view]
        if field.blamed and view != SEASONAL:  # going back to where it was is no new evidence
            residual = nearer(residual, adjusted - field.before)
        residuals[view] = residual * scaling
    for view in range(VIEWS):
        squares[view] = min(residuals[view] ** 2 / variance(field, reading, view), _FARTHEST)
    reading.roughness = roughness(field, reading)
    if not (reading.roughness < _SEQUENTIAL and reading.gap <= NEAR):
        squares[RECENT] = squares[PREVIOUS] = squares[SEASONAL]
    product = 1.0
    for view in range(PREVIOUS):
        product *= 1 + squares[view] * (1 / _DOF)
    slower, last = log(product), log(1 + squares[PREVIOUS] * (1 / _DOF))
    sudden = VIEWS * ((1 - _SUDDEN_SHARE) / PREVIOUS * slower + _SUDDEN_SHARE * last)
    _weigh(reading, slower + last, sudden, share)
    if reading.stuck:
        reading.evidence += _PER_REPEAT * log(reading.stuck)


@borrowing_inlined
def read_label(field: Record, reading: Record, share: float) -> None:
    """The same for a categorical field, whose `value` is −log of its label's probability."""
    raw = _PER_NAT * max(reading.value - field.levels[LONG_RUN], 0.0) if field.count else 0.0
    reading.drift, reading.roughness = 0.0, np.nan
    _weigh(reading, raw, raw, share)


@borrowing_inlined
def _weigh(reading: Record, raw: float, sudden: float, share: float) -> None:
    reading.raw, reading.evidence, reading.sudden = raw, raw, sudden
    if raw > ORDINARY:
        reading.evidence = ORDINARY + share * (raw - ORDINARY)
        reading.sudden = sudden * reading.evidence / raw


@borrowing_inlined
def has_ratios(field: Record) -> bool:
    """Whether a drop is measured as a ratio: a skewed count's 0 is far, though within 3 σ."""
    return bool(not field.linear and field.levels[LONG_RUN] > 0)


@borrowing_inlined
def _long_run_residual(field: Record, value: float) -> float:
    level = field.levels[LONG_RUN]
    if value < level and has_ratios(field):
        return float(level * log(max(value / level, _LEAST_RATIO)) + min(value, 0.0))
    return float(value - level)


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
def excess_share(field: Record, memory: float, peers: float) -> float:
    """How much of its evidence beyond `ORDINARY` counts. `peers` is the other keys' mean of it."""
    allowed = _USUAL_EXCESS * min(field.count, memory) + _FREE_EXCESS
    share = allowed / field.excess if field.excess > allowed else 1.0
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
