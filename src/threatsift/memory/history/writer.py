"""Adding records to a history, so that each counts once and a crash leaves the folder whole."""

import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from threatsift._util.threads import Background
from threatsift._util.times import DAY_US, HOUR_US
from threatsift.errors import StateError
from threatsift.memory.history.caps import apply_caps
from threatsift.memory.history.catalog import (
    Catalog,
    Heard,
    Part,
    change_history,
    explain_write_errors,
    find_today,
    tidy_history,
)
from threatsift.memory.history.layout import LAYOUTS, to_numbers
from threatsift.memory.history.parts import explain_damage, read_ids, scan_parts, write_part
from threatsift.memory.history.record_ids import are_among, make_ids
from threatsift.memory.history.summaries import combine_seen, summarise_loads, summarise_seen
from threatsift.tables.factorize import Numbering
from threatsift.tables.grouping import filter_rows

col = pl.col
# Records are stored once this many wait. If the disk takes none, those beyond twice as many are given up.
RECORDS_AT_ONCE = 750_000
# A day's parts of one table are merged when there are more than this many, unless that would make one too large.
_MOST_PARTS, _MOST_MERGED_ROWS = 4, 2_000_000
_FORGOTTEN = "of the records were not remembered, because"
_NOUNS = {"contacts": "connections", "tls": "handshakes"}
_MOST_INPUTS, _MOST_DAYS_AHEAD = 1000, 366


class HistoryWriter:
    """Collects records, from any number of timelines, and stores them. Several processes may each have one."""

    def __init__(self, folder: Path, formats: Mapping[str, str]) -> None:
        """`formats` gives each source's format, by the time that its records are stored."""
        self._folder, self._formats = folder, formats
        self._waiting: dict[str, list[pl.DataFrame]] = defaultdict(list)
        self._has_failed = False
        # Many records are stored on a thread, while the scan goes on.
        self._background = Background()
        self._storing: dict[str, list[pl.DataFrame]] = {}
        self._outcome: Counter[str] | StateError = Counter()
        # The records that were not stored in full, by reason.
        self.left_out = Counter[str]()

    def add(self, table: str, records: pl.DataFrame, sources: Sequence[str]) -> None:
        """Take in records from `extract_records`. A failure to store them is left for `commit` to raise."""
        if records.is_empty():
            return
        if self._has_failed and self._count_waiting() >= 2 * RECORDS_AT_ONCE:
            self.left_out[f"{_FORGOTTEN} the history could not be saved"] += records.height
        else:
            names = pl.Series([name.encode(errors="backslashreplace").decode() for name in sources] or [""])
            records = records.drop("client_port", strict=False)
            self._waiting[table].append(records.with_columns(source=names.gather(records["source"])))
            self.commit_if_large(RECORDS_AT_ONCE)

    def commit_if_large(self, records: int = RECORDS_AT_ONCE // 10) -> None:
        """Begin to store what waits if it is this many records, and return without waiting for that."""
        if self._count_waiting() >= records:
            self._wait()
            if not self._has_failed:
                self._start()

    def commit(self) -> None:
        """Store all that waits. After a `StateError` nothing of it is stored, and it still waits."""
        self._wait()
        if self._waiting:
            self._start()
            error = self._wait()
            if error:
                raise error

    def _count_waiting(self) -> int:
        return sum(len(records) for frames in self._waiting.values() for records in frames)

    def _start(self) -> None:
        self._storing, self._waiting = self._waiting, defaultdict(list)
        self._background.start(self._store)

    def _wait(self) -> StateError | None:
        """Wait for the thread. If it failed, let its records wait again, and return its error."""
        if not self._storing:
            return None
        self._background.wait()
        stored, self._storing = self._storing, {}
        self._has_failed = isinstance(self._outcome, StateError)
        if isinstance(self._outcome, Counter):
            self.left_out.update(self._outcome)
            return None
        for table, frames in stored.items():
            self._waiting[table][:0] = frames
        return self._outcome

    def _store(self) -> None:
        for frames in self._storing.values():
            frames[:] = [pl.concat(frames, rechunk=True)]
        try:
            with explain_write_errors(self._folder), change_history(self._folder) as catalog, explain_damage(catalog):
                change = _Change(catalog, self._formats)
                change.add_records({table: records for table, [records] in self._storing.items()})
                change.catalog.drop_expired().save()
            self._outcome = change.left_out
        except StateError as error:
            self._outcome = error
            # The files that it wrote take room that may be needed.
            with suppress(StateError):
                tidy_history(self._folder)


class _Change:
    """The parts that one commit writes, and the catalog that will list them."""

    def __init__(self, catalog: Catalog, formats: Mapping[str, str]) -> None:
        self.catalog, self._formats = catalog, formats
        self.left_out = Counter[str]()

    def add_records(self, tables: Mapping[str, pl.DataFrame]) -> None:
        days = _split_by_day(tables)
        counts = {day: sum(map(len, of_day.values())) for day, of_day in days.items()}
        oldest = self.catalog.find_oldest_kept_day(counts)
        for day, of_day in sorted(days.items()):
            if not 0 < day <= find_today() + _MOST_DAYS_AHEAD:
                self.left_out[f"{_FORGOTTEN} their times cannot be right"] += counts[day]
            elif day < oldest:
                reason = f"they are over {self.catalog.keep_days:,} days older than the latest; see --keep-days"
                self.left_out[f"{_FORGOTTEN} {reason}"] += counts[day]
            else:
                self._add_day(day, of_day)

    def _add_day(self, day: int, tables: Mapping[str, pl.DataFrame]) -> None:
        added = {}
        for table, records in tables.items():
            rows = self._add_new_records(table, day, records)
            if rows.height:
                added[table] = rows
                self._merge_small_parts(table, day)
        added.pop("machines", None)
        if added:
            self._update_summary("seen", day, summarise_seen(added))
        if "contacts" in added:
            self._update_summary("loads", day, summarise_loads(added["contacts"]))

    def _add_new_records(self, table: str, day: int, records: pl.DataFrame) -> pl.DataFrame:
        """Write a part with the records that the history does not hold yet, and return its rows."""
        layout, times_us = LAYOUTS[table], records["time_us"].to_numpy()
        sources = Numbering(to_numbers(records["source"]))
        self._note_inputs(records, sources)
        ids, is_first = make_ids(times_us, records["hash"].to_numpy(), sources.numbers)
        records = _complete(records, table).with_columns(id=ids)
        records = records if is_first.all() else filter_rows(records, is_first)
        hours = range(times_us.min() // HOUR_US, times_us.max() // HOUR_US + 1)
        span_us = hours.start * HOUR_US, hours.stop * HOUR_US
        parts = self.catalog.find_parts(table, *span_us)
        stored = scan_parts(self.catalog, table, parts).filter(col("first_us").is_between(*span_us, closed="left"))
        records, beyond = apply_caps(layout, records, stored)
        if beyond:
            self.left_out[
                f"of the {_NOUNS.get(table, table)} were kept only as a count, because their hour held too many"
            ] += beyond
        is_known = are_among(records["id"].to_numpy(), read_ids(self.catalog, parts, [hour % 24 for hour in hours]))
        records = filter_rows(records, ~is_known) if is_known.any() else records
        if records.is_empty():
            return records
        rows = layout.combine(records.drop("id"))
        part = write_part(self.catalog.folder, table, day, rows, records["id"].to_numpy())
        self.catalog = self.catalog.replace_parts((), [part])
        return rows

    def _merge_small_parts(self, table: str, day: int) -> None:
        """Merge the two smallest parts, and each further one that is at most twice as large as those before it."""
        parts = sorted(self._find_parts(table, day), key=lambda part: part.rows)
        if len(parts) <= _MOST_PARTS:
            return
        merged: list[Part] = []
        for part in parts:
            rows = sum(each.rows for each in merged)
            if rows + part.rows > _MOST_MERGED_ROWS or (len(merged) >= 2 and part.rows > 2 * rows):
                break
            merged.append(part)
        if len(merged) >= 2:
            combined = LAYOUTS[table].combine(scan_parts(self.catalog, table, merged).collect())
            new = write_part(self.catalog.folder, table, day, combined, read_ids(self.catalog, merged))
            self.catalog = self.catalog.replace_parts(merged, [new])

    def _update_summary(self, table: str, day: int, rows: pl.DataFrame) -> None:
        if rows.height:
            parts = self._find_parts(table, day)
            rows = pl.concat([scan_parts(self.catalog, table, parts).collect(), rows.select(*LAYOUTS[table].schema)])
            rows = combine_seen(rows) if table == "seen" else LAYOUTS[table].combine(rows)
            self.catalog = self.catalog.replace_parts(parts, [write_part(self.catalog.folder, table, day, rows)])

    def _note_inputs(self, records: pl.DataFrame, sources: Numbering) -> None:
        inputs, now_us = dict(self.catalog.inputs), time.time_ns() // 1000
        latest_us = sources.reduce(np.maximum, records["time_us"].to_numpy()).tolist()
        for source, last_us in zip(records["source"].gather(sources.firsts), latest_us, strict=True):
            earlier = inputs.pop(source, Heard(0, 0))
            inputs[source] = Heard(max(last_us, earlier.last_us), now_us, self._formats.get(source))
        self.catalog = replace(self.catalog, inputs=dict(list(inputs.items())[-_MOST_INPUTS:]))

    def _find_parts(self, table: str, day: int) -> list[Part]:
        return self.catalog.find_parts(table, day * DAY_US, (day + 1) * DAY_US)


def _split_by_day(tables: Mapping[str, pl.DataFrame]) -> dict[int, dict[str, pl.DataFrame]]:
    days: dict[int, dict[str, pl.DataFrame]] = defaultdict(dict)
    for table, records in tables.items():
        numbers = records["time_us"].to_numpy() // DAY_US
        if numbers.min() == numbers.max():
            days[int(numbers[0])][table] = records
            continue
        for (day,), of_day in records.with_columns(day=numbers).partition_by("day", as_dict=True).items():
            days[day][table] = of_day.drop("day")
    return days


def _complete(records: pl.DataFrame, table: str) -> pl.DataFrame:
    """Give records the columns of a row that holds one record, and each name its one spelling."""
    names = Numbering(to_numbers(records["name"]))
    name = col("name").str.to_lowercase().str.strip_suffix(".").replace("", None)
    spelled = records["name"].gather(names.firsts).to_frame().select(name).to_series()
    records = records.with_columns(
        name=spelled.gather(names.numbers),
        count=col("count") if "count" in records else np.ones(records.height, np.int64),
        first_us="time_us",
        last_us="time_us",
        is_overflow=np.zeros(records.height, bool),
    )
    return records.drop("time_us", "hash").with_columns(col(LAYOUTS[table].sums).cast(pl.Int64))
