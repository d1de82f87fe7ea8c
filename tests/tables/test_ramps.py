"""Grading a value between two bounds."""

import numpy as np

from threatsift.tables.ramps import log_ramp, ramp


def test_what_is_unknown_is_graded_zero():
    values = [np.nan, -1, 0, 4, 10, np.inf]
    assert ramp(values, 2, 10).tolist() == [0, 0, 0, 0.25, 1, 1]
    assert log_ramp(values, 2, 8).round(9).tolist() == [0, 0, 0, 0.5, 1, 1]


def test_values_that_are_all_low_get_a_single_zero():
    assert ramp([np.nan, 1, 2], 2, 10).tolist() == log_ramp([np.nan, 1, 2], 2, 8).tolist() == [0]
