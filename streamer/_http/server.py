"""The listening socket, and uvicorn on a thread beside the engine's."""

import asyncio
import os
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from anydensity._api.base import InputError
from streamer._config import secrets
from streamer._config.settings import Endpoint, secret
from streamer._http.access import Access, is_loopback
from streamer._http.connections import PIECE_BYTES, Connections, connection_limit

# A request is lost if it meets the closing of its connection. So this is no usual period between
# requests, and is longer than httpx (5 s) and aiohttp (15 s) keep an idle connection.
_IDLE_SECONDS = 17


def bind(listen: Endpoint, token: str | None, no_token: bool) -> tuple[socket.socket, Access]:
    """Take the address, unless it reaches beyond loopback unguarded."""
    if token and no_token:
        raise InputError("--no-token is given, but so is a token; choose one")
    try:
        found = socket.getaddrinfo(listen.host, listen.port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise InputError(f"cannot listen on {listen}: no such host") from None
    family, *_, address = min(found, key=lambda entry: entry[0])  # IPv4, where there is a choice
    if not (token or no_token or is_loopback(str(address[0]))):
        raise InputError(
            f"listening on {listen} needs a token: set ANYDENSITY_TOKEN or ANYDENSITY_TOKEN_FILE, "
            "or pass --no-token to let anyone in"
        )
    try:
        listener = socket.create_server(address, family=family, backlog=1024)
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise InputError(f"cannot listen on {listen}: {cause}; choose another --listen") from None
    # Connections inherit this. Without it, a reply's body waits 40 ms for the header's ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with suppress(AttributeError, OSError):  # else megabytes of buffer hide a reader's progress
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, 2 * PIECE_BYTES)
    return listener, Access(token, None if token or no_token else frozenset({listen.host.lower()}))


def tls(cert: str | None, key: str | None) -> ssl.SSLContext | None:
    if key and not cert:
        raise InputError("--tls-key needs --tls-cert")
    if not cert:
        return None
    password = secret("TLS_KEY_PASSWORD")
    return secrets.tls_context(None, cert, key, password, ssl.Purpose.CLIENT_AUTH)


class _Server(uvicorn.Server):
    """uvicorn, with the connections that `Connections` accepts for it."""

    def __init__(
        self, app: ASGIApp, listener: socket.socket, context: ssl.SSLContext | None
    ) -> None:
        self._connections = Connections(app, connection_limit())
        self._listener, self._context = listener, context
        config = uvicorn.Config(
            self._connections,
            log_config=None,
            access_log=False,
            server_header=False,
            lifespan="off",
            ws="none",
            loop="asyncio",  # uvloop would take the sockets out of the hands of `Connections`
            http="h11",
            timeout_keep_alive=_IDLE_SECONDS,
            timeout_graceful_shutdown=5,
        )
        super().__init__(config)

    async def main_loop(self) -> None:
        protocol = partial(H11Protocol, self.config, self.server_state)
        with self._listener:
            async with asyncio.TaskGroup() as group:
                accepting = self._connections.accept(self._listener, protocol, self._context)
                tasks = [group.create_task(it) for it in (accepting, self._connections.time_out())]
                await super().main_loop()
                for task in tasks:
                    task.cancel()


@contextmanager
def serving(
    app: ASGIApp, listener: socket.socket, context: ssl.SSLContext | None = None
) -> Iterator[None]:
    """Answer requests until the block ends, and then finish those in progress."""
    server = _Server(app, listener, context)
    thread = threading.Thread(target=server.run, kwargs={"sockets": []}, name="http", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()
