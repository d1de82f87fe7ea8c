"""The two kinds of table that a detector can declare: plain rows, and totals by key and hour."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from threatsift._util.times import DAY_US, HOUR_US, MINUTE_US, WEEK_US
from threatsift.tables.factorize import Combination, Numbering, hash_rows
from threatsift.tables.grouping import combine_rows, keep_latest, order_by_time

col = pl.col
# Rows of one group beyond its latest this many add little, so a full table lets them go first.
_ENOUGH_ROWS = 2048
_MOST_VISITS = 24


@dataclass(frozen=True, kw_only=True, eq=False)
class Table(ABC):
    """What a detector keeps of one kind of evidence. A declaration holds no rows."""

    # What the rows are, in the words of a message: "c2's connections".
    what: str
    # The columns of the rows that are evidence of one thing, such as a host and a server.
    group: Sequence[str]
    # The most rows that a watch holds, and how long it holds them. A scan keeps every row.
    cap: int = 200_000
    lasts_us: int = DAY_US
    # By how many hours a full table keeps a row longer than its age and its group's visits would.
    worth: pl.Expr | float = 0
    # Whether a row could make an alert. Only the loss of such a row is reported.
    matters: pl.Expr | bool = True
    # Whether a scan keeps all of its rows. If not, it holds to the cap as a watch does.
    spills: bool = True
    # The column with the low half of the host's address, if a large window may be judged some hosts at a time.
    host: str | None = None
    # Whether its rows describe something for good, and so belong to every window.
    is_timeless: bool = False

    @property
    @abstractmethod
    def first_us(self) -> pl.Expr:
        """Return when each row began, which decides its window."""

    @property
    @abstractmethod
    def last_us(self) -> pl.Expr:
        """Return when each row ended, which decides its age."""

    @property
    def earlier_visits(self) -> pl.Expr:
        """Return how many visits each row may stand for besides its last."""
        return pl.lit(0)

    def convert(self, records: pl.DataFrame) -> pl.DataFrame:
        """Turn new records into rows of this table."""
        return records

    def combine(self, rows: pl.DataFrame, by_hour: bool) -> pl.DataFrame:
        """Combine the rows that share a key, either within each hour or over all time."""
        return rows

    def rank(self, rows: pl.DataFrame) -> pl.Series:
        """Give each row the time from which it may be let go, so that those with the least evidence go first.

        Each minute in which a group came back buys it another hour. A new group can therefore wait for its second
        visit, and a beacon outlasts any number of pairs that met once.
        """
        key = pl.struct(self.group).hash()
        grouped = rows.select(key=key, last_us=self.last_us, worth=self.worth, earlier=self.earlier_visits)
        keys, last_us, worth, earlier = (column.to_numpy() for column in grouped)
        groups = Numbering(keys)
        visits = groups.count_distinct(last_us // MINUTE_US) + groups.sum_values(earlier)
        visits, latest_us = np.minimum(visits, _MOST_VISITS).take(groups.numbers), groups.spread(last_us, "max")
        # Within a group, the older rows go a little sooner.
        until_us = latest_us + (visits + worth) * HOUR_US - (latest_us - last_us) // 1000
        crowded = np.flatnonzero((np.bincount(groups.numbers) > _ENOUGH_ROWS).take(groups.numbers))
        needed, _ = keep_latest(groups.numbers[crowded], order_by_time(last_us[crowded]), _ENOUGH_ROWS)
        surplus = np.delete(crowded, needed)
        until_us[surplus] = last_us[surplus] - WEEK_US
        return pl.Series(until_us)


@dataclass(frozen=True, kw_only=True, eq=False)
class Rows(Table):
    """Records that are kept one by one, because their own times are the evidence."""

    time: str = "time_us"
    # The column of a record's length in seconds, if it has one.
    seconds: str | None = None

    @property
    def first_us(self) -> pl.Expr:
        return col(self.time)

    @property
    def last_us(self) -> pl.Expr:
        if self.seconds is None:
            return self.first_us
        return self.first_us + (col(self.seconds).cast(pl.Float64) * 1e6).cast(pl.Int64)


@dataclass(frozen=True, kw_only=True, eq=False)
class Totals(Table):
    """A row for each key and hour, with `count`, `first_us`, `last_us`, `source` and the declared `columns`.

    It takes records that have the keys, those columns, a `time_us` and a `source`.
    """

    keys: Sequence[str]
    columns: Mapping[str, Combination] = field(default_factory=dict)
    group: Sequence[str] = ()
    worth: pl.Expr | float = field(default_factory=lambda: col("count").log(2))

    def __post_init__(self) -> None:
        object.__setattr__(self, "group", self.group or self.keys)

    @property
    def first_us(self) -> pl.Expr:
        return col("first_us")

    @property
    def last_us(self) -> pl.Expr:
        return col("last_us")

    @property
    def earlier_visits(self) -> pl.Expr:
        return pl.min_horizontal(col("count") - 1, (col("last_us") - col("first_us")) // MINUTE_US)

    def convert(self, records: pl.DataFrame) -> pl.DataFrame:
        times_us = records["time_us"]
        counted = {"count": np.ones(records.height, np.int64), "first_us": times_us, "last_us": times_us}
        return self.combine(pl.DataFrame(records.to_dict() | counted), by_hour=True)

    def combine(self, rows: pl.DataFrame, by_hour: bool) -> pl.DataFrame:
        totals: dict[str, Combination] = {"count": "sum", "first_us": "min", "last_us": "max", "source": "min"}
        totals |= self.columns
        if all(map(_suits_kernel, rows[[*self.keys, *totals]])):
            keys = [rows[name].to_numpy() for name in self.keys]
            hours = [rows["last_us"].to_numpy() // HOUR_US] if by_hour else []
            return combine_rows(rows, hash_rows([*keys, *hours]), {**dict.fromkeys(self.keys, "first"), **totals})
        groups = rows.group_by(*self.keys, hour=col("last_us") // HOUR_US) if by_hour else rows.group_by(self.keys)
        return groups.agg(getattr(col(name), how)() for name, how in totals.items()).select(*self.keys, *totals)


def _suits_kernel(column: pl.Series) -> bool:
    return (column.dtype.is_integer() or column.dtype == pl.Boolean) and not column.has_nulls()
