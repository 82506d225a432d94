import ast
import json
import re
import signal
from pathlib import Path
from types import SimpleNamespace

from kafka import TopicPartition
from prometheus_client.parser import text_string_to_metric_families

from streamer._sinks.counters import REASONS, ModelCounters
from tests.broker import eventually
from tests.daemon import TIMEOUT, running, telemetry
from tests.programs import require
from tests.prometheus import prometheus

ROOT = Path(__file__).parents[3]
READERS = ("_formats", "_files", "_assembly", "_sources", "_data", "_model")
NOT_REASONS = {"bool_value", "double_value", "int_value", "storage_type", "string_value"}
NOT_REASONS |= {"agent_host", "aggregation_temporality", "day_first"}


def reasons_in(source):
    """Words that may be a reason, by their place, or by their form where rows are rejected."""

    def words(node, form):
        texts = (it.value for it in ast.walk(node) if isinstance(it, ast.Constant))
        return {it for it in texts if isinstance(it, str) and re.fullmatch(form, it)}

    tree, found = ast.parse(source), set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and re.search("Rejected|Unreadable", ast.unparse(node.func)):
            found |= words(node, r"\w+")
        elif isinstance(node, ast.FunctionDef) and "reason" in (ast.get_docstring(node) or ""):
            returns = [it for it in ast.walk(node) if isinstance(it, ast.Return)]
            found |= {word for it in returns for word in words(it, r"\w+")}
    if re.search(r"[Rr]ejected|reason", source) and "def describe(" not in source:
        found |= words(tree, r"[a-z]+(_[a-z0-9]+)+")
    return found - NOT_REASONS


def test_every_reason_in_the_code_and_the_manual_is_listed():
    paths = [path for name in READERS for path in ROOT.glob(f"[sm]*/**/{name}/**/*.py")]
    coded = {reason for path in paths for reason in reasons_in(path.read_text())}
    manual = "".join(path.read_text() for path in ROOT.glob("docs/*.md"))
    tables = "".join(re.findall(r"^\| Reason \|.*\n((?:\|.*\n)+)", manual, re.MULTILINE))
    named = set(re.findall(r"`(\w+)`", "".join(re.findall(r"^\|[^|]*", tables, re.MULTILINE))))
    assert len(coded) > 20
    assert len(named) > 20
    assert not (coded | named) - set(REASONS)


def test_the_search_finds_a_new_reason():
    assert reasons_in('x = Rejected("stale")') == {"stale"}
    assert reasons_in('rejected[row] = "too_old"') == {"too_old"}
    assert reasons_in('def f():\n "The reason, if any."\n return "stale"') == {"stale"}


def view(records, reverts=0, gated=0, rejected=(), **invalid):
    description = {
        **dict.fromkeys(("alerts", "shed", "member_failures"), 0),
        "records": records,
        "gated": gated,
        "keys": {"expired": 0, "overflow": 0},
        "rejected_by_reason": dict(rejected),
        "fields": [{"name": name, "invalid": count} for name, count in invalid.items()],
    }
    learner = SimpleNamespace(reverts=reverts)
    return SimpleNamespace(description=description, snapshot=SimpleNamespace(learner=learner))


def totals(name, *views):
    counters = ModelCounters()
    return [counters.add(it) or counters.totals[name] for it in views]


def test_a_revert_in_either_direction_adds_only_its_records():
    views = view(10, 0, 5), view(20, 0, 9), view(30, 1, 2), view(40, 1, 3), view(50, 2, 9)
    assert totals("gated", *views) == [0, 4, 4, 5, 5]
    assert totals("records", *views) == [0, 10, 20, 30, 40]


def test_a_field_that_goes_takes_nothing_away_and_hides_nothing():
    views = view(1, a=5, b=1), view(2, a=50, b=1), view(3, b=3), view(4, a=2, b=3)
    assert totals("invalid", *views) == [0, 45, 47, 49]


def test_a_new_publisher_adds_nothing_whether_it_is_ahead_or_behind():
    counters, seen = ModelCounters(), []
    for records, publisher in (900, "a"), (1000, "a"), (200, "b"), (250, "b"), (9000, "c"):
        counters.add(view(records), publisher)
        seen.append(counters.totals["records"])
    assert seen == [0, 100, 100, 150, 150]


def test_a_reason_that_the_list_lacks_is_still_counted():
    counters = ModelCounters()
    counters.add(view(0, rejected={"empty": 7}))
    counters.add(view(0, rejected={"empty": 8, "odd": 2}))
    assert +counters.rejected == {"empty": 1, "odd": 2}


def counters_of(daemon):
    """The counters of records and their kin, by name and label."""
    families = text_string_to_metric_families(daemon.http.get("/metrics").text)
    return {
        "/".join([family.name.removeprefix("anydensity_"), *sample.labels.values()]): sample.value
        for family in families
        if family.type == "counter" and not re.search("process|requests|published", family.name)
        for sample in family.samples
    }


def test_counters_start_at_zero_after_a_kill_and_outlast_a_revert(tmp_path):
    odd = [7, {"cpu": "x", "watts": 100}, {"cpu": 50, "watts": 1e9}]
    with running("serve", "--state", tmp_path) as daemon:
        assert {f"rejected/{it}" for it in REASONS} <= counters_of(daemon).keys()
        daemon.client.send(telemetry(1000), sync=True)
        daemon.client.send(odd, sync=True)
        before = counters_of(daemon)
        for name in ("rejected/not_an_object", "invalid_values", "gated", "alerts", "incidents"):
            assert before[name] > 0
        daemon.http.post("/v1/admin/revert").raise_for_status()
        assert daemon.client.model()["fields"][0]["invalid"] == 0
        assert counters_of(daemon) == before
        daemon.stop(signal.SIGKILL)
    with running("serve", "--state", tmp_path) as daemon:
        assert not any(counters_of(daemon).values())
        daemon.client.send(odd, sync=True)
        after = counters_of(daemon)
        assert [after[it] for it in ("records", "rejected/not_an_object", "gated")] == [2, 1, 1]
        assert "anydensity_model_records 1004.0" in daemon.http.get("/metrics").text


def test_a_loss_at_start_up_fires_in_prometheus_and_other_counts_start_anew(broker, tmp_path):
    require("prometheus")
    topic, state = broker.topic(), ("--state", tmp_path / "state")
    model = broker.url(f"{topic}-model")

    def send(topic, count):
        broker.send(topic, [json.dumps(it).encode() for it in telemetry(count)])

    send(topic, 300)
    with running("serve", broker.url(topic), *state) as daemon:
        daemon.wait_for(300)
        assert daemon.stop() == 0
    send(topic, 100)
    with broker.admin() as admin:
        admin.delete_records({TopicPartition(topic, 0): 360})
    with running("serve", "--replica-of", model) as replica:
        with running("serve", broker.url(topic), *state, "--publish", model) as daemon:
            replica.wait_for(340)
            counted = counters_of(daemon)
            assert (counted["records"], counted["lost_records"]) == (40, 60)
            job = {"job_name": "a", "static_configs": [{"targets": [daemon.url[7:]]}]}
            config = {
                "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
                "rule_files": [str(ROOT / "grafana/alerts.yml")],
                "scrape_configs": [job],
            }
            with prometheus(tmp_path, config) as ask:
                [alert] = eventually(lambda: (ask("alerts") or {}).get("alerts"), TIMEOUT)
            assert alert["labels"]["alertname"] == "AnydensityRecordsLost"
            assert alert["state"] == "firing"
            followed = counters_of(replica)["records"]
            assert followed <= 40
            send(topic, 25)
            replica.wait_for(365)
            assert counters_of(replica)["records"] == followed + 25

        # State of another topic is set aside, and the new count passes the old one.
        send(other := broker.topic(), 500)
        with running("serve", broker.url(other), *state, "--on-mismatch=reset") as daemon:
            daemon.wait_for(500)
            assert counters_of(daemon)["records"] == 500
