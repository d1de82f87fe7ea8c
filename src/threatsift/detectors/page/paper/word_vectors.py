"""The published method's view of a page: the mean Word2Vec vector of the text in some of its tags."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
from selectolax.lexbor import LexborHTMLParser

from threatsift._util.arrays import Array

TAG_VIEWS = ("p", "div", "meta", "all")
_TOKEN = re.compile(r"\w+")


def extract_tag_text(tree: LexborHTMLParser, view: str) -> str:
    """Return the text in one of the `TAG_VIEWS`."""
    if view == "all":
        return " ".join(extract_tag_text(tree, tag) for tag in TAG_VIEWS[:-1])
    if view == "meta":
        return " ".join(element.attributes.get("content") or "" for element in tree.tags("meta"))
    # Only the outermost, so that nested text counts once.
    texts, pending = [], [tree.root] if tree.root else []
    while pending:
        element = pending.pop()
        if element.tag == view:
            texts.append(element.text(separator=" "))
        else:
            pending += reversed(list(element.iter()))
    return " ".join(texts)


class WordVectors:
    """Word vectors, each stored as bytes times a scale. Stop words and tokens that are not letters have none."""

    def __init__(self, arrays: Mapping[str, Array]) -> None:
        self.arrays = {name: arrays[name] for name in ("words", "vectors", "scales")}
        self.words = arrays["words"].tobytes().decode().split("\n")
        self._numbers = {word: number for number, word in enumerate(self.words)}

    def number_words(self, text: str) -> Array:
        """Return the number of each word of a text that has a vector."""
        return np.array([self._numbers[word] for word in _TOKEN.findall(text.lower()) if word in self._numbers], int)

    def look_up(self, numbers: Array) -> Array:
        """Return the vectors of the words with these numbers."""
        return np.asarray(self.arrays["vectors"][numbers] * self.arrays["scales"][numbers, None])

    def compute_means(self, texts: Sequence[str]) -> Array:
        """Return the mean vector of each text."""
        means = np.zeros((len(texts), self.arrays["vectors"].shape[1]), np.float32)
        for mean, text in zip(means, texts, strict=True):
            numbers, counts = np.unique(self.number_words(text), return_counts=True)
            mean[:] = counts @ self.look_up(numbers) / max(1, counts.sum())
        return means
