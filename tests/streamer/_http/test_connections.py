import asyncio
import os
import resource
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import httpx
import pytest
import trustme
from fastapi import FastAPI, Request, Response

from streamer._config.settings import Endpoint
from streamer._http import connections, server
from tests.broker import eventually
from tests.daemon import running, telemetry

LARGE = bytes(range(256)) * 2**15
POST = b"POST /size HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
GET = b"GET /%s HTTP/1.1\r\nHost: localhost\r\n\r\n"
STALLS = {
    "no bytes": b"",
    "half a header": b"GET /large HTTP/1.1\r\n",
    "half a body": POST % 1000 + b"{",
    "an unread reply": GET % b"large",
    "unread replies in a pipeline": GET % b"large" * 20,
    "half a second request": GET % b"nothing" + b"GET /",
    "a body that nobody wants": POST.replace(b"size", b"nothing") % 1000 + b"{",
}
AUTHORITY = trustme.CA()
app = FastAPI()


@app.post("/size")
async def size(request: Request):
    with suppress(Exception):
        return len(await request.body())


@app.get("/large")
async def large():
    return Response(LARGE)


@app.get("/slow")
async def slow(seconds: float):
    await asyncio.sleep(seconds)


class Site:
    def __init__(self, address, trust, stack):
        self._address, self._trust, self._stack = address, trust, stack
        url = f"http{'s' if trust else ''}://127.0.0.1:{address[1]}"
        client = httpx.Client(base_url=url, verify=trust or False, trust_env=False, timeout=60)
        self.http = stack.enter_context(client)

    def connect(self, data=b"", shake_hands=True):
        link = socket.create_connection(self._address, 60)
        if self._trust and shake_hands:
            link = self._trust.wrap_socket(link, server_hostname="127.0.0.1")
        self._stack.enter_context(link).sendall(data)
        return link


@pytest.fixture(params=["http", "https"])
def site(request, monkeypatch):
    """Serves `app` with the given limit and times. `site.accepted` has the server's sockets."""
    context = trust = None
    if request.param == "https":
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        AUTHORITY.issue_cert("127.0.0.1").configure_cert(context)
        AUTHORITY.configure_trust(trust)
    accepted, made = [], connections._Connection
    monkeypatch.setattr(connections, "_Connection", lambda it: accepted.append(it) or made(it))

    @contextmanager
    def serving(**constants):
        for name, value in ({"TICK_SECONDS": 0.02} | constants).items():
            monkeypatch.setattr(connections, name, value)
        listener, _ = server.bind(Endpoint("127.0.0.1", 0), None, False)
        address = listener.getsockname()
        with server.serving(app, listener, context), ExitStack() as stack:
            site = Site(address, trust, stack)
            site.accepted, site.files = accepted, lambda: sum(it.fileno() >= 0 for it in accepted)
            yield site

    return serving


def test_every_kind_of_stall_is_timed_out(site, caplog):
    with site(TIMEOUT_SECONDS=0.5) as it:
        for data in STALLS.values():
            it.connect(data)
        it.connect(b"\x16\x03\x01", shake_hands=False)
        eventually(lambda: len(it.accepted) == len(STALLS) + 1 and not it.files(), 15)
    assert not [it for it in caplog.records if it.name == "asyncio" or it.levelname == "ERROR"]


@pytest.mark.parametrize("start", [b"GET /", POST % 10**6], ids=["header", "body"])
def test_a_trickle_is_timed_out(site, start):
    def trickle(link):
        for _ in range(1000):
            link.sendall(b"a")
            time.sleep(0.01)

    with site(TIMEOUT_SECONDS=0.2) as it, pytest.raises((ConnectionError, ssl.SSLError)):
        trickle(it.connect(start))


def test_steady_clients_and_slow_answers_outlast_the_timeout(site):
    def upload(it):
        def pieces():
            for _ in range(60):
                time.sleep(0.025)
                yield b"a" * 1000

        return it.http.post("/size", content=pieces()).json()

    def download(it):
        with it.http.stream("GET", "/large") as reply:
            return b"".join(time.sleep(0.012) or piece for piece in reply.iter_bytes(2**16))

    with site(TIMEOUT_SECONDS=1) as it, ThreadPoolExecutor() as pool:
        sent, read = pool.submit(upload, it), pool.submit(download, it)
        assert it.http.get("/slow?seconds=1.5").is_success
        assert (sent.result(), read.result() == LARGE) == (60_000, True)


@pytest.mark.parametrize("site", ["http"], indirect=True)
def test_an_idle_connection_outlasts_the_time_for_which_httpx_would_use_it(site):
    with site(TICK_SECONDS=connections.TICK_SECONDS) as it:
        link = it.connect(GET % b"nothing")
        time.sleep(httpx.Limits().keepalive_expiry + 1)
        link.sendall(GET % b"slow?seconds=0")
        replies = b""
        while b"200 OK" not in replies and (more := link.recv(4096)):
            replies += more
    assert b"200 OK" in replies


def test_stalled_connections_make_way_and_a_request_in_progress_does_not(site):
    with site(MAX_CONNECTIONS=4, CROWDED_BEHIND_SECONDS=0.2, TIMEOUT_SECONDS=600) as it:
        working = it.connect(GET % b"slow?seconds=1")
        for data in STALLS.values():
            it.connect(data)
            it.connect(shake_hands=False)
        assert it.http.post("/size", content=b"abc").json() == 3
        assert it.files() <= 4
        assert working.recv(12) == b"HTTP/1.1 200"


def test_an_endless_upload_makes_way(site):
    limits = {"MIN_BYTES_PER_SECOND": 1, "CROWDED_BEHIND_SECONDS": 600, "TIMEOUT_SECONDS": 600}
    with site(MAX_CONNECTIONS=1, CROWDED_WAITED_SECONDS=0.3, **limits) as it:
        it.connect(POST % 10**6 + b"a" * 1000)
        assert it.http.post("/size", content=b"abc").json() == 3


def test_more_busy_clients_than_places_are_all_served(site):
    with site(MAX_CONNECTIONS=3) as it, ThreadPoolExecutor(12) as pool:
        replies = list(pool.map(it.http.get, ["/slow?seconds=0.02"] * 60))
    assert {reply.status_code for reply in replies} == {200}
    assert any(reply.headers.get("connection") == "close" for reply in replies)


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="counts files in /proc")
def test_a_daemon_with_few_files_answers_and_checkpoints_among_idle_connections(tmp_path):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with ExitStack() as stack:
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, hard))
        try:
            daemon = stack.enter_context(running("serve", "--state", tmp_path))
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
        address = "127.0.0.1", httpx.URL(daemon.url).port
        for number in range(150):
            link = stack.enter_context(socket.create_connection(address))
            link.sendall(b"GET /healthz HTTP/1.1\r\n" * (number % 2))
        assert daemon.client.send(telemetry(300), sync=True)["accepted"] == 300
        assert len(os.listdir(f"/proc/{daemon.process.pid}/fd")) < 100
        assert daemon.http.post("/v1/admin/pause").json()["saved"]
        assert daemon.stop() == 0
        assert "Too many open files" not in daemon.log
