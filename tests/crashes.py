"""Runs `serve` as a real process, and kills it. Shared by tests and benchmarks."""

import json
import os
import resource
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPException
from typing import NamedTuple

import httpx
import numpy as np

from anydensity._storage import modelfile
from tests.broker import eventually, free_port

TIMEOUT = 600  # seconds; enough to compile the kernels on a busy machine
EVENTS = "incidents.jsonl"
FAULTS = {1: "full disk", 2: "broker restart", 3: "corrupt checkpoint"}  # by place in a period


@contextmanager
def serving(command, folder, *arguments):
    """Yields the address, and a function that gives the count of records. Ends with `kill -9`."""
    listen, log = f"127.0.0.1:{free_port()}", folder / "serve.log"
    with log.open("a") as output:
        environment = os.environ | {"ANYDENSITY_LISTEN": listen}
        process = subprocess.Popen(
            [*command, "serve", *arguments], cwd=folder, env=environment, stderr=output
        )

    def records():
        assert process.poll() is None, log.read_text()[-3000:]
        try:
            return http.get("/v1/model").json()["records"]
        except httpx.TransportError:
            return None

    records.pid, records.process = process.pid, process
    try:
        with httpx.Client(base_url=f"http://{listen}", trust_env=False, timeout=TIMEOUT) as http:
            yield listen, records
    finally:
        process.kill()
        process.wait()


def crash(command, folder, url, total, delay):
    """Kill a daemon `delay` seconds after it is seen to learn. Gives its first and last counts."""
    with serving(command, folder, url, "--state", "state", "--checkpoint-every", "0.1s") as served:
        _, records = served
        [first] = eventually(lambda: (count := records()) is not None and [count], TIMEOUT)
        eventually(lambda: first >= total or records() != first, TIMEOUT)
        time.sleep(delay)
        return first, records()


def learn_to_end(command, folder, url, *flags):
    """Go on from any state in `folder`. Gives the count, and the model as comparable bytes."""
    arguments = [url, "--state", "state", "--until-end", "--save", "final.anyd", *flags]
    arguments += ["--listen", f"127.0.0.1:{free_port()}"]
    done = subprocess.run(
        [*command, "serve", *arguments],
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
    )
    assert done.returncode == 0, done.stderr
    learner, _ = modelfile.read(folder / "final.anyd")
    return learner.records, modelfile.dumps(learner)  # without the snapshot id, which differs


def feed(rng, count):
    """Messages of four hosts. One in 200 is strange, and the last is broken.

    One host has a fault in the last 40, so that an incident is open at the end.
    """
    loads, hosts = rng.gamma(2.0, size=count), rng.integers(4, size=count).tolist()
    delays = loads + rng.normal(size=count) + 40 * (rng.random(count) < 0.005)
    faulty = np.arange(count) >= count - 40
    loads += 500 * faulty * (np.array(hosts) == hosts[-1])
    rows = zip(hosts, loads.round(3).tolist(), delays.tolist(), strict=True)
    records = ({"host": f"h{host}", "load": load, "ms": ms + host} for host, load, ms in rows)
    return [*(json.dumps(record).encode() for record in records), b"{broken"]


class Outcome(NamedTuple):
    records: int
    model: bytes
    alerts: list  # each once, in order
    dead_letters: list
    events: list  # the lines of the incidents' file, each once, in order


def fault_run(command, broker, folder, kills, batch=1500, period=10, report=lambda line: None):
    """Feed a daemon that is killed again and again, and then a calm one, from one partition.

    In each `period` of kills, the disk fills, the broker goes down and the newest checkpoint is
    corrupted, once each. Gives the two outcomes, and the number of alerts that were sent again.
    """
    rng, topic = np.random.default_rng(0), broker.topic()
    url = broker.url(topic)

    def flags(run):
        (folder / run).mkdir(exist_ok=True)
        alerts, dead = (broker.url(f"{topic}.{run}.{it}") for it in ("alerts", "dead"))
        outputs = f"--alerts={alerts}", f"--dead-letters={dead}", f"--incidents={EVENTS}"
        return "--key=host", "--alert-backlog", *outputs

    broker.send(topic, feed(rng, batch), linger_ms=50)
    learn_to_end(command, folder / "first", url, *flags("first"))  # compiles while there is room
    for kill in range(kills):
        fault = FAULTS.get(kill % period)
        arguments = url, "--state=state", "--checkpoint-every=0.1s", *flags("faulty")
        with serving(command, folder / "faulty", *arguments) as (listen, records):
            [first] = eventually(lambda: (count := records()) is not None and [count], TIMEOUT)
            if fault == "full disk":  # no file of the daemon's can grow past 4 KiB
                resource.prlimit(records.pid, resource.RLIMIT_FSIZE, (4096, 4096))
            broker.send(topic, feed(rng, batch), linger_ms=50)
            eventually(lambda first=first: records() > first, TIMEOUT)
            if fault == "full disk":
                _await_problem(listen, "checkpoint")
            if fault == "broker restart":
                broker.stop(signal.SIGKILL)
                _await_problem(listen, "source")
                if kill // period % 2:  # else the daemon dies during the outage
                    broker.start()
            time.sleep(rng.uniform(0, 0.1))
            report(
                f"kill {kill + 1}: from {first} to {records()} records; {fault or 'no other fault'}"
            )
        if fault == "corrupt checkpoint":
            corrupt_newest(folder / "faulty" / "state")
        broker.start()

    outcomes, repeats = [], 0
    for run in ("faulty", "calm"):
        records, model = learn_to_end(command, folder / run, url, *flags(run))
        alerts = [it.value for it in broker.records(f"{topic}.{run}.alerts")]
        dead = [it.key for it in broker.records(f"{topic}.{run}.dead")]
        outcomes.append(Outcome(records, model, _once(alerts), _once(dead), _events(folder / run)))
        repeats += len(alerts) - len(outcomes[-1].alerts)
    return *outcomes, repeats


def posted_fault_run(command, broker, folder, kills, batch=1500, report=lambda line: None):
    """As `fault_run`, from posts. Each kill falls in a request, or soon after its reply.

    The sender repeats a request only if it had no reply and the restarted daemon lacks its records.
    """
    rng, topic, size = np.random.default_rng(0), broker.topic(), batch // 5
    records = [json.loads(it) for it in feed(rng, batch * (kills + 1))[:-1]]
    bodies = [
        json.dumps({"records": records[at : at + size]}) for at in range(0, len(records), size)
    ]

    def started(run):
        (folder / run).mkdir(exist_ok=True)
        alerts = f"--alerts={broker.url(f'{topic}.{run}')}"
        flags = "--state=state", "--checkpoint-every=0.3s", "--key=host", alerts
        flags += (f"--incidents={EVENTS}",)
        return serving(command, folder / run, *flags)

    def finish(run, acknowledged):
        with started(run) as (listen, count):
            for body in bodies[_replayed(listen, count, size, acknowledged) :]:
                eventually(lambda body=body: _post(listen, body) == 200, TIMEOUT)
            _replayed(listen, count, size, len(bodies))
            eventually(lambda: not _metric(listen, 'output_waiting{output="alerts"}'), TIMEOUT)
            count.process.terminate()
            assert count.process.wait(TIMEOUT) == 0
        learner, _ = modelfile.read(max((folder / run).glob("state/checkpoint-*")))
        return learner, [it.value for it in broker.records(f"{topic}.{run}")], _events(folder / run)

    calm, acknowledged = finish("calm", 0), 0  # compiles while there is room
    for kill in range(kills):
        fault = FAULTS.get(kill % 10)
        with started("faulty") as (listen, count), ThreadPoolExecutor(1) as pool:
            first = _replayed(listen, count, size, acknowledged)
            *whole, last = bodies[first : 5 * (kill + 1)]
            if fault == "broker restart":
                broker.stop(signal.SIGKILL)
            if fault == "full disk":
                _post_to_a_full_disk(listen, count.pid, whole[0])
            for place, body in enumerate(whole):
                began = time.monotonic()
                assert _post(listen, body, sync=place == 0) == 200
            seconds, reply = time.monotonic() - began, pool.submit(_post, listen, last)
            time.sleep(rng.uniform(0, 1.5 * seconds))
            count.process.kill()
            acknowledged = first + len(whole) + (reply.result() == 200)
        when = "after the reply" if reply.result() else "in mid-request"
        report(f"kill {kill + 1}: from {first * size} records, {when}; {fault or 'no other fault'}")
        if fault == "corrupt checkpoint":
            corrupt_newest(folder / "faulty" / "state")
        broker.start()

    faulty = finish("faulty", acknowledged)
    outcomes = [
        Outcome(learner.records, modelfile.dumps(learner), _once(alerts), [], events)
        for learner, alerts, events in (faulty, calm)
    ]
    return *outcomes, len(faulty[1]) - len(outcomes[0].alerts)


def corrupt_newest(state):
    """Change one bit of the newest checkpoint."""
    data = bytearray((newest := max(state.glob("checkpoint-*"))).read_bytes())
    data[len(data) // 2] ^= 1
    newest.write_bytes(data)


def _once(messages):
    return [*dict.fromkeys(messages)]


def _events(folder):
    return _once((folder / EVENTS).read_text().splitlines())


def _post(listen, body, sync=False):
    """The reply's status, or None if there was none."""
    with closing(HTTPConnection(listen, timeout=TIMEOUT)) as link:
        try:
            link.request("POST", f"/v1/records?sync={sync}", body)
            return link.getresponse().status
        except (OSError, HTTPException):
            return None


def _post_to_a_full_disk(listen, pid, body):
    limits = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (4096, limits[1]))
    assert _post(listen, body) == 503
    _await_problem(listen, "source")
    resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)


def _replayed(listen, count, size, acknowledged):
    """Wait until the journal is learned, and give the number of requests that the model holds."""
    eventually(lambda: count() is not None, TIMEOUT)
    eventually(lambda: not _metric(listen, 'lag_records{partition="http"}'), TIMEOUT)
    # A change that changes nothing: its reply comes after a new snapshot.
    httpx.post(f"http://{listen}/v1/admin/resume", trust_env=False, timeout=TIMEOUT)
    requests, part = divmod(count(), size)
    assert not part, "a request was taken in part"
    assert requests - acknowledged in (0, 1), f"{requests} requests, {acknowledged} acknowledged"
    return requests


def _metric(listen, name):
    text = httpx.get(f"http://{listen}/metrics", trust_env=False, timeout=60).text
    return float(text.partition(f"\nanydensity_{name} ")[2].split()[0])


def _await_problem(listen, part):
    url = f"http://{listen}/v1/model"
    eventually(lambda: part in httpx.get(url, trust_env=False, timeout=60).json()["problems"], 120)
