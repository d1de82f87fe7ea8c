"""Grading a measure from 0 to 1, so that no rule turns on a single sharp limit."""

import math

import numpy as np
from numpy.typing import ArrayLike

from threatsift._util.arrays import Array


def ramp(values: ArrayLike, low: float, high: float) -> Array:
    """Grade values from 0 at `low` to 1 at `high`. An unknown value, which is NaN, is graded 0."""
    grades: Array = np.fmin(np.fmax((np.asarray(values, np.float64) - low) / (high - low), 0.0), 1.0)
    return grades


def log_ramp(values: ArrayLike, low: float, high: float) -> Array:
    """Grade values as `ramp` does, but so that each doubling adds as much."""
    return ramp(np.log(np.fmax(np.asarray(values, np.float64), low / 2)), math.log(low), math.log(high))
