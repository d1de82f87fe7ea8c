"""What the readers of pages share."""

from abc import abstractmethod
from collections.abc import Iterator

from threatsift._util.markup import find_excess
from threatsift.errors import InputError
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.interface import Reader, group_into_batches
from threatsift.records.batches import PageBatch
from threatsift.records.needs import Needs
from threatsift.records.pages import Page

_BATCH_CHARACTERS = 8 << 20
_PAGE_TYPES = ("text/html", "application/xhtml+xml", "text/plain")


class PageReader(Reader):
    """A reader that gives pages in batches, and refuses those that would cost the parser too much."""

    kinds = ("pages",)
    # The most pages in a batch, if they are small.
    batch_pages = 512

    def __init__(self, counts: ReadCounts) -> None:
        self.counts = counts

    @abstractmethod
    def read_pages(self) -> Iterator[Page]:
        """Yield each page, and count what is skipped."""

    def read(self, needs: Needs) -> Iterator[PageBatch]:
        return map(
            PageBatch,
            group_into_batches(filter(self._check_limits, self.read_pages()), _BATCH_CHARACTERS, self._weigh_page),
        )

    def _weigh_page(self, page: Page) -> int:
        return max(len(page.html), _BATCH_CHARACTERS // self.batch_pages)

    def _refuse(self, subject: str, error: InputError) -> None:
        self.counts.skip(str(error).partition(" (")[0], damage=f"the page {subject} was not judged: {error}")

    def _check_limits(self, page: Page) -> bool:
        problem = find_excess(page.html)
        if problem:
            self.counts.skip(problem, damage=f"the page {page.subject} is {problem}, and was not judged")
        return not problem


def is_page_type(content_type: str | None) -> bool:
    """Say whether a browser would show a response of this type as a page or as text."""
    return not content_type or content_type.strip().lower().startswith(_PAGE_TYPES)
