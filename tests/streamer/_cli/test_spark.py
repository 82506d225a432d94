"""What `spark` refuses before it starts a JVM."""

import importlib.util

import pytest

from anydensity._errors import InputError
from streamer._cli import main
from streamer._spark.session import cause, session

TOPIC = "kafka://127.0.0.1:1/t"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([TOPIC], "needs --state"),
        (["rows.csv", "--state", "s"], "reads a Kafka topic"),
        ([TOPIC, "--state", "s", "--target", "y"], "--target does not work on Spark"),
        (["prometheus://127.0.0.1:1", "--state", "s"], "reads a Kafka topic"),
        ([TOPIC, "--state", "s", "--time", "t", "--memory", "1h"], "--memory without --key"),
        ([TOPIC, "--state", "s", "--time", "t", "--alert-rate", "9/day"], "9/day does not"),
        ([TOPIC, "--state", "s", "--replica-of", TOPIC], "--replica-of does not"),
        ([TOPIC, "--state", "s", "--kafka-cert", "c.pem"], "--kafka-cert does not"),
        ([TOPIC, "--state", "s", "--conf", "spark.x"], "expected KEY=VALUE"),
        ([TOPIC, "--state", "s", "--max-batch", "0"], "--max-batch"),
    ],
)
def test_a_refusal_is_one_line(arguments, words, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["spark", "--master", "local", *arguments]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert words in line


def test_what_is_missing_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    with pytest.raises(InputError, match="Java 17"), session("local", {}, tmp_path / "log"):
        pass
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"anydensity\[spark\]"), session("local", {}, tmp_path):
        pass


def test_a_trace_is_cut_to_its_first_cause():
    trace = (
        "[STREAM_FAILED] terminated\npy4j.Py4JException: An exception was raised\n"
        "  File \"worker.py\", line 1\nModuleNotFoundError: No module named 'streamer'\n\tat org.x"
    )
    assert cause(RuntimeError(trace)) == "ModuleNotFoundError: No module named 'streamer'"
