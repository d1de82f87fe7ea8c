"""Excerpts of a diff, and the words and lines that moved the score of an `Ensemble`."""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from threatsift._util.arrays import Array
from threatsift._util.phrases import quote
from threatsift.detectors._shared.bags import VIEW_BITS
from threatsift.detectors.patch.model import tokens
from threatsift.detectors.patch.model.features import CONCEPTS
from threatsift.records.batches import Commit

_WORDS = {tokens.PHRASES: re.compile(rb"[a-zA-Z]+[^a-zA-Z]{1,3}[a-zA-Z]+")}
_WORD = re.compile(rb"[a-zA-Z]+")
_LEAST_PUSH = 0.03
_MOST_TOKENS, _MOST_WORDS, _MOST_LINES, _EXCERPT_LINES = 24, 5, 2, 40


def get_word_pattern(view: int) -> re.Pattern[bytes]:
    """Return the pattern of the whole word or phrase that a token of this view begins."""
    return _WORDS.get(view, _WORD)


def explain_commit(
    commit: Commit, found: Array, pushes: Array, concepts: Array, dense: Array
) -> tuple[list[str], list[str]]:
    """Return the reasons, and the diff lines among them. `concepts` numbers each of the `found` tokens' concept."""
    # What a concept adds is shared among the words that spell it.
    shares = np.append(0, dense[: len(CONCEPTS)]) / np.bincount(concepts, minlength=len(CONCEPTS) + 1).clip(1)
    pushes = pushes + shares[concepts]
    top = [at for at in np.argsort(-pushes)[:_MOST_TOKENS].tolist() if pushes[at] > 0]
    words: dict[str, float] = defaultdict(float)
    lines: dict[str, float] = defaultdict(float)
    roles: dict[str, str] = {}
    for (slot, _, at), push, concept in zip(
        found[top].tolist(), pushes[top].tolist(), concepts[top].tolist(), strict=True
    ):
        view = slot >> VIEW_BITS
        if view <= tokens.PHRASES:
            word = get_word_pattern(view).match(commit.message, at)
            if word:
                words[" ".join(word[0].decode(errors="replace").lower().split())] += push
        elif view not in (tokens.CONTEXT, tokens.PATHS):
            line = commit.diff[commit.diff.rfind(b"\n", 0, at) + 1 : at + 200].partition(b"\n")[0]
            text = line.decode(errors="replace").rstrip()
            lines[text] += push
            if concept and view in (tokens.ADDED, tokens.REMOVED):
                roles.setdefault(text, f" ({CONCEPTS[concept - 1][1]})")
    said, shown = _pick_strongest(words, _MOST_WORDS), _pick_strongest(lines, _MOST_LINES)
    said = [word for word in said if not any(word in other.split() for other in said if other != word)]
    reasons = [f"the message says {', '.join(map(quote, said))}"] if said else []
    reasons += [
        f"it {'adds' if line[0] == '+' else 'removes'} {quote(line[1:])}{roles.get(line, '')}" for line in shown
    ]
    return reasons, shown


def _pick_strongest(pushes: dict[str, float], most: int) -> list[str]:
    return [text for text in sorted(pushes, key=lambda text: -pushes[text])[:most] if pushes[text] >= _LEAST_PUSH]


def cut_excerpt(commit: Commit, quoted_lines: list[str]) -> list[str]:
    """Return the start of the diff, or else what surrounds the quoted lines."""
    return list(_pick_lines(commit.diff.decode(errors="replace").split("\n"), quoted_lines))


def _pick_lines(lines: list[str], quoted_lines: list[str]) -> Iterator[str]:
    wanted = set(range(min(len(lines), _EXCERPT_LINES)))
    if len(lines) > _EXCERPT_LINES and quoted_lines:
        wanted = set()
        for text in quoted_lines:
            at = next((at for at, line in enumerate(lines) if line.startswith(text)), 0)
            wanted |= {*range(max(0, at - 6), min(len(lines), at + 9))}
            wanted.add(next((above for above in range(at, 0, -1) if lines[above].startswith("+++ ")), 0))
    for at in sorted(wanted):
        if at and at - 1 not in wanted:
            yield "…"
        yield lines[at][:240].rstrip()
