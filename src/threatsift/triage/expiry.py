"""Reading the time until which a mark or an allow-list's entry holds."""

import re
from datetime import UTC, date, datetime, time, timedelta

_DAY = re.compile(r"(\d{4})[-/.](\d{1,2})[-/.](\d{1,2})")
_SPAN = re.compile(r"(\d{1,5}) ?(h|hours?|d|days?|w|weeks?)")
_UNITS = {"h": timedelta(hours=1), "d": timedelta(days=1), "w": timedelta(weeks=1)}


def parse_expiry(value: str | date) -> datetime:
    """Return the moment at which a date's day ends, or the given time. Both are UTC unless a zone is named.

    A `ValueError` means that the text is neither.
    """
    if isinstance(value, str):
        day = _DAY.fullmatch(value.strip())
        value = date(*map(int, day.groups())) if day else _parse_time(value.strip().upper())
    if isinstance(value, datetime):
        return value if value.tzinfo else value.replace(tzinfo=UTC)
    return datetime.combine(value, time.max, UTC)


def parse_span(text: str) -> timedelta | None:
    """Return a span such as `12h`, `30d` or `2 weeks`, or None if the text is none."""
    span = _SPAN.fullmatch(text.strip().lower())
    return int(span[1]) * _UNITS[span[2][0]] if span else None


def _parse_time(text: str) -> date:
    return datetime.fromisoformat(text) if ":" in text else date.fromisoformat(text)
