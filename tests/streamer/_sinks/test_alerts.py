import json
import signal
from types import SimpleNamespace

import pytest

from anydensity._anomaly.alert import Alert
from streamer._http.anomalies import Anomalies
from streamer._sinks.alerts import MAX_RECENT, Alerts
from tests.broker import eventually
from tests.daemon import running, telemetry


def evidence(read):
    """Notes in `read` each time that it is asked for the fields."""
    return SimpleNamespace(for_alert=lambda: read.append(1) or [{"name": "x"}])


def test_every_alert_of_a_storm_is_sent_with_its_fields():
    messages = []
    alerts = Alerts(SimpleNamespace(add=messages.append))
    raised = [Alert(row, 1, None, None, 9, 0, evidence([])) for row in range(5000)]
    alerts.add(raised, "row/{}".format)
    sent = [json.loads(message.value) for message in messages]
    assert [it["id"] for it in sent] == [f"row/{row}" for row in range(5000)]
    assert all(it["fields"] for it in sent)
    assert alerts.blamed == {"x": 5000}


def test_silent_keys_at_one_row_have_ids_of_their_own_and_a_failed_explanation_loses_no_alert():
    alerts, broken = Alerts(), SimpleNamespace(for_alert=lambda: 1 / 0)
    silent = (Alert(0, n, {"host": "a"}, 5.0) for n in (2, 3))
    alerts.add([Alert(0, 1, None, 5.0, 9, 0, broken), *silent], lambda row: "row/7")
    assert [it["id"] for it in alerts.recent()] == ["row/7/silent/3", "row/7/silent/2", "row/7"]
    Anomalies.model_validate({"anomalies": alerts.recent()})


def test_history_has_its_fields_when_listed_or_saved_and_costs_nothing_once_displaced():
    alerts, read = Alerts(is_history=lambda origin: True), []
    alerts.add([Alert(row, 1, None, None, 9, 0, evidence(read)) for row in range(500)], str)
    assert not read
    restored = Alerts()
    restored.restore(json.loads(json.dumps(alerts.export())))
    assert restored.recent() == alerts.recent()
    assert [it["id"] for it in alerts.recent() if it["fields"]] == [*map(str, range(499, 399, -1))]
    assert (len(read), alerts.blamed) == (MAX_RECENT, {})


SPIKE = {"cpu": 50, "watts": 900, "zone": "a"}


@pytest.mark.parametrize("backlog", [False, True])
def test_history_is_sent_only_on_request_and_what_came_while_down_always(broker, tmp_path, backlog):
    topic, alerts = broker.topic(), broker.topic()

    def send(records):
        broker.send(topic, [json.dumps(it).encode() for it in records], linger_ms=50)

    send([*telemetry(1500), SPIKE, *telemetry(499, 1)])
    flags = "--state", tmp_path, "--alerts", broker.url(alerts), *["--alert-backlog"] * backlog
    with running("serve", broker.url(topic), *flags) as daemon:
        daemon.wait_for(2000)
        assert daemon.stop() == 0
    send([[telemetry(1)[0], SPIKE], SPIKE])
    with running("serve", broker.url(topic), *flags, "--log-format=json") as daemon:
        daemon.wait_for(2003)
        listed = daemon.client.anomalies()["anomalies"]
        metrics = daemon.http.get("/metrics").text
        assert daemon.stop(signal.SIGINT) == 0
        events = [json.loads(line) for line in daemon.log.splitlines()]
    sent = {(it := json.loads(record.value))["id"]: it for record in broker.records(alerts)}
    second, first, *older = Anomalies.model_validate({"anomalies": listed}).anomalies
    assert (first.id, second.id) == (f"{topic}/0/2000/1", f"{topic}/0/2001/0")
    assert first.incident == second.incident != older[0].incident
    blame = first.fields[0]
    assert (blame.name, blame.value, blame.direction) == ("watts", 900, "high")
    assert 80 < blame.expected.median < 120
    assert f"{topic}/0/1500/0" in [it.id for it in older]
    assert list(sent.values()) == (listed if backlog else listed[:2])[::-1]
    assert 'anydensity_blamed_total{field="watts"} 2' in metrics
    assert backlog or "anydensity_incidents_total 1.0" in metrics
    assert [it["id"] for it in events if "incident" in it] == [first.id]


def test_alerts_wait_out_an_outage_in_the_checkpoint_or_fail_the_exit(broker, tmp_path):
    alerts = broker.topic()
    broker.stop(signal.SIGKILL)
    for state, status in ([], 1), (["--state", tmp_path], 0):
        with running("serve", "--alerts", broker.url(alerts), *state) as daemon:
            daemon.client.send([*telemetry(1000), SPIKE], sync=True)
            eventually(lambda: "alerts" in daemon.client.model()["problems"])
            assert 'anydensity_output_up{output="alerts"} 0' in daemon.http.get("/metrics").text
            assert daemon.stop() == status
            assert ("alerts are lost" in daemon.log) == bool(status)
    broker.start()
    with running("serve", "--alerts", broker.url(alerts), "--state", tmp_path):
        eventually(lambda: any(b'"row/1000"' in it.value for it in broker.records(alerts)))
