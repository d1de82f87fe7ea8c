"""URLs as analysts write them, and lists of them."""

import re
from collections.abc import Iterable, Iterator

from threatsift._util.defanging import refanged
from threatsift._util.threads import ordered_map
from threatsift.errors import InputError
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.pages.interface import PageReader
from threatsift.records.batches import Page
from threatsift.records.settings import Settings

FETCHERS = 16
_URL = re.compile(r"[a-z][a-z0-9+.-]{1,15}://\S+|(\w[\w-]*\.)+([^\W\d_]{2,}|\d+)(:\d+)?([/?]\S*)?", re.I)


def listed_urls(text: str) -> Iterator[tuple[int, str | None]]:
    """Each line's number and URL, or None if it has none. Comments and a heading are passed over."""
    for number, line in enumerate(text.splitlines(), 1):
        line = refanged(re.sub(r"(^|\s)#.*", "", line[:8192]))
        if _URL.fullmatch(line):
            yield number, line if "://" in line else f"http://{line}"
        elif line and (number > 1 or "://" in line):
            yield number, None


def is_url_list(head: bytes) -> bool:
    urls = [url for _, url in listed_urls(head[:16_384].decode(errors="replace"))]
    return sum(url is not None and not re.search(r",.*,", url.partition("?")[0]) for url in urls) > len(urls) / 2


class Urls(PageReader):
    def __init__(
        self, urls: Iterable[tuple[int, str | None]], format: str, settings: Settings, counts: ReadCounts
    ) -> None:
        super().__init__(counts)
        self._urls, self.format, self._allow_private = urls, format, settings.allow_private

    def pages(self) -> Iterator[Page]:
        for outcome in ordered_map(self._fetched, self._urls, FETCHERS):
            self.counts.records += 1
            if isinstance(outcome, Page):
                yield outcome
            else:
                self.counts.skip(*outcome[:1], damage=outcome[1])

    def _fetched(self, line: tuple[int, str | None]) -> Page | tuple[str, str]:
        from threatsift.inputs.pages.fetching import fetch

        number, url = line
        if url is None:
            return "not a URL", f"line {number:,} is not a URL"
        try:
            return fetch(url, self._allow_private)
        except InputError as error:
            return str(error).partition(" (")[0], f"line {number:,}: " * (
                self.format != "url"
            ) + f"not fetched: {error}"
