"""The page detectors. Each page is judged by itself."""

import math
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from threatsift._util.arrays import Array
from threatsift._util.phrases import quote
from threatsift._util.threads import map_in_order
from threatsift.detectors.interface import Context, Detector
from threatsift.detectors.page.evidence import PageEvidence, Weighed, weigh
from threatsift.detectors.page.fetched import describe_fetch
from threatsift.detectors.page.model.ensemble import Ensemble
from threatsift.detectors.page.model.explaining import explain_model
from threatsift.detectors.page.model.features import MeasuredPages, measure
from threatsift.detectors.page.paper.word_vectors import WordVectors, extract_tag_text
from threatsift.detectors.page.parsing.document import ParsedPage
from threatsift.detectors.page.parsing.no_content import UNREAD
from threatsift.detectors.page.parsing.structure import Structure
from threatsift.detectors.page.readings import Reading, gather_evidence, take_readings
from threatsift.models.folder import Model
from threatsift.models.scorers import explain_load_errors, load_arrays, load_scorer
from threatsift.names.defanging import refang
from threatsift.records.batches import PageBatch
from threatsift.records.findings import NO_CONTENT, NOT_JUDGED, Finding
from threatsift.records.observables import Observable, of_url
from threatsift.records.pages import Page

# Given a page's position among those judged and 1 or -1, the reasons for or against it. It keeps no tree.
Explain = Callable[[int, int], list[str]]
# A few trees at a time stay in the processor's cache. The parser and the kernels release the interpreter for
# about a third of the time, which is work for one more thread.
_PAGES_AT_ONCE, _THREADS = 8, 2


class PageDetector(Detector[PageBatch]):
    """What both models of pages share: the fixed rules, and the findings."""

    def __init__(self, model: Model, context: Context) -> None:
        super().__init__(model, context)
        # A threshold holds only for pages judged as in training, so without this there is no `url` score either.
        self.reads_scripts = bool(model.parameters.get("reads_scripts"))
        with explain_load_errors(model):
            model.load_once("tried", lambda: self.judge(*measure([Page("", "<p>")])))

    @abstractmethod
    def judge(
        self, measured: MeasuredPages, documents: list[ParsedPage], structures: list[Structure]
    ) -> tuple[Array, Explain]:
        """Return the logits of the learned model alone, and a way to explain them."""

    def update(self, batch: PageBatch) -> Iterator[Finding]:
        return self._judge_pages(batch.pages)

    def _read(self, pages: Sequence[Page]) -> list[tuple[Reading, float, Callable[[int], list[str]]]]:
        """Return each page's reading, with the model's logit and its reasons."""
        measured = measure(pages, self.reads_scripts)
        logits, explain = self.judge(*measured)
        return [(read, logits[at], partial(explain, at)) for at, read in enumerate(take_readings(*measured))]

    def _judge_pages(self, pages: Sequence[Page]) -> Iterator[Finding]:
        groups = [pages[start : start + _PAGES_AT_ONCE] for start in range(0, len(pages), _PAGES_AT_ONCE)]
        parts = map_in_order(self._read, groups, _THREADS) if len(groups) > 1 else map(self._read, groups)
        judged = [each for part in parts for each in part]
        readings, own_domains = [read for read, _, _ in judged], self.context.settings.own_domain
        evidences = gather_evidence(pages, readings, own_domains, is_joined=self.reads_scripts)
        for page, (read, logit, explain), evidence in zip(pages, judged, evidences, strict=True):
            weighed = weigh(logit, read.no_content, evidence, self.model.threshold)
            if weighed.no_content:
                self.unjudged[f"{_choose_verdict(weighed)}: {weighed.no_content}"] += 1
            if weighed.no_content == UNREAD:
                self.doubts["of its pages had only a script that could not be read"] += 1
            if weighed.alerts or self.include_all:
                yield self._report(page, read.structure, weighed, _list_reasons(weighed, read, evidence, explain))

    def _report(self, page: Page, structure: Structure, weighed: Weighed, reasons: list[str]) -> Finding:
        title = quote(structure.title, 80) if structure.title else "Untitled page"
        if weighed.alerts:
            title += f" {weighed.decisive[0].name}" if weighed.decisive else " resembles phishing"
        brand = structure.brand and structure.brand.name
        return self.finding(
            (self.context.source, page.subject),
            weighed.score,
            subject=page.subject,
            observables=_list_observables(page),
            alert=weighed.alerts,
            verdict=_choose_verdict(weighed),
            title=title,
            reasons=tuple(reasons),
            details={"url": page.url, "status": page.status, "brand": brand, **describe_fetch(page)},
        )


def _choose_verdict(weighed: Weighed) -> str:
    if weighed.no_content:
        return NOT_JUDGED if weighed.no_content == UNREAD else NO_CONTENT
    return "malicious" if weighed.alerts else "benign"


def _list_reasons(
    weighed: Weighed, read: Reading, evidence: list[PageEvidence], explain: Callable[[int], list[str]]
) -> list[str]:
    """List what decides by itself, then what moved the model, and then the other rules."""
    if weighed.no_content:
        return [f"it is {weighed.no_content}", *([f"it redirects to {quote(read.target)}"] if read.target else [])]
    reasons = [each.reason for each in weighed.decisive]
    if weighed.is_resembling or not weighed.decisive:
        reasons += explain(1 if weighed.alerts else -1)
    # What speaks against phishing is beside the point where a rule has decided.
    least = 0 if weighed.decisive else -math.inf
    others = (each.reason for each in evidence if least <= each.push < math.inf)
    return [*reasons, *(reason if weighed.alerts else reason.removeprefix("but ") for reason in others)]


def _list_observables(page: Page) -> tuple[Observable, ...]:
    """List a page's URLs, and only the host where it really is: a site that redirects does not vouch for its target."""
    if not page.url:
        return ()
    return tuple(dict.fromkeys([*of_url(refang(page.url), "subject"), *of_url(refang(page.subject), "subject")[:1]]))


class EnsembleDetector(PageDetector):
    """The default model."""

    def judge(
        self, measured: MeasuredPages, documents: list[ParsedPage], structures: list[Structure]
    ) -> tuple[Array, Explain]:
        ensemble = self.model.load_once("ensemble", lambda: Ensemble(load_arrays(self.model), self.model.features))
        logits, pushes, rows = ensemble.judge(measured)
        markups = [document.markup for document in documents]

        def explain(at: int, sign: int) -> list[str]:
            own, moved = (
                measured.bags.get_span(at),
                sign * ensemble.apportion(rows[at], bool(measured.is_text_only[at])),
            )
            inputs = list(zip(ensemble.inputs, rows[at].tolist(), moved.tolist(), strict=True))
            return explain_model(markups[at], structures[at], measured.bags.tokens[own], sign * pushes[own], inputs)

        return logits, explain


class WordVectorDetector(PageDetector):
    """The published method."""

    def judge(
        self, measured: MeasuredPages, documents: list[ParsedPage], structures: list[Structure]
    ) -> tuple[Array, Explain]:
        vectors = self.model.load_once("vectors", lambda: WordVectors(load_arrays(self.model)))
        scorer = load_scorer(self.model, vectors.arrays["vectors"].shape[1])
        texts = [extract_tag_text(document.tree, self.model.parameters["tags"]) for document in documents]
        means = vectors.compute_means(texts)

        def explain(at: int, sign: int) -> list[str]:
            """Quote the commonest words, ranked by how a pull towards each moves the score."""
            words = np.array(
                [word for word, _ in Counter(vectors.number_words(texts[at]).tolist()).most_common(40)], int
            )
            pulled = sign * scorer.compute_logits(0.8 * means[at] + 0.2 * vectors.look_up(words))
            said = ", ".join(quote(vectors.words[word]) for word in words[np.argsort(-pulled)[:5]])
            return [f"its text says {said}" if said else "it has no word that the vectors know"]

        return scorer.compute_logits(means), explain
