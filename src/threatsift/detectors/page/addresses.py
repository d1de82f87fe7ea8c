"""The fixed rules for a page's address: whose site it is, how it fits the page, and the score that `url` gives it.

The weights are set, not learned. Whether a training page has an address depends on its collector, and `url` has learned
from some of those addresses, so a model that was given either would learn the label from it.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from threatsift._util.arrays import take_log_odds
from threatsift._util.phrases import defang_host
from threatsift.detectors.page.evidence import PageEvidence
from threatsift.detectors.page.parsing.structure import Structure, cut_site_label
from threatsift.models.urls.scoring import UrlModel
from threatsift.names.brands import Brand, get_owners, have_one_owner, make_brand_key
from threatsift.names.common_hosts import guess_sites
from threatsift.names.defanging import refang_all
from threatsift.names.lists import place_pattern, read_names
from threatsift.names.lookalikes import add_lookalikes
from threatsift.names.urls.parts import describe_urls

# What each rule adds to the logit.
_OWNERS_SITE, _WELL_KNOWN_AT_HOME, _WELL_KNOWN, _NAMES_ITSELF, _LINKS_TO_ITSELF = -15.0, -6.0, -3.0, -2.0, -1.5
_NAMES_ANOTHER, _COPIES_ANOTHER, _DECEPTIVE_URL, _OPEN_HOSTING, _POSTS_ELSEWHERE = 2.5, 2.0, 1.5, 1.5, 1.0
# The push of a URL whose score is at `url`'s threshold, its slope in logits, and its bounds.
_AT_THRESHOLD, _SLOPE, _LEAST, _MOST = 1.5, 0.8, -2.0, 5.0
# An honest login page and its URL both say "login", which is one piece of evidence.
_COUNTED_TWICE = 1.5
_FEWEST_LINKS, _SHORTEST_NAME = 3, 4
# Often looked up, but nobody's site.
_EXAMPLES = re.compile(r"example\.(com|net|org)")


@dataclass(frozen=True)
class Address:
    """A URL, with what `url` makes of it."""

    url: str
    # Its row of `add_lookalikes`.
    parts: dict[str, Any]
    # How far its score is above the threshold, in logits.
    margin: float
    reason: str

    @property
    def alerts(self) -> bool:
        return self.margin >= 0

    @property
    def host(self) -> str:
        """Its host as reasons show it."""
        return defang_host(self.parts["host"])

    @property
    def is_open(self) -> bool:
        """Whether anyone may be able to publish there."""
        return bool(self.parts["is_anyones"] or re.search(place_pattern("named_as_open"), self.parts["host"]))


def judge_addresses(urls: Sequence[str], model: UrlModel, own_domains: Sequence[str]) -> dict[str, Address]:
    """Describe and score URLs, in one call of `url`."""
    plain = refang_all(pl.Series([url.encode(errors="replace").decode() for url in urls]))
    scored = model.judge(plain, own_domains)
    # Where a URL carries another, the parts of its score are the target's, and the page is not there.
    parts = add_lookalikes(describe_urls(plain), own_domains) if scored.parts["via"].count() else scored.parts
    alerting = scored.alerts.nonzero()[0]
    reasons = dict(zip(alerting.tolist(), scored.explain_all(alerting).to_list(), strict=True)) if len(alerting) else {}
    *logits, at_threshold = take_log_odds(np.append(scored.scores, scored.threshold)).tolist()
    return {
        url: Address(url, row, logit - at_threshold, "; ".join(reasons.get(at, ())[:2]))
        for at, (url, row, logit) in enumerate(zip(urls, parts.iter_rows(named=True), logits, strict=True))
    }


def weigh_address(address: Address, structure: Structure, is_joined: bool) -> Iterator[PageEvidence]:
    """Yield what a page's address says of it.

    A threshold holds only for the rules that it was set with, so some need a model that `is_joined` with `url`.
    """
    parts, brand, host = address.parts, structure.brand, address.host
    imitated, renown = parts["imitated_own"], _weigh_renown(address, structure) if is_joined else None
    if imitated:
        reason = (
            f"its domain passes for your own: the site is {defang_host(parts['site'])}, not {defang_host(imitated)}"
        )
        yield PageEvidence(math.inf, reason, "is on a look-alike of your domain")
    elif parts["is_own"]:
        yield PageEvidence(_OWNERS_SITE, f"but {host} is your own")
    elif brand and not address.is_open and _owns(brand, parts):
        yield PageEvidence(_OWNERS_SITE, f"but {host} belongs to the brand that it names")
    elif renown:
        yield renown
    elif parts["site"] and not parts["is_internal"]:
        yield from _compare_with_forms(address, structure)
        if is_joined:
            yield from _weigh_score(address, structure)
            yield from _compare_with_names(address, structure)


def _weigh_renown(address: Address, structure: Structure) -> PageEvidence | None:
    """Return what speaks for a page that is on a well-known site."""
    parts, brand, host = address.parts, structure.brand, address.host
    # A well-known site may hand out subdomains without being on any list of those that do.
    is_lent = structure.values["site builder"] or (brand and brand.key in parts["subdomain"])
    if not parts["is_known"] or address.is_open or is_lent or _EXAMPLES.fullmatch(parts["site"]):
        return None
    is_at_home = _has_own_name_in_title(parts, structure) or _leads_home(structure, parts["site"])
    # Sister sites sign people in with the parent's page, which neither names them nor links to them.
    is_own_login = parts["is_account_page"] and not parts["subdomain"]
    if get_owners(parts["site"]) and (is_at_home or is_own_login):
        return PageEvidence(_OWNERS_SITE, f"but {host} is a well-known brand's own site")
    return PageEvidence(_WELL_KNOWN_AT_HOME if is_at_home else _WELL_KNOWN, f"but {host} is a well-known site")


def _compare_with_forms(address: Address, structure: Structure) -> Iterator[PageEvidence]:
    """Yield how a page asks for a secret that its address has no business with, unless its links lead there."""
    parts, host, links = address.parts, address.host, structure.link_sites
    if not address.is_open and links[parts["own"]] >= max(_FEWEST_LINKS, links.total() / 2):
        yield PageEvidence(_LINKS_TO_ITSELF, f"but its links lead to its own site, {host}")
    elif structure.asks_for_secrets:
        brand = structure.brand
        if brand:
            yield PageEvidence(
                _NAMES_ANOTHER, f"it names {brand.name} and asks for a secret, but is served from {host}"
            )
        if parts["user"] or "xn--" in parts["own"]:
            yield PageEvidence(_DECEPTIVE_URL, "its URL is written to look like another")
        if address.is_open:
            yield PageEvidence(_OPEN_HOSTING, f"it asks for a secret on {host}, where anyone can publish")
        target = structure.evidence.get("forms posting outside")
        if target and cut_site_label(target) != cut_site_label(parts["host"]):
            yield PageEvidence(_POSTS_ELSEWHERE, f"its form posts to another site, {defang_host(target)}")


def _compare_with_names(address: Address, structure: Structure) -> Iterator[PageEvidence]:
    """Yield whether a page names the site that it is on, or links to another as if it were there."""
    parts, host = address.parts, address.host
    if _has_own_name_in_title(parts, structure) and not (address.is_open or structure.brand):
        yield PageEvidence(_NAMES_ITSELF, f"but its title names its own site, {host}")
    other = structure.asks_for_secrets and _find_copied_site(structure, parts["site"])
    if other:
        yield PageEvidence(_COPIES_ANOTHER, f"its links lead to {defang_host(other)}, but it is served from {host}")


def _weigh_score(address: Address, structure: Structure) -> Iterator[PageEvidence]:
    """Yield the push of `url`'s score, unless the URL is one whose text cannot tell."""
    parts = address.parts
    is_share_link = parts["is_document"] and not address.alerts
    if parts["is_known"] or parts["is_shortener"] or parts["is_tracker"] or is_share_link:
        return
    push = min(max(_AT_THRESHOLD + _SLOPE * address.margin, _LEAST), _MOST)
    if structure.asks_for_secrets and not parts["is_shared"]:
        push -= _COUNTED_TWICE
    if address.alerts:
        yield PageEvidence(push, f"its URL is like phishing: {address.reason}")
    else:
        yield PageEvidence(
            push, "its URL is somewhat like phishing" if push > 0 else "but its URL is not like phishing"
        )


def _owns(brand: Brand, parts: dict[str, Any]) -> bool:
    """Say whether a site is a brand's: by the table, under its own top-level domain, or as its name in a country."""
    site = f"{parts['suffix']}.com" if parts["suffix"] in read_names("vetted-suffixes.txt") else parts["site"]
    is_namesake = parts["is_national"] and parts["own"] == cut_site_label(brand.sites[0])
    return is_namesake or have_one_owner(parts["site"], brand.sites[0]) or have_one_owner(site, brand.sites[0])


def _has_own_name_in_title(parts: dict[str, Any], structure: Structure) -> bool:
    return len(parts["own"]) >= _SHORTEST_NAME and make_brand_key(parts["own"]) in make_brand_key(structure.title)


def _leads_home(structure: Structure, site: str) -> bool:
    hosts = (host for host, _ in structure.link_hosts.most_common(5))
    return any(have_one_owner(site, other) for host in hosts for other in guess_sites(host))


def _find_copied_site(structure: Structure, site: str) -> str | None:
    """Return the brand's site that most links lead to, if the page is not on one of that brand's sites."""
    if not structure.link_sites or _leads_home(structure, site) or site.partition(".")[0] in structure.link_sites:
        return None
    label, count = structure.link_sites.most_common(1)[0]
    if count < _FEWEST_LINKS or structure.values["share of links to one site"] < 50:
        return None
    others = (other for host in structure.link_hosts for other in guess_sites(host) if other.startswith(f"{label}."))
    return next(filter(get_owners, others), None)
