"""Scores for URLs: the model's, then what is certain without it, and then those of the URLs that they lead to."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from threatsift._util.arrays import Array, sigmoid
from threatsift.models.folder import Model, load_model
from threatsift.models.scorers import explain_load_errors, load_arrays
from threatsift.models.trees import Trees
from threatsift.models.urls import grams
from threatsift.models.urls.explaining import list_reasons
from threatsift.models.urls.features import FEATURES, MeasuredUrls, measure_urls
from threatsift.models.urls.rules import IS_EXCUSED, apply_rules
from threatsift.names.defanging import refang_all
from threatsift.names.urls.parsing import LONGEST_URL, shorten_url
from threatsift.names.urls.wrappers import MAY_LEAD_ON, find_carried, unwrap

_MOST_HOPS = 2


class UrlModel:
    """The weights of the n-grams, and trees on `features`. An older model folder has only some of today's."""

    def __init__(self, arrays: dict[str, Array], threshold: float, features: Sequence[str] = FEATURES) -> None:
        self.threshold, self.features, self.trees = threshold, features, Trees(arrays, len(features))
        self._columns = [FEATURES.index(name) for name in features]
        self._weights, self._scale = arrays["weights"].astype(np.int8), arrays["scale"].reshape(2)
        if self._weights.shape != grams.WEIGHTS_SHAPE:
            raise ValueError("they do not fit its features")

    @classmethod
    def of(cls, model: Model) -> "UrlModel":
        """Load the weights of a model folder, once."""
        with explain_load_errors(model):
            return model.load_once("urls", lambda: cls(load_arrays(model), model.threshold, model.features))

    def judge(self, urls: pl.Series, own_domains: Sequence[str] = ()) -> "UrlScores":
        """Score URLs that are plain, not defanged. Look-alikes of `own_domains` alert, and those domains do not."""
        return self._judge(urls, own_domains, _MOST_HOPS)

    def _judge(self, urls: pl.Series, own_domains: Sequence[str], hops: int) -> "UrlScores":
        urls = _shorten_all(urls)
        measured = measure_urls(urls, own_domains)
        rows = self._make_rows(measured)
        scores = apply_rules(sigmoid(self.trees.sum_leaves(rows)), measured.parts, self.threshold)
        is_cut = (urls.str.len_chars() == LONGEST_URL).fill_null(False)
        parts = measured.parts.with_columns(
            via=pl.lit(None, pl.String), is_cut=is_cut, hides_target=pl.col("hides_target") | is_cut
        )
        judged = UrlScores(scores, self, parts, rows)
        targets = _find_targets(urls) if hops else None
        if targets is None or targets.is_empty():
            return judged
        return _follow_targets(judged, targets, self._judge(targets["target"], own_domains, hops - 1))

    def _make_rows(self, urls: MeasuredUrls) -> Array:
        rows = urls.join_rows(grams.sum_views(urls.texts, self._weights) * self._scale)
        return rows if tuple(self.features) == FEATURES else rows.take(self._columns, 1)


@dataclass(frozen=True)
class UrlScores:
    """Scores from 0 to 1, in the order of the URLs. Where a URL is judged by its target, `parts` are the target's."""

    scores: Array
    model: UrlModel
    parts: pl.DataFrame
    rows: Array

    @property
    def threshold(self) -> float:
        return self.model.threshold

    @property
    def alerts(self) -> Array:
        return self.scores >= self.threshold

    @property
    def is_hidden(self) -> Array:
        """Which URLs are not judged, since a shortener, a click tracker or a gateway hides where they lead."""
        return np.asarray(self.parts["hides_target"].to_numpy() & ~self.alerts)

    def explain(self, position: int) -> list[str]:
        """Return the sentences that explain one URL's score."""
        return list(self.explain_all(np.array([position]))[0])

    def explain_all(self, positions: Array) -> pl.Series:
        """Return a list of sentences for each of these URLs, the weightiest first."""
        rows = self.rows[positions]
        parts = self.parts[positions].with_columns(alert=self.alerts[positions])
        return list_reasons(parts, self.model.features, rows, self.model.trees.compute_contributions(rows))


def _shorten_all(urls: pl.Series) -> pl.Series:
    places = (urls.str.len_bytes() >= LONGEST_URL).arg_true()
    return urls.clone().scatter(places, [shorten_url(url) for url in urls.gather(places)]) if len(places) else urls


def _find_targets(urls: pl.Series) -> pl.DataFrame:
    """Return a row for each URL that leads on: its position `at`, its `target`, and whether it `only_wraps` that."""
    places, rows = urls.str.contains(MAY_LEAD_ON).arg_true(), []
    for at, url in zip(places, urls.gather(places), strict=True):
        inner, wrappers = unwrap(url)
        target = inner if wrappers else find_carried(url)
        if target:
            rows.append((at, target, bool(wrappers)))
    return pl.DataFrame(rows, {"at": pl.Int64, "target": pl.String, "only_wraps": pl.Boolean}, orient="row")


def _follow_targets(judged: UrlScores, targets: pl.DataFrame, onward: UrlScores) -> UrlScores:
    """Judge a wrapper as its target, and a URL that carries another as the worse of the two."""
    scores, rows, at = judged.scores, judged.rows, targets["at"].to_numpy()
    # Anyone can append an honest URL to a short link, so only an alert speaks for a link that hides its target.
    yields = judged.parts[at].select(IS_EXCUSED & ~pl.col("hides_target")).to_series().to_numpy()
    decides = targets["only_wraps"].to_numpy() | ((onward.scores > scores[at]) & (onward.alerts | yields))
    at, order = at[decides], np.arange(len(scores))
    scores[at], rows[at] = onward.scores[decides], onward.rows[decides]
    order[at] = len(scores) + np.arange(len(at))
    reached = onward.parts.filter(decides).with_columns(via=judged.parts["host"].gather(at))
    return UrlScores(scores, judged.model, pl.concat([judged.parts, reached])[order], rows)


def score_urls(
    urls: Iterable[str] | pl.Series, model: Model | None = None, own_domains: Sequence[str] = ()
) -> UrlScores:
    """Judge URLs, defanged or not, by their text. A call costs some 20 ms, so give it many at once."""
    if not isinstance(urls, pl.Series):
        urls = pl.Series([url.encode(errors="replace").decode() for url in urls], dtype=pl.String)
    return UrlModel.of(model or load_model("url")).judge(refang_all(urls), own_domains)
