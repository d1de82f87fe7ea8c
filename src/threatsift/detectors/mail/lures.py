"""The stock phrases of fraud in a batch of messages. A model of free text would learn its training mail's topics."""

import tomllib
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import polars as pl

from threatsift.records.mail import Mail


def find_lures(mails: Sequence[Mail]) -> list[dict[str, str]]:
    """Return for each message the first phrase of each kind in `lures.toml` that its subject or text has."""
    texts = _strip_marks(pl.Series([f"{mail.title}\n{mail.text}" for mail in mails])).str.to_lowercase()
    found = {kind: texts.str.extract(pattern, 0).to_list() for kind, pattern in _load_patterns().items()}
    return [{kind: phrases[row] for kind, phrases in found.items() if phrases[row]} for row in range(len(mails))]


@cache
def _load_patterns() -> dict[str, str]:
    kinds = tomllib.loads(Path(__file__).with_name("lures.toml").read_text(encoding="utf-8"))
    patterns = _strip_marks(pl.Series(["|".join(phrases) for phrases in kinds.values()]))
    # Unicode's classes of letters and digits would make the patterns several times as large and as slow.
    patterns = patterns.str.replace_many({"~": ".{0,40}?", r"[^\w": "[^a-z0-9", r"\w": "[a-z0-9]", r"\d": "[0-9]"})
    return dict(zip(kinds, patterns, strict=True))


def _strip_marks(texts: pl.Series) -> pl.Series:
    """Turn ornamental letters into plain ones, and drop accents and invisible characters."""
    return texts.str.normalize("NFKD").str.replace_all(r"[\p{Mn}\p{Cf}]+", "")
