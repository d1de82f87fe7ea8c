"""The detector of URLs. It keeps no state."""

from collections.abc import Iterable
from functools import partial

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift._util.threads import map_in_order
from threatsift.detectors._shared.rows.explaining import make_row_ids
from threatsift.detectors.interface import Context, Detector, Found
from threatsift.models.folder import Model
from threatsift.models.urls.scoring import UrlModel, UrlScores
from threatsift.names.lookalikes import BRAND
from threatsift.names.urls.parts import normalize_urls
from threatsift.records.batches import UrlBatch
from threatsift.records.blocks import FindingBlock
from threatsift.records.findings import HIDDEN_TARGETS, NOT_JUDGED, make_finding_id
from threatsift.records.observables import ObservableKind

# Each call has a fixed cost, which smaller slices do not repay.
_SLICE_URLS = 50_000
_OBSERVED: tuple[ObservableKind, ...] = ("url", "domain", "address")
_HIDDEN = "a shortener, a click tracker or a gateway hides its target"


class UrlDetector(Detector[UrlBatch]):
    """Judges each URL by its text."""

    def __init__(self, model: Model, context: Context) -> None:
        super().__init__(model, context)
        self._scorer = UrlModel.of(model)

    def update(self, batch: UrlBatch) -> Iterable[Found]:
        slices = list(batch.urls.iter_slices(_SLICE_URLS))
        scores = (
            map_in_order(self._score, slices, pl.thread_pool_size()) if len(slices) > 1 else map(self._score, slices)
        )
        return [block for urls, judged in zip(slices, scores, strict=True) for block in self._report(urls, judged)]

    def _score(self, urls: pl.DataFrame) -> UrlScores:
        return self._scorer.judge(urls["url"], self.context.settings.own_domain)

    def _report(self, urls: pl.DataFrame, judged: UrlScores) -> Iterable[Found]:
        hidden = int(judged.is_hidden.sum())
        # A fetch follows such a link to its page, and a list may name the link itself.
        if hidden and not self.context.settings.fetch:
            self.doubts[HIDDEN_TARGETS] += hidden
            if not self.context.settings.intel:
                self.unjudged[f"{NOT_JUDGED}: {_HIDDEN}"] += hidden
        shown = np.flatnonzero(judged.alerts | self.include_all)
        if not len(shown):
            return ()
        materialise = partial(self._describe, urls, judged, shown)
        return [FindingBlock(self.model.detector, judged.scores[shown], judged.alerts[shown], materialise, _OBSERVED)]

    def _describe(self, urls: pl.DataFrame, judged: UrlScores, shown: Array, wanted: Array) -> pl.DataFrame:
        chosen = shown[wanted]
        urls, alert = urls[chosen], pl.Series(judged.alerts[chosen])
        is_hidden = pl.Series(judged.is_hidden[chosen])
        host_kind = pl.when("is_address").then(pl.lit("address")).otherwise(pl.lit("domain"))
        # Where a redirector leads on to phishing, `host` is the target's: allowing the one must not hide the other.
        observed = ((pl.lit("url"), normalize_urls(urls["url"])), (host_kind, pl.col("host").str.strip_chars("[]")))
        return judged.parts[chosen].select(
            id=make_row_ids(make_finding_id(self.model.name, self.context.source), urls["#row"].to_numpy()),
            detector=pl.lit(self.model.detector),
            model=pl.lit(self.model.name),
            source=pl.lit(self.context.source.encode(errors="backslashreplace").decode()),
            subject=urls["given"],
            alert=alert,
            verdict=pl.when(alert)
            .then(pl.lit("malicious"))
            .when(is_hidden)
            .then(pl.lit(NOT_JUDGED))
            .otherwise(pl.lit("benign")),
            score=pl.Series(judged.scores[chosen].round(4)),
            title=pl.when(alert)
            .then(pl.format("URL looks like phishing for {}", BRAND).fill_null("URL looks like phishing"))
            .when(is_hidden)
            .then(pl.lit("URL hides its target"))
            .otherwise(pl.lit("URL shows no clear sign of phishing")),
            reasons=judged.explain_all(chosen),
            observables=pl.concat_list(
                pl.struct(kind=kind, value=value, role=pl.lit("subject")) for kind, value in observed
            ),
            details=pl.struct(
                "host",
                "site",
                url=urls["url"],
                row=urls["#row"],
                brand=BRAND,
                hosting=pl.when("is_shared").then("suffix"),
            ),
        )
