"""The scripts and frames that a page loads from little-known hosts, and the ways in which it hides them."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Literal, NamedTuple

from selectolax.lexbor import LexborNode

from threatsift.detectors.page.parsing.document import ParsedPage
from threatsift.detectors.page.parsing.structure import Structure, cut_site_label
from threatsift.detectors.page.scripts.layers import LONGEST_LOADER
from threatsift.names.common_hosts import is_common_host
from threatsift.names.urls.parsing import parse_url

Way = Literal["plain", "nameless", "hidden", "outside", "encoded"]
_ABSOLUTE = re.compile(r"\s*+(?:https?:)?//([^/?#]*+)", re.I)
_INVISIBLE = re.compile(
    r"""display: ?none|visibility: ?hidden|(?<![a-z-])(?:width|height) ?[:=][ "'\\]{0,3}[0-2](?![\d%.])"""
    r"|(?:left|top): ?-\d{3}|(?:^| )hidden=",
    re.I,
)
_WRITTEN = re.compile(
    r"""<(script|i?frame)\b[^<>]{0,300}?src ?=[ "'\\]{0,3}((?:https?:)?//[^\s"'\\<>]++)[^<>]{0,300}""", re.I
)
_ASSIGNED = re.compile(r"""src["']? ?[=,] ?["'`]((?:https?:)?//[^\s"'`]++)""")
_MAKES_SCRIPT = re.compile(r"""createElement\(["'`](?:script|iframe)""")
_PLAIN_HOST = re.compile(r"(?:[a-z0-9-]++\.)++[a-z]++")
_CODE_FILE = re.compile(r"[./=]m?js\b", re.I)
_URL = re.compile(r"(?:https?:)?//[\w.-]++\S*+")
_MOST_FRAMES, _MOST_LOADS, _LONGEST_HOST = 200, 400, 1000
# Advertisers and widgets hide frames too, but mark them for their scripts to find, or pass them many parameters.
_MARKS = ("id", "name", "title", "class", "sandbox", "aria-hidden")
_LONGEST_QUERY, _PLAIN_START = 20, 16


class Load(NamedTuple):
    """One thing that a page loads.

    A script is "nameless" if its tag names no file of code, and "outside" is before the page's start or after its end.
    """

    kind: Literal["script", "frame"]
    host: str
    way: Way


def find_rare_loads(document: ParsedPage, structure: Structure) -> list[Load]:
    """List what a page loads from hosts that are not well known, and that are not its own by its links and files."""
    loads = []
    for kind, source, way in islice(dict.fromkeys(_list_sources(document)), _MOST_LOADS):
        written = _ABSOLUTE.match(source)
        host = written and _find_rare_host(written[1][:_LONGEST_HOST])
        if not (written and host):
            continue
        if "%" in written[1]:
            loads.append(Load(kind, host, "encoded"))
        elif cut_site_label(host) in structure.link_sites:
            continue
        elif way != "hidden" and written[1] in document.outside:
            loads.append(Load(kind, host, "outside"))
        # A site's own server of files also has its pictures or its styles.
        elif (
            kind == "frame"
            or way == "encoded"
            or document.markup.count(f"//{host}/") == document.markup.count(f'//{host}/"')
        ):
            loads.append(Load(kind, host, way))
    return list(dict.fromkeys(loads))


@lru_cache(1 << 14)
def _find_rare_host(authority: str) -> str | None:
    """Return the host that a browser would go to, unless it is well known or no host of the Internet."""
    if _PLAIN_HOST.fullmatch(authority):
        return None if is_common_host(authority) else authority
    url = parse_url(f"http://{authority}")
    return url.host if url and "." in url.host and not is_common_host(url.host) else None


def _list_sources(document: ParsedPage) -> Iterator[tuple[Literal["script", "frame"], str, Way]]:
    """Yield the address of each script and frame that is in the markup, or that a script adds."""
    concealed = dict.fromkeys(load for text in document.layers.concealed for load in _read_loader(text))
    for kind, source, way in islice(concealed, _MOST_LOADS):
        # A counter's tag is often escaped in part, with its host left plain.
        is_plain = any(source[:_PLAIN_START] in script for script in document.code[:_MOST_FRAMES])
        yield kind, source, way if is_plain else "encoded"
    for tag in ("iframe", "frame"):
        for frame in document.tree.tags(tag)[:_MOST_FRAMES]:
            yield "frame", frame.attrs.get("src") or "", "hidden" if _is_hidden(frame) else "plain"
    for script in document.code:
        if len(script) <= LONGEST_LOADER and "src" in script:
            yield from _read_loader(script)
    if document.layers.concealed and any(map(_may_load_in_secret, document.code)):
        yield from (("script", text, "encoded") for text in document.layers.concealed if _URL.fullmatch(text))
    yield from (
        ("script", source, "plain" if _CODE_FILE.search(source) else "nameless") for source in document.script_sources
    )


def _read_loader(code: str) -> Iterator[tuple[Literal["script", "frame"], str, Way]]:
    for tag in _WRITTEN.finditer(code):
        if tag[1].lower() == "script":
            yield "script", tag[2], "plain"
        else:
            yield "frame", tag[2], "hidden" if _INVISIBLE.search(tag[0]) else "plain"
    if _MAKES_SCRIPT.search(code):
        yield from (("script", source, "plain") for source in _ASSIGNED.findall(code))


def _may_load_in_secret(script: str) -> bool:
    """Say whether a short script both decodes something and adds an element."""
    return len(script) <= LONGEST_LOADER and "createElement" in script and ("atob" in script or "fromCh" in script)


def _is_hidden(frame: LexborNode) -> bool:
    """Say whether a frame without marks is too small to see, out of sight or not displayed."""
    query = (frame.attrs.get("src") or "").partition("?")[2]
    if len(query) > _LONGEST_QUERY or any(frame.attrs.get(mark) for mark in _MARKS):
        return False
    own = " ".join(f"{name}={(value or '')[:500]}" for name, value in frame.attributes.items() if name != "src")
    around = (frame.parent and frame.parent.attrs.get("style")) or ""
    return bool(_INVISIBLE.search(own) or re.search(r"(?:left|top): ?-\d{3}", around[:500]))
