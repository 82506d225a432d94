import random
import socket
import threading
import time
from types import SimpleNamespace

import pytest
from kafka.errors import KafkaConnectionError
from kafka.net.transport import KafkaTCPTransport
from kafka.protocol.parser import KafkaProtocol

from streamer._kafka import frames


@pytest.fixture
def link():
    """The far end, a call for one turn of kafka-python's loop, and the replies parsed so far."""
    frames.receive_in_place()
    near, far = socket.socketpair()
    near.setblocking(False)
    parser, replies = KafkaProtocol(), []
    parser._process_response = lambda frame: frame.read(3) + bytes(frame.read())
    transport = KafkaTCPTransport(None, near)
    transport.set_protocol(SimpleNamespace(parser=parser))

    def turn():
        data, error = transport._sock_recv()
        assert not near.getblocking()
        replies.extend(parser.receive_bytes(data))
        return error

    with near, far:
        yield far, turn, replies


def test_replies_come_whole_however_the_network_cuts_them(link):
    (far, turn, replies), rng = link, random.Random(0)
    sizes = [1, 5, 2**16, 2**17, 2**17 + 1, 2**21, 3]
    bodies = [rng.randbytes(size) for size in rng.choices(sizes, k=40)]
    wire = memoryview(b"".join(len(it).to_bytes(4) + it for it in bodies))

    def send(at=0):
        while at < len(wire):
            at += far.send(wire[at : at + rng.choice([1, 3, 70_000, 10**6])])
            time.sleep(rng.choice([0] * 9 + [0.02]))

    sender = threading.Thread(target=send, daemon=True)
    sender.start()
    while len(replies) < len(bodies):
        assert turn() is None
    sender.join()
    assert replies == bodies


def test_a_stalled_reply_does_not_block_and_a_lost_one_is_reported(link):
    far, turn, replies = link
    far.sendall((10**6).to_bytes(4) + bytes(1000))
    assert [turn() for _ in range(3)] == [None] * 3
    far.sendall(bytes(1000))
    far.close()
    assert isinstance(turn() or turn(), KafkaConnectionError)
    assert not replies
