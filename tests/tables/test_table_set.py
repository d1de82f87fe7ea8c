"""A scan's tables keep every row, and a watch's tables keep those with the most evidence."""

import errno
import gc
import sys
import tempfile
from datetime import UTC
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from threatsift._util.times import DAY_US, HOUR_US, MINUTE_US
from threatsift.tables import table_set, windows
from threatsift.tables.spill import SpillFile
from threatsift.tables.table import Rows, Totals
from threatsift.tables.table_set import TableSet
from threatsift.tables.windows import Window, plan_spans

TABLES = {
    "rows": Rows(what="rows", group=["host", "peer"], cap=100, host="host"),
    "totals": Totals(what="totals", keys=["host", "peer"], columns={"size": "sum"}, cap=100, host="host"),
}


def make_records(times_us, host=1, peer=1):
    records = pl.DataFrame({"time_us": times_us, "host": host, "peer": peer, "size": 10, "source": 0, "uid": None})
    return records.cast({"host": pl.UInt64, "uid": pl.String})


def make_three_days(count=3000):
    random = np.random.default_rng(0)
    return make_records(
        random.integers(0, 3 * DAY_US, count), random.integers(0, 40, count), random.integers(0, 9, count)
    )


def fill(records, **options):
    tables = TableSet(TABLES, **options)
    for part in records.iter_slices(70):
        for name in TABLES:
            tables.add(name, part)
    return tables


@pytest.mark.slow
@pytest.mark.parametrize("rows_in_memory", [200, 100_000])
def test_a_window_has_all_of_its_rows_whether_or_not_they_went_to_disk(monkeypatch, rows_in_memory):
    monkeypatch.setattr(table_set, "ROWS_IN_MEMORY", rows_in_memory)
    monkeypatch.setattr(windows, "ROWS_AT_ONCE", 500)
    tables = fill(records := make_three_days())
    second_day = records.filter(pl.col("time_us") // DAY_US == 1)
    parts = list(Window([tables], (DAY_US, 2 * DAY_US)).split_by_host())
    assert len(parts) > 2 and not tables.dropped
    assert_frame_equal(
        pl.concat(part["rows"] for part in parts if part["rows"].height), second_day, check_row_order=False
    )
    totals = pl.concat(part["totals"]["host", "peer", "size"] for part in parts if part["totals"].height)
    assert sorted(totals.rows()) == sorted(second_day.group_by("host", "peer").agg(pl.sum("size")).rows())


def test_a_full_disk_is_counted_as_a_loss(monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(table_set, "ROWS_IN_MEMORY", 200)
    monkeypatch.setattr(SpillFile, "write", refuse)
    tables = fill(make_three_days())
    (lost,) = (count for what, count in tables.dropped.items() if "rows" in what and "No space left" in what)
    assert Window([tables])["rows"].height + lost == 3000


def test_rows_that_did_not_fit_are_not_written_when_the_file_is_closed(monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda prefix, **options: open("/dev/full", "r+b", **options))  # noqa: PTH123, SIM115
    monkeypatch.setattr(sys, "unraisablehook", (raised := []).append)
    spill_file = SpillFile()
    with pytest.raises(OSError, match="No space left"):
        spill_file.write(pl.DataFrame({"size": [1]}), np.zeros(1), (0, 0))
    del spill_file
    gc.collect()
    assert not raised


def test_totals_age_although_their_key_stays_in_use():
    tables = fill(make_records(np.arange(30 * 24) * HOUR_US), is_live=True)
    tables.forget(30 * DAY_US)
    assert Window([tables])["totals"]["count"].to_list() == [24]


@pytest.mark.parametrize("name", TABLES)
def test_a_full_table_keeps_a_morning_of_check_ins_for_an_afternoon_of_short_visits(name):
    check_ins = make_records(np.arange(30) * 5 * MINUTE_US, peer=0)
    visits = make_records(8 * HOUR_US + np.arange(2000) * 1_000_000, peer=1 + np.arange(2000) // 4)
    tables = fill(pl.concat([check_ins, visits], how="vertical_relaxed"), is_live=True)
    kept = Window([tables])[name].filter(peer=0)
    assert (kept.height if name == "rows" else kept["count"].item()) == 30
    assert tables.dropped[f"of {name} were let go because their table was full"] > 300


def test_one_day_is_one_window_even_across_midnight():
    assert plan_spans(range(10, 35), UTC, 168) == [None]


def test_days_are_taken_from_the_calendar_and_from_the_first_record():
    whole, *spans = plan_spans(range(10, 58), ZoneInfo("Europe/Berlin"), 168)
    hours = {(start // HOUR_US, end // HOUR_US) for start, end in spans}
    assert whole is None and hours == {(10, 34), (34, 58), (10, 23), (23, 47), (47, 58)}


def test_no_window_is_longer_than_a_week():
    assert max(end - start for start, end in plan_spans(range(24 * 30), UTC, 168)) == 7 * DAY_US
