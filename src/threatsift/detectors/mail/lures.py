"""The stock phrases of fraud in a batch of messages. A model of free text would learn its training mail's topics."""

import tomllib
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import polars as pl

from threatsift.records.mail import Mail

_MOST_PHRASES = 20
# Unicode's classes of letters and digits would make the patterns larger, and up to a hundred times as slow.
_SHORTHANDS = {
    "~": ".{0,40}?",
    r"[^\w": "[^a-z0-9",
    r"[\d": "[0-9",
    r"\w": "[a-z0-9]",
    r"\d": "[0-9]",
    r"\b": r"(?-u:\b)",
}


def find_lures(mails: Sequence[Mail]) -> list[dict[str, list[str]]]:
    """Return for each message the distinct phrases of each kind in `lures.toml` that its subject or text has."""
    texts = _strip_marks(pl.Series([f"{mail.title}\n{mail.text}" for mail in mails], dtype=pl.String))
    text = pl.col("text")
    found = texts.str.to_lowercase().to_frame("text")
    found = found.select(**{kind: text.str.extract_all(pattern) for kind, pattern in _load_patterns().items()})
    rows = found.iter_rows(named=True)
    return [{kind: list(dict.fromkeys(own))[:_MOST_PHRASES] for kind, own in row.items() if own} for row in rows]


@cache
def _load_patterns() -> dict[str, str]:
    kinds = tomllib.loads(Path(__file__).with_name("lures.toml").read_text(encoding="utf-8"))
    patterns = _strip_marks(pl.Series(["|".join(phrases) for phrases in kinds.values()]))
    return dict(zip(kinds, patterns.str.replace_many(_SHORTHANDS), strict=True))


def _strip_marks(texts: pl.Series) -> pl.Series:
    """Turn ornamental letters into plain ones, and drop accents and invisible characters."""
    return texts.str.normalize("NFKD").str.replace_all(r"[\p{Mn}\p{Cf}]+", "")
