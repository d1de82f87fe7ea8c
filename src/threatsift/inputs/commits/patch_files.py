"""Plain diffs, `git format-patch` mailboxes, and saved output of `git log -p` or `git show`."""

import email
import email.policy
import re
from collections.abc import Iterator
from contextlib import suppress
from email.errors import MessageError
from email.utils import parsedate_to_datetime

from threatsift.inputs.commits.interface import MAX_DIFF_BYTES, CommitReader, bounded
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.streams import Stream
from threatsift.records.batches import Commit

_OPENING = re.compile(
    rb"^(?:From (\S{1,200}) +\w{3} \w{3} [ \d]\d \d\d:\d\d:\d\d \d{4}"
    rb"|commit ([0-9a-f]{40,64})(?: \(.{0,500}\))?)[ \t\r]*$",
    re.M,
)
_DIFF = re.compile(rb"^(diff -|Index: |--- .*\n\+\+\+ )", re.M)
_CHANGE = re.compile(rb"^(diff --git |@@ -\d+(,\d+)? \+\d)", re.M)
_COLUMN = rb'"?(diff|diff_code|patch|html)"?'
_TABLE_HEADER = re.compile(rb"[,;\t|]%s[,;\t|\r\n]|[,;] %s[,;]|(^|\r)%s[,;\t|]" % ((_COLUMN,) * 3), re.I | re.M)
_MAIL_HEADER = re.compile(rb"(From|Subject|Date|Return-Path|Received|Delivered-To|Message-I[dD]): ")
_COMMIT_ID = re.compile(rb"(?!0+$)[0-9a-f]{40,64}")
_MAX_ENTRY_BYTES = 3 * MAX_DIFF_BYTES


def is_patch(head: bytes) -> bool:
    """Not so a table or a page that only quotes a diff."""
    if _OPENING.match(head.lstrip()):
        return bool(_CHANGE.search(head)) or (head.startswith(b"From ") and b"[PATCH" in head)
    if not _CHANGE.search(head) or not (diff := _DIFF.search(head)):
        return False
    return not _TABLE_HEADER.search(head, 0, diff.start()) and not head.lstrip().startswith((b"<", b"{", b"[{"))


class PatchFile(CommitReader):
    format = "patch"

    def __init__(self, stream: Stream, name: str, counts: ReadCounts) -> None:
        self._stream, self._name, self._counts = stream, name, counts

    def commits(self) -> Iterator[Commit]:
        for entry in filter(bytes.strip, self._entries()):
            self._counts.records += 1
            place = self._name + f" #{self._counts.records}" * (self._counts.records > 1)
            commit = parse_entry(entry, place)
            if commit.diff:
                yield commit
            else:
                self._counts.skip("no diff, as in a merge or a cover letter")

    def _entries(self) -> Iterator[bytes]:
        entry = unfinished = b""
        while piece := self._stream.read():
            lines, newline, unfinished = (unfinished[:_MAX_ENTRY_BYTES] + piece).rpartition(b"\n")
            lines, start = lines + newline, 0
            for opening in _OPENING.finditer(lines):
                yield (entry + lines[start : opening.start()])[:_MAX_ENTRY_BYTES]
                entry, start = b"", opening.start()
            entry = (entry + lines[start:])[:_MAX_ENTRY_BYTES]
        yield (entry + unfinished)[:_MAX_ENTRY_BYTES]


def parse_entry(entry: bytes, place: str) -> Commit:
    """One commit in any of the forms. `place` names it if it has no id."""
    entry, subject, time_s = b"\n".join(map(bytes.rstrip, entry.split(b"\n"))).lstrip(b"\n"), b"", None
    if opening := _OPENING.match(entry):
        entry = entry[opening.end() + 1 :]
        if _COMMIT_ID.fullmatch(id := opening[1] or opening[2]):
            place = id.decode()
    if opening and opening[2]:
        entry = entry.partition(b"\n\n")[2]
    elif _MAIL_HEADER.match(entry) or opening:
        subject, entry, time_s = _mail(entry)
    start = diff.start() if (diff := _DIFF.search(entry)) else len(entry)
    message = (b"\n" + entry[:start]).partition(b"\n---\n")[0]  # a summary of the files follows that line
    message = message.replace(b"\n    ", b"\n") if opening and opening[2] else message
    changes = re.sub(rb"\n--\n\d.*\s*\Z", b"\n", entry[start:])  # git's signature
    return bounded(place, subject + b"\n" + message, changes, time_s)


def _mail(entry: bytes) -> tuple[bytes, bytes, int | None]:
    """The subject without its tags, the decoded body, and the date."""
    headers, _, body = entry.partition(b"\n\n")
    subject, time_s = "", None
    # The email package raises all of these on malformed mail.
    with suppress(ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError, MessageError):
        mail = email.message_from_bytes(headers[:8000] + b"\n\n" + body, policy=email.policy.default)
        subject = re.sub(r"^\s*(\[[^]]*\]\s*)+", "", str(mail["Subject"] or "")[:2000])
        parts = [part.get_payload(decode=True) for part in mail.walk()]
        body = b"\n".join(part for part in parts if isinstance(part, bytes))
        time_s = max(0, min(int(parsedate_to_datetime(str(mail["Date"])).timestamp()), 32_503_680_000))
    return subject.encode(errors="replace"), body, time_s
