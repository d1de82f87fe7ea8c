"""One URL, parsed as a browser parses it. Hostile URLs are written to make other parsers see another host."""

import re
from dataclasses import dataclass
from functools import lru_cache

import ada_url

LONGEST_URL, _LONGEST_CACHED = 8192, 1000
# What a browser passes over on its way to the host, and what is left of it: line breaks, slashes and a user's name.
_PADDINGS = (
    (re.compile(r"[\t\r\n]"), ""),
    (re.compile(r"^([a-zA-Z]*+:?)[/\\]{3,}"), r"\1//"),
    (re.compile(r"^([a-zA-Z]*+:?[/\\]*+[^/\\?#]{64})[^/\\?#]*@"), r"\1@"),
)
_DEFAULT_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443, "ftp": 21}


@dataclass(frozen=True)
class Url:
    """A URL that has a host. That is in lower-case ASCII, and an address is in its usual form without brackets."""

    text: str
    scheme: str
    user: str
    host: str
    port: int | None
    path: str
    query: str


def shorten_url(text: str) -> str:
    """Cut a URL to `LONGEST_URL`, beginning with the padding that could push its host past that limit."""
    if len(text) >= LONGEST_URL:
        for padding, rest in _PADDINGS:
            text = padding.sub(rest, text)
    return text[:LONGEST_URL]


def parse_url(text: str, base: str | None = None) -> Url | None:
    """Parse a URL, or a link on the page at `base`. Return None if a browser would not follow it to any host."""
    text = shorten_url(text)
    return _parse(text, base) if base or len(text) > _LONGEST_CACHED else _parse_cached(text, None)


def _parse(text: str, base: str | None) -> Url | None:
    text = text.encode(errors="replace").decode()
    try:
        url = ada_url.URL(text, base.encode(errors="replace").decode()) if base else ada_url.URL(text)
    except ValueError:
        return _parse(text, None) if base else None  # a malformed base spoils only the relative links
    scheme, host = url.protocol.removesuffix(":"), url.hostname.strip("[]").rstrip(".").lower()
    if not host:
        return None
    port = int(url.port) if url.port else _DEFAULT_PORTS.get(scheme)
    return Url(url.href, scheme, url.username, host, port, url.pathname, url.search.removeprefix("?"))


# A message's link is parsed when it is read, unwrapped and reported, and often stands in it several times.
_parse_cached = lru_cache(8192)(_parse)
