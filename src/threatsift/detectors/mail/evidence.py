"""All that is known of a message before it is judged. It is gathered for a whole batch at once."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from threatsift.detectors.interface import Context
from threatsift.detectors.mail.lures import find_lures
from threatsift.detectors.mail.places import Place, Places
from threatsift.detectors.mail.providers import is_free_mail
from threatsift.detectors.registry import create_detector
from threatsift.models.folder import Model, load_model
from threatsift.names.brands import have_one_owner
from threatsift.names.likeness import to_latin
from threatsift.records.batches import PageBatch
from threatsift.records.findings import Finding
from threatsift.records.mail import Attachment, Link, Mail
from threatsift.records.settings import Settings

_NAMED_HOST = re.compile(r"(https?://|www\.)?((?:[\w-]{1,63}\.)+[a-z]{2,24})\.?(?::\d+)?([/?#]\S*)?")
# These end more file names than host names.
_FILE_ENDINGS = (".zip", ".mov", ".md", ".py", ".sh", ".pl", ".rs", ".so", ".ps", ".cc", ".mk", ".am", ".in", ".sv")
_ADDRESS_IN_NAME = re.compile(r"[\w.+-]{1,64}@((?:[\w-]{1,63}\.)+[a-z]{2,24})")


@dataclass(frozen=True)
class Evidence:
    """One message, without those that it encloses."""

    mail: Mail
    settings: Settings
    places: Places
    # The first phrase of each kind of lure in its text.
    lures: dict[str, str]
    # What `page` makes of each attached page.
    pages: list[tuple[Attachment, Finding]]

    @cached_property
    def home(self) -> Place | None:
        """The domain of the address in From."""
        return self.places.get_host(self.mail.sender.domain)

    @cached_property
    def is_verified(self) -> bool:
        """Whether the receiving server confirmed that the message comes from the domain in From."""
        results, site = self.mail.sender.authentication, self.home.site if self.home else None
        confirmed = [
            *results.signers,
            *([results.spf_domain] if results.spf == "pass" else []),
            *([results.dmarc_domain or self.mail.sender.domain] if results.dmarc == "pass" else []),
        ]
        return bool(site) and results.dmarc != "fail" and any(f".{name}".endswith(f".{site}") for name in confirmed)

    @cached_property
    def is_established(self) -> bool:
        """Whether it is verified to come from a well-known organisation, or from the user's own."""
        is_reputable = self.home is not None and (self.home.is_known or self.home.is_own)
        return self.is_verified and is_reputable and not is_free_mail(self.mail.sender.address)

    @property
    def is_relayed(self) -> bool:
        """Whether a list or a forwarder passed it on, so that failed checks say nothing of its author."""
        return bool(self.mail.sender.list_address) or self.mail.sender.is_forwarded

    def belongs_to_sender(self, place: Place | None) -> bool:
        """Return whether a place has the same owner as the sender's domain. Free mail has no such owner."""
        if not place or not self.home or is_free_mail(self.mail.sender.address):
            return False
        return place.site == self.home.site or (not place.is_anyones and have_one_owner(place.site, self.home.site))


def gather_evidence(mails: Sequence[Mail], context: Context) -> list[Evidence]:
    """Return the evidence on each of these messages."""
    places = judge_places(mails, context.settings)
    return [
        Evidence(mail, context.settings, places, lures, _judge_pages(mail, context))
        for mail, lures in zip(mails, find_lures(mails), strict=True)
    ]


def judge_places(mails: Sequence[Mail], settings: Settings) -> Places:
    """Have `url` judge the links and the host names in these messages."""
    places = Places.of(_choose_model("url", settings), settings.own_domain)
    urls = (link.url for mail in mails for link in mail.links)
    places.judge(urls, (host for mail in mails for host in _list_hosts(mail)))
    return places


def find_named_host(link: Link) -> str | None:
    """Return the host that a link's text appears to name, in the Latin letters that it passes for."""
    if "." not in link.text:
        return None
    text = link.text.strip("<>[]() ")
    named = _NAMED_HOST.fullmatch(text.lower() if text.isascii() else to_latin(text))
    is_host = named and (named[1] or not named[2].endswith(_FILE_ENDINGS))
    return named[2] if named and is_host else None


def find_domain_in_name(name: str) -> str | None:
    """Return the domain of an address that a display name shows."""
    found = _ADDRESS_IN_NAME.search(name.lower())
    return found[1] if found else None


def _list_hosts(mail: Mail) -> Iterator[str]:
    sender = mail.sender
    addresses = (sender.address, *sender.reply_to)
    yield from (address.rpartition("@")[2] for address in addresses)
    yield from filter(None, [find_domain_in_name(sender.name), *map(find_named_host, mail.links)])


def _choose_model(detector: str, settings: Settings) -> Model:
    """Return the model of `url` or `page` that the user gave, or else the bundled one."""
    given = (model for model in map(load_model, settings.models) if model.detector == detector)
    return next(given, None) or load_model(detector)


def _judge_pages(mail: Mail, context: Context) -> list[tuple[Attachment, Finding]]:
    attached = [attachment for attachment in mail.attachments if attachment.page]
    if not attached:
        return []
    reporting_all = replace(context, settings=replace(context.settings, include_all=True))
    detector = create_detector(_choose_model("page", context.settings), reporting_all)
    findings = detector.update(PageBatch([attachment.page for attachment in attached if attachment.page]))
    return list(zip(attached, (each for each in findings if isinstance(each, Finding)), strict=True))
