"""The page detectors. Each page is judged by itself."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from threatsift._util.arrays import Array
from threatsift._util.phrases import quoted
from threatsift._util.threads import ordered_map
from threatsift.detectors.interface import Context, Detector
from threatsift.detectors.page.document import Document
from threatsift.detectors.page.ensemble import Ensemble
from threatsift.detectors.page.explaining import explained
from threatsift.detectors.page.features import Measured, measure
from threatsift.detectors.page.fetched import fetch_details
from threatsift.detectors.page.mail import judged_mails
from threatsift.detectors.page.paper.word_vectors import WordVectors, tag_text
from threatsift.detectors.page.structure import Structure
from threatsift.detectors.page.weighing import Reading, all_evidence, readings_of, url_evidence, weighed
from threatsift.models.folder import Model
from threatsift.models.scorers import load_arrays, load_scorer, loading
from threatsift.names.defanging import refang
from threatsift.records.batches import MailBatch, Page, PageBatch
from threatsift.records.findings import NO_CONTENT, Finding
from threatsift.records.observables import Observable, of_url

# Given a page's position among those judged and 1 or -1, the reasons for or against it. It keeps no tree.
Explain = Callable[[int, int], list[str]]
# A few trees at a time stay in the processor's cache. The parser and the kernels release the interpreter for
# about a third of the time, which is work for one more thread.
_PAGES_AT_ONCE, _THREADS = 8, 2


class PageDetector(Detector[PageBatch | MailBatch]):
    def __init__(self, model: Model, context: Context) -> None:
        super().__init__(model, context)
        # A threshold holds only for pages judged as in training, so without this there is no `url` score either.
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
        yield from self._findings(batch.pages)

    def _read(self, pages: Sequence[Page]) -> list[tuple[Reading, float, Callable[[int], list[str]]]]:
        """With each reading, the model's logit and its reasons."""
        measured = measure(pages, self.reads_scripts)
        logits, explain = self.judge(*measured)
        return [(read, logits[at], partial(explain, at)) for at, read in enumerate(readings_of(*measured))]

    def _findings(self, pages: Sequence[Page]) -> Iterator[Finding]:
        groups = [pages[start : start + _PAGES_AT_ONCE] for start in range(0, len(pages), _PAGES_AT_ONCE)]
        parts = ordered_map(self._read, groups, _THREADS) if len(groups) > 1 else map(self._read, groups)
        judged = [each for part in parts for each in part]
        # For the whole batch, since `url` takes about as long over one address as over hundreds.
        evidences = (all_evidence if self.reads_scripts else url_evidence)(pages, [read for read, _, _ in judged])
        for page, (read, logit, explain), evidence in zip(pages, judged, evidences, strict=True):
            found, structure = weighed(logit, read.no_content, evidence, self.model.threshold), read.structure
            score, alert, no_content, decisive = found.score, found.alerts, found.no_content, found.decisive
            if no_content:
                self.unjudged[f"no content: {no_content}"] += 1
            if not alert and not self.include_all:
                continue
            if no_content:
                reasons = [f"it is {no_content}", *[f"it redirects to {quoted(str(read.target))}"] * bool(read.target)]
            else:
                reasons = [
                    *(each.reason for each in decisive),
                    *(explain(1 if alert else -1) if found.is_resembling or not decisive else ()),
                    *(each.reason.removeprefix("" if alert else "but ") for each in evidence if each not in decisive),
                ]
            title = quoted(structure.title, 80) if structure.title else "Untitled page"
            yield self.finding(
                (self.context.source, page.subject),
                score,
                subject=page.subject,
                observables=_observables(page),
                alert=alert,
                verdict=NO_CONTENT if no_content else "malicious" if alert else "benign",
                title=f"{title} {decisive[0].name if decisive else 'resembles phishing'}" if alert else title,
                reasons=tuple(reasons),
                details={"url": page.url, "status": page.status, "brand": structure.brand, **fetch_details(page)},
            )


def _observables(page: Page) -> tuple[Observable, ...]:
    """Only the host where the page really is: a site that redirects does not vouch for its target."""
    if not page.url:
        return ()
    return tuple(dict.fromkeys([*of_url(refang(page.url), "subject"), *of_url(refang(page.subject), "subject")[:1]]))


class EnsembleDetector(PageDetector):
    def judge(
        self, measured: Measured, documents: list[Document], structures: list[Structure]
    ) -> tuple[Array, Explain]:
        ensemble = self.model.once("ensemble", lambda: Ensemble(load_arrays(self.model), self.model.features))
        logits, pushes, rows = ensemble.judge(measured)
        markups = [document.markup for document in documents]

        def explain(at: int, sign: int) -> list[str]:
            own, moved = measured.bags.span(at), sign * ensemble.moves(rows[at], bool(measured.is_text_only[at]))
            inputs = list(zip(ensemble.inputs, rows[at].tolist(), moved.tolist(), strict=True))
            return explained(markups[at], structures[at], measured.bags.tokens[own], sign * pushes[own], inputs)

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
