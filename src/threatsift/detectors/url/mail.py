"""The links in messages, where `page` does not run. Where it does, it judges them along with the attachments."""

from collections.abc import Iterable, Iterator

from threatsift.detectors._shared.mail.links import judged_links
from threatsift.detectors._shared.mail.verdicts import chosen_model, verdict_on
from threatsift.detectors.interface import Found
from threatsift.detectors.url.detector import UrlDetector
from threatsift.records.batches import MailBatch, UrlBatch
from threatsift.records.findings import Finding


class UrlAndMailDetector(UrlDetector):
    def update(self, batch: UrlBatch | MailBatch) -> Iterable[Found]:
        return self._messages(batch) if isinstance(batch, MailBatch) else super().update(batch)

    def _messages(self, batch: MailBatch) -> Iterator[Finding]:
        if chosen_model("page", self.context.settings):
            return
        for mail, (judged, notes) in zip(batch.mails, judged_links(batch.mails, self.model), strict=True):
            pages = [(page.subject, "is a page, and page does not run") for page in mail.pages]
            yield from verdict_on(self, mail, judged, notes, [*pages, *mail.unjudged])
