import json
import socket
import threading
from contextlib import ExitStack, closing

import pytest

from streamer._engine.loop import Engine
from streamer._files import outbox
from streamer._files.outbox import Outbox, OutboxMessage
from streamer._kafka.address import parse
from streamer._kafka.writer import TopicWriter
from streamer._sinks import outputs
from streamer._sources.http import HttpSource
from streamer._spark import sending
from tests.assembly import feed_of
from tests.broker import eventually


@pytest.fixture
def down():
    """The address of a broker that refuses every connection."""
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        yield parse(f"kafka://127.0.0.1:{port.getsockname()[1]}/alerts")


def message(number, size=1000):
    return OutboxMessage(str(number), b"\n" * size, {"reason": "é"})


def fill(box, most):
    """Add as the engine does, and give the number that went in."""
    count = 0
    while count < most and box.make_room():
        box.add(message(count))
        count += 1
    return count


def delivered(broker, folder, saved, more=()):
    topic = broker.topic()
    with closing(Outbox(TopicWriter(parse(broker.url(topic))), "alerts")) as box:
        box.open(folder)
        box.restore(json.loads(json.dumps(saved)))
        for it in more:
            box.add(it)
            box.make_room()
        eventually(lambda: not box.waiting and not list(folder.iterdir()))
    return broker.records(topic)


def test_more_than_memory_holds_waits_on_disk_and_arrives_in_order(broker, down, tmp_path):
    with closing(Outbox(TopicWriter(down), "alerts")) as box:
        box.open(tmp_path)
        for number in range(200):
            box.add(message(number, 100_000))
            assert box.make_room()
        assert (box.export(), box.waiting) == ([], 200)
    found = delivered(broker, tmp_path, [], map(message, range(200, 2200)))
    assert [int(it.key) for it in found] == list(range(2200))
    assert (found[0].value, found[0].headers) == (b"\n" * 100_000, [("reason", "é".encode())])


@pytest.mark.parametrize("cause", ["it holds", "File exists"])
def test_where_the_disk_takes_no_more_reading_waits_and_the_checkpoint_has_the_rest(
    broker, down, tmp_path, monkeypatch, cause
):
    monkeypatch.setattr(outbox, "SPILL_BYTES", 10_000)
    monkeypatch.setattr(outbox, "MAX_MEMORY_BYTES", 50_000)
    monkeypatch.setattr(outbox, "MAX_DISK_BYTES", 100_000)
    folder = tmp_path / "alerts"
    with closing(Outbox(TopicWriter(down), "alerts")) as box:
        box.open(folder)
        if cause == "File exists":
            folder.touch()
        count = fill(box, 1000)
        problem, saved = eventually(lambda: box.problem), box.export()
    assert "reading waits" in problem
    assert cause in problem
    assert 40 == len(saved) <= count < 150
    if folder.is_file():
        folder.unlink()
        folder.mkdir()
    assert [int(it.key) for it in delivered(broker, folder, saved)] == list(range(count))


def test_a_damaged_message_holds_up_no_other_nor_those_of_a_format_1_checkpoint(
    broker, down, tmp_path, caplog
):
    with closing(Outbox(TopicWriter(down), "alerts")) as box:
        box.open(tmp_path)
        for value in (b"first", b"second", None, b"last"):
            box.add(OutboxMessage("key", value))
        box.export()
    [path] = tmp_path.iterdir()
    path.write_bytes(path.read_bytes().replace(b"second", b"secant").replace(b"last", b"lost"))
    found = delivered(broker, tmp_path, [{"key": "k", "value": "b2xk", "headers": {}}])
    assert [it.value for it in found] == [b"first", None, b"old"]
    assert caplog.text.count("is damaged: 1 alerts are lost") == 2


def test_an_executor_fails_its_task_in_place_of_dropping(down):
    box = sending.outbox(down, "alerts")
    box.add(message(0))
    with pytest.raises(OSError, match="cannot send alerts"):
        sending.deliver(box)


def test_an_engine_that_may_not_read_is_not_stuck_takes_changes_and_stops():
    source = HttpSource()
    source.read = lambda timeout: pytest.fail("it read")
    engine, beats = Engine(source, feed_of(), finite=False, may_read=lambda: False), []
    engine.watchdog.beat = lambda: beats.append(1)
    engine.connect()
    (thread := threading.Thread(target=engine.run)).start()
    try:
        engine.change(lambda learner: setattr(learner, "paused", True)).result(60)
        eventually(lambda: len(beats) > 2)
    finally:
        engine.stop()
        thread.join()
    assert engine.view.description["paused"]


@pytest.mark.parametrize("stopping", [False, True])
def test_a_saved_backlog_is_sent_at_the_end_unless_a_stop_has_run_out_of_time(
    broker, tmp_path, monkeypatch, stopping
):
    monkeypatch.setattr(outputs, "STOP_SECONDS", -1)
    monkeypatch.setattr(outbox, "_SILENCE_SECONDS", 60)
    beats = []
    with ExitStack() as stack:
        topics = outputs.Outputs({"alerts": parse(broker.url(broker.topic()))}, stack)
        topics.open(tmp_path)
        fill(box := topics.outboxes["alerts"], 2000)
        topics.finish(True, lambda: stopping, lambda: beats.append(1))
        assert (box.waiting > 0, bool(beats)) == (stopping, True)
