"""Files of labels, as people save them."""

import pytest

from anydensity._errors import InputError
from anydensity._options import Options
from streamer._reports.backtest.labels import Label, LabelFile

OPTIONS = Options(key=("host",), time="time")
TEN = 1_768_384_800  # 2026-01-14 10:00 UTC


@pytest.fixture
def read(tmp_path):
    def labels(text, options=OPTIONS, zone="UTC"):
        (tmp_path / "labels.csv").write_text(text)
        return LabelFile(str(tmp_path / "labels.csv"), zone).labels(options)

    return labels


@pytest.mark.parametrize(
    "text",
    [
        "start,end,host,note\n2026-01-14T10:00:00Z,2026-01-14T10:30:00Z,a,leak\n",
        "\ufeffNote;HOST;End;Start\r\nleak;a;14.01.2026 10:30;14.01.2026 10:00\r\n",
        "Log\n\nstart\tend\tkey\twhy\n\t\t\t\n1/14/2026 10:00 AM\t1/14/2026 10:30 AM\ta\tleak\n",
        "start, end, host, note\n2026-01-14 11:00+01:00, 14 Jan 2026 10:30, a, leak\n",
        f"start,end,host,note\n{TEN},{TEN + 1800}000,a,leak\n",
        f"start,end,host,note\n{TEN}000000000,{TEN + 1800}000000000,a,leak\n",
        f'{{"start": {TEN}, "end": {TEN + 1800}, "host": "a", "note": "leak"}}\n',
    ],
)
def test_spellings_give_the_same_label(read, text):
    assert read(text) == [Label(TEN, TEN + 1800, {"host": "a"}, "leak")]


def test_times_without_an_offset_are_in_the_zone_and_an_empty_key_is_any(read):
    text = "start,end,host\n2026-01-14 11:00,2026-01-14 10:30Z,\n"
    assert read(text, zone="Europe/Paris") == [Label(TEN, TEN + 1800)]


def test_one_date_settles_the_order_of_the_others_and_a_bare_date_ends_with_its_day(read):
    [label] = read("start,end,host\n02/01/2026,14/01/2026,007\n")
    assert (label.start, label.key) == (TEN - 12 * 86400 - 36000, {"host": "007"})
    assert label.end == pytest.approx(TEN + 14 * 3600, abs=0.01)


def test_without_a_time_they_are_rows(read):
    assert read("start,end\n40000,40010\n", Options()) == [Label(40000, 40010)]
    with pytest.raises(InputError, match="read without --time"):
        read("start,end\n2026-01-14,2026-01-15\n", Options())


def test_a_missing_key_column_is_said(read, caplog):
    assert read(f"start,end,server\n{TEN},{TEN},a\n") == [Label(TEN, TEN, {}, "a")]
    assert "has no column 'host'" in caplog.text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("from,end\n1,2\n", "no column 'start'; it has 'from', 'end'"),
        ("start,end\n", "holds no labels"),
        ("start,end\n1,2\n3,\n", "label 2 of .* has no end"),
        ("start,end\n1,2\n4,3\n", "label 2 of .* ends at '3', before"),
        ("start,end\n1,2\n3,4\n5,6,7\n", "label 3 of .*too_many_cells"),
        ("start,end\n2026-01-14 10:00,soon\n", "label 1 of .* has 'soon'"),
        ("start,end\n10:00,10:30\n", "no date with a whole year"),
        ("start,end\n03/04/2026 10:00,03/04/2026 11:00\n", "the day or the month comes first"),
        ("start,end\n46036.4,46036.5\n", "a spreadsheet's day"),
    ],
)
def test_what_cannot_be_read_is_named(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)
