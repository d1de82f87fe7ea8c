"""What is kept of each page once its tree is gone, and the evidence that a whole batch of those gives."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from threatsift._util.phrases import quoted
from threatsift.detectors.page.document import Document
from threatsift.detectors.page.evidence import Evidence
from threatsift.detectors.page.features import Measured
from threatsift.detectors.page.fetched import weigh_fetch
from threatsift.detectors.page.no_content import EMPTY, may_hide_a_page
from threatsift.detectors.page.scripts.behaviours import find_redirect
from threatsift.detectors.page.structure import Structure
from threatsift.models.folder import load_model
from threatsift.records.batches import Page

if TYPE_CHECKING:
    from threatsift.detectors.page.addresses import Address
    from threatsift.models.urls.scoring import UrlModel


@dataclass(frozen=True)
class Reading:
    """What the rules need of a page, which is small enough to keep for a whole batch."""

    structure: Structure
    no_content: str | None
    behaviours: list[Evidence]
    # Where it redirects, if it has no content.
    target: str | None

    @property
    def only_target(self) -> str | None:
        """The web address that it redirects to, if that is all it does."""
        is_empty = str(self.no_content).startswith(EMPTY) and not self.behaviours
        return self.target if is_empty and str(self.target).lower().startswith("http") else None


def take_readings(measured: Measured, documents: Sequence[Document], structures: Sequence[Structure]) -> list[Reading]:
    """Return a reading of each measured page."""
    pages = zip(documents, structures, measured.no_content, measured.behaviours, strict=True)
    return [
        Reading(structure, why, behaviours, why and find_redirect(document, structure))
        for document, structure, why, behaviours in pages
    ]


def gather_evidence(
    pages: Sequence[Page],
    readings: Sequence[Reading],
    own_domains: Sequence[str] = (),
    url_model: "UrlModel | None" = None,
    is_joined: bool = True,
) -> list[list[Evidence]]:
    """Return for each page what its scripts do, and what is known of its address or of where it redirects.

    It takes a whole batch, since `url` needs about as long for one address as for hundreds. The scores of `url` count
    only for a model that `is_joined` with it, as older ones and the published method are not.
    """
    urls = [url for page, read in zip(pages, readings, strict=True) for url in (page.url, read.only_target) if url]
    if not urls:
        return [read.behaviours for read in readings]
    # These need Polars, which a page without any address is spared.
    from threatsift.detectors.page.addresses import judge_addresses, weigh_address
    from threatsift.models.urls.scoring import UrlModel

    addresses = judge_addresses(urls, url_model or UrlModel.of(load_model("url")), own_domains)
    found = [list(read.behaviours) for read in readings]
    for page, read, evidence in zip(pages, readings, found, strict=True):
        if read.no_content and is_joined:
            evidence += _weigh_empty_page(page, read, addresses)
        elif page.url and not read.no_content:
            evidence += (*weigh_address(addresses[page.url], read.structure, is_joined), *weigh_fetch(page))
    return found


def _weigh_empty_page(page: Page, read: Reading, addresses: "dict[str, Address]") -> Iterator[Evidence]:
    """A page without content is judged by where it leads, and by where it is unless its site is gone."""
    if read.only_target and (onward := addresses[read.only_target]).alerts:
        reason = f"it only redirects to {quoted(onward.url)}: {onward.reason}"
        yield Evidence(math.inf, reason, "redirects to a URL like phishing")
    if page.url and may_hide_a_page(str(read.no_content)) and (address := addresses[page.url]).alerts:
        yield Evidence(math.inf, f"it is {read.no_content}, and {address.reason}", "is at a URL like phishing")
