"""From pages to the numbers that the default model weighs. Training and scoring both come through here."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from threatsift._util.arrays import Array
from threatsift._util.kernels import kernel
from threatsift.detectors._shared.bags import SLOTS, VIEW_BITS, Bags
from threatsift.detectors.page.attacks.rules import find_behaviours
from threatsift.detectors.page.attacks.seen import Seen
from threatsift.detectors.page.evidence import PageEvidence
from threatsift.detectors.page.model.tokens import COUNTS, MOST_WORDS, WORDS, tokenise
from threatsift.detectors.page.model.topics import TOPICS
from threatsift.detectors.page.parsing.document import ParsedPage, parse_page, parse_with_scripts
from threatsift.detectors.page.parsing.loads import Load, find_rare_loads
from threatsift.detectors.page.parsing.no_content import EMPTY, UNREAD, explain_no_content
from threatsift.detectors.page.parsing.signs import SIGNS, note_signs
from threatsift.detectors.page.parsing.structure import STRUCTURE, Structure, read_structure
from threatsift.records.pages import Page

DENSE = (*COUNTS, *STRUCTURE, *SIGNS, *TOPICS)
_SIGNS_OF_MARKUP = np.isin(DENSE, ("a", "img", "form", "input", "iframe", "link", "div", "scripts"))


@dataclass(frozen=True)
class MeasuredPages:
    """Pages as the model sees them, with why each has no content, what its scripts do and what it loads."""

    bags: Bags
    # A row per page, in the order of `DENSE`.
    dense: Array
    no_content: list[str | None]
    behaviours: list[list[PageEvidence]]
    loads: list[list[Load]]

    @property
    def is_text_only(self) -> Array:
        """Which pages have no markup. Such a page may be extracted text, whose lack of structure says nothing."""
        return np.asarray(~self.dense.any(1, where=_SIGNS_OF_MARKUP))

    @property
    def is_login(self) -> Array:
        return np.asarray(self.dense[:, DENSE.index("password fields")] > 0)


def measure(
    pages: Sequence[Page], reads_scripts: bool = True
) -> tuple[MeasuredPages, list[ParsedPage], list[Structure]]:
    """Parse and measure pages. Models from before scripts were read take each page as it stands."""
    documents = list(map(parse_with_scripts if reads_scripts else parse_page, pages))
    structures = list(map(read_structure, documents))
    for structure, document in zip(structures, documents, strict=True):
        note_signs(structure, document)
    bags, counts = tokenise(documents)
    values = [[each.values.get(name, 0) for name in (*STRUCTURE, *SIGNS)] for each in structures]
    topics, words = np.zeros((len(pages), len(TOPICS)), np.float32), counts[:, 0].tolist()
    _share_topics(bags.tokens, bags.starts, number_topics(), counts, topics)
    has_topic, statuses = map(any, topics.tolist()), (page.status for page in pages)
    empty = list(map(explain_no_content, documents, structures, words, has_topic, statuses))
    dense = np.concatenate([counts, values, topics], 1, dtype=np.float32)
    if not reads_scripts:
        return MeasuredPages(bags, dense, empty, [[] for _ in pages], [[] for _ in pages]), documents, structures
    seen = list(map(Seen, documents, structures, words))
    empty = list(map(_reconsider_empty, empty, seen))
    behaviours, loads = list(map(find_behaviours, seen)), list(map(find_rare_loads, documents, structures))
    return MeasuredPages(bags, dense, empty, behaviours, loads), documents, structures


def _reconsider_empty(why: str | None, seen: Seen) -> str | None:
    """Return why a page shows nothing, which is `UNREAD` if its scripts may be hiding something."""
    if why and (seen.is_obfuscated or (why.startswith(EMPTY) and seen.may_unpack)):
        return UNREAD
    return why


@kernel
def _share_topics(tokens: Array, starts: Array, numbers: Array, counts: Array, shares: Array) -> None:
    """Work out each topic's share of the words that were read."""
    for page in range(len(shares)):
        for at in range(starts[page], starts[page + 1]):
            if tokens[at].slot >> VIEW_BITS == WORDS and numbers[tokens[at].slot]:
                shares[page, numbers[tokens[at].slot] - 1] += tokens[at].count
        for topic in range(shares.shape[1]):
            shares[page, topic] /= min(counts[page, 0], MOST_WORDS) + 10


@cache
def number_topics() -> Array:
    """Return for each slot the position of its word's topic plus one, or 0."""
    numbers = np.zeros(SLOTS, np.uint8)
    for number, words in enumerate(TOPICS.values(), 1):
        slots = tokenise([parse_page(Page("", words.replace(" ", "<p>")))])[0].tokens["slot"]
        numbers[slots[slots >> VIEW_BITS == WORDS]] = number
    return numbers
