"""A `c2` model: a weight for each sign."""

from dataclasses import dataclass, field
from typing import Any

import polars as pl

from threatsift.detectors.c2.families import PROFILE
from threatsift.detectors.c2.signs import SIGNS


@dataclass(frozen=True)
class Weights:
    bias: float
    weights: dict[str, float]
    families: list[dict[str, Any]] = field(default_factory=list)

    def __post_init__(self) -> None:
        if not isinstance(self.weights, dict) or not self.weights.keys() <= SIGNS.keys():
            raise ValueError("it weighs a sign that is not known")
        numbers = [self.bias, *self.weights.values(), *(each.get(name) for each in self.families for name in PROFILE)]
        if not all(isinstance(number, int | float) for number in numbers):
            raise ValueError("a weight is not a number")

    def score(self) -> pl.Expr:
        logit = pl.sum_horizontal(pl.col(name) * weight for name, weight in self.weights.items()) + self.bias
        return 1 / (1 + (-logit).exp())
