"""Times as tools and spreadsheets spell them. Times without a zone are in the one that is named, or else in UTC."""

import re
from collections import defaultdict
from collections.abc import Iterator

import polars as pl

from threatsift.errors import InputError
from threatsift.inputs.tables.clocks import DatelessClock, LocalClock, TwelveHourClock
from threatsift.inputs.tables.numbers import is_blank, parse_numbers
from threatsift.records.settings import DateOrder
from threatsift.tables.records import make_nulls
from threatsift.traffic.packets.schema import LATEST_TIME_US

_ISO_FORMATS = ("%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%d %H:%M:%S%.f", "%Y/%m/%d %H:%M:%S%.f")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_CLOCK = (
    r"(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?\s*(?P<half>[ap]\.?m\.?)?"
    r"\s*(?P<utc>z|utc|gmt)?\s*(?:(?P<sign>[-+])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?$"
)
_WEEKDAY = r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s*"
_DATE = r"^(?P<a>\w+)(?P<mark>[-/., ]+)(?P<b>\w+)[-/., ]+(?P<c>\d{1,4})"
_ENDING = re.compile(r":\d\d(?:\.(?P<fraction>(?:\d{3}){1,3}))?(?P<zone> ?(?:Z|[-+]\d\d:?\d\d))?$")
_OPEN_ENDING = re.compile(r"%\.f(?: ?%#?z)?$")
_FEWEST_FOR_FIXED_WIDTH = 1000


class TimeReader:
    """Reads one table's times, and keeps what it learns about them from block to block."""

    def __init__(
        self, date_order: DateOrder | None = None, usual_order: DateOrder | None = None, zone: str | None = None
    ) -> None:
        self._date_order = date_order
        self._usual_order = usual_order
        self._zone = zone
        # Whether the latest block's times were written without seconds.
        self.lacks_seconds = False
        # By column.
        self._dateless: dict[str, DatelessClock] = defaultdict(DatelessClock)
        self._twelve_hour: dict[str, TwelveHourClock] = defaultdict(TwelveHourClock)
        self._local: dict[str, LocalClock] = {}

    def list_assumptions(self) -> Iterator[str]:
        """Say what had to be assumed."""
        if self._dateless:
            yield "its times have no date, so its days are counted from 1970-01-01"
        if any(clock.is_evident for clock in self._twelve_hour.values()):
            yield "its times are on a 12-hour clock without AM or PM, and were told apart where the rows are in order"
        if any(clock.has_guessed for clock in self._local.values()):
            yield f"times in the hour that {self._zone} repeats were taken as the earlier, as their order is no guide"

    def read(self, cells: pl.Series, decimal_comma: bool = False) -> pl.Series:
        """Read cells as microseconds since 1970, with null for what is blank or no time."""
        if cells.dtype in (pl.Datetime, pl.Date):
            times = cells.cast(pl.Datetime("us") if cells.dtype == pl.Date else cells.dtype).dt.epoch("us")
            if isinstance(cells.dtype, pl.Datetime) and not cells.dtype.time_zone:
                times = self._convert_to_utc(cells.name, times)
        elif cells.dtype.is_numeric() or _are_numbers(cells.cast(pl.String)):
            times = _read_numbers(parse_numbers(cells, decimal_comma))
        else:
            times = self._read_text(cells.cast(pl.String))
        return drop_impossible_times(times)

    def _read_text(self, cells: pl.Series) -> pl.Series:
        times = make_nulls(len(cells), pl.Int64)
        # What each cell leaves out.
        no_zone, no_half, no_date = (pl.Series([False]).new_from_index(0, len(cells)) for _ in range(3))
        self.lacks_seconds = False
        for spelling in _list_likely_formats(cells):
            times = parse_times(cells, spelling)
            if "z" not in spelling:
                no_zone = times.is_not_null()
                no_half = no_zone & ("T" not in spelling)
        if times.null_count() > cells.null_count():
            others = (times.is_null() & ~is_blank(cells)).arg_true()
            if len(others):
                spelled = self._read_any_spelling(cells.gather(others))
                for whole, part in zip((times, no_zone, no_half, no_date), spelled, strict=True):
                    whole.scatter(others, part)
        rows = no_date.arg_true()
        if len(rows):
            times.scatter(rows, self._dateless[cells.name].add_dates(times.gather(rows)))
        rows = no_half.arg_true()
        if len(rows):
            is_year_first = bool(re.match(r"\s*\d{4}", cells[rows[0]]))
            times.scatter(rows, self._twelve_hour[cells.name].convert_to_24_hours(times.gather(rows), is_year_first))
        return (
            self._convert_to_utc(cells.name, times).zip_with(no_zone, times) if self._zone and no_zone.any() else times
        )

    def _convert_to_utc(self, column: str, times: pl.Series) -> pl.Series:
        return self._local.setdefault(column, LocalClock(self._zone)).convert_to_utc(times) if self._zone else times

    def _read_any_spelling(self, cells: pl.Series) -> pl.DataFrame:
        """Return the times, and which of them lack a zone, AM or PM, and a date."""
        text = pl.first().str.strip_chars().str.to_lowercase().str.replace(_WEEKDAY, "")
        date = text.str.replace(r"t?" + _CLOCK, "").str.replace(r"(\d)(st|nd|rd|th)", "$1")
        date = date.str.replace(r"^(\d{4})(\d\d)(\d\d)", "$1-$2-$3")
        parts = cells.to_frame().select(
            text.alias("text"),
            date.alias("date"),
            text.str.extract_groups(_CLOCK).struct.unnest(),
            date.str.extract_groups(_DATE).struct.unnest(),
        )
        if parts["hour"].null_count() < len(parts) and parts["second"].null_count() == len(parts):
            self.lacks_seconds = True
        days = pl.when(pl.col("date") == "").then(0).otherwise(self._build_date(parts).dt.epoch("us"))
        is_read, is_dated = pl.col("time").is_not_null(), pl.col("date") != ""
        no_zone = is_read & is_dated & pl.col("utc").is_null() & pl.col("sign").is_null()
        # A `T` before the time shows ISO 8601, whose clock has 24 hours.
        no_half = no_zone & pl.col("half").is_null() & ~pl.col("text").str.contains(r"\dt\d")
        return parts.with_columns(time=days + _build_time_of_day()).select(
            "time", no_zone=no_zone, no_half=no_half, no_date=is_read & ~is_dated
        )

    def _build_date(self, parts: pl.DataFrame) -> pl.Expr:
        year_first = pl.col("a").str.contains(r"^\d{4}$")
        named_first, named_second = (pl.col(name).str.contains("^[a-z]") for name in "ab")
        day_first = named_second | (~named_first & (self._choose_order(parts) == "dmy"))
        year = _parse_integer(pl.when(year_first).then("a").otherwise("c"))
        month = pl.when(year_first | day_first).then("b").otherwise("a")
        numbers = {name: str(number) for number, name in enumerate(_MONTHS, 1)}
        return pl.format(
            "{}-{}-{}",
            pl.when(year < 69).then(year + 2000).when(year < 100).then(year + 1900).otherwise(year),
            month.str.head(3).replace(numbers),
            pl.when(year_first).then("c").when(day_first).then("a").otherwise("b"),
        ).str.to_date("%Y-%m-%d", strict=False)

    def _choose_order(self, parts: pl.DataFrame) -> DateOrder:
        first, second = _parse_integer(pl.col("a")), _parse_integer(pl.col("b"))
        open_dates = parts.filter(first < 100, first != second)
        if self._date_order is None and not open_dates.is_empty():
            days_first, months_first = open_dates.select(a=(first > 12).any(), b=(second > 12).any()).row(0)
            if days_first != months_first:
                self._date_order = "dmy" if days_first else "mdy"
            elif self._usual_order or (open_dates["mark"] == ".").all():
                return self._usual_order or "dmy"
            else:
                raise InputError(
                    f"the date {open_dates['text'][0]!r} could have the day or the month first; "
                    "give --date-order dmy or --date-order mdy"
                )
        return self._date_order or "dmy"


def drop_impossible_times(times_us: pl.Series) -> pl.Series:
    """Put null in the place of the times that no traffic can have."""
    is_impossible = (times_us < 0) | (times_us > LATEST_TIME_US)
    return times_us.set(is_impossible.fill_null(False), None) if is_impossible.any() else times_us


def parse_times(texts: pl.Series, spelling: str) -> pl.Series:
    """Parse times in the spelling of `strptime` as microseconds since 1970, with null for the others.

    Polars is six times as fast where each part has a fixed width. So the fraction and the zone of the first time
    are tried as fixed for all.
    """
    first = texts[0] if len(texts) >= _FEWEST_FOR_FIXED_WIDTH else None
    ending = _ENDING.search(first or "")
    open_ending = _OPEN_ENDING.search(spelling)
    if not ending or not open_ending or bool(ending["zone"]) != ("z" in spelling):
        return _parse_strictly(texts, spelling)
    fraction = f".%{len(ending['fraction'])}f" if ending["fraction"] else ""
    fixed = _parse_strictly(texts, spelling[: open_ending.start()] + fraction + (ending["zone"] or ""))
    offset_us = (_parse_strictly(texts.head(1), spelling) - fixed.head(1)).item()
    if offset_us is None:
        return _parse_strictly(texts, spelling)
    times: pl.Series = fixed + offset_us
    if times.count() < texts.count():
        others = times.is_null().arg_true()
        times.scatter(others, _parse_strictly(texts.gather(others), spelling))
    return times


def _parse_strictly(texts: pl.Series, spelling: str) -> pl.Series:
    return texts.str.to_datetime(spelling, time_unit="us", strict=False, cache=False).to_physical().cast(pl.Int64)


def _are_numbers(cells: pl.Series) -> bool:
    first = cells.drop_nulls().head(100)
    return first.str.contains(r":|\d[-/]\w").sum() <= first.str.contains(r"^[\s\d.,]+$").sum()


def _list_likely_formats(cells: pl.Series) -> Iterator[str]:
    first = cells.drop_nulls().head(1)
    if first.str.contains(r"^\d{4}").all():
        for spelling in _ISO_FORMATS:
            if not first.str.to_datetime(spelling, strict=False).has_nulls():
                yield spelling
                return


def _parse_integer(text: pl.Expr) -> pl.Expr:
    return text.cast(pl.Int64, strict=False)


def _build_time_of_day() -> pl.Expr:
    hour, half = _parse_integer(pl.col("hour")), pl.col("half").str.head(1)
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "p").cast(pl.Int64))
    zone = _parse_integer(pl.col("zone_hour")) * 60 + _parse_integer(pl.col("zone_minute")).fill_null(0)
    zone = pl.when(pl.col("sign") == "-").then(-zone).otherwise(zone).fill_null(0)
    seconds = pl.col("second").str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)
    return (hour * 60 + _parse_integer(pl.col("minute")) - zone) * 60_000_000 + (seconds * 1e6).round().cast(pl.Int64)


def _read_numbers(numbers: pl.Series) -> pl.Series:
    """Read seconds, milli-, micro- or nanoseconds, told apart by size: each covers 1973 to 5138."""
    typical = numbers.drop_nulls().sort()[numbers.count() // 2] if numbers.count() else 0
    scale = 1e6 if typical < 1e11 else 1e3 if typical < 1e14 else 1 if typical < 1e17 else 1e-3
    return (numbers * scale).round().cast(pl.Int64, strict=False)
