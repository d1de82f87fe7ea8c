"""URLs against the lists, and with `--fetch` their pages too."""

from collections.abc import Iterator

import polars as pl

from threatsift.detectors.intel import lookups
from threatsift.detectors.intel.contacts import CONTACTS
from threatsift.detectors.intel.describing import describe_indicator, list_indicator_observables
from threatsift.detectors.intel.pages import PageListDetector
from threatsift.detectors.interface import Detector
from threatsift.names.urls.parts import normalize_urls, split_urls
from threatsift.records.batches import PageBatch, UrlBatch
from threatsift.records.findings import Finding
from threatsift.records.observables import of_url


class UrlListDetector(Detector[UrlBatch | PageBatch]):
    """The detector that reports each listed indicator once for a URL and its fetched page."""

    def update(self, batch: UrlBatch | PageBatch) -> Iterator[Finding]:
        if isinstance(batch, PageBatch):
            # What a fetched page's own URL matches was reported before the fetch.
            asked = self._find_matches(pl.DataFrame({"url": [page.subject for page in batch.pages]}))
            reported = set(asked.select("url", "indicator").rows())
            found = PageListDetector(self.model, self.context).update(batch)
            yield from (each for each in found if (each.subject, each.peer) not in reported)
        elif CONTACTS["is"].score >= self.model.threshold or self.include_all:
            matches = self._find_matches(batch.urls).sort("#row", "indicator", "list")
            for rows in matches.rows_by_key(["#row", "indicator"], named=True, include_key=True).values():
                best = rows[0]
                yield self.finding(
                    (self.context.source, best["#row"], best["indicator"]),
                    CONTACTS["is"].score,
                    subject=best["given"],
                    observables=(
                        *of_url(best["url"], "subject"),
                        *list_indicator_observables(best["kind"], best["indicator"]),
                    ),
                    **describe_indicator(rows),
                )

    def _find_matches(self, urls: pl.DataFrame) -> pl.DataFrame:
        indicators, parts = self.context.indicators(), split_urls(urls["url"])
        usual_port = pl.when(pl.col("plain").str.starts_with("https:")).then(443).otherwise(80)
        rows = urls.with_columns(parts["host"], parts["port"], plain=normalize_urls(urls["url"]))
        found = [lookups.match_names(rows, "host", indicators)]
        if "url" in indicators.kinds:
            found.append(lookups.match_urls(rows, "plain", indicators))
        if not indicators.kinds.isdisjoint(("address", "network")):
            found.append(
                lookups.match_written_addresses(rows, "host", indicators, pl.col("port").fill_null(usual_port))
            )
        names = (*urls.columns, "kind", "indicator", "list", "label")
        return pl.concat(part.select(*names, how=pl.lit("is"), seen="plain", count=1) for part in found)
