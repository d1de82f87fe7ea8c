"""An index of all peers of earlier days. Detectors ask about thousands at a time, and many times in one scan.

The days of `seen` are added up in blocks. Doing that for months would take seconds of each scan, so a block is saved
under a name that depends on its parts, and is added up again only when one of them has changed.
"""

import io
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from threatsift._util.arrays import HASH_MULTIPLIER, Array
from threatsift._util.files import write_private_file
from threatsift._util.times import DAY_US
from threatsift.memory.history.catalog import BLOCK_DAYS, Catalog, Part
from threatsift.memory.history.layout import HOST, PEER, to_numbers
from threatsift.memory.history.parts import scan_parts
from threatsift.memory.history.record_ids import hash_records
from threatsift.memory.history.summaries import MOST_HOSTS
from threatsift.names.suffixes import split_suffixes
from threatsift.tables.factorize import Combination, Numbering, number_rows
from threatsift.tables.grouping import combine_rows
from threatsift.tables.records import or_zero
from threatsift.traffic.addresses import parse_addresses

col = pl.col
# A block has a row for each peer's `key` and host. `first_s` counts from its first day, and `days` has a bit for each.
_SCHEMA = {"key": pl.UInt64, "host": pl.UInt64, "first_s": pl.UInt32, "days": pl.UInt8}
_COMBINATIONS: dict[str, Combination] = {"key": "first", "host": "first", "first_s": "min", "days": "bitwise_or"}
# A peer with `MOST_HOSTS` on one day is common from then on, and needs no count of hosts. These two stand in for its
# hosts of such a day: the first of them, and the one that made it common.
_FIRST_OF_MANY, _LAST_OF_MANY = np.uint64(2**64 - 2), np.uint64(2**64 - 1)
_NAME_KINDS = {"name": 1, "site": 2}


class _Block(NamedTuple):
    """The rows of `BLOCK_DAYS` days from `first_day` on, sorted by key."""

    first_day: int
    rows: pl.DataFrame

    def find_rows(self, keys: Array, until_us: int) -> pl.DataFrame:
        """Return the rows of these keys, with their `first_us` and only those `days` that ended before this time."""
        own = self.rows["key"].to_numpy()
        starts = own.searchsorted(keys)
        counts = own.searchsorted(keys, "right") - starts
        rows: pl.DataFrame = self.rows[np.arange(counts.sum()) + np.repeat(starts - counts.cumsum() + counts, counts)]
        earlier_days = min(until_us // DAY_US - self.first_day, BLOCK_DAYS)
        return rows.with_columns(
            first_us=rows["first_s"].to_numpy().astype(np.int64) * 1_000_000 + self.first_day * DAY_US,
            days=rows["days"].to_numpy() & (1 << earlier_days) - 1,
            block=np.full(rows.height, self.first_day),
        )


class KnownPeers:
    """Loads the blocks of a catalog once, and then answers for any time. Peers are held only as hashes."""

    def __init__(self, catalog: Catalog) -> None:
        blocks = catalog.group_seen_parts()
        # The latest block changes with each scan, so it is not worth saving.
        latest = max(blocks, key=lambda path: blocks[path][0].day, default=None)
        self._blocks = [_load_block(catalog, path, parts, path != latest) for path, parts in blocks.items()]

    def look_up(self, peers: pl.Series, until_us: int) -> pl.DataFrame:
        """Return what `MemoryView.look_up` does, as it was known before this time."""
        high, low = parse_addresses(peers)
        names, is_name = peers.str.to_lowercase().fill_null(""), low.is_null().to_numpy()
        of_addresses = hash_records([or_zero(high), or_zero(low)])
        of_names = _hash_names(names, "name"), _hash_names(split_suffixes(names).site, "site")
        found = self._find(np.concatenate([np.where(is_name, keys, of_addresses) for keys in of_names]), until_us)
        of_sites = found.slice(len(peers)).rename(lambda name: f"site_{name}")
        return peers.to_frame("peer").hstack(found.head(len(peers))).hstack(of_sites)

    def _find(self, keys: Array, until_us: int) -> pl.DataFrame:
        """Return `first_us`, `days` and `hosts` for each key, with 0 days and hosts if it is unknown."""
        earlier = [block for block in self._blocks if block.first_day * DAY_US < until_us]
        distinct, nothing = np.unique(keys), _Block(until_us // DAY_US, pl.DataFrame(schema=_SCHEMA))
        frames = [block.find_rows(distinct, until_us) for block in earlier or [nothing]]
        rows = pl.concat(frames).lazy().filter(col("first_us") < until_us)
        days = rows.group_by("key", "block").agg(col("days").bitwise_or())
        days = days.group_by("key").agg(col("days").bitwise_count_ones().sum().clip(1))
        is_common = (col("host") == _LAST_OF_MANY).any()
        hosts = col("host").filter(col("host").lt(_FIRST_OF_MANY)).n_unique().clip(1, MOST_HOSTS)
        facts = rows.group_by("key").agg(
            col("first_us").min(), hosts=pl.when(is_common).then(MOST_HOSTS).otherwise(hosts)
        )
        found = pl.LazyFrame({"key": keys}).join(facts.join(days, "key"), "key", "left", maintain_order="left")
        return found.select("first_us", col("days", "hosts").fill_null(0).cast(pl.Int64)).collect()


def _load_block(catalog: Catalog, path: Path, parts: Sequence[Part], saves: bool) -> _Block:
    """Read a saved block, or else add it up. One that cannot be read or saved costs only time."""
    first_day = parts[0].day // BLOCK_DAYS * BLOCK_DAYS
    with suppress(OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
        return _Block(first_day, pl.read_parquet(path.absolute(), glob=False, schema=_SCHEMA).rechunk())
    rows = pl.concat(_summarise_day(catalog, part, first_day) for part in parts)
    rows = combine_rows(rows, number_rows(rows, "key", "host").numbers, _COMBINATIONS).sort("key")
    if saves:
        with suppress(OSError):
            _save_block(path, rows)
    return _Block(first_day, rows.rechunk())


def _save_block(path: Path, rows: pl.DataFrame) -> None:
    content = io.BytesIO()
    rows.write_parquet(content, compression_level=1)
    path.parent.mkdir(0o700, exist_ok=True)
    write_private_file(path, content.getbuffer())


def _summarise_day(catalog: Catalog, part: Part, first_day: int) -> pl.DataFrame:
    """Return a block's rows for one part of `seen`."""
    seen = scan_parts(catalog, "seen", [part], col("kind").is_in(["address", *_NAME_KINDS]))
    kinds = seen.select("kind", "name", *PEER, *HOST, "first_us").collect().partition_by("kind", as_dict=True)
    frames = [pl.DataFrame(schema=_SCHEMA)]
    for (kind,), rows in kinds.items():
        if kind == "address":
            keys = hash_records([rows[half].to_numpy() for half in PEER])
        else:
            names = Numbering(to_numbers(rows["name"]))
            keys = _hash_names(rows["name"].gather(names.firsts), kind).take(names.numbers)
        first_s = (rows["first_us"].to_numpy() - first_day * DAY_US) // 1_000_000
        hosts = rows["host_high"].to_numpy() * HASH_MULTIPLIER + rows["host_low"].to_numpy()
        peers = Numbering(keys)
        is_common = (np.bincount(peers.numbers) >= MOST_HOSTS).take(peers.numbers)
        is_last = first_s == peers.reduce(np.maximum, first_s).take(peers.numbers)
        hosts = np.where(is_common, np.where(is_last, _LAST_OF_MANY, _FIRST_OF_MANY), hosts)
        days = np.full(len(keys), 1 << part.day - first_day)
        frames.append(pl.DataFrame([keys, hosts, first_s, days], _SCHEMA, orient="col"))
    return pl.concat(frames)


def _hash_names(names: pl.Series, kind: str) -> Array:
    return hash_records([np.full(len(names), _NAME_KINDS[kind])], names)
