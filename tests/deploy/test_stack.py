"""The compose stack without containers: its commands and settings, on real Kafka and Prometheus."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml

from tests.broker import eventually
from tests.daemon import TIMEOUT, running
from tests.deploy.boards import check, labels
from tests.programs import require
from tests.prometheus import prometheus

ROOT = Path(__file__).parents[2]
SERVICES = yaml.safe_load((ROOT / "docker/compose.yaml").read_text())["services"]
BOARDS = {path.name: path.read_text() for path in (ROOT / "grafana/dashboards").glob("*.json")}
RULES = ROOT / "grafana/alerts.yml"


@pytest.mark.filterwarnings("ignore:Prefer using dashboardv2")  # older Grafanas cannot read it
def test_the_dashboards_are_what_the_script_builds():
    assert dict(runpy.run_path(ROOT / "grafana/build.py")["dashboards"]()) == BOARDS


def test_each_alert_rule_fires_in_its_own_cases_alone():
    require("promtool")
    cases = RULES.with_name("alerts_test.yml")
    subprocess.run(["promtool", "test", "rules", cases], check=True)
    for name in re.findall(r"- alert: (\w+)", RULES.read_text()):
        assert f'"{name}"' in cases.read_text()
        assert f"`{name}`" in (ROOT / "docs/dashboards.md").read_text()


def test_every_panel_gets_data_and_every_rule_reads_real_metrics(broker, tmp_path):
    topic = broker.topic()
    broker.send(topic, [b"not JSON"])

    def local(words):
        text = words.replace("kafka://kafka:9092/telemetry", broker.url(topic))
        text = text.replace("kafka://kafka:9092/", broker.url(f"{topic}-"))
        return text.replace("/data/", f"{tmp_path}/").split()

    serve = [*local(SERVICES["anydensity"]["command"]), "--publish", broker.url(f"{topic}-model")]
    produce = [
        sys.executable,
        ROOT / "docker/producer.py",
        *local(*SERVICES["producer"]["command"]),
    ]
    config = yaml.safe_load((ROOT / "docker/prometheus.yml").read_text())
    config["global"]["scrape_interval"], config["rule_files"] = "1s", [str(RULES)]
    config["global"]["evaluation_interval"] = "1s"
    [router] = config.pop("alerting")["alertmanagers"][0]["static_configs"][0]["targets"]
    assert router.partition(":")[0] in SERVICES
    with running(*serve) as daemon, subprocess.Popen(produce) as producer:
        try:
            daemon.wait_for(1000)
            config["scrape_configs"][0]["static_configs"][0]["targets"] = [daemon.url[7:]]
            with prometheus(tmp_path, config) as ask:
                eventually(lambda: labels(ask, "anydensity_field_value", "field"), TIMEOUT)
                # The views and metrics of incidents need a fault, which test_operations.py causes.
                for name in BOARDS.keys() - {"fleet.json", "host.json"}:
                    check(ask, name.removesuffix(".json"))
                names = set(re.findall(r"anydensity_(?!incident)\w+", RULES.read_text()))
                assert names <= set(ask("label/__name__/values"))
                assert eventually(lambda: ask("query", query="anydensity:backlog")["result"])
                rules = [it for group in ask("rules")["groups"] for it in group["rules"]]
                assert not [it["name"] for it in rules if it["health"] == "err"]
        finally:
            producer.kill()


def test_awkward_names_stay_text_in_alerts_and_dashboards(tmp_path):
    key, field = 'db.1,"a\\b" {{ . }}|.*', 'disk.used{path="/my data",x=\\(}'
    keys, rng = [key, "db-1", "db`2"], np.random.default_rng(0)

    def record(tick, name):
        high = 50 * (tick >= 400 and name == key)
        return {"instance": name, "t": 10 * tick, field: rng.normal(30 + high), "b": rng.normal()}

    def alerts():
        return (ask("alerts") or {}).get("alerts")

    rules = yaml.safe_load(RULES.read_text().replace("interval: 15s", "interval: 1s"))
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": rules["groups"][:1]}))
    with running("serve", "--key=instance", "--time=t") as daemon:
        daemon.client.send([record(tick, it) for tick in range(405) for it in keys], sync=True)
        job = {"job_name": 'a "job"', "static_configs": [{"targets": [daemon.url[7:]]}]}
        config = {"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}
        with prometheus(tmp_path, config | {"rule_files": ["rules.yml"]}) as ask:
            [alert] = eventually(alerts)
            found = check(ask, "host", key=key, field=field)
    assert alert["labels"]["exported_instance"] == alert["labels"]["key"] == key
    assert alert["annotations"]["summary"] == f"{key}: {field} is high"
    assert alert["annotations"]["description"].endswith("was expected.")
    assert alert["annotations"]["link"].startswith(f"{daemon.url}/#/incidents/")
    assert found["key"] == ["db-1", key]
    assert [(it["key"], it["field"]) for it in found["$field"]] == [(key, field)] * 4
    assert [it["key"] for it in found["annotation"]] == [key]
