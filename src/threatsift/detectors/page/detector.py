"""The page detectors. Each page is judged by itself."""

import math
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from threatsift._util.arrays import Array
from threatsift._util.defanging import refanged
from threatsift._util.phrases import quoted
from threatsift.detectors.interface import Context, Detector
from threatsift.detectors.page.document import Document
from threatsift.detectors.page.ensemble import Ensemble
from threatsift.detectors.page.explaining import explained
from threatsift.detectors.page.features import Measured, measure
from threatsift.detectors.page.fetched import fetch_details, fetch_rules
from threatsift.detectors.page.mail import judged_mails
from threatsift.detectors.page.scripts.behaviours import redirect_of
from threatsift.detectors.page.structure import Structure
from threatsift.detectors.page.word_vectors import WordVectors, tag_text
from threatsift.models.folder import Model
from threatsift.models.scorers import load_arrays, load_scorer, loading
from threatsift.records.batches import MailBatch, Page, PageBatch
from threatsift.records.findings import NO_CONTENT, Finding
from threatsift.records.observables import Observable, of_url

# The score of a page without content, which speaks neither way.
UNDECIDED = 0.5
# Given a page's position in the batch and 1 or -1, the reasons for or against it.
Explain = Callable[[int, int], list[str]]


class PageDetector(Detector[PageBatch | MailBatch]):
    def __init__(self, model: Model, context: Context) -> None:
        super().__init__(model, context)
        # A model's threshold holds only for pages read as they were in its training.
        self.reads_scripts = bool(model.parameters.get("reads_scripts"))
        with loading(model):
            model.once("tried", lambda: self.judge(*measure([Page("", "<p>")])))

    @abstractmethod
    def judge(
        self, measured: Measured, documents: list[Document], structures: list[Structure]
    ) -> tuple[Array, Explain]:
        """The logits of the learned model alone."""

    def update(self, batch: PageBatch | MailBatch) -> Iterator[Finding]:
        if isinstance(batch, MailBatch):
            yield from judged_mails(self, batch)
            return
        yield from self.findings(batch.pages, self.include_all)

    def findings(self, pages: Sequence[Page], include_all: bool = True) -> Iterator[Finding]:
        """A finding for each page in turn, or only for those that alert."""
        measured, documents, structures = measure(pages, self.reads_scripts)
        logits, explain = self.judge(measured, documents, structures)
        for at, (page, structure, no_content) in enumerate(zip(pages, structures, measured.no_content, strict=True)):
            behaviours = sorted(measured.behaviours[at], key=lambda each: -each.push)
            decisive = next((each for each in behaviours if each.push == math.inf), None)
            rules = [*((each.push, each.reason) for each in behaviours), *_rules(page, structure)]
            logit = max(-60, float(logits[at]) + sum(push for push, _ in rules if push < math.inf))
            score = UNDECIDED if no_content else 1 / (1 + math.exp(-logit))
            is_resembling = not no_content and score >= self.model.threshold
            if decisive:
                score, no_content = max(score, (1 + self.model.threshold) / 2), None
            alert = is_resembling or bool(decisive)
            if no_content:
                self.unjudged[f"no content: {no_content}"] += 1
            if not alert and not include_all:
                continue
            if no_content:
                target = redirect_of(documents[at], structure)
                reasons = [f"it is {no_content}", *[f"it redirects to {quoted(str(target))}"] * bool(target)]
            else:
                reasons = [
                    *(reason for push, reason in rules if push == math.inf),
                    *(explain(at, 1 if alert else -1) if is_resembling or not decisive else ()),
                    *(reason.removeprefix("" if alert else "but ") for push, reason in rules if push < math.inf),
                ]
            title = quoted(documents[at].title, 80) if documents[at].title else "Untitled page"
            yield self.finding(
                (self.context.source, page.subject),
                score,
                subject=page.subject,
                observables=_observables(page),
                alert=alert,
                verdict=NO_CONTENT if no_content else "malicious" if alert else "benign",
                title=f"{title} {decisive.name if decisive else 'resembles phishing'}" if alert else title,
                reasons=tuple(reasons),
                details={"url": page.url, "status": page.status, "brand": structure.brand, **fetch_details(page)},
            )


def _observables(page: Page) -> tuple[Observable, ...]:
    """Only the host where the page really is: a site that redirects does not vouch for its target."""
    if not page.url:
        return ()
    return tuple(
        dict.fromkeys([*of_url(refanged(page.url), "subject"), *of_url(refanged(page.subject), "subject")[:1]])
    )


def _rules(page: Page, structure: Structure) -> list[tuple[float, str]]:
    if not page.url:
        return []
    from threatsift.detectors.page.url_rules import url_rules

    return [*url_rules(page.url, structure), *fetch_rules(page)]


class EnsembleDetector(PageDetector):
    def judge(
        self, measured: Measured, documents: list[Document], structures: list[Structure]
    ) -> tuple[Array, Explain]:
        ensemble = self.model.once("ensemble", lambda: Ensemble(load_arrays(self.model)))
        logits, pushes, rows = ensemble.judge(measured)

        def explain(at: int, sign: int) -> list[str]:
            own, moved = (
                measured.bags.span(at),
                sign * ensemble.trees[int(measured.is_text_only[at])].contributions(rows[at : at + 1])[0],
            )
            found = measured.bags.tokens[own]
            return explained(documents[at].markup, structures[at], found, sign * pushes[own], rows[at], moved)

        return logits, explain


class WordVectorDetector(PageDetector):
    def judge(
        self, measured: Measured, documents: list[Document], structures: list[Structure]
    ) -> tuple[Array, Explain]:
        vectors = self.model.once("vectors", lambda: WordVectors(load_arrays(self.model)))
        scorer = load_scorer(self.model, vectors.arrays["vectors"].shape[1])
        texts = [tag_text(document.tree, self.model.parameters["tags"]) for document in documents]
        means = vectors.means(texts)

        def explain(at: int, sign: int) -> list[str]:
            """The commonest words, ranked by how a pull towards each moves the score."""
            words = np.array([word for word, _ in Counter(vectors.known(texts[at]).tolist()).most_common(40)], int)
            pulled = sign * scorer.logits(0.8 * means[at] + 0.2 * vectors.of(words))
            said = ", ".join(quoted(vectors.words[word]) for word in words[np.argsort(-pulled)[:5]])
            return [f"its text says {said}" if said else "it has no word that the vectors know"]

        return scorer.logits(means), explain
