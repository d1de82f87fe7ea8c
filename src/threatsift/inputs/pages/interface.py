"""What the readers of pages share."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from email.message import Message

from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.interface import Reader, in_batches
from threatsift.inputs.pages.limits import MAX_PAGE_BYTES, excess
from threatsift.records.batches import Page, PageBatch
from threatsift.records.needs import Needs

_BATCH_PAGES = 32
_PAGE_TYPES = ("text/html", "application/xhtml+xml", "text/plain")


class PageReader(Reader):
    kinds = ("pages",)

    def __init__(self, counts: ReadCounts) -> None:
        self.counts = counts

    @abstractmethod
    def pages(self) -> Iterator[Page]: ...

    def read(self, needs: Needs) -> Iterator[PageBatch]:
        return map(PageBatch, in_batches(filter(self._within_limits, self.pages()), _BATCH_PAGES))

    def _within_limits(self, page: Page) -> bool:
        if problem := excess(page.html):
            self.counts.skip(problem, damage=f"the page {page.subject} is {problem}, and was not judged")
        return not problem


def is_page_type(content_type: str | None) -> bool:
    return not content_type or content_type.strip().lower().startswith(_PAGE_TYPES)


def served(url: str, body: bytes, content_type: str | None, status: int | None) -> Page:
    """The server's word on the encoding comes before the page's own."""
    header = Message()
    header["Content-Type"] = "".join((content_type or "").split())
    if (charset := header.get_content_charset()) and len(body) <= MAX_PAGE_BYTES and charset != "punycode":
        with suppress(LookupError, ValueError):
            return Page(url, body.decode(charset, "replace"), url, status)
    return Page(url, body, url, status)
