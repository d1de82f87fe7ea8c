"""A `c2` model: a weight for each sign."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from threatsift._util.arrays import Array
from threatsift.detectors.c2.signs import SIGNS
from threatsift.tables.columns import Columns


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

    def add_up(self, graded: Columns) -> Array:
        """Return the log-odds of channels whose signs are graded."""
        log_odds = np.full(len(graded), float(self.bias))
        for name, weight in self.weights.items():
            log_odds += weight * graded[name]
        return log_odds
