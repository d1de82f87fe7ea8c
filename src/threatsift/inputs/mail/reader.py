"""A message, a mailbox or a page saved as MHTML, as an input."""

import re
from collections import Counter
from collections.abc import Iterator

from threatsift._util.phrases import counted
from threatsift.errors import InputError
from threatsift.inputs.commits.patch_files import is_patch, parse_entry
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.interface import Reader
from threatsift.inputs.mail.mime import MAX_MESSAGE_BYTES, Budget, parsed
from threatsift.inputs.mail.parts import pages_in, read_message
from threatsift.inputs.mail.recognising import SEPARATOR, is_mailbox
from threatsift.inputs.pages.bodies import decoded
from threatsift.inputs.pages.interface import PageReader
from threatsift.inputs.streams import HEAD_BYTES, Stream
from threatsift.records.batches import Batch, Commit, CommitBatch, Mail, MailBatch, Page
from threatsift.records.needs import Needs

_BATCH_MESSAGES, _BATCH_CHARACTERS = 256, 8 << 20
_LONGEST_SEPARATOR = 1024
_TOO_LARGE = f"larger than {MAX_MESSAGE_BYTES >> 20} MB"
_FIELD = re.compile(r"<(input|form)\b", re.I)


class MailFile(Reader):
    """The patches among the messages go to `patch`."""

    def __init__(self, stream: Stream, name: str, counts: ReadCounts) -> None:
        self._stream, self._name, self._counts = stream, name, counts
        head = stream.peek(HEAD_BYTES)
        self.format = "mbox" if is_mailbox(head) else "eml"
        may_hold_patches = is_patch(head) or (self.format == "mbox" and len(head) == HEAD_BYTES)
        self.kinds = ("mails", "commits") if may_hold_patches else ("mails",)
        # Sloppy mailers leave out the last boundary, which shows a cut only in the message that ends the file.
        self._is_last = False
        self._unjudged: Counter[str] = Counter()

    def read(self, needs: Needs) -> Iterator[Batch]:
        try:
            for items in _grouped(self._items(needs)):
                mails = [item for item in items if isinstance(item, Mail)]
                commits = [item for item in items if isinstance(item, Commit)]
                yield from filter(None, (MailBatch(mails), CommitBatch(commits)))
        finally:
            if self._unjudged:
                kinds = ", ".join(f"{kind} ({count:,})" for kind, count in self._unjudged.most_common(6))
                self._counts.notes[f"{counted(self._unjudged.total(), 'attachment')} not judged: {kinds}"] = None

    def _items(self, needs: Needs) -> Iterator[Mail | Commit]:
        for data in self._messages():
            self._counts.records += 1
            place = self._name + f" #{self._counts.records}" * (self.format == "mbox")
            if data is None:
                self._counts.skip(_TOO_LARGE, damage=f"the message {place} is {_TOO_LARGE}, and was not judged")
                continue
            is_diff = "commits" in needs.kinds and is_patch(data[:HEAD_BYTES])
            if is_diff and (commit := parse_entry(data, place)).diff:
                yield commit
                if "mails" not in needs.kinds:
                    continue
            mail, damage = read_message(data, place, self._is_last)
            if damage and not self._counts.damage:
                self._counts.damage = f"{place} was not judged in full: {damage[0]}"
            self._unjudged.update(
                why.removeprefix("is ") for part, why in mail.unjudged if f"{part} {why}" not in damage
            )
            yield mail

    def _messages(self) -> Iterator[bytes | None]:
        """None stands for one that is too large."""
        held, is_too_large = bytearray(), False
        for piece in iter(self._stream.read, b""):
            start, searched = 0, max(0, len(held) - _LONGEST_SEPARATOR)
            held += piece
            for end, after in [each.span() for each in SEPARATOR.finditer(held, searched) if self.format == "mbox"]:
                if is_too_large or held[start:end].strip():
                    yield None if is_too_large or end - start > MAX_MESSAGE_BYTES else self._unquoted(held[start:end])
                start, is_too_large = after, False
            del held[:start]
            if len(held) > MAX_MESSAGE_BYTES:
                del held[:-_LONGEST_SEPARATOR]
                is_too_large = True
        self._is_last = True
        yield None if is_too_large else self._unquoted(held)

    def _unquoted(self, data: bytearray) -> bytes:
        return re.sub(rb"\n>(>*+From )", rb"\n\1", data) if self.format == "mbox" else bytes(data)


def _grouped(items: Iterator[Mail | Commit]) -> Iterator[list[Mail | Commit]]:
    """A few messages can hold much. An `InputError` is raised only after the items before it were handed out."""
    group, size = [], 0
    try:
        for item in items:
            group.append(item)
            if isinstance(item, Mail):
                size += sum(len(page.html) for page in item.pages) + sum(len(link.url) for link in item.links)
            if len(group) == _BATCH_MESSAGES or size > _BATCH_CHARACTERS:
                yield group
                group, size = [], 0
    except InputError:
        yield group
        raise
    yield group


class SavedPage(PageReader):
    """The page, and those of its frames that have a form or a field."""

    format = "mhtml"

    def __init__(self, stream: Stream, name: str, counts: ReadCounts) -> None:
        super().__init__(counts)
        self._stream, self._name = stream, name

    def pages(self) -> Iterator[Page]:
        if len(data := self._stream.read(MAX_MESSAGE_BYTES + 1)) > MAX_MESSAGE_BYTES:
            raise InputError(f"is {_TOO_LARGE}")
        message, problem = parsed(data, Budget())
        for at, part in enumerate(pages_in(message)):
            self.counts.records += 1
            subject = self._name + f"!frame {at}" * bool(at)
            url = part.get("content-location") or ("" if at else message.get("snapshot-content-location", ""))
            try:
                html = decoded(part.content, part.get("content-type"))
            except InputError as error:
                self._refuse(subject, error)
                continue
            if at and not _FIELD.search(html):
                self.counts.skip("frame without a form")
            else:
                yield Page(subject, html, url if url.lower().startswith(("http://", "https://")) else None)
        self._stream.peek(1)  # raises if the file was cut short
        if problem or message.is_cut:
            raise InputError(problem or "is cut short")
