import json
import signal
from types import SimpleNamespace

import numpy as np
import pytest

from anydensity import StackedDensity
from anydensity._anomaly.alert import Event
from streamer._cli import main
from streamer._sinks.events import body_of
from streamer._sinks.incidents import Incidents
from tests.daemon import events_in, running

SERVE = ["--until-end", "--listen=127.0.0.1:0"]


def event(kind, number, row=0, surprise=9.0, reason=None):
    fields = [{"name": "cpu", "direction": "high", "value": 99.0}]
    made = Event(kind, number, 0, None, None, surprise, fields, False, None, reason)
    return body_of(made, f"t/0/{row}/0", in_file=False)


class Reader:
    """Each `restart` gives a new sink with the state of the last."""

    def __init__(self, destination="topic"):
        self.got, self.caught_up, self.sink = [], False, Incidents()
        self.restart(destination)

    def restart(self, destination="topic"):
        state = json.loads(json.dumps(self.sink.export()))
        box = SimpleNamespace(destination=destination, add=self._take) if destination else None
        self.sink = Incidents(box, lambda: self.caught_up)
        self.sink.restore(state)
        self.sink.resume()
        self.sink.catch_up()

    def _take(self, message):
        self.got.append(json.loads(message.value))


def test_of_history_only_what_is_still_open_is_announced_and_once():
    reader = Reader()
    over = [event("opened", 9), event("resolved", 9, 1)]
    lasting = [event("opened", 4, 2), event("updated", 4, 3), event("updated", 4, 4)]
    for body in *over, *lasting:
        reader.sink.add(body, history=True)
        reader.restart()
    assert reader.got == []
    reader.caught_up = True
    reader.restart()
    assert reader.sink.opened == 1
    reader.restart()
    assert (reader.got, reader.sink.opened) == ([lasting[0], lasting[2]], 0)


@pytest.mark.parametrize("opened_in_history", [False, True])
def test_an_incident_across_history_and_a_live_partition_is_sent_whole(opened_in_history):
    reader, both = Reader(), [event("opened", 1), event("resolved", 1, 1)]
    reader.sink.add(both[0], opened_in_history)
    reader.sink.add(both[1], not opened_in_history)
    assert reader.got == both


def test_a_new_destination_hears_of_open_incidents_and_lost_keys_end_theirs():
    reader = Reader(None)
    for number in 1, 2:
        reader.sink.add(event("opened", number, number))
    reader.restart("file")
    reader.sink.keep_only({2})
    reader.sink.add(event("resolved", 1, 5))
    assert [(it["event"], it["id"], it.get("reason")) for it in reader.got] == [
        ("opened", "t/0/1/0", None),
        ("opened", "t/0/2/0", None),
        ("resolved", "t/0/1/0/expired/1", "expired"),
    ]


def test_events_at_one_row_have_ids_of_their_own():
    own, silent = event("resolved", 1, reason="recovered"), event("opened", 2, surprise=None)
    gone = event("resolved", 2, surprise=None, reason="expired")
    ids = [it["id"] for it in (own, silent, gone)]
    assert ids == ["t/0/0/0", "t/0/0/0/silent/2", "t/0/0/0/expired/2"]


def fleet(rounds=1200):
    """Host b's CPU is pegged in rounds 500 to 519 and 900 to 959."""
    cpu = np.random.default_rng(0).normal(25, 3, (rounds, 2))
    cpu[500:520, 1] += 200
    cpu[900:960, 1] += 200
    return [
        {"host": host, "time": 1_767_590_000 + 60 * step, "cpu": value}
        for step, values in enumerate(cpu.tolist())
        for host, value in zip("ab", values, strict=True)
    ]


FLEET = ["--key=host", "--time=time", "--incident-rate=0.00001"]


def write(path, records):
    path.write_text("".join(f"{json.dumps(it)}\n" for it in records))
    return str(path)


def kinds(events):
    return [it["event"] for it in events if it["event"] != "updated"]


def test_replay_the_library_and_a_restarted_daemon_give_the_same_events(tmp_path, capsys):
    records, replayed, served = fleet(), tmp_path / "replayed", tmp_path / "served"
    replayed.write_text("older\n")
    source = write(tmp_path / "in.jsonl", records)
    assert main(["replay", source, *FLEET, f"--incidents={replayed}"]) == 0
    assert "incidents         2\n" in capsys.readouterr().out
    events = events_in(replayed)
    assert kinds(events) == ["opened", "resolved"] * 2
    assert all(it["id"] == f"row/{it['row']}" for it in events)

    model = StackedDensity(key="host", time="time", incident_rate=0.00001)
    model.learn_many(records)
    assert model.incidents() == [{k: v for k, v in it.items() if k != "id"} for it in events]

    flags = [*FLEET, *SERVE, f"--state={tmp_path / 'state'}", f"--incidents={served}"]
    for end in 2 * 930, len(records):
        assert main(["serve", write(tmp_path / "in.jsonl", records[:end]), *flags]) == 0
        assert events_in(served) == [it for it in events if it["row"] < end]
    log = capsys.readouterr().err
    assert log.count("opened for {'host': 'b'}") == log.count("'cpu' is high at 22") == 2
    assert log.count(": recovered") == 2


def test_rows_count_rejected_and_filtered_records_and_go_to_a_pipe(tmp_path, capfd):
    source = write(tmp_path / "in.jsonl", [7, 8, 9, *fleet(600)])
    assert main(["replay", source, "--fields=cpu", "--where=host=b", "--incidents=-"]) == 0
    printed = capfd.readouterr()
    opened = [it for it in map(json.loads, printed.out.splitlines()) if it["event"] == "opened"]
    row = opened[-1]["row"]
    assert [7, 8, 9, *fleet(600)][row]["cpu"] == opened[-1]["fields"][0]["value"] > 200
    assert "incidents" in printed.err


def test_replay_makes_the_file_without_events(tmp_path):
    source = write(tmp_path / "in.jsonl", fleet(20))
    assert main(["replay", source, f"--incidents={tmp_path / 'events'}"]) == 0
    assert (tmp_path / "events").read_bytes() == b""


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("replay in --incidents in", "is also an input"),
        ("replay in --incidents ./out --scores out", "--scores and --incidents both name"),
        ("replay in --incidents - --scores -", "both name standard output"),
        ("replay in --incidents out --save out", "--incidents and --save both name"),
        ("replay in --incidents no/out", "cannot write to no/out"),
        ("replay in --incidents http://x/y", "not of the form kafka://"),
        ("serve in --incidents in", "is also an input"),
        ("serve in --incidents -", "expected the name of a file"),
        ("serve in --incidents out --save out", "--incidents and --save both name"),
        ("serve --replica-of kafka://127.0.0.1:1/m --incidents out", "does not go with"),
        ("serve kafka://127.0.0.1:1/m --incidents kafka://127.0.0.1:1/m", "which is being read"),
    ],
)
def test_a_wrong_destination_is_refused_before_any_work(line, words, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ANYDENSITY_LISTEN", "127.0.0.1:0")
    before = write(tmp_path / "in", fleet(2)) and (tmp_path / "in").read_text()
    assert main(line.split()) == 2
    assert words in capfd.readouterr().err
    assert [it.read_text() for it in tmp_path.iterdir()] == [before]


def test_a_topic_gets_the_incident_that_outlasts_its_history_across_a_kill(broker, tmp_path):
    topic, out, records = broker.topic(), broker.topic(), fleet()
    messages = [json.dumps(it).encode() for it in records]
    flags = broker.url(topic), *FLEET, f"--state={tmp_path}", f"--incidents={broker.url(out)}"
    broker.send(topic, messages[: 2 * 930], linger_ms=50)
    with running("serve", *flags) as daemon:
        daemon.wait_for(2 * 930)
        daemon.http.post("/v1/admin/resume")  # its reply follows a checkpoint
        metrics = daemon.http.get("/metrics").text
        assert "anydensity_incidents_total 1.0" in metrics
        assert 'anydensity_output_up{output="incidents"} 1.0' in metrics
        daemon.stop(signal.SIGKILL)
    broker.send(topic, messages[2 * 930 :], linger_ms=50)
    assert main(["serve", *flags, *SERVE]) == 0
    sent = broker.records(out)
    events = [json.loads(it.value) for it in sent]
    assert kinds(events) == ["opened", "resolved"]
    assert {it.key for it in sent} == {b'{"host":"b"}'}
    assert 2 * 900 <= int(events[0]["id"].split("/")[2]) < 2 * 930
    assert "row" not in events[0]

    source, out = write(tmp_path / "in.jsonl", records), broker.topic()
    assert main(["replay", source, *FLEET, f"--incidents={broker.url(out)}"]) == 0
    assert kinds(json.loads(it.value) for it in broker.records(out)) == ["opened", "resolved"] * 2
