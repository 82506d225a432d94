"""The evidence of a slow leak, which the views' references would follow.

While a field's recent level is within 1 σ of its long-run level, an *anchor* copies that level and
its variance. Once it leaves, the anchor stays, and with z its distance from there:

    drift = ν / 2 · log(1 + z² / ν)

ν counts the independent stretches of the field's history. It is small for a field that has always
wandered, and about 0 for one that has always climbed, so those hardly ever reach `THRESHOLD`.
"""

from anydensity._anomaly.state import RECENT, SEASONAL
from anydensity._anomaly.views import RECENT_MEMORY, nearer
from anydensity._jit.arrays import Record
from anydensity._jit.decorators import borrowing_inlined
from anydensity._jit.logs import log

THRESHOLD = 20.0  # 23 σ for a steady field. Random walks add no incidents at 20, and double at 16
_MAX_DOF = 10.0
_MIN_VALUES = 256  # before a field has an anchor


@borrowing_inlined
def evidence(field: Record, reading: Record) -> float:
    if not field.anchor_dof:
        return 0.0
    value = reading.value - reading.season
    away = nearer(field.levels[RECENT] - field.anchor, value - field.anchor)
    square = away * away / field.anchor_variance
    if square <= 1:
        return 0.0
    return float(field.anchor_dof / 2 * log(1 + min(square / field.anchor_dof, 1e300)))


@borrowing_inlined
def learn(field: Record, reading: Record) -> None:
    variance = max(field.variances[SEASONAL], reading.floor)
    away = field.levels[RECENT] - field.levels[SEASONAL]
    if field.count > _MIN_VALUES and away * away <= variance:
        stretches = field.count / RECENT_MEMORY * field.variances[RECENT] / variance
        field.anchor, field.anchor_variance = field.levels[SEASONAL], variance
        field.anchor_dof = min(stretches, _MAX_DOF) if stretches > 0.1 else 0.0
