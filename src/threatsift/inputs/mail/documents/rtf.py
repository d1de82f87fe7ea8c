"""Rich text: its words and links, or the HTML that Outlook keeps inside it ([MS-OXRTFEX])."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

from threatsift.inputs.mail.documents import Extract

RTF_MAGIC = b"{\\rt"
_TOKEN = re.compile(rb"\\([a-zA-Z]{1,32})(-?\d{1,10})? ?|\\'([\da-fA-F]{2})|\\(.)|([{}])|([^\\{}\r\n]+)", re.S)
_CODE_PAGE = re.compile(rb"\\ansicpg(\d{1,5})")
_SYMBOLS = {b"par": b"\n", b"line": b"\n", b"tab": b"\t", b"cell": b"\t", b"fldrslt": b" ", b"~": b" ", b"\n": b"\n"}
_SYMBOLS |= {mark: mark for mark in (b"\\", b"{", b"}")}
# Groups that are not shown. So are those that open with `\*`, unless they hold a tag of the HTML or a link's target.
_HIDDEN_GROUPS = (b"fonttbl", b"colortbl", b"stylesheet", b"info", b"pict", b"*")
_WANTED_GROUPS = (b"htmltag", b"fldinst")


class _Group(NamedTuple):
    """The state that a closing brace restores."""

    is_hidden: bool = False
    # Whether this is text that only stands in for the HTML.
    is_stand_in: bool = False
    # How many characters follow a Unicode character for the sake of old readers.
    fallback_length: int = 1


def holds_html(rtf: bytes) -> bool:
    """Return whether Outlook made this rich text from HTML."""
    return b"\\fromhtml1" in rtf[:1024]


def read_rtf(data: bytes) -> Extract:
    """Read an attached RTF document."""
    has_objects = bool(re.search(rb"\\(objdata|pict)\b", data))
    return Extract(
        text=decode_rtf(data), unread="embeds pictures or objects that are not read" if has_objects else None
    )


def decode_rtf(rtf: bytes) -> str:
    """Return the HTML from which the rich text was made, or else its text with the targets of its links."""
    declared = _CODE_PAGE.search(rtf, 0, 1024)
    codec = name_code_page(int(declared[1]) if declared else None)
    text = []
    # One character of a Far Eastern code page is written as two escapes, so neighbouring bytes are decoded together.
    for is_unicode, run in groupby(_find_shown(rtf), key=lambda piece: piece[0]):
        text.append(b"".join(piece for _, piece in run).decode("utf-16-le" if is_unicode else codec, "replace"))
    return "".join(text)


def name_code_page(number: int | None) -> str:
    """Return Python's name for a code page of Windows. That of Western Europe stands in for an unknown one."""
    with suppress(LookupError):
        return codecs.lookup(f"cp{number}").name
    return "cp1252"


def _find_shown(rtf: bytes) -> Iterator[tuple[bool, bytes]]:
    """Yield the pieces of the text, each with whether it is in UTF-16 or in the document's code page."""
    group, to_skip = _Group(), 0
    outer: list[_Group] = []
    for token in _TOKEN.finditer(rtf):
        word, number, escaped_byte, symbol, brace, plain = token.groups()
        control, text = word or symbol, b""
        if brace == b"{":
            outer.append(group)
        elif brace:
            group = outer.pop() if outer else group
        elif control in _HIDDEN_GROUPS:
            group = group._replace(is_hidden=True)
        elif control in _WANTED_GROUPS:
            group = group._replace(is_hidden=outer[-1].is_hidden if outer else False)
        elif control == b"htmlrtf":
            group = group._replace(is_stand_in=number != b"0" and holds_html(rtf))
        elif control == b"uc":
            group = group._replace(fallback_length=max(0, int(number or 1)))
        elif control == b"u" and number:
            text, to_skip = (int(number) % 65536).to_bytes(2, "little"), group.fallback_length
        elif control:
            text = _SYMBOLS.get(control, b"")
        else:
            text = plain or bytes.fromhex(escaped_byte.decode())
            text, to_skip = text[to_skip:], max(0, to_skip - len(text))
        if text and not (group.is_hidden or group.is_stand_in):
            yield control == b"u", text
