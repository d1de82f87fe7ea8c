"""An index of all peers of earlier days. Detectors ask about thousands at a time, and many times in one scan."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from threatsift.memory.history.catalog import Catalog, Part
from threatsift.memory.history.layout import HOST, PEER
from threatsift.memory.history.parts import scan_parts
from threatsift.memory.history.summaries import MOST_HOSTS
from threatsift.memory.history.trails import group_days
from threatsift.names.suffixes import split_suffixes
from threatsift.tables.factorize import Numbering, hash_rows
from threatsift.tables.grouping import combine_rows, filter_rows
from threatsift.tables.table import DAY_US
from threatsift.traffic.addresses import parse_addresses

col = pl.col
_ROWS_AT_ONCE = 500_000
_SPREAD = np.uint64(0x9E3779B97F4A7C15)
# The days of a peer are the bits of one number for each block of this many.
_BLOCK_DAYS = 62
_NEVER_US = np.iinfo(np.int64).max


class KnownPeers:
    """Adds up some parts of `seen` once, and then answers for any time. Peers are held only as hashes."""

    def __init__(self, catalog: Catalog, parts: Sequence[Part]) -> None:
        self._kinds = {kind: _Index(catalog, parts, kind) for kind in ("address", "name", "site")}

    def look_up(self, peers: pl.Series, until_us: int) -> pl.DataFrame:
        """Return what `MemoryView.look_up` does, as it was known before this time."""
        high, low = parse_addresses(peers)
        names = peers.str.to_lowercase().fill_null("")
        addresses = pl.DataFrame({"peer_high": high, "peer_low": low}).select(pl.struct(PEER).hash()).to_series()
        of_address = self._kinds["address"].find(addresses, until_us)
        columns = {"peer": peers}
        for prefix, kind, texts in (("", "name", names), ("site_", "site", split_suffixes(names).site)):
            for column in self._kinds[kind].find(texts.hash(), until_us):
                columns[prefix + column.name] = column.zip_with(low.is_null(), of_address[column.name])
        return pl.DataFrame(columns)


class _Index:
    """The peers of one kind: the days of each, and when each of its hosts first used it."""

    def __init__(self, catalog: Catalog, parts: Sequence[Part], kind: str) -> None:
        value = pl.struct(PEER) if kind == "address" else col("name")
        blocks: list[pl.DataFrame] = []
        pairs: list[pl.DataFrame] = []
        for days in group_days(parts, _ROWS_AT_ONCE):
            seen = scan_parts(catalog, "seen", [part for part in parts if part.day in days], col("kind") == kind)
            own_blocks, own_pairs = _summarise(seen.select(*HOST, "first_us", key=value.hash()).collect())
            _append(blocks, own_blocks, _combine_blocks)
            _append(pairs, own_pairs, _combine_pairs)
        self._blocks, self._pairs = _combine_blocks(pl.concat(blocks)), _combine_pairs(pl.concat(pairs))

    def find(self, keys: pl.Series, until_us: int) -> pl.DataFrame:
        """Return `first_us`, `days` and `hosts` for each key, with 0 days and hosts if it is unknown."""
        asked = Numbering(keys.to_numpy())
        blocks, pairs = (
            filter_rows(rows, asked.find(rows["key"].to_numpy()) >= 0).filter(col("first_us") < until_us)
            for rows in (self._blocks, self._pairs)
        )
        earlier_days = (until_us // DAY_US - blocks["block"].to_numpy() * _BLOCK_DAYS).clip(0, _BLOCK_DAYS)
        days = np.bitwise_count(blocks["days"].to_numpy() & (1 << earlier_days) - 1).astype(np.int64)
        facts = (
            blocks.with_columns(days=days).group_by("key").agg(col("first_us", "common_us").min(), col("days").sum())
        )
        facts = facts.join(pairs.group_by("key").len("hosts"), "key", "left")
        hosts = pl.when(col("common_us") < until_us).then(MOST_HOSTS).otherwise(col("hosts").fill_null(1))
        facts = facts.select("key", "first_us", col("days").clip(1), hosts=hosts.clip(1, MOST_HOSTS).cast(pl.Int64))
        found = keys.to_frame("key").join(facts, "key", "left", maintain_order="left")
        return found.select("first_us", col("days", "hosts").fill_null(0))


def _append(frames: list[pl.DataFrame], rows: pl.DataFrame, combine: Callable[[pl.DataFrame], pl.DataFrame]) -> None:
    """Add rows to the list, and combine it whenever it has doubled, since most peers come again each day."""
    frames.append(combine(rows))
    if sum(map(len, frames[1:])) > len(frames[0]):
        frames[:] = [combine(pl.concat(frames))]


def _summarise(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return a row for each peer and day, and the rows of those that had few hosts on that day.

    A peer with `MOST_HOSTS` on one day is common from then on. Such peers have most rows, and need no count of hosts.
    """
    keys, first_us = rows["key"].to_numpy(), rows["first_us"].to_numpy()
    visits = Numbering(hash_rows([keys, first_us // DAY_US]))
    is_common = np.bincount(visits.numbers) >= MOST_HOSTS
    block, day = np.divmod(first_us[visits.firsts] // DAY_US, _BLOCK_DAYS)
    blocks = {
        "key": keys[visits.firsts],
        "block": block,
        "days": 1 << day,
        "first_us": visits.reduced(np.minimum, first_us),
        "common_us": np.where(is_common, visits.reduced(np.maximum, first_us), _NEVER_US),
    }
    hosts = rows["host_high"].to_numpy() * _SPREAD + rows["host_low"].to_numpy()
    pairs = pl.DataFrame({"key": keys, "host": hosts, "first_us": first_us})
    return pl.DataFrame(blocks), filter_rows(pairs, ~is_common[visits.numbers])


def _combine_blocks(blocks: pl.DataFrame) -> pl.DataFrame:
    keys = hash_rows([blocks[name].to_numpy() for name in ("key", "block")])
    return combine_rows(
        blocks, keys, {"key": "first", "block": "first", "days": "sum", "first_us": "min", "common_us": "min"}
    )


def _combine_pairs(pairs: pl.DataFrame) -> pl.DataFrame:
    keys = hash_rows([pairs[name].to_numpy() for name in ("key", "host")])
    return combine_rows(pairs, keys, {"key": "first", "host": "first", "first_us": "min"})
