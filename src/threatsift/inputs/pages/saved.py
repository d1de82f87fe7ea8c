"""Pages that are already here: a file, a table's column, or a WARC archive."""

import logging
import math
import re
import zlib
from collections.abc import Iterator
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import webencodings

from threatsift._util.markup import MAX_PAGE_BYTES
from threatsift.errors import InputError
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.pages.bodies import decode_body, decompress
from threatsift.inputs.pages.interface import PageReader, is_page_type
from threatsift.inputs.pages.revisits import Payloads
from threatsift.inputs.streams import Stream
from threatsift.records.pages import Page

if TYPE_CHECKING:
    import polars as pl

    from threatsift.inputs.tables.interface import Table

_MAX_HEADER_BYTES = 1 << 20
_NOT_MODIFIED = 304
_TAGS = (
    rb"<(!doctype html|html|head|body|meta|title|script|form|input|iframe|div|p|a|h[1-6]|table|br|span|center)[\s>/]"
)
_ANY_TAG, _DOCUMENT = re.compile(_TAGS, re.I), re.compile(rb"<(!doctype html|html|body)[\s>]", re.I)
_OTHER_XML = re.compile(rb"<\?xml(?!.{0,500}<html)|<\?php", re.I | re.S)
_DIFF = re.compile(rb"\n\+\+\+ |diff --(git|cc) |\nContent-Transfer-Encoding: ")
_TABLE_OF_PAGES = re.compile(rb"""(^|[,;\t|{])[" ]*html[" ]*([,;\t|:\r]|$)""", re.I | re.M)


def is_page(head: bytes, name: str) -> bool:
    """Say whether a file that begins so is a web page."""
    head = (head if head.startswith(b"<") else webencodings.decode(head, "utf-8")[0].encode()).lstrip()
    if head.startswith(b"<") and _ANY_TAG.search(head) and not _OTHER_XML.match(head):
        return True
    if head.startswith((b"{", b"[", b"PAR1", b"WARC/")) or _TABLE_OF_PAGES.search(head[:2000].partition(b"<")[0]):
        return False
    # A page may be nothing but text, or have a server's warnings before its first tag.
    is_named = PurePath(name.lower()).suffix in (".html", ".htm", ".xhtml")
    return (is_named and b"\0" not in head[:1024]) or bool(_DOCUMENT.search(head, 0, 1024) and not _DIFF.search(head))


class PageFile(PageReader):
    """One HTML file."""

    format = "html"

    def __init__(self, stream: Stream, name: str, counts: ReadCounts) -> None:
        super().__init__(counts)
        self._stream, self._name = stream, name

    def read_pages(self) -> Iterator[Page]:
        html = self._stream.read(MAX_PAGE_BYTES + 1)
        self.counts.records += 1
        try:
            yield Page(self._name, decode_body(html))
        except InputError as error:
            self._refuse(self._name, error)
        self._stream.peek(1)  # raises if the file was cut short


class PageTable(PageReader):
    """A table with a column `html`, and perhaps one called `url`."""

    table: "Table"

    def __init__(self, table: "Table") -> None:
        super().__init__(table.counts)
        self.table, self.format = table, f"pages-{table.container}"

    @staticmethod
    def fits(table: "Table") -> bool:
        return bool(table.find("html"))

    def read_pages(self) -> Iterator[Page]:
        for frame in self.table.read_frames([name for name in map(self.table.find, ("html", "url")) if name], True):
            yield from list_pages(frame, self.table, self.table.find_first_row(frame))


def list_pages(frame: "pl.DataFrame", table: "Table", first_row: int = 1) -> Iterator[Page]:
    """Yield the page in each of a table's rows."""
    for row, (html, url) in enumerate(
        zip(table.read_texts(frame, "html"), table.read_texts(frame, "url"), strict=True), first_row
    ):
        yield Page(url.strip() or f"row {row}", html, url.strip() or None)


class _BoundedFile:
    """The file that warcio reads. It has no limits of its own, and gathers a header line in quadratic time."""

    def __init__(self, stream: Stream, counts: ReadCounts) -> None:
        self.counts = counts
        self._stream, self._piece, self._position = stream, memoryview(b""), 0
        self.allow(_MAX_HEADER_BYTES)

    def allow(self, more_bytes: float) -> None:
        """Refuse to read further than this from here."""
        self._furthest = self._position + more_bytes

    def read(self, size: int = 1 << 16) -> bytes:
        self._piece = self._piece or memoryview(self._stream.read())
        data, self._piece = bytes(self._piece[:size]), self._piece[size:]
        self._position += len(data)
        if self._position > self._furthest:
            problem = f"an endless header or body (headers may have {_MAX_HEADER_BYTES >> 20} MB)"
            raise InputError(f"the record after response {self.counts.records:,} has {problem}")
        return data

    def tell(self) -> int:
        return self._position


class Warc(PageReader):
    """A web archive's responses, resources and revisits."""

    format = "warc"

    def __init__(self, stream: Stream, counts: ReadCounts) -> None:
        super().__init__(counts)
        self._file, self._payloads = _BoundedFile(stream, counts), Payloads()

    def read_pages(self) -> Iterator[Page]:
        from warcio.archiveiterator import WARCIterator
        from warcio.exceptions import ArchiveLoadFailed

        # It would print an odd record's URL as it is, with any control characters.
        logging.getLogger("warcio").setLevel(logging.ERROR)
        try:
            for record in WARCIterator(self._file):
                self._file.allow(3 * MAX_PAGE_BYTES)
                page = self._read_record(record) if record.rec_type in ("response", "resource", "revisit") else None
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

    def _read_record(self, record: Any) -> Page | None:
        self.counts.records += 1
        field, http, is_revisit = record.rec_headers.get_header, record.http_headers, record.rec_type == "revisit"
        url, digest = field("WARC-Target-URI", ""), field("WARC-Payload-Digest")
        content_type = http.get_header("Content-Type") if http else None if is_revisit else record.content_type
        code = http.get_statuscode() if http else ""
        status = int(code) if code.isdecimal() else None
        if not is_page_type(content_type) or (content_type or "").startswith("text/plain"):
            self.counts.skip("not a page")
        elif status and 300 <= status < 400 and not (is_revisit and status == _NOT_MODIFIED):
            self.counts.skip("redirect")
        elif is_revisit:
            html = self._payloads.find(field("WARC-Refers-To"), digest)
            if html is not None:
                return Page(url, html, url, status)
            self.counts.skip("revisit of a page that is in another archive, or too far back in this one")
        else:
            try:
                html = decode_body(_read_body(record), content_type)
            except InputError as error:
                self._refuse(url, error)
                return None
            self._payloads.keep(html, field("WARC-Record-ID"), digest)
            return Page(url, html, url, status)
        return None


def _read_body(record: Any) -> bytes:
    """Return a record's body. warcio would decompress without a limit, so it only joins the chunks."""
    from warcio.bufferedreaders import ChunkedDataReader

    http, stream = record.http_headers, record.raw_stream
    if http and http.get_header("Transfer-Encoding", "").lower() == "chunked":
        stream = ChunkedDataReader(stream)
    body: bytes = stream.read(MAX_PAGE_BYTES + 1)
    try:
        return decompress(body, http.get_header("Content-Encoding", "") if http else "")
    except InputError:
        if is_page(body[:_MAX_HEADER_BYTES], ""):  # some crawlers decompress a body and keep its header
            return body
        raise
