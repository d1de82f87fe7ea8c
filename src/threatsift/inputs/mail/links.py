"""The web links in a text or in HTML, as a browser would follow them. None stands for one that leads to no site."""

import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import urljoin, urlsplit

from selectolax.lexbor import LexborHTMLParser, LexborNode

from threatsift.names.defanging import refang
from threatsift.names.link_wrappers import unwrap
from threatsift.records.batches import Link

_LONGEST_URL, _LONGEST_TEXT, _TEXT_NODES = 8192, 200, 40
# Chinese and Japanese put no space between a link and the punctuation after it.
_IN_TEXT = re.compile(r"""(?:h(?:tt|xx)ps?(?::|\[:\])//|(?<![\w@./-])www\.)[^\s<>"\u3000-\u303f\uff00-\uff65]+""", re.I)
_SCHEME = re.compile(r"^(https?):/*", re.I)
_REFRESH = re.compile(r"""[;,]\s*+(?:url\s*+=\s*+)?['"]?([^'"]+)""", re.I)
_LOCATION = re.compile(r"""\blocation(?:\.href)?\s*+(?:=|\.(?:replace|assign)\()\s*+["'`](https?:[^"'`\s]+)""")
_TARGETS = {"a": "href", "area": "href", "form": "action", "iframe": "src", "frame": "src"}


def in_text(text: str, part: str) -> Iterator[Link | None]:
    for found in _IN_TEXT.finditer(text):
        url = refang(found[0][:_LONGEST_URL]).rstrip(".,;:!?'*")
        for opening, closing in ("()", "[]"):
            url = url.rstrip(closing) if url.count(closing) > url.count(opening) else url
        yield _link(url if "://" in url[:8] else f"http://{url}", part)


def in_html(html: str, part: str) -> Iterator[Link | None]:
    tree = LexborHTMLParser(html.encode(errors="replace"))
    declared = tree.css_first("base[href]")
    base = (declared and declared.attributes["href"]) or ""
    for node in tree.css(", ".join(_TARGETS)):
        if target := node.attributes.get(_TARGETS[node.tag or "a"]) or node.attributes.get("xlink:href"):
            yield _link(target, part, _shown(node) if node.tag == "a" else "", base[:_LONGEST_URL])
    for node in tree.css("meta[http-equiv=refresh i]"):
        for target in _REFRESH.findall(node.attributes.get("content") or "")[:1]:
            yield _link(target, part)
    for node in tree.css("script"):
        for target in _LOCATION.findall(node.text()):
            yield _link(target, part)
    # Mail programs make a link of a URL in the text, but a link's own text leads nowhere.
    tree.strip_tags(["a", "script", "style"])
    yield from in_text(tree.text(separator=" "), part)


def _shown(link: LexborNode) -> str:
    nodes = zip(range(_TEXT_NODES), link.traverse(include_text=True), strict=False)
    return " ".join("".join(node.text_content or "" for _, node in nodes).split())[:_LONGEST_TEXT]


def _link(target: str, part: str, text: str = "", base: str = "") -> Link | None:
    with suppress(ValueError):
        target = _as_browsers_read(target)
        url, wrappers = unwrap(urljoin(base or "https:" * target.startswith("//"), target))
        url = _as_browsers_read(url)
        if _SCHEME.match(url) and urlsplit(url).hostname:
            return Link(url, part, unwrap(text)[0], wrappers)
    return None


def _as_browsers_read(url: str) -> str:
    """They drop tabs and line ends, read a backslash as a slash, and take any number of slashes after the scheme."""
    url = re.sub(r"[\t\r\n]|^[\0- ]+", "", url.strip()[:_LONGEST_URL]).replace("\\", "/")
    return _SCHEME.sub(lambda start: f"{start[1].lower()}://", url)
