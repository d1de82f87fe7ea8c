"""What a page's address adds: the score that `url` gives it, and whose site it is.

The weights are fixed. Whether a training page has an address depends on its collector, and `url` has learned from some
of those addresses, so a model that was given either would learn the label from it.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from threatsift._util.phrases import host_name
from threatsift.detectors._shared.mail.verdicts import logit
from threatsift.detectors.page.structure import Structure
from threatsift.detectors.page.url_rules import OPEN_HOSTS, url_rules
from threatsift.models.urls.scoring import UrlModel
from threatsift.names.brands import brand_key, brands_of, have_one_owner, sites_of
from threatsift.names.defanging import refang_all
from threatsift.names.url_parts import describe_urls

_BRANDS_OWN, _WELL_KNOWN_AT_HOME, _WELL_KNOWN, _COPIES_ANOTHER = -15.0, -6.0, -3.0, 2.0
# The push of a URL whose score is at `url`'s threshold, its slope in logits, and its bounds.
_AT_THRESHOLD, _SLOPE, _LEAST, _MOST = 1.5, 0.8, -2.0, 5.0
# An honest login page and its URL both say "login", which is one piece of evidence.
_COUNTED_TWICE, _NAMES_ITSELF = 1.5, -2.0
_FEWEST_LINKS, _SHORTEST_NAME = 3, 4
# Microsoft's access proxy puts these after the host of the site that it guards.
_PROXIES = dict.fromkeys(("mcas.ms", "mcas-gov.ms", "mcas-gov.us", "cas.ms"), "microsoft.com")
# Only these brands can register under their own names. Anyone can under others, such as `.live`.
_OWN_SUFFIXES = (
    "microsoft", "google", "youtube", "apple", "amazon", "aws", "netflix", "yahoo", "dhl", "fedex", "chase", "hsbc",
    "barclays", "americanexpress",
)  # fmt: skip
# Often looked up, but nobody's site.
_EXAMPLES = re.compile(r"example\.(com|net|org)")


@dataclass(frozen=True)
class Address:
    url: str
    # A row of `describe_urls`.
    parts: dict[str, Any]
    # How far its score is above the threshold, in logits.
    margin: float
    reason: str

    @property
    def alerts(self) -> bool:
        return self.margin >= 0


def addresses_of(urls: Sequence[str], model: UrlModel) -> dict[str, Address]:
    plain = refang_all(pl.Series([url.encode(errors="replace").decode() for url in urls]))
    scored = model.judge(plain)
    # Those of the scores are the target's, where a URL carries another.
    parts = describe_urls(plain) if scored.parts["via"].count() else scored.parts
    alerting = scored.alerts.nonzero()[0]
    reasons = dict(zip(alerting.tolist(), scored.all_reasons(alerting).to_list(), strict=True)) if len(alerting) else {}
    return {
        url: Address(url, row, logit(score) - logit(scored.threshold), "; ".join(reasons.get(at, ())[:2]))
        for at, (url, row, score) in enumerate(zip(urls, parts.iter_rows(named=True), scored.scores, strict=True))
    }


def address_rules(address: Address, structure: Structure) -> Iterator[tuple[float, str]]:
    """What to add to the logit, and why."""
    parts, brand = address.parts, structure.brand
    site, host = parts["site"], host_name(parts["host"])
    if parts["is_internal"] or not site:
        return
    is_open = parts["is_shared"] or parts["is_open"] or OPEN_HOSTS.search(parts["host"]) or "usercontent" in site
    names_itself = len(parts["own"]) >= _SHORTEST_NAME and brand_key(parts["own"]) in brand_key(structure.title)
    if not is_open and brand and _owns(brand, parts):
        yield _BRANDS_OWN, f"but {host} belongs to the brand that it names"
        return
    # A well-known site may hand out subdomains without being on any list of those that do.
    is_lent = structure.values["site builder"] or (brand and brand_key(brand) in parts["subdomain"])
    if parts["is_known"] and not (is_open or is_lent or _EXAMPLES.fullmatch(site)):
        is_at_home = names_itself or _leads_home(structure, site)
        is_brands = bool(brands_of(site))
        # Sister sites sign people in with the parent's page, which neither names them nor links to them.
        is_own_login = is_brands and parts["is_account_page"] and not parts["subdomain"]
        if is_own_login or (is_at_home and is_brands):
            yield _BRANDS_OWN, f"but {host} is a well-known brand's own site"
        else:
            yield _WELL_KNOWN_AT_HOME if is_at_home else _WELL_KNOWN, f"but {host} is a well-known site"
        return
    yield from url_rules(address.url, structure, bool(is_open))
    # The text of such a URL cannot tell, so its low score says nothing for the page.
    is_share_link = parts["is_document"] and not address.alerts
    if not (parts["is_known"] or parts["is_shortener"] or parts["is_tracker"] or is_share_link):
        push = min(max(_AT_THRESHOLD + _SLOPE * address.margin, _LEAST), _MOST)
        push -= _COUNTED_TWICE * (structure.asks_for_secrets and not parts["is_shared"])
        if address.alerts:
            yield push, f"its URL is like phishing: {address.reason}"
        else:
            yield push, "its URL is somewhat like phishing" if push > 0 else "but its URL is not like phishing"
    if names_itself and not (is_open or brand):
        yield _NAMES_ITSELF, f"but its title names its own site, {host}"
    if structure.asks_for_secrets and (other := _copied_site(structure, site)):
        yield _COPIES_ANOTHER, f"its links lead to {host_name(other)}, but it is served from {host}"


def _owns(brand: str, parts: dict[str, Any]) -> bool:
    """By the table of brands, or as the holder of a top-level domain such as `.microsoft`."""
    sites = sites_of(brand)
    has_own_suffix = parts["suffix"] in _OWN_SUFFIXES and f"{parts['suffix']}.com" in sites
    return has_own_suffix or _PROXIES.get(parts["site"], parts["site"]) in sites


def _leads_home(structure: Structure, site: str) -> bool:
    return any(have_one_owner(site, other) for host, _ in structure.link_hosts.most_common(5) for other in _sites(host))


def _copied_site(structure: Structure, site: str) -> str | None:
    """The brand that most links lead to, if the page is not on one of that brand's sites."""
    if not structure.link_sites or _leads_home(structure, site) or site.partition(".")[0] in structure.link_sites:
        return None
    label, count = structure.link_sites.most_common(1)[0]
    if count < _FEWEST_LINKS or structure.values["share of links to one site"] < 50:
        return None
    others = (other for host in structure.link_hosts for other in _sites(host) if other.startswith(f"{label}."))
    return next(filter(brands_of, others), None)


def _sites(host: str) -> list[str]:
    """What its registered domain may be."""
    labels = host.split(".")
    return [".".join(labels[-length:]) for length in (2, 3)]
