"""Messages. Attached pages are judged as any other page is, and links as `url` judges them. The body is not a page."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from threatsift._util.phrases import quoted
from threatsift.detectors._shared.mail.verdicts import Judged, chosen_model, verdict_on
from threatsift.detectors.interface import Detector
from threatsift.records.batches import Mail, MailBatch, PageBatch
from threatsift.records.findings import NO_CONTENT, Finding
from threatsift.records.observables import Observable


def judged_mails(detector: Detector[Any], batch: MailBatch) -> Iterator[Finding]:
    context, mails = detector.context, batch.mails
    # A twin reports on every page, and keeps its own count of those without content.
    twin = type(detector)(detector.model, replace(context, settings=replace(context.settings, include_all=True)))
    links: list[tuple[list[Judged], list[str]]] = [([], []) for _ in mails]
    if not (model := chosen_model("url", context.settings)):
        links = [([], ["its links were not judged, since url does not run"] * bool(mail.links)) for mail in mails]
    elif any(mail.links for mail in mails):
        from threatsift.detectors._shared.mail.links import judged_links

        links = judged_links(mails, model)
    for mail, (judged, notes) in zip(mails, links, strict=True):
        pages, empty = _judged_pages(twin, mail)
        yield from verdict_on(detector, mail, [*pages, *judged], notes, [*mail.unjudged, *empty])


def _judged_pages(detector: Detector[Any], mail: Mail) -> tuple[list[Judged], list[tuple[str, str]]]:
    judged, empty = [], []
    for page, digest in zip(mail.pages, mail.digests, strict=True):
        (found,) = detector.update(PageBatch([page]))
        assert isinstance(found, Finding)
        if found.verdict == NO_CONTENT:
            empty.append((page.subject, found.reasons[0].removeprefix("it ")))
            continue
        # The score was rounded, and must stay on its side of the threshold.
        threshold = detector.model.threshold
        score = max(found.score, threshold) if found.alert else min(found.score, threshold - 1e-9)
        judged.append(
            Judged(
                detector.model, score, page.subject, f"the attachment {quoted(page.subject)}",
                "carries a page that resembles phishing", (Observable("hash", digest, "part"),),
                found.reasons.__iter__, {**found.details, "sha256": digest},
            )
        )  # fmt: skip
    return judged, empty
