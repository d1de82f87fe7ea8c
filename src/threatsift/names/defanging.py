"""Undoing the ways in which analysts write an address so that nobody clicks it."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl

_AROUND = "<>\"',;"
# In a syntax that Python and Polars share.
_DEFANGINGS = (
    (r"(?i)\s?[\[({]\s*(\.|dot)\s*[\])}]\s?", "."),
    (r"\[://\]", "://"),
    (r"\[:\]", ":"),
    (r"\[/\]", "/"),
    (r"\[@\]", "@"),
    (r"(?i)^h[x*_]{2}p:", "http:"),
    (r"(?i)^h[x*_]{2}ps:", "https:"),
)
_COMPILED = [(re.compile(pattern), plain) for pattern, plain in _DEFANGINGS]


def refang(text: str) -> str:
    text = text.strip().strip(_AROUND)
    for pattern, plain in _COMPILED:
        text = pattern.sub(plain, text)
    return text


def refang_all(texts: "pl.Series") -> "pl.Series":
    texts = texts.str.strip_chars().str.strip_chars(_AROUND)
    if len(at := texts.str.contains(r"[\[({]|^[hH][xX*_]").arg_true()):
        some = texts.gather(at)
        for pattern, plain in _DEFANGINGS:
            some = some.str.replace_all(pattern, plain)
        texts.scatter(at, some)
    return texts
