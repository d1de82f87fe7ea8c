"""What each source did to each target in each ten seconds. All kinds of input are reduced to these rows."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from threatsift.tables.factorize import Combination, hash_rows
from threatsift.tables.grouping import combine_rows
from threatsift.tables.records import or_zero
from threatsift.tables.table import Table

col = pl.col
SLOT_S = 10
SLOT_US = SLOT_S * 1_000_000
# `UNANSWERED` and `TRICKLED` are seen in packets; `HELD` is a log's guess, and `TIMED_OUT` a server's word.
READS, WRITES, CONNECTIONS, UNANSWERED, TRICKLED, HELD, TIMED_OUT, LOOKUPS = range(8)
# These kinds are judged by their sum, however little each source adds to it.
SUMMED_KINDS = (UNANSWERED, LOOKUPS)
SOURCE = ("src_high", "src_low")
# A target is a `name`, or else an address.
TARGET = ("name", "target_high", "target_low")
_KEYS = ("kind", *TARGET, *SOURCE, "slot")
_SCHEMA = {
    "kind": pl.UInt8, "name": pl.String, "target_high": pl.UInt64, "target_low": pl.UInt64, "src_high": pl.UInt64,
    "src_low": pl.UInt64, "slot": pl.Int64, "count": pl.Int64, "first_us": pl.Int64, "last_us": pl.Int64,
    "dst_port": pl.UInt16, "example": pl.String, "answered": pl.Int64, "failed": pl.Int64,
    # Sets of 64 bits, with one set for each value seen: of the whole request, of its path, and of its user agent.
    "variety": pl.UInt64, "path_variety": pl.UInt64, "agent_variety": pl.UInt64,
    # Whether the source is ours and the target is not, and the number of the input.
    "is_outward": pl.Boolean, "source": pl.UInt32,
}  # fmt: skip
_COMBINED: dict[str, Combination] = {
    **dict.fromkeys(_KEYS, "first"),
    **dict.fromkeys(("count", "answered", "failed"), "sum"),
    **dict.fromkeys(("first_us", "dst_port", "example", "is_outward", "source"), "min"),
    "last_us": "max",
    **dict.fromkeys(("variety", "path_variety", "agent_variety"), "bitwise_or"),
}
_BITS = pl.Series([1 << place for place in range(64)], dtype=pl.UInt64)
# No rule counts a source with fewer in a slot, except in the summed kinds.
FEWEST = 10


def pick_bit(number: pl.Expr) -> pl.Expr:
    """Choose one of 64 bits by a hash."""
    return pl.lit(_BITS).gather(number % 64)


def make_counts(rows: pl.LazyFrame, **given: pl.Expr | int) -> pl.DataFrame:
    """Make a count of each record, which has a `time_us`, a `source`, endpoints and their sides.

    A record with a `name` is aimed at that, whichever address serves it.
    """
    columns: dict[str, pl.Expr | int] = {
        **dict.fromkeys(("name", "example"), pl.lit(None, pl.String)),
        **dict.fromkeys(("answered", "failed", "variety", "path_variety", "agent_variety"), 0),
        **dict.fromkeys(("first_us", "last_us"), col("time_us")),
        "slot": col("time_us") // SLOT_US,
        "count": 1,
        "is_outward": col("src_is_local") & ~col("dst_is_local"),
    }
    addresses = {f"target_{half}": pl.when(col("name").is_null()).then(f"dst_{half}") for half in ("high", "low")}
    rows = rows.with_columns(**columns | given).with_columns(**addresses)
    return rows.select(col(name).cast(dtype) for name, dtype in _SCHEMA.items()).collect(engine="in-memory")


def upgrade_counts(rows: pl.DataFrame) -> pl.DataFrame:
    """Add the columns that the saved counts of the first release lack."""
    return rows.select(
        col(name) if name in rows else pl.lit(0).cast(kind).alias(name) for name, kind in _SCHEMA.items()
    )


def add_up(rows: pl.DataFrame) -> pl.DataFrame:
    """Make one row of those with the same kind, target, source and slot."""
    names = [rows["name"].hash().to_numpy()] if rows["name"].count() else []
    keys = hash_rows([*names, *(or_zero(rows[name]) for name in _KEYS if name != "name")])
    # Text and nulls are left to Polars, which takes several times as long.
    gapped = [name for name, how in _COMBINED.items() if how == "min" and (rows[name].has_nulls() or name == "example")]
    totals = combine_rows(rows, keys, _COMBINED | dict.fromkeys(gapped, "first"))
    if totals.height < rows.height and (gapped := [name for name in gapped if rows[name].count()]):
        least = rows[gapped].group_by(pl.Series("key", keys), maintain_order=True).min()
        totals = totals.with_columns(least[gapped])
    return totals[rows.columns]


@dataclass(frozen=True, kw_only=True, eq=False)
class Counts(Table):
    """A table of counts, in which a key may have a row from each batch. When it is full, the quietest rows go first."""

    # A watch gets a slot's records in many small batches. A scan's batches seldom share one, so it need not look.
    joins_batches: bool

    @property
    def first_us(self) -> pl.Expr:
        return col("first_us")

    @property
    def last_us(self) -> pl.Expr:
        return col("last_us")

    def convert(self, records: pl.DataFrame) -> pl.DataFrame:
        return add_up(records)

    def combine(self, rows: pl.DataFrame, by_hour: bool) -> pl.DataFrame:
        return add_up(rows) if self.joins_batches else rows

    def rank(self, rows: pl.DataFrame) -> pl.Series:
        # By weight and then by time, in one number, so that nothing has to be sorted.
        weights = rows.select(_WEIGHT.clip(upper_bound=1 << 22)).to_series().to_numpy().astype(np.int64)
        return pl.Series((weights << 40) + rows["slot"].to_numpy())


_SHARE_OF_SUM = col("count").sum().over("kind", *TARGET, "slot") // 100
_WEIGHT = pl.when(col("kind").is_in(SUMMED_KINDS)).then(_SHARE_OF_SUM).otherwise("count")


def declare_counts(is_live: bool) -> Counts:
    """Declare the table of counts for a watch or for a scan."""
    what = "ddos's counts of busy clients"
    return Counts(what=what, group=_KEYS, cap=100_000, matters=_WEIGHT >= FEWEST, joins_batches=is_live)
