"""The stock phrases of fraud in a message. A model of free text would learn its training mail's topics."""

import re
import tomllib
import unicodedata
from functools import cache
from itertools import groupby, islice
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import re2

from threatsift.records.mail import Mail

_MOST_PHRASES = 40
_MARKS = re.compile("[\u00ad\u0300-\u036f\u200b-\u200f\u2060-\u2064\ufeff]+")
_OPTIONS = re2.Options()
_OPTIONS.never_capture, _OPTIONS.log_errors = True, False
# Hostile text can fill this much memory for each pattern. Past it, RE2 searches more slowly.
_OPTIONS.max_mem = 2 << 20


class _Phrase(NamedTuple):
    kind: str
    pattern: bytes


def find_lures(mail: Mail) -> dict[str, list[str]]:
    """Return the distinct phrases of each kind in `lures.toml` that the message's subject or text has."""
    text, lures = _strip_marks(f"{mail.title}\n{mail.text}").lower().encode(), {}
    phrases, matcher = _load_phrases()
    # Searching for all phrases of a kind at once is slow, since their gaps multiply the states of the search.
    for kind, present in groupby((phrases[at] for at in sorted(matcher.Match(text) or ())), attrgetter("kind")):
        matches = re2.finditer(b"|".join(each.pattern for each in present), text, _OPTIONS)
        lures[kind] = list(dict.fromkeys(found[0].decode() for found in islice(matches, _MOST_PHRASES)))
    return lures


@cache
def _load_phrases() -> tuple[list[_Phrase], Any]:
    """Return all phrases, and a filter that tells which of them a text has. RE2 takes linear time on hostile text."""
    kinds = tomllib.loads(Path(__file__).with_name("lures.toml").read_text(encoding="utf-8"))
    phrases = [
        _Phrase(kind, _strip_marks(each).replace("~", ".{0,40}?").encode()) for kind in kinds for each in kinds[kind]
    ]
    matcher = re2.Filter()
    for phrase in phrases:
        matcher.Add(phrase.pattern, _OPTIONS)
    matcher.Compile()
    return phrases, matcher


def _strip_marks(text: str) -> str:
    """Turn ornamental letters into plain ones, and drop accents and invisible characters."""
    return text if text.isascii() else _MARKS.sub("", unicodedata.normalize("NFKD", text))
