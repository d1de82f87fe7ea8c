"""A patch that was sent by mail."""

import email
import email.policy
import re
from contextlib import suppress
from email.errors import MessageError
from email.utils import parsedate_to_datetime

from threatsift.inputs.commits.log_records import LATEST_TIME_S

_HEADERS = re.compile(rb"(?:[\w-]+:.*\n(?:[ \t]+\S.*\n)*+)++")
_FIRST_HEADER = re.compile(rb"(From|Subject|Date|Return-Path|Received|Delivered-To|Message-I[dD]): ")
_MAIL_HEADER = re.compile(rb"^(To|Message-ID|MIME-Version): ", re.I | re.M)
# Servers add many kilobytes of other headers, and the email package is slow on long ones.
_NEEDED_HEADER = re.compile(rb"^(?:Subject|Date|Content-Type|Content-Transfer-Encoding):.*(?:\n[ \t].*)*+", re.I | re.M)
_MAX_HEADER_BYTES = 2000


def is_mail(text: bytes) -> bool:
    """Say whether a text opens with a mail's headers. Debian's patches have fields too, but no recipient."""
    headers = _HEADERS.match(text)
    return bool(_FIRST_HEADER.match(text) or (headers and _MAIL_HEADER.search(headers[0])))


def parse_mail(text: bytes) -> tuple[bytes, bytes, int | None]:
    """Return the subject without its tags, the decoded body, and the date."""
    headers, _, body = text.partition(b"\n\n")
    needed = [header[:_MAX_HEADER_BYTES].rstrip() for header in _NEEDED_HEADER.findall(headers)[:8]]
    subject, time_s = "", None
    # The email package raises all of these on malformed mail.
    with suppress(ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError, MessageError):
        mail = email.message_from_bytes(b"\n".join([*needed, b"", body]), policy=email.policy.default)
        parts = [part.get_payload(decode=True) for part in mail.walk() if part.get_content_type() != "text/html"]
        body = b"\n".join(part for part in parts if isinstance(part, bytes))
        subject = re.sub(r"^\s*(\[[^]]*\]\s*)+", "", str(mail["Subject"] or ""))
        time_s = max(0, min(int(parsedate_to_datetime(str(mail["Date"])).timestamp()), LATEST_TIME_S))
    return subject.encode(errors="replace"), body, time_s
