"""From pages to the numbers that the default model weighs. Training and scoring both come through here."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from threatsift._util.arrays import Array
from threatsift.detectors._shared.bags import SLOTS, VIEW_BITS, Bags
from threatsift.detectors.page.document import Document, parsed, with_scripts_read
from threatsift.detectors.page.no_content import why_no_content
from threatsift.detectors.page.scripts.behaviours import Evidence, behaviours_of
from threatsift.detectors.page.signs import SIGNS, note_signs
from threatsift.detectors.page.structure import STRUCTURE, Structure, structure_of
from threatsift.detectors.page.tokens import COUNTS, MOST_WORDS, WORDS, tokenised
from threatsift.detectors.page.topics import TOPICS
from threatsift.records.batches import Page

DENSE = (*COUNTS, *STRUCTURE, *SIGNS, *TOPICS)
_SIGNS_OF_MARKUP = [DENSE.index(name) for name in ("a", "img", "form", "input", "iframe", "link", "div", "scripts")]


@dataclass(frozen=True)
class Measured:
    bags: Bags
    # A row per page, in the order of `DENSE`.
    dense: Array
    no_content: list[str | None]
    behaviours: list[list[Evidence]]

    @property
    def is_text_only(self) -> Array:
        """Such as a page's extracted text, whose lack of structure says nothing."""
        return np.asarray(~self.dense[:, _SIGNS_OF_MARKUP].any(1))

    @property
    def is_login(self) -> Array:
        return np.asarray(self.dense[:, DENSE.index("password fields")] > 0)


def measure(pages: Sequence[Page], reads_scripts: bool = True) -> tuple[Measured, list[Document], list[Structure]]:
    documents = list(map(with_scripts_read if reads_scripts else parsed, pages))
    structures = list(map(structure_of, documents))
    for structure, document in zip(structures, documents, strict=True):
        note_signs(structure, document)
    bags, counts = tokenised(documents)
    values = np.array([[each.values[name] for name in (*STRUCTURE, *SIGNS)] for each in structures], np.float32)
    topics, statuses = _topics(bags, counts[:, 0]), (page.status for page in pages)
    empty = list(map(why_no_content, documents, structures, counts[:, 0], topics.sum(1) > 0, statuses))
    behaviours = list(map(behaviours_of, documents, structures, counts[:, 0])) if reads_scripts else [[] for _ in pages]
    return Measured(bags, np.hstack([counts, values, topics]), empty, behaviours), documents, structures


def _topics(bags: Bags, words: Array) -> Array:
    """Each topic's share of the words that were read."""
    places = bags.owners * (len(TOPICS) + 1) + topic_numbers()[bags.tokens["slot"]]
    counts = np.bincount(places, bags.tokens["count"], len(bags) * (len(TOPICS) + 1)).reshape(len(bags), -1)
    return np.asarray(counts[:, 1:] / (np.minimum(words, MOST_WORDS)[:, None] + 10), np.float32)


@cache
def topic_numbers() -> Array:
    """For each slot, the position of its word's topic plus one, or 0."""
    numbers = np.zeros(SLOTS, np.uint8)
    for number, words in enumerate(TOPICS.values(), 1):
        slots = tokenised([parsed(Page("", words.replace(" ", "<p>")))])[0].tokens["slot"]
        numbers[slots[slots >> VIEW_BITS == WORDS]] = number
    return numbers
