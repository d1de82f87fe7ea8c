"""A fixed set of names that whole columns are looked up in."""

from collections.abc import Iterable

import numpy as np
import polars as pl


class NameSet:
    """The names are searched by their sorted hashes, since `is_in` would build a hash table for each call."""

    def __init__(self, names: Iterable[str]) -> None:
        given = pl.Series(list(names))
        self.names = given.gather(given.hash().arg_sort())
        self._hashes = self.names.hash().to_numpy()

    def holds(self, names: pl.Series) -> pl.Series:
        """Say for each name whether it is in the set."""
        return self.names.gather(np.searchsorted(self._hashes[:-1], names.hash().to_numpy())) == names
