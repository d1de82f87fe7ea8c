"""Scores for URLs: the model's, and then what is certain without it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from threatsift._util.arrays import Array, sigmoid
from threatsift.models.folder import Model, load_model
from threatsift.models.scorers import load_arrays, loading
from threatsift.models.trees import Trees
from threatsift.models.urls import explaining, grams
from threatsift.models.urls.features import FEATURES, Measured, measured
from threatsift.models.urls.rules import IS_DECEPTIVE, IS_EXCUSED, IS_TRUSTED
from threatsift.names.defanging import refang_all
from threatsift.names.onward import targets_of
from threatsift.names.url_parts import LONGEST_URL

_MOST_HOPS = 2


class UrlModel:
    def __init__(self, arrays: dict[str, Array], threshold: float) -> None:
        self.threshold, self.trees = threshold, Trees(arrays, len(FEATURES))
        self._weights, self._scale = arrays["weights"].astype(np.int8), arrays["scale"].reshape(2)
        if self._weights.shape != grams.WEIGHTS_SHAPE:
            raise ValueError("they do not fit its features")

    @classmethod
    def of(cls, model: Model) -> "UrlModel":
        with loading(model):
            return model.once("urls", lambda: cls(load_arrays(model), model.threshold))

    def rows(self, urls: Measured) -> Array:
        return urls.rows(grams.view_sums(urls.texts, self._weights) * self._scale)

    def judge(self, urls: pl.Series, hops: int = _MOST_HOPS) -> "UrlScores":
        """The URLs must be plain, not defanged."""
        found = measured(urls)
        rows = self.rows(found)
        scores = ruled(sigmoid(self.trees.sums(rows)), found.parts, self.threshold)
        parts = found.parts.with_columns(via=pl.lit(None, pl.String))
        if not hops or (targets := targets_of(urls.str.slice(0, LONGEST_URL))).is_empty():
            return UrlScores(scores, self, parts, rows)
        onward, at = self.judge(targets["target"], hops - 1), targets["at"].to_numpy()
        is_worse = (onward.scores > scores[at]) & (onward.alerts | parts[at].select(IS_EXCUSED).to_series().to_numpy())
        decides = is_worse | targets["only_wraps"].to_numpy()
        # Such a URL is explained by where it leads.
        at, order = at[decides], np.arange(len(urls))
        scores[at], rows[at] = onward.scores[decides], onward.rows[decides]
        order[at] = len(urls) + np.arange(len(at))
        reached = onward.parts.filter(decides).with_columns(via=parts["host"].gather(at))
        return UrlScores(scores, self, pl.concat([parts, reached])[order], rows)


def ruled(scores: Array, parts: pl.DataFrame, threshold: float) -> Array:
    """The rules move a score to their side of the threshold, and keep the model's order there."""
    is_deceptive, is_excused, is_trusted = parts.select(a=IS_DECEPTIVE, b=IS_EXCUSED, c=IS_TRUSTED).to_numpy().T
    lowered = scores * threshold / np.where(is_trusted, 20, 2)
    raised = np.maximum(scores, threshold + (1 - threshold) * scores / 2)
    return np.where(is_deceptive, raised, np.where(is_excused, lowered, scores))


@dataclass(frozen=True)
class UrlScores:
    """Scores from 0 to 1, in the order of the URLs."""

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

    def reasons(self, position: int) -> list[str]:
        return list(self.all_reasons(np.array([position]))[0])

    def all_reasons(self, positions: Array) -> pl.Series:
        """A list of sentences for each of these URLs, the weightiest first."""
        pushes = self.model.trees.contributions(self.rows[positions])
        return explaining.reasons(self.parts[positions], self.rows[positions], pushes, self.alerts[positions])


def url_scores(urls: Iterable[str] | pl.Series, model: Model | None = None) -> UrlScores:
    """Judge URLs, defanged or not, by their text. A call costs some 20 ms, so give it many at once."""
    if not isinstance(urls, pl.Series):
        urls = pl.Series([url.encode(errors="replace").decode() for url in urls], dtype=pl.String)
    return UrlModel.of(model or load_model("url")).judge(refang_all(urls))
