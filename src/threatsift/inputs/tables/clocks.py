"""Clocks that show the same time twice: without a date, without AM and PM, or as summer time ends.

Logs are written roughly in order, so the order of the rows tells which time is meant. Each class
follows one column from block to block, in microseconds.
"""

import polars as pl

from threatsift._util.times import DAY_US, HOUR_US
from threatsift.errors import InputError

_HALF_DAY_US = 12 * HOUR_US
# A row that is out of order must not count as the clock starting again, so this many are asked.
_NEIGHBOURS = 5


class DatelessClock:
    """Gives times of day a date, counted from 1 January 1970."""

    def __init__(self) -> None:
        self._last: int | None = None

    def add_dates(self, times: pl.Series) -> pl.Series:
        """Add the days that have passed, counting one each time that the clock goes round."""
        steps = times.diff().fill_null(0 if self._last is None else times[0] - self._last)
        days = (-steps / DAY_US).round().cast(pl.Int64).cum_sum()
        if (days.cum_max() - days > 1).any():
            raise InputError("its times have no date and are not in order; export them with their dates")
        if self._last is None and (days < 0).any():
            days += 1
        times += days * DAY_US
        self._last = times[-1]
        return times


class _Laps:
    """Tells the first pass through a span of a day from the second."""

    def __init__(self) -> None:
        self._day: int | None = None
        self._latest = pl.Series(dtype=pl.Int64)
        self._has_turned = False

    def find_second_pass(self, day: int, times: pl.Series, span_us: int) -> pl.Series | None:
        """Mark the times of the second pass. Return None if the clock does not start again exactly once."""
        if day != self._day:
            self._day, self._latest, self._has_turned = day, times.clear(), False
        if self._has_turned:
            return pl.repeat(True, len(times), eager=True)
        known = pl.concat([self._latest, times])
        self._latest = known.tail(_NEIGHBOURS)
        turns = _find_turns(known, span_us).arg_true()
        if turns.is_empty() or turns[-1] - turns[0] > 2 * _NEIGHBOURS:
            return None
        self._has_turned = True
        unwound = known + (pl.int_range(len(known), eager=True) >= turns[0]).cast(pl.Int64) * span_us
        around: pl.Series = unwound.rolling_median(_NEIGHBOURS, min_samples=1, center=True)
        return (around - known > span_us / 2).tail(len(times))


def _find_turns(times: pl.Series, span_us: int) -> pl.Series:
    """Mark where the times fall back by most of the span, and stay there."""
    before = times.rolling_median(_NEIGHBOURS, min_samples=1).shift()
    after = times.reverse().rolling_median(_NEIGHBOURS, min_samples=2).reverse()
    return ((times.diff() < -span_us / 2) & (before - after > span_us / 10)).fill_null(False)


class TwelveHourClock:
    """Leaves times as they are until one day's go from 12:59 to 01:00, and none was before 1 or after 13."""

    def __init__(self) -> None:
        self.is_evident = self._is_ruled_out = False
        self._latest = pl.Series(dtype=pl.Int64)
        self._laps = _Laps()
        self._first_day: int | None = None
        self._afternoon: int | None = None

    def convert_to_24_hours(self, times: pl.Series, is_unlikely: bool = False) -> pl.Series:
        """Move the times of the afternoon on by twelve hours, if the clock is evidently of 12 hours.

        Where such a clock `is_unlikely`, only a step from the hour 12 to the hour 1 counts as evidence of it.
        """
        self._is_ruled_out = self._is_ruled_out or not (times % DAY_US).is_between(HOUR_US, 13 * HOUR_US, "left").all()
        if self._is_ruled_out:
            return times
        known = pl.concat([self._latest, times])
        self._latest = known.tail(_NEIGHBOURS)
        turns = _find_turns(known, _HALF_DAY_US) & ((known // DAY_US).diff() == 0)
        if is_unlikely:
            turns &= (known // HOUR_US).diff() == -11
        self.is_evident |= turns.any()
        if not self.is_evident or ((known // DAY_US).diff() < -1).any():
            return times
        rows = pl.DataFrame({"day": known // DAY_US, "time": known % _HALF_DAY_US}).with_row_index()
        days = rows.sort("day", maintain_order=True).partition_by("day")
        for day, following in zip(days, [*days[1:], None], strict=True):
            known = known.scatter(day["index"], self._convert_day(day, following, known.gather(day["index"])))
        return known.tail(len(times))

    def _convert_day(self, rows: pl.DataFrame, following: pl.DataFrame | None, written: pl.Series) -> pl.Series:
        day, times = rows["day"][0], rows["time"]
        self._first_day = day if self._first_day is None else self._first_day
        morning: pl.Series = times + day * DAY_US
        if day == self._afternoon:
            return morning + _HALF_DAY_US
        is_afternoon = self._laps.find_second_pass(day, times, _HALF_DAY_US)
        if is_afternoon is not None:
            return morning + is_afternoon.cast(pl.Int64) * _HALF_DAY_US
        if _find_turns(times, _HALF_DAY_US).any():  # not in order
            return written
        ends_at_midnight = following is not None and times[-1] - following["time"][0] > _HALF_DAY_US / 2
        if ends_at_midnight or (day == self._first_day and times[0] < HOUR_US):
            self._afternoon = day
            return morning + _HALF_DAY_US
        return morning


class LocalClock:
    """Converts times in a named zone. Those that the zone skips become null."""

    def __init__(self, zone: str) -> None:
        try:
            pl.Series(dtype=pl.Datetime("us")).dt.replace_time_zone(zone)
        except pl.exceptions.PolarsError:  # the system knows a few more names, such as localtime
            raise InputError(f"cannot be read in the time zone {zone!r}; give a name such as Europe/Berlin") from None
        self._zone = zone
        self._laps = _Laps()
        # Whether some times of a repeated hour were taken as its first pass without evidence.
        self.has_guessed = False

    def convert_to_utc(self, times: pl.Series) -> pl.Series:
        """Convert local times. In an hour that comes twice, the order of the rows tells which is meant."""
        local = times.cast(pl.Datetime("us")).dt
        early = local.replace_time_zone(self._zone, ambiguous="earliest", non_existent="null").dt.epoch("us")
        late = local.replace_time_zone(self._zone, ambiguous="latest", non_existent="null").dt.epoch("us")
        rows = pl.DataFrame({"day": times // DAY_US, "early": early, "span": late - early}).with_row_index()
        for day in rows.filter(pl.col("span") > 0).partition_by("day"):
            is_late = self._laps.find_second_pass(day["day"][0], day["early"], day["span"][0])
            self.has_guessed = is_late is None
            if is_late is not None:
                early = early.scatter(day["index"], day["early"] + day["span"] * is_late.cast(pl.Int64))
        return early
