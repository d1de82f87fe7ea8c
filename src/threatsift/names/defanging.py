"""Undoing the ways in which analysts write an address so that nobody clicks it."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl

_AROUND = "<>\"',;"
# In a syntax that Python and Polars share.
_DEFANGINGS = (
    (r"(?i)\s?[\[({]\s*(\.|dot)\s*[\])}]\s?", "."),
    # Some reports write only one of the two brackets.
    (r"\b\[\.\b|\b\.\]\b", "."),
    (r"\[://\]?|://\]", "://"),
    (r"\[:\]", ":"),
    (r"\[/\]", "/"),
    (r"\[@\]", "@"),
    (r"(?i)^h[x*_]{2}p:", "http:"),
    (r"(?i)^h[x*_]{2}ps:", "https:"),
)
_COMPILED = [(re.compile(pattern), plain) for pattern, plain in _DEFANGINGS]


def refang(text: str) -> str:
    """Return an address as it was before it was defanged, without the quotes or brackets around it."""
    text = text.strip().strip(_AROUND)
    for pattern, plain in _COMPILED:
        text = pattern.sub(plain, text)
    return text


def refang_all(texts: "pl.Series") -> "pl.Series":
    """Do what `refang` does for a whole column."""
    texts = texts.str.strip_chars().str.strip_chars(_AROUND)
    at = texts.str.contains(r"[\[\]({]|^[hH][xX*_]").arg_true()
    if len(at):
        some = texts.gather(at)
        for pattern, plain in _DEFANGINGS:
            some = some.str.replace_all(pattern, plain)
        texts.scatter(at, some)
    return texts
