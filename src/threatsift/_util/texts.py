"""A column of texts in the form that kernels read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from threatsift._util.arrays import Array

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class Texts:
    """Texts end to end, in UTF-8. Item `n` runs from `starts[n]` to `starts[n + 1]`."""

    data: Array
    starts: Array

    @classmethod
    def of(cls, texts: "pl.Series") -> "Texts":
        """Join a column that has no nulls."""
        starts = np.zeros(len(texts) + 1, np.int64)
        np.cumsum(texts.str.len_bytes().to_numpy(), out=starts[1:])
        import polars as pl

        return cls(np.frombuffer(texts.str.join("").cast(pl.Binary).item(), np.uint8), starts)

    @classmethod
    def of_strings(cls, texts: Sequence[str]) -> "Texts":
        """Join a few strings, without Polars."""
        encoded = [text.encode() for text in texts]
        return cls(np.frombuffer(b"".join(encoded), np.uint8), np.cumsum([0, *map(len, encoded)]))
