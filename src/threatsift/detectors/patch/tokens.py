"""Cutting commits into hashed tokens. A token's slot is its view, and a hash of its first letters."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from threatsift.arrays import Array
from threatsift.batches import Commit
from threatsift.detectors.patch.paths import FILE_ROLES, SOURCE, file_role
from threatsift.kernels import int64, kernel, step

VIEWS = ("subject", "message", "phrases", "added", "removed", "kept", "shapes", "context", "paths", "aside")
SUBJECT, MESSAGE, PHRASES, ADDED, REMOVED, KEPT, SHAPES, CONTEXT, PATHS, ASIDE = range(len(VIEWS))
VIEW_BITS = 18
HASH_MASK = (1 << VIEW_BITS) - 1
# Per role of file: files, added lines, removed lines. Then these:
SIZES = (
    *(f"{role} {what}" for role in FILE_ROLES for what in ("files", "lines added", "lines removed")),
    "hunks", "new files", "comment lines added", "message bytes", "subject bytes", "C files",
)  # fmt: skip
_HUNKS, _NEW_FILES, _COMMENTS, _MESSAGE_BYTES, _SUBJECT_BYTES, _C_FILES = range(3 * len(FILE_ROLES), len(SIZES))

# "Sanitize", "sanitise" and "sanitizing" are one token.
_STEM_LETTERS = 6
_MOST_TOKENS = 3000
_NEWLINE, _SPACE, _PLUS, _MINUS, _AT, _QUOTE, _APOSTROPHE, _SLASH, _STAR, _HASH = b"\n +-@\"'/*#"
_LOWER, _UPPER, _DIGIT, _SYMBOL = 1, 2, 3, 4
_KINDS = np.zeros(256, np.uint8)
_KINDS[33:127] = _SYMBOL
_KINDS[97:123], _KINDS[65:91], _KINDS[48:58], _KINDS[95] = _LOWER, _UPPER, _DIGIT, 0
_TOKEN = np.dtype([("slot", "i4"), ("count", "i4"), ("at", "i4")])


@dataclass(frozen=True)
class Tokens:
    """Each commit's distinct tokens, from `starts[n]`. `at` is where one first stands, in the message or diff."""

    tokens: Array
    starts: Array
    sizes: Array
    # Equal for commits that change the same lines.
    changes: Array


class Tokeniser:
    def __init__(self, keywords: str) -> None:
        self._scratch = threading.local()
        self._is_keyword = np.zeros(HASH_MASK + 1, np.bool_)
        self._is_keyword[self.slots_of(keywords, MESSAGE) & HASH_MASK] = True

    def __call__(self, commits: Sequence[Commit]) -> Tokens:
        sizes, changes = np.zeros((len(commits), len(SIZES)), np.float32), np.zeros(len(commits), np.int64)
        found, used, parts = np.empty(_MOST_TOKENS + 1, _TOKEN), np.zeros(1, np.int64), []
        if not hasattr(self._scratch, "places"):
            self._scratch.places = np.zeros(len(VIEWS) << VIEW_BITS, np.int16)
        places = self._scratch.places
        for number, commit in enumerate(commits):
            message, diff = np.frombuffer(commit.message, np.uint8), np.frombuffer(commit.diff, np.uint8)
            changes[number] = _read(message, diff, self._is_keyword, places, found, used, sizes[number])
            parts.append(found[1 : used[0] + 1].tobytes())
        starts = np.cumsum([0, *map(len, parts)]) // _TOKEN.itemsize
        return Tokens(np.frombuffer(b"".join(parts), _TOKEN), starts, sizes, changes)

    def slots_of(self, text: str, view: int) -> Array:
        slots = self([Commit("", text.encode(), b"")]).tokens["slot"]
        return np.asarray(slots[slots >> VIEW_BITS == view])


@step
def _fold(state: Any, value: Any) -> Any:
    state = (int64(state) ^ int64(value)) * 0x5851F42D4C957F2D
    return state ^ (state >> 29 & 0x7FFFFFFFF)


@step
def _note(view: int, hashed: Any, at: int, places: Array, found: Array, used: Array) -> None:
    slot = view << VIEW_BITS | hashed & HASH_MASK
    if places[slot]:
        found[places[slot]].count += 1
    elif used[0] < _MOST_TOKENS:
        used[0] += 1
        places[slot] = used[0]
        token = found[used[0]]
        token.slot, token.count, token.at = slot, 1, at


@step
def _word(text: Array, at: int, end: int) -> tuple[int, int]:
    """The hash and the end of the word at `at`. `readHTTPHeader` is three words."""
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
    return _fold(0, hashed), at


@kernel
def _read_words(text: Array, at: int, end: int, view: int, places: Array, found: Array, used: Array) -> None:
    previous, previous_at = 0, at
    while at < end:
        if _KINDS[text[at]] != _LOWER and _KINDS[text[at]] != _UPPER:
            at += 1
            continue
        hashed, after = _word(text, at, end)
        if after - at > 1:
            _note(view, hashed, at, places, found, used)
            if view == MESSAGE and previous:
                _note(PHRASES, _fold(previous * 3, hashed), previous_at, places, found, used)
            previous, previous_at = hashed, at
        at = after


@kernel
def _read_shape(text: Array, at: int, end: int, is_keyword: Array, places: Array, found: Array, used: Array) -> None:
    """Runs of three of a changed line's keywords and symbols, with all names alike and all numbers alike."""
    line, sign = at, int64(text[at])
    older, old, at = 0, 0, at + 1
    while at < end:
        kind = _KINDS[text[at]]
        if kind == _LOWER or kind == _UPPER:
            part, at = _word(text, at, end)
            part = part if is_keyword[part & HASH_MASK] else 1
        else:
            part, at = int64(text[at]) if kind == _SYMBOL else 2 if kind == _DIGIT else 0, at + 1
            while (part == _QUOTE or part == _APOSTROPHE) and at < end:
                at += 1
                if text[at - 1] == part:
                    break
        if part and not (old == part and 0 < part <= 2) and not (old == 1 and part == 2):
            _note(SHAPES, _fold(_fold(_fold(sign, older), old), part), line, places, found, used)
            older, old = old, part


@step
def _line_end(text: Array, at: int) -> int:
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
def _read(
    message: Array, diff: Array, is_keyword: Array, places: Array, found: Array, used: Array, sizes: Array
) -> int:
    """Fill `found` from position 1, and `sizes`. Returns a hash of the changed lines."""
    used[0] = 0
    sizes[_MESSAGE_BYTES], sizes[_SUBJECT_BYTES] = len(message), _line_end(message, 0)
    _read_words(message, 0, _line_end(message, 0), SUBJECT, places, found, used)
    _read_words(message, 0, min(len(message), 4000), MESSAGE, places, found, used)
    change = 0
    # Source files first, so that no amount of tests or documents crowds them out.
    for wants_source in (True, False):
        at, role = 0, SOURCE
        while at < len(diff):
            end, first = _line_end(diff, at), diff[at]
            if _opens_with(diff, at, _MINUS) and _opens_with(diff, end + 1, _PLUS):
                old, at, end = at, end + 1, _line_end(diff, end + 1)
                is_deleted = at + 4 < end and diff[at + 4] == _SLASH
                path, path_end = (old + 4, at - 1) if is_deleted else (at + 4, end)
                role, is_c = file_role(diff[path:path_end])
                if wants_source:
                    sizes[3 * role] += 1
                    sizes[_C_FILES] += is_c
                    sizes[_NEW_FILES] += diff[old + 4] == _SLASH
                    _read_words(diff, path, min(path_end, path + 200), PATHS, places, found, used)
            elif (role == SOURCE) == wants_source and (first == _PLUS or first == _MINUS):
                sizes[3 * role + 1 + (first == _MINUS)] += 1
                for position in range(at, end):
                    change = change * 31 + diff[position] if diff[position] > _SPACE else change
                cut = min(end, at + 300)
                if role != SOURCE or _is_comment(diff, at + 1, cut):
                    sizes[_COMMENTS] += role == SOURCE and first == _PLUS
                    _read_words(diff, at, cut if first == _PLUS else at, ASIDE, places, found, used)
                else:
                    _read_words(diff, at, cut, ADDED if first == _PLUS else REMOVED, places, found, used)
                    _read_shape(diff, at, cut, is_keyword, places, found, used)
            elif role == SOURCE and wants_source and (first == _SPACE or first == _AT):
                sizes[_HUNKS] += first == _AT
                _read_words(diff, at, min(end, at + 160), CONTEXT, places, found, used)
            at = end + 1
    _cancel(places, found, used)
    return change


@step
def _cancel(places: Array, found: Array, used: Array) -> None:
    """A word that was added no more often than removed, or the reverse, was only kept. Clears `places`."""
    for place in range(1, used[0] + 1):
        token = found[place]
        places[token.slot] = 0 if token.slot >> VIEW_BITS != REMOVED else place
    for place in range(1, used[0] + 1):
        token, hashed = found[place], found[place].slot & HASH_MASK
        twin = int64(places[REMOVED << VIEW_BITS | hashed])
        if twin and token.slot >> VIEW_BITS == ADDED:
            surplus = token.count - found[twin].count
            places[REMOVED << VIEW_BITS | hashed] = 0
            found[twin if surplus >= 0 else place].slot = KEPT << VIEW_BITS | hashed
            found[place if surplus >= 0 else twin].count = abs(surplus)
    for place in range(1, used[0] + 1):
        places[found[place].slot] = 0
