from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from anydensity import StackedDensity
from anydensity._data.table import Table
from anydensity._data.times import epoch_seconds
from anydensity._data.values import label
from anydensity._options import Options

LIBRARIES = {
    "arrow": lambda table: table,
    "polars": pl.from_arrow,
    "pandas on arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "nullable pandas": lambda table: table.to_pandas(
        types_mapper={pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}.get
    ),
}
each_library = pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)
NOON = datetime(2026, 7, 1, 12, tzinfo=UTC)


@each_library
def test_every_type_and_its_nulls_are_read(convert):
    cells = {
        "count": ([3, None], "3"),
        "huge": ([2**60 + 1, None], str(2**60 + 1)),
        "share": (pa.array([0.5, None], pa.float32()), "0.5"),
        "up": ([True, None], "true"),
        "name": (["web", None], "web"),
        "zone": (pa.array(["east", None]).dictionary_encode(), "east"),
        "code": (pa.array([404, None]).dictionary_encode(), "404"),
        "price": ([Decimal("1.25"), None], "1.25"),
        "took": ([timedelta(milliseconds=1500), None], "1.5"),
        "day": ([date(2026, 7, 1), None], "2026-07-01"),
        "pair": ([{"a": 1}, None], "{'a': 1}"),
        "nothing": (pa.array([None, None], pa.float64()), None),
    }
    table = Table.of(convert(pa.table({name: it for name, (it, _) in cells.items()})))
    for name, (_, text) in cells.items():
        first, second = map(label, table.columns[name])
        assert (first and first.removesuffix("T00:00:00"), second) == (text, None), name


@each_library
@pytest.mark.parametrize("unit", ["ms", "ns"])
@pytest.mark.parametrize("timezone", ["UTC", "Europe/Paris"])
def test_a_zone_fixes_the_instant_and_a_time_without_one_is_in_the_models(convert, unit, timezone):
    options, shift = Options(time="t", timezone=timezone), 7200 * (timezone != "UTC")
    for zone, earlier in ("Asia/Tokyo", 0), (None, shift):
        frame = convert(pa.table({"t": pa.array([NOON, None], pa.timestamp(unit, zone))}))
        found = epoch_seconds(Table.of(frame, (), options).columns["t"], timezone)
        assert np.array_equal(found, [NOON.timestamp() - earlier, np.nan], equal_nan=True)


@each_library
@pytest.mark.parametrize("large", [7, 2**60 + 1])
def test_a_frame_of_numbers_alone_keeps_its_nulls_and_its_large_integers(convert, large):
    table = Table.of(convert(pa.table({"n": [large, None], "x": [None, 0.5]})))
    assert table.records() == [{"n": large}, {"x": 0.5}]


def test_polars_widest_integers_are_read():
    frame = pl.DataFrame({"n": pl.Series([2**70 + 1, 3, None], dtype=pl.Int128)})
    assert Table.of(frame).records() == [{"n": 2**70 + 1}, {"n": 3}, {}]


def test_a_duration_is_its_seconds_however_the_rows_are_given():
    frame = pd.DataFrame({"x0": pd.to_timedelta([1500, None, 90_000_000], "ms")})
    cells = frame["x0"].to_numpy()
    for rows in (
        frame,
        frame.astype(object),
        frame.to_dict("records"),
        pl.from_pandas(frame).to_dicts(),
        frame.to_numpy(),
        [{"x0": it} for it in cells],
        [[it] for it in cells],
    ):
        assert [*map(label, Table.of(rows).columns["x0"])] == ["1.5", None, "90000"]


def telemetry(n=400):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "t": pd.date_range("2026-03-28", periods=n, freq="10min", tz="Europe/Paris"),
            "host": np.resize(["a", "b"], n),
            "cpu": rng.normal(size=n).cumsum(),
            "status": pd.Categorical(rng.choice([200, 404, 500], n)),
        }
    )


def scores(frame, **options):
    model = StackedDensity(**options)
    model.learn_many(frame[:300])
    return model.logpdf(frame[300:])


def test_the_time_and_the_key_may_be_in_the_index_and_any_library_gives_the_same():
    frame, roles = telemetry().drop(columns="status"), {"time": "t", "key": "host"}
    expected = scores(frame, **roles)
    assert np.isfinite(expected).all()
    unnamed = frame.set_index("t").rename_axis(None)
    for other in frame.set_index(["host", "t"]), unnamed, pl.from_pandas(frame), pa.table(frame):
        assert np.array_equal(scores(other, **roles), expected)
    assert np.array_equal(scores(unnamed["cpu"], time="t"), scores(frame[["t", "cpu"]], time="t"))


def test_a_frames_rows_score_one_by_one_as_they_do_in_the_frame():
    rng, frame = np.random.default_rng(1), telemetry()
    frame["took"] = pd.to_timedelta(rng.integers(1, 9000, 400), "ms")
    frame["price"] = [Decimal(it) / 100 for it in rng.integers(1, 9000, 400).tolist()]
    frame["count"] = pd.array(rng.integers(0, 500, 400), "Int64")
    frame["up"] = pd.array(rng.random(400) < 0.5, "boolean")
    for at, name in enumerate(["took", "count", "up", "status"]):
        frame.loc[301 + at, name] = None
    model, rows = StackedDensity(time="t", key="host"), frame[300:306]
    model.learn_many(frame[:300])
    expected = model.score_many(rows)
    for records in rows.to_dict("records"), [row for _, row in rows.iterrows()]:
        assert [*map(model.score_one, records)] == pytest.approx(expected)


def test_an_index_that_has_no_role_is_not_a_field():
    frame = telemetry().set_index(["host", "t"])
    assert list(Table.of(frame).columns) == ["cpu", "status"]


def test_numbers_that_the_frame_holds_as_categories_are_categorical_unless_declared():
    frame, streamed = telemetry(), StackedDensity()
    streamed.learn_many(frame)
    for model in streamed, StackedDensity(budget=0.02).fit(frame):
        [status] = model.marginal("status")["fields"]
        assert status["probabilities"].keys() == {"200", "404", "500"}
    [status] = StackedDensity(numeric="status", budget=0.02).fit(frame).marginal("status")["fields"]
    assert "quantiles" in status


def test_a_lazy_frame_and_a_repeated_name_are_refused():
    with pytest.raises(ValueError, match="collect it first"):
        Table.of(pl.LazyFrame({"a": [1]}))
    with pytest.raises(ValueError, match="2 columns are named 'a'"):
        Table.of(pa.table([[1], [2]], names=["a", "a"]))


def test_an_index_that_arrow_has_stored_is_no_field():
    shuffled = pd.DataFrame({"x": [1.0, 2, 3]}, [7, 0, 4])
    assert list(Table.of(pa.table(shuffled)).columns) == ["x"]


def test_a_type_that_narwhals_does_not_know_is_read_as_labels():
    bins = pl.from_pandas(pd.DataFrame({"bin": pd.cut([1, 2, 9], 2)}))
    first, second, third = map(label, Table.of(bins).columns["bin"])
    assert first == second != third
