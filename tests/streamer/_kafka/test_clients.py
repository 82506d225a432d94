import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count

from kafka.protocol.metadata import MetadataResponse

from streamer._kafka import clients
from streamer._kafka.address import parse


def test_clients_that_connect_at_the_same_moment_do_not_stop_later_ones(broker, monkeypatch):
    struct, turns = MetadataResponse._struct, count(1)
    generate = struct.emit_decode_from

    def slowly(*arguments, **settings):
        time.sleep(0.3 * next(turns))  # so that the first ends while the second is at its start
        return generate(*arguments, **settings)

    def topics(_):
        with closing(clients.admin(address)) as admin:
            return admin.list_topics()

    topic = broker.topic()
    address = parse(broker.url(topic))
    monkeypatch.setattr(struct, "_compiled_encoders", {})
    monkeypatch.setattr(struct, "emit_decode_from", slowly)
    with ThreadPoolExecutor(2) as pool:
        assert [topic in it for it in pool.map(topics, range(2))] == [True, True]
    assert topic in topics(None)
