"""The words and phrases in `words.toml`."""

import re
import tomllib
from functools import cache
from pathlib import Path

WORDS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


@cache
def compile_any(table: str, kind: str) -> re.Pattern[str]:
    """Return one pattern that matches any of the expressions of a kind."""
    return re.compile("|".join(WORDS[table][kind]))


def find_each(kind: str, text: str) -> list[str]:
    """Return the first match in a text of each phrase of a kind."""
    matches = (re.search(phrase, text) for phrase in WORDS["phrases"][kind])
    return [match[0] for match in matches if match]
