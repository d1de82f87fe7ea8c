"""What each source did to each target in each ten seconds. All kinds of input are reduced to these rows."""

from collections import Counter

import numpy as np
import polars as pl

from threatsift.tables.bounded import BoundedTable
from threatsift.tables.grouping import are_repeated, filtered
from threatsift.traffic.records import or_zero

col = pl.col
SLOT_S = 10
SLOT_US = SLOT_S * 1_000_000
# `UNANSWERED` and `TRICKLED` are seen in packets; `HELD` is a log's guess, and `TIMED_OUT` a server's word.
READS, WRITES, CONNECTIONS, UNANSWERED, TRICKLED, HELD, TIMED_OUT, LOOKUPS = range(8)
SOURCE = ("src_high", "src_low")
# A target is a `name`, or else an address.
TARGET = ("name", "target_high", "target_low")
_KEYS = ("kind", *TARGET, *SOURCE, "slot")
_SCHEMA = {
    "kind": pl.UInt8, "name": pl.String, "target_high": pl.UInt64, "target_low": pl.UInt64, "src_high": pl.UInt64,
    "src_low": pl.UInt64, "slot": pl.Int64, "count": pl.Int64, "first_us": pl.Int64, "last_us": pl.Int64,
    "dst_port": pl.UInt16, "example": pl.String, "answered": pl.Int64, "failed": pl.Int64,
    # Sets of 64 bits, with one set for each value seen: of the whole request, and of its path alone.
    "variety": pl.UInt64, "path_variety": pl.UInt64,
}  # fmt: skip
_COMBINED = (
    col("count", "answered", "failed").sum(),
    col("first_us", "dst_port", "example").min(),
    col("last_us").max(),
    col("variety", "path_variety").bitwise_or(),
)
_BITS = pl.Series([1 << place for place in range(64)], dtype=pl.UInt64)
# No rule counts a source with fewer in a slot, but for lookups, which are judged by their sum.
FEWEST = 10


def pick_bit(number: pl.Expr) -> pl.Expr:
    """Choose one of 64 bits by a hash."""
    return pl.lit(_BITS).gather(number % 64)


def make_counts(rows: pl.LazyFrame, **given: pl.Expr | int) -> pl.DataFrame:
    """Make a count of each record, which has a `time_us` and endpoints.

    A record with a `name` is aimed at that, whichever address serves it.
    """
    columns: dict[str, pl.Expr | int] = {
        **dict.fromkeys(("name", "example"), pl.lit(None, pl.String)),
        **dict.fromkeys(("answered", "failed", "variety", "path_variety"), 0),
        **dict.fromkeys(("first_us", "last_us"), col("time_us")),
        "slot": col("time_us") // SLOT_US,
        "count": 1,
    }
    addresses = {f"target_{half}": pl.when(col("name").is_null()).then(f"dst_{half}") for half in ("high", "low")}
    rows = rows.with_columns(**columns | given).with_columns(**addresses)
    return rows.select(col(name).cast(dtype) for name, dtype in _SCHEMA.items()).collect()


class Counts(BoundedTable):
    """When it is full, the quietest rows go. Only those that a rule could have counted are reported as dropped."""

    _time = "last_us"

    def __init__(self, most_rows: int, dropped: Counter[str]) -> None:
        super().__init__(_KEYS, most_rows, Counter(), "")
        self._lost = dropped

    def keep(self, rows: pl.Expr) -> None:
        self.forget(1 << 62, unless=rows)

    def _combined(self, rows: pl.DataFrame) -> pl.DataFrame:
        # Most rows of a log are alone in their slot. Sparing those makes this several times as fast.
        may_repeat = are_repeated([or_zero(rows[name]) for name in ("target_low", "src_low", "slot")])
        repeated = filtered(rows, may_repeat).rechunk().group_by(_KEYS).agg(_COMBINED)
        return pl.concat([filtered(rows, ~may_repeat), repeated[list(_SCHEMA)]])

    def _most_useful(self, rows: pl.DataFrame) -> pl.DataFrame:
        kinds, weights = rows["kind"].to_numpy(), rows["count"].to_numpy()
        if (is_summed := (kinds == LOOKUPS) | (kinds == UNANSWERED)).any():
            of_target = rows.select(col("count").sum().over("kind", *TARGET, "slot") // 100)
            weights = np.where(is_summed, of_target.to_series().to_numpy(), weights)
        # By weight and then by time, in one number, so that nothing has to be sorted.
        ranks = (weights.clip(max=1 << 22) << 40) + rows["slot"].to_numpy()
        excess = len(rows) - self._most_rows * 3 // 4
        is_kept = np.ones(len(rows), bool)
        is_kept[np.argpartition(ranks, excess - 1)[:excess]] = False
        lost = int((weights[~is_kept] >= FEWEST).sum())
        self._lost["counts of busy clients were forgotten because ddos's table was full"] += lost
        return filtered(rows, is_kept)
