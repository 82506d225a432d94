"""Metric feeds through the commands, with no setting but the source."""

import io
import json
import signal
import tomllib

import numpy as np
import pandas as pd
import pytest

from anydensity._storage import modelfile
from streamer._cli import main
from tests import stored
from tests.assembly import START, line, telegraf
from tests.broker import eventually
from tests.daemon import events_in, running


def write(path, lines):
    with path.open("ab") as file:
        file.writelines(it + b"\n" for it in lines)
    return path


def opened(path):
    return [it for it in events_in(path) if it["event"] == "opened"]


def test_replay_schema_and_score_read_what_serve_reads(tmp_path):
    lines = [b"# a comment", *telegraf(range(300)), *telegraf(range(300, 310), busy=1)]
    feed, rate = write(tmp_path / "metrics.out", lines), "--incident-rate=2/week"
    for name, *flags in ["replay"], ["serve", "--until-end", "--listen=127.0.0.1:0"]:
        outputs = f"--save={tmp_path / name}.anyd", f"--incidents={tmp_path / name}.jsonl"
        assert main([name, str(feed), rate, *flags, *outputs]) == 0
    models = [modelfile.read(tmp_path / f"{it}.anyd")[0] for it in ("replay", "serve")]
    assert modelfile.dumps(models[0]) == modelfile.dumps(models[1])
    [incident] = opened(tmp_path / "replay.jsonl")
    assert [incident] == opened(tmp_path / "serve.jsonl")
    assert (incident["key"], incident["time"]) == ({"host": "web-1"}, START + 3000)

    (config := tmp_path / "config.toml").write_text(stored.command("schema", feed))
    settings = tomllib.loads(config.read_text())
    assert (settings["key"], settings["join"]) == (["host"], "10s")
    assert settings["fields"] == list(models[0].schema.names)
    assert "1,240" in stored.command("replay", feed, "--config", config)

    # Alone, these hosts have one mount each, and their fields' names would have no tags.
    later = write(tmp_path / "later.out", telegraf(range(310, 315), hosts=1))
    keep = "timestamp,disk.used{path=/},net.bytes_sent{interface=eth0}"
    text = stored.command("score", tmp_path / "replay.anyd", later, "--keep", keep)
    scores = pd.read_csv(io.StringIO(text))
    assert scores.timestamp.tolist() == list(range(START + 3100, START + 3150, 10))
    assert scores["net.bytes_sent{interface=eth0}"][1:].to_numpy() == pytest.approx(100, abs=10)
    assert (scores.anomaly == 0).all()
    assert scores["disk.used{path=/}"].notna().all()


def test_kills_during_assembly_lose_and_double_nothing(broker, tmp_path):
    topic, lines = broker.topic(3), list(telegraf(range(120)))
    flags = "serve", broker.url(topic), "--state", tmp_path / "state", "--checkpoint-every=50ms"
    for start, stop in (0, 205), (205, 1111), (1111, 2222):  # in the survey, then in mid-window
        with running(*flags) as daemon:
            broker.send(topic, lines[start:stop], 0, linger_ms=20)
            eventually(lambda: (it := daemon.client.model())["feed"]["held"] or it["records"])
            daemon.stop(signal.SIGKILL)
    broker.send(topic, lines[2222:], 0, linger_ms=20)
    end = "--until-end", "--listen=127.0.0.1:0"
    assert main([*map(str, flags), *end, f"--save={tmp_path / 'killed.anyd'}"]) == 0
    assert main(["serve", broker.url(topic), *end, f"--save={tmp_path / 'whole.anyd'}"]) == 0
    killed, whole = (modelfile.read(tmp_path / f"{it}.anyd")[0] for it in ("killed", "whole"))
    assert (killed.records, killed.rejected) == (whole.records, whole.rejected) == (480, {})
    assert killed.schema.names == whole.schema.names


def test_a_new_plugin_and_a_mount_that_goes_open_nothing_and_cost_no_history(tmp_path):
    def lines(tick):
        busy = 2 if tick >= 790 else None
        yield from (it for it in telegraf([tick], 4, busy) if tick < 500 or b"/data" not in it)
        for host in range(4 * (tick >= 400)):
            rng = np.random.default_rng([tick, host])
            fields = {"requests": 900 * tick + int(rng.integers(90)), "active": rng.poisson(50)}
            yield line("nginx", tick, fields, host=f"web-{host}")

    feed = write(tmp_path / "feed", [it for tick in range(800) for it in lines(tick)])
    outputs = f"--incidents={tmp_path / 'out'}", f"--save={tmp_path / 'model'}"
    assert main(["replay", str(feed), *outputs]) == 0
    assert [(it["key"]["host"], it["time"]) for it in opened(tmp_path / "out")] == [
        ("web-2", START + 7900)
    ]
    assert "nginx.requests" in modelfile.read(tmp_path / "model")[0].schema.names


def test_state_of_the_first_release_goes_on_with_its_settings_and_names(tmp_path):
    feed = write(tmp_path / "feed", stored.telegraf_json(range(80)))
    stored.unpack_joined(tmp_path / "state", feed)
    with running("serve", feed, "--state", tmp_path / "state") as daemon:
        daemon.wait_for(320)
        model = daemon.client.model()
    assert (model["records"], model["feed"]["kind"], model["feed"]["join"]) == (320, "records", 10)
    assert "disk.used" in [it["name"] for it in model["fields"]]


def test_a_followed_file_is_served_as_it_grows_and_says_what_is_left_out(tmp_path):
    (feed := tmp_path / "feed").touch()
    with running("serve", feed) as daemon:
        write(feed, telegraf(range(40)))
        daemon.wait_for(160)
        feed.rename(tmp_path / "feed.1")
        write(feed, telegraf(range(40, 50)))
        daemon.wait_for(200)
        model = daemon.client.model()
        assert "cpu{cpu=*}" in [it["name"] for it in model["ignored"]]
        assert (model["records"], model["feed"]["key"]) == (200, ["host"])
        fields = "disk.used{path=/},mem.used_percent"
        reply = daemon.http.get("/v1/forecast", params={"fields": fields, "key": "web-1"}).json()
        assert [it["name"] for it in reply["fields"]] == fields.split(",")


def test_a_rise_in_errors_and_a_stop_in_traffic_each_open_an_incident(tmp_path):
    rng = np.random.default_rng(3)
    times = np.sort(rng.uniform(0, 500 * 60, 50_000))
    times = times[(times // 60 < 450) | (times // 60 >= 455)]
    failed = rng.random(len(times)) < np.where(times // 300 == 80, 0.5, 0.02)
    events = zip((START + times).tolist(), np.where(failed, 503, 200).tolist(), strict=True)
    feed = write(tmp_path / "log", (json.dumps({"ts": t, "code": it}).encode() for t, it in events))
    assert main(["replay", str(feed), "--window=1m", f"--incidents={tmp_path / 'out'}"]) == 0
    errors, stop = opened(tmp_path / "out")
    assert (errors["time"], stop["time"]) == (START + 400 * 60, START + 450 * 60)
    assert errors["fields"][0]["name"].startswith("code.share")
    assert (stop["fields"][0]["name"], stop["fields"][0]["value"]) == ("count", 0)
