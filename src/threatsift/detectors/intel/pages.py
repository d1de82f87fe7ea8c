"""Pages against the lists: where a page is, and what it posts to, loads and links to."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import polars as pl
from selectolax.lexbor import LexborHTMLParser

from threatsift.detectors.intel import lookups
from threatsift.detectors.intel.contacts import CONTACTS
from threatsift.detectors.intel.describing import describe_indicator, list_indicator_observables
from threatsift.detectors.interface import Detector
from threatsift.names.defanging import refang
from threatsift.names.urls.parsing import parse_url
from threatsift.records.batches import PageBatch
from threatsift.records.findings import Finding
from threatsift.records.indicators import Indicators
from threatsift.records.observables import of_url
from threatsift.records.pages import Page

_PLACES = (
    ("posts", "form", "action"),
    ("posts", "button, input", "formaction"),
    ("runs", "script, iframe, frame, embed", "src"),
    ("runs", "object", "data"),
    ("loads", "img, video, audio, source", "src"),
    ("loads", "link", "href"),
    ("links", "a, area", "href"),
)
_REFRESH = re.compile(r"""url\s*=\s*['"]?([^'"]+)""", re.I)
_IN_SCRIPT = re.compile(r"""(?:https?|wss?)://[^\s'"`<>\\)]+""", re.I)
_MENTIONS = pl.Schema(
    {"item": pl.UInt32, "how": pl.String, "url": pl.String, "host": pl.String, "port": pl.UInt16, "score": pl.Float64}
)


class Mention(NamedTuple):
    """What a page or a message names. `how` is the kind of contact, and `url` may also be an address or a hash."""

    how: str
    url: str
    host: str
    port: int
    score: float


class PageListDetector(Detector[PageBatch]):
    """The detector that reports each listed indicator once for a page."""

    def update(self, batch: PageBatch) -> Iterator[Finding]:
        for contacts in match_mentions(map(find_mentions, batch.pages), self.context.indicators()):
            best = contacts[0]
            page = batch.pages[best["item"]]
            place = of_url(refang(page.url), "subject") if page.url else ()
            if best["score"] >= self.model.threshold or self.include_all:
                yield self.finding(
                    (self.context.source, page.subject, best["indicator"]),
                    best["score"],
                    subject=page.subject,
                    observables=(*place, *list_indicator_observables(best["kind"], best["indicator"])),
                    **describe_indicator(contacts),
                )


def match_mentions(items: Iterable[Iterable[Mention]], indicators: Indicators) -> Iterator[list[dict[str, Any]]]:
    """Yield the contacts of each item with each indicator, the strongest first. `item` is the item's position."""
    rows = [(at, *mention) for at, mentions in enumerate(items) for mention in dict.fromkeys(mentions)]
    matches = _find_matches(pl.DataFrame(rows, _MENTIONS, orient="row"), indicators)
    names = ("item", "how", "score", "kind", "indicator", "list", "label")
    found = pl.concat(part.select(*names, seen="url", count=1) for part in matches)
    found = found.sort("item", -pl.col("score"), "indicator", "list", "seen")
    return (own.rows(named=True) for own in found.partition_by("item", "indicator"))


def _find_matches(links: pl.DataFrame, indicators: Indicators) -> Iterator[pl.DataFrame]:
    yield lookups.match_names(links, "host", indicators)
    if "url" in indicators.kinds:
        yield lookups.match_urls(links, "url", indicators)
    for kind in sorted(indicators.kinds & {"email", "sha256"}):
        yield lookups.match_fingerprints(links.with_columns(pl.col("url").alias(kind)), kind, indicators)
    if not indicators.kinds.isdisjoint(("address", "network")):
        yield lookups.match_written_addresses(links, "host", indicators, pl.col("port"))


def find_mentions(page: Page) -> Iterator[Mention]:
    """Yield where a page is, and what it posts to, loads and links to."""
    tree, base = LexborHTMLParser(page.html.encode(errors="replace")), refang(page.url or "")
    base = base if "://" in base or not base else f"http://{base}"
    # A fetched page's subject is the URL that was asked for, which may have redirected.
    own = [("is", url) for url in (base, refang(page.subject), *page.redirects) if "://" in url]
    declared = tree.css_first("base[href]")
    if declared and (url := parse_url(declared.attributes["href"] or "", base)):
        base = url.text
    for how, target in dict.fromkeys([*own, *_find_targets(tree)]):
        # Without an address of its own, a page still has links that begin with two slashes.
        if url := parse_url(re.sub(r"^\s*(?=[/\\]{2})", "" if base else "http:", target), base):
            yield Mention(how, url.text, url.host, url.port or 80, CONTACTS[how].score)


def _find_targets(tree: LexborHTMLParser) -> Iterator[tuple[str, str]]:
    for how, tags, attribute in _PLACES:
        yield from ((how, target) for node in tree.css(tags) if (target := node.attributes.get(attribute)))
    for node in tree.css("meta[http-equiv=refresh i]"):
        yield from (("redirects", target) for target in _REFRESH.findall(node.attributes.get("content") or ""))
    for node in tree.css("script"):
        yield from (("mentions", url) for url in _IN_SCRIPT.findall(node.text().replace("\\/", "/")))
