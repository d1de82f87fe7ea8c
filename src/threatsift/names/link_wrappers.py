"""Taking off what mail gateways wrap around a link. It needs no network: each carries the link inside it."""

import base64
import re
import string
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import unquote

_MOST_LAYERS = 8
_RUN_LENGTHS = {mark: at for at, mark in enumerate(string.ascii_uppercase + string.ascii_lowercase + "0123456789-_", 2)}
_SAFE_LINKS = r"(?:[\w-]+\.)*safelinks\.protection\.(?:outlook\.(?:com|cn)|office365\.us)"
_PROOFPOINT = r"urldefense(?:\.proofpoint)?\.(?:com|us)"
_QUERY = r"\?(?:[^#]*?[&;])?"


def _percent_decoded(link: re.Match[str]) -> str:
    return unquote(link[1])


def _from_v2(link: re.Match[str]) -> str:
    return unquote(link[1].replace("-", "%").replace("_", "/"))


def _from_v3(link: re.Match[str]) -> str:
    """A `*` stands for the next byte of the base64 tail, and `**A`, `**B` and so on for runs of 2, 3 and more."""
    tail, used = base64.urlsafe_b64decode(link[2] + "=="), 0

    def restored(mark: re.Match[bytes]) -> bytes:
        nonlocal used
        start, used = used, used + (_RUN_LENGTHS[mark[1].decode()] if mark[1] else 1)
        return tail[start:used] or mark[0]

    url = re.sub(rb"\*(?:\*([\w-]))?", restored, link[1].encode()).decode(errors="replace")
    return re.sub(r"^(\w+:/)(?!/)", r"\1/", url)  # some clients fold the two slashes into one


_WRAPPERS: tuple[tuple[str, re.Pattern[str], Callable[[re.Match[str]], str]], ...] = tuple(
    (name, re.compile(rf"https?://{pattern}", re.I | re.A), undo)
    for name, pattern, undo in (
        ("Safe Links", rf"{_SAFE_LINKS}(?:/[^?#]*)?{_QUERY}url=([^&#]+)", _percent_decoded),
        ("Proofpoint", rf"{_PROOFPOINT}/v1/url{_QUERY}u=([^&]+)", _percent_decoded),
        ("Proofpoint", rf"{_PROOFPOINT}/v2/url{_QUERY}u=([^&]+)", _from_v2),
        ("Proofpoint", rf"{_PROOFPOINT}/v3/__(.+?)__(?:;|%3B)([\w-]*)", _from_v3),
        ("Google's redirect", rf"(?:www\.)?google\.com/url{_QUERY}(?:q|url)=(http[^&#]+)", _percent_decoded),
    )
)


def unwrap(url: str) -> tuple[str, tuple[str, ...]]:
    """Where the link leads, and its wrappers from the outside in."""
    names: list[str] = []
    while len(names) < _MOST_LAYERS and (inner := _inner(url)):
        names.append(inner[0])
        url = inner[1] if re.match(r"(?i)\w+://|mailto:|tel:", inner[1]) else f"http://{inner[1]}"
    return url, tuple(names)


def _inner(url: str) -> tuple[str, str] | None:
    for name, pattern, undo in _WRAPPERS:
        if link := pattern.match(url):
            with suppress(ValueError):
                return name, undo(link).strip()
    return None
