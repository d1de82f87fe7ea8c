"""Regular expressions on columns of any length.

Polars keeps only 32 compiled expressions, and judging a URL takes more. It would compile them all again for each call,
which costs more than matching a few texts, so short columns go to RE2. Both take linear time.
"""

from functools import cache
from typing import Any

import polars as pl
import re2

_SHORT_COLUMN = 32


def match_all(texts: pl.Series, pattern: str) -> pl.Series:
    r"""Say for each text whether it has a match. `\w` and `\d` stand for ASCII only."""
    if len(texts) > _SHORT_COLUMN:
        return texts.str.contains(pattern.replace(r"\w", "[0-9A-Za-z_]").replace(r"\d", "[0-9]"))
    search = _compile(pattern).search
    return pl.Series(texts.name, [None if text is None else bool(search(text)) for text in texts.to_list()], pl.Boolean)


@cache
def _compile(pattern: str) -> Any:
    return re2.compile(pattern)
