"""A message or a mailbox as an input."""

import re
from collections.abc import Iterator

from threatsift._util.phrases import format_count
from threatsift.inputs.commits.patch_files import parse_entry
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.interface import Reader, group_into_batches
from threatsift.inputs.mail.documents.office import COMPOUND_MAGIC
from threatsift.inputs.mail.limits import MAX_MESSAGE_BYTES
from threatsift.inputs.mail.parts import read_message
from threatsift.inputs.mail.recognising import SEPARATOR, holds_patch, is_mailbox
from threatsift.inputs.streams import HEAD_BYTES, Stream
from threatsift.records.batches import Batch, Commit, CommitBatch, MailBatch
from threatsift.records.mail import LEAST_CHARACTERS, Mail
from threatsift.records.needs import Needs

# A batch ends at 256 ordinary messages, or sooner if they are large.
_BATCH_CHARACTERS = 256 * LEAST_CHARACTERS
_LONGEST_SEPARATOR = 1024
_TOO_LARGE = f"larger than {MAX_MESSAGE_BYTES >> 20} MB"


class MailFile(Reader):
    """Reads one message or a mailbox. The patches among the messages go to `patch` as well."""

    def __init__(self, stream: Stream, name: str, counts: ReadCounts, is_one_of_many: bool = False) -> None:
        self._stream, self._name, self._counts = stream, name, counts
        head = stream.peek(HEAD_BYTES)
        self.format = "msg" if head.startswith(COMPOUND_MAGIC) else "mbox" if is_mailbox(head) else "eml"
        may_hold_patches = self.format != "msg" and holds_patch(head)
        may_hold_patches |= self.format == "mbox" and len(head) == HEAD_BYTES
        self.kinds = ("mails", "commits") if may_hold_patches else ("mails",)
        self._is_one_of_many = is_one_of_many or self.format == "mbox"
        self._partly_read = 0

    def read(self, needs: Needs) -> Iterator[Batch]:
        try:
            yield from gather_batches(self.read_items(needs))
        finally:
            if self._partly_read > 1:
                self._counts.note(f"in all, {format_count(self._partly_read, 'message')} were not read in full")

    def read_items(self, needs: Needs) -> Iterator[Mail | Commit]:
        """Yield each message, after its commit if it has a diff."""
        for data in self._split_messages():
            self._counts.records += 1
            place = f"{self._name} #{self._counts.records}" if self.format == "mbox" else self._name
            which = f"the message {place}" if self._is_one_of_many else "it"
            if data is None:
                self._counts.skip(_TOO_LARGE, damage=f"{which} is {_TOO_LARGE}, and was not judged")
                continue
            is_diff = "commits" in needs.kinds and holds_patch(data[:HEAD_BYTES])
            if is_diff and (commit := parse_entry(data, place)).diff:
                yield commit
                if "mails" not in needs.kinds:
                    continue
            mail = read_message(data, place)
            if unread := [part for each in mail.walk() for part in each.unread]:
                self._partly_read += 1
                problem = f"{which} was not judged in full: {unread[0].part} {unread[0].reason}"
                self._counts.note_damage(problem)
            yield mail

    def _split_messages(self) -> Iterator[bytes | None]:
        """Yield the bytes of each message, or None for one that is too large."""
        held, is_too_large = bytearray(), False
        for piece in iter(self._stream.read, b""):
            start, searched = 0, max(0, len(held) - _LONGEST_SEPARATOR)
            held += piece
            separators = [each.span() for each in SEPARATOR.finditer(held, searched)] if self.format == "mbox" else []
            for end, after in separators:
                if is_too_large or held[start:end].strip():
                    yield None if is_too_large or end - start > MAX_MESSAGE_BYTES else self._unquote(held[start:end])
                start, is_too_large = after, False
            del held[:start]
            if len(held) > MAX_MESSAGE_BYTES:
                del held[:-_LONGEST_SEPARATOR]
                is_too_large = True
        yield None if is_too_large else self._unquote(held)

    def _unquote(self, data: bytearray) -> bytes:
        """Take off the `>` that a mailbox puts before a line that begins with "From "."""
        return re.sub(rb"\n>(>*+From )", rb"\n\1", data) if self.format == "mbox" else bytes(data)


def gather_batches(items: Iterator[Mail | Commit]) -> Iterator[Batch]:
    """Gather messages and commits into batches of a bounded size."""
    for some in group_into_batches(items, _BATCH_CHARACTERS, _measure):
        mails = [item for item in some if isinstance(item, Mail)]
        commits = [item for item in some if isinstance(item, Commit)]
        yield from filter(None, (MailBatch(mails), CommitBatch(commits)))


def _measure(item: Mail | Commit) -> int:
    """Return about how many characters an item holds in memory."""
    return max(LEAST_CHARACTERS, len(item.diff)) if isinstance(item, Commit) else item.count_characters()
