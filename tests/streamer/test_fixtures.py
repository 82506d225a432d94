"""Files of every format version still open, score as they did, and go on learning."""

import io
import json
import shutil

import pandas as pd
import pytest

from anydensity import load
from anydensity._storage.migrations import VERSION
from tests import stored
from tests.daemon import telemetry


def check(folder):
    expected = json.loads((folder / "expected.json").read_text())
    probes = expected["probes"]
    densities = pytest.approx([it["log_density"] for it in expected["results"]], abs=1e-3)
    model = load(folder / "model.anyd")
    assert model.logpdf(probes).tolist() == densities
    *calm, fault = stored.records(range(1200, 2400))
    model.learn_many([*calm, fault | {"cpu": 500}])
    assert [it["row"] for it in model.incidents() if it["event"] == "opened"] == [2399]
    with stored.serving(folder) as daemon:
        assert [it["log_density"] for it in daemon.client.score(probes)["results"]] == densities
        assert daemon.client.anomalies()["anomalies"] == expected["anomalies"] != []
        daemon.client.send([*stored.records(range(1200, 1800))], sync=True)
        assert daemon.client.model()["records"] == 1800


def test_files_written_now_open(tmp_path):
    stored.make_state(tmp_path / "fresh")
    check(tmp_path / "fresh")


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_the_kept_files_of_each_version_open(version, tmp_path):
    shutil.unpack_archive(stored.FOLDER / f"format-{version}.zip", tmp_path)
    check(tmp_path)


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_the_kept_grids_of_each_version_open(version, tmp_path):
    shutil.unpack_archive(stored.FOLDER / f"format-{version}-grids.zip", tmp_path)
    expected = json.loads((tmp_path / "expected.json").read_text())
    model, probes = load(tmp_path / "density.anyd"), expected["probes"]
    # Members score in float32, whose last digits depend on the processor.
    assert model.logpdf(probes).tolist() == pytest.approx(expected["log_densities"], abs=1e-4)
    model.learn_many(telemetry(2000, 2))
    assert model.logpdf(probes).tolist() == pytest.approx(expected["log_densities"], abs=1)
    for method in stored.METHODS:
        now = stored.command("score", tmp_path / f"{method}.anyd", tmp_path / "probes.jsonl")
        then = pd.read_csv(tmp_path / f"{method}.csv")
        pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(now)), then)


@pytest.mark.parametrize("snapshot", [False, True])
def test_a_few_new_records_do_not_decide_what_a_format_1_field_can_be(snapshot, tmp_path):
    def without_rows(header):
        header["state"]["learner"]["stream"]["stream"]["reservoir"] = None

    shutil.unpack_archive(stored.FOLDER / "format-1.zip", tmp_path)
    path = tmp_path / "model.anyd"
    if snapshot:
        path.write_bytes(stored.edited(path.read_bytes(), without_rows))
    model = load(path)
    model.learn_many([{"host": "h0", "cpu": 5.5}] * 17)
    [[cpu]] = model.predict([{"host": "h1", "watts": 100}], "cpu", quantiles=0.5)
    assert cpu["quantiles"]["0.5"] == pytest.approx(50, abs=2)
