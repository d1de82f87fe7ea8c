"""Lengths of time in the units that the tables use."""

from datetime import UTC, date, datetime, timedelta

SECOND_US = 1_000_000
MINUTE_US = 60 * SECOND_US
HOUR_US = 60 * MINUTE_US
DAY_US = 24 * HOUR_US
WEEK_US = 7 * DAY_US

HOUR_S = 3600
DAY_S = 24 * HOUR_S


def convert_day(day: int) -> date:
    """Return the date of a day that is counted from 1970."""
    return date(1970, 1, 1) + timedelta(day)


def parse_iso_time(text: str) -> datetime:
    """Read a time in ISO 8601, or raise `ValueError`. One that names no zone is in UTC."""
    time = datetime.fromisoformat(text)
    return time.replace(tzinfo=time.tzinfo or UTC)
