"""Undoing the ways in which analysts write an address so that nobody clicks it."""

import re

_DEFANGINGS = (
    (re.compile(r"[\[({]\s*(\.|dot)\s*[\])}]", re.I), "."),
    (re.compile(r"\[(:|://|/|@)\]"), r"\1"),
    (re.compile(r"^h[x*_]{2}p(s?)(?=:)", re.I), r"http\1"),
)


def refanged(text: str) -> str:
    text = text.strip().strip("<>\"',;")
    for pattern, plain in _DEFANGINGS:
        text = pattern.sub(plain, text)
    return text
