"""Makes model files and a state folder that, together, use every tag of the stored format."""

import json
import shutil
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
from line_protocol_parser import parse_line

from anydensity import StackedDensity
from tests.assembly import telegraf
from tests.daemon import running, telemetry

FOLDER = Path(__file__).parent / "fixtures"
METHODS = "map", "ensemble", "bayes"
SETTINGS = 'key = ["host"]\ntime = "t"\ntarget = "hot"\n[rules.sent]\ntransform = "rate"\n'


def edited(data, edit):
    """A sound model file, whose JSON header has gone through `edit`."""
    [length] = struct.unpack_from("<Q", data, 12)
    edit(header := json.loads(data[20 : 20 + length]))
    text = json.dumps(header).encode()
    body = data[:12] + struct.pack("<Q", len(text)) + text + data[20 + length : -4]
    return body + zlib.crc32(body).to_bytes(4, "little")


def records(rows):
    for row, it in zip(rows, telemetry(len(rows), rows.start), strict=True):
        sent = 1000 * row + round(it["cpu"])
        roles = {"host": f"h{row % 2}", "t": 60 * row, "hot": it["cpu"] > 55}
        yield it | roles | {"sent": sent, "request": f"r{row:x}"}


def serving(folder, *flags):
    return running(
        "serve", "--config", folder / "settings.toml", "--state", folder / "state", *flags
    )


def make_state(folder):
    folder.mkdir(parents=True)
    (folder / "settings.toml").write_text(SETTINGS)
    *learned, last = records(range(1200))
    probes = [*records(range(1200, 1205))]
    with serving(folder, "--save", folder / "model.anyd") as daemon:
        daemon.client.send([*learned, last | {"watts": 900}], sync=True)
        expected = {"probes": probes, "results": daemon.client.score(probes)["results"]}
        expected["anomalies"] = daemon.client.anomalies()["anomalies"]
        assert daemon.stop() == 0
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
    (folder / "state" / "lock").unlink()
    shutil.rmtree(folder / "state" / "kept")  # the same files again
    for older in sorted(folder.glob("state/*.anyd"))[:-1]:
        older.unlink()


def telegraf_json(ticks):
    for text in telegraf(ticks):
        it = parse_line(text.decode())
        metric = {"name": it["measurement"], "tags": it["tags"], "fields": it["fields"]}
        yield json.dumps(metric | {"timestamp": it["time"] // 10**9}).encode()


def unpack_joined(state, feed):
    """What 0.1.0 kept of the first 60 ticks of `telegraf_json`, as if it had read them in `feed`.

    It ran with `--key host --time timestamp --join 10s`.
    """
    shutil.unpack_archive(FOLDER / "format-1-joined.zip", state)
    [path] = state.glob("*.anyd")

    def move(header):
        header["extra"]["source"]["file"] = str(feed.resolve())

    path.write_bytes(edited(path.read_bytes(), move))


def command(*arguments):
    """What `anydensity` prints."""
    line = [sys.executable, "-m", "streamer", *map(str, arguments)]
    return subprocess.run(line, check=True, stdout=subprocess.PIPE, text=True).stdout


def make_grids(folder):
    """A density whose pool still has its grid on trial, and the classifiers of `grid --save`."""
    folder.mkdir(parents=True)
    model, probes = StackedDensity(), telemetry(5, 1)
    model.learn_many(telemetry(400))
    model.save(folder / "density.anyd")
    codes = np.random.default_rng(0).integers(0, 2, (150, 4)).cumsum(axis=1)
    labels = [dict(zip("abcd", map("c{}".format, row), strict=True)) for row in codes]
    StackedDensity(budget=0.05).fit(labels).save(folder / "labels.anyd")
    expected = {"probes": probes, "log_densities": model.logpdf(probes).tolist()}
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
    for name, rows in (("table.jsonl", range(400)), ("probes.jsonl", range(400, 420))):
        (folder / name).write_text("".join(json.dumps(it) + "\n" for it in records(rows)))
    for method in METHODS:
        saved = folder / f"{method}.anyd"
        flags = "--target", "hot", "--fields", "watts,zone", "--method", method, "--save", saved
        command("grid", folder / "table.jsonl", *flags)
        (folder / f"{method}.csv").write_text(command("score", saved, folder / "probes.jsonl"))
    (folder / "table.jsonl").unlink()


ARCHIVES = {"format-{}.zip": make_state, "format-{}-grids.zip": make_grids}
