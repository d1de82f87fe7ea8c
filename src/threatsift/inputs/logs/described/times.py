"""The times of a described log: counted from 1970, spelled out, or as syslog writes them, without a year."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime

import polars as pl

from threatsift._util.phrases import join_words
from threatsift._util.times import DAY_US
from threatsift.inputs.logs.described.description import Time
from threatsift.inputs.tables.clocks import LocalClock
from threatsift.inputs.tables.times import TimeReader, drop_impossible_times, parse_times
from threatsift.records.settings import DateOrder, Settings
from threatsift.tables.records import make_nulls

# Those of RFC 3339, Apache, HAProxy, BIND, Cisco and OpenWrt. Any other spelling is read too, but more slowly.
_SPELLINGS = (
    "%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%d %H:%M:%S%.f", "%Y/%m/%d %H:%M:%S", "%d/%b/%Y:%H:%M:%S%.f %z",
    "%d/%b/%Y:%H:%M:%S%.f", "%d-%b-%Y %H:%M:%S%.f", "%b %d %Y %H:%M:%S%.f", "%b %d %H:%M:%S%.f %Y",
)  # fmt: skip
_WITHOUT_YEAR = r"^[A-Za-z]{3} +[0-9]+ [0-9:.]+$"
# A device's clock, in its own zone, may be this far ahead of the file's date.
_MOST_AHEAD_US = 2 * DAY_US


class LogClock:
    """Reads one format's times in one input. `written_s` is the file's date, and None while it is being written."""

    def __init__(self, spelling: Time, settings: Settings, written_s: float | None) -> None:
        self._spelling, self._date_order, self._written_s = spelling, settings.date_order, written_s
        self._zone = None if spelling.is_utc else settings.timezone
        self._local = LocalClock(self._zone) if self._zone else None
        self._others: TimeReader | None = None
        self._spellings = list(filter(None, (spelling.format, *_SPELLINGS)))
        self._years: set[int] = set()

    def list_assumptions(self) -> Iterator[str]:
        """Say what had to be assumed."""
        if self._years:
            origin = "the file's date" if self._written_s else "today's date"
            years, verb = join_words([*map(str, sorted(self._years))]), "was" if len(self._years) == 1 else "were"
            yield f"its times have no year, so {years} {verb} taken from {origin}"
        if self._others:
            yield from self._others.list_assumptions()

    def read(self, texts: pl.Series) -> pl.Series:
        """Read microseconds since 1970, with null for what is no time."""
        # A busy log repeats each time, which is then read only once.
        left = texts.rle().struct.field("value").str.strip_chars("[] ")
        times = make_nulls(len(left), pl.Int64)
        for read in (_read_counts, self._read_without_year, self._read_known_spellings, self._read_any_spelling):
            if times.count() == left.count():
                break
            rows = (left.is_not_null() & times.is_null()).arg_true()
            times.scatter(rows, read(left.gather(rows)))
        times = drop_impossible_times(times)
        return times if len(times) == len(texts) else times.gather(texts.rle_id())

    def _read_without_year(self, texts: pl.Series) -> pl.Series:
        """Give each time the latest year in which it is not after the file was written."""
        has_no_year = texts.str.contains(_WITHOUT_YEAR)
        if not has_no_year.any():
            return make_nulls(len(texts), pl.Int64, texts.name)
        texts = texts.set(~has_no_year, None)
        latest_us = int((self._written_s or time.time()) * 1e6) + _MOST_AHEAD_US
        year = datetime.fromtimestamp(latest_us / 1e6, UTC).year
        times = parse_times(f"{year} " + texts, "%Y %b %d %H:%M:%S%.f")
        # Only the 29th of February can need more than one step back.
        for earlier in range(year - 1, year - 5, -1):
            times = times.set((times > latest_us).fill_null(False), None)
            if times.count() < texts.count():
                times = times.fill_null(parse_times(f"{earlier} " + texts, "%Y %b %d %H:%M:%S%.f"))
        self._years.update(times.drop_nulls().cast(pl.Datetime("us")).dt.year().unique())
        return self._convert_to_utc(times)

    def _read_known_spellings(self, texts: pl.Series) -> pl.Series:
        """Try the spellings on what is left, the latest to succeed first. A file may join devices that differ."""
        times = make_nulls(len(texts), pl.Int64)
        for spelling in self._spellings.copy():
            rows = times.is_null().arg_true()
            if rows.is_empty():
                break
            parsed = parse_times(texts.gather(rows), spelling)
            if parsed.count():
                times.scatter(rows, parsed if "z" in spelling else self._convert_to_utc(parsed))
                self._spellings.remove(spelling)
                self._spellings.insert(0, spelling)
        return times

    def _read_any_spelling(self, texts: pl.Series) -> pl.Series:
        self._others = self._others or TimeReader(self._date_order, guess_order(self._spelling, texts), self._zone)
        texts = texts.set(~texts.str.contains(r"[0-9].*[-/. ].*[0-9]:[0-9]"), None)
        return self._others.read(texts.str.replace(r"^(\d+/\w+/\d{4}):", "$1 ").alias("time"))

    def _convert_to_utc(self, times: pl.Series) -> pl.Series:
        return self._local.convert_to_utc(times) if self._local else times


def guess_order(spelling: Time, texts: pl.Series) -> DateOrder | None:
    """Return `mdy` if the first of the times shows that the month comes first, and otherwise None."""
    return "mdy" if spelling.month_first and texts.head(1).str.contains(spelling.month_first).any() else None


def _read_counts(texts: pl.Series) -> pl.Series:
    """Read seconds, milli-, micro- or nanoseconds, told apart by size, since devices in one file may differ."""
    count = pl.lit(texts.cast(pl.Float64, strict=False))
    scale = pl.when(count < 1e11).then(1e6).when(count < 1e14).then(1e3).when(count < 1e17).then(1).otherwise(1e-3)
    return pl.select(pl.when(count > 1e8).then(count * scale).round().cast(pl.Int64, strict=False)).to_series()
