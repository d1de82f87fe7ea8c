"""From commits to the numbers that a model weighs. Training and scoring both come through here."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from threatsift._util.arrays import Array
from threatsift.detectors._shared.bags import HASH_MASK, SLOTS, VIEW_BITS, Bags
from threatsift.detectors.patch.model import concepts
from threatsift.detectors.patch.model.tokens import MESSAGE, PHRASES, SIZES, VIEWS, hash_words, tokenise
from threatsift.records.batches import Commit

_PLACES = {"subject": concepts.PROSE, "message": concepts.PROSE, "aside": concepts.PROSE}
_PLACES |= dict.fromkeys(("added", "removed", "context"), concepts.CODE)
CONCEPTS = tuple((view, concept) for view, table in _PLACES.items() for concept in table)
DENSE = (*(f"{view}: {concept}" for view, concept in CONCEPTS), *SIZES)


@dataclass(frozen=True)
class MeasuredCommits:
    """The tokens and the dense features of a batch of commits."""

    bags: Bags
    # For each token, its position in `CONCEPTS` plus one, or 0.
    concepts: Array
    # A row per commit, in the order of `DENSE`, as logarithms.
    dense: Array

    def get_size(self, name: str) -> Array:
        """Return one of the `SIZES` for each commit, as a count."""
        return np.asarray(np.expm1(self.dense[:, DENSE.index(name)]).round())

    @property
    def is_c(self) -> Array:
        return np.asarray(2 * self.get_size("C files") > self.get_size("source files"))


def measure(commits: Sequence[Commit], edition: int = 2) -> MeasuredCommits:
    """Measure commits in the edition that a model was trained on. The second added the words of Ruby and Rust."""
    is_keyword, concept_of = _build_lexicon(edition)
    bags, sizes = tokenise(commits, is_keyword, edition)
    named, width = concept_of[bags.tokens["slot"]] * (bags.tokens["count"] > 0), len(CONCEPTS) + 1
    counts = np.bincount(bags.owners * width + named, minlength=len(commits) * width).reshape(-1, width)
    return MeasuredCommits(bags, named, np.log1p(np.hstack([counts[:, 1:], sizes], dtype=np.float32)))


@cache
def _build_lexicon(edition: int) -> tuple[Array, Array]:
    keywords, more = (concepts.MORE_KEYWORDS, concepts.MORE) if edition > 1 else ("", {})
    is_keyword, concept_of = np.zeros(HASH_MASK + 1, np.bool_), np.zeros(SLOTS, np.uint8)
    is_keyword[hash_words(f"{concepts.KEYWORDS} {keywords}", MESSAGE)] = True
    for number, (view, concept) in enumerate(CONCEPTS, 1):
        spellings = [*_PLACES[view][concept].split(), *more.get(concept, "").split()]
        words = hash_words(" ".join(word for word in spellings if "_" not in word), MESSAGE)
        concept_of[VIEWS.index(view) << VIEW_BITS | words] = number
        for phrase in (word for word in spellings if "_" in word and view == "message"):
            concept_of[PHRASES << VIEW_BITS | hash_words(phrase, PHRASES)] = number
    return is_keyword, concept_of
