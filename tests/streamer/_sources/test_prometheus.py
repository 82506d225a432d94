import base64
import json
import signal
import ssl
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

import numpy as np
import pandas as pd
import pytest
import trustme

from anydensity._errors import InputError
from anydensity._storage import modelfile
from streamer._assembly.feed import Feed
from streamer._cli import main
from streamer._config.settings import Settings
from streamer._sources.prometheus import ranges, source
from streamer._sources.prometheus.source import PrometheusSource
from tests.broker import eventually, free_port
from tests.daemon import events_in, running
from tests.prometheus import backfill, node_exporter, prometheus, victoria_metrics
from tests.tables import records_of

STEPS, GONE = 400, 300
ODD = 'a"} or vector(1) #\\'


def history():
    """Three exporters every 30 s, of which the last stops. Gives the first time, and the lines."""
    first, rng, lines = int(time.time()) // 30 * 30 - 30 * (STEPS + 3), np.random.default_rng(0), []
    for host, name in enumerate(["a:9100", ODD, "c:9100"]):
        ticks = np.arange(GONE if host == 2 else STEPS)
        left = rng.normal(600, 10, len(ticks)).round() - 500 * (ticks >= 380) * (host == 0)
        series = [
            ("node_memory_MemTotal_bytes", {}, 1000 + 0 * ticks),
            ("node_memory_MemAvailable_bytes", {}, left),
            ("node_memory_SwapTotal_bytes", {}, 0 * ticks),
            ("node_memory_SwapFree_bytes", {}, 0 * ticks),
        ]
        for number, rate in enumerate([100, 5]):
            series += [
                ("node_network_receive_bytes_total", {"device": f"eth{number}"}, 30 * rate * ticks)
            ]
            for mode, share in ("user", 3 + 6 * number), ("idle", 27 - 6 * number):
                series += [("node_cpu_seconds_total", {"cpu": number, "mode": mode}, share * ticks)]
        for metric, labels, values in series:
            labels |= {"instance": name, "job": "node"}
            pairs = ",".join(f"{label}={json.dumps(str(it))}" for label, it in labels.items())
            lines += [f"{metric}{{{pairs}}} {it} {first + 30 * n}\n" for n, it in enumerate(values)]
    return first, sorted(lines, key=lambda it: it.partition("{")[0])


@pytest.fixture(scope="module", params=["prometheus", "victoria-metrics"])
def server(request, tmp_path_factory):
    """Its limits are so low that a range of all the steps is refused."""
    folder, (first, lines) = tmp_path_factory.mktemp("server"), history()
    if request.param == "victoria-metrics":
        with victoria_metrics(folder, lines) as port:
            yield f"prometheus://127.0.0.1:{port}/prometheus", first
    else:
        backfill(folder, lines)
        with prometheus(folder, {}, "--query.max-samples=1000", port=(port := free_port())) as ask:
            eventually(lambda: ask("query", query="1"))
            yield f"prometheus://127.0.0.1:{port}", first


def opened(url, position=None, patient=False, **settings):
    settings = Settings(**{"backfill": 5 * 3600.0} | settings)
    reader = PrometheusSource(settings, url, patient)
    assert reader.identity()
    reader.seek(position or {})
    return reader, Feed.of(settings, reader)


def read(url, **settings):
    reader, feed = opened(url, **settings)
    return pd.DataFrame([row for it in feed.read(reader) for row in records_of(it.table)])


def test_the_preset_gives_one_record_for_each_instance_and_step(server):
    url, first = server
    found = read(url).assign(tick=lambda it: (it.timestamp - first) // 30)
    assert not found.duplicated(["instance", "tick"]).any()
    ticks = found.groupby("instance").tick
    assert ticks.min().to_dict() == {"a:9100": 0, ODD: 0, "c:9100": 0}
    assert (ticks.count() == ticks.max() + 1).all()
    assert GONE - 1 <= ticks.max()["c:9100"] <= GONE + 2
    steady = found[found.tick.between(1, GONE - 1)]
    assert set(steady["cpu.usage_user"].round(6)) == {20}
    assert set(steady["net.bytes_recv{device=eth0}"]) == {100}
    assert set(steady["net.bytes_recv{device=eth1}"]) == {5}
    assert steady["mem.used_percent"].mean() == pytest.approx(40, abs=0.2)
    assert "swap.used_percent" not in found  # 0 / 0


def test_replay_blames_the_host_and_field_and_misses_the_one_that_stopped(server, tmp_path):
    url, first = server
    path = tmp_path / "out"
    assert main(["replay", url, "--incidents", str(path)]) == 0
    gone, full = (it for it in events_in(path) if it["event"] == "opened")
    assert (gone["key"], gone["silent"]) == ({"instance": "c:9100"}, True)
    assert (full["key"], full["time"]) == ({"instance": "a:9100"}, first + 30 * 380)
    assert full["fields"][0]["name"] == "mem.used_percent"


def test_queries_name_the_fields_and_a_bare_counter_becomes_a_rate(server):
    queries = {"free": "node_memory_MemAvailable_bytes", "in": "node_network_receive_bytes_total"}
    found = read(server[0], queries=queries)
    assert set(found) == {"instance", "timestamp", "free", "in{device=eth0}", "in{device=eth1}"}
    assert found["in{device=eth1}"].median() == 5
    with pytest.raises(InputError, match="for 'bad', it answered 4"):
        opened(server[0], queries={"bad": "sum("})


def test_a_real_exporter_is_followed_through_an_outage_and_a_kill(tmp_path):
    port, state = free_port(), tmp_path / "state"
    flags = f"prometheus://127.0.0.1:{port}", "--step=200ms", "--backfill=1m", "--state", state
    flags += "--prometheus-delay=1s", "--checkpoint-every=200ms"

    def records():
        return daemon.client.model()["records"]

    with node_exporter() as address:
        job = {"job_name": "node", "static_configs": [{"targets": [address]}]}
        config = {"global": {"scrape_interval": "500ms"}, "scrape_configs": [job]}
        with prometheus(tmp_path, config, port=port) as ask:
            eventually(lambda: len((ask("query", query="up[1m]") or {}).get("result", ())))
            time.sleep(2)
            with running("serve", *flags) as daemon:
                daemon.wait_for(25)
                daemon.stop(signal.SIGKILL)
        with running("serve", *flags) as daemon:
            eventually(
                lambda: "cannot query" in daemon.client.model()["problems"].get("source", "")
            )
            before = records()
            with prometheus(tmp_path, config, port=port):
                eventually(lambda: records() > before + 25)
                assert not daemon.client.model()["problems"]
                assert daemon.stop() == 0
                whole = read(flags[0], step=0.2, backfill=120.0, prometheus_delay=1.0)
    learner, extra = modelfile.read(max(state.glob("checkpoint-*.anyd")))
    assert learner.records == (1000 * whole.timestamp < extra["position"]["time"] - 1).sum()
    assert {"cpu.usage_idle", "mem.used_percent", "system.load1"} <= set(whole)


@contextmanager
def stand_in(answer, tls=None):
    """Answers as `answer(form, headers)` says: a status and what to put in a reply."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            text = self.rfile.read(int(self.headers["Content-Length"])).decode()
            form = {name: it[0] for name, it in parse_qs(text).items()}
            status, more = answer(form, self.headers)
            times = [float(form["start"]), float(form["end"])] if "start" in form else []
            series = {"metric": {"instance": "a"}, "value": [time.time(), "1"]}
            series["values"] = [[it, "1.5"] for it in dict.fromkeys(times)]
            reply = {
                "status": "success" if status == 200 else "error",
                "data": {"result": [series]},
            }
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(reply | more).encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        http.socket = tls.wrap_socket(http.socket, server_side=True) if tls else http.socket
        threading.Thread(target=http.serve_forever, daemon=True).start()
        yield f"prometheus{'+https' if tls else ''}://127.0.0.1:{http.server_port}"
        http.shutdown()


@pytest.mark.parametrize("gap", [{"warnings": ["store 2 is down"]}, {"isPartial": True}])
def test_a_partial_reply_is_asked_for_again_for_a_while(gap, monkeypatch):
    monkeypatch.setattr(source, "RETRY_SECONDS", 0.0)
    with stand_in(lambda form, headers: (200, gap)) as url:
        reader, _ = opened(url, {"time": 0}, patient=True, queries={"x": "x"})
        eventually(lambda: not reader.read(0.1) and reader.status().problem)
        assert "partial" in reader.status().problem
        monkeypatch.setattr(ranges, "PATIENCE_SECONDS", 0.0)
        assert eventually(lambda: reader.read(0.1)).origin(0) == "prometheus/0/0"
        assert reader.status().problem is None


def test_a_remark_on_the_query_holds_nothing_up_and_no_late_step_is_asked_for():
    ends = []

    def answer(form, headers):
        ends.append(float(form.get("end", 0)))
        return 200, {"warnings": ["PromQL info: metric might not be a counter"]}

    with stand_in(answer) as url:
        assert len(read(url, queries={"x": "x"}, step=1.0, backfill=10.0)) == 2
    assert 35 <= time.time() - max(ends) < 45


@pytest.mark.parametrize("bearer", [False, True])
def test_it_logs_in_over_tls_and_shows_no_secret(bearer, tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(ca := str(tmp_path / "ca.pem"))
    right = "Bearer s3cret" if bearer else f"Basic {base64.b64encode(b'me:s3cret').decode()}"
    variable = f"ANYDENSITY_PROMETHEUS_{'TOKEN' if bearer else 'PASSWORD'}"
    login = {"queries": {"x": "x"}, "prometheus_user": None if bearer else "me"}
    with stand_in(lambda form, it: (200 if it["Authorization"] == right else 401, {}), tls) as url:
        monkeypatch.setenv(variable, "s3cret")
        assert len(read(url, prometheus_ca=ca, **login))
        with pytest.raises(InputError, match="check --prometheus-ca"):
            opened(url, **login)
        monkeypatch.setenv(variable, "s3cret2")
        with pytest.raises(InputError, match="answered 401") as refusal:
            opened(url, prometheus_ca=ca, **login)
        assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize(
    "url", ["prometheus://me:s3cret@127.0.0.1:1", "prometheus+ftp://127.0.0.1", "prometheus://"]
)
def test_a_wrong_address_is_refused_in_one_line(url, capsys):
    assert main(["replay", url]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert "s3cret" not in line
