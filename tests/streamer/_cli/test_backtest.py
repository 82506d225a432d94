"""`replay --report --labels` from each kind of source, and its progress."""

import json
import re
import stat
import time
import tomllib

import pytest

from streamer._cli import main, progress, topic
from streamer._kafka import clients
from tests.assembly import telegraf
from tests.backtests import FLAGS, SILENT, SPIKE, at, backtest, fleet, summary_in, write_lines
from tests.broker import eventually, free_port
from tests.prometheus import backfill, prometheus

LABELS = f"""start,end,host
{at(SPIKE - 2)},{at(SPIKE + 10)},web-1
{at(300)},{at(310)},web-2
{at(300)},{at(310)},db-9
{at(0)},{at(10)},
"""
EXPECTED = {
    "incidents": "2",
    "labels": "4",
    "not judged": "2 (1 outside the span, 1 unknown key)",
    "caught": "1",
    "missed": "1",
    "false incidents": "1",
    "median delay": "2 min",
}


@pytest.fixture
def source(tmp_path):
    return write_lines(tmp_path / "in.jsonl", fleet())


def test_from_a_file(source, tmp_path, capfd):
    report = backtest(tmp_path, source, *FLAGS, labels=LABELS)
    printed = capfd.readouterr()
    assert summary_in(printed.out).items() >= EXPECTED.items()
    assert "so far" not in printed.err
    assert stat.S_IMODE(report.stat().st_mode) == 0o600
    assert "load is high: 12,345" in report.read_text()
    assert main(["replay", source, *FLAGS, "--labels", str(tmp_path / "labels.csv")]) == 0
    assert capfd.readouterr().out == printed.out


def test_a_silent_key_catches_its_label(source, tmp_path, capfd):
    backtest(tmp_path, source, *FLAGS, labels=f"start,end,host\n{at(SILENT)},{at(999)},web-3\n")
    assert summary_in(capfd.readouterr().out)["caught"] == "1"


@pytest.mark.parametrize(
    ("records", "text"),
    [
        (list(fleet())[:30], "No record with a time was scored"),
        (
            [it | {"load": f"a{n % 5 % 2}", "memory": None} for n, it in enumerate(fleet())],
            "Silent: it stopped",
        ),
        ([it | {"time": None} if it["load"] > 9999 else it for it in fleet()], "load is high"),
    ],
    ids=["all warm-up", "no numbers", "a fault without a time"],
)
def test_odd_feeds_get_a_report(records, text, tmp_path):
    source = write_lines(tmp_path / "in.jsonl", records)
    assert text in backtest(tmp_path, source, *FLAGS, labels=LABELS).read_text()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--report in.jsonl", "is also an input"),
        ("--report labels.csv --labels labels.csv", "is also an input"),
        ("--scores labels.csv --labels labels.csv", "is also an input"),
        ("--report out --scores out", "both name out"),
        ("--report absent/out.html", "cannot write to"),
        ("--report -", "expected the name of a file"),
        ("--report out --labels absent.csv", "cannot read absent.csv"),
        ("--report out --labels labels.csv", "has no column 'end'"),
    ],
)
def test_outputs_and_labels_are_checked_first(flags, cause, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.jsonl").write_text("")  # reading it would be another error
    (tmp_path / "labels.csv").write_text("start,stop\n1,2\n")
    assert main(["replay", "in.jsonl", *flags.split()]) == 2
    assert cause in capfd.readouterr().err
    assert {it.name for it in tmp_path.iterdir()} == {"in.jsonl", "labels.csv"}


def test_long_input_shows_progress(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(progress, "EVERY_SECONDS", 0)
    source = write_lines(tmp_path / "in.jsonl", fleet([f"web-{it}" for it in range(15)]))
    assert main(["replay", source, *FLAGS]) == 0
    line = r"read 8,900 records, up to 2026-01-05 06:59:00 UTC; \d+ incidents so far"
    assert re.search(line, capfd.readouterr().err)


def test_from_a_topic_which_keeps_no_offsets(broker, tmp_path, monkeypatch, capfd):
    name, records = broker.topic(2), list(fleet())
    for part in (0, 1):
        own = [it for it in records if (it["host"] == "web-1") == part]
        broker.send(name, [json.dumps(it).encode() for it in own], part)
    monkeypatch.setenv("ANYDENSITY_START", "latest")  # a daemon's settings
    monkeypatch.setenv("ANYDENSITY_KAFKA_GROUP", name)
    model = str(tmp_path / "m.anyd")
    backtest(tmp_path, broker.url(name), *FLAGS, "--save", model, labels=LABELS)
    assert summary_in(capfd.readouterr().out).items() >= (EXPECTED | {"records": "1,700"}).items()
    assert main(["score", model, broker.url(name)]) == 0
    assert len(capfd.readouterr().out.splitlines()) == 1 + len(records)
    assert main(["schema", broker.url(name), *FLAGS]) == 0
    assert tomllib.loads(capfd.readouterr().out)["fields"] == ["load", "memory"]
    with broker.admin() as admin:
        assert name not in str(admin.list_groups())


def test_metrics_in_a_topic_give_what_their_file_gives(broker, tmp_path, capfd):
    name, lines = broker.topic(), [*telegraf(range(300)), *telegraf(range(300, 320), busy=1)]
    broker.send(name, lines)
    (tmp_path / "in.lp").write_bytes(b"\n".join(lines))
    backtest(tmp_path, str(tmp_path / "in.lp"))
    expected = capfd.readouterr().out
    assert "cpu.usage_user is high" in backtest(tmp_path, broker.url(name)).read_text()
    assert capfd.readouterr().out == expected


def test_a_topic_that_cannot_be_used_is_said(broker, capfd):
    empty, junk, sound = (broker.topic() for _ in range(3))
    broker.send(junk, [b"{broken"] * 20)
    broker.send(sound, [b'{"n":1}'] * 20)
    for arguments, cause in [
        ([broker.url("absent")], "topic 'absent' does not exist"),
        ([broker.url(empty)], "holds no records"),
        ([broker.url(junk)], "is rejected (20 "),
        ([broker.url(sound), "--where", "n=2"], "matches --where"),
        ([broker.url(sound), "--incidents", broker.url(sound)], "which is being read"),
    ]:
        assert main(["replay", *arguments]) == 2
        assert cause in capfd.readouterr().err.splitlines()[-1]


def test_a_broker_that_is_down_is_an_error(monkeypatch, capfd):
    monkeypatch.setattr(clients, "CONNECT_SECONDS", 0.3)
    assert main(["replay", f"kafka://127.0.0.1:{free_port()}/metrics"]) == 2
    assert "anydensity: cannot reach Kafka at 127.0.0.1" in capfd.readouterr().err


def test_a_lasting_outage_ends_the_reading(broker, monkeypatch, capfd):
    def fail(*arguments):
        raise ConnectionResetError("gone")

    name = broker.topic()
    broker.send(name, [b'{"n":1}'])
    monkeypatch.setattr(topic, "PATIENCE_SECONDS", 0.5)
    monkeypatch.setattr("streamer._sources.kafka.reader.Reader.read", fail)
    assert main(["replay", broker.url(name)]) == 1
    assert f"cannot read {broker.url(name)}" in capfd.readouterr().err.splitlines()[-1]


def test_from_prometheus(tmp_path, capfd):
    shift = int(time.time()) // 60 * 60 - at(603)
    records = sorted(fleet(), key=lambda it: it["host"])
    lines = (
        f'load{{instance="{it["host"]}"}} {it["load"]} {it["time"] + shift}\n' for it in records
    )
    backfill(tmp_path, lines)
    (tmp_path / "a.toml").write_text('step = "1m"\nbackfill = "11h"\n[queries]\nbusy = "load"\n')
    labels = f"start,end,instance\n{at(SPIKE - 2) + shift},{at(SPIKE + 10) + shift},web-1\n"
    with prometheus(tmp_path, {}, port=(port := free_port())) as ask:
        eventually(lambda: ask("query", query="1"))
        flags = f"prometheus://127.0.0.1:{port}", "--config", str(tmp_path / "a.toml")
        text = backtest(tmp_path, *flags, labels=labels).read_text()
    assert summary_in(capfd.readouterr().out)["median delay"] == "2 min"
    assert "busy is high: 12,345" in text
    assert "<dt>queries.busy</dt><dd>load</dd>" in text
