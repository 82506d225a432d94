"""Follows docs/operations.md, and checks what that page promises about running it."""

import json
import os
import re
import shlex
import signal
import ssl
import subprocess
import sys
import time
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import httpx
import numpy as np
import pytest
import trustme
import yaml
from prometheus_client.parser import text_string_to_metric_families

from anydensity._errors import InputError
from streamer._cli import main, serve
from streamer._config.settings import Settings
from tests.assembly import telegraf
from tests.broker import eventually, free_port
from tests.daemon import Daemon, running, telemetry
from tests.deploy.boards import check
from tests.prometheus import alertmanager, backfill, prometheus, webhook

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "operations.md").read_text()


def block(start):
    return re.search(rf"```\w+\n({start}.*?)```", PAGE, re.DOTALL)[1]


def command(start, address):
    """The page's line that starts so, for a server at another address."""
    [line] = re.findall(rf"^anydensity ({start}.*)", PAGE, re.MULTILINE)
    return shlex.split(re.sub(r"127\.0\.0\.1:\d+", address, line))


def replaced(text, changes):
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    return text


@contextmanager
def routed(folder, port):
    """The page's Prometheus and the shipped files, faster. Gives its API and the notifications."""
    rules, routes = (
        (ROOT / "grafana" / it).read_text() for it in ("alerts.yml", "alertmanager.yml")
    )
    (folder / "alerts.yml").write_text(
        replaced(rules, {"interval: 15s": "interval: 1s", "90s": "6s"})
    )
    with webhook() as (receiver, received):
        changes = {"wait: 30s": "wait: 3s", "interval: 1m": "interval: 3s"}
        with alertmanager(folder, replaced(routes, changes | {"127.0.0.1:5001": receiver})) as at:
            changes = {"15s": "1s", "127.0.0.1:8750": f"127.0.0.1:{port}", "127.0.0.1:9093": at}
            with prometheus(folder, yaml.safe_load(replaced(block("global"), changes))) as ask:
                eventually(lambda: (ask("alertmanagers") or {}).get("activeAlertmanagers"))
                yield ask, received


@contextmanager
def serving(arguments, port):
    """On a port that stays the same across restarts, as Prometheus needs."""
    line = [sys.executable, "-m", "streamer", *arguments, f"--listen=127.0.0.1:{port}"]
    with open("log", "w") as log, subprocess.Popen(line, stderr=log) as process:
        try:
            daemon = Daemon(process, Path("log"), None)
            with daemon.http:
                yield daemon
        finally:
            process.kill()


class Fleet:
    """A hundred hosts that write to the topic `telegraf`."""

    def __init__(self, broker):
        self._broker, self._ticks = broker, count()
        broker.topic(name="telegraf")

    def step(self, busy):
        lines = b"\n".join(telegraf([next(self._ticks)], 100))
        for host in busy:
            pattern = rb"(host=web-%d usage_user=)[^,]+" % host
            lines = re.sub(pattern, lambda it: it[1] + b"%f" % (97 + len(it[0]) % 3), lines)
        return lines

    def send(self, *spells):
        """Each spell is a number of steps, and the hosts whose CPUs are busy in them."""
        steps = [self.step(busy) for length, busy in spells for _ in range(length)]
        self._broker.send("telegraf", steps)


def told(notification):
    assert notification["groupLabels"]["alertname"] == "AnydensityIncident"
    return notification["status"], sorted(it["labels"]["host"] for it in notification["alerts"])


def test_from_a_telegraf_topic_through_a_backtest_to_a_routed_page(broker, tmp_path, monkeypatch):
    def now(query):
        return [float(it["value"][1]) for it in ask("query", query=query)["result"]]

    def notification(number):
        eventually(lambda: len(received) >= number)
        return told(received[number - 1])

    monkeypatch.chdir(tmp_path)
    fleet, port = Fleet(broker), free_port()
    fleet.send((140, []), (10, [13]), (80, []))
    assert main(command("replay kafka", broker.servers)) == 0
    assert "web-13" in Path("report.html").read_text()

    arguments = command("serve kafka", broker.servers)
    with routed(tmp_path, port) as (ask, received):
        with serving(arguments, port) as daemon:
            daemon.wait_for(22_900)
            assert daemon.http.get("/readyz").json() == {"status": "ok"}
            fleet.send((8, [41]))
            assert notification(1) == ("firing", ["web-41"])
            [incident] = daemon.client.incidents(state="open")["incidents"]
            check(ask, "fleet", field="disk.used{path=/data}")
            check(ask, "host", key="web-41", field="disk.used{path=/data}")
            assert daemon.stop() == 0
        [first] = received[0]["alerts"]
        page = f"{daemon.url}/#/incidents/{incident['incident']}"
        assert first["annotations"]["link"] == page
        assert first["annotations"]["summary"] == "web-41: cpu.usage_user is high"
        value, low, high = re.findall(r"\d+\.?\d*", first["annotations"]["description"])[1:]
        assert float(low) < 15 < float(high) < 97 <= float(value)

        eventually(lambda: now("max_over_time(up[7s])") == [0])  # longer than a new alert is held
        [kept] = (it for it in ask("alerts")["alerts"] if "incident" in it["labels"])
        assert kept["annotations"] == first["annotations"]
        with serving(arguments, port) as daemon:
            eventually(lambda: now("min_over_time(up[4s])") == [1])
            assert len(received) == 1
            fleet.send((80, []))
            assert notification(2) == ("resolved", ["web-41"])

            ask.process.send_signal(signal.SIGSTOP)  # so that no scrape finds this one open
            fleet.send((8, [7]), (80, []))
            eventually(lambda: daemon.client.incidents(key="web-7", state="resolved")["incidents"])
            ask.process.send_signal(signal.SIGCONT)
            assert notification(3) == ("firing", ["web-7"])
            assert notification(4) == ("resolved", ["web-7"])
            assert now('sum_over_time(anydensity_incident{host="web-7"}[5m])') == [1]

            # On so young a feed, a host's brief episode raises its bar for the next one.
            others = set(range(100)) - {7, 13, 41}
            fleet.send((1, range(50, 100)), (8, others))
            assert notification(5) == ("firing", sorted(f"web-{it}" for it in others))
            time.sleep(4)  # longer than the group's interval
    assert len(received) == 5


def test_from_prometheus_through_a_backtest_to_an_incident(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, rng, lines = int(time.time()) - 30 * 400, np.random.default_rng(0), []
    for host in "abc":
        free = rng.normal(600, 10, 400) - 500 * (np.arange(400) >= 380) * (host == "a")
        for name, values in ("Available", free), ("Total", [1000] * 400):
            series = f'node_memory_Mem{name}_bytes{{instance="{host}:9100"}}'
            lines += [f"{series} {it} {first + 30 * n}\n" for n, it in enumerate(values)]
    backfill(tmp_path, sorted(lines, key=lambda it: it.partition("{")[0]))
    with prometheus(tmp_path, {}, port=(port := free_port())) as ask:
        eventually(lambda: ask("query", query="1"))
        assert main(command("replay prometheus", f"127.0.0.1:{port}")) == 0
        assert "a:9100" in Path("report.html").read_text()
        with running(*command("serve prometheus", f"127.0.0.1:{port}")) as daemon:
            found = eventually(
                lambda: re.findall("anydensity_incident{.*", daemon.http.get("/metrics").text)
            )
    assert len(found) == 1
    assert re.search('field="mem.used_percent".*key="a:9100"} 1', found[0])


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
