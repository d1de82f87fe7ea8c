"""Reading the bytes of a payload, in kernels."""

from typing import Any

import numpy as np

from threatsift._util.arrays import Array
from threatsift._util.kernels import int64, parser

TAB, LF, CR, SPACE = b"\t\n\r "


def make_constant(text: bytes) -> Array:
    """Turn a text into an array that a kernel can use as a constant."""
    return np.frombuffer(text, np.uint8)


@parser
def be16(data: Array, at: int) -> Any:
    """Read a big-endian number of 16 bits."""
    return int64(data[at]) << 8 | int64(data[at + 1])


@parser
def be24(data: Array, at: int) -> Any:
    """Read a big-endian number of 24 bits."""
    return int64(data[at]) << 16 | be16(data, at + 1)


@parser
def find_line_end(data: Array, at: int) -> int:
    """Return where the next line feed is, or else the end of the data."""
    while at < len(data) and data[at] != LF:
        at += 1
    return at


@parser
def has_at(data: Array, at: int, text: Array) -> bool:
    """Tell whether `text` stands at `at`. Its lower-case letters match either case."""
    if at < 0 or at + len(text) > len(data):
        return False
    for offset in range(len(text)):
        byte = int64(data[at + offset])
        if byte != text[offset] and not (65 <= byte <= 90 and byte + 32 == text[offset]):
            return False
    return True
