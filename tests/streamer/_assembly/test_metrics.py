import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from anydensity._errors import InputError
from anydensity._options import Options
from streamer._assembly import selection
from streamer._assembly.names import suffix_of
from tests.assembly import START, Run, line, telegraf
from tests.streamer._formats.test_otlp import attributes, binary, request


def frame(records):
    found = pd.DataFrame(records)
    return found.assign(tick=(found.timestamp - START) // 10).set_index("tick")


def series(values, field="v", measurement="app", **options):
    """What one field of one host becomes."""
    lines = [line(measurement, n, {field: it, "up": True}, host="a") for n, it in enumerate(values)]
    return frame(Run(Options(**options)).take(lines, ended=True))[f"{measurement}.{field}"]


def test_a_stock_feed_shows_its_key_time_and_width_and_keeps_series_apart():
    run = Run()
    found = frame(run.take(telegraf(range(40)), ended=True))
    assert run.feed.describe([])["feed"] == {
        "kind": "metrics",
        "key": ["host"],
        "time": "timestamp",
        "join": 10,
        "window": None,
        "counters": ["net.bytes_sent", "net.err_in"],
        "held": 0,
    }
    assert len(found) == 160
    odd, even = found[found.host == "web-1"], found[found.host == "web-0"]
    assert odd["net.bytes_sent{interface=eth0}"][1:].to_numpy() == pytest.approx(100, abs=10)
    assert odd["net.bytes_sent{interface=eth1}"][1:].to_numpy() == pytest.approx(5, abs=0.5)
    assert odd["disk.used{path=/data}"].to_numpy() == pytest.approx(2e9, rel=1e-4)
    assert even["disk.used{path=/}"].to_numpy() == pytest.approx(1e9, rel=1e-4)
    assert even["disk.used{path=/data}"].isna().all()
    totals = [it for it in telegraf(range(40)) if b"cpu-total,host=web-0" in it]
    users = [float(it.split(b"usage_user=")[1].split(b",")[0]) for it in totals]
    assert even["cpu.usage_user"].tolist() == users
    assert "single cores" in run.left_out["cpu{cpu=*}"]


@pytest.mark.parametrize("every", [37, 500])
def test_cuts_restarts_and_a_live_clock_change_no_record(every):
    lines = list(telegraf(range(60)))
    whole = Run().take(lines, ended=True)
    assert Run().restarting(lines, every) == whole
    live, records = Run(live=True), []
    for tick in range(60):
        live.now = 10.0 * tick
        records += live.take(telegraf([tick]))
        live.now += 2
        records += live.take()
    assert sorted(records, key=lambda it: (it["timestamp"], it["host"])) == sorted(
        whole, key=lambda it: (it["timestamp"], it["host"])
    )


def test_telegrafs_json_gives_what_its_line_protocol_does():
    messages = [
        json.dumps({"name": "m", "tags": {"host": h}, "fields": {"n": n * n}, "timestamp": time})
        for n, time in enumerate(range(START, START + 300, 10))
        for h in "ab"
    ]
    lines = [line("m", n, {"n": n * n}, host=h) for n in range(30) for h in "ab"]
    assert Run().take(map(str.encode, messages), ended=True) == Run().take(lines, ended=True)


@pytest.mark.parametrize(
    ("tags", "key"),
    [
        (lambda n: {"host": "poller", "agent_host": f"switch{n}"}, ("agent_host",)),
        (lambda n: {"host": "only", "path": f"/{n}"}, ("host",)),
        (lambda n: {"station": f"s{n}", "region": f"r{n % 2}"}, ("station",)),
        (lambda n: {"host.name": f"h{n % 2}", "service.name": f"s{n}"}, ("host.name",)),
    ],
)
def test_the_key_is_the_tag_that_names_the_sender(tags, key):
    run = Run()
    run.take([line("m", 3 * t, {"x": 0.5}, **tags(n)) for t in range(20) for n in range(4)])
    assert (run.feed.options.key, run.feed.recipe.width) == (key, 30)


def test_flags_override_the_feed_and_none_switches_off():
    lines = list(telegraf(range(30), hosts=2))
    pooled = Run(switched_off=frozenset({"key"})).take(lines, ended=True)
    assert len(pooled) == 30
    assert "mem.used_percent{host=web-1}" in pooled[0]
    wide = frame(Run(join=60).take(lines, ended=True))
    narrow = frame(Run().take(lines, ended=True))
    means = narrow.groupby([narrow.index // 6, "host"])["mem.used_percent"].mean()
    assert sorted(wide["mem.used_percent"]) == pytest.approx(sorted(means))
    rules = {"net.bytes_sent": {"transform": "rate"}}
    apart = frame(Run(Options(rules=rules), join=0).take(lines, ended=True))
    assert len(apart) == len(lines)
    rates = apart.groupby("interface")["net.bytes_sent"].mean()
    assert rates.tolist() == pytest.approx([100, 5], rel=0.02)


def test_a_reset_is_missing_and_a_wrap_is_not():
    counts = 2**32 - 25_000 + 1000 * np.arange(60)
    counts[45:] -= counts[45] - 300
    rates = series((counts % 2**32).tolist(), "octets")
    assert rates.isna().to_numpy().nonzero()[0].tolist() == [0, 45]
    assert set(rates.dropna()) == {100}


@pytest.mark.parametrize(
    ("measurement", "field", "step", "is_rate"),
    [
        ("nginx", "requests", 7, True),
        ("app", "n", 7, True),
        ("process", "cpu_seconds_total", 0.25, True),
        ("docker_container_cpu", "usage_in_kernelmode", 7, True),
        ("disk", "used", 7, False),
        ("spool", "bytes", 7, False),
        ("kafka", "consumer_lag", 7, False),
        ("tank", "litres", 0.25, False),
    ],
)
def test_a_gauge_that_only_rises_keeps_its_level(measurement, field, step, is_rate):
    values = [1000 + step * n for n in range(40)]
    expected = [step / 10] * 39 if is_rate else values[1:]
    assert series(values, field, measurement)[1:].tolist() == pytest.approx(expected)


def test_a_rule_declares_a_counter_or_a_change():
    values = [n * n for n in range(30)]
    for transform, scale in ("rate", 10), ("change", 1):
        found = series(values, "used", rules={"app.used": {"transform": transform}})
        assert found[1:].tolist() == pytest.approx(np.diff(values) / scale)


def test_a_field_that_proves_to_be_a_gauge_starts_again_as_one():
    values = [*range(100, 130), *np.random.default_rng(0).integers(100, 130, 100).tolist()]
    run = Run()
    lines = [line("app", n, {"workers": it, "x": 0.5}, host="a") for n, it in enumerate(values)]
    found = frame(run.take(lines, ended=True))["app.workers"]
    assert run.leaving == ["app.workers"]
    assert found.tolist()[-30:] == values[-30:]


def otlp(tick, name, shape, points, start=1, **more):
    stamps = {"timeUnixNano": (START + 10 * tick) * 10**9, "startTimeUnixNano": start}
    data = {"dataPoints": [stamps | it for it in points], **more}
    return binary(request([{"name": name, shape: data}], **{"host.name": "a"}))


def test_otlps_temporality_is_honoured_and_stale_points_are_no_error():
    messages, total = [], 0.0
    for tick in range(40):
        total += 100 * (10 if tick < 30 else 1000)
        histogram = {"count": 10**6 + 100 * tick, "sum": 10**7 + total, "max": 9}
        since = (START + 10 * tick - 10) * 10**9
        messages += [
            otlp(tick, "ms", "histogram", [histogram], aggregationTemporality=2),
            otlp(tick, "hits", "sum", [{"asInt": 50}], since, aggregationTemporality=1),
            otlp(tick, "held", "sum", [{"asInt": tick}], aggregationTemporality=2),
            otlp(tick, "gone", "gauge", [{"flags": 1}]),
        ]
        cores = [{"asDouble": tick * it} | attributes(cpu=f"cpu{it}") for it in (2, 4)]
        start = 1 + (tick >= 20)
        messages += [otlp(tick, "cpu", "sum", cores, start, isMonotonic=True)]
    records = Run().take(messages, ended=True)
    assert len(records) == 40
    found = frame(records)
    assert found["ms.mean"][1:].tolist() == [10] * 29 + [1000] * 10
    assert set(found["ms.count"][1:]) == {10}
    assert (set(found.hits), found.held.tolist()) == ({5}, list(range(40)))
    assert found.cpu.fillna(0).tolist() == pytest.approx(([0] + [0.3] * 19) * 2)
    assert "ms.max" not in found


def test_a_name_stays_when_series_come_and_tags_change():
    def disks(tick):
        device = "sda" if tick < 50 else "sdb"
        yield line("disk", tick, {"used": 1.5}, host="a", path="/", device=device)
        if tick >= 30:
            yield line("disk", tick, {"used": 2.5}, host="a", path="/data", device="nvme")
        if tick >= 40:
            yield line("disk", tick, {"used": 3.5}, host="b", path="/data", device="sdz")
            yield line("disk", tick, {"used": 4.5}, host="b", path="/", device="sdy")

    found = frame(Run().restarting([it for tick in range(90) for it in disks(tick)], 25))
    assert found[found.host == "a"]["disk.used"].tolist() == [1.5] * 90
    last = found.loc[89].set_index("host")
    assert last["disk.used"].to_dict() == {"a": 1.5, "b": 4.5}
    assert last["disk.used{path=/data}"].to_dict() == {"a": 2.5, "b": 3.5}


def test_different_tags_give_different_names_of_bounded_length():
    tags = [{"a": "1,b=2"}, {"a": "1", "b": "2"}, {"a": ""}, {"a": '""'}, {"a": "x}"}, {}]
    tags += [{"a": "x" * 500 + end} for end in "12"]
    assert len({suffix_of(it) for it in tags}) == len(tags)
    assert max(len(suffix_of(it)) for it in tags) <= 130


def wide_host(ticks, disks=0, moving=()):
    for tick in ticks:
        rng = np.random.default_rng(tick)
        for core in range(96):
            yield line("cpu", tick, {"usage_user": rng.normal(30, 5)}, host="a", cpu=f"cpu{core}")
        fixed = {f"limit{n}": rng.normal() if n in moving else 1.5 for n in range(300)}
        yield line("sys", tick, fixed | {"errors": 0}, host="a")
        for disk in range(disks):
            yield line("diskio", tick, {"await": rng.gamma(2)}, host="a", name=f"d{disk}")
        used = rng.normal(40, 1)
        free = rng.normal() if "free" in moving else 80 * (100 - used)
        yield line("mem", tick, {"free": free, "used_percent": used}, host="a")


def test_cores_constants_and_copies_do_not_spend_the_limit_until_they_differ():
    run = Run()
    last = run.take(wide_host(range(30)))[-1]
    kept = {"host", "timestamp", "cpu.usage_user", "mem.used_percent", "sys.errors"}
    assert last.keys() == kept
    assert run.left_out["sys.limit7"] == selection.CONSTANT
    assert run.left_out["mem.free"] == "a copy of mem.used_percent"
    last = run.take(wide_host(range(30, 330), moving=(7, "free")))[-1]
    assert last.keys() == kept | {"sys.limit7", "mem.free"}
    assert not run.left_out.keys() & last.keys()


def test_past_the_limit_measurements_take_turns_and_the_rest_are_named():
    run = Run()
    last = run.take(wide_host(range(20), disks=300))[-1]
    assert len(last) == 2 + 256
    assert {"cpu.usage_user", "mem.used_percent"} <= last.keys()
    over = [name for name, why in run.left_out.items() if why == "over the limit of 256 fields"]
    assert len(over) == 300 - 254


def test_series_that_have_gone_give_way_to_new_ones():
    def containers(tick):
        for n in range(200):
            name = f"{'old' if tick < 30 else 'new'}{n}"
            yield line("docker", tick, {"load": tick % 7 + n / 2}, host="a", name=name)

    run = Run()
    last = run.take([it for tick in range(400) for it in containers(tick)])[-1]
    assert len(last) == 2 + 200
    assert len(run.leaving) == 400 - 256
    assert all("old" in name for name in run.leaving)


@pytest.mark.parametrize("endless", ["tag", "field", "measurement", "host"])
def test_memory_is_bounded_with_series_that_never_repeat(endless, monkeypatch):
    monkeypatch.setattr("streamer._assembly.series._MAX_METERS", 500)
    monkeypatch.setattr("streamer._assembly.series._IDENTITIES", 500)
    monkeypatch.setattr("streamer._assembly.series._MAX_NAMES", 500)
    monkeypatch.setattr(selection, "MAX_LEFT_OUT", 500)

    def lines(ticks):
        for tick in ticks:
            yield line("mem", tick, {"used": tick % 5}, host="a")
            for n in range(10):
                names = {"tag": "t", "field": "f", "measurement": "m", "host": "a"}
                tag, field, measurement, host = (names | {endless: f"x{tick}_{n}"}).values()
                yield line(measurement, tick, {field: n}, host=host, id=tag)

    Run().take(lines(range(300)))  # loading the kernels takes far more than the feed's state
    run, sizes = Run(Options(key=("host",), max_keys=50)), []
    tracemalloc.start()
    for first in range(0, 1600, 100):
        records = run.take(lines(range(first, first + 100)))
        run.origins.clear()
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sum("mem.used" in it for it in records) == 100
    assert max(sizes[12:]) < 1.2 * max(sizes[4:8])


def test_settings_name_a_field_with_its_tags_or_without():
    options = Options(ignore=("disk.used", "net.err_in{interface=eth1}"), where=("host=web-1",))
    run = Run(options)
    records = [it for it in run.take(telegraf(range(20)), ended=True) if it != "filtered"]
    assert len(records) == 20
    assert "net.err_in{interface=eth0}" in records[-1]
    ignored = [name for name, why in run.left_out.items() if why == "ignored by the settings"]
    assert len(ignored) == 3


def test_a_stray_record_does_not_decide_what_the_feed_is():
    run = Run()
    assert run.take([b'{"test": 1}']) == [{"test": 1}]
    records = run.take([*telegraf(range(20)), b'{"test": 2}', b"m x=1"], ended=True)
    assert [it for it in records if isinstance(it, str)] == ["wrong_format", "no_time"]
    assert len(records) == 82


def test_rejected_rows_keep_their_places_however_the_first_points_are_cut():
    lines = [*telegraf(range(60))]
    lines[::37] = [b"m x=bad"] * len(lines[::37])
    run, parts = Run(format="influx"), [lines[at : at + 50] for at in range(0, len(lines), 50)]
    cut = [record for part in parts for record in run.take(part)] + run.take(ended=True)
    assert cut == Run(format="influx").take(lines, ended=True)


def test_a_join_of_ordinary_records_needs_a_time():
    with pytest.raises(InputError, match="--join needs --time"):
        Run(join=10).take([{"x": 1}])
