"""A page parsed into what training and scoring both see."""

import json
import re
import unicodedata
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from selectolax.lexbor import LexborHTMLParser

from threatsift._util.markup import find_excess
from threatsift.detectors.page.scripts.layers import Layers, peel_scripts
from threatsift.records.pages import Page

# With fewer words than this, a page may be only the frame for what its scripts draw.
BARE_WORDS = 40
_SVG = re.compile(r"\s*+(?:<[?!](?:--.*?-->|[^>]*+>)\s*+){0,8}+<svg[\s>]", re.I | re.S)
_START, _MOST_BEFORE_START = re.compile("<(?:!doctype|html)", re.I), 5000
_NOT_CODE = ("json", "template", "html")
# Most handlers of clicks only call the page's scripts, or follow a link.
_COPIES_OR_FETCHES = re.compile(r"clipboard\.write|\.(?:exe|msix?|dmg|pkg|apk|hta)['\"]")
_CARRIERS = 'body[onload], svg[onload], img[onerror], iframe[srcdoc], iframe[src^="data:"], a[download][href^="data:"]'


@dataclass(frozen=True)
class ParsedPage:
    """A parsed page, whose tree has lost its scripts and styles."""

    tree: LexborHTMLParser
    # The tree written out again in lower case, so that tags are balanced and every value is quoted.
    markup: str
    title: str
    scripts: int
    # The rest is filled only by `parse_with_scripts`.
    code: list[str] = field(default_factory=list)
    script_sources: list[str] = field(default_factory=list)
    # What stands before the page's start and after its end. The parser moves that into the body.
    outside: str = ""
    address: str | None = None
    layers: Layers = field(default_factory=Layers)
    # Its words before any script has run, counted up to `BARE_WORDS`.
    own_words: int = BARE_WORDS
    is_svg: bool = False

    @cached_property
    def text(self) -> str:
        """What it shows, in lower case and on one line."""
        return " ".join(self.tree.text(separator=" ").lower().split())


def parse_page(page: Page) -> ParsedPage:
    """Parse a page as it stands, without its scripts."""
    return _build_document(_parse(page.html))


def parse_with_scripts(page: Page) -> ParsedPage:
    """Parse a page, and put first the markup that its scripts would draw."""
    tree = _parse(page.html)
    code, sources = _find_code(tree)
    document = _build_document(tree)
    extras: dict[str, Any] = {"script_sources": sources, "outside": _cut_outside(page.html), "address": page.url}
    is_svg = bool(_SVG.match(page.html, 0, 4000))
    if not code and not is_svg:
        return replace(document, **extras)
    text = tree.text(separator=" ")
    # Some languages are written without spaces.
    words = text.split(maxsplit=BARE_WORDS - 1)
    own_words = min(BARE_WORDS, sum(1 if word.isascii() else 1 + len(word) // 8 for word in words))
    layers = peel_scripts(code, own_words < BARE_WORDS)
    if layers.markup:
        joined = _join_markup(layers.drawn, tree)
        if joined:
            document = replace(_build_document(joined), scripts=document.scripts)
        else:
            layers.unread += len(layers.drawn)
    return replace(document, code=code, layers=layers, own_words=own_words, is_svg=is_svg, **extras)


def _join_markup(drawn: str, tree: LexborHTMLParser) -> LexborHTMLParser | None:
    """Parse drawn markup and a page as one, unless that is past the limits, which drawn markup has not yet met."""
    if find_excess(drawn):
        return None
    # Each part is written out by the parser first, so that neither leaves tags open for the other.
    joined = f"{_parse(drawn).html}{tree.html}"
    return None if find_excess(joined) else _parse(joined)


def _parse(html: str) -> LexborHTMLParser:
    return LexborHTMLParser(html.encode(errors="replace"))


def _build_document(tree: LexborHTMLParser) -> ParsedPage:
    scripts = len(tree.tags("script"))
    tree.strip_tags(["script", "style", "noscript", "template"])
    titles = tree.tags("title")
    title = " ".join(titles[0].text().split()) if titles else ""
    return ParsedPage(tree, _fold_letters(tree.html or ""), _fold_letters(title)[:200], scripts)


def _cut_outside(html: str) -> str:
    """Return what stands before the first <html> or doctype, and after the last </html>."""
    start, end = _START.search(html, 0, _MOST_BEFORE_START), max(html.rfind("</html"), html.rfind("</HTML"))
    return (html[: start.start()] if start else "") + (html[end + len("</html>") :] if end >= 0 else "").strip()


def _find_code(tree: LexborHTMLParser) -> tuple[list[str], list[str]]:
    """List script bodies and the handlers that may do harm, and then the addresses of the other scripts.

    A page or a file in an attribute counts as a script that is one string.
    """
    code, sources = [], []
    for script in tree.tags("script"):
        attributes, body = script.attrs, script.text()
        source = attributes.get("src") or ""
        if body and not any(word in (attributes.get("type") or "") for word in _NOT_CODE):
            code.append(body)
        if source.startswith("data:"):
            code.append(json.dumps(source))
        elif source:
            sources.append(source)
    for element in tree.css(_CARRIERS):
        for name, value in element.attributes.items():
            if value and name in ("onload", "onerror"):
                code.append(value)
            elif value and name == "srcdoc":
                code.append(f"srcdoc = {json.dumps(value)}")
            elif value and value.startswith("data:") and element.tag != "img":
                code.append(json.dumps(value))
    code += filter(_COPIES_OR_FETCHES.search, (element.attrs.get("onclick") or "" for element in tree.css("[onclick]")))
    return code, sources


def _fold_letters(text: str) -> str:
    """Lower the case, and turn the styled and full-width letters that slip past filters into ordinary ones."""
    if text.isascii():
        return text.lower()
    # Piece by piece, since most of a page's markup is ASCII, which takes a much quicker path.
    pieces = (text[start : start + 512] for start in range(0, len(text), 512))
    return "".join((piece if piece.isascii() else unicodedata.normalize("NFKC", piece)).lower() for piece in pieces)
