"""Tab-separated rows just as a program wrote them, read straight into numbers.

The general reader makes text of every cell, and then looks for each way in which people spell a value. That takes
four times as long. Whatever is not written in the one expected way is left to it.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift._util.kernels import draw_seed, find_slot, fingerprint, int64, make_hash_table, mix, parser, routine
from threatsift.inputs.tables.interface import split_text
from threatsift.traffic.addresses import parse_dotted

# What a column holds. `SECONDS` become microseconds. A `WORD` recurs, so it is looked at once, and an `ID` does not.
IGNORED, COUNT, SECONDS, ADDRESS, WORD, ID = range(6)
UNSET, _IRREGULAR = -1, -2
_TAB, _NEWLINE, _SPACE, _DASH, _DOT, _ZERO, _TILDE = b"\t\n -.0~"
_MOST_WORDS, _SHORTEST_ID = 1 << 15, 8
_WORD = np.dtype([("column", "i8"), ("start", "i8"), ("end", "i8")])
_SLOT = np.dtype([("key", "u8"), ("number", "i8")])
_TENS = 10 ** np.arange(7)


class RegularRows:
    """The rows of one block as numbers.

    `values` has a row for each column. A word, or an address other than IPv4, is there as its number.
    """

    def __init__(self, block: bytes, values: Array, words: Array) -> None:
        self._block, self.values, self._words = block, values, words

    def map_words(self, column: int, meaning: Callable[[str], int | None]) -> Array:
        """Return the meaning of each row's word, with `UNSET` for None."""
        table = np.full(len(self._words), UNSET)
        for number, word in self.list_words(column).items():
            value = meaning(word)
            table[number] = UNSET if value is None else value
        return np.asarray(table.take(self.values[column]))

    def list_words(self, column: int) -> dict[int, str]:
        """Return the words of a column by their numbers."""
        numbers = np.flatnonzero(self._words["column"] == column)
        spans = zip(numbers.tolist(), self._words[numbers].tolist(), strict=True)
        return {number: self._block[start:end].decode() for number, (_, start, end) in spans}

    def read_ids(self, column: int) -> pl.Series:
        """Return a column of ids as text."""
        spans = self.values[column]
        lengths = spans & 255
        lines = np.empty(lengths.sum() + len(spans), np.uint8)
        _copy_spans(np.frombuffer(self._block, np.uint8), spans, lines)
        ids = split_text(str(lines.data[:-1], "ascii"), len(spans))
        unset = np.flatnonzero(lengths == 1)
        return ids.scatter(unset, None) if len(unset) else ids


def split_regular_rows(block: bytes, kinds: Sequence[int]) -> RegularRows | None:
    """Read a block whose columns are of these kinds. Return None if it has no row, or if any is irregular."""
    block = block if block.endswith(b"\n") else block + b"\n"
    text = np.frombuffer(block, np.uint8)
    most_rows = min(int(np.count_nonzero(text == _NEWLINE)), len(text) // len(kinds) + 1)  # blank lines need no room
    values = np.empty((len(kinds), most_rows), np.int64)
    words = np.empty(min(values.size, _MOST_WORDS), _WORD)
    rows, used = _read_rows(text, np.array(kinds), values, words, make_hash_table(len(words), _SLOT), draw_seed())
    return RegularRows(block, values[:, :rows], words[:used]) if rows else None


@parser
def _read_digits(text: Array, at: int) -> tuple[int, int]:
    value = 0
    while _ZERO <= text[at] <= _ZERO + 9:
        value = value * 10 + int64(text[at]) - _ZERO
        at += 1
    return value, at


@parser
def _read_number(text: Array, start: int, in_seconds: bool) -> tuple[int, int]:
    """Return the value and its end. It has no more digits than the floats of the general reader hold."""
    if text[start] == _DASH:
        return UNSET, start + 1
    value, end = _read_digits(text, start)
    if not 0 < end - start <= (10 if in_seconds else 15):
        return _IRREGULAR, end
    if not in_seconds:
        return value, end
    if text[end] != _DOT:
        return value * 1_000_000, end
    fraction, last = _read_digits(text, end + 1)
    places = last - end - 1
    return (value * 1_000_000 + fraction * _TENS[6 - places] if 0 < places <= 6 else _IRREGULAR), last


@parser
def _hash_word(text: Array, start: int, end: int, seed: Any) -> Any:
    letters = 0
    for at in range(start, end):
        if letters >> 48:
            seed, letters = mix(seed, letters), 0
        letters = letters << 8 | int64(text[at])
    return fingerprint(seed, letters)


@routine
def _read_rows(text: Array, kinds: Array, values: Array, words: Array, index: Array, seed: Any) -> tuple[int, int]:
    """Return the numbers of rows and of words, or 0 and 0 for an irregular block. The text ends with a newline."""
    at = row = used = 0
    while at < len(text):
        if text[at] == _NEWLINE:
            at += 1
            continue
        for column in range(len(kinds)):
            kind, start, value = kinds[column], at, 0
            if kind == IGNORED:
                while text[at] != _TAB and text[at] != _NEWLINE:
                    at += 1
            elif kind <= SECONDS:
                value, at = _read_number(text, start, kind == SECONDS)
            else:
                while _SPACE < text[at] <= _TILDE:
                    at += 1
                if kind == ADDRESS:
                    value = parse_dotted(text, start, at)
                if kind == ID:  # the words for "nothing" are all short
                    is_id = _SHORTEST_ID <= at - start < 256 or (at - start == 1 and text[start] == _DASH)
                    value = start << 8 | (at - start) if is_id else _IRREGULAR
                elif at == start or used == len(words):
                    value = _IRREGULAR
                elif value == 0:
                    key = _hash_word(text, start, at, seed + np.uint64(column << 56))
                    slot = index[find_slot(index, key)]
                    if slot.key == 0:
                        slot.key, slot.number = key, used
                        words[used].column, words[used].start, words[used].end = column, start, at
                        used += 1
                    value = slot.number
            if value == _IRREGULAR or text[at] != (_TAB if column < len(kinds) - 1 else _NEWLINE):
                return 0, 0
            if kind != IGNORED:
                values[column, row] = value
            at += 1
        row += 1
    return row, used


@routine
def _copy_spans(text: Array, spans: Array, lines: Array) -> None:
    at = 0
    for span in spans:
        for position in range(span >> 8, (span >> 8) + (span & 255)):
            lines[at] = text[position]
            at += 1
        lines[at] = 0
        at += 1
