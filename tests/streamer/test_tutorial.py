"""Runs docs/tutorial.md as it is written, but on a free port."""

import re
import shlex
from contextlib import ExitStack
from pathlib import Path

import matplotlib
import pandas as pd
import pytest

from tests.daemon import events_in, running

PAGE = (Path(__file__).parents[2] / "docs" / "tutorial.md").read_text()


def test_the_tutorial_does_what_it_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    names, url = {}, ""
    with ExitStack() as stack:
        for language, code in re.findall(r"```(\w+)\n(.*?)```", PAGE, re.DOTALL):
            if language == "sh":
                url = stack.enter_context(running(*shlex.split(code)[1:])).url
            else:
                exec(code.replace("http://127.0.0.1:8750", url), names)
        assert names["client"].model()["records"] == 14 * 288 + 1
    names["plt"].close("all")
    assert (tmp_path / "density.png").stat().st_size > 5000
    assert set(names["strangest"].index.hour) == {10}
    assert names["synthetic"].dtypes.equals(names["frame"].dtypes)
    assert names["filled"] == {"latency": pytest.approx(40, abs=1), "errors": 0}
    opened, resolved = names["opened"], names["resolved"]
    assert opened["time"] == pd.Timestamp("2026-03-15 10:00Z").timestamp()
    assert (opened["fields"][0]["name"], resolved["reason"]) == ("latency", "recovered")
    assert names["bands"]["0.5"].iloc[-1] == pytest.approx(500, abs=25)
    [event] = events_in(tmp_path / "incidents.jsonl")
    assert event["fields"][0]["name"] == names["incident"]["fields"][0]["name"] == "latency"
