"""Rows held as plain arrays."""

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

from threatsift.tables.columns import Columns, hash_texts
from threatsift.tables.factorize import Numbering

ROWS = pl.DataFrame(
    {
        "host": [7, 8, 7],
        "share": [0.5, None, 1.0],
        "port": [80, None, 443],
        "name": ["a.test", None, "b.test"],
        "agent": pl.Series([None] * 3, dtype=pl.String),
    }
)


def test_a_frame_comes_back_with_its_nulls_and_types():
    assert_frame_equal(Columns.from_frame(ROWS).to_frame(), ROWS)


def test_rows_are_taken_by_position_or_by_mask():
    columns = Columns.from_frame(ROWS)
    assert_frame_equal(columns.take(np.array([2, 2, 1, 0])).to_frame(), ROWS[[2, 2, 1, 0]])
    assert_frame_equal(columns.take(columns.host == 7).to_frame(), ROWS.filter(host=7))


def test_a_missing_position_gives_a_blank_row():
    taken = Columns.from_frame(ROWS).take_or_blank(np.array([-1, 2])).to_frame()
    assert taken.rows() == [(0, 0.0, None, None, None), ROWS.row(2)]


def test_groups_are_combined_in_the_order_in_which_they_come():
    columns = Columns.from_frame(ROWS)
    combined = columns.combine(Numbering(columns.host), {"name": "first", "host": "sum"})
    assert combined.to_frame().rows() == [("a.test", 14), (None, 8)]


def test_equal_texts_share_a_key_and_null_has_zero():
    first, unknown, other, again = hash_texts(pl.Series(["a", None, "b", "a"]))
    assert (first == again, first == other, unknown) == (True, False, 0)
