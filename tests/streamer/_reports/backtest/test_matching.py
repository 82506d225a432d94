"""Labels against incidents, in cases worked by hand. Keys report every 10 s, from 1000 to 2000."""

import math

import numpy as np
import pytest

from anydensity._data.context import key_of
from anydensity._options import Options
from streamer._reports.backtest import coverage as covering
from streamer._reports.backtest.coverage import Coverage
from streamer._reports.backtest.labels import Label
from streamer._reports.backtest.matching import match
from streamer._reports.backtest.recording import Incident

OPTIONS = Options(key=("host",), time="time")
A = {"host": "a"}


def matched(labels, incidents, keys=("a", "b"), options=OPTIONS, late=()):
    """`incidents` are (key, opened, closed). The `late` keys report from 1500."""
    coverage = Coverage()
    for time in range(1000, 2001, 10):
        present = [*keys, *(late if time >= 1500 else ())]
        coverage.add(present, np.full(len(present), float(time)))
    made = [Incident(n, key, at, at, end) for n, (key, at, end) in enumerate(incidents)]
    return match(labels, made, coverage, options)


@pytest.mark.parametrize(
    ("incident", "result", "delay", "verdict"),
    [
        (("a", 1200, 1250), "caught", 0, "caught"),
        (("a", 1240, math.inf), "caught", 40, "caught"),
        (("a", 1330, 1400), "caught", 130, "caught"),  # three steps after its end
        (("a", 1331, 1400), "missed", None, "false"),
        (("b", 1240, 1250), "missed", None, "false"),
        (("a", 1100, 1200), "missed", None, "false"),
        (("a", 1100, 1400), "already open", None, "already open"),
        (("a", 1199, math.inf), "already open", None, "already open"),
    ],
)
def test_one_label_and_one_incident(incident, result, delay, verdict):
    found = matched([Label(1200, 1300, A)], [incident])
    assert [(it.result, it.delay) for it in found.outcomes] == [(result, delay)]
    assert (found.verdicts, found.grace) == ([verdict], 30)


def test_the_first_to_open_catches_and_later_ones_repeat():
    incidents = [("a", 1100, 1210), ("a", 1290, 1295), ("a", 1250, 1260), ("a", 1600, 1610)]
    found = matched([Label(1200, 1300, A)], incidents)
    assert found.verdicts == ["false", "repeat", "caught", "false"]
    assert found.delays == (50, 50)


def test_one_incident_catches_a_label_and_is_already_open_for_the_next():
    found = matched([Label(1400, 1500, A), Label(1200, 1300, A)], [("a", 1210, 1600)])
    assert [it.result for it in found.outcomes] == ["already open", "caught"]
    assert found.verdicts == ["caught"]


def test_a_label_without_a_key_takes_any_and_the_delays_are_summed_up():
    labels = [Label(1100, 1200), Label(1300, 1400), Label(1500, 1600, A), Label(1800, 1900)]
    found = matched(labels, [("b", 1110, 1120), ("a", 1320, 1330), ("a", 1590, 1600)])
    assert [it.delay for it in found.outcomes] == [10, 20, 90, None]
    assert (found.delays, found.judged, found.results["missed"]) == ((20, 90), 4, 1)


def test_a_label_may_give_one_of_two_key_fields():
    options = Options(key=("host", "zone"), time="time")
    east, west = (key_of({"host": "a", "zone": it}, options) for it in ("east", "west"))
    keys = A, {"zone": "east"}, {"zone": "west"}, {"host": "b", "zone": "east"}
    labels = [Label(1200, 1300, it) for it in keys]
    found = matched(labels, [(east, 1250, 1260)], (east, west), options)
    assert [it.result for it in found.outcomes] == ["caught", "caught", "missed", "unknown key"]


def test_labels_that_nothing_could_catch_are_not_missed():
    spans = [(0, 999, "a"), (2001, 2100, "a"), (1200, 1300, "late"), (1200, 1300, "other")]
    spans += [(900, 1000, "b"), (1400, 1500, "late")]
    labels = [Label(start, end, {"host": key}) for start, end, key in spans]
    found = matched(labels, [("a", 1900, math.inf)], late=["late"])
    expected = ["outside the span"] * 3 + ["unknown key", "missed", "missed"]
    assert [it.result for it in found.outcomes] == expected
    assert (found.judged, found.verdicts, found.delays) == (2, ["false"], None)


def test_no_key_is_called_unknown_once_there_were_too_many_to_keep(monkeypatch):
    monkeypatch.setattr(covering, "MAX_KEYS", 1)
    assert matched([Label(1200, 1300, {"host": "b"})], []).results == {"missed": 1}
