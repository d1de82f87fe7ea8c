"""The entries of the user's lists of indicators, each in one spelling, indexed for looking up many values at once."""

from functools import cached_property

import numpy as np
import polars as pl

from threatsift._util.arrays import HASH_MULTIPLIER, Array

KINDS = pl.Enum(["address", "network", "domain", "url", "ja3", "ja4", "email", "sha256"])
SCHEMA: dict[str, pl.DataType | type[pl.DataType]] = {
    "kind": KINDS,
    # As it is shown. A URL keeps its scheme, and an address its port.
    "indicator": pl.String,
    # What is compared, for the kinds that are text: in lower case, and a URL as `make_url_key` gives it.
    "key": pl.String,
    # A network's first address, and its prefix length out of 128. A `listed_port` narrows an address.
    "high": pl.UInt64,
    "low": pl.UInt64,
    "length": pl.UInt8,
    "listed_port": pl.UInt16,
    # The file's name, and what it says of the entry, such as a malware family.
    "list": pl.String,
    "label": pl.String,
}
_FOUND = ("kind", "indicator", "listed_port", "list", "label")
_IPV4_PREFIX = 96
_ALL_BITS = (1 << 64) - 1


def make_url_key(url: pl.Expr) -> pl.Expr:
    """Spell URLs for comparing: in lower case, without scheme, user, fragment or usual port, and with a `/`."""
    bare = url.str.to_lowercase().str.replace(r"^[a-z][a-z0-9+.-]*://(?:[^/?#]*@)?", "").str.replace(r"#.*", "")
    bare = bare.str.replace(r"^[^/?]*$", "${0}/").str.replace(r"^([^/?]*)\?", "${1}/?")
    return bare.str.replace(r"^([^/]*?)(?:\.|\.?:(?:80|443))/", "${1}/")


def make_masks(length: int) -> tuple[np.uint64, np.uint64]:
    """Return the two halves of the mask of a prefix of this length."""
    mask = ((1 << length) - 1) << (128 - length)
    return np.uint64(mask >> 64), np.uint64(mask & _ALL_BITS)


class Indicators:
    """The entries of all the lists. Reading them again makes another. A longer list costs a lookup little more."""

    def __init__(self, entries: pl.DataFrame, notes: tuple[str, ...] = ()) -> None:
        self.entries, self.notes = entries, notes

    @cached_property
    def kinds(self) -> frozenset[str]:
        return frozenset(self.entries["kind"].unique())

    def match_texts(self, keys: pl.Series, kind: str) -> pl.DataFrame:
        """Return a row for each entry of this kind that equals one of the keys, whose position is `at`."""
        at, rows = self._by_text.find_candidates(keys.hash().to_numpy())
        found = self.entries[rows].with_columns(at=pl.Series(at, dtype=pl.UInt32))
        return found.filter(pl.col("key") == keys.gather(at), kind=kind).select("at", *_FOUND)

    def match_addresses(self, high: pl.Series, low: pl.Series) -> pl.DataFrame:
        """Return a row for each entry that is or holds one of the addresses, whose position is `at`."""
        parts = [self.entries.clear().select(pl.lit(0, pl.UInt32).alias("at"), *_FOUND)]
        for length, index in self._by_length.items():
            highs, lows = (half.to_numpy() & mask for half, mask in zip((high, low), make_masks(length), strict=True))
            at, rows = index.find_candidates(highs * HASH_MULTIPLIER ^ lows)
            if length < _IPV4_PREFIX:  # lists of bogons hold ::/8, which is where IPv4 is mapped
                is_ipv6 = (high.to_numpy()[at] != 0) | (low.to_numpy()[at] >> np.uint64(32) != 0xFFFF)
                at, rows = at[is_ipv6], rows[is_ipv6]
            if len(at):
                found = self.entries[rows].with_columns(at=pl.Series(at, dtype=pl.UInt32))
                parts.append(found.filter(high=pl.Series(highs[at]), low=pl.Series(lows[at])).select("at", *_FOUND))
        return pl.concat(parts)

    @cached_property
    def _by_text(self) -> "_HashIndex":
        texts = self.entries.select("key").with_row_index().drop_nulls()
        return _HashIndex(texts["key"].hash().to_numpy(), texts["index"].to_numpy())

    @cached_property
    def _by_length(self) -> dict[int, "_HashIndex"]:
        networks = self.entries.select("high", "low", "length").with_row_index().drop_nulls()
        return {
            part["length"][0]: _HashIndex(
                part["high"].to_numpy() * HASH_MULTIPLIER ^ part["low"].to_numpy(), part["index"].to_numpy()
            )
            for part in networks.partition_by("length")
        }


class _HashIndex:
    """Rows by a sorted hash. A join would hash the whole list again for every batch."""

    def __init__(self, hashes: Array, rows: Array) -> None:
        order = hashes.argsort()
        self._hashes, self._rows = hashes[order], rows[order]
        # A flag for each slot spares most values the binary search, which in a long list waits for memory at each step.
        self._slot_bits = len(hashes).bit_length() + 3
        self._is_taken = np.zeros(1 << self._slot_bits, bool)
        self._is_taken[self._find_slots(hashes)] = True

    def find_candidates(self, hashes: Array) -> tuple[Array, Array]:
        """Return pairs of a position in `hashes` and a row that has that hash."""
        at = np.flatnonzero(self._is_taken.take(self._find_slots(hashes)))
        firsts = self._hashes.searchsorted(hashes[at])
        counts = self._hashes.searchsorted(hashes[at], "right") - firsts
        steps = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
        return np.repeat(at, counts), self._rows[np.repeat(firsts, counts) + steps]

    def _find_slots(self, hashes: Array) -> Array:
        return (hashes * HASH_MULTIPLIER >> np.uint64(64 - self._slot_bits)).view(np.int64)
