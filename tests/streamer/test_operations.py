"""Follows docs/operations.md, and checks what that page promises about running it."""

import json
import os
import re
import shlex
import shutil
import ssl
import time
from pathlib import Path

import httpx
import pytest
import trustme
import yaml
from prometheus_client.parser import text_string_to_metric_families

from anydensity._errors import InputError
from streamer._cli import serve
from streamer._config.settings import Settings
from tests.assembly import START, telegraf
from tests.broker import eventually
from tests.daemon import events_in, running, telemetry
from tests.prometheus import prometheus

ROOT = Path(__file__).parents[2]


def block(start):
    page = (ROOT / "docs" / "operations.md").read_text()
    return re.search(rf"```\w+\n({start}.*?)```", page, re.DOTALL)[1]


def test_from_a_telegraf_topic_to_a_firing_alert(broker, tmp_path, monkeypatch):
    broker.send(broker.topic(name="telegraf"), telegraf(range(500)), linger_ms=50)
    command = block("anydensity serve kafka").replace("127.0.0.1:9092", broker.servers)
    shutil.copy(ROOT / "grafana" / "alerts.yml", tmp_path)
    monkeypatch.chdir(tmp_path)
    with running(*shlex.split(command.replace("\\\n", ""))[1:]) as daemon:
        daemon.wait_for(2000)
        assert daemon.http.get("/readyz").json() == {"status": "ok"}
        config = block("global").replace("127.0.0.1:8750", daemon.url.removeprefix("http://"))
        with prometheus(tmp_path, yaml.safe_load(config.replace("5s", "1s"))) as ask:

            def firing():
                alerts = ask("alerts")["alerts"]
                return [it["labels"]["alertname"] for it in alerts if it["state"] == "firing"]

            eventually(lambda: (ask("query", query="anydensity_ready") or {}).get("result"))
            broker.send("telegraf", telegraf(range(500, 512)), linger_ms=50)
            daemon.wait_for(2048)
            time.sleep(2.5)  # a scrape, and an evaluation after it
            assert firing() == []
            broker.send("telegraf", telegraf(range(512, 524), busy=2), linger_ms=50)
            assert eventually(firing) == ["AnydensityAnomalies"]
        alerts = daemon.client.anomalies()["anomalies"]
        assert daemon.stop() == 0
    first = next(it for it in alerts if it["time"] == START + 5120 and it["key"]["host"] == "web-2")
    assert (first["fields"][0]["name"], first["fields"][0]["direction"]) == (
        "cpu.usage_user",
        "high",
    )
    [opened] = [it for it in events_in(tmp_path / "incidents.jsonl") if it["event"] == "opened"]
    assert (opened["key"], opened["fields"][0]["name"]) == ({"host": "web-2"}, "cpu.usage_user")


def test_https_with_a_token_logs_json_and_keeps_text_as_text(tmp_path):
    authority, name = trustme.CA(), 'x"\n\x1b[2J} 1'
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "pem")
    authority.configure_trust(trust := ssl.create_default_context())
    flags = "--tls-cert", tmp_path / "pem", "--log-format=json"
    headers = {"Authorization": "Bearer s3cret"}
    with (
        running("serve", *flags, token="s3cret", env={"ANYDENSITY_PORT": "tcp://x:1"}) as daemon,
        httpx.Client(base_url=daemon.url, verify=trust, trust_env=False, timeout=600) as https,
    ):
        assert daemon.url.startswith("https://")
        with pytest.raises(httpx.TransportError):
            httpx.get(daemon.url.replace("https", "http") + "/healthz", trust_env=False)
        assert https.post("/v1/admin/pause").status_code == 401
        https.headers.update(headers)
        records = [*({name: it["cpu"]} for it in telemetry(300)), 7]
        assert https.post("/v1/records?sync=true", json={"records": records}).is_success
        foreign = https.post("/v1/admin/pause", headers={"Origin": "https://other.test"})
        assert (foreign.status_code, https.get("/v1/model").json()["paused"]) == (403, False)
        families = {
            it.name: it for it in text_string_to_metric_families(https.get("/metrics").text)
        }
        assert [it.labels for it in families["anydensity_blamed"].samples] == [{"field": name}]
        assert daemon.stop() == 0
        assert not re.search("\x1b|s3cret", daemon.log)
        events = [json.loads(line) for line in daemon.log.splitlines()]
    assert [it["field"] for it in events if "field" in it] == [name]
    assert [(it["origin"], it["level"]) for it in events if "origin" in it] == [
        ("row/300", "warning")
    ]


def test_under_a_read_only_root_kernels_are_cached_with_the_state(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    with pytest.raises(InputError, match="NUMBA_CACHE_DIR"):
        serve.prepare_process(Settings(), "-")
    serve.prepare_process(Settings(state="data"), "-")
    assert os.environ == {"NUMBA_CACHE_DIR": "data/kernels"}
