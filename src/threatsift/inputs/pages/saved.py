"""Pages that are already here: a file, a table's column, or a WARC archive."""

import codecs
import math
import re
import zlib
from collections.abc import Iterator
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from threatsift.errors import InputError
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.pages.interface import PageReader, is_page_type, served
from threatsift.inputs.pages.limits import MAX_PAGE_BYTES
from threatsift.inputs.streams import Stream
from threatsift.records.batches import Page

if TYPE_CHECKING:
    import polars as pl

    from threatsift.inputs.tables.interface import Table

_MAX_HEADER_BYTES = 1 << 20
_TAGS = (
    rb"<(!doctype html|html|head|body|meta|title|script|form|input|iframe|div|p|a|h[1-6]|table|br|span|center)[\s>/]"
)
_ANY_TAG, _DOCUMENT = re.compile(_TAGS, re.I), re.compile(rb"<(!doctype html|html|body)[\s>]", re.I)
_OTHER_XML = re.compile(rb"<\?xml(?!.{0,500}<html)|<\?php", re.I | re.S)
_TABLE_OF_PAGES = re.compile(rb"""(^|[,;\t|{])[" ]*html[" ]*([,;\t|:\r]|$)""", re.I | re.M)


def is_page(head: bytes, name: str) -> bool:
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        head = head.decode("utf-16", "replace").encode()
    head = head.removeprefix(codecs.BOM_UTF8).lstrip()
    if head.startswith(b"<") and _ANY_TAG.search(head) and not _OTHER_XML.match(head):
        return True
    if head.startswith((b"{", b"[", b"PAR1", b"WARC/")) or _TABLE_OF_PAGES.search(head[:2000].partition(b"<")[0]):
        return False
    # A page may be nothing but text, or have a server's warnings before its first tag.
    is_named = PurePath(name.lower()).suffix in (".html", ".htm", ".xhtml")
    return (is_named and b"\0" not in head[:1024]) or bool(_DOCUMENT.search(head, 0, 1024) and b"\n+++ " not in head)


class PageFile(PageReader):
    format = "html"

    def __init__(self, stream: Stream, name: str, counts: ReadCounts) -> None:
        super().__init__(counts)
        self._stream, self._name = stream, name

    def pages(self) -> Iterator[Page]:
        html = self._stream.read(MAX_PAGE_BYTES + 1)
        self.counts.records += 1
        yield Page(self._name, html)
        self._stream.peek(1)  # raises if the file was cut short


class PageTable(PageReader):
    table: "Table"

    def __init__(self, table: "Table") -> None:
        super().__init__(table.counts)
        self.table, self.format = table, f"pages-{table.container}"

    @staticmethod
    def fits(table: "Table") -> bool:
        return bool(table.find("html"))

    def pages(self) -> Iterator[Page]:
        for frame in self.table.frames([name for name in map(self.table.find, ("html", "url")) if name], True):
            yield from pages_in(frame, self.table, self.counts.records - frame.height + 1)


def pages_in(frame: "pl.DataFrame", table: "Table", first_row: int = 1) -> Iterator[Page]:
    for row, (html, url) in enumerate(
        zip(table.texts(frame, "html"), table.texts(frame, "url"), strict=True), first_row
    ):
        yield Page(url.strip() or f"row {row}", html, url.strip() or None)


class _BoundedFile:
    """The file that warcio reads. It has no limits of its own, and gathers a header line in quadratic time."""

    def __init__(self, stream: Stream, counts: ReadCounts) -> None:
        self.counts = counts
        self._stream, self._piece, self._position = stream, memoryview(b""), 0
        self.allow(_MAX_HEADER_BYTES)

    def allow(self, more_bytes: float) -> None:
        self._furthest = self._position + more_bytes

    def read(self, size: int = 1 << 16) -> bytes:
        self._piece = self._piece or memoryview(self._stream.read())
        data, self._piece = bytes(self._piece[:size]), self._piece[size:]
        self._position += len(data)
        if self._position > self._furthest:
            raise InputError(f"the record after response {self.counts.records:,} has an endless header or body")
        return data

    def tell(self) -> int:
        return self._position


class Warc(PageReader):
    format = "warc"

    def __init__(self, stream: Stream, counts: ReadCounts) -> None:
        super().__init__(counts)
        self._file = _BoundedFile(stream, counts)

    def pages(self) -> Iterator[Page]:
        from warcio.archiveiterator import WARCIterator
        from warcio.exceptions import ArchiveLoadFailed

        try:
            for record in WARCIterator(self._file):
                self._file.allow(3 * MAX_PAGE_BYTES)
                page = self._page(record) if record.rec_type in ("response", "resource") else None
                self._file.allow(math.inf)
                while record.raw_stream.read(1 << 20):
                    pass
                self._file.allow(_MAX_HEADER_BYTES)
                if getattr(record.raw_stream, "limit", 1):
                    raise InputError(f"truncated: it ends inside the record after response {self.counts.records:,}")
                if page:
                    yield page
        except (ArchiveLoadFailed, AttributeError, ValueError, EOFError, zlib.error):
            raise InputError(f"corrupt: the record after response {self.counts.records:,} cannot be read") from None

    def _page(self, record: Any) -> Page | None:
        self.counts.records += 1
        url, http = record.rec_headers.get_header("WARC-Target-URI", ""), record.http_headers
        content_type = http.get_header("Content-Type") if http else record.content_type
        status = int(code) if http and (code := http.get_statuscode()).isdecimal() else None
        encoding = http.get_header("Content-Encoding", "").lower() if http else ""
        if not is_page_type(content_type) or (content_type or "").startswith("text/plain"):
            self.counts.skip("not a page")
        elif status and 300 <= status < 400:
            self.counts.skip("redirect")
        elif encoding in ("br", "zstd"):
            self.counts.skip("unsupported compression", damage=f"the page {url} is compressed with {encoding}")
        else:
            return served(url, record.content_stream().read(MAX_PAGE_BYTES + 1), content_type, status)
        return None
