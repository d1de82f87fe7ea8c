"""From tokens to the numbers that a model weighs. Training and scoring both come through here."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from threatsift.arrays import Array
from threatsift.batches import Commit
from threatsift.detectors.patch import concepts, tokens
from threatsift.detectors.patch.tokens import HASH_MASK, SIZES, VIEW_BITS, VIEWS, Tokeniser, Tokens
from threatsift.kernels import kernel

_PLACES = {"subject": concepts.PROSE, "message": concepts.PROSE, "aside": concepts.PROSE}
_PLACES |= dict.fromkeys(("added", "removed", "context"), concepts.CODE)
CONCEPTS = tuple((view, concept) for view, table in _PLACES.items() for concept in table)
DENSE = (*(f"{view}: {concept}" for view, concept in CONCEPTS), *SIZES)
SLOTS = len(VIEWS) << VIEW_BITS


@dataclass(frozen=True)
class Measured:
    tokens: Tokens
    # A row per commit, in the order of `DENSE`.
    dense: Array

    def size(self, name: str) -> Array:
        return self.tokens.sizes[:, SIZES.index(name)]

    @property
    def is_c(self) -> Array:
        return np.asarray(2 * self.size("C files") > self.size("source files"))

    @cached_property
    def owners(self) -> Array:
        """The commit of each token."""
        return np.repeat(np.arange(len(self.dense)), np.diff(self.tokens.starts))


class Extractor:
    def __init__(self) -> None:
        self._tokenise = Tokeniser(concepts.KEYWORDS)
        # For each slot, its position in `CONCEPTS` plus one.
        self.concept_of = np.zeros(SLOTS, np.uint8)
        for number, (view, concept) in enumerate(CONCEPTS, 1):
            spellings = _PLACES[view][concept].split()
            words = self._tokenise.slots_of(" ".join(word for word in spellings if "_" not in word), tokens.MESSAGE)
            self.concept_of[VIEWS.index(view) << VIEW_BITS | words & HASH_MASK] = number
            for phrase in (word for word in spellings if "_" in word and view == "message"):
                self.concept_of[self._tokenise.slots_of(phrase, tokens.PHRASES)] = number

    def __call__(self, commits: Sequence[Commit]) -> Measured:
        found = self._tokenise(commits)
        counts = np.zeros((len(commits), len(CONCEPTS) + 1), np.float32)
        _count_concepts(found.tokens, found.starts, self.concept_of, counts)
        return Measured(found, np.log1p(np.hstack([counts[:, 1:], found.sizes])))


@cache
def shared_extractor() -> Extractor:
    return Extractor()


def token_values(found: Tokens, rarities: Array) -> Array:
    """Each token's rarity, with every view of every commit scaled to a length of about one."""
    values = np.empty(len(found.tokens), np.float32)
    _normalise(found.tokens, found.starts, rarities, np.empty(len(VIEWS), np.float32), values)
    return values


@kernel
def _count_concepts(found: Array, starts: Array, concept_of: Array, counts: Array) -> None:
    for commit in range(len(counts)):
        for token in found[starts[commit] : starts[commit + 1]]:
            counts[commit, concept_of[token.slot]] += token.count > 0


@kernel
def _normalise(found: Array, starts: Array, rarities: Array, lengths: Array, values: Array) -> None:
    for commit in range(len(starts) - 1):
        # Not from zero, so that a view with a single word does not speak as loudly as a full one.
        lengths[:] = 25
        for at in range(starts[commit], starts[commit + 1]):
            values[at] = rarities[found[at].slot] if found[at].count else 0
            lengths[found[at].slot >> VIEW_BITS] += values[at] ** 2
        for at in range(starts[commit], starts[commit + 1]):
            values[at] /= np.sqrt(lengths[found[at].slot >> VIEW_BITS])
