"""Holding the rows of declared tables: a scan keeps them all, and a watch keeps the strongest of the last day."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property

import numpy as np
import polars as pl

from threatsift._util.arrays import HASH_MULTIPLIER, Array
from threatsift._util.times import DAY_US, HOUR_US
from threatsift.tables.grouping import filter_rows
from threatsift.tables.spill import Piece, SpillFile
from threatsift.tables.table import Table

# A scan moves a table's rows to disk when it holds this many.
ROWS_IN_MEMORY = 250_000
# Hosts are dealt into this many shares, so that a large window can be read a few shares at a time.
SHARES = 64
_MOST_WAITING_FRAMES = 500


class TableSet:
    """The rows of several tables, by name. `dropped` counts the rows that were let go and could have made an alert."""

    def __init__(self, tables: Mapping[str, Table], is_live: bool = False, dropped: Counter[str] | None = None) -> None:
        self.tables, self._is_live = tables, is_live
        self.dropped = Counter[str]() if dropped is None else dropped
        # The hours since 1970 in which a scan's rows began, or in which a watch's rows of the last day ended.
        self.hours: set[int] = set()
        self._frames: dict[str, list[pl.DataFrame]] = {name: [] for name in tables}
        self._new_rows = Counter[str]()
        self._pieces: dict[str, dict[int, list[Piece]]] = {name: defaultdict(list) for name in tables}

    def add(self, name: str, records: pl.DataFrame) -> None:
        """Add new records to a table."""
        if records.height:
            self._append(name, self.tables[name].convert(records))

    def snapshot(self) -> dict[str, pl.DataFrame]:
        """Return all the rows, as `merge` takes them."""
        frames = {name: list(self.read(name)) for name in self.tables}
        return {name: pl.concat(rows, how="diagonal_relaxed") for name, rows in frames.items() if rows}

    def merge(self, snapshot: Mapping[str, pl.DataFrame]) -> None:
        """Add the rows of a snapshot."""
        for name, rows in snapshot.items():
            if rows.height:
                self._append(name, rows)

    def forget(self, now_us: int) -> None:
        """Drop the rows that are older than their table keeps them."""
        self.hours = {hour for hour in self.hours if hour * HOUR_US > now_us - DAY_US}
        for name, table in self.tables.items():
            self.keep(name, table.last_us >= now_us - table.lasts_us)

    def keep(self, name: str, is_needed: pl.Expr) -> None:
        """Drop the rows of a watch's table that are no longer needed."""
        if self._frames[name]:
            rows = self._compact(name).filter(is_needed)
            self._frames[name] = [rows] if rows.height else []

    def count_rows(self, name: str, span_us: tuple[int, int] | None = None) -> int:
        """Count the rows that would have to be read for this span, without reading them."""
        spilled = sum(piece.rows for pieces in self._pieces[name].values() for piece in pieces if piece.meets(span_us))
        return spilled + sum(map(len, self._frames[name]))

    def read(
        self, name: str, span_us: tuple[int, int] | None = None, shares: Collection[int] | None = None
    ) -> Iterator[pl.DataFrame]:
        """Yield, in pieces, a table's rows that began within a span and belong to some shares of the hosts."""
        table = self.tables[name]
        span_us = None if table.is_timeless else span_us
        shares = shares if table.host else None
        for rows in self._read_shares(name, span_us, shares):
            within = _cut_to_span(rows, table, span_us) if span_us else rows
            if within.height:
                yield within

    def _read_shares(
        self, name: str, span_us: tuple[int, int] | None, shares: Collection[int] | None
    ) -> Iterator[pl.DataFrame]:
        for share, pieces in self._pieces[name].items():
            if shares is None or share in shares:
                yield from (self._spill_file.read(piece) for piece in pieces if piece.meets(span_us))
        if self._frames[name]:
            rows = self._compact(name)
            yield rows if shares is None else filter_rows(rows, np.isin(_deal(rows, self.tables[name]), list(shares)))

    def _append(self, name: str, rows: pl.DataFrame) -> None:
        table, frames = self.tables[name], self._frames[name]
        if not table.is_timeless:
            times_us = rows.select(table.last_us).to_series().to_numpy() if self._is_live else _list_starts(rows, table)
            self.hours.update(_list_hours(times_us))
        frames.append(rows)
        self._new_rows[name] += rows.height
        room = ROWS_IN_MEMORY if table.spills and not self._is_live else table.cap
        if self._new_rows[name] > room // 4 or len(frames) > _MOST_WAITING_FRAMES:
            self._make_room(name, room)

    def _make_room(self, name: str, room: int) -> None:
        self._new_rows[name] = 0
        if self._compact(name).height <= room:
            return
        if self._is_live or not self.tables[name].spills:
            self._evict(name, room, "because their table was full")
            return
        try:
            self._spill(name)
        except OSError as error:
            self._evict(name, room, f"because the folder for temporary files took no more ({error.strerror})")

    def _compact(self, name: str) -> pl.DataFrame:
        """Combine a table's rows in memory into one frame, and return it."""
        frames = self._frames[name]
        if len(frames) > 1:
            frames[:] = [self.tables[name].combine(pl.concat(frames, how="diagonal_relaxed"), by_hour=True)]
        return frames[0]

    def _evict(self, name: str, room: int, why: str) -> None:
        table, rows = self.tables[name], self._compact(name)
        is_kept = np.zeros(rows.height, bool)
        is_kept[np.argpartition(-table.rank(rows).to_numpy(), room)[:room]] = True
        if lost := rows.filter(~is_kept, table.matters).height:
            self.dropped[f"of {table.what} were let go {why}"] += lost
        self._frames[name] = [rows.filter(is_kept).rechunk()]

    def _spill(self, name: str) -> None:
        table, rows = self.tables[name], self._compact(name)
        times_us = _list_starts(rows, table)
        span_us = int(times_us.min()), int(times_us.max())
        # Nothing is noted until all is written, so a full disk leaves the table as it was.
        pieces = self._spill_file.write(rows, _deal(rows, table), span_us)
        for share, piece in pieces.items():
            self._pieces[name][share].append(piece)
        self._frames[name] = []

    @cached_property
    def _spill_file(self) -> SpillFile:
        return SpillFile()


def _deal(rows: pl.DataFrame, table: Table) -> Array:
    """Return the share of each row's host, which is the same in every table."""
    if table.host is None:
        return np.zeros(rows.height, np.uint8)
    mixed = rows[table.host].fill_null(0).to_numpy() * HASH_MULTIPLIER
    return np.asarray((mixed >> np.uint64(32)) % np.uint64(SHARES), np.uint8)


def _cut_to_span(rows: pl.DataFrame, table: Table, span_us: tuple[int, int]) -> pl.DataFrame:
    """Keep the rows that began within a span. They mostly lie together, so only their stretch is filtered."""
    starts_us = _list_starts(rows, table)
    is_within = (starts_us >= span_us[0]) & (starts_us < span_us[1])
    places = np.flatnonzero(is_within)
    if not len(places):
        return rows.clear()
    first, end = int(places[0]), int(places[-1]) + 1
    return rows[first:end] if len(places) == end - first else filter_rows(rows[first:end], is_within[first:end])


def _list_starts(rows: pl.DataFrame, table: Table) -> Array:
    return rows[table.first_us.meta.output_name()].to_numpy()


def _list_hours(times_us: Array) -> list[int]:
    hours = times_us // HOUR_US
    # Logs are nearly in order, so most rows have the hour of the row before them.
    changes: list[int] = np.unique(hours[np.append(True, hours[1:] != hours[:-1])]).tolist()
    return changes
