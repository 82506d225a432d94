"""Summaries merge to those of the whole, and teach a learner what the records would have."""

import pickle
from collections import Counter
from functools import cache, reduce
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from anydensity._data.table import Table
from anydensity._densities.grid import GridSpec
from anydensity._densities.kernel_density import KernelSpec
from anydensity._ensemble.pool import BASELINE_SLOT
from anydensity._model.learner import Learner
from anydensity._model.snapshot import Snapshot
from anydensity._options import Options
from anydensity._queries.forecast import forecast
from anydensity._state import clone
from anydensity._storage import modelfile
from anydensity._training.summaries import draw
from anydensity._training.summaries.absorbing import absorb
from anydensity._training.summaries.detecting import Scored, ShardId, detect_rows
from anydensity._training.summaries.shards import Shard, ShardStats, shards_of
from anydensity._training.summaries.summary import Summary, summarise


def feed(count, seed, hosts=0, **replaced):
    rng = np.random.default_rng(seed)
    host = rng.integers(0, hosts or 3, count)
    cpu = rng.normal(20.0 * host, 2)
    columns = {
        "cpu": cpu,
        "watts": rng.normal(2 * cpu, 1),
        "zone": np.array(["a", "b"], object)[host % 2],
    }
    if hosts:
        columns["host"] = np.array([f"h{it}" for it in host], object)
    return Table(count, columns | replaced)


def arrivals(start, stop):
    return np.column_stack([np.arange(start, stop)] * 2)


@cache
def _warm(*key):
    learner = Learner(Options(key=key))
    learner.update(feed(8192, 0, hosts=12 * len(key)))
    pool, rng = learner.ensemble.pool, np.random.default_rng(0)
    for spec in (GridSpec(4096), KernelSpec(0.2, 128)):
        assert pool.spawn(spec, learner.ensemble.reservoir.sample(pool.space), rng)
    return learner


def warm(*key):
    return clone(_warm(*key))


def step(learner, table):
    summary, scored, _ = summarise(
        learner, table, arrivals(learner.seen, learner.seen + table.size)
    )
    absorb(learner, summary)
    return scored


@cache
def dirty():
    """More rows than a sample holds, with gaps, outliers, text, new labels and a new field."""
    table, rng = feed(10_000, 1), np.random.default_rng(2)
    columns = {name: column.astype(object) for name, column in table.columns.items()}
    columns["fan"] = np.full(table.size, None)
    for name, value in (("cpu", None), ("cpu", "hot"), ("watts", 1e30), ("zone", "c"), ("fan", 3)):
        columns[name][rng.choice(table.size, 40, replace=False)] = value
    for column in columns.values():
        column[[5, 6, 7]] = None
    table = Table(table.size, columns, {5: "bad_json"})
    return table, summarise(_warm(), table, arrivals(0, table.size))[0]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 10_000), max_size=6), st.randoms(use_true_random=False))
def test_parts_merge_in_any_order_and_grouping_to_the_whole(cuts, random):
    table, whole = dirty()
    edges = [0, *sorted(cuts), table.size]
    parts = [summarise(_warm(), table.slice(a, b), arrivals(a, b))[0] for a, b in pairwise(edges)]
    while len(parts) > 1:
        random.shuffle(parts)
        parts.append(parts.pop().merge(parts.pop()))
    [merged] = parts
    assert (merged.records, merged.gated) == (whole.records, whole.gated)
    assert merged.rejected == whole.rejected
    assert merged.sums.keys() == whole.sums.keys()
    for serial, sums in whole.sums.items():
        for ours, theirs in zip(merged.sums[serial], sums, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-7)
    np.testing.assert_array_equal(merged.unencoded, whole.unencoded)
    np.testing.assert_array_equal(merged.lowest, whole.lowest)
    for name, array in vars(whole.draw).items():
        np.testing.assert_array_equal(getattr(merged.draw, name), array)


def test_counts_and_scores_are_the_learners_own_and_it_is_not_changed():
    (table, _), learner, daemon = dirty(), warm(), warm()
    before = modelfile.dumps(learner)
    summary, scored, rejected = summarise(learner, table, arrivals(0, table.size))
    assert modelfile.dumps(learner) == before
    expected = learner.score(table)
    assert (
        rejected
        == expected.rejected
        == {5: "bad_json", 6: "no_modelled_field", 7: "no_modelled_field"}
    )
    np.testing.assert_allclose(scored.log_density, np.delete(expected.log_density, [5, 6, 7]))
    absorb(learner, summary)
    daemon.update(table)
    for name in ("records", "seen", "rejected"):
        assert getattr(learner, name) == getattr(daemon, name)
    assert learner.schema.columns[0].invalid == (table.columns["cpu"] == "hot").sum()
    assert summary.gated == (table.columns["watts"] == 1e30).sum()


def test_one_gaussian_absorbs_to_numpys_mean_and_a_grid_to_its_counts():
    learner, table = warm(), feed(20_000, 3)
    rows, slots = learner.schema.encode(table), learner.ensemble.pool.slots
    summary = summarise(learner, table, arrivals(0, table.size))[0]
    gaussian, grid = slots[BASELINE_SLOT].member, slots[-2]
    mass, first, second, _, tally = summary.sums[BASELINE_SLOT]
    gaps = gaussian.warp.forward(rows) - gaussian.tracker[0][0, :2]
    assert mass[0, 0] == pytest.approx(20_000)
    np.testing.assert_allclose(first[0, :2], gaps.sum(axis=0), atol=1e-3)
    np.testing.assert_allclose(np.tril(second[0, :, :2]), np.tril(gaps.T @ gaps), rtol=1e-6)
    np.testing.assert_allclose(tally[0], np.bincount(rows[:, 2].astype(int)), rtol=1e-6)
    cells, size = grid.member.axes.locate(rows, False)[0][0], grid.member.axes.sizes[0]
    assert (
        summary.sums[grid.serial][0][:size].tolist() == np.bincount(cells, minlength=size).tolist()
    )


def test_merged_samples_favour_no_part_and_no_row(monkeypatch):
    monkeypatch.setattr(draw, "_MAX_ROWS", 20)
    learner, table, edges, hits = warm(), feed(200, 4), (0, 3, 25, 60, 200), np.zeros(200)
    for trial in range(400):
        ids = arrivals(0, 200) + np.array([0, 200 * trial])
        pairs = pairwise(edges)
        parts = (summarise(learner, table.slice(a, b), ids[a:b])[0] for a, b in pairs)
        hits[reduce(Summary.merge, parts).draw.arrivals[:, 0]] += 1
    assert hits.sum() == 400 * 20
    assert stats.chisquare(hits).pvalue > 0.01
    assert stats.chisquare(np.add.reduceat(hits, edges[:-1]), 40 * np.diff(edges)).pvalue > 0.01


def test_a_summary_does_not_grow_with_its_records():
    sizes = [
        len(pickle.dumps(summarise(_warm(), feed(count, 5), arrivals(0, count))[0]))
        for count in (10_000, 100_000)
    ]
    assert sizes[1] <= sizes[0] + 16


def test_batches_learn_a_stationary_feed_as_well_as_the_daemon():
    learner, daemon, held_out = warm(), warm(), feed(10_000, 6)
    for seed in range(10, 14):
        step(learner, feed(25_000, seed))
        daemon.update(feed(25_000, seed))
    ours, theirs = (it.score(held_out).log_density.mean() for it in (learner, daemon))
    assert ours > theirs - 0.02


def test_the_unsampled_rows_are_learned(monkeypatch):
    monkeypatch.setattr(draw, "_MAX_ROWS", 1)
    learner, moved = warm(), feed(50_000, 7)
    moved.columns["watts"][:] += 3
    before = learner.score(moved).log_density.mean()
    step(learner, moved)
    assert learner.score(moved).log_density.mean() > before + 1


@pytest.mark.parametrize("shift", [40, 1e6])
def test_a_lasting_shift_is_learned_within_three_batches(shift):
    learner, fresh = warm(), feed(5000, 8)
    usual = learner.score(fresh).log_density.mean()
    for seed in range(4):
        table = feed(20_000, 20 + seed)
        table.columns["watts"][:] += shift
        scored = step(learner, table)
    assert scored.log_density.mean() > usual - 0.3


def test_new_labels_and_fields_join_the_model():
    learner = warm()
    for seed in range(2):
        step(learner, feed(9000, seed, zone=np.full(9000, "c", object), fan=np.arange(9000.0) % 97))
    assert "fan" in learner.schema.names
    assert "c" in learner.schema.columns[-1].vocabulary.labels


def test_a_paused_learner_counts_and_learns_nothing():
    learner, table = warm(), feed(3000, 9)
    learner.paused, before = True, learner.score(table).log_density
    step(learner, table)
    assert learner.records == 8192 + 3000
    np.testing.assert_array_equal(learner.score(table).log_density, before)


def test_shards_keep_the_alert_rate_and_number_incidents_apart():
    learner, alerts = warm(), []
    for seed in range(3):
        table, base, model = (
            feed(40_000, 30 + seed),
            int(learner.detector.totals[1]),
            clone(learner),
        )
        table.columns["watts"][100] += 30
        scored = step(learner, table)
        halves = [
            [
                it
                for _, some in detect_rows(clone(model), half, ShardId(at, 2, base))
                for it in some.alerts
            ]
            for at, half in enumerate(map(scored.take, (slice(20_000), slice(20_000, None))))
        ]
        first, second = ({it.incident for it in half if it.incident > base} for half in halves)
        assert first
        assert not first & second
        [planted] = [it for it in halves[0] if it.row == 100]
        blames = planted.fields
        assert blames[0]["name"] in ("watts", "cpu")
        assert {it["name"]: it["value"] for it in blames}["zone"] == table.columns["zone"][100]
        alerts += halves[0] + halves[1]
    assert 0.0005 < len(alerts) / 120_000 < 0.002


class Cluster:
    """A learner and its shards, whose state passes through bytes between batches."""

    def __init__(self, count):
        self.learner, self.states, self.alerts = warm("host"), [None] * count, []

    def note(self, raised):
        self.alerts += raised.alerts

    def step(self, table):
        learner, count, shard_stats = self.learner, len(self.states), []
        model, _ = modelfile.loads(modelfile.dumps(Snapshot.of(learner).learner))
        summary, scored, _ = summarise(
            model, table, arrivals(learner.seen, learner.seen + table.size)
        )
        owners = shards_of(scored.keys.tolist(), count)
        for at, state in enumerate(self.states):
            shard, mine = Shard(model, state, at, count), scored.take(np.flatnonzero(owners == at))
            backwards = [mine.take(slice(9, None)), mine.take(slice(9))]
            shard_stats.append(shard.learn(Scored.joined(backwards), table.size, self.note))
            self.states[at] = shard.to_bytes()
        stats = reduce(ShardStats.merge, shard_stats)
        stats.inform(learner)
        absorb(learner, summary)
        return stats


def test_shards_flag_what_is_strange_for_one_key_alone():
    cluster = Cluster(4)
    for seed in range(3):
        stats = cluster.step(feed(10_000, 40 + seed, hosts=12))
    assert stats.keys == Counter(active=12)
    assert not cluster.learner.detector.keys.blocks
    assert 0.0003 < len(cluster.alerts) / 30_000 < 0.003
    table = feed(1000, 50, hosts=12)
    row = np.flatnonzero(table.columns["host"] == "h0")[40]
    table.columns["host"][row] = "h2"  # ordinary globally, and in the same zone
    cluster.step(table)
    assert max(cluster.alerts, key=lambda alert: alert.surprise).key == {"host": "h2"}
    keys = {}
    for alert in cluster.alerts:
        assert keys.setdefault(alert.incident, alert.key) == alert.key


def test_shards_carry_each_key_s_series_from_batch_to_batch():
    cluster, hosts = Cluster(3), 0
    for seed in range(2):
        cluster.step(table := feed(2000, 40 + seed, hosts=12))
        hosts += (table.columns["host"] == "h5").sum()
    [shard] = shards_of(["h5"], 3)
    before, after = warm("host"), modelfile.loads(cluster.states[shard])[0]
    counts = [
        it.sequences.states_of(before.sequence_config, "h5").series[0, 0]["count"]
        for it in (before, after)
    ]
    assert counts[1] - counts[0] == hosts
    assert not cluster.learner.sequences.keys.names


def test_without_keys_the_driver_forecasts_from_its_samples():
    def rising(start, stop):
        steps = np.arange(start, stop, dtype=float)
        return feed(len(steps), start, t=1.7e9 + steps, cpu=steps / 1000 + np.sin(steps**2) / 10)

    learner = Learner(Options(time="t"))
    learner.update(rising(0, 2000))
    for start in range(2000, 82_000, 20_000):
        step(learner, rising(start, start + 20_000))
    [field] = forecast(Snapshot.of(learner), ["cpu"], "1d", above=100)["fields"]
    assert field["crossing"]["0.5"] - 1.7e9 == pytest.approx(100_000, abs=2000)


def test_a_key_that_stops_is_missed_even_if_its_shard_has_no_other():
    cluster = Cluster(32)
    assert Counter(shards_of([f"h{at}" for at in range(12)], 32))[shards_of(["h11"], 32)[0]] == 1
    for seed, size in enumerate((300, 20_000, 1, 1, 300, 40_000, 1)):
        cluster.step(feed(size, 60 + seed, hosts=12))
    assert not [alert for alert in cluster.alerts if alert.silent]
    for seed in range(3):
        stats = cluster.step(feed(40_000, 70 + seed, hosts=11))
    assert [alert.key for alert in cluster.alerts if alert.silent] == [{"host": "h11"}]
    assert stats.keys == Counter(active=11, silent=1)


def test_shards_follow_new_labels_and_fields():
    cluster, fan = Cluster(2), np.arange(9000.0) % 97
    cluster.step(feed(9000, 80, hosts=12))
    for more in ({"zone": np.full(9000, "A", object)}, {}, {"fan": fan}, {"fan": fan}):
        stats = cluster.step(feed(9000, 81, hosts=12, **more))
    assert "fan" in cluster.learner.schema.names
    assert "A" in cluster.learner.schema.columns[-1].vocabulary.labels
    assert stats.keys == Counter(active=12)
    assert np.isfinite(stats.scores).all()


def test_a_backlog_and_then_a_trickle_makes_no_key_silent():
    cluster = Cluster(8)
    for seed, size in enumerate([60_000, *[100] * 12]):
        hosts = np.array(
            [f"h{at % 1000}" for at in range(cluster.learner.seen, cluster.learner.seen + size)],
            object,
        )
        stats = cluster.step(feed(size, seed, host=hosts))
    assert stats.keys == Counter(active=1000)
