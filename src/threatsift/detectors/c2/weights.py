"""A `c2` model: a weight for each sign."""

from dataclasses import dataclass, field
from typing import Any

import polars as pl

from threatsift.detectors.c2.signs import SIGNS


@dataclass(frozen=True)
class Weights:
    """The weight of each sign, and how known families check in."""

    bias: float
    weights: dict[str, float]
    families: list[dict[str, Any]] = field(default_factory=list)
    # How much the other weak channels of a host, within minutes, add to the strongest of them.
    company: float = 0

    def __post_init__(self) -> None:
        if not isinstance(self.weights, dict) or not self.weights.keys() <= SIGNS.keys():
            raise ValueError("it weighs a sign that is not known")
        numbers: list[object] = [self.bias, self.company, *self.weights.values()]
        numbers += [each.get(name) for each in self.families for name in ("port", "interval_s")]
        if not all(isinstance(number, int | float) for number in numbers):
            raise ValueError("a weight is not a number")

    def add_up(self) -> pl.Expr:
        """Return the log-odds of a channel whose signs are graded."""
        return pl.sum_horizontal(pl.col(name) * weight for name, weight in self.weights.items()) + self.bias
