"""Tables of bounded size whose content does not depend on the order in which rows arrive, so they can be merged."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from threatsift.tables.factorize import hashed
from threatsift.tables.grouping import Combination, combined


class BoundedTable(ABC):
    """Past `most_rows` it lets rows go, and counts them in `dropped` under `what`."""

    _time: str

    def __init__(self, keys: Sequence[str], most_rows: int, dropped: Counter[str], what: str) -> None:
        self._keys, self._most_rows, self._dropped, self._what = list(keys), most_rows, dropped, what
        self._frames: list[pl.DataFrame] = []
        self._unsettled = 0

    def __bool__(self) -> bool:
        return bool(self._frames)

    def add(self, rows: pl.DataFrame) -> None:
        """New rows, or another table's `settled()`."""
        if rows.height:
            self._frames.append(rows)
            self._unsettled += rows.height
        if self._unsettled > self._most_rows // 2:
            self.settled()

    def settled(self) -> pl.DataFrame:
        if self._unsettled:
            rows = self._combined(pl.concat(self._frames))
            self._frames = []  # before the next copy is made
            kept = self._most_useful(rows) if rows.height > self._most_rows else rows
            self._dropped[self._what] += rows.height - kept.height
            self._frames, self._unsettled = [kept], 0
        return self._frames[0] if self._frames else pl.DataFrame()

    def forget(self, before_us: int, unless: pl.Expr | bool = False) -> None:
        if self:
            rows = self.settled().filter((pl.col(self._time) >= before_us) | unless)
            self._frames = [rows] if rows.height else []

    def _combined(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows

    @abstractmethod
    def _most_useful(self, rows: pl.DataFrame) -> pl.DataFrame: ...


class LatestRows(BoundedTable):
    """Rows with a `time_us`. When it is full, it keeps the same number of the latest for every key."""

    _time = "time_us"

    def _most_useful(self, rows: pl.DataFrame) -> pl.DataFrame:
        age = pl.col("time_us").rank("ordinal", descending=True).over(self._keys)
        return rows.bottom_k(self._most_rows, by=[age, -pl.col("time_us")]).rechunk()


class Summary(BoundedTable):
    """A row for each key, with its `count`, `first_us` and `last_us`, and other columns combined as given."""

    _time = "last_us"

    def __init__(
        self, keys: Sequence[str], columns: Mapping[str, Combination], most_rows: int, dropped: Counter[str], what: str
    ) -> None:
        super().__init__(keys, most_rows, dropped, what)
        self._columns: dict[str, Combination] = {"count": "sum", "first_us": "min", "last_us": "max", **columns}

    def count(self, events: pl.DataFrame) -> None:
        """Add events, which have a `time_us` and the other columns."""
        counted = {
            "count": np.ones(events.height, np.int64),
            "first_us": events["time_us"],
            "last_us": events["time_us"],
        }
        self.add(self._combined(pl.DataFrame(events.to_dict() | counted)))

    def _combined(self, rows: pl.DataFrame) -> pl.DataFrame:
        columns = rows[[*self._keys, *self._columns]]
        if all(
            (column.dtype.is_integer() or column.dtype == pl.Boolean) and not column.has_nulls() for column in columns
        ):
            keys = hashed([rows[name].to_numpy() for name in self._keys])
            return combined(rows, keys, {**dict.fromkeys(self._keys, "first"), **self._columns})
        return rows.group_by(self._keys).agg(getattr(pl.col(name), how)() for name, how in self._columns.items())

    def _most_useful(self, rows: pl.DataFrame) -> pl.DataFrame:
        return busy_or_new(rows, self._most_rows, self._most_rows)


def busy_or_new(rows: pl.DataFrame, room: int, most: int) -> pl.DataFrame:
    """The `most` best to keep, in that order. Half of the room is for the newest, which could otherwise never grow."""
    last_us = rows["last_us"].to_numpy()
    # One number sorts many times as fast as three columns: whether it is new, its count, and its time.
    ranks = (rows["count"].to_numpy().clip(max=4).astype(np.int64) << 58) + last_us
    newest = min(room // 2, len(rows))
    ranks[np.argpartition(-last_us, newest - 1)[:newest]] += 1 << 62
    return rows[np.argsort(-ranks)[:most]]
