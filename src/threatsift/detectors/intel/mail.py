"""Messages against the lists: their senders, relays, links and files, and what their attached pages name."""

from collections.abc import Iterator

from threatsift.detectors.intel.contacts import CONTACTS
from threatsift.detectors.intel.describing import describe_indicator, list_indicator_observables
from threatsift.detectors.intel.pages import Mention, find_mentions, match_mentions
from threatsift.detectors.interface import Detector
from threatsift.names.urls.parsing import parse_url
from threatsift.names.urls.wrappers import find_carried
from threatsift.records.batches import MailBatch
from threatsift.records.findings import Finding
from threatsift.records.mail import Mail

_SMTP_PORT = 25


class MailListDetector(Detector[MailBatch]):
    """The detector that reports each listed indicator once for a message and all that it encloses."""

    def update(self, batch: MailBatch) -> Iterator[Finding]:
        mentions = [[each for inner in mail.walk() for each in _list_mentions(inner)] for mail in batch.mails]
        for contacts in match_mentions(mentions, self.context.indicators()):
            best = contacts[0]
            mail = batch.mails[best["item"]]
            if best["score"] >= self.model.threshold or self.include_all:
                fields = describe_indicator(contacts)
                fields["details"]["traits"] = [f"listed {best['indicator']}"]
                yield self.finding(
                    (self.context.source, mail.place, best["indicator"]),
                    best["score"],
                    subject=mail.place,
                    start=mail.date,
                    observables=list_indicator_observables(best["kind"], best["indicator"]),
                    **fields,
                )


def _list_mentions(mail: Mail) -> Iterator[Mention]:
    for how, written, host in _list_senders(mail):
        if host:
            yield Mention(how, written, host, _SMTP_PORT, CONTACTS[how].score)
    for link in mail.links:
        for written in filter(None, (link.url, find_carried(link.url))):
            if url := parse_url(written):
                yield Mention("links", url.text, url.host, url.port or 80, CONTACTS["links"].score)
    yield from (Mention("loads", host, host, 80, CONTACTS["loads"].score) for host in mail.picture_hosts)
    for attachment in mail.attachments:
        yield Mention("carries", attachment.sha256, "", 0, CONTACTS["carries"].score)
        if attachment.page:
            yield from find_mentions(attachment.page)


def _list_senders(mail: Mail) -> Iterator[tuple[str, str, str]]:
    """Yield the kind of contact, the text and the host of each address and relay."""
    sender = mail.sender
    addresses = {"sent": (sender.address, sender.return_path), "answers": (*sender.reply_to, *mail.written_to)}
    for how, own in addresses.items():
        yield from ((how, address, address.rpartition("@")[2]) for address in own)
    for position, relay in enumerate(sender.relays):
        yield from (("routed" if position else "delivered", host, host) for host in relay)
