"""The job on a real Spark and a real broker. benchmarks/spark.py kills separate executors."""

import fcntl
import json
import re
import signal
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from pathlib import Path

import numpy as np

from streamer._cli import main
from streamer._spark.driver import WARM_UP
from tests.assembly import START, Run, telegraf
from tests.broker import eventually
from tests.daemon import TIMEOUT, events_in, running
from tests.sparks import batches, descendants, gone, reach

PER_MESSAGE, HOSTS = 10, 12
DASHBOARDS = Path(__file__).parents[3] / "grafana" / "dashboards"


def messages(count, seed):
    rng = np.random.default_rng(seed)
    hosts = rng.integers(0, HOSTS, count)
    loads = rng.normal(20.0 * hosts, 2)
    rows = zip(hosts.tolist(), loads.tolist(), rng.normal(2 * loads, 1).tolist(), strict=True)
    records = [{"host": f"h{host}", "cpu": cpu, "watts": watts} for host, cpu, watts in rows]
    return [
        json.dumps(records[at : at + PER_MESSAGE]).encode() for at in range(0, count, PER_MESSAGE)
    ]


@contextmanager
def job(broker, topic, state, *more):
    """One starts at a time: two that fetch Spark's connector at once spoil each other's files."""
    with ExitStack() as stack:
        with open(__file__) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            driver = stack.enter_context(starting(broker, topic, state, *more))
        yield driver


def starting(broker, topic, state, *more):
    return running(
        *("spark", broker.url(topic), "--master", "local[1]", "--state", state),
        *("--conf", "spark.sql.shuffle.partitions=1", "--log-format", "json"),
        *("--conf", "spark.driver.extraJavaOptions=-XX:TieredStopAtLevel=1"),
        *("--alerts", broker.url(f"{topic}-alerts"), *more),
    )


def alerts(broker, topic):
    return {
        it["id"]: it for it in (json.loads(it.value) for it in broker.records(f"{topic}-alerts"))
    }


def metric(daemon, name):
    lines = daemon.http.get("/metrics").text.splitlines()
    [value] = [line.split()[-1] for line in lines if line.startswith(f"anydensity_{name} ")]
    return float(value)


def test_the_job_alerts_publishes_and_hands_back_to_the_daemon(broker, tmp_path):
    topic, strange = broker.topic(2), {"host": "h3", "cpu": 60, "watts": 9000}
    broker.send(topic, messages(60_000, 0), partition=0)
    model, letters = (broker.url(f"{topic}-{it}") for it in ("model", "letters"))
    with job(broker, topic, tmp_path, "--publish", model, "--dead-letters", letters) as driver:
        reach(driver, 60_000)
        assert sum(it["records"] for it in batches(driver)) >= 10_000
        assert not alerts(broker, topic)  # all of that was history
        broker.send(topic, [b"{", json.dumps([strange] * 2).encode()], partition=1)
        reach(driver, 60_002)
        assert driver.client.model()["rejected_by_reason"] == {"bad_json": 1}
        assert [it.key.decode() for it in broker.records(f"{topic}-letters")] == [f"{topic}/1/0"]
        sent = alerts(broker, topic)
        assert set(sent) == {f"{topic}/1/1/0", f"{topic}/1/1/1"}
        assert sent[f"{topic}/1/1/1"]["fields"][0]["name"] == "watts"
        assert sent[f"{topic}/1/1/1"] in driver.http.get("/v1/anomalies").json()["anomalies"]
        assert metric(driver, "incidents_total") == 1
        assert metric(driver, 'output_sent_total{output="alerts"}') == 2
        assert metric(driver, f'lag_records{{partition="{topic}/0"}}') == 0
        boards = "".join(path.read_text() for path in DASHBOARDS.glob("*.json"))
        shown, served = (
            set(re.findall(r"anydensity_\w+", it))
            for it in (boards, driver.http.get("/metrics").text)
        )
        assert len(shown) > 20
        assert not shown - served
        with running("serve", "--replica-of", model) as replica:
            replica.wait_for(60_002)
            assert replica.client.score([strange]) == driver.client.score([strange])
        children = descendants(driver.process.pid)
        assert driver.stop() == 0
        assert all(json.loads(line)["level"] != "error" for line in driver.log.splitlines())
    eventually(lambda: gone(children))
    broker.send(topic, messages(10, 1), partition=1)
    with running("serve", broker.url(topic), "--state", tmp_path, "--until-end") as daemon:
        assert daemon.process.wait(TIMEOUT) == 0
        assert "stopped after 60012 records" in daemon.log


def test_keys_outlive_a_crash_and_a_batch_that_runs_twice_counts_once(broker, tmp_path):
    topic = broker.topic()
    broker.send(topic, messages(60_000, 2))
    broker.send(topic, [json.dumps([{"host": "h5", "cpu": 100, "watts": 900}] * 20).encode()])
    keyed = "--key", "host", "--incidents", broker.url(f"{topic}-incidents")
    with job(broker, topic, tmp_path, *keyed) as driver:
        reach(driver, 60_020)
        assert 60_020 - sum(it["records"] for it in batches(driver)) >= WARM_UP
        assert batches(driver)
        eventually(lambda: any(tmp_path.glob("spark/run-*/commits/0")))  # the checkpoint is before
        children = descendants(driver.process.pid)
        driver.stop(signal.SIGKILL)
    eventually(lambda: gone(children))
    for commit in tmp_path.glob("spark/run-*/commits/*0*"):  # as if the kill had come just before
        commit.unlink()
    # Usual in the fleet, and so strange only to a shard that remembers h0.
    broker.send(topic, [json.dumps({"host": "h0", "cpu": 100, "watts": 200}).encode()])
    with job(broker, topic, tmp_path, *keyed, "--format", "influx") as driver:
        eventually(lambda: "--format json" in driver.client.model()["problems"].get("source", ""))
        assert driver.stop() == 0
        assert "Spark reads on" not in driver.log
    with job(broker, topic, tmp_path, *keyed) as driver:
        reach(driver, 60_021)
        assert [(it["batch"], it["records"]) for it in batches(driver)] == [(1, 1)]
        assert driver.client.model()["records"] == 60_021
        assert metric(driver, 'keys{state="active"}') == HOSTS
        assert [it["key"] for it in alerts(broker, topic).values()] == [{"host": "h0"}]
        assert driver.stop() == 0
    # The daemon's keys start anew, so it ends the incident that outlasted the history.
    flags = f"--state={tmp_path}", "--until-end", "--listen=127.0.0.1:0"
    assert main(["serve", broker.url(topic), *keyed, *flags]) == 0
    events = [json.loads(it.value) for it in broker.records(f"{topic}-incidents")]
    ends = [it for it in events if it["key"] == {"host": "h5"} and it["event"] != "updated"]
    assert [(it["event"], it.get("reason")) for it in ends] == [
        ("opened", None),
        ("resolved", "expired"),
    ]


def test_without_keys_one_incident_lasts_from_the_warm_up_through_batches(broker, tmp_path):
    topic, path, count = broker.topic(), tmp_path / "incidents.jsonl", WARM_UP + 4000
    cpu = np.random.default_rng(0).normal(25, 3, count)
    cpu[WARM_UP - 20 : WARM_UP + 40] += 200
    cpu[WARM_UP + 2000 : WARM_UP + 2040] += 200
    records = [{"time": 1.7e9 + 60 * row, "cpu": it} for row, it in enumerate(cpu.tolist())]
    flags = "--time", "time", "--incident-rate", "0.01/week", "--incidents", path
    with job(broker, topic, tmp_path / "state", *flags) as driver:
        cuts = 0, WARM_UP, WARM_UP + 2020, count
        for start, end in pairwise(cuts):
            broker.send(topic, [json.dumps(it).encode() for it in records[start:end]], linger_ms=50)
            reach(driver, end)
            eventually(lambda: "Spark reads on" in driver.log)
        assert metric(driver, "incidents_total") == 2
        assert driver.stop() == 0
    ends = [it for it in events_in(path) if it["event"] != "updated"]
    assert [it.get("reason") for it in ends] == [None, "recovered"] * 2
    assert ends[0]["incident"] == ends[1]["incident"] != ends[2]["incident"] == ends[3]["incident"]
    assert ends[1]["time"] >= records[WARM_UP + 40]["time"]


def test_shards_assemble_the_records_that_the_daemon_does(broker, tmp_path):
    topic, path, hosts = broker.topic(2), tmp_path / "incidents.jsonl", 24

    def send(ticks, busy=None):
        """One host's measurements go to different partitions."""
        steps = [list(telegraf([tick], hosts, busy)) for tick in ticks]
        for partition in 0, 1:
            halves = [b"\n".join(it[partition::2]) for it in steps]
            broker.send(topic, halves, partition, linger_ms=50)

    send(range(700))
    with job(broker, topic, tmp_path / "state", "--incidents", path, "--max-batch", 30) as driver:
        eventually(lambda: "Spark reads on" in driver.log, TIMEOUT)
        send(range(700, 740))
        send(range(740, 750), busy=3)
        reach(driver, 750 * hosts)
        model = driver.client.model()
        assert (model["records"], model["rejected"]) == (750 * hosts, 0)
        assert driver.stop() == 0
    [opened] = [it for it in events_in(path) if it["event"] == "opened"]
    assert (opened["key"], opened["time"]) == ({"host": "web-3"}, START + 7400)
    records = Run().take([*telegraf(range(700, 740), hosts), *telegraf([740], hosts, 3)], True)
    [record] = [it for it in records if (it["host"], it["timestamp"]) == ("web-3", START + 7400)]
    assert opened["fields"][0]["name"] == "cpu.usage_user"
    assert all(it["value"] == record[it["name"]] for it in opened["fields"])
