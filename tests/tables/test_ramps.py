"""Grading a value between two bounds."""

import polars as pl

from threatsift.tables.ramps import log_ramp, ramp


def test_what_is_unknown_or_no_number_is_graded_zero():
    values = pl.DataFrame({"value": [None, float("nan"), -1, 0, 4, 10, float("inf")]})
    assert values.select(ramp(pl.col("value"), 2, 10)).to_series().to_list() == [0, 0, 0, 0, 0.25, 1, 1]
    assert values.select(log_ramp(pl.col("value"), 2, 8).round(9)).to_series().to_list() == [0, 0, 0, 0, 0.5, 1, 1]
