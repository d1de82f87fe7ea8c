"""Cutting commits into hashed tokens, by where each stands."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from threatsift._util.arrays import Array
from threatsift._util.kernels import int64, kernel, step
from threatsift.detectors._shared.bags import HASH_MASK, VIEW_BITS, Bag, Bags, fold, gather_bags, note
from threatsift.detectors.patch.model.paths import CODE_SUFFIXES, FILE_ROLES, SOURCE, find_role_among
from threatsift.records.batches import Commit

VIEWS = ("subject", "message", "phrases", "added", "removed", "kept", "shapes", "context", "paths", "aside")
SUBJECT, MESSAGE, PHRASES, ADDED, REMOVED, KEPT, SHAPES, CONTEXT, PATHS, ASIDE = range(len(VIEWS))
# Per role of file: files, added lines, removed lines. Then these:
SIZES = (
    *(f"{role} {what}" for role in FILE_ROLES for what in ("files", "lines added", "lines removed")),
    "hunks", "new files", "comment lines added", "message bytes", "subject bytes", "C files",
)  # fmt: skip
_HUNKS, _NEW_FILES, _COMMENTS, _MESSAGE_BYTES, _SUBJECT_BYTES, _C_FILES = range(3 * len(FILE_ROLES), len(SIZES))

# "Sanitize", "sanitise" and "sanitizing" are one token.
_STEM_LETTERS = 6
_NEWLINE, _SPACE, _PLUS, _MINUS, _AT, _QUOTE, _APOSTROPHE, _SLASH, _STAR, _HASH = b"\n +-@\"'/*#"
_LOWER, _UPPER, _DIGIT, _SYMBOL = 1, 2, 3, 4
_KINDS = np.zeros(256, np.uint8)
_KINDS[33:127] = _SYMBOL
_KINDS[97:123], _KINDS[65:91], _KINDS[48:58], _KINDS[95] = _LOWER, _UPPER, _DIGIT, 0


def tokenise(commits: Sequence[Commit], is_keyword: Array, edition: int = 2) -> tuple[Bags, Array]:
    """Return the tokens and the `SIZES` of these commits."""
    sizes = np.zeros((len(commits), len(SIZES)), np.float32)

    def fill(position: int, commit: Commit, bag: Bag) -> None:
        message, diff = np.frombuffer(commit.message, np.uint8), np.frombuffer(commit.diff, np.uint8)
        _read(message, diff, is_keyword, CODE_SUFFIXES[edition], bag, sizes[position])

    return gather_bags(commits, fill), sizes


def hash_words(text: str, view: int) -> Array:
    """Return the hashes of the words or phrases of a text, as they would be in any view."""
    slots = tokenise([Commit("", text.encode(), b"")], np.zeros(0, np.bool_))[0].tokens["slot"]
    return np.asarray(slots[slots >> VIEW_BITS == view] & HASH_MASK)


@step
def _read_word(text: Array, at: int, end: int) -> tuple[int, int]:
    """Return the hash and the end of the word at `at`. `readHTTPHeader` is three words."""
    hashed, start = 1, at
    while at < end:
        kind = _KINDS[text[at]]
        if kind != _LOWER and kind != _UPPER:
            break
        if kind == _UPPER and at > start:
            opens_word = at + 2 < end and _KINDS[text[at + 1]] == _LOWER and _KINDS[text[at + 2]] == _LOWER
            if opens_word or _KINDS[text[at - 1]] == _LOWER:
                break
        if at - start < _STEM_LETTERS:
            hashed = hashed << 5 | text[at] & 31
        at += 1
    return fold(0, hashed), at


@kernel
def _read_words(text: Array, at: int, end: int, view: int, bag: Bag) -> None:
    previous, previous_at = 0, at
    while at < end:
        if _KINDS[text[at]] != _LOWER and _KINDS[text[at]] != _UPPER:
            at += 1
            continue
        hashed, after = _read_word(text, at, end)
        if after - at > 1:
            note(bag, view, hashed, at)
            if view == MESSAGE and previous:
                note(bag, PHRASES, fold(previous * 3, hashed), previous_at)
            previous, previous_at = hashed, at
        at = after


@kernel
def _read_shape(text: Array, at: int, end: int, is_keyword: Array, bag: Bag) -> None:
    """Note runs of three of a changed line's keywords and symbols, with all names alike and all numbers alike."""
    line, sign = at, int64(text[at])
    older, old, at = 0, 0, at + 1
    while at < end:
        kind = _KINDS[text[at]]
        if kind == _LOWER or kind == _UPPER:
            part, at = _read_word(text, at, end)
            part = part if is_keyword[part & HASH_MASK] else 1
        else:
            part, at = int64(text[at]) if kind == _SYMBOL else 2 if kind == _DIGIT else 0, at + 1
            while (part == _QUOTE or part == _APOSTROPHE) and at < end:
                at += 1
                if text[at - 1] == part:
                    break
        if part and not (old == part and 0 < part <= 2) and not (old == 1 and part == 2):
            note(bag, SHAPES, fold(fold(fold(sign, older), old), part), line)
            older, old = old, part


@step
def _find_line_end(text: Array, at: int) -> int:
    while at < len(text) and text[at] != _NEWLINE:
        at += 1
    return at


@step
def _opens_with(text: Array, at: int, mark: int) -> Any:
    return at + 4 <= len(text) and text[at] == text[at + 1] == text[at + 2] == mark and text[at + 3] == _SPACE


@step
def _is_comment(text: Array, at: int, end: int) -> Any:
    while at < end and text[at] <= _SPACE:
        at += 1
    if at + 1 >= end:
        return at < end and text[at] == _STAR
    first, second = text[at], text[at + 1]
    opens = first == _SLASH and (second == _SLASH or second == _STAR)
    return opens or ((first == _STAR or first == _HASH) and (second == _SPACE or second == _SLASH))


@kernel
def _read(message: Array, diff: Array, is_keyword: Array, code_suffixes: Array, bag: Bag, sizes: Array) -> None:
    """Fill the bag and `sizes`."""
    sizes[_MESSAGE_BYTES], sizes[_SUBJECT_BYTES] = len(message), _find_line_end(message, 0)
    _read_words(message, 0, _find_line_end(message, 0), SUBJECT, bag)
    _read_words(message, 0, min(len(message), 4000), MESSAGE, bag)
    # Source files first, so that no amount of tests or documents crowds them out.
    for wants_source in (True, False):
        at, role = 0, SOURCE
        while at < len(diff):
            end, first = _find_line_end(diff, at), diff[at]
            if _opens_with(diff, at, _MINUS) and _opens_with(diff, end + 1, _PLUS):
                old, at, end = at, end + 1, _find_line_end(diff, end + 1)
                is_deleted = at + 4 < end and diff[at + 4] == _SLASH
                path, path_end = (old + 4, at - 1) if is_deleted else (at + 4, end)
                role, is_c = find_role_among(diff[path:path_end], code_suffixes)
                if wants_source:
                    sizes[3 * role] += 1
                    sizes[_C_FILES] += is_c
                    sizes[_NEW_FILES] += diff[old + 4] == _SLASH
                    _read_words(diff, path, min(path_end, path + 200), PATHS, bag)
            elif (role == SOURCE) == wants_source and (first == _PLUS or first == _MINUS):
                sizes[3 * role + 1 + (first == _MINUS)] += 1
                cut = min(end, at + 300)
                if role != SOURCE or _is_comment(diff, at + 1, cut):
                    sizes[_COMMENTS] += role == SOURCE and first == _PLUS
                    _read_words(diff, at, cut if first == _PLUS else at, ASIDE, bag)
                else:
                    _read_words(diff, at, cut, ADDED if first == _PLUS else REMOVED, bag)
                    _read_shape(diff, at, cut, is_keyword, bag)
            elif role == SOURCE and wants_source and (first == _SPACE or first == _AT):
                sizes[_HUNKS] += first == _AT
                _read_words(diff, at, min(end, at + 160), CONTEXT, bag)
            at = end + 1
    _cancel(bag)


@step
def _cancel(bag: Bag) -> None:
    """Count a word as added or removed only by its surplus, and the rest as kept."""
    places, found, used = bag
    for place in range(1, used[0] + 1):
        hashed = found[place].slot & HASH_MASK
        twin = int64(places[REMOVED << VIEW_BITS | hashed])
        if twin and found[place].slot >> VIEW_BITS == ADDED:
            surplus = found[place].count - found[twin].count
            fewer, more = (twin, place) if surplus >= 0 else (place, twin)
            places[found[fewer].slot] = 0
            found[fewer].slot, found[more].count = KEPT << VIEW_BITS | hashed, abs(surplus)
