"""Filling gaps and scaling columns by what the training rows held."""

from dataclasses import dataclass

import numpy as np

from threatsift._util.arrays import Array

_KNOTS = 256


@dataclass(frozen=True)
class Scaling:
    """Each column is mapped piecewise linearly, from its `knots` to their `levels`.

    Min-max scaling has two knots. Rank scaling has many, at the quantiles: counts and sizes span
    many orders of magnitude, and min-max would squeeze nearly all rows together near zero.
    """

    medians: Array
    knots: Array
    levels: Array

    @classmethod
    def fit(cls, rows: Array, by_rank: bool) -> "Scaling":
        """Learn the medians and knots of each column from its finite values."""
        with np.errstate(over="ignore"):
            columns = [np.sort(column[np.isfinite(column)]) for column in rows.T.astype(np.float32)]
        columns = [column if len(column) else np.zeros(1, np.float32) for column in columns]
        medians = np.array([np.median(column) for column in columns], np.float32)
        shares = np.linspace(0, 1, _KNOTS if by_rank else 2)
        knots = np.array([column[(shares * (len(column) - 1)).astype(int)] for column in columns])
        if not by_rank:
            return cls(medians, knots, np.tile(shares, (len(knots), 1)))
        ranks = np.array([own.searchsorted(own, "left") + own.searchsorted(own, "right") for own in knots]) / 2
        levels = (ranks - ranks.mean(1, keepdims=True)) / np.maximum(ranks.std(1, keepdims=True), 1)
        return cls(medians, knots, levels.astype(np.float32))

    def fill_gaps(self, rows: Array) -> Array:
        """Replace missing and infinite values by the medians. A zero stays, since it often means "no reply"."""
        with np.errstate(over="ignore"):
            rows = np.ascontiguousarray(rows, np.float32)
        finite = np.isfinite(rows)
        return rows if finite.all() else np.where(finite, rows, self.medians)

    def apply(self, rows: Array) -> Array:
        """Fill the gaps in these rows, and scale them."""
        rows = self.fill_gaps(rows)
        if self.knots.shape[1] == 2:
            lows, highs = self.knots.T
            return np.asarray((rows - lows) / np.where(highs > lows, highs - lows, 1), np.float32)
        columns = [np.interp(*parts) for parts in zip(rows.T, self.knots, self.levels, strict=True)]
        return np.stack(columns, axis=1, dtype=np.float32)
