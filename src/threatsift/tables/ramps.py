"""Grading a measure from 0 to 1, so that no rule turns on a single sharp limit."""

import math

import numpy as np
from numpy.typing import ArrayLike

from threatsift._util.arrays import Array


def ramp(values: ArrayLike, low: float, high: float) -> Array:
    """Grade values from 0 at `low` to 1 at `high`. An unknown value, which is NaN, is graded 0.

    If no value is above `low`, the result is a single 0, which spares the steps that follow most of their work.
    """
    return _grade(np.asarray(values, np.float64), low, high) if _exceeds(values, low) else np.zeros(1)


def log_ramp(values: ArrayLike, low: float, high: float) -> Array:
    """Grade values as `ramp` does, but so that each doubling adds as much."""
    if not _exceeds(values, low):
        return np.zeros(1)
    return _grade(np.log(np.fmax(values, low / 2, dtype=np.float64)), math.log(low), math.log(high))


def _exceeds(values: ArrayLike, low: float) -> bool:
    return bool(np.count_nonzero(np.greater(values, low)))


def _grade(values: Array, low: float, high: float) -> Array:
    grades: Array = np.fmin(np.fmax((values - low) / (high - low), 0.0), 1.0)
    return grades
