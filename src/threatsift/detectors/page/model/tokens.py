"""Cutting a document's markup into hashed words, in any script, and counting its tags."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from threatsift._util.arrays import Array
from threatsift._util.kernels import int64, kernel, step
from threatsift.detectors._shared.bags import Bag, Bags, fold, gather_bags, note
from threatsift.detectors.page.parsing.document import ParsedPage

VIEWS = ("words", "phrases", "title", "tags", "attributes")
WORDS, PHRASES, TITLE, TAGS, ATTRIBUTES = range(len(VIEWS))
COUNTED_TAGS = ("a", "img", "form", "input", "button", "iframe", "meta", "link", "div", "p", "li", "h1", "h2", "table")
COUNTS = ("words", "tags", *COUNTED_TAGS)

_PACKED_TAGS = np.array([int.from_bytes(tag.encode()) for tag in COUNTED_TAGS])
_TITLE = int.from_bytes(b"title")
# The attributes whose values are read. Those of the first two are shown to the visitor, so they are words.
_READ = np.array(
    [int.from_bytes(name[-7:]) for name in b"placeholder alt name id class type action src href rel".split()]
)
_OPEN, _CLOSE, _SLASH, _BANG, _QUOTE, _EQUALS, _SPACE, _AMPERSAND, _SEMICOLON, _AT, _DASH, _COLON = b'<>/!"= &;@-:'
MOST_WORDS, _MOST_TAGS, _MOST_VALUE_LETTERS = 700, 400, 60
_LETTER, _IDEOGRAPH, _ARABIC, _DAMAGED, _INVISIBLE = 1, 2, 3, 4, 5
_KINDS = np.zeros(0x10000, np.uint8)
_KINDS[97:123] = _KINDS[0xDF:0x2000] = _LETTER
_KINDS[0x600:0x700], _KINDS[0xFFFD], _KINDS[[0xAD, 0x200B, 0x200C, 0x200D, 0x2060]] = _ARABIC, _DAMAGED, _INVISIBLE
# Scripts without spaces are read two characters at a time.
_KINDS[0xE00:0xF00] = _KINDS[0x3040:0xD7B0] = _IDEOGRAPH


def tokenise(documents: Sequence[ParsedPage]) -> tuple[Bags, Array]:
    """Return the hashed tokens of each document, and a row of `COUNTS` for each."""
    counts = np.zeros((len(documents), len(COUNTS)), np.float32)

    def fill(position: int, document: ParsedPage, bag: Bag) -> None:
        _read(np.frombuffer(document.markup.encode("utf-32-le", "replace"), np.uint32), _KINDS, bag, counts[position])

    return gather_bags(documents, fill), counts


@step
def _get_kind(kinds: Array, character: Any) -> Any:
    return int64(kinds[character]) if character < len(kinds) else 0


@step
def _find(text: Array, at: int, end: int, character: int) -> int:
    # An unsigned index spares the test for a negative one.
    while at < end and text[np.uint64(at)] != character:
        at += 1
    return at


@step
def _is_blank(text: Array, at: int, end: int) -> bool:
    while at < end and text[np.uint64(at)] <= _SPACE:
        at += 1
    return at == end


@step
def _skip_address(text: Array, at: int, end: int) -> int:
    """Skip an e-mail address. They were replaced in the training pages, so none is read."""
    after, is_address = at, False
    while after < min(end, at + 80) and _SPACE < text[after] < 128:
        is_address, after = is_address or text[after] == _AT, after + 1
    return after if is_address else at


@kernel
def _read_words(text: Array, at: int, end: int, kinds: Array, bag: Bag, view: int, salt: int, most: int) -> int:
    """Note the first `most` words, and return how many there are."""
    count, previous, previous_at, first = 0, 0, at, at
    while at < end:
        if at == first or text[at - 1] <= _SPACE:
            at = _skip_address(text, at, end)
        if at == end:
            break
        start, kind = at, _get_kind(kinds, text[at])
        if kind == 0 or kind == _INVISIBLE:
            at = _find(text, at, min(end, at + 6), _SEMICOLON) if text[at] == _AMPERSAND else at + 1
            continue
        hashed, seen = salt, 0
        if kind == _IDEOGRAPH:
            hashed, at = fold(fold(salt, text[at]), text[min(at + 1, end - 1)]), at + 1
        while kind != _IDEOGRAPH and at < end:
            letter = _get_kind(kinds, text[at])
            if letter == 0 or letter == _IDEOGRAPH:
                break
            hashed = hashed if letter == _INVISIBLE else fold(hashed, text[at])
            seen, at = seen | 1 << letter, at + 1
        count += 1 if kind != _IDEOGRAPH else (at - first) & 1
        # Wrongly decoded words mark one collector's pages, and not phishing.
        is_damaged = seen >> _DAMAGED & 1 | seen >> _ARABIC & seen >> _LETTER & 1
        if count <= most and not is_damaged and (at - start > 1 or kind == _IDEOGRAPH):
            note(bag, view, hashed, start)
            if view == WORDS and previous and kind != _IDEOGRAPH:
                note(bag, PHRASES, fold(previous * 3, hashed), previous_at)
            previous, previous_at = hashed, start
    return count


@step
def _read_name(text: Array, at: int) -> tuple[int, int]:
    """Return a tag's or attribute's last seven letters as a number, and where it ends."""
    packed = 0
    while at < len(text) and text[at] != _SPACE and text[at] != _CLOSE and text[at] != _EQUALS:
        packed, at = (packed << 8 | int64(text[at]) & 255) & (1 << 56) - 1, at + 1
    return packed, at


@step
def _read_attributes(text: Array, at: int, tag: int, kinds: Array, bag: Bag, wanted: bool) -> int:
    while at < len(text) and text[at] == _SPACE:
        name, after = _read_name(text, at + 1)
        end = _find(text, min(after + 2, len(text)), len(text), _QUOTE)
        start = after + 2
        # Embedded data was dropped from the training pages.
        is_data = start + 5 <= end and text[start + 4] == _COLON and text[start] == 100
        for known in range(len(_READ) if wanted and not is_data else 0):
            if name == _READ[known]:
                view, salt = (WORDS, 1) if known < 2 else (ATTRIBUTES, fold(name, tag if known > 4 else 0))
                note(bag, TAGS, fold(tag, name), at + 1)
                _read_words(text, start, min(end, start + _MOST_VALUE_LETTERS), kinds, bag, view, salt, 8)
        at = end + 1
    return at


@kernel
def _read(text: Array, kinds: Array, bag: Bag, counts: Array) -> None:
    at, tag, older = 0, 0, 0
    while at < len(text):
        end = _find(text, at, len(text), _OPEN)
        if not _is_blank(text, at, end):
            counts[0] += _read_words(text, at, end, kinds, bag, WORDS, 1, MOST_WORDS - int(counts[0]))
        if tag == _TITLE and counts[1] < _MOST_TAGS:
            _read_words(text, at, end, kinds, bag, TITLE, 1, 20)
        at = end + 1
        if at + 3 < len(text) and text[at] == _BANG and text[at + 1] == _DASH:
            at += 3
            while at < len(text) and not (text[at] == _CLOSE and text[at - 1] == text[at - 2] == _DASH):
                at += 1
        elif at < len(text) and text[at] != _SLASH and text[at] != _BANG:
            older, previous = tag, older
            tag, at = _read_name(text, at)
            counts[1] += 1
            for known in range(len(_PACKED_TAGS)):
                if tag == _PACKED_TAGS[known]:
                    counts[2 + known] += 1
            wanted = counts[1] < _MOST_TAGS
            if wanted:
                note(bag, TAGS, fold(fold(fold(1, previous), older), tag), end)
            at = _read_attributes(text, at, tag, kinds, bag, wanted)
        at = _find(text, at, len(text), _CLOSE) + 1
