"""Hashed character n-grams of each part of a URL, and counts of its kinds of character.

The texts of a batch are all its subdomains, then all its own labels, and so on through `VIEWS`.
"""

from typing import Any

import numpy as np

from threatsift._util.arrays import Array
from threatsift._util.kernels import int64, kernel, step
from threatsift._util.texts import Texts

VIEWS = ("subdomain", "own", "suffix", "path")
SUBDOMAIN, OWN, SUFFIX, PATH = range(4)
COUNTS = ("length", "digits", "hyphens", "levels", "capitals", "vowels", "consonants in a row", "digit changes")
SLOT_BITS = 20
# Each slot has a weight from logistic regression and one from naive Bayes, which trusts rare n-grams more.
WEIGHTS_SHAPE = (1 << SLOT_BITS, 2)
_MOST_BYTES = 128
MOST_GRAMS = 6 * (_MOST_BYTES + 2)
_EDGE, _ODD = 1, 0x2545F4914F6CDD1D
_LOWER = np.frombuffer(bytes(range(256)).lower(), np.uint8).copy()
_DIGIT, _HYPHEN, _LEVEL, _VOWEL, _CONSONANT = range(1, 6)
_CLASSES = np.zeros(256, np.uint8)
for _kind, _members in enumerate((b"0123456789", b"-_", b"./", b"aeiouy", b"bcdfghjklmnpqrstvwxz"), 1):
    _CLASSES[list(_members)] = _kind


def sum_views(texts: Texts, weights: Array) -> Array:
    """Sum the weights of the n-grams, scaled for their number. The result is by URL, view and column of `weights`."""
    sums = np.empty((len(texts.starts) - 1, 2), np.float32)
    _add_weights(texts.data, texts.starts, weights, np.empty(MOST_GRAMS, np.uint32), sums)
    return sums.reshape(len(VIEWS), -1, 2).swapaxes(0, 1)


def count_characters(texts: Texts) -> Array:
    """Count the kinds of character. The result is by view, URL and `COUNTS`."""
    counts = np.zeros((len(texts.starts) - 1, len(COUNTS)), np.float32)
    _count(texts.data, texts.starts, counts)
    return counts.reshape(len(VIEWS), -1, len(COUNTS))


@step
def _find_slot(gram: Any, salt: Any) -> Any:
    return ((gram << 4 | salt) * _ODD >> 64 - SLOT_BITS) & (1 << SLOT_BITS) - 1


@step
def fill_slots(data: Array, start: Any, end: Any, view: Any, slots: Array) -> Any:
    """Write the slots of one text's n-grams, and return their number."""
    recent, used, end = int64(_EDGE), 0, min(end, start + _MOST_BYTES)
    if view == SUFFIX or start == end:
        for at in range(start, end):
            recent = recent * 131 + data[at]
        slots[0] = _find_slot(recent, 8 + view)
        return 1
    for at in range(start, end + 1):
        byte = int64(_LOWER[data[at]]) if at < end else int64(_EDGE)
        recent = recent << 8 | (48 if view == PATH and _CLASSES[byte] == _DIGIT else byte)
        slots[used], slots[used + 1] = _find_slot(recent & 0xFFFFFF, view), _find_slot(recent & 0xFFFFFFFF, view + 4)
        # A word means the same anywhere in the host name, so its longer n-grams are shared.
        slots[used + 2] = _find_slot(recent & 0xFFFFFFFFFF, 12 + (view == PATH))
        used += 3
        if view != PATH:
            slots[used], slots[used + 1] = (
                _find_slot(recent & 0xFFFF, 14 + view),
                _find_slot(recent & 0xFFFFFFFFFFFF, 2),
            )
            used += 2
    return used


@kernel
def _add_weights(data: Array, starts: Array, weights: Array, slots: Array, sums: Array) -> None:
    for item in range(len(sums)):
        used = fill_slots(data, starts[item], starts[item + 1], item * len(VIEWS) // len(sums), slots)
        first = second = 0.0
        for at in range(used):
            first, second = first + weights[slots[at], 0], second + weights[slots[at], 1]
        sums[item, 0], sums[item, 1] = first / np.sqrt(used), second / np.sqrt(used)


@kernel
def _count(data: Array, starts: Array, counts: Array) -> None:
    for item in range(len(counts)):
        digits = hyphens = levels = capitals = vowels = run = longest = changes = before = 0
        for at in range(starts[item], starts[item + 1]):
            kind = int64(_CLASSES[_LOWER[data[at]]])
            digits, hyphens, levels = digits + (kind == _DIGIT), hyphens + (kind == _HYPHEN), levels + (kind == _LEVEL)
            capitals, vowels = capitals + (_LOWER[data[at]] != data[at]), vowels + (kind == _VOWEL)
            run = (run + 1) * (kind == _CONSONANT)
            longest = max(longest, run)
            changes += ((kind == _DIGIT) & (before >= _VOWEL)) | ((before == _DIGIT) & (kind >= _VOWEL))
            before = kind
        row, length = counts[item], starts[item + 1] - starts[item]
        row[0], row[1], row[2], row[3] = length, digits, hyphens, levels
        row[4], row[5], row[6], row[7] = capitals, vowels / max(1, length), longest, changes
