import math

import numpy as np

from streamer._reports.backtest import tables
from streamer._reports.backtest.coverage import WEEK, Coverage
from streamer._reports.backtest.recording import Incident
from streamer._reports.wording import duration, numbers

MONDAY = 1_767_571_200


def covering(*times):
    coverage = Coverage()
    coverage.add(None, np.array(times, float))
    return coverage


def test_weeks_begin_on_monday_and_the_oldest_share_a_column(monkeypatch):
    coverage = covering(*(MONDAY + WEEK * it for it in (-1, 0, 1, 2)))
    opened = [("a", MONDAY - 1), ("b", MONDAY), ("b", MONDAY + WEEK - 1), ("b", MONDAY + 2 * WEEK)]
    incidents = [Incident(1, key, at, at) for key, at in opened]
    found = tables.by_key(incidents, coverage, timed=True)
    assert found.weeks == ["2025-12-29", "2026-01-05", "2026-01-12", "2026-01-19"]
    expected = [(None, 4, [1, 2, 0, 1]), ("b", 3, [0, 2, 0, 1]), ("a", 1, [1, 0, 0, 0])]
    assert [row[:3] for row in found.rows] == expected
    monkeypatch.setattr(tables, "MAX_WEEKS", 2)
    found = tables.by_key(incidents, coverage, timed=True)
    assert (found.weeks, found.rows[0].weeks) == (["2026-01-12 and before", "2026-01-19"], [3, 1])


def test_marks_join_and_stay_within_the_span():
    spans = [(-50, 99), (100, 199), (500, 500), (900, math.inf)]
    assert tables.marks(spans, covering(0, 1000)) == [(0, 20), (50, 0.2), (90, 10)]


def test_numbers_keep_their_whole_digits_and_stay_apart():
    assert numbers(12345.0, 2953.26, 0.0) == ["12,345", "2,953", "0"]
    assert numbers(0.99991, 0.99994, 1e-7) == ["0.99991", "0.99994", "1e-07"]
    lengths = [duration(it) for it in (0, 59.7, 3601, 90000)]
    assert lengths == ["0 s", "1 min", "1 h", "1 d 1 h"]
