"""A page that a browser saved as MHTML, which is written like a message."""

import re
from collections.abc import Iterator

from threatsift.errors import InputError
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.mail.limits import MAX_MESSAGE_BYTES, Budget
from threatsift.inputs.mail.mime import MimePart, parse_message
from threatsift.inputs.pages.bodies import decode_body
from threatsift.inputs.pages.interface import PageReader
from threatsift.inputs.streams import Stream
from threatsift.records.pages import Page

PAGE_TYPES = ("text/html", "application/xhtml+xml")
_STYLING_OR_SCRIPT = re.compile(r"text/css|font/|application/(x-)?font|(text|application)/(x-)?javascript")
_FIELD = re.compile(r"<(input|form)\b", re.I)


def is_styling_or_script(declared_type: str) -> bool:
    """Return whether a part of a saved page is a style sheet, a font or a script, which nobody opens by itself."""
    return bool(_STYLING_OR_SCRIPT.match(declared_type))


def find_pages(message: MimePart) -> Iterator[MimePart]:
    """Yield the documents of a saved page: the page itself, and then its frames."""
    for part in message.children:
        yield from find_pages(part)
    if message.get_content_type() in PAGE_TYPES:
        yield message


class SavedPage(PageReader):
    """Reads the page, and those of its frames that have a form or a field."""

    format = "mhtml"

    def __init__(self, stream: Stream, name: str, counts: ReadCounts) -> None:
        super().__init__(counts)
        self._stream, self._name = stream, name

    def read_pages(self) -> Iterator[Page]:
        data = self._stream.read(MAX_MESSAGE_BYTES + 1)
        if len(data) > MAX_MESSAGE_BYTES:
            raise InputError(f"is larger than {MAX_MESSAGE_BYTES >> 20} MB")
        message = parse_message(data, Budget())
        for frame, part in enumerate(find_pages(message)):
            self.counts.records += 1
            subject = f"{self._name}!frame {frame}" if frame else self._name
            url = part.get("content-location") or ("" if frame else message.get("snapshot-content-location", ""))
            try:
                html = decode_body(part.decode_bytes(), part.get("content-type"))
            except InputError as error:
                self._refuse(subject, error)
                continue
            if frame and not _FIELD.search(html):
                self.counts.skip("frame without a form")
            else:
                yield Page(subject, html, url if url.lower().startswith(("http://", "https://")) else None)
        self._stream.peek(1)  # raises if the file was cut short
        if defect := message.find_defect():
            raise InputError(defect)
