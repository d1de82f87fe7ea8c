"""Measuring the bundled model with each collector left out in turn, which also sets its threshold."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift.detectors.page.evidence import PageEvidence, weigh
from threatsift.detectors.page.model.ensemble import Ensemble
from threatsift.detectors.page.model.features import MeasuredPages, measure
from threatsift.detectors.page.readings import gather_evidence, take_readings
from threatsift.inputs.interface import group_into_batches
from threatsift.learning.data.labelled_pages import LabelledPages, group_pages, measure_all
from threatsift.learning.data.labelled_tables import Say
from threatsift.learning.recipes.interface import Scored
from threatsift.learning.recipes.page.ensemble import INPUTS, fit_ensemble
from threatsift.learning.recipes.page.recipe import choose_page_threshold
from threatsift.learning.recipes.url import fitting as url_fitting
from threatsift.learning.recipes.url.public_urls import load_learned_urls
from threatsift.models.urls.scoring import UrlModel
from threatsift.names.urls.parts import describe_urls

# These were not looked at until the design was final, and have no part in the threshold.
_SET_ASIDE = ("phishblitz-phishstats-2024-08", "fathom-lockwise-proof-of-concept", "trafilatura")
_NOT_TEXT = r"(?is)<script.*?</script|<style.*?</style|<[^>]*>"
_ENGLISH = r"(?i)\b(the|and|your|you|to|of|with|for|password|sign|this|is)\b"
_EAST_ASIAN = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}]"


@dataclass(frozen=True)
class Collection:
    """Labelled pages with their measures, and the groups that must not be split."""

    data: LabelledPages
    measured: MeasuredPages
    groups: Array

    @classmethod
    def of(cls, data: LabelledPages) -> "Collection":
        """Measure and group these pages."""
        measured = measure_all(data.pages)
        return cls(data, measured, group_pages(data, measured))

    @property
    def collectors(self) -> Array:
        return self.data.facts["source"].str.extract("^([^-]*)").to_numpy()

    @property
    def is_captured(self) -> Array:
        """Which pages are real. Simulated attacks read like ordinary sites, so nothing is learned from them."""
        return np.asarray(self.collectors != "simulated")

    def fit(self, is_learned: Array) -> dict[str, Array]:
        """Fit the default model on the pages that are marked."""
        return fit_ensemble(self.measured, self.data.labels, self.groups, np.flatnonzero(is_learned))

    def score_without(self, is_tested: Array) -> Array:
        """Return the logits of a model that saw neither these pages nor others of their class, site and design."""
        kinds = 2 * self.groups + self.data.labels
        arrays = self.fit(self.is_captured & ~np.isin(kinds, kinds[is_tested]))
        return np.asarray(Ensemble(arrays, INPUTS).judge(self.measured)[0][is_tested])


def measure_by_collector(collection: Collection, folder: Path, say: Say) -> tuple[float, list[dict[str, Any]]]:
    """Return the threshold, and the results of the models that each left a collector out."""
    data, measured, collectors = collection.data, collection.measured, collection.collectors
    labels, sources, logits = data.labels, data.facts["source"].to_numpy(), np.zeros(len(collectors))
    for collector in np.unique(collectors):
        say(f"leaving out {collector}")
        logits[collectors == collector] = collection.score_without(collectors == collector)
    bare, joined = _gather_both_ways(collection, _fit_url_model(data, folder))
    is_login, is_aside = measured.is_login, np.isin(sources, _SET_ASIDE)
    is_whole = collection.is_captured & (collectors != "phishintention")
    has_url = is_whole & np.array([bool(page.url) for page in data.pages])

    def score(logits: Array, evidence: list[list[PageEvidence]], threshold: float) -> Array:
        pages = zip(logits, measured.no_content, evidence, strict=True)
        return np.array([weigh(*page, threshold).score for page in pages])

    benign = is_whole & ~is_aside & (labels == 0)
    threshold = choose_page_threshold(score(logits, bare, 1)[benign], is_login[benign])
    families = sources + np.where(labels == 1, ", malicious", np.where(is_login, ", login pages", ", other pages"))

    def describe(name: str, all_scores: Array, among: Array) -> dict[str, Any]:
        return Scored(labels[among], all_scores[among], families[among], threshold).to_result(name)

    as_bare, as_joined = score(logits, bare, threshold), score(logits, joined, threshold)
    results = [
        describe("each collector left out, as bare HTML", as_bare, is_whole),
        describe("each collector left out, with the URL", as_joined, has_url),
        describe("of those, the sources set aside before its design, as bare HTML", as_bare, is_aside),
        describe("of those, the sources set aside, with the URL where known", as_joined, is_aside),
        *(
            describe(
                f"{name} against all benign pages, as bare HTML",
                as_bare,
                is_whole & ((labels == 0) | (collectors == name)),
            )
            for name in ("html2022", "phishblitz")
        ),
        describe("extracted text, left out", as_bare, collectors == "phishintention"),
        describe("simulated attacks", as_bare, ~collection.is_captured),
    ]
    for language, is_own in _mark_languages(data).items():
        results.append(describe(f"{language}, each collector left out, as bare HTML", as_bare, is_whole & is_own))
        results.append(describe(f"{language}, each collector left out, with the URL", as_joined, has_url & is_own))
    logits[is_aside] = collection.score_without(is_aside)
    for way, evidence in (("as bare HTML", bare), ("with the URL where known", joined)):
        name = f"only the sources set aside left out, {way}"
        results.append(describe(name, score(logits, evidence, threshold), is_aside))
    return threshold, results


def _fit_url_model(data: LabelledPages, folder: Path) -> UrlModel:
    """Fit a `url` that knows none of these pages' sites. The bundled one has learned many of their addresses."""
    examples = url_fitting.UrlExamples.of(load_learned_urls(folder))
    sites = describe_urls(pl.Series([page.url for page in data.pages if page.url]))["site"]
    is_seen = pl.col("site").is_in(sites.to_list()) | pl.col("source").str.contains("fathom|wcxb")
    fitted = url_fitting.fit(examples, examples.table.select(~is_seen).to_series().arg_true().to_numpy())
    return UrlModel(fitted.arrays, fitted.threshold)


def _gather_both_ways(
    collection: Collection, url_model: UrlModel
) -> tuple[list[list[PageEvidence]], list[list[PageEvidence]]]:
    """Gather the rules' evidence on each page, without its URL and with it."""
    pages, measured = collection.data.pages, collection.measured
    bare, joined = list(measured.behaviours), list(measured.behaviours)
    for positions in group_into_batches(
        (at for at, page in enumerate(pages) if page.url or measured.no_content[at]), 256
    ):
        some = [pages[at] for at in positions]
        readings = take_readings(*measure(some))
        for evidence, given in ((bare, [replace(page, url=None) for page in some]), (joined, some)):
            for at, found in zip(positions, gather_evidence(given, readings, url_model=url_model), strict=True):
                evidence[at] = found
    return bare, joined


def _mark_languages(data: LabelledPages) -> dict[str, Array]:
    """Mark languages roughly, by the script of the text and by its share of English function words."""
    text = pl.Series([page.html for page in data.pages]).str.replace_all(_NOT_TEXT, " ")
    letters, words, asian, english = (
        text.str.count_matches(pattern).to_numpy() for pattern in (r"\p{L}", r"\p{L}+", _EAST_ASIAN, _ENGLISH)
    )
    is_asian = asian > 0.2 * letters
    is_other = ~is_asian & (words >= 20) & (english < 0.02 * words)
    return {"East Asian languages": is_asian, "other languages than English": is_other}
