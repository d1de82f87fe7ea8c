"""Telling messages and saved pages from each other, and from the patches that git sends by mail."""

import re
from itertools import islice

import webencodings

# The line before each message of a mailbox. A header must follow, since not every program quotes "From " in a body.
SEPARATOR = re.compile(rb"^From [^\n]{0,300}\d:\d\d[^\n]{0,60}\n(?=[!-9;-~]{1,200}:)", re.M)
_HEADERS = re.compile(rb"(?:[!-9;-~]++:.*+\n(?:[ \t].*+\n)*+)++")
_NAME = re.compile(rb"^([\w-]+):", re.M)
_USUAL = frozenset(b"from to subject date received return-path delivered-to message-id mime-version".split())
_DELIVERED = re.compile(rb"^(received|to|delivered-to):", re.M)
_SAVED = re.compile(rb"^(snapshot-content-location:|from:.{0,3}<?saved by )", re.M)
_NOT_FROM_GIT = re.compile(
    rb"""^content-type:\s*+(text/html|image/svg)"""
    rb"""|^(content-.{1,200}|[ \t](file)?)name="?.{1,200}\.(s?html?|svg|zip)\b""",
    re.I | re.M,
)
_PATCH_SUBJECT = re.compile(rb"^subject:.*\[[^]\n]{0,40}patch", re.M)
_MESSAGES_TRIED = 50


def plain(head: bytes) -> bytes:
    """In UTF-8, if an editor has saved it with a byte-order mark."""
    is_marked = head.startswith((b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff"))
    return webencodings.decode(head, "utf-8")[0].encode() if is_marked else head


def is_message(head: bytes) -> bool:
    names = set(_NAME.findall(_headers(head)))
    is_mime = b"content-type" in names and not names.isdisjoint((b"mime-version", b"from"))
    return is_mime or len(names & _USUAL) >= 2


def is_mailbox(head: bytes) -> bool:
    return bool(SEPARATOR.match(head.lstrip()))


def is_saved_page(head: bytes, name: str) -> bool:
    """Whether a message is MHTML. One that was sent to somebody is mail, whatever else it claims."""
    headers = _headers(head)
    if is_mailbox(head) or _DELIVERED.search(headers):
        return False
    is_bare = b"multipart/related" in headers and b"from" not in _NAME.findall(headers)
    return is_bare or name.lower().endswith((".mht", ".mhtml")) or bool(_SAVED.search(headers))


def is_patch_series(head: bytes) -> bool:
    """Whether it is mostly patches, and plain text. One patch in an inbox must not hide the other messages."""
    from threatsift.inputs.commits.patch_files import is_patch

    if not is_patch(head) or _NOT_FROM_GIT.search(head):
        return False
    messages = list(islice(filter(bytes.strip, SEPARATOR.split(head)), _MESSAGES_TRIED))
    patches = sum(bool(_PATCH_SUBJECT.search(_headers(each))) or is_patch(each) for each in messages)
    return 2 * patches >= len(messages) or bool(re.match(rb"\s*From [0-9a-f]{40}", head))


def _headers(head: bytes) -> bytes:
    """Those of the first message, in lower case."""
    head = head.lstrip()
    separator = SEPARATOR.match(head)
    headers = _HEADERS.match(head, separator.end() if separator else 0)
    return headers[0].lower() if headers else b""
