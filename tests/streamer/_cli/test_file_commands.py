"""replay, score, schema and inspect, as a user calls them."""

import io
import json
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from anydensity._data.table import Table
from anydensity._model.snapshot import Snapshot
from anydensity._storage import modelfile
from streamer._cli import main

ROWS = 400
COMMAND = [sys.executable, "-m", "streamer"]


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    load = random.normal(5, 1, ROWS).round(3)
    return pd.DataFrame(
        {
            "time": pd.date_range("2024-03-01", periods=ROWS, freq="h").astype(str),
            "zone": random.choice(["east", "west"], ROWS),
            "load": load,
            "latency": (2 * load + random.normal(0, 0.3, ROWS)).round(2),
        }
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory, frame):
    """Holds in.csv, and the scores.csv and m.anyd of its replay."""
    folder = tmp_path_factory.mktemp("replayed")
    frame.to_csv(folder / "in.csv", index=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert main(["replay", "in.csv", "--scores", "scores.csv", "--save", "m.anyd"]) == 0
    return folder


@pytest.fixture
def run(folder, monkeypatch, capfd):
    monkeypatch.chdir(folder)

    def run(line, status=0):
        capfd.readouterr()
        found = main(line.split())
        printed = capfd.readouterr()
        assert found == status, printed.err
        return printed.err.splitlines()[-1] if status else printed.out

    return run


def test_the_summary_agrees_with_the_scores(run):
    summary = dict(line.rsplit(maxsplit=1) for line in run("replay in.csv").splitlines())
    scores = pd.read_csv("scores.csv")
    assert scores["row"].tolist() == list(range(ROWS))
    assert scores.iloc[0, 1:].isna().all()
    assert scores.iloc[256:].notna().all(axis=None)
    assert summary == {
        "records": str(ROWS),
        "rejected": "0",
        "scored": str(scores["log_density"].count()),
        "alerts": str(int(scores["anomaly"].sum())),
        "incidents": "0",
        "mean log density": f"{scores['log_density'].mean():.4f}",
    }


@pytest.mark.parametrize(
    "save",
    [
        lambda frame: frame.to_csv("other", index=False, sep=";", decimal=","),
        lambda frame: frame.to_json("other", orient="records", lines=True),
        lambda frame: frame.to_parquet("other"),
        *(
            lambda frame, spelling=spelling: frame.assign(
                time=pd.to_datetime(frame["time"]).dt.strftime(spelling)
            ).to_csv("other", index=False)
            for spelling in ("%d/%m/%Y %H:%M", "%d.%m.%Y", "%d %b %Y", "%m/%d/%y %I:%M %p")
        ),
    ],
    ids=["decimal commas", "json", "parquet", "day first", "dots", "month name", "am pm"],
)
def test_another_way_to_save_gives_the_same_scores(run, frame, save):
    save(frame)
    assert run("replay other --scores -") == Path("scores.csv").read_text()


def test_standard_input_gives_the_same_scores(folder):
    done = subprocess.run(
        [*COMMAND, "replay", "-", "--scores", "-"],
        input=(folder / "in.csv").read_bytes(),
        capture_output=True,
        check=True,
    )
    assert done.stdout == (folder / "scores.csv").read_bytes()


def test_keep_copies_columns_as_written_and_changes_no_score(run, frame):
    frame.assign(code="007").to_csv("other", index=False)
    printed = run("replay other --scores - --ignore code --keep code,load --keep zone")
    kept = pd.read_csv(io.StringIO(printed), dtype={"code": str})
    expected = pd.read_csv("scores.csv").assign(code="007", load=frame["load"], zone=frame["zone"])
    pd.testing.assert_frame_equal(kept, expected, check_exact=True)


def test_a_ragged_row_keeps_its_place(run):
    lines = Path("in.csv").read_text().splitlines(keepends=True)
    Path("other").write_text("".join([*lines[:301], "cut,short\n", *lines[301:]]))
    assert "1 (1 too_few_cells)" in run("replay other --scores other.csv")
    scores = pd.read_csv("other.csv")["log_density"]
    assert np.isnan(scores[300])
    np.testing.assert_array_equal(scores.drop(300), pd.read_csv("scores.csv")["log_density"])


def test_score_gives_the_models_own_numbers(run, frame):
    frame[frame.columns[::-1]].to_csv("other", index=False)
    found = pd.read_csv(io.StringIO(run("score m.anyd other")))
    expected = Snapshot.of(modelfile.read(Path("m.anyd"))[0]).score(Table.of(frame))
    assert np.isfinite(expected.log_density).all()
    for name in ("log_density", "surprise", "p_value", "anomaly"):
        np.testing.assert_array_equal(found[name], getattr(expected, name))


def test_a_missing_column_is_an_error_unless_allowed(run, frame):
    frame.rename(columns={"load": "Load"}).to_csv("other", index=False)
    assert "no column 'load' (it has 'Load'); --allow-missing" in run("score m.anyd other", 2)
    marginal = run("score m.anyd other --allow-missing")
    frame.assign(load=np.nan).to_csv("other", index=False)
    assert marginal == run("score m.anyd other") != run("score m.anyd in.csv")


def test_a_file_of_no_rows_scores_as_a_header(run, frame):
    frame[:0].to_csv("other", index=False)
    assert run("score m.anyd other") == "row,log_density,surprise,p_value,anomaly\n"
    assert "other holds no records" in run("replay other", 2)
    assert "other holds no records" in run("schema other", 2)


def test_a_closed_pipe_is_quiet(folder, frame):
    pd.concat([frame] * 20).to_csv(folder / "long.csv", index=False)
    command = [*COMMAND, "score", folder / "m.anyd", folder / "long.csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"row,")
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("replay in.csv --scores ./in.csv", "is also an input"),
        ("replay in.csv --save in.csv", "is also an input"),
        ("replay in.csv --scores same --save same", "both name same"),
        ("replay in.csv --scores absent/out.csv", "cannot write to absent/out.csv: No such"),
        ("replay in.csv --scores scores.csv --save absent/m", "cannot write to absent/m: No such"),
        ("replay in.csv --save .", "expected the name of a file"),
        ("replay in.csv --keep zone", "needs --scores"),
        ("replay in.csv --scores scores.csv --keep zonee", "no column 'zonee' (it has 'zone')"),
        ("replay absent.csv --scores scores.csv", "cannot read absent.csv: No such file"),
        ("replay in.csv --fields lod", "lod"),
        ("score in.csv m.anyd", "in.csv"),
        ("score m.anyd m.anyd", "cannot read m.anyd"),
        ("inspect m.anyd --plot out.txt", "expected a name ending .png"),
    ],
)
def test_a_wrong_call_names_its_cause_and_harms_no_file(run, folder, line, cause):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert cause in run(line, 2)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_the_schema_as_a_config_changes_nothing(run):
    Path("fields.toml").write_text(text := run("schema in.csv"))
    assert tomllib.loads(text) == {
        "fields": ["zone", "load", "latency"],
        "numeric": ["load", "latency"],
        "categorical": ["zone"],
        "resolution": {},
    }
    assert '#   "time": ' in text
    assert run("replay in.csv --config fields.toml --scores -") == Path("scores.csv").read_text()


def test_the_schema_keeps_the_other_learning_settings(run):
    Path("rules.toml").write_text('[rules.load]\ntransform = "change"\nmin_change = 0.5\n')
    flags = "--key zone --time time --memory 2d --where zone=east --config rules.toml"
    settings = tomllib.loads(text := run(f"schema in.csv {flags}"))
    assert (settings["key"], settings["where"]) == (["zone"], ["zone=east"])
    Path("all.toml").write_text(text)
    assert run("replay in.csv --config all.toml --scores -") == run(
        f"replay in.csv {flags} --scores -"
    )


def test_odd_names_stay_names_in_a_short_files_schema_report_and_plot(run, frame):
    names = {"load": 'a"\\\nseed = 1\x1b[0m', "latency": "$\\frac{$, é", "time": "t\nseed = 2"}
    frame[:40].rename(columns=names).to_json("other", orient="records", lines=True)
    Path("odd.toml").write_text(text := run("schema other"))
    assert tomllib.loads(text)["numeric"] == [names["load"], names["latency"]]
    assert "seed" not in tomllib.loads(text)
    run("replay other --config odd.toml --save odd.anyd")
    report = run("inspect odd.anyd --plot odd.png")
    assert "seed = 1\\x1b[0m" in report
    assert Path("odd.png").read_bytes().startswith(b"\x89PNG")


def test_inspect_describes_the_model(run):
    model = json.loads(run("inspect m.anyd --json"))
    assert (model["state"], model["records"], model["rejected"]) == ("ready", ROWS, 0)
    assert model["snapshot_id"]
    assert [field["name"] for field in model["ignored"]] == ["time"]
    report = run("inspect m.anyd")
    assert all(part["name"] in report for part in model["fields"] + model["members"])


def test_kept_cells_are_the_inputs_text_in_filtered_rows_too(frame, tmp_path, capfd):
    prices = [f"{n % 7}.50" for n in range(ROWS)]
    frame.assign(price=prices).to_csv(path := str(tmp_path / "in.csv"), index=False)
    model, keep = str(tmp_path / "m.anyd"), ["--keep", "price,zone"]
    replay = ["replay", path, "--where", "zone=east", "--scores", "-", "--save", model]
    for command in replay, ["score", model, path]:
        assert main(command + keep) == 0
        scores = pd.read_csv(io.StringIO(capfd.readouterr().out), dtype=str)
        assert scores["price"].tolist() == prices
        assert scores["zone"].tolist() == frame["zone"].tolist()
        assert scores["surprise"][frame["zone"] == "west"].isna().all()
