"""The standard `email` parser, held to the limits and made to read what mail programs read."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from email import errors, policy
from email.feedparser import BytesFeedParser
from email.message import Message
from email.utils import parsedate_to_datetime
from typing import Any

import webencodings

from threatsift.errors import InputError
from threatsift.inputs.mail.limits import Budget, LimitError, check_depth
from threatsift.inputs.mail.recognising import strip_envelope

# The parser's time grows with the square of a header's parameters.
_HEADER_LENGTH, _HEADER_PARAMETERS = 4000, 64
_MOST_HEADERS = 1000
_FEED_BYTES = 1 << 20
# The email package raises all of these on malformed headers.
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, OverflowError, errors.MessageError)
# These decide how a part is read, so two that differ let two programs show different things.
_STRUCTURAL = ("content-type", "content-transfer-encoding", "content-disposition")
_ENCODINGS = ("", "7bit", "8bit", "binary", "base64", "quoted-printable", "x-uuencode", "uuencode", "uue", "x-uue")
# Mail programs read these charsets. Browsers refuse them, and so does `webencodings`.
_MAIL_CHARSETS = {"utf-7": "utf-7", "iso-2022-kr": "iso2022_kr", "csiso2022kr": "iso2022_kr", "hz-gb-2312": "hz"}
STRAY_LINE_DEFECT = "has a line among its headers that is no header"
_DEFECTS = {
    errors.CloseBoundaryNotFoundDefect: "is cut short",
    errors.NoBoundaryInMultipartDefect: "lacks the boundary between its parts",
    errors.StartBoundaryNotFoundDefect: "lacks the boundary between its parts",
    errors.MissingHeaderBodySeparatorDefect: STRAY_LINE_DEFECT,
    errors.InvalidMultipartContentTransferEncodingDefect: "declares an encoding that its type does not allow",
    errors.InvalidBase64CharactersDefect: "has damaged base64",
    errors.InvalidBase64LengthDefect: "has damaged base64",
    errors.InvalidBase64PaddingDefect: "has damaged base64",
}
_COMMENT = re.compile(r"\([^()]*\)")
_END_OF_HEADERS = re.compile(rb"\n\r?\n")
_SPACE_BEFORE_COLON = re.compile(rb"^([!-9;-~]++)[ \t]++:", re.M)
_STRAY_LINE = re.compile(rb"^(?![!-9;-~]++:|[ \t]|From ).++\n?", re.M)
_CONTENT_HEADER = re.compile(rb"^content-[\w-]+:", re.M | re.I)


class MimePart(Message):
    """A message or one of its parts, whose headers are unfolded text."""

    def __init__(self, budget: Budget, depth: int) -> None:
        super().__init__()
        self._budget, self.depth = budget, depth
        # All headers in their order, with names in lower case, and the first of each name.
        self.fields: list[tuple[str, str]] = []
        self._first: dict[str, str] = {}
        # What is wrong with it beyond the defects that the parser reports.
        self.problems: list[str] = []
        # The lines among its headers that are none. Some programs show them as the body.
        self.stray_text = ""

    def __bool__(self) -> bool:
        return True

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._first

    def attach(self, payload: Any) -> None:
        """Add a part inside this one, within the limits on depth and count."""
        payload.depth = self.depth + 1
        check_depth(payload.depth)
        self._budget.spend("parts")
        super().attach(payload)

    def set_raw(self, name: str, value: str) -> None:
        """Keep a header that was read, cut to the limits, and note one that conflicts with an earlier one."""
        name = name.lower()
        kept = ";".join(value[:_HEADER_LENGTH].split(";")[:_HEADER_PARAMETERS])
        text = "".join(kept.strip().splitlines()).encode(errors="surrogateescape").decode(errors="replace")
        if name == "content-transfer-encoding":
            text = _COMMENT.sub("", text).strip().lower()
        first = self._first.setdefault(name, text)
        if name in _STRUCTURAL and (kept != value or first.lower() != text.lower()) and not self.problems:
            self.problems.append(f"has {'conflicting' if kept == value else 'overlong'} {name} headers")
        if len(self.fields) < _MOST_HEADERS:
            self.fields.append((name, text))

    def get(self, name: str, failobj: Any = None) -> Any:
        return self._first.get(name.lower(), failobj)

    def get_content_maintype(self) -> str:
        """Call an enclosed message a file unless the parser can read it as it stands."""
        is_encoded = self.get("content-transfer-encoding") in ("base64", "quoted-printable")
        main = super().get_content_maintype()
        return "application" if main == "message" and (is_encoded or self.get_content_subtype() != "rfc822") else main

    def get_content_type(self) -> str:
        """Return the type without comments. A delivery report is text, or each paragraph would become a part."""
        kind = "".join(_COMMENT.sub("", super().get_content_type()).split())
        return kind.replace("message/delivery-status", "text/delivery-status") if "/" in kind else "text/plain"

    @property
    def children(self) -> list["MimePart"]:
        payload: Any = self.get_payload() if self.is_multipart() else []
        return list(payload)

    @property
    def file_name(self) -> str:
        with suppress(*_MALFORMED):
            return decode_words(self.get_filename() or "")[-200:]
        return ""

    @property
    def date(self) -> datetime | None:
        with suppress(*_MALFORMED):
            date = parsedate_to_datetime(self.get("date", ""))
            date = date.astimezone(UTC) if date.tzinfo else date.replace(tzinfo=UTC)
            return date if 1970 <= date.year < 3000 else None
        return None

    def decode_bytes(self) -> bytes:
        """Undo the transfer encoding. This is when the parser notices a damaged one."""
        content = self.get_payload(decode=True)
        return content if isinstance(content, bytes) else b""

    def decode_text(self) -> str:
        """Return the content as a mail program shows it."""
        label = "utf-8"
        with suppress(*_MALFORMED):
            label = self.get_content_charset(label)
        if label in _MAIL_CHARSETS:
            return self.decode_bytes().decode(_MAIL_CHARSETS[label], "replace").encode(errors="replace").decode()
        encoding = webencodings.lookup(label) or webencodings.UTF8
        if encoding.name == "replacement":
            raise InputError(f"is in the charset {label}, which is not read")
        text: str = webencodings.decode(self.decode_bytes(), encoding)[0]
        return text

    def find_defect(self) -> str | None:
        """Say what is wrong with the structure or the encoding of this part, once its content has been decoded."""
        if self.get("content-transfer-encoding", "") not in _ENCODINGS:
            return "has an unknown transfer encoding"
        reported = [_DEFECTS.get(type(defect), "has malformed headers") for defect in self.defects]
        return next(iter(self.problems + reported), None)


def decode_words(text: str) -> str:
    """Decode the encoded words of a header, and fold its white space."""
    if "=?" in text:
        with suppress(*_MALFORMED):
            text = str(policy.default.header_factory("subject", text[:_HEADER_LENGTH]))
    return " ".join(text.encode(errors="replace").decode().split())


def parse_message(data: bytes, budget: Budget, depth: int = 0) -> MimePart:
    """Parse a message as far as the limits allow. If it ends early, its `problems` say why."""
    parts: list[MimePart] = []

    def make_part(**unused: Any) -> MimePart:
        parts.append(MimePart(budget, depth))
        return parts[-1]

    parser = BytesFeedParser(make_part)
    parts.clear()  # the parser tries its factory once
    data, stray_lines = _repair_headers(strip_envelope(data))
    problems: list[str] = []
    try:
        check_depth(depth)
        for start in range(0, len(data), _FEED_BYTES):
            piece = data[start : start + _FEED_BYTES]
            budget.spend("lines", max(piece.count(b"\n"), piece.count(b"\r")))
            parser.feed(piece)
        parser.close()
    except LimitError as error:
        problems.append(str(error))
    except _MALFORMED:
        problems.append("has a header that cannot be read")
    message = parts[0] if parts else make_part()
    message.problems[:0] = problems
    message.stray_text = stray_lines.decode(errors="replace")
    return message


def _repair_headers(data: bytes) -> tuple[bytes, bytes]:
    """Return the message with headers that the parser reads to their end, and the stray lines that were taken out.

    The parser takes the first line that is no header for the start of the body. Mail programs pass over it.
    """
    end = _END_OF_HEADERS.search(data, 0, _FEED_BYTES)
    if not end or not _STRAY_LINE.search(data, 0, end.start()):
        return data, b""
    headers, rest = _SPACE_BEFORE_COLON.sub(rb"\1:", data[: end.start()]), data[end.start() :]
    last_needed = max((header.start() for header in _CONTENT_HEADER.finditer(headers)), default=0)
    front, back = headers[:last_needed], headers[last_needed:]
    return _STRAY_LINE.sub(b"", front) + back + rest, b"".join(_STRAY_LINE.findall(front))
