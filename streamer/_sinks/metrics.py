"""Prometheus metrics. Every label takes its values from a bounded set."""

import time
from collections import Counter as Tally
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, disable_created_metrics
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.process_collector import ProcessCollector
from prometheus_client.registry import Collector

from streamer._engine.loop import Engine
from streamer._files.outbox import Outbox
from streamer._sinks.alerts import Alerts
from streamer._sinks.counters import ModelCounters
from streamer._sinks.incidents import Incidents
from streamer._sinks.outputs import Outputs

MAX_BLAMED = 256  # fields with a series of their own
_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_COUNTERS = [
    ("records_total", "Records accepted.", "records"),
    ("invalid_values_total", "Unreadable values, taken as missing.", "invalid"),
    ("alerts_total", "Learned records flagged as anomalies.", "alerts"),
    ("keys_expired_total", "Keys forgotten after a silence.", "expired"),
    ("keys_overflow_total", "Records of keys over the cap.", "overflow"),
    ("shed_total", "Records scored and not learned, to catch up.", "shed"),
    ("gated_total", "Records too extreme to learn at once.", "gated"),
    ("member_failures_total", "Members that failed.", "member_failures"),
]
_OUTBOX: list[tuple[str, str, Callable[[Outbox], float]]] = [
    ("output_up", "1 unless sending fails.", lambda it: it.problem is None),
    ("output_sent_total", "Messages delivered.", lambda it: it.sent),
    ("output_waiting", "Messages not yet delivered.", lambda it: it.waiting),
]


class Metrics:
    """Times are recorded as they happen, `counters` is given each view, and the rest is read."""

    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry, self.counters = CollectorRegistry(), ModelCounters()
        shared: dict[str, Any] = {"namespace": "anydensity", "registry": self.registry}
        timed = {"buckets": _BUCKETS, **shared}
        self._stages = Histogram("stage_seconds", "Time in the engine.", ["stage"], **timed)
        self._times = Histogram("request_seconds", "Time to answer.", ["route"], **timed)
        self._requests = Counter("requests", "HTTP requests.", ["route", "status"], **shared)
        ProcessCollector(**shared)

    def timer(self, stage: str) -> AbstractContextManager[Any]:
        return self._stages.labels(stage).time()

    def answered(self, route: str, status: int, seconds: float) -> None:
        self._times.labels(route).observe(seconds)
        self._requests.labels(route, str(status)).inc()

    def watch(self, engine: Engine, outputs: Outputs, alerts: Alerts, incidents: Incidents) -> None:
        self.registry.register(_EngineCollector(engine, outputs, alerts, incidents, self.counters))


class _EngineCollector(Collector):
    def __init__(
        self,
        engine: Engine,
        outputs: Outputs,
        alerts: Alerts,
        incidents: Incidents,
        counters: ModelCounters,
    ) -> None:
        self._engine, self._outputs, self._alerts = engine, outputs, alerts
        self._incidents, self._counters, self._began = incidents, counters, time.time()

    def collect(self) -> Iterator[Metric]:
        view, status = self._engine.view, self._engine.source.status()
        model = view.description
        weights: Tally[str] = Tally()
        for member in model["members"]:
            weights[member["kind"]] += member["weight"]

        totals = self._counters.totals
        for name, text, count in _COUNTERS:
            yield _family(name, text, totals[count])
        yield _family("rejected_total", "Records rejected.", self._counters.rejected, "reason")
        yield _family("model_records", "Records accepted, across restarts.", model["records"])
        yield _family("incidents_total", "Incidents opened.", self._incidents.opened)
        names = view.snapshot.names[:MAX_BLAMED]
        blamed = {name: self._alerts.blamed[name] for name in names}
        yield _family("blamed_total", "Alerts, by the field most to blame.", blamed, "field")
        keys = model["keys"]
        states = {state: keys[state] for state in ("active", "silent")}
        yield _family("keys", "Keys with a density of their own.", states, "state")
        yield _family("paused", "1 while learning is paused.", model["paused"])
        yield _family(
            "engine_stall_seconds", "Time without progress.", self._engine.watchdog.silence
        )
        yield _family("ready", "1 once warm-up has ended.", view.snapshot.ready)
        yield _family("fields", "Modelled fields.", len(model["fields"]))
        yield _family("member_weight", "Stacking weight, summed by kind.", weights, "kind")
        yield _family("log_density_nats", "Recent mean log density.", model["log_density"])
        yield _family("information_gain_nats", "Gain over one Gaussian.", model["information_gain"])
        yield _family("snapshot_age_seconds", "Age of the snapshot.", time.monotonic() - view.taken)
        yield _family("source_up", "1 while the source can be read.", status.problem is None)
        yield _family("lag_records", "Offsets or records not yet read.", status.lag, "partition")
        yield _family("lost_records_total", "Offsets deleted before they were read.", status.lost)
        if state := self._engine.state:
            age = time.time() - (state.saved_at or self._began)
            yield _family("checkpoint_age_seconds", "Age of the last checkpoint.", age)
            yield _family("checkpoint_failures_total", "Checkpoints not written.", state.failures)
        if stage := self._engine.feed.stage:
            yield _family("join_pending", "Joined records that are still open.", stage.pending)
            yield _family("join_forced_total", "Joined records closed for room.", stage.forced)
        if outboxes := self._outputs.outboxes:
            for name, text, read in _OUTBOX:
                values = {output: read(outbox) for output, outbox in outboxes.items()}
                yield _family(name, text, values, "output")
        if publisher := self._outputs.publisher:
            yield _family("published_total", "Snapshots sent to Kafka.", publisher.published)
            yield _family("publisher_up", "1 unless publishing fails.", publisher.problem is None)


def _family(
    name: str, text: str, value: float | Mapping[str, float] | None, label: str | None = None
) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"anydensity_{name}", text, labels=[label] if label else [])
    if isinstance(value, Mapping):
        for key, number in value.items():
            family.add_metric([key], number)
    elif value is not None:
        family.add_metric([], float(value))
    return family
