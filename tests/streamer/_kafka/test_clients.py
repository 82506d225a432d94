"""Clients that meet their first reply at the same moment do not stop later ones."""

import gc
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count

from kafka.protocol.api_header import ResponseClassRegistry
from kafka.protocol.metadata import MetadataResponse

from streamer._kafka import clients
from streamer._kafka.address import parse


def assert_two_and_then_a_third_connect(broker, topic):
    def finds_topic(_):
        with closing(clients.admin(parse(broker.url(topic)))) as admin:
            return topic in admin.list_topics()

    with ThreadPoolExecutor(2) as pool:
        assert [*pool.map(finds_topic, range(2))] == [True, True]
    gc.collect()
    assert finds_topic(None)


def test_while_the_replys_class_is_made(broker, monkeypatch):
    topic, turns, registry = broker.topic(), count(), ResponseClassRegistry
    register, known = registry.register_response_class, registry._response_class_registry

    def slowly(made):
        register(made)
        time.sleep(0 if next(turns) else 0.5)  # so that the second begins later, and ends sooner

    monkeypatch.setattr(registry, "_response_class_registry", known.copy())
    monkeypatch.setattr(registry, "register_response_class", slowly)
    monkeypatch.setattr(MetadataResponse, "_VERSIONS", {})
    assert_two_and_then_a_third_connect(broker, topic)


def test_while_its_decoder_is_made(broker, monkeypatch):
    topic, turns, struct = broker.topic(), count(1), MetadataResponse._struct
    generate = struct.emit_decode_from

    def slowly(*arguments, **settings):
        time.sleep(0.3 * next(turns))  # so that the first ends while the second is at its start
        return generate(*arguments, **settings)

    monkeypatch.setattr(struct, "_compiled_encoders", {})
    monkeypatch.setattr(struct, "emit_decode_from", slowly)
    assert_two_and_then_a_third_connect(broker, topic)
