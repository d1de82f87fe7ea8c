"""Messages against the lists: their links, and whatever their attached pages post to, load and link to."""

from collections.abc import Iterator
from dataclasses import replace
from html import escape

from threatsift.detectors._shared.mail.trackers import places
from threatsift.detectors.intel.pages import PageListDetector
from threatsift.detectors.interface import Detector
from threatsift.records.batches import MailBatch, Page, PageBatch
from threatsift.records.findings import Finding


class MailListDetector(Detector[MailBatch]):
    def update(self, batch: MailBatch) -> Iterator[Finding]:
        pages, dates = [], {mail.subject: mail.date for mail in batch.mails}
        for mail in batch.mails:
            links = "".join(f'<a href="{escape(url)}"></a>' for link in mail.links for url in places(link.url))
            pages += [Page(mail.subject, html) for html in (links, *(page.html for page in mail.pages))]
        # A message has one finding for each indicator: that of its strongest contact.
        found = sorted(PageListDetector(self.model, self.context).update(PageBatch(pages)), key=lambda each: each.score)
        for each in {each.id: each for each in found}.values():
            yield replace(each, start=dates[each.subject])
