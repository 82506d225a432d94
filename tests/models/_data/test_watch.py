"""Fields end up with the right roles, under every driver, whatever their first values were."""

import zipfile
from itertools import pairwise

import numpy as np
import pytest

from anydensity._classification import Target
from anydensity._data import values
from anydensity._data.inference import TIMESTAMP, infer
from anydensity._data.table import Table
from anydensity._errors import InputError
from anydensity._model.learner import Learner
from anydensity._model.snapshot import Snapshot
from anydensity._options import Options
from anydensity._storage import modelfile
from anydensity._training import grids
from anydensity._training.anytime.sampler import Sampler
from anydensity._training.single.stepper import Stepper
from anydensity._training.summaries.absorbing import absorb
from anydensity._training.summaries.shards import Shard
from anydensity._training.summaries.summary import summarise
from tests import stored
from tests.feeds import feed, kinds_of, switched, texts

CHANGING = "cpu", "latency", "code", "host", "retry_ms", "request", "odd", "ts"


def learn(table, **options):
    learner = Learner(Options(**options))
    return learner, learner.update(table)


def pieces(table, size, start=0):
    return (table.slice(at, at + size) for at in range(start, table.size, size))


def records_of(table):
    cells = zip(*(column.tolist() for column in table.columns.values()), strict=True)
    return [dict(zip(table.columns, row, strict=True)) for row in cells]


def test_each_field_gets_its_role_with_one_change_at_most():
    table, kinds = feed(20_000, 0)
    learner, seen = Learner(Options()), []
    for part in pieces(table, 250):
        learner.update(part)
        seen.append(kinds_of(learner.schema))
    model = Snapshot.of(learner).describe()
    assert {it["name"]: it["kind"] for it in model["fields"]} == kinds
    assert sorted(it["name"] for it in model["ignored"]) == sorted(table.columns.keys() - kinds)
    assert (model["rejected"], model["member_failures"]) == (0, 0)
    for name in table.columns:
        assert sum(a.get(name) != b.get(name) for a, b in pairwise(seen)) <= 1, name


@pytest.mark.parametrize(
    ("name", "start", "role"),
    [
        *((it, 1.5e12, "numeric") for it in ("rxbytes", "requests_total", "cpu_time", "heapUsed")),
        *((it, 1.5e12, TIMESTAMP) for it in ("t", "rx_time", "bytes_created", "sent_at", "x0")),
        ("wait_time_ns", 1.5e9, "numeric"),
        ("time_ns", 1.5e18, TIMESTAMP),
    ],
)
def test_a_name_tells_a_counter_from_a_clock(name, start, role):
    assert infer(name, [str(start + 5000 * i) for i in range(128)], Options()) == role


@pytest.mark.parametrize("shape", ["falls", "resets", "far from --time"])
def test_so_do_later_values(shape):
    row, rng = np.arange(6000.0), np.random.default_rng(0)
    column = {
        "falls": np.where(row < 500, 1.5e9 + 1e5 * row, rng.normal(1.5e9, 1e6, 6000)),
        "resets": np.where(row < 500, 1.5e9, 0) + 7 * row,
    }.get(shape, 1.5e9 + 7 * row)
    time = "t" if "time" in shape else None
    columns = {"cpu": rng.normal(size=6000), "a": column} | ({"t": 1.77e9 + row} if time else {})
    assert learn(Table(6000, columns), time=time)[0].schema.names == ("cpu", "a")


@pytest.mark.parametrize("name", ["latency", "code", "host", "pod", "retry_ms"])
@pytest.mark.parametrize("key", [(), ("zone",)])
def test_a_change_raises_few_alerts_and_the_other_fields_keep_their_fit(name, key):
    table, kinds = feed(9000, 0, ["cpu", name])
    table.columns["zone"] = texts(np.arange(9000) % 7, "z{}")
    learner, probes = Learner(Options(key=key)), Table.of([{"cpu": x} for x in range(42, 60, 2)])
    fits, flags = [], []
    for part in pieces(table, 100):
        flags.append(learner.update(part).anomaly.sum())
        if len(fits) == 4:
            spike = Table.of([records_of(part)[0] | {"cpu": 200}])
            assert learner.score(spike).anomaly.all()
        if kinds_of(learner.schema).get(name) == kinds[name]:
            fits.append(learner.score(probes).log_density.mean())
    truth = -0.5 * np.mean((probes.columns["cpu"] - 50) ** 2) / 25 - np.log(5 * (2 * np.pi) ** 0.5)
    assert fits[0] == pytest.approx(truth, abs=0.1)
    assert sum(flags[-len(fits) :][:20]) <= 15


@pytest.mark.parametrize("options", [{}, {"key": ("zone",), "target": "hot"}])
def test_cuts_and_restarts_change_no_bit(options):
    table, kinds = feed(7000, 1, CHANGING)
    table.columns.update(zone=texts(np.arange(7000) % 3), hot=texts(table.columns["cpu"] > 55))
    whole, expected = learn(table, **options)
    learner, found, records = Learner(Options(**options)), [], records_of(table)
    cuts = np.unique([0, 7000, *np.random.default_rng(0).integers(7000, size=10)]).tolist()
    for start, stop in pairwise(cuts):
        found.append(learner.update(Table.of(records[start:stop])).surprise)
        learner = modelfile.loads(modelfile.dumps(learner))[0]
    assert kinds.items() <= kinds_of(learner.schema).items()
    assert np.array_equal(np.concatenate(found), expected.surprise, equal_nan=True)
    assert modelfile.dumps(learner) == modelfile.dumps(whole)


def test_single_records_leave_the_same_model():
    table, _ = feed(7000, 1, CHANGING)
    stepper = Stepper(Learner(Options()), lambda events: None)
    for record in records_of(table):
        if not stepper.learn(record):
            stepper.settle()
            stepper.learner.update(Table.of([record]))
    stepper.settle()
    assert modelfile.dumps(stepper.learner) == modelfile.dumps(learn(table)[0])


def test_declared_kinds_stay():
    table, _ = feed(7000, 0, ["cpu", "latency", "code", "host"])
    learner, _ = learn(table, categorical=("latency",), numeric=("code",), ignore=("host",))
    assert kinds_of(learner.schema) == {
        "cpu": "numeric",
        "latency": "categorical",
        "code": "numeric",
    }
    assert not learner.watch.looks


@pytest.mark.parametrize("name", ["host", "retry_ms", "code", "latency"])
def test_the_only_usable_field_may_come_late_or_change(name):
    table, kinds = feed(8000, 0, [name, "ts", "request"])
    learner, scores = learn(table)
    assert kinds_of(learner.schema) == kinds
    assert np.isfinite(scores.log_density[-1])


def test_a_feed_of_identifiers_alone_is_still_refused():
    learner, _ = learn(feed(128 * 100, 0, ["ts", "request"])[0])
    with pytest.raises(InputError, match="'ts' is a timestamp"):
        learner.finish()


def test_the_last_field_is_never_left_out():
    learner, _ = learn(feed(16_000, 0, ["token"])[0])
    assert learner.schema.names == ("token",)


def test_left_out_fields_are_seldom_labelled_and_never_published(monkeypatch):
    table, calls, label = feed(60_000, 0, ["cpu", "request"])[0], [], values.label
    monkeypatch.setattr(values, "label", lambda cell: calls.append(cell) or label(cell))
    learner = Learner(Options())
    for part in pieces(table, 4000):
        learner.update(part)
        published = modelfile.dumps(Snapshot.of(learner).learner)
        assert not any(text.encode() in published for text in calls[-1:])
    assert 0 < len(calls) < 1000


def summarised(learner, table):
    places = np.arange(learner.seen, learner.seen + table.size)
    model = Snapshot.of(learner).learner
    return summarise(model, table, np.column_stack([places, places]))[:2]


@pytest.mark.parametrize("names", [[*CHANGING, "n", "trace", "stall_ms"], ["code"]])
def test_summaries_find_the_same_roles(names):
    table, kinds = feed(56_000, 0, names)
    learner, _ = learn(table.slice(0, 128))
    for part in pieces(table, 5000, 128):
        absorb(learner, summarised(learner, part)[0])
    assert kinds_of(learner.schema) == kinds


def test_a_shard_follows_a_change_of_kind():
    table, kinds = feed(6000, 0, ["cpu", "latency"])
    table.columns["zone"] = texts(np.arange(6000) % 3)
    (learner, _), saved = learn(table.slice(0, 128), key=("zone",)), None
    for part in pieces(table, 1000, 128):
        summary, scored = summarised(learner, part)
        shard, alerts = Shard(Snapshot.of(learner).learner, saved, 0, 1), []
        stats, saved = shard.learn(scored, part.size, alerts.extend), shard.to_bytes()
        stats.inform(learner)
        absorb(learner, summary)
    assert kinds_of(learner.schema) == kinds
    assert (stats.keys["active"], len(alerts) < 10) == (3, True)


def test_a_fits_sample_has_the_same_roles_however_it_is_cut():
    (table, kinds), drawn = feed(20_000, 0), []
    for size in (20_000, 777):
        sampler = Sampler(Options(), 2**20)
        for part in pieces(table, size):
            sampler.add(part)
        schema, rows = sampler.draw()
        drawn.append(rows)
        assert kinds_of(schema) == kinds
    np.testing.assert_array_equal(*drawn)
    assert (rows[:, [it.name for it in schema.columns].index("stall_ms")] > 0).sum() == 20


def test_a_target_is_predicted_from_fields_that_changed():
    table, kinds = feed(16_000, 0, ["token", "latency", "host", "request"])
    slow = switched(200, 0, table.columns["latency"]).astype(float) > 53
    failed = slow | (np.arange(16_000) % 150 < 30)
    table.columns["failed"] = texts(failed)
    target = Target(Options(target="failed"))
    found = target.update(table)
    assert kinds_of(target.inputs) == kinds
    predicted = found.probabilities[:, found.classes.index("true")] > 0.5
    assert (predicted == failed)[-2000:].mean() > 0.98


def test_a_whole_files_inputs_go_by_all_their_values():
    table, _ = feed(20_000, 0, ["cpu", "request"])
    cpu, hosts = table.columns["cpu"], texts(np.arange(20_000) % 3500, "web-{}")
    table.columns.update(ms=switched(5000, "pending", cpu), host=hosts, hot=texts(cpu > 55))
    encoded = grids.encode(table, Options(target="hot"))
    assert encoded.names == ("cpu", "ms", "host")
    assert [bool(it) for it in encoded.labels] == [False, False, True]


def from_format_1(archive, name, edit=lambda learner: None):
    with zipfile.ZipFile(stored.FOLDER / archive) as files:
        data = stored.edited(files.read(name), lambda header: edit(header["state"]["learner"]))
    return modelfile.loads(data)[0]


def test_a_format_1_model_looks_again_at_what_it_left_out():
    def leave_out(learner):
        inputs = learner["target"]["target"]["inputs"]["target inputs"]
        for schema in (learner["schema"]["schema"], inputs):
            schema["ignored"]["dict"] |= {"bytes_sent": TIMESTAMP, "ts": TIMESTAMP}
        learner["newcomers"]["newcomers"]["values"]["dict"]["fan"] = [{"tuple": [1100, "3"]}]

    learner = from_format_1("format-1.zip", "model.anyd", leave_out)
    assert learner.watch.pending.values["fan"] == [(1100, "3")]
    more = records_of(feed(2000, 0, ["bytes_sent", "ts"])[0])
    records = stored.records(range(1200, 3200))
    learner.update(Table.of([a | b for a, b in zip(records, more, strict=True)]))
    for schema in (learner.schema, learner.target.inputs):
        assert kinds_of(schema)["bytes_sent"] == "numeric"
        assert schema.ignored["ts"] == TIMESTAMP


@pytest.mark.parametrize("name", ["density.anyd", "map.anyd"])
def test_format_1_models_without_a_target_or_a_density_open(name):
    learner = from_format_1("format-1-grids.zip", name)
    assert "watts" in (learner.target or learner.schema).names
