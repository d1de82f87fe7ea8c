"""A column of texts in the form that kernels read."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from threatsift._util.arrays import Array


@dataclass(frozen=True)
class Texts:
    """Texts end to end, in UTF-8. Item `n` runs from `starts[n]` to `starts[n + 1]`."""

    data: Array
    starts: Array

    @classmethod
    def of(cls, texts: pl.Series) -> "Texts":
        """Join a column that has no nulls."""
        starts = np.zeros(len(texts) + 1, np.int64)
        np.cumsum(texts.str.len_bytes().to_numpy(), out=starts[1:])
        return cls(np.frombuffer(texts.str.join("").cast(pl.Binary).item(), np.uint8), starts)
