"""Pages against the lists: where a page is, and what it posts to, loads and links to."""

import re
from collections.abc import Iterator

import polars as pl
from selectolax.lexbor import LexborHTMLParser

from threatsift.detectors.intel import lookups
from threatsift.detectors.intel.contacts import CONTACTS
from threatsift.detectors.intel.describing import described, of_indicator
from threatsift.detectors.interface import Detector
from threatsift.names.defanging import refang
from threatsift.names.web_urls import parse_url
from threatsift.records.batches import Page, PageBatch
from threatsift.records.findings import Finding
from threatsift.records.indicators import Indicators
from threatsift.records.observables import of_url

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
_LINKS = pl.Schema(
    {"page": pl.UInt32, "how": pl.String, "url": pl.String, "host": pl.String, "port": pl.UInt16, "score": pl.Float64}
)


class PageListDetector(Detector[PageBatch]):
    def update(self, batch: PageBatch) -> Iterator[Finding]:
        rows = [(at, *link) for at, page in enumerate(batch.pages) for link in _links(page)]
        links, indicators = pl.DataFrame(rows, _LINKS, orient="row"), self.context.indicators()
        names = ("page", "how", "score", "kind", "indicator", "list", "label")
        found = pl.concat(part.select(*names, seen="url", count=1) for part in _matches(links, indicators))
        found = found.sort("page", -pl.col("score"), "indicator", "list", "seen")
        for own in found.partition_by("page", "indicator"):
            best = own.row(0, named=True)
            page = batch.pages[best["page"]]
            place = of_url(refang(page.url), "subject") if page.url else ()
            if best["score"] >= self.model.threshold or self.include_all:
                yield self.finding(
                    (self.context.source, page.subject, best["indicator"]),
                    best["score"],
                    subject=page.subject,
                    observables=(*place, *of_indicator(best["kind"], best["indicator"])),
                    **described(own.rows(named=True)),
                )


def _matches(links: pl.DataFrame, indicators: Indicators) -> Iterator[pl.DataFrame]:
    yield lookups.of_names(links, "host", indicators)
    if "url" in indicators.kinds:
        yield lookups.of_urls(links, "url", indicators)
    if not indicators.kinds.isdisjoint(("address", "network")):
        yield lookups.of_written_addresses(links, "host", indicators, pl.col("port"))


def _links(page: Page) -> Iterator[tuple[str, str, str, int, float]]:
    tree, base = LexborHTMLParser(page.html.encode(errors="replace")), refang(page.url or "")
    base = base if "://" in base or not base else f"http://{base}"
    # A fetched page's subject is the URL that was asked for, which may have redirected.
    own = [("is", url) for url in (base, refang(page.subject), *page.redirects) if "://" in url]
    declared = tree.css_first("base[href]")
    if declared and (url := parse_url(declared.attributes["href"] or "", base)):
        base = url.text
    for how, target in dict.fromkeys([*own, *_targets(tree)]):
        # Without an address of its own, a page still has links that begin with two slashes.
        if url := parse_url(re.sub(r"^\s*(?=[/\\]{2})", "" if base else "http:", target), base):
            yield how, url.text, url.host, url.port or 80, CONTACTS[how].score


def _targets(tree: LexborHTMLParser) -> Iterator[tuple[str, str]]:
    for how, tags, attribute in _PLACES:
        yield from ((how, target) for node in tree.css(tags) if (target := node.attributes.get(attribute)))
    for node in tree.css("meta[http-equiv=refresh i]"):
        yield from (("redirects", target) for target in _REFRESH.findall(node.attributes.get("content") or ""))
    for node in tree.css("script"):
        yield from (("mentions", url) for url in _IN_SCRIPT.findall(node.text().replace("\\/", "/")))
