"""What is kept of each page once its tree is gone, and the evidence that a whole batch of those gives."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from threatsift._util.phrases import quote
from threatsift.detectors.page.attacks.concealment import find_redirect
from threatsift.detectors.page.evidence import PageEvidence
from threatsift.detectors.page.fetched import weigh_fetch
from threatsift.detectors.page.loaded_hosts import load_url_model, make_home_url, select_loads, weigh_loads
from threatsift.detectors.page.model.features import MeasuredPages
from threatsift.detectors.page.parsing.document import ParsedPage
from threatsift.detectors.page.parsing.loads import Load
from threatsift.detectors.page.parsing.no_content import EMPTY, UNREAD, may_hide_a_page
from threatsift.detectors.page.parsing.structure import Structure
from threatsift.records.pages import Page

if TYPE_CHECKING:
    from threatsift.detectors.page.addresses import Address
    from threatsift.models.urls.scoring import UrlModel


@dataclass(frozen=True)
class Reading:
    """What the rules need of a page, which is small enough to keep for a whole batch."""

    structure: Structure
    no_content: str | None
    behaviours: list[PageEvidence]
    loads: list[Load]
    # Where it redirects, if it has no content.
    target: str | None

    @property
    def only_target(self) -> str | None:
        """The web address that it redirects to, if that is all it does."""
        is_empty = str(self.no_content).startswith((EMPTY, UNREAD)) and not self.behaviours
        return self.target if is_empty and str(self.target).lower().startswith("http") else None


def take_readings(
    measured: MeasuredPages, documents: Sequence[ParsedPage], structures: Sequence[Structure]
) -> list[Reading]:
    """Return a reading of each measured page."""
    pages = zip(documents, structures, measured.no_content, measured.behaviours, measured.loads, strict=True)
    return [
        Reading(structure, why, behaviours, loads, why and find_redirect(document, structure))
        for document, structure, why, behaviours, loads in pages
    ]


def gather_evidence(
    pages: Sequence[Page],
    readings: Sequence[Reading],
    own_domains: Sequence[str] = (),
    url_model: "UrlModel | None" = None,
    is_joined: bool = True,
) -> list[list[PageEvidence]]:
    """Return for each page what its scripts do, and what is known of its address and of where it leads or loads from.

    It takes a whole batch, since `url` needs about as long for one address as for hundreds. The scores of `url` count
    only for a model that `is_joined` with it, as older ones and the published method are not.
    """
    urls = [url for page, read in zip(pages, readings, strict=True) for url in (page.url, read.only_target) if url]
    loads = [select_loads(read.loads, page.url, own_domains) for page, read in zip(pages, readings, strict=True)]
    urls += dict.fromkeys(make_home_url(load) for each in loads for load in each)
    if not urls:
        return [read.behaviours for read in readings]
    # These need Polars, which a page that names no address to judge is spared.
    from threatsift.detectors.page.addresses import judge_addresses, weigh_address
    from threatsift.models.urls.scoring import UrlModel

    addresses = judge_addresses(urls, url_model or UrlModel.of(load_url_model()), own_domains)
    found = [[*read.behaviours, *weigh_loads(each, addresses)] for read, each in zip(readings, loads, strict=True)]
    for page, read, evidence in zip(pages, readings, found, strict=True):
        if read.no_content and is_joined:
            evidence += _weigh_empty_page(page, read, addresses)
        elif page.url and not read.no_content:
            evidence += (*weigh_address(addresses[page.url], read.structure, is_joined), *weigh_fetch(page))
    return found


def _weigh_empty_page(page: Page, read: Reading, addresses: "dict[str, Address]") -> Iterator[PageEvidence]:
    """Judge a page without content by where it leads, and by where it is unless its site is gone."""
    onward, address = addresses.get(read.only_target or ""), addresses.get(page.url or "")
    if onward and onward.alerts:
        reason = f"it only redirects to {quote(onward.url)}: {onward.reason}"
        yield PageEvidence(math.inf, reason, "redirects to a URL like phishing")
    if address and address.alerts and may_hide_a_page(str(read.no_content)):
        yield PageEvidence(math.inf, f"it is {read.no_content}, and {address.reason}", "is at a URL like phishing")
