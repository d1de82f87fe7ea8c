"""Turning Outlook's .msg ([MS-OXMSG]) into MIME, so that it is read like any other message."""

import base64
import hashlib
import io
import re
import struct
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from typing import Any
from urllib.parse import quote

from threatsift.errors import InputError
from threatsift.inputs.mail.documents.rtf import decode_rtf, holds_html, name_code_page
from threatsift.inputs.mail.limits import check_depth
from threatsift.inputs.mail.recognising import is_message

# The ids of the properties that are read ([MS-OXPROPS]).
_SUBJECT, _SENT_TIME, _REPLY_NAMES, _TRANSPORT_HEADERS, _MESSAGE_ID = 0x0037, 0x0039, 0x0050, 0x007D, 0x1035
_SENDER_NAMES, _SENDER_ADDRESSES = (0x0042, 0x0C1A), (0x5D02, 0x0065, 0x5D01, 0x0C1F)
_TEXT, _RTF, _HTML = 0x1000, 0x1009, 0x1013
_CODE_PAGE, _INTERNET_CODE_PAGE = 0x3FFD, 0x3FDE
_FILE_DATA, _FILE_NAMES, _FILE_PATH, _FILE_TYPE = 0x3701, (0x3707, 0x3704, 0x3001), 0x370D, 0x370E
_PROPERTIES = "__properties_version1.0"
_EMBEDDED = "__substg1.0_3701000D"
# The bytes before the first property of a file's own message, and of an attached one.
_TOP_HEADER, _EMBEDDED_HEADER = 32, 24
# Outlook stores strings in the Windows code page of the language that was sent in these.
_STORED_AS = {50220: 932, 50221: 932, 50222: 932, 51932: 932, 51949: 949, 54936: 936, 20866: 1251, 28592: 1250}
_HEADER = re.compile(r"^(?!content-|mime-version:)[!-9;-~]+:.*(?:\n[ \t].*)*", re.I | re.M)


def convert_to_mime(data: bytes) -> bytes:
    """Return the message with its headers, all its bodies and its attachments."""
    import olefile

    with olefile.OleFileIO(io.BytesIO(data)) as file:
        if not file.exists(_PROPERTIES):
            raise InputError("is not an Outlook message")
        return _write_message(_Storage(file, [], file.root, _TOP_HEADER))


class _Storage:
    """The properties of a message or an attachment."""

    def __init__(self, file: Any, path: list[str], entry: Any, header_bytes: int = 8, codec: str = "cp1252") -> None:
        self._file, self.path = file, path
        self._entries = {each.name.lower(): each for each in entry.kids}
        table = self._read_stream(_PROPERTIES)[header_bytes:]
        rows = struct.iter_unpack("<2xH4xQ", table[: len(table) // 16 * 16])
        self.numbers: dict[int, int] = dict(rows)
        pages = [self.numbers[tag] & 0xFFFFFFFF for tag in (_CODE_PAGE, _INTERNET_CODE_PAGE) if tag in self.numbers]
        self._codec = name_code_page(_STORED_AS.get(pages[0], pages[0])) if pages else codec

    def _read_stream(self, name: str) -> bytes:
        return bytes(self._file.openstream([*self.path, name]).read()) if name.lower() in self._entries else b""

    def read_bytes(self, tag: int) -> bytes:
        return self._read_stream(f"__substg1.0_{tag:04X}0102")

    def read_text(self, tag: int) -> str:
        wide, narrow = (self._read_stream(f"__substg1.0_{tag:04X}{kind}") for kind in ("001F", "001E"))
        return (wide.decode("utf-16-le", "replace") or narrow.decode(self._codec, "replace")).replace("\0", "")

    def read_first(self, tags: tuple[int, ...], holding: str = "") -> str:
        """Return the first of these properties that is not empty and holds the given text."""
        return next((text for text in map(self.read_text, tags) if text and holding in text), "")

    def open_storages(self, prefix: str, header_bytes: int = 8) -> Iterator["_Storage"]:
        for name, entry in sorted(self._entries.items()):
            if name.startswith(prefix.lower()):
                yield _Storage(self._file, [*self.path, entry.name], entry, header_bytes, self._codec)

    def join_streams(self) -> bytes:
        """Return all the bytes of an embedded object, whose format is its program's own."""
        return b"".join(self._read_stream(entry.name) for entry in self._entries.values() if not entry.kids)


def _write_message(message: _Storage) -> bytes:
    check_depth(len(message.path) // 2)
    parts = [*_write_bodies(message), *map(_write_attachment, message.open_storages("__attach_version1.0_"))]
    # No part can hold a line that is made from its own digest.
    boundary = hashlib.sha256(b"".join(parts)).hexdigest().encode()
    lines = [line.encode(errors="replace") for line in _write_headers(message)]
    lines += [b"Content-Type: multipart/mixed; boundary=" + boundary, b""]
    for part in parts or [b"\n"]:
        lines += [b"--" + boundary, part]
    return b"\n".join([*lines, b"--" + boundary + b"--", b""])


def _write_headers(message: _Storage) -> list[str]:
    """Return the headers with which it was received, and then Outlook's own record of those that are missing."""
    received = re.sub(r"\r\n?", "\n", message.read_text(_TRANSPORT_HEADERS)).strip().partition("\n\n")[0]
    lines: list[str] = _HEADER.findall(received)
    present = {line.partition(":")[0].lower() for line in lines}
    name, address = message.read_first(_SENDER_NAMES), message.read_first(_SENDER_ADDRESSES, holding="@")
    name = re.sub(r'["\\]', "", name)
    recorded = {
        "from": f'"{name}" <{address}>' if name and address else address or name,
        "subject": message.read_text(_SUBJECT),
        "date": _write_time(message.numbers.get(_SENT_TIME, 0)),
        "message-id": message.read_text(_MESSAGE_ID),
        "reply-to": message.read_first((_REPLY_NAMES,), holding="@"),
    }
    missing = {header: value for header, value in recorded.items() if value and header not in present}
    return lines + [f"{header}: {' '.join(value.split())}" for header, value in missing.items()]


def _write_time(ticks: int) -> str:
    """Format a time of Windows, which counts tenths of a microsecond since 1601."""
    if not 0 < ticks < 1 << 60:
        return ""
    return format_datetime(datetime(1601, 1, 1, tzinfo=UTC) + timedelta(microseconds=ticks // 10))


def _write_bodies(message: _Storage) -> Iterator[bytes]:
    """Yield every body, since which of them is shown depends on the program."""
    import compressed_rtf

    bodies = [("plain", message.read_text(_TEXT)), ("html", message.read_text(_HTML))]
    if html := message.read_bytes(_HTML):
        codec = name_code_page(message.numbers.get(_INTERNET_CODE_PAGE, 65001) & 0xFFFFFFFF)
        bodies.append(("html", html.decode(codec, "replace")))
    if compressed := message.read_bytes(_RTF):
        rtf = compressed_rtf.decompress(compressed)
        bodies.append(("html" if holds_html(rtf) else "plain", decode_rtf(rtf)))
    for subtype, text in bodies:
        if text:
            yield _write_part(f"text/{subtype}; charset=utf-8", text.encode(errors="replace"))


def _write_attachment(attachment: _Storage) -> bytes:
    name = quote(attachment.read_first(_FILE_NAMES)[-200:], safe="", errors="replace")
    disposition = f"Content-Disposition: attachment; filename*=utf-8''{name}\n".encode()
    for inner in attachment.open_storages(_EMBEDDED, _EMBEDDED_HEADER):
        if inner.numbers:
            return disposition + b"Content-Type: message/rfc822\n\n" + _write_message(inner)
        return disposition + _write_part("application/x-ole-object", b"\0" + inner.join_streams())
    data, declared_type = attachment.read_bytes(_FILE_DATA), attachment.read_text(_FILE_TYPE).lower()
    if declared_type.startswith("multipart/signed") and is_message(data):
        return data  # a signed message is kept whole, as the MIME that was signed
    if not data and (path := attachment.read_text(_FILE_PATH)):
        return _write_part("text/plain; charset=utf-8", path.encode(errors="replace"))  # a link to a shared file
    is_usable = re.fullmatch(r"(?!multipart/)[\w.+-]+/[\w.+-]+", declared_type, re.A)
    return disposition + _write_part(declared_type if is_usable else "application/octet-stream", data)


def _write_part(content_type: str, content: bytes) -> bytes:
    headers = f"Content-Type: {content_type}\nContent-Transfer-Encoding: base64\n\n"
    return headers.encode() + base64.encodebytes(content)
