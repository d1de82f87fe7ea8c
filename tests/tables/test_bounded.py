"""Which rows a full table keeps."""

import polars as pl

from threatsift.tables.bounded import busy_or_new


def test_half_of_the_room_is_for_the_newest_and_the_rest_for_the_busy():
    rows = pl.DataFrame({"count": [9, 4, 1, 3, 1, 1, 2], "last_us": [10, 20, 30, 40, 50, 60, 70]})
    assert busy_or_new(rows, 4, 7)["last_us"].to_list() == [70, 60, 20, 10, 40, 50, 30]
    assert busy_or_new(rows, 4, 4)["last_us"].to_list() == [70, 60, 20, 10]
