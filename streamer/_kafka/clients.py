"""The one place that makes kafka-python clients, so that all share their connection settings."""

import logging
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.errors import KafkaError, KafkaTimeoutError
from kafka.net.compat import KafkaNetClient
from kafka.protocol.api_message import VersionSubscriptable
from kafka.protocol.schemas import StructField

from anydensity._api.base import InputError
from streamer._kafka.address import Address

CONNECT_SECONDS = 3.0
REQUEST_SECONDS = 10.0
DELIVERY_SECONDS = 30.0
ENVELOPE_BYTES = 1024  # room for a batch's header, and a message's key and headers
# Azure Event Hubs takes at least 20 s to time a write out, hangs up on a request of 1,046,528
# bytes, and drops a connection that has been idle for 240 s.
WRITE_SECONDS = 25.0
REQUEST_BYTES = 1_000_000
IDLE_SECONDS = 180.0

# It logs every retry as an error. Each failure also reaches a caller here, which reports it once.
logging.getLogger("kafka").setLevel(logging.CRITICAL)


def _in_turn(owner: type, name: str) -> None:
    """Let one thread at a time into this method."""
    stock, lock = getattr(owner, name), threading.RLock()

    def locked(*arguments: object, **settings: object) -> Any:
        with lock:
            return stock(*arguments, **settings)

    setattr(owner, name, locked)


# kafka-python makes a reply's class and decoder on first use, and keeps them for the whole process.
# Two threads that do so together can leave a dead reference to the class, or a decoder that always
# fails. From then on no client connects.
_in_turn(VersionSubscriptable, "__getitem__")
_in_turn(StructField, "compiled_decode_from")


class Unreachable(KafkaError):  # type: ignore[misc]
    """No broker let a client in. The first argument says why."""


class Refused(KafkaError):  # type: ignore[misc]
    """The broker does not allow something. The first argument says what."""


def admin(address: Address) -> Any:
    return _connect(KafkaAdminClient, address)


def consumer(address: Address) -> Any:
    """A consumer outside any group, which never moves or commits an offset by itself."""
    return _connect(
        KafkaConsumer,
        address,
        auto_offset_reset="none",
        enable_auto_commit=False,
        isolation_level="read_committed",
        fetch_max_bytes=8 << 20,
        # A fetch for idle partitions holds up the next one for busy partitions this long.
        fetch_max_wait_ms=100,
        metrics_enabled=False,
    )


@contextmanager
def producer(address: Address, **settings: object) -> Iterator[Any]:
    """An idempotent producer that waits for all replicas. Await its futures inside the block."""
    client = _connect(
        KafkaProducer,
        address,
        delivery_timeout_ms=int(DELIVERY_SECONDS * 1000),
        request_timeout_ms=int(WRITE_SECONDS * 1000),
        max_request_size=REQUEST_BYTES,
        max_block_ms=int(REQUEST_SECONDS * 1000),
        metrics_enabled=False,
        **settings,
    )
    # Its thread waits this many milliseconds for a broker that is not ready, and spins on 0.
    client._sender._client.connection_delay = lambda node: 50
    client._unregister_cleanup()  # at exit it would wait for a lost broker, and print a traceback
    try:
        yield client
    finally:
        try:
            client.close(timeout=1)
        except KafkaError:
            # With messages unsent, `close` gives up before it has stopped its thread.
            client._sender.force_close()
            client._closed = True


def explain(error: BaseException) -> str:
    """An error of the client as one line."""
    if isinstance(error, Unreachable | Refused | InputError):
        return " ".join(str(error.args[0]).split())
    name = type(error).__name__
    # kafka-python prints the whole request before the reply, which has the broker's reason.
    text = re.sub(r"Request '.*' (?=failed with response)", "", " ".join(str(error).split()))
    return (text if name in text else f"{name}: {text}")[:2000]


def _connect(kind: Any, address: Address, **settings: object) -> Any:
    networks = []
    failures: list[BaseException] = []

    def network(**config: object) -> Any:
        networks.append(KafkaNetClient(**config))
        # kafka-python 3.0 accepts this setting, and does not pass it on to where it is used.
        networks[-1].cluster.config["allow_auto_create_topics"] = False
        if kind is KafkaConsumer:  # else it learns their leaders only after a pause of 0.1 s
            networks[-1].cluster._topics = set(address.topics)
        _note_failures(networks[-1]._manager, failures)
        return networks[-1]

    try:
        return kind(
            bootstrap_servers=list(address.servers),
            client_id="anydensity",
            bootstrap_timeout_ms=int(CONNECT_SECONDS * 1000),
            connections_max_idle_ms=int(IDLE_SECONDS * 1000),
            metadata_max_age_ms=int(IDLE_SECONDS * 1000),
            reconnect_backoff_max_ms=1000,
            kafka_client=network,
            **address.security,
            **{"request_timeout_ms": int(REQUEST_SECONDS * 1000), **settings},
        )
    except BaseException as error:
        cause = _cause(failures, address)  # before closing adds failures of its own
        # A constructor that fails leaves its thread and its sockets behind.
        for made in networks:
            made.close()
        if isinstance(error, KafkaTimeoutError):
            raise Unreachable(cause) from None
        raise


def _note_failures(manager: Any, failures: list[BaseException]) -> None:
    """A failed bootstrap says only that time ran out, even for a wrong password."""
    connect = manager._connect

    async def noting(node: Any, connection: Any, **settings: object) -> None:
        if not manager.bootstrapped:
            connection.init_future.add_errback(failures.append)
        await connect(node, connection, **settings)

    manager._connect = noting


def _cause(failures: list[BaseException], address: Address) -> str:
    texts = [explain(failure) for failure in failures]
    if telling := [text for text in texts if re.search("Sasl|SSL|ECONNREFUSED|DNS", text)]:
        return telling[0]
    # A broker that expects another protocol just hangs up, and may do so for a wrong password.
    if "sasl_mechanism" in address.security:
        return "no answer; check the address, --kafka-tls, --kafka-sasl, the user and the password"
    return "no answer; check the address, and whether it needs --kafka-tls or --kafka-sasl"
