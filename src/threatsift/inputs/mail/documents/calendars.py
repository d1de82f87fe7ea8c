"""The text and inline files of a calendar invitation or a contact card (RFC 5545 and RFC 6350)."""

import binascii
import re

from threatsift.inputs.mail.documents import Extract

_START = re.compile(r"\s*BEGIN:V(CALENDAR|CARD)", re.I)
_FOLD = re.compile(r"\r?\n[ \t]")
_PROPERTY = re.compile(r'((?:[^:"]|"[^"]*+")*+):(.*)', re.S)
_IS_ENCODED = re.compile(r';ENCODING="?B(ASE64)?\b', re.I)
_FILE_NAME = re.compile(r';(?:X-)?(?:APPLE-)?FILENAME="?([^";]+)', re.I)
_ESCAPE = re.compile(r"\\([\\,;nN])")


def is_calendar(text: str) -> bool:
    """Return whether this text is a calendar or a card."""
    return bool(_START.match(text))


def read_calendar(text: str) -> Extract:
    """Unfold the lines, and take out the files that are written in them."""
    extract, lines = Extract(), []
    for line in _FOLD.sub("", text).split("\n"):
        found = _PROPERTY.match(line)
        if not found or not _IS_ENCODED.search(found[1]):
            lines.append(_ESCAPE.sub(lambda escape: "\n" if escape[1] in "nN" else escape[1], line))
            continue
        name = _FILE_NAME.search(found[1])
        try:
            extract.files.append((name[1] if name else "inline file", binascii.a2b_base64(found[2] + "==")))
        except ValueError:
            extract.unread = "has damaged base64"
    extract.text = "\n".join(lines)
    return extract
