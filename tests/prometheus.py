"""A real Prometheus, Alertmanager, VictoriaMetrics and node_exporter, on free loopback ports."""

import json
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx

from tests.broker import eventually, free_port
from tests.programs import require


@contextmanager
def prometheus(folder, config, *flags, port=None):
    """Gives a function that asks a route of the API for its `data`; None until it answers.

    The function's `process` is the server's.
    """
    require("prometheus")
    (folder / "prometheus.yml").write_text(json.dumps(config))
    listen = f"127.0.0.1:{port or free_port()}"

    def ask(route, **parameters):
        try:
            reply = httpx.get(f"http://{listen}/api/v1/{route}", params=parameters, trust_env=False)
        except httpx.TransportError:
            return None
        assert not reply.is_client_error, reply.text
        return reply.json()["data"] if reply.is_success else None

    # Debian's build defaults to the system's own configuration and data.
    command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    command += [f"--web.listen-address={listen}", *flags]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as process:
        ask.process = process
        try:
            yield ask
        finally:
            process.kill()


@contextmanager
def alertmanager(folder, config):
    """With this text as its configuration, and no cluster listener. Gives its address."""
    require("prometheus-alertmanager")
    (folder / "alertmanager.yml").write_text(config)
    address = f"127.0.0.1:{free_port()}"
    command = ["prometheus-alertmanager", "--config.file=alertmanager.yml", "--storage.path=sent"]
    command += [f"--web.listen-address={address}", "--cluster.listen-address="]

    def ready():
        assert process.poll() is None
        with suppress(httpx.TransportError):
            return httpx.get(f"http://{address}/-/ready", trust_env=False).is_success

    with subprocess.Popen(command, cwd=folder) as process:
        try:
            eventually(ready)
            yield address
        finally:
            process.kill()


@contextmanager
def webhook():
    """Gives its address, and the list of the notifications that it gets."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}", received
        finally:
            server.shutdown()


def backfill(folder, samples):
    """Write OpenMetrics lines into the data of a Prometheus that will run in `folder`."""
    require("promtool")
    (folder / "samples.txt").write_text("".join(samples) + "# EOF\n")
    command = "promtool", "tsdb", "create-blocks-from", "openmetrics", "samples.txt", "data"
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


@contextmanager
def victoria_metrics(folder, samples):
    """One that holds these lines. Gives its port."""
    require("victoria-metrics")
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = ["victoria-metrics", f"-httpListenAddr=127.0.0.1:{port}", "-storageDataPath=data"]
    command.append("-search.maxPointsPerTimeseries=100")

    def imported():
        with suppress(httpx.TransportError), httpx.Client(base_url=url, trust_env=False) as http:
            http.post("/api/v1/import/prometheus", content="".join(samples)).raise_for_status()
            return True

    def searchable():
        httpx.get(f"{url}/internal/force_flush", trust_env=False)
        query = {
            "query": 'sum(count_over_time({__name__!=""}[1d]) keep_metric_names)',
            "nocache": 1,
        }
        found = httpx.get(f"{url}/api/v1/query", params=query, trust_env=False).json()
        return [it["value"][1] for it in found["data"]["result"]] == [str(len(samples))]

    with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as process:
        try:
            eventually(imported)
            eventually(searchable)
            yield port
        finally:
            process.kill()


@contextmanager
def node_exporter():
    """Of this machine. Gives its address."""
    require("prometheus-node-exporter")
    address = f"127.0.0.1:{free_port()}"
    command = ["prometheus-node-exporter", f"--web.listen-address={address}"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            yield address
        finally:
            process.kill()
