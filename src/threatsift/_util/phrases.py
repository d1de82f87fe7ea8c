"""Numbers in the words that reasons and messages use."""

import re
from collections.abc import Sequence
from datetime import datetime

_NAMED_HOST = re.compile(r"^(?:\w+://)?+(?![\d.]+(?:[:/]|$))[^\s/:?#]+")


def format_count(count: int, noun: str) -> str:
    """Write a number with its noun, as in "1,200 flows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def join_words(items: Sequence[str], conjunction: str = "and") -> str:
    """Join items as in "a, b and c"."""
    return f"{', '.join(items[:-1])} {conjunction} {items[-1]}" if len(items) > 1 else "".join(items)


def format_duration(seconds: float) -> str:
    """Write a length of time in the unit that suits it."""
    if seconds < 10:
        return f"{seconds:.2g} s" if seconds >= 0.001 else "0 s"
    if seconds < 600:
        return f"{seconds:.0f} s"
    if seconds < 7200:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 172_800 else f"{seconds / 86_400:.1f} days"


def format_size(count: float) -> str:
    """Write a number of bytes in the unit that suits it."""
    for unit, factor in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= factor:
            return f"{count / factor:,.1f} {unit}"
    return f"{count:.0f} bytes"


def quote(text: str, most: int = 100) -> str:
    """Put text in quotes, on one line, cut to `most` characters."""
    text = " ".join(text.split())
    return f'"{text if len(text) <= most else text[: most - 1] + "…"}"'


def defang_host(host: str) -> str:
    """Defang a host name. Once it stands in a sentence, the output could not tell it from other words."""
    return host[:100].replace(".", "[.]")


def defang_host_in(peer: str) -> str:
    """Defang the host name in a peer, which may be a name or a URL. An address stays as it is."""
    return _NAMED_HOST.sub(lambda host: host[0].replace("[.]", ".").replace(".", "[.]"), peer)


def format_span(start: datetime | None, end: datetime | None) -> str:
    """Write a span of time, as in "2026-01-05 10:00:00 UTC for 40 s"."""
    if start is None:
        return ""
    return f"{start:%Y-%m-%d %H:%M:%S} UTC" + (f" for {format_duration((end - start).total_seconds())}" if end else "")
