"""The whole daemon on a real broker."""

import json
import signal
from contextlib import closing

import pytest
from kafka import KafkaConsumer, TopicPartition

from anydensity._storage import modelfile
from streamer._cli import main
from streamer._files.outbox import Outbox, OutboxMessage
from streamer._kafka.address import parse
from streamer._kafka.chunks import Published
from streamer._kafka.follower import SILENCE_SECONDS, PublisherChoice
from streamer._kafka.writer import TopicWriter
from tests.broker import eventually
from tests.daemon import running, telemetry
from tests.registry import framed, registry


def encoded(records):
    return [json.dumps(record).encode() for record in records]


@pytest.fixture
def serve(tmp_path, capsys):
    """Runs `serve --until-end` in this process. Gives the status, the log and the saved model."""

    def run(url, *flags, state="state"):
        saved = tmp_path / "saved.anyd"
        saved.unlink(missing_ok=True)
        own = ["--until-end", "--listen=127.0.0.1:0", f"--state={tmp_path / state}"]
        status = main(["serve", url, *own, f"--save={saved}", *flags])
        return status, capsys.readouterr().err, saved.exists() and modelfile.read(saved)[0]

    return run


def test_bad_messages_are_counted_logged_sparingly_and_kept_as_dead_letters(broker, serve):
    bad = [b"{", b'{"a":"\xff"}', None, b"", b"{}{}", b"[" * 100_000, b"[1,{},2]", b"m x=1"]
    topic, good = broker.topic(), encoded(telemetry(300))
    broker.send(topic, [*good, *bad * 5, b'{"zone":"c","cpu":1}', *good], linger_ms=50)
    flags = "--where=zone=a", "--where=zone=b", "--dead-letters", broker.url(f"{topic}.dead")
    status, log, learner = serve(broker.url(topic), *flags, "--format=json")
    assert (status, learner.records) == (0, 600)
    once = dict.fromkeys(["bad_utf8", "tombstone", "empty", "too_deep", "wrong_format"], 5)
    assert learner.rejected == once | {"bad_json": 10, "not_an_object": 10, "filtered": 6}
    assert f"rejected {topic}/0/300/0: bad_json" in log
    assert log.count(f"rejected {topic}") == 10
    assert "look like influx" in log
    dead = broker.records(f"{topic}.dead")
    assert [it.value for it in dead] == bad * 5
    assert (dead[2].key, dead[2].headers) == (
        f"{topic}/0/302".encode(),
        [("reason", b"tombstone")],
    )


def test_state_survives_corruption_and_refuses_other_settings_or_topics(broker, serve, tmp_path):
    topic, messages = broker.topic(), encoded(telemetry(900))
    for first in (0, 300):
        broker.send(topic, messages[first : first + 300], linger_ms=50)
        assert serve(broker.url(topic))[0] == 0
    newest = max(tmp_path.glob("state/*.anyd"))
    newest.write_bytes(newest.read_bytes()[:-99])
    broker.send(topic, messages[600:], linger_ms=50)
    _, log, resumed = serve(broker.url(topic))
    assert "going back to the checkpoint before it" in log
    assert modelfile.dumps(resumed) == modelfile.dumps(serve(broker.url(topic), state="calm")[2])
    for arguments, difference in [
        ([broker.url(topic), "--fields=cpu"], "--fields unset, not --fields cpu"),
        ([broker.url(other := broker.topic())], f"topics {topic}, not topics {other}"),
    ]:
        status, log, _ = serve(*arguments)
        assert status == 2
        assert difference in log
        assert "--on-mismatch reset" in log
    status, log, _ = serve(broker.url("metrcis"), state="new")
    assert (status, log.count("\n"), "'metrcis' does not exist" in log) == (2, 1, True)


def test_a_run_that_rejects_everything_leaves_it_all_to_the_corrected_run(broker, serve):
    topic, messages = broker.topic(), encoded(telemetry(600))
    flags = "--dead-letters", broker.url(broker.topic(name=f"{topic}.dead")), "--kafka-group", topic
    with closing(KafkaConsumer(bootstrap_servers=broker.servers, group_id=topic)) as tool:
        for total in (300, 600):  # with new state, and with state that has learned
            broker.send(topic, messages[total - 300 : total], linger_ms=50)
            status, log, _ = serve(broker.url(topic), *flags, "--format=influx")
            assert (status, "use --format json" in log) == (2, True)
            assert (tool.committed(TopicPartition(topic, 0)) or 0) <= total - 300
            status, _, learner = serve(broker.url(topic), *flags)
            assert (status, learner.records, learner.rejected) == (0, total, {})
    assert broker.records(f"{topic}.dead") == []


def test_queries_between_learning_steps_change_nothing(broker, serve, tmp_path):
    topic, messages = broker.topic(), encoded(telemetry(1200))
    with running("serve", broker.url(topic), "--save", tmp_path / "asked.anyd") as daemon:
        for total in (300, 600, 900, 1200):
            broker.send(topic, messages[total - 300 : total], linger_ms=50)
            daemon.wait_for(total)
            daemon.client.score(telemetry(20, total))
            daemon.client.sample(20)
        assert daemon.stop() == 0
    asked = modelfile.read(tmp_path / "asked.anyd")[0]
    assert modelfile.dumps(asked) == modelfile.dumps(serve(broker.url(topic))[2])


def test_line_protocol_is_joined_across_partitions(broker, serve):
    topic, rows = broker.topic(2), list(enumerate(telemetry(600)))
    for partition, (name, field) in enumerate([("cpu", "cpu"), ("power", "watts")]):
        lines = [
            f"{name},host=h{n % 2} v={row[field]} {1.7e9 + n // 2 * 10:.0f}000000000"
            for n, row in rows
        ]
        broker.send(topic, [line.encode() for line in lines], partition, linger_ms=50)
    _, log, learner = serve(broker.url(topic))
    assert "--key host --time timestamp --join 10s" in log
    assert (learner.records, learner.rejected) == (600, {}), log
    assert {"cpu.v", "power.v"} <= set(learner.schema.names)
    assert "--join 10s, not --join unset" in serve(broker.url(topic), "--join=none")[1]
    flags = "--format=influx", "--key=host", "--time=timestamp", "--join=10s"
    assert serve(broker.url(topic), *flags)[2].records == 600


def test_avro_waits_for_its_registry_and_skips_nothing(broker):
    kinds = {"cpu": "double", "watts": "double", "zone": "string"}
    fields = [{"name": name, "type": kind} for name, kind in kinds.items()]
    schema, topic = {"type": "record", "name": "R", "fields": fields}, broker.topic()
    broker.send(topic, [framed(7, schema, it) for it in telemetry(300)], linger_ms=50)
    with registry() as server:
        server.add(7, schema)
        server.failure = 503
        with running(
            "serve", broker.url(topic), "--format=avro", "--schema-registry", server.url
        ) as daemon:
            eventually(
                lambda: "answered 503" in daemon.client.model()["problems"].get("source", "")
            )
            server.failure = None
            daemon.wait_for(300)
            model = daemon.client.model()
    assert (model["records"], model["rejected"], model["problems"]) == (300, 0, {})


def test_a_replica_answers_as_its_publisher_does_and_follows_a_restart(broker, tmp_path):
    topic, models, probe = broker.topic(), broker.url(broker.compacted_topic()), telemetry(3, 9)
    with running("serve", "--replica-of", models) as replica:
        eventually(lambda: "no snapshot yet" in replica.http.get("/readyz").text)
        for total in (400, 800):
            broker.send(topic, encoded(telemetry(400, total)), linger_ms=50)
            with running(
                "serve", broker.url(topic), "--publish", models, "--state", tmp_path
            ) as leader:
                leader.wait_for(total)
                expected = leader.client.score(probe)
                assert leader.stop() == 0
            replica.wait_for(total)
            assert replica.client.score(probe) == expected
        assert replica.http.post("/v1/records", json={"records": probe}).status_code == 409
        assert replica.stop() == 0


def test_a_replica_keeps_to_one_of_a_pair_until_it_falls_silent():
    choice = PublisherChoice()
    for now, name in enumerate("1212121"):
        choice.offer(Published(f"{name}@{now}", b"", name), now)
    assert choice.current(7).snapshot_id == "2@5"
    assert choice.current(6 + SILENCE_SECONDS).snapshot_id == "1@6"


def test_messages_outlast_an_outage_through_the_checkpoint(broker):
    topic = broker.topic(configs={"max.message.bytes": "2000"})
    messages = [
        OutboxMessage("a", b"1"),
        OutboxMessage("b", b"x" * 3000),
        OutboxMessage(None, b"3"),
    ]
    broker.stop(signal.SIGKILL)
    first = Outbox(TopicWriter(parse(broker.url(topic))), "messages")
    for message in messages:
        first.add(message)
    saved = json.dumps(first.export())
    first.close()
    assert "cannot send messages" in first.problem
    broker.start()
    second = Outbox(TopicWriter(parse(broker.url(topic))), "messages")
    second.restore(json.loads(saved))
    eventually(lambda: second.sent == 3)
    second.close()
    found = {it.key: (it.value, it.headers) for it in broker.records(topic)}
    assert found == {b"a": (b"1", []), b"b": (b"", [("omitted", b"too large")]), None: (b"3", [])}
