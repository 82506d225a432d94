"""Incidents, keys, accepting and maintenance, through the client and the commands."""

import json
import signal
import time

import numpy as np
import pytest

from streamer import ClientError
from streamer._cli import main
from tests.broker import eventually
from tests.daemon import events_in, running

START = 1_767_571_200
ODD = 'db,"<b>"'
HOSTS = "web-1", "web-2", "Web-3", ODD


def records(rounds, high=(), absent=()):
    rng = np.random.default_rng(rounds.start)
    return [
        {"host": host, "t": START + 10 * n, "cpu": rng.normal(30 + 40 * (host in high), 2)}
        for n in rounds
        for host in HOSTS
        if host not in absent
    ]


def serving(folder):
    flags = "--key=host", "--time=t", "--state", folder / "state", "--incidents", folder / "out"
    return running("serve", *flags)


def listed(client, **filters):
    return [(it["name"], it["reason"]) for it in client.incidents(**filters)["incidents"]]


def status_of(call, *arguments, **keywords):
    with pytest.raises(ClientError) as refusal:
        call(*arguments, **keywords)
    return refusal.value.status


def test_incidents_and_keys_are_listed_searched_and_kept_through_a_kill(tmp_path, capsys):
    with serving(tmp_path) as daemon:
        client = daemon.client
        client.send(records(range(600)) + records(range(600, 650), ["web-1"]), sync=True)
        client.send(records(range(650, 750), absent=["web-2"]), sync=True)
        client.send(records(range(750, 760), [ODD], ["web-2"]), sync=True)
        everything = [(ODD, None), ("web-2", None), ("web-1", "recovered")]
        assert listed(client) == everything
        assert listed(client, state="resolved") == listed(client, key="web-1") == everything[2:]
        assert listed(client, since=START + 7000) == listed(client, limit=1) == everything[:1]
        assert listed(client, search="WEB", offset=1, since="1h") == []
        assert status_of(client.incidents, since="yesterday") == 422

        keys = client.keys()["keys"]
        assert [it["state"] for it in keys] == ["incident", "silent", "ok", "ok"]
        assert (keys[0]["key"], keys[0]["last_seen"]) == ({"host": ODD}, START + 7590)
        assert keys[2]["surprise"] >= keys[3]["surprise"]
        assert client.keys(search="web-", limit=1)["total"] == 3
        [series] = client.history(ODD)["series"]
        assert (series["times"][-1], series["high"][-1] < 40) == (START + 7590, True)
        assert status_of(client.history, "web") == status_of(client.incident, 10**9) == 404

        number = keys[0]["incident"]
        before = client.incident(number)
        assert main(["query", f"incidents/{number}", "--url", daemon.url]) == 0
        assert json.loads(capsys.readouterr().out) == before
        assert 'route="/v1/incidents/{number}"' in daemon.http.get("/metrics").text
        daemon.stop(signal.SIGKILL)
    with serving(tmp_path) as daemon:
        assert (listed(daemon.client), daemon.client.incident(number)) == (everything, before)
        assert daemon.client.keys()["total"] == 4


def test_an_accepted_incident_is_the_new_normal_even_across_a_restart(tmp_path):
    with serving(tmp_path) as daemon:
        client = daemon.client
        client.send(records(range(600)) + records(range(600, 650), absent=["web-2"]), sync=True)
        client.send(records(range(650, 655), ["web-1"], ["web-2"]), sync=True)
        high, gone = (it["incident"] for it in client.incidents()["incidents"])
        assert main(["accept", str(high), "--url", daemon.url]) == 0
        assert client.accept(gone)["saved"]
        assert client.accept(gone)["reason"] == "accepted"
        daemon.stop(signal.SIGKILL)
    with serving(tmp_path) as daemon:
        client = daemon.client
        client.send(records(range(655, 1000), ["web-1"], ["web-2"]), sync=True)
        assert listed(client) == [("web-1", "accepted"), ("web-2", "accepted")]
        assert client.keys(search="web-2")["total"] == 0
        assert client.history("web-1")["series"][0]["median"][-1] == pytest.approx(70, abs=2)
        client.send(records(range(1000, 1010), absent=["web-2"]), sync=True)
        [back] = client.incidents(state="open")["incidents"]
        assert (back["name"], back["fields"][0]["direction"]) == ("web-1", "low")
        assert daemon.stop() == 0
    ends = {it["id"]: it["reason"] for it in events_in(tmp_path / "out") if "reason" in it}
    assert [*ends.values()] == ["accepted"] * 2


def test_maintenance_covers_one_key_or_all_outlasts_a_restart_and_ends_by_itself(tmp_path):
    with serving(tmp_path) as daemon:
        client = daemon.client
        client.send(records(range(600)), sync=True)
        assert status_of(client.pause, "web") == 404
        assert status_of(client.pause, "web-1", "soon") == 422
        assert main(["pause", "--key=web-1", "--for=2h", "--url", daemon.url]) == 0
        windows = client.pause("web-2")["maintenance"]
        assert [it["until"] - time.time() for it in windows] == pytest.approx([7200, 3600], abs=60)
        daemon.stop(signal.SIGKILL)
    with serving(tmp_path) as daemon:
        client = daemon.client
        client.send(records(range(600, 900), ["web-1", ODD], ["web-2"]), sync=True)
        assert (listed(client), client.model()["records"]) == ([(ODD, None)], 3300)
        assert client.keys(state="maintenance")["total"] == 2
        assert "web-1" not in str(client.anomalies())
        assert main(["resume", "--key=web-1", "--url", daemon.url]) == 0
        client.resume("web-2")
        client.send(records(range(900, 1000)), sync=True)
        assert listed(client) == [(ODD, "recovered")]
        assert status_of(client.accept, client.incidents()["incidents"][0]["incident"]) == 409

        client.pause(duration="1h")
        client.send(records(range(1000, 1100), HOSTS), sync=True)
        assert listed(client, state="open") == []
        client.pause(duration="100ms")
        eventually(lambda: not client.model()["maintenance"])
        client.send(records(range(1100, 1105), ["web-1"]), sync=True)
        assert listed(client, state="open") == [("web-1", None)]
