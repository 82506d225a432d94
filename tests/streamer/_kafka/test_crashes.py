import json
import resource
import sys

import numpy as np
import pytest

from anydensity._storage import modelfile
from streamer._kafka.address import parse
from tests.broker import eventually, read_newest
from tests.crashes import TIMEOUT, fault_run, feed, serving

COMMAND = [sys.executable, "-m", "streamer"]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
def test_kills_a_full_disk_and_a_broker_restart_change_no_count_model_or_output(broker, tmp_path):
    faulty, calm, _ = fault_run(COMMAND, broker, tmp_path, kills=4, batch=3000)
    assert "resuming after" in (tmp_path / "faulty" / "serve.log").read_text()
    assert (faulty.records, len(faulty.dead_letters)) == (15_000, 5)
    assert len(faulty.alerts) > 20
    assert faulty.alerts == calm.alerts
    assert faulty.events == calm.events
    events = [json.loads(line) for line in faulty.events]
    assert len({it["id"] for it in events}) == len(events)
    assert {"opened", "resolved"} <= {it["event"] for it in events}
    assert faulty == calm


def test_serve_publishes_a_model_that_loads(broker, tmp_path):
    topic, models = broker.topic(2), broker.url(broker.compacted_topic())
    broker.send(topic, feed(np.random.default_rng(1), 1000), linger_ms=50)

    def published_records():
        newest = read_newest(parse(models))
        return newest and modelfile.loads(newest.data)[0].records

    with serving(COMMAND, tmp_path, broker.url(topic), "--publish", models) as (_, records):
        eventually(lambda: records() == 1000, TIMEOUT)
        eventually(lambda: published_records() == 1000)
