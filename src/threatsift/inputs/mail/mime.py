"""The standard `email` parser, held to limits of size, parts and nesting."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email import policy
from email.errors import CloseBoundaryNotFoundDefect, MessageError
from email.feedparser import BytesFeedParser
from email.message import Message
from email.utils import parsedate_to_datetime
from typing import Any

from threatsift.errors import InputError

# All of these hold for a message together with the messages and archives in it.
MAX_MESSAGE_BYTES, MAX_UNPACKED_BYTES = 64 << 20, 128 << 20
MAX_LINES, MAX_TAGS, MAX_PARTS, MAX_DEPTH = 2_000_000, 2_000_000, 1000, 20
# The parser's time grows with the square of a header's parameters.
_HEADER_LENGTH, _HEADER_PARAMETERS = 4000, 64
# The email package raises all of these on malformed headers.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, OverflowError, MessageError)


class LimitError(InputError):
    """The rest of the message is not read."""


@dataclass
class Budget:
    parts: int = 0
    lines: int = 0
    unpacked: int = 0
    tags: int = 0

    def spend(self, depth: int = 0, parts: int = 0, lines: int = 0, unpacked: int = 0, tags: int = 0) -> None:
        self.parts, self.lines, self.unpacked = self.parts + parts, self.lines + lines, self.unpacked + unpacked
        self.tags += tags
        for is_past, problem in (
            (depth > MAX_DEPTH, f"is nested more than {MAX_DEPTH} deep"),
            (parts and self.parts > MAX_PARTS, f"has more than {MAX_PARTS:,} parts"),
            (lines and self.lines > MAX_LINES, f"has more than {MAX_LINES:,} lines"),
            (tags and self.tags > MAX_TAGS, f"has more than {MAX_TAGS:,} tags"),
            (unpacked and self.unpacked > MAX_UNPACKED_BYTES, f"unpacks to more than {MAX_UNPACKED_BYTES >> 20} MB"),
        ):
            if is_past:
                raise LimitError(problem)


class Part(Message):
    def __init__(self, budget: Budget, depth: int) -> None:
        super().__init__()
        self._budget, self.depth = budget, depth
        self._first: dict[str, str] = {}

    def attach(self, payload: Any) -> None:
        payload.depth = self.depth + 1
        self._budget.spend(payload.depth, parts=1)
        super().attach(payload)

    def set_raw(self, name: str, value: str) -> None:
        """Only the first header of a name is ever read."""
        if name.lower() not in self._first:
            value = ";".join(value[:_HEADER_LENGTH].split(";")[:_HEADER_PARAMETERS]).strip()
            self._first[name.lower()] = (
                "".join(value.splitlines()).encode(errors="surrogateescape").decode(errors="replace")
            )

    def get(self, name: str, failobj: Any = None) -> Any:
        return self._first.get(name.lower(), failobj)

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._first

    def get_content_maintype(self) -> str:
        """An enclosed message stays bytes unless the parser can read it as it stands."""
        is_encoded = self.get("content-transfer-encoding", "").lower() in ("base64", "quoted-printable")
        main = super().get_content_maintype()
        return "application" if main == "message" and (is_encoded or self.get_content_subtype() != "rfc822") else main

    def get_content_type(self) -> str:
        """The parser would make a part of each paragraph of a delivery report."""
        return super().get_content_type().replace("message/delivery-status", "text/delivery-status")

    @property
    def children(self) -> list["Part"]:
        payload: Any = self.get_payload() if self.is_multipart() else []
        return list(payload)

    @property
    def is_cut(self) -> bool:
        return any(isinstance(defect, CloseBoundaryNotFoundDefect) for defect in self.defects)

    @property
    def content(self) -> bytes:
        content = self.get_payload(decode=True)
        return content if isinstance(content, bytes) else b""

    @property
    def file_name(self) -> str:
        with suppress(*MALFORMED):
            return _words(self.get_filename() or "")[-200:]
        return ""

    @property
    def date(self) -> datetime | None:
        with suppress(*MALFORMED):
            date = parsedate_to_datetime(self.get("date", ""))
            date = date.astimezone(UTC) if date.tzinfo else date.replace(tzinfo=UTC)
            return date if 1970 <= date.year < 3000 else None
        return None

    def text_of(self, header: str) -> str:
        return _words(self.get(header, ""))


def _words(text: str) -> str:
    if "=?" in text:
        with suppress(*MALFORMED):
            text = str(policy.default.header_factory("subject", text[:1000]))
    return " ".join(text.encode(errors="replace").decode().split())


def parsed(data: bytes, budget: Budget, depth: int = 0) -> tuple[Part, str | None]:
    """The message as far as the limits allow, and why it ends early, if it does."""
    parts: list[Part] = []

    def new_part(**unused: Any) -> Part:
        parts.append(Part(budget, depth))
        return parts[-1]

    parser = BytesFeedParser(new_part)
    parts.clear()  # the parser tries its factory once
    data = data.lstrip()
    try:
        for start in range(0, len(data), 1 << 20):
            piece = data[start : start + (1 << 20)]
            budget.spend(depth, lines=max(piece.count(b"\n"), piece.count(b"\r")))
            parser.feed(piece)
        return parser.close(), None
    except LimitError as error:
        problem = str(error)
    except MALFORMED:
        problem = "has a header that cannot be read"
    return parts[0] if parts else new_part(), problem
