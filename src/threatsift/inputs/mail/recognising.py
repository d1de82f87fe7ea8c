"""Telling messages and saved pages from each other, and from the patches that git sends by mail."""

import binascii
import re

import webencodings

# The line before each message of a mailbox. A header must follow, since not every program quotes "From " in a body.
# Thunderbird has also written it without a sender and a date.
SEPARATOR = re.compile(rb"^From (?:[^\n]{0,300}\d:\d\d[^\n]{0,60}|-? ?\r?)\n(?=[!-9;-~]{1,200}:)", re.M)
# What gateways keep of the SMTP dialogue, what Exchange writes above exported headers, and the length in an .emlx.
_ENVELOPE = re.compile(
    rb"(?:\s*+(?:(?:EHLO|HELO|LHLO|XFORWARD|XCLIENT|MAIL FROM|RCPT TO|Microsoft Mail Internet Headers)[ :].*+"
    rb"|DATA\r?|\d++ *+)\n)*+\s*+",
    re.I,
)
_HEADER = rb"[!-9;-~]++[ \t]*+:.*+\n(?:[ \t].*+\n)*+"
# One line that is no header may stand between two headers.
_HEADERS = re.compile(rb"%b(?:%b|[^\r\n].*+\n%b)*+" % (_HEADER, _HEADER, _HEADER))
_NAME = re.compile(rb"^([\w-]+)[ \t]*:", re.M)
_OUTLOOK_STREAM = "__substg1.0_".encode("utf-16-le")
_USUAL = frozenset(b"from to subject date received return-path delivered-to message-id mime-version".split())
_DELIVERED = re.compile(rb"^(received|to|delivered-to):", re.M)
_SAVED = re.compile(rb"^(snapshot-content-location:|from:.{0,3}<?saved by )", re.M)
# `git format-patch` opens each commit with this line, whose date never changes.
_FROM_GIT = re.compile(rb"From [0-9a-f]{40,64} Mon Sep 17 00:00:00 2001")
_MORE_THAN_TEXT = re.compile(rb"^content-type:\s*+(?!text/(plain|x-patch|x-diff)|multipart/)", re.I | re.M)
# The marks of a diff, plainly and in quoted-printable.
_DIFF_MARKS = (b"diff --", b"@@ -", b"=40=40", b"[PATCH")
_BASE64_BODY = re.compile(rb"\n\r?\n([A-Za-z0-9+/]{40}[A-Za-z0-9+/\r\n]*+)")


def convert_to_utf8(head: bytes) -> bytes:
    """Return it in UTF-8, if an editor has saved it with a byte-order mark."""
    is_marked = head.startswith((b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff"))
    return webencodings.decode(head, "utf-8")[0].encode() if is_marked else head


def strip_envelope(data: bytes) -> bytes:
    """Return the message without the blank lines and the SMTP commands before its headers."""
    return _ENVELOPE.sub(b"", data, count=1)


def is_outlook_message(compound_file: bytes, name: str) -> bool:
    """Return whether a file in Office's old container format is Outlook's .msg."""
    return name.lower().endswith(".msg") or _OUTLOOK_STREAM in compound_file


def is_message(head: bytes) -> bool:
    """Return whether it begins with the headers of a message."""
    names = set(_NAME.findall(_find_headers(head)))
    is_mime = b"content-type" in names and not names.isdisjoint((b"mime-version", b"from"))
    return is_mime or len(names & _USUAL) >= 2


def is_mailbox(head: bytes) -> bool:
    """Return whether it begins with the line that separates the messages of a mailbox."""
    return bool(SEPARATOR.match(head.lstrip()))


def is_saved_page(head: bytes, name: str) -> bool:
    """Return whether a message is MHTML. One that was sent to somebody is mail, whatever else it claims."""
    headers = _find_headers(head)
    if is_mailbox(head) or _DELIVERED.search(headers):
        return False
    is_bare = b"multipart/related" in headers and {b"from", b"message-id"}.isdisjoint(_NAME.findall(headers))
    return is_bare or name.lower().endswith((".mht", ".mhtml")) or bool(_SAVED.search(headers))


def holds_patch(head: bytes) -> bool:
    """Return whether a message has a diff. Most show that they cannot, without being parsed."""
    from threatsift.inputs.commits.patch_files import is_patch

    texts = (head, *map(_decode_base64, _BASE64_BODY.findall(head)))
    return any(mark in text for text in texts for mark in _DIFF_MARKS) and is_patch(head)


def _decode_base64(body: bytes) -> bytes:
    """Decode a body that may be cut anywhere."""
    letters = b"".join(body.split())
    return binascii.a2b_base64(letters[: len(letters) // 4 * 4])


def is_patch_series(head: bytes) -> bool:
    """Return whether it holds patches that were never mail. A diff must not hide a message that someone was sent."""
    if not holds_patch(head):
        return False
    openings, messages = SEPARATOR.findall(head), SEPARATOR.split(head)
    unsigned = (each for opening, each in zip([b"", *openings], messages, strict=True) if not _FROM_GIT.match(opening))
    return not any(_DELIVERED.search(_find_headers(each)) or _MORE_THAN_TEXT.search(each) for each in unsigned)


def _find_headers(head: bytes) -> bytes:
    """Return the headers of the first message, in lower case."""
    head = strip_envelope(head)
    separator = SEPARATOR.match(head)
    headers = _HEADERS.match(head, separator.end() if separator else 0)
    return headers[0].lower() if headers else b""
