"""A page parsed into what training and scoring both see."""

import unicodedata
from dataclasses import dataclass

from selectolax.lexbor import LexborHTMLParser

from threatsift.records.batches import Page


@dataclass(frozen=True)
class Document:
    tree: LexborHTMLParser
    # The tree written out again in lower case, so that tags are balanced and every value is quoted.
    markup: str
    title: str
    scripts: int


def parsed(page: Page) -> Document:
    html = page.html.encode(errors="replace")
    tree = LexborHTMLParser(html)
    scripts = len(tree.tags("script"))
    tree.strip_tags(["script", "style", "noscript", "template"])
    title = tree.css_first("title")
    return Document(
        tree, _plain(tree.html or ""), _plain(" ".join(title.text().split()))[:200] if title else "", scripts
    )


def _plain(text: str) -> str:
    """Styled and full-width letters, which are used to slip past filters, become ordinary ones."""
    # Piece by piece, since most of a page's markup is ASCII, which takes a much quicker path.
    pieces = (text[start : start + 512] for start in range(0, len(text), 512))
    return "".join((piece if piece.isascii() else unicodedata.normalize("NFKC", piece)).lower() for piece in pieces)
