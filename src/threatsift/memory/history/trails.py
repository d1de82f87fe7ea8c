"""Reading little of a large history: `seen` tells on which days a value occurs, and mostly with which hosts."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import polars as pl

from threatsift._util.times import DAY_US
from threatsift.memory.history.catalog import Catalog, Part
from threatsift.memory.history.layout import PEER
from threatsift.memory.history.parts import match_shelves, scan_parts
from threatsift.memory.history.summaries import MOST_HOSTS

col = pl.col


class Trail(NamedTuple):
    """The days, names and hosts of all rows that have some values. None stands for any."""

    days: set[int] | None = None
    names: pl.Series | None = None
    host_lows: pl.Series | None = None

    @classmethod
    def follow(cls, seen: pl.DataFrame) -> Self:
        """Make the trail of the values in these rows of `seen`."""
        seen = seen.with_columns(day=col("first_us") // DAY_US)
        is_common = (pl.len() >= MOST_HOSTS) | (col("host_low") == 0).any()
        has_all_hosts = not seen.group_by("kind", "name", *PEER, "day").agg(is_common=is_common)["is_common"].any()
        names = seen["name"].unique() if set(seen["kind"].unique()) == {"name"} else None
        return cls(set(seen["day"].unique()), names, seen["host_low"].unique() if has_all_hosts else None)

    def scan(self, catalog: Catalog, table: str, *conditions: pl.Expr) -> pl.LazyFrame:
        """Return a table's rows on this trail that meet the conditions."""
        parts = [part for part in catalog.find_parts(table) if self.days is None or part.day in self.days]
        own = [] if self.names is None else [match_shelves(self.names)]
        if self.host_lows is not None:
            own.append(col("host_low").is_in(self.host_lows.implode()))
        return scan_parts(catalog, table, parts, *own, *conditions)


def group_days(parts: Sequence[Part], most_rows: int) -> Iterator[set[int]]:
    """Yield the parts' days in groups of about this many rows. Without parts, yield one empty group."""
    days: set[int] = set()
    rows = 0
    for part in sorted(parts, key=lambda part: part.day):
        if rows >= most_rows and part.day not in days:
            yield days
            days, rows = set(), 0
        days.add(part.day)
        rows += part.rows
    yield days
