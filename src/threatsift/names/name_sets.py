"""A fixed set of names that whole columns are looked up in."""

from collections.abc import Iterable

import numpy as np
import polars as pl

_UNUSED_BITS = 46


class NameSet:
    """The names are searched by their sorted hashes, since `is_in` would build a hash table for each call."""

    def __init__(self, names: Iterable[str]) -> None:
        given = pl.Series(list(names))
        self.names = given.gather(given.hash().arg_sort())
        self._hashes = self.names.hash().to_numpy()
        self._has_prefix = np.zeros(1 << 64 - _UNUSED_BITS, bool)
        self._has_prefix[self._hashes >> _UNUSED_BITS] = True

    def holds(self, names: pl.Series) -> pl.Series:
        """Say for each name whether it is in the set."""
        hashes = names.hash().to_numpy()
        # Most names are ruled out by the upper bits of their hash.
        maybe = np.flatnonzero(self._has_prefix[hashes >> _UNUSED_BITS])
        is_held = np.zeros(len(names), bool)
        if len(maybe):
            listed = self.names[np.searchsorted(self._hashes[:-1], hashes[maybe])]
            is_held[maybe] = (listed == names[maybe]).to_numpy() == 1
        return pl.Series(is_held)
