"""Runs the daemon as a real process, on a free loopback port."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np

from streamer import Client
from tests.broker import eventually

TIMEOUT = 600  # seconds; enough to compile the kernels on a busy machine


def telemetry(count, seed=0):
    rng = np.random.default_rng(seed)
    cpu = rng.normal(50, 10, count)
    columns = cpu.tolist(), rng.normal(2 * cpu, 3).tolist(), rng.choice(["a", "b"], count).tolist()
    return [{"cpu": c, "watts": w, "zone": z} for c, w, z in zip(*columns, strict=True)]


def events_in(path):
    """Those of an `--incidents` file."""
    return [json.loads(line) for line in path.read_text().splitlines()]


class Daemon:
    def __init__(self, process, log, token):
        self.process, self._log = process, log

        def address():
            ended = process.poll() is not None
            found = re.search(r"listening on ([\w:/.]+)[\x22\n]", self.log)
            assert found or not ended, self.log
            return found

        self.url = eventually(address, TIMEOUT)[1]
        self.client = Client(self.url, token=token, timeout=TIMEOUT)
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=TIMEOUT)

    @property
    def log(self):
        return self._log.read_text()

    def wait_for(self, records):
        try:
            eventually(lambda: self.client.model()["records"] >= records, TIMEOUT)
        except AssertionError as error:
            error.add_note(self.log)
            raise

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(TIMEOUT)


@contextmanager
def running(*arguments, token=None, stdin=subprocess.DEVNULL, env=None):
    command = [sys.executable, "-m", "streamer", *map(str, arguments), "--listen", "127.0.0.1:0"]
    environment = os.environ | {"ANYDENSITY_TOKEN": token or ""} | (env or {})
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(command, env=environment, stdin=stdin, stderr=log) as process,
    ):
        try:
            daemon = Daemon(process, Path(log.name), token)
            with daemon.http:
                yield daemon
        finally:
            process.kill()
