"""Messages, whose attached pages are judged as any other page is."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from threatsift.detectors.interface import Detector
from threatsift.records.batches import MailBatch, PageBatch
from threatsift.records.findings import Finding


def judged_mails(detector: Detector[Any], batch: MailBatch) -> Iterator[Finding]:
    for mail in batch.mails:
        found = detector.update(PageBatch(list(mail.pages))) if mail.pages else ()
        if pages := [each for each in found if isinstance(each, Finding)]:
            yield replace(max(pages, key=lambda each: (each.alert, each.score)), subject=mail.subject)
