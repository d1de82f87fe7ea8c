"""Numbers in the words that reasons and messages use."""

import re
from collections.abc import Sequence
from datetime import datetime

_NAMED_HOST = re.compile(r"^(?:\w+://)?+(?![\d.]+(?:[:/]|$))[^\s/:?#]+")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[str], conjunction: str = "and") -> str:
    return f"{', '.join(items[:-1])} {conjunction} {items[-1]}" if len(items) > 1 else "".join(items)


def duration(seconds: float) -> str:
    if seconds < 10:
        return f"{seconds:.2g} s" if seconds >= 0.001 else "0 s"
    if seconds < 600:
        return f"{seconds:.0f} s"
    if seconds < 7200:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 172_800 else f"{seconds / 86_400:.1f} days"


def size(count: float) -> str:
    for unit, factor in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= factor:
            return f"{count / factor:,.1f} {unit}"
    return f"{count:.0f} bytes"


def quoted(text: str, most: int = 100) -> str:
    text = " ".join(text.split())
    return f'"{text if len(text) <= most else text[: most - 1] + "…"}"'


def host_name(host: str) -> str:
    """Defanged, since nothing else would recognise it in a sentence."""
    return host[:100].replace(".", "[.]")


def peer_name(peer: str) -> str:
    """With the host name that it is, or begins with as a URL, defanged. An address stays as it is."""
    return _NAMED_HOST.sub(lambda host: host[0].replace("[.]", ".").replace(".", "[.]"), peer)


def when(start: datetime | None, end: datetime | None) -> str:
    if start is None:
        return ""
    return f"{start:%Y-%m-%d %H:%M:%S} UTC" + (f" for {duration((end - start).total_seconds())}" if end else "")
