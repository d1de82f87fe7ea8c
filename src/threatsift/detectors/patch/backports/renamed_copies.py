"""Finding code that was copied under other names for its variables, as into a second implementation."""

import re
from typing import NamedTuple

from threatsift.detectors.patch.backports.mended_lines import Spot, Text

# A name in lower case that is no member and is not called.
_VARIABLE = re.compile(rb"(?<![\w.])(?<!->)[a-z_]\w*+(?!\s*\()")
_NAME = re.compile(rb"[A-Za-z_]\w{3,}")
_FEWEST_LINES, _FEWEST_NAMES = 3, 2


class Outline(NamedTuple):
    """Consecutive lines without their variables, and the names of the functions and members that are left."""

    lines: list[bytes]
    names: set[bytes]


def outline_spot(spot: Spot) -> Outline | None:
    """Return the outline of a spot and its neighbours, or None if that is too plain to know it by."""
    lines = [_blank_variables(spot.before, at) for at in spot.list_surroundings()]
    names = {name for line in lines for name in _NAME.findall(line)}
    return Outline(lines, names) if len(lines) >= _FEWEST_LINES and len(names) >= _FEWEST_NAMES else None


def has_outline(text: Text, outline: Outline) -> bool:
    """Say whether a file has these lines in a row."""
    lines = (_blank_variables(text, at) for at in range(len(text.lines)) if text.list_distinctive([at]))
    return b"\n".join([b"", *outline.lines, b""]) in b"\n".join([b"", *lines, b""])


def _blank_variables(text: Text, at: int) -> bytes:
    return b"".join(_VARIABLE.sub(b"$", text.raw_lines[at]).split())
