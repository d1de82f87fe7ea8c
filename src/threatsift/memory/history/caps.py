"""Bounding the rows of one hour, so that a flood from spoofed addresses cannot fill the disk."""

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift._util.times import HOUR_US
from threatsift.memory.history.layout import HOST, Layout
from threatsift.tables.factorize import Numbering, hash_rows

col = pl.col
# The most rows of one table and hour that agree in some columns. The second cap is for a flood whose victim is not
# known to be ours, which makes each spoofed address a host.
CAPS = {(*HOST, "host_is_local", "is_inbound"): 50_000, ("host_is_local",): 2_000_000}
# An overflow of more records than this is counted from a sample, since each record's id takes room too.
MOST_COUNTED = 5_000


def apply_caps(layout: Layout, records: pl.DataFrame, stored: pl.LazyFrame) -> tuple[pl.DataFrame, int]:
    """Turn the records beyond the caps into overflow, and return all records and the number of those.

    `stored` are the rows that the same hours already hold. Their records always fit, and of the others those with
    the most frequent keys do.
    """
    left_out, counted = 0, ["first_us", *next(iter(CAPS))]
    of_stored = stored.select(counted).collect()
    for group, cap in CAPS.items():
        if records.height + of_stored.height <= cap:
            continue
        groups = Numbering(_hash_groups(pl.concat([of_stored, records[counted]]), group)).numbers
        if np.bincount(groups).max() > cap:
            is_beyond = _find_beyond(layout, records, stored.select(*layout.keys, "first_us").collect(), groups, cap)
            if is_beyond.any():
                left_out += int(is_beyond.sum())
                records = pl.concat([records.filter(~is_beyond), _fold(layout, records.filter(is_beyond), group)])
    return records, left_out


def _find_beyond(layout: Layout, records: pl.DataFrame, stored: pl.DataFrame, groups: Array, cap: int) -> Array:
    """Tell which records find no room. `groups` numbers the stored rows and then the records."""
    rows = pl.concat([stored, records[stored.columns]])
    crowded = np.flatnonzero((np.bincount(groups) > cap).take(groups) & ~rows["is_overflow"].to_numpy())
    keys = Numbering(layout.hash_keys(rows[crowded]))
    firsts = crowded[keys.firsts]
    ranked = pl.DataFrame(
        {"group": groups[firsts], "is_new": firsts >= stored.height, "count": np.bincount(keys.numbers)}
    )
    place = pl.when("is_new").then(-col("count")).otherwise(-rows.height).rank("ordinal").over("group")
    is_beyond = np.zeros(rows.height, bool)
    is_beyond[crowded] = ranked.select(col("is_new") & (place > cap)).to_series().to_numpy()[keys.numbers]
    return is_beyond[stored.height :]


def _fold(layout: Layout, records: pl.DataFrame, group: tuple[str, ...]) -> pl.DataFrame:
    """Blank the keys outside the group. Of many records, keep a sample by their ids, which a second scan repeats."""
    groups = Numbering(_hash_groups(records, group)).numbers
    rates = 1 << np.ceil(np.log2(np.bincount(groups) / MOST_COUNTED)).clip(0).astype(np.int64)
    sample = records.with_columns(rate=rates.take(groups)).filter(col("id") % col("rate") == 0)
    blanks = {
        name: pl.lit(None if dtype == pl.String else 0).cast(dtype)
        for name, dtype in layout.keys.items()
        if name not in group
    }
    sums = [name for name in records.columns if name.startswith("packets") or name in layout.sums]
    return sample.with_columns(col(sums) * col("rate"), **blanks | {"is_overflow": pl.lit(True)}).drop("rate")


def _hash_groups(rows: pl.DataFrame, group: tuple[str, ...]) -> Array:
    return hash_rows([rows["first_us"].to_numpy() // HOUR_US, *(rows[name].to_numpy() for name in group)])
