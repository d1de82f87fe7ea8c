"""Plain diffs, patch mails and mailboxes, and saved output of `git log -p` or `git show`."""

import io
import re
from collections.abc import Iterator
from itertools import islice

from threatsift.inputs.commits import layouts
from threatsift.inputs.commits.interface import CommitReader, make_commit
from threatsift.inputs.commits.mail import is_mail, parse_mail
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.streams import HEAD_BYTES, Stream
from threatsift.records.batches import Commit

_DIFF = re.compile(rb"^(diff -|Index: |--- .*\n\+\+\+ )", re.M)
_CHANGE = re.compile(rb"^(diff --(git|cc|combined) |@@ -\d+(,\d+)? \+\d)", re.M)
_COLUMN = rb'"?(diff|diff_code|patch|html)"?'
_TABLE_HEADER = re.compile(rb"[,;\t|]%s[,;\t|\r\n]|[,;] %s[,;]|(^|\r)%s[,;\t|]" % ((_COLUMN,) * 3), re.I | re.M)
_FULL_ID = re.compile(rb"(?!0+$)[0-9a-f]{40,64}")
_INDENTED = re.compile(rb"(?:    .*\n?|\n)*+")
_COMBINED_HUNK = re.compile(rb"^(@@@+) (-\S+) (?:-\S+ )+(\+\S+) @@@+(.*)((?:\n(?:[-+ \\].*|$))*+)", re.M)
_MAILS_TRIED = 50


def is_patch(head: bytes) -> bool:
    """Say whether an input begins as a patch or a saved log does, and is no table or page that quotes a diff."""
    head = layouts.strip_colours(head).lstrip()
    # Looking for a layout takes longer than reading a small log.
    if not (b"diff --" in head or b"@@ -" in head or head.startswith(b"From ") or is_mail(head)):
        return False
    layout = layouts.find_layout(head)
    entries = filter(None, layouts.split_entries([head], layout))
    if is_mail(head) or (head.startswith(b"From ") and layout.match(head)):
        bodies = (parse_entry(entry, "").diff for entry in islice(entries, _MAILS_TRIED))
        return bool(_CHANGE.search(head)) or b"[PATCH" in head or any(map(_CHANGE.search, bodies))
    text = b"".join(entries)
    if layout.match(head):
        return bool(_CHANGE.search(text))
    diff = _DIFF.search(text)
    if not (diff and _CHANGE.search(text)):
        return False
    return not _TABLE_HEADER.search(text, 0, diff.start()) and not text.startswith((b"<", b"{", b"[{"))


class PatchFile(CommitReader):
    """A file of one or more patches."""

    format = "patch"

    def __init__(self, stream: Stream, name: str, counts: ReadCounts) -> None:
        self._stream, self._name, self._counts = stream, name, counts

    def read_commits(self) -> Iterator[Commit]:
        layout = layouts.find_layout(layouts.strip_colours(self._stream.peek(HEAD_BYTES)))
        pieces = iter(lambda: self._stream.read(HEAD_BYTES), b"")
        for entry in filter(bytes.strip, layouts.split_entries(pieces, layout)):
            self._counts.records += 1
            place = f"{self._name} #{self._counts.records}" if self._counts.records > 1 else self._name
            commit = parse_entry(entry, place, "subject" in layout.groupindex)
            if commit.diff:
                yield commit
            else:
                self._counts.skip("no diff, as in a merge or a cover letter")


def parse_entry(entry: bytes, place: str, is_oneline: bool = False) -> Commit:
    """Parse one commit in any of the forms. `place` names it if it has no id."""
    opening = (layouts.ONELINE if is_oneline else layouts.LOG).match(entry.lstrip(b"\r\n"))
    text = _trim(entry.lstrip(b"\r\n")[opening.end() if opening else 0 :]).lstrip(b"\n")
    if opening and opening["id"]:
        indented = _INDENTED.match(text.partition(b"\n\n")[2])
        message = opening["subject"] if is_oneline else re.sub(rb"(?m)^    ", b"", indented[0] if indented else b"")
        return make_commit(opening["id"].decode(), message, _split_message_and_diff(text)[1])
    if opening and _FULL_ID.fullmatch(opening["sender"]):
        place = opening["sender"].decode()
    subject, text, time_s = parse_mail(text) if opening or is_mail(text) else (b"", text, None)
    message, diff = _split_message_and_diff(_trim(text))
    return make_commit(place, subject + b"\n" + message, diff, time_s)


def _trim(text: bytes) -> bytes:
    """Remove the white space at the end of each line, a block at a time, since a huge commit has millions of lines."""
    stream = io.BytesIO(text)
    blocks = iter(lambda: stream.read(HEAD_BYTES) + stream.readline(), b"")
    return b"".join(b"\n".join(map(bytes.rstrip, block.split(b"\n"))) for block in blocks)


def _split_message_and_diff(text: bytes) -> tuple[bytes, bytes]:
    """Cut a commit's text into its message and its diff."""
    diff = _DIFF.search(text)
    start = diff.start() if diff else len(text)
    message = (b"\n" + text[:start]).partition(b"\n---\n")[0]  # a summary of the files follows that line
    changes = re.sub(rb"\n--\n\d.*\s*\Z", b"\n", text[start:])  # git's signature
    return message, _COMBINED_HUNK.sub(_keep_first_parent, changes)


def _keep_first_parent(hunk: re.Match[bytes]) -> bytes:
    """Turn a merge's hunk, which has a column of signs for each parent, into the ordinary hunk that models know."""
    parents = len(hunk[1]) - 1
    lines = [b"@@ %s %s @@%s" % (hunk[2], hunk[3], hunk[4])]
    for line in hunk[5].split(b"\n")[1:]:
        if line.startswith(b"-") or b"-" not in line[:parents]:  # or else only other parents had it
            lines.append(line[:1] + line[parents:])
    return b"\n".join(lines)
