"""All that is known of a message before it is judged. It is gathered for a whole batch at once."""

import base64
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from threatsift.detectors.interface import Context
from threatsift.detectors.mail.display_names import Claim, find_claim, is_in_domain, is_role, split_words
from threatsift.detectors.mail.lures import find_lures
from threatsift.detectors.mail.places import Place, Places
from threatsift.detectors.mail.providers import CHEAP_SUFFIXES, is_free_mail
from threatsift.detectors.registry import create_detector
from threatsift.models.folder import Model, load_model
from threatsift.names.brands import get_sites, have_one_owner
from threatsift.names.likeness import convert_to_latin
from threatsift.records.batches import PageBatch
from threatsift.records.findings import Finding
from threatsift.records.mail import Attachment, Link, Mail
from threatsift.records.settings import Settings

_NAMED_HOST = re.compile(r"(https?://|www\.)?((?:[\w-]{1,63}\.)+[a-z]{2,24})\.?(?::\d+)?([/?#]\S*)?")
# These end more file names than host names.
_FILE_ENDINGS = (".zip", ".mov", ".md", ".py", ".sh", ".pl", ".rs", ".so", ".ps", ".cc", ".mk", ".am", ".in", ".sv")
_ADDRESS_IN_NAME = re.compile(r"[\w.+-]{1,64}@((?:[\w-]{1,63}\.)+[a-z]{2,24})")


@dataclass(frozen=True)
class MailEvidence:
    """One message, without those that it encloses."""

    mail: Mail
    settings: Settings
    places: Places
    # The distinct phrases of each kind of lure in its text.
    lures: dict[str, list[str]]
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
        is_known = self.home is not None and (self.home.is_known or self.home.is_own)
        return self.is_verified and is_known and not is_free_mail(self.mail.sender.address)

    @cached_property
    def false_claim(self) -> Claim | None:
        """The brand in its display name, if it does not come from that brand."""
        sender = self.mail.sender
        claim = find_claim(sender.name, sender.address)
        # A well-known company may name its customer beside itself, as in "Amazon Benefits at Fidelity".
        names_itself = self.is_established and self.home is not None and self.home.own in split_words(sender.name)
        return None if not claim or names_itself or self.is_from(claim.brand) else claim

    @property
    def has_ordinary_domain(self) -> bool:
        """Whether the domain in From is somebody's own, and nothing in its name is suspect."""
        home = self.home
        return home is not None and not (home.alerts or home.is_anyones or home.suffix in CHEAP_SUFFIXES)

    @cached_property
    def is_consistent(self) -> bool:
        """Whether it is verified to come from an ordinary domain that bears its name, as a shop's mail does."""
        home, sender = self.home, self.mail.sender
        if not (home and self.is_verified and self.has_ordinary_domain) or is_free_mail(sender.address):
            return False
        return is_in_domain(sender.name, home.site) and not (self.false_claim or is_role(sender.name))

    @property
    def is_reputable(self) -> bool:
        """Whether it is established or consistent, and claims to be nobody else."""
        return self.is_consistent or (self.is_established and not self.false_claim)

    @property
    def is_from_list(self) -> bool:
        """Whether it came through a discussion list, whose members quote and name all sorts of things."""
        return bool(self.mail.sender.list_address) and self.is_relay_confirmed

    @cached_property
    def readers_domains(self) -> tuple[str, ...]:
        """The domains of `--own-domain`, or else those of its recipients that are no free mail."""
        addresses = (each for each in self.mail.sender.recipients or () if not is_free_mail(each))
        return self.settings.own_domain or tuple(each.rpartition("@")[2] for each in addresses)

    @cached_property
    def readers_spellings(self) -> list[str]:
        """Its first recipient's address, plainly and in base64."""
        addresses = (self.mail.sender.recipients or ())[:1]
        return [*addresses, *(base64.b64encode(each.encode()).decode().rstrip("=") for each in addresses)]

    @property
    def is_from_colleague(self) -> bool:
        """Whether From is at the reader's own domain, and not just repeated in To, as it is above blind copies."""
        sender = self.mail.sender
        is_own_recipient = sender.recipients == (sender.address,) and self.is_verified
        return sender.domain in self.readers_domains and not is_own_recipient

    @property
    def is_relay_confirmed(self) -> bool:
        """Whether a list or a forwarder passed it on, and the receiving server's checks do not speak against that."""
        results = self.mail.sender.authentication
        has_passed = "pass" in (results.spf, results.dkim, results.arc)
        return self.is_relayed and (has_passed or results.spf is None)

    @property
    def is_relayed(self) -> bool:
        """Whether its headers say that a list or a forwarder passed it on, which makes checks fail."""
        return bool(self.mail.sender.list_address) or self.mail.sender.is_forwarded

    @property
    def has_foreign_link(self) -> bool:
        """Whether a link leads neither to a well-known site nor to the user's or the sender's."""
        places = (self.places.get_link(link.url) for link in self.mail.links)
        return not all(place.is_known or place.is_own or self.belongs_to_sender(place) for place in places)

    def is_from(self, brand: str) -> bool:
        """Return whether the sender's domain is this brand's. An address at the brand's free mail service is not."""
        home = self.home
        if not home or home.is_shared or is_free_mail(self.mail.sender.address):
            return False
        return home.site in get_sites(brand) or (
            home.is_long_lived and not home.imitated and brand in home.site.replace("-", "")
        )

    def is_customers_site(self, place: Place) -> bool:
        """Return whether a long-lived service writes in the name of this site, as a platform does for a small shop."""
        sender, home = self.mail.sender, self.home
        is_service = home is not None and home.is_long_lived and self.is_verified and not is_free_mail(sender.address)
        is_named = is_in_domain(sender.name, place.site) and not (self.false_claim or is_role(sender.name))
        return is_service and is_named and not (place.is_anyones or place.suffix in CHEAP_SUFFIXES)

    def belongs_to_sender(self, place: Place | None) -> bool:
        """Return whether a place has the same owner as the sender's domain. Free mail has no such owner."""
        if not place or not self.home or is_free_mail(self.mail.sender.address):
            return False
        return place.site == self.home.site or (not place.is_anyones and have_one_owner(place.site, self.home.site))


def gather_evidence(mails: Sequence[Mail], context: Context) -> list[MailEvidence]:
    """Return the evidence on each of these messages."""
    places = judge_places(mails, context.settings)
    return [
        MailEvidence(mail, context.settings, places, find_lures(mail), _judge_pages(mail, context)) for mail in mails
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
    named = _NAMED_HOST.fullmatch(text.lower() if text.isascii() else convert_to_latin(text))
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
