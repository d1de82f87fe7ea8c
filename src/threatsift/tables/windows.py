"""Cutting a long input into days and weeks, and reading the rows of one such window."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime, tzinfo

import polars as pl

from threatsift._util.times import HOUR_US
from threatsift.tables.table_set import SHARES, TableSet

# Judging copies its rows several times over, so a large window is judged in parts of about this many.
ROWS_AT_ONCE = 200_000
# A day that does not begin on the hour touches 25 of them.
_HOURS_OF_ONE_DAY = 25
# The start and the end of a window, in microseconds. None stands for all time.
Span = tuple[int, int] | None
_NO_ROWS = pl.DataFrame()


def plan_spans(hours: Collection[int], zone: tzinfo, longest_hours: int | None) -> list[Span]:
    """List the windows of an input that has rows in these hours, the longest first.

    An input of more than a day is judged in stretches of `longest_hours`, or as a whole, and then day by day, so that
    the other days cannot hide what one of them shows. Logs are cut into days at midnight or at some other hour, so the
    days are taken both from the calendar and from the first record.
    """
    if not hours or max(hours) - min(hours) < _HOURS_OF_ONE_DAY:
        return [None]
    first = min(hours)
    groups: dict[tuple[str, object], list[int]] = defaultdict(list)
    for hour in sorted(hours):
        groups["stretch", (hour - first) // longest_hours if longest_hours else 0].append(hour)
        groups["24 hours", (hour - first) // 24].append(hour)
        groups["date", _find_date(hour, zone)].append(hour)
    spans = {(group[0] * HOUR_US, (group[-1] + 1) * HOUR_US) for group in groups.values()}
    whole = (first * HOUR_US, (max(hours) + 1) * HOUR_US)
    return [None if span == whole else span for span in sorted(spans, key=lambda span: (span[0] - span[1], span))]


def _find_date(hour: int, zone: tzinfo) -> object:
    try:
        return datetime.fromtimestamp(hour * 3600, zone).date()
    except (OverflowError, ValueError, OSError):  # a hostile time beyond the calendar
        return hour // 24


class Window:
    """The rows of some tables within one span of time. A table without rows is an empty frame without columns."""

    def __init__(self, sets: Sequence[TableSet], span_us: Span = None, shares: Collection[int] | None = None) -> None:
        self._sets, self.span_us, self._shares = sets, span_us, shares
        self._owners = {name: tables for tables in sets for name in tables.tables}
        self._read: dict[str, pl.DataFrame] = {}
        # The window of which this is a part, and which reads the common tables once for all its parts.
        self._whole: Window | None = None

    def __getitem__(self, name: str) -> pl.DataFrame:
        """Return a table's rows, with one row for each key if it is a table of totals."""
        if self._whole and not self._is_by_host(name):
            return self._whole[name]
        if name not in self._read:
            rows = self.read_hours(name)
            self._read[name] = self._owners[name].tables[name].combine(rows, by_hour=False) if rows.height else rows
        return self._read[name]

    def read_hours(self, name: str) -> pl.DataFrame:
        """Return a table's rows as they are kept, where a key of a table of totals may have several."""
        frames = list(self._owners[name].read(name, self.span_us, self._shares))
        return pl.concat(frames, how="diagonal_relaxed") if frames else _NO_ROWS

    def count_parts(self) -> int:
        """Count the parts that `split_by_host` makes."""
        rows = sum(self._owners[name].count_rows(name, self.span_us) for name in self._owners if self._is_by_host(name))
        return min(rows // ROWS_AT_ONCE + 1, SHARES)

    def split_by_host(self) -> Iterator["Window"]:
        """Yield parts of a size that is cheap to judge. Each has all the rows of some hosts, and the common tables."""
        count = self.count_parts()
        if count == 1:
            yield self
            return
        for number in range(count):
            part = Window(self._sets, self.span_us, range(number, SHARES, count))
            part._whole = self
            yield part

    def _is_by_host(self, name: str) -> bool:
        return self._owners[name].tables[name].host is not None
