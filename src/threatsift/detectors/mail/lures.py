"""The stock phrases of fraud in a message. A model of free text would learn its training mail's topics."""

import re
import tomllib
import unicodedata
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import re2

from threatsift.records.mail import Mail

_MOST_PHRASES = 40
_MARKS = re.compile("[\u00ad\u0300-\u036f\u200b-\u200f\u2060-\u2064\ufeff]+")


def find_lures(mail: Mail) -> dict[str, list[str]]:
    """Return the distinct phrases of each kind in `lures.toml` that the message's subject or text has."""
    text, lures = _strip_marks(f"{mail.title}\n{mail.text}").lower().encode(), {}
    for kind, pattern in _load_patterns().items():
        phrases = [found[0].decode() for found in islice(pattern.finditer(text), _MOST_PHRASES)]
        if phrases:
            lures[kind] = list(dict.fromkeys(phrases))
    return lures


@cache
def _load_patterns() -> dict[str, Any]:
    """Compile each kind for RE2, whose time grows neither with the number of phrases nor on hostile text."""
    kinds = tomllib.loads(Path(__file__).with_name("lures.toml").read_text(encoding="utf-8"))
    options = re2.Options()
    options.never_capture, options.log_errors = True, False
    joined = {kind: _strip_marks("|".join(phrases)).replace("~", ".{0,40}?") for kind, phrases in kinds.items()}
    return {kind: re2.compile(pattern.encode(), options) for kind, pattern in joined.items()}


def _strip_marks(text: str) -> str:
    """Turn ornamental letters into plain ones, and drop accents and invisible characters."""
    return text if text.isascii() else _MARKS.sub("", unicodedata.normalize("NFKD", text))
