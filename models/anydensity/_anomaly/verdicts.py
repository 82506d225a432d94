"""Scores one record: its key's members, then its fields' views, then the calibration."""

import numpy as np

from anydensity._anomaly import calibration, reading, scoring
from anydensity._anomaly.arguments import (
    Arrival,
    Counted,
    Detections,
    Records,
    Setting,
    Shared,
    Verdict,
)
from anydensity._anomaly.calibration import Scale
from anydensity._anomaly.patterns import YOUNG
from anydensity._anomaly.views import NEAR
from anydensity._jit.decorators import borrowing_inlined, subroutine
from anydensity._sequence import estimate
from anydensity._sequence import layout as at

HISTORY = 32  # records during which a key is calibrated as all keys are at that age
_MIN_VALUES = 8  # of each of a record's fields, before its joint view counts


@borrowing_inlined
def judge(
    it: Arrival, records: Records, factored: int, setting: Setting, shared: Shared, out: Detections
) -> Verdict:
    """Write the record's scores to `out`. A key changes only to take up its first state."""
    (layout, prior, policy), i, key = setting, it.place, it.key
    if not it.state[at.LEARNED]:
        estimate.start(it.state, layout, prior, it.work)
    if layout.timed:
        reading.expect_seasons(it, out.seasons[i])
    density = records.global_log_density[i]
    found = estimate.measure(it.state, it.small, layout, prior, it.row, density, factored, it.work)
    reading.read(it, setting, shared.burstiness)

    evidence = scoring.combine(it.readings, True)
    joint = found.joint if found.newest >= _MIN_VALUES else np.nan
    centred = scoring.centred(key, joint, evidence.trust)
    strength = scoring.strength(evidence, centred)
    raw = scoring.score(key, evidence, centred, it.when.gap <= NEAR)
    pattern = YOUNG if key.records < HISTORY else records.patterns[i]
    scale = Scale(shared.calibration, pattern, it.state[at.QUANTILE_MAP :])
    surprise, p_value = calibration.calibrate(scale, raw)
    p_value = max(p_value, scoring.least_p_value(key, evidence, strength))
    out.scores[0, i], out.scores[1, i], out.scores[2, i] = found.log_density, surprise, p_value

    p_value = p_value if calibration.is_grown(scale) else 1.0
    counted = Counted(p_value, strength, evidence.sudden)
    if policy.ruled:
        counted = _under_rules(it, found, joint, p_value, scale, setting)
    rate = policy.alert_rate
    if policy.alerts_per_second and shared.totals[2]:
        rate = min(policy.alerts_per_second * shared.totals[2], 0.5)
    out.anomaly[i] = counted.p_value <= rate
    return Verdict(found, pattern, raw, surprise, p_value, joint, strength, counted)


@subroutine
def _under_rules(
    it: Arrival, found: estimate.Estimate, joint: float, p_value: float, scale: Scale,
    setting: Setting,
) -> Counted:  # fmt: skip
    """A record whose excused fields are strange is scored again without them, and by itself."""
    left = reading.excuse(it, setting.policy, setting.layout.d)
    evidence = scoring.combine(it.readings, False)
    if left < found.observed and joint == joint:
        joint = estimate.joint_without(it.state, setting.layout, found, left, it.work)
    centred = scoring.centred(it.key, joint, evidence.trust)
    if left < found.observed:
        raw = scoring.score(it.key, evidence, centred, False)
        p_value = max(p_value, calibration.calibrate(scale, raw)[1])
    return Counted(p_value, scoring.strength(evidence, centred), evidence.sudden)
