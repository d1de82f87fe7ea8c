"""From the model's logit and the fixed rules to a page's score. Scanning and measuring both come through here."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from threatsift._util.phrases import quoted
from threatsift.detectors.page.document import Document
from threatsift.detectors.page.features import Measured
from threatsift.detectors.page.fetched import fetch_rules
from threatsift.detectors.page.no_content import EMPTY, may_hide_a_page
from threatsift.detectors.page.scripts.behaviours import Evidence, redirect_of
from threatsift.detectors.page.structure import Structure
from threatsift.models.folder import load_model
from threatsift.records.batches import Page

if TYPE_CHECKING:
    from threatsift.models.urls.scoring import UrlModel

# The score of a page without content, which speaks neither way.
UNDECIDED = 0.5


@dataclass(frozen=True)
class Reading:
    """What the rules need of a page, which is small enough to keep for a whole batch."""

    structure: Structure
    no_content: str | None
    behaviours: list[Evidence]
    # Where it redirects, if it has no content.
    target: str | None


def readings_of(measured: Measured, documents: Sequence[Document], structures: Sequence[Structure]) -> list[Reading]:
    pages = zip(documents, structures, measured.no_content, measured.behaviours, strict=True)
    return [
        Reading(structure, why, behaviours, why and redirect_of(document, structure))
        for document, structure, why, behaviours in pages
    ]


@dataclass(frozen=True)
class Weighed:
    score: float
    no_content: str | None
    # Whether it would alert without the evidence that decides by itself.
    is_resembling: bool
    decisive: list[Evidence]

    @property
    def alerts(self) -> bool:
        return self.is_resembling or bool(self.decisive)


def weighed(logit: float, no_content: str | None, evidence: Sequence[Evidence], threshold: float) -> Weighed:
    logit = max(-60, float(logit) + sum(each.push for each in evidence if each.push < math.inf))
    score = UNDECIDED if no_content else 1 / (1 + math.exp(-logit))
    is_resembling = not no_content and score >= threshold
    if decisive := [each for each in evidence if each.push == math.inf]:
        return Weighed(max(score, (1 + threshold) / 2), None, is_resembling, decisive)
    return Weighed(score, no_content, is_resembling, [])


def url_evidence(pages: Sequence[Page], readings: Sequence[Reading]) -> list[list[Evidence]]:
    """For a model that is not joined with `url`."""
    if not any(page.url for page in pages):
        return [[] for _ in pages]
    from threatsift.detectors.page.url_rules import url_rules

    return [
        [Evidence("", *rule) for rule in (*url_rules(page.url, read.structure), *fetch_rules(page))] if page.url else []
        for page, read in zip(pages, readings, strict=True)
    ]


def all_evidence(
    pages: Sequence[Page], readings: Sequence[Reading], url_model: "UrlModel | None" = None
) -> list[list[Evidence]]:
    """What each page's scripts do, and what is known of its address, or of where it redirects."""
    found = [list(read.behaviours) for read in readings]
    targets = {
        at: read.target
        for at, read in enumerate(readings)
        if read.target and str(read.no_content).startswith(EMPTY) and not read.behaviours
        if read.target.lower().startswith("http")
    }
    if not (urls := [*(page.url for page in pages if page.url), *targets.values()]):
        return found
    from threatsift.detectors.page.addresses import address_rules, addresses_of
    from threatsift.models.urls.scoring import UrlModel

    addresses = addresses_of(urls, url_model or UrlModel.of(load_model("url")))
    for at, (page, read) in enumerate(zip(pages, readings, strict=True)):
        if at in targets and (onward := addresses[targets[at]]).alerts:
            reason = f"it only redirects to {quoted(onward.url)}: {onward.reason}"
            found[at].append(Evidence("redirects to a URL like phishing", math.inf, reason))
        if not page.url:
            continue
        address, why = addresses[page.url], read.no_content
        if why and may_hide_a_page(why) and address.alerts:
            found[at].append(Evidence("is at a URL like phishing", math.inf, f"it is {why}, and {address.reason}"))
        elif not why:
            found[at] += (Evidence("", *rule) for rule in (*address_rules(address, read.structure), *fetch_rules(page)))
    return found
