"""Undoing the ways in which analysts write an address so that nobody clicks it."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl

_AROUND = "<>\"',;"
# Each pattern is in a syntax that Python and Polars share, and has its replacement as Polars writes one.
_DEFANGINGS = {
    r"(?i)\s?[\[({]\s*(?:\.|dot)\s*[\])}]\s?": ".",
    r"[\[({](:|://|:/|//|/|@)[\])}]": "${1}",
    # Some reports write only one of the two brackets.
    r"\b\[\.\b|\b\.\]\b": ".",
    r"\[://|://\]": "://",
    r"(?i)\b(?:h[x*_]{2}p|h\[(?:tt|xx)\]p|htxp|hxtp|meow)(?:(s)|\[(s)\])?:(?://|\\\\)": "http${1}${2}://",
    r"(?i)^h[x*_]{2}p(s?):": "http${1}:",
    r"(?i)\bfxp(s?)://": "ftp${1}://",
    # The rows above keep the letter case of the s.
    r"\bhttpS:": "https:",
}
_COMPILED = {re.compile(pattern): re.sub(r"\$\{(\d)\}", r"\\\1", plain) for pattern, plain in _DEFANGINGS.items()}
# Few texts match this, and only those are searched for each pattern.
_MAY_BE_DEFANGED = re.compile(r"[\[\]({]|(?:[xX*_][tT]?[pP]|[mM][eE][oO][wW])[sS]?:")


def refang(text: str) -> str:
    """Return an address as it was before it was defanged, without the quotes or brackets around it."""
    text = text.strip().strip(_AROUND)
    if _MAY_BE_DEFANGED.search(text):
        for pattern, plain in _COMPILED.items():
            text = pattern.sub(plain, text)
    return text


def refang_all(texts: "pl.Series") -> "pl.Series":
    """Do what `refang` does for a whole column."""
    return refang_lines(texts.str.strip_chars().str.strip_chars(_AROUND))


def refang_lines(lines: "pl.Series") -> "pl.Series":
    """Undo the defanging of every address in these lines, and leave their other text as it is."""
    at = lines.str.contains(_MAY_BE_DEFANGED.pattern).arg_true()
    if not len(at):
        return lines
    some = lines.gather(at)
    for pattern, plain in _DEFANGINGS.items():
        some = some.str.replace_all(pattern, plain)
    return lines.clone().scatter(at, some)
