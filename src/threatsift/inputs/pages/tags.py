"""Finding a page's tags as an HTML tokeniser would. The page's bytes are in lower case."""

from typing import Any

import numpy as np

from threatsift._util.arrays import Array
from threatsift._util.kernels import parser

_OPEN, _CLOSE, _SLASH, _BANG, _QUESTION, _DASH, _EQUALS, _QUOTE, _APOSTROPHE, _A, _Z = b"<>/!?-=\"'az"
_COMMENT, _COMMENT_END, _ODD_COMMENT_END = (np.frombuffer(mark, np.uint8) for mark in (b"<!--", b"-->", b"--!>"))
# The kinds of byte, as bits. All others are plain.
_SPACE, _IS_SLASH, _IS_CLOSE, _IS_EQUALS, _PLAIN = 1, 2, 4, 8, 16
_BYTES = np.full(256, _PLAIN, np.uint8)
_BYTES[list(b" \t\n\r\f")], _BYTES[[_SLASH, _CLOSE, _EQUALS]] = _SPACE, (_IS_SLASH, _IS_CLOSE, _IS_EQUALS)
_NAME = _PLAIN | _IS_EQUALS


@parser
def _byte(data: Array, at: int) -> Any:
    return data[at] if at < len(data) else 0


@parser
def _past(data: Array, at: int, kinds: int) -> int:
    while at < len(data) and _BYTES[data[at]] & kinds:
        at += 1
    return at


@parser
def _find(data: Array, at: int, byte: Any) -> int:
    while at < len(data) and data[at] != byte:
        at += 1
    return at


@parser
def _has(data: Array, at: int, mark: Array) -> bool:
    same = 0
    while same < len(mark) and at + same < len(data) and data[at + same] == mark[same]:
        same += 1
    return same == len(mark)


@parser
def next_name(data: Array, at: int) -> tuple[int, int, bool]:
    """Where the next tag's name starts and ends, and whether it is an end tag. The name is empty if none is left."""
    at = _find(data, at, _OPEN)
    while at < len(data):
        second = _byte(data, at + 1)
        start = at + 1 + (second == _SLASH)
        if _A <= _byte(data, start) <= _Z:
            return start, _past(data, start, _NAME), second == _SLASH
        if _has(data, at, _COMMENT):
            at = _comment_end(data, at)
        elif second == _BANG or second == _QUESTION or second == _SLASH:
            at = _find(data, at, _CLOSE)
        at = _find(data, at + 1, _OPEN)
    return at, at, False


@parser
def _comment_end(data: Array, start: int) -> int:
    """The opening dashes can be the closing ones too, unless `!` follows."""
    at = start + 2
    while at < len(data) and not (
        _has(data, at, _COMMENT_END) or (at > start + 3 and _has(data, at, _ODD_COMMENT_END))
    ):
        at += 1
    return at


@parser
def read_attributes(data: Array, at: int) -> tuple[int, int, int]:
    """From the end of a tag's name: the number of attributes, where they end, and where the tag does."""
    count, start = 0, _past(data, at, _SPACE | _IS_SLASH)
    while start < len(data) and data[start] != _CLOSE:
        count, at = count + 1, _past(data, start + 1, _PLAIN)
        sign = _past(data, at, _SPACE)
        if _byte(data, sign) == _EQUALS:
            value = _past(data, sign + 1, _SPACE)
            if _byte(data, value) == _QUOTE or _byte(data, value) == _APOSTROPHE:
                at = min(_find(data, value + 1, data[value]) + 1, len(data))
            else:
                at = _past(data, value, _NAME | _IS_SLASH)
        start = _past(data, at, _SPACE | _IS_SLASH)
    return count, at, start


@parser
def text_end(data: Array, at: int, name: Array, is_script: bool) -> int:
    """Where an element that holds only text ends. In a script, a comment can quote a whole script with its end tag."""
    is_comment = is_quoted = False
    for mark in range(at, len(data)):
        if is_comment and _has(data, mark, _COMMENT_END):
            is_comment = is_quoted = False
        elif data[mark] == _OPEN:
            closes = _byte(data, mark + 1) == _SLASH
            start = mark + 1 + closes
            if is_script and _has(data, mark, _COMMENT):
                is_comment = True
            elif _has(data, start, name) and not _BYTES[_byte(data, start + len(name))] & _NAME:
                if closes and not is_quoted:
                    return mark
                is_quoted = is_comment and not closes
    return len(data)
