"""From the kernel's notices to alerts and events."""

import math
from dataclasses import replace

from anydensity._anomaly.alert import Alert, Raised
from anydensity._anomaly.arguments import Detections
from anydensity._anomaly.blame import Evidence
from anydensity._anomaly.decision import BECAME_NORMAL, OPENED, RECOVERED, WIDER, WORSE
from anydensity._anomaly.detector import Detector, DetectorConfig
from anydensity._data.batch import Batch
from anydensity._data.context import key_fields
from anydensity._data.schema import Schema
from anydensity._data.values import label

_REASONS = {RECOVERED: "recovered", BECAME_NORMAL: "became_normal"}


def raised(
    schema: Schema, detector: Detector, config: DetectorConfig, batch: Batch, found: Detections,
    alerts: bool,
) -> Raised:  # fmt: skip
    """The events and, if wanted, the `alerts` of a batch, whose rows count from `batch.start`.

    Call it once, as it keeps the detector's open incidents.
    """
    out, notices = Raised([], []), found.notices[: found.noted[0]].tolist()
    wanted = [(place, *it) for place, it in enumerate(notices) if alerts or it[2]]
    if not wanted:
        return out
    entries = [it.frozen() for it in schema.columns]
    columns, context, options = batch.table.columns, batch.context, config.options
    names = [it.name for it in entries if it.vocabulary and it.name in columns]
    known = config.shape.layout, config.setting.prior, detector.settled_member
    for place, i, number, event, since in wanted:
        row, (_, surprise, p_value) = int(batch.places[i]), found.scores[:, i].tolist()
        labels = {name: label(columns[name][row]) for name in names}
        findings, members = found.findings[place].copy(), found.members[place].copy()
        evidence = Evidence(entries, batch.rows[i].copy(), labels, findings, members, *known)
        key, time = context.keys[i] if context.keys else "", time_of(context.times[i])
        if alerts and found.anomaly[i]:
            parts = key_fields(key, options)
            alert = Alert(batch.start + row, number, parts, time, surprise, p_value, evidence)
            out.alerts.append(alert)
        events = []
        if event in (OPENED, WIDER, WORSE):
            fields = evidence.for_incident()
            if event != WIDER or not detector.incidents.blames(key, fields):
                events = [detector.incidents.report(key, options, number, fields, time_of(since))]
        elif event:
            events = detector.incidents.resolve(key, options, _REASONS[event])
        when = {"row": batch.start + row, "time": time, "surprise": surprise}
        out.events.extend(replace(it, **when) for it in events)
    return out


def placed(found: Raised, row: int, seconds: float) -> Raised:
    """What no record raised, as raised at this row and time."""
    time = time_of(seconds)
    alerts = [replace(it, row=row, time=time) for it in found.alerts]
    return Raised(alerts, [replace(it, row=row, time=time) for it in found.events])


def time_of(seconds: float) -> float | None:
    return None if math.isnan(seconds) else float(seconds)
