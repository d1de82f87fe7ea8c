"""A commit as a short sequence of word numbers, for the recurrent networks."""

import re
from collections.abc import Mapping, Sequence
from itertools import islice

import numpy as np

from threatsift._util.arrays import Array
from threatsift.records.batches import Commit

LENGTH = 96
_MESSAGE_WORDS = 64
_WORD = re.compile(r"[a-z]{2,24}")
_CHANGED_LINE = re.compile(r"^[-+](?!--|\+\+).*", re.M)
_ADVISORY_WORDS = ("cve", "ghsa")


def list_words(commit: Commit) -> list[str]:
    """List the start of the message, and then of the changed lines. Advisory ids are left out."""
    message = _WORD.findall(commit.message[:2000].decode(errors="replace").lower())
    lines = islice(_CHANGED_LINE.finditer(commit.diff[:20_000].decode(errors="replace").lower()), 60)
    changed = _WORD.findall(" ".join(line[0] for line in lines))
    return [word for word in (*message[:_MESSAGE_WORDS], *changed) if word not in _ADVISORY_WORDS][: 2 * LENGTH]


def encode_words(texts: Sequence[Sequence[str]], numbers: Mapping[str, int]) -> Array:
    """Number the words, backwards after padding with 0, so that the subject is what a network reads last."""
    rows = np.zeros((len(texts), LENGTH), np.int64)
    for row, words in zip(rows, texts, strict=True):
        known = [numbers[word] for word in words if word in numbers][:LENGTH]
        row[LENGTH - len(known) :] = known[::-1]
    return rows
