"""The steps by which a kernel passes over the parts of JSON (RFC 8259), and spells them as a cell's text.

Every text ends with a newline, at which each step stops. A step returns `INVALID` in place of a position if it fails.
"""

from typing import Any

import numpy as np

from threatsift._util.arrays import Array
from threatsift._util.kernels import fingerprint, int64, mix, parser, routine

INVALID = -1
# The kinds of value. `PLAIN` ones are their own text, and an `INTEGER` is plain too.
INTEGER, PLAIN, ESCAPED, NESTED, NULL = range(5)
NEWLINE, QUOTE, COMMA, COLON, OBJECT, ARRAY = b'\n",:{['
_TAB, _RETURN, _SPACE, _PLUS, _MINUS, _DOT, _ZERO, _BACKSLASH, _E, _U = b"\t\r +-.0\\eu"
_TRUE, _FALSE, _NULL = (int.from_bytes(word, "little") for word in (b"true", b"false", b"null"))
_MOST_DIGITS, _REPLACEMENT = 18, 0xFFFD
_ONES, _HIGH_BITS, _BYTE_NUMBERS = map(np.uint64, (0x0101010101010101, 0x8080808080808080, 0x0001020304050607))
_QUOTES, _BACKSLASHES, _SPACES = (_ONES * np.uint64(byte) for byte in (QUOTE, _BACKSLASH, _SPACE))
# What the letter after a backslash stands for, or 0.
_ESCAPES = np.zeros(256, np.uint8)
_ESCAPES[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX_DIGITS = np.array([int(chr(byte), 16) if byte in b"0123456789abcdefABCDEF" else -1 for byte in range(256)])


def view_as_words(text: Array) -> Array:
    """Return the eight bytes from each position of a text as one number, so that they are looked at together."""
    return np.ndarray(len(text) - 7, "<u8", text.data, strides=(1,))


@parser
def read_byte(text: Array, at: int) -> Any:
    """An index without a sign spares the check for one that counts from the end."""
    return int64(text[np.uint64(at)])


@parser
def _read_word(words: Array, at: int) -> Any:
    last = len(words) - 1
    return words[np.uint64(at)] if at <= last else words[last] >> np.uint64(8 * (at - last))


@parser
def hash_text(words: Array, start: int, end: int, seed: Any) -> Any:
    """Return a key for `find_slot`."""
    while end - start >= 8:
        seed, start = mix(seed, _read_word(words, start)), start + 8
    last = np.uint64(1 << 8 * (end - start))  # a bit above the last bytes tells how many they are
    return fingerprint(seed, _read_word(words, start) & last - np.uint64(1) | last)


@parser
def skip_spaces(text: Array, at: int) -> int:
    while read_byte(text, at) <= _SPACE and read_byte(text, at) in (_SPACE, _TAB, _RETURN):
        at += 1
    return at


@parser
def _skip_digits(text: Array, at: int) -> int:
    while _ZERO <= read_byte(text, at) <= _ZERO + 9:
        at += 1
    return at


@parser
def _skip_letters(words: Array, at: int) -> int:
    """Find the next quote, backslash or control character. Taking a byte from one that is lower sets its high bit."""
    while True:
        word = _read_word(words, at)
        marks = ((word ^ _QUOTES) - _ONES | (word ^ _BACKSLASHES) - _ONES | word - _SPACES) & ~word & _HIGH_BITS
        if marks:
            first = (marks & ~marks + np.uint64(1)) >> np.uint64(7)
            return at + int(int64(first * _BYTE_NUMBERS >> np.uint64(56)))
        at += 8


@routine
def _read_escape(text: Array, at: int) -> tuple[int, int]:
    """Return the code of the escape at this backslash, and its end. The code is 0 if it is invalid."""
    if text[at + 1] != _U:
        return int64(_ESCAPES[text[at + 1]]), at + 2
    code = 0
    for position in range(at + 2, at + 6):
        if _HEX_DIGITS[text[position]] < 0:
            return 0, position
        code = code << 4 | _HEX_DIGITS[text[position]]
    return code, at + 6


@parser
def skip_string(text: Array, words: Array, at: int) -> tuple[int, int]:
    """Return the kind of the string whose letters begin here, and where its closing quote is. NUL is refused."""
    kind, at = PLAIN, _skip_letters(words, at)
    while read_byte(text, at) == _BACKSLASH:
        code, at = _read_escape(text, at)
        if code == 0:
            return kind, INVALID
        kind, at = ESCAPED, _skip_letters(words, at)
    return kind, at if read_byte(text, at) == QUOTE else INVALID


@parser
def skip_literal(text: Array, words: Array, start: int) -> tuple[int, int, int]:
    """Return the kind of a number, a truth value or null, where its text ends, and where it ends.

    The text of a number lacks the zeros that end a fraction, since pandas writes the port 443 as 443.0.
    """
    if read_byte(text, start) > _ZERO + 9:
        word = int64(_read_word(words, start) & np.uint64(0xFF_FFFF_FFFF))
        end = start + 5 if word == _FALSE else start + 4 if word & 0xFFFF_FFFF in (_TRUE, _NULL) else INVALID
        return NULL if word & 0xFFFF_FFFF == _NULL else PLAIN, end, end
    first = start + (read_byte(text, start) == _MINUS)
    end = last = _skip_digits(text, first)
    if end == first or (end > first + 1 and read_byte(text, first) == _ZERO):
        return PLAIN, INVALID, INVALID
    kind = INTEGER if first == start and end - first <= _MOST_DIGITS else PLAIN
    if read_byte(text, end) == _DOT:
        dot = end
        end = last = _skip_digits(text, dot + 1)
        if end == dot + 1:
            return PLAIN, INVALID, INVALID
        while read_byte(text, last - 1) == _ZERO:
            last -= 1
        kind, last = (kind, dot) if last == dot + 1 else (PLAIN, last)
    if read_byte(text, end) | _SPACE == _E:
        first = end + 1 + (read_byte(text, end + 1) in (_PLUS, _MINUS))
        end = _skip_digits(text, first)
        return PLAIN, end, end if end > first else INVALID
    return kind, last, end


@parser
def read_integer(text: Array, start: int, end: int) -> int:
    value = 0
    for at in range(start, end):
        value = value * 10 + read_byte(text, at) - _ZERO
    return value


@routine
def write_unescaped(text: Array, at: int, end: int, is_nested: bool, target: Array, used: int) -> int:
    """Write a valid string's letters as UTF-8 from `used` on, and return where they end.

    An array or an object stays JSON, with a space after each comma and colon. It may grow to twice its length.
    """
    is_in_string = not is_nested
    while at < end:
        byte = int64(text[at])
        code, after = _read_character(text, at) if byte == _BACKSLASH else (0, at + 1)
        if code and not (is_nested and (code < _SPACE or code in (QUOTE, _BACKSLASH))):
            used = _write_utf8(code, target, used)
        elif is_in_string or byte > _SPACE:
            for position in range(at, after):
                target[used] = text[position]
                used += 1
        if not is_in_string and byte in (COMMA, COLON):
            target[used] = _SPACE
            used += 1
        is_in_string, at = is_in_string != (byte == QUOTE), after
    return used


@parser
def _read_character(text: Array, at: int) -> tuple[int, int]:
    """Read an escape, or two that make a surrogate pair. Half of a pair is no character, and is replaced."""
    code, end = _read_escape(text, at)
    if 0xD800 <= code < 0xDC00 and text[end] == _BACKSLASH:
        second, after = _read_escape(text, end)
        if 0xDC00 <= second < 0xE000:
            return 0x10000 + (code - 0xD800 << 10) + second - 0xDC00, after
    return _REPLACEMENT if 0xD800 <= code < 0xE000 else code, end


@parser
def _write_utf8(code: int, target: Array, used: int) -> int:
    further = int64(code >= 0x80) + int64(code >= 0x800) + int64(code >= 0x10000)
    target[used] = (0xFF80 >> further & 0xFF | code >> 6 * further) if further else code
    for number in range(1, further + 1):
        target[used + number] = 0x80 | code >> 6 * (further - number) & 0x3F
    return int(used + further + 1)
