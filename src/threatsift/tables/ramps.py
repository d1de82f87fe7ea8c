"""Grading a measure from 0 to 1, so that no rule turns on a single sharp limit."""

import math

import polars as pl


def ramp(value: pl.Expr, low: float, high: float) -> pl.Expr:
    """Grade a value from 0 at `low` to 1 at `high`. An unknown value is 0."""
    # The maximum passes over null and NaN. `fill_nan` would repeat the value three times in each query's plan.
    return pl.max_horizontal((value.cast(pl.Float64) - low) / (high - low), 0.0).clip(0, 1)


def log_ramp(value: pl.Expr, low: float, high: float) -> pl.Expr:
    """Grade a value as `ramp` does, but so that each doubling adds as much."""
    return ramp(value.cast(pl.Float64).log(), math.log(low), math.log(high))
