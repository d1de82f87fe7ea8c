"""A message as the reader hands it to the detectors: who sent it, what it holds, and what could not be read."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from datetime import datetime

    from threatsift.records.pages import Page

# The files that run, or that mount and then run, when they are opened. `source` is a script that developers also
# exchange as text, such as one in Python.
Runnable = Literal["program", "script", "source", "shortcut", "disk image", "macro"]
LinkForm = Literal["text", "picture", "qr code"]
# What even a short message counts for, so that a batch of such messages has an end too.
LEAST_CHARACTERS = 32 << 10


class Link(NamedTuple):
    """A link. `url` is where it leads once the `wrappers` of mail gateways are taken off, and `text` what it shows."""

    url: str
    part: str
    text: str = ""
    wrappers: tuple[str, ...] = ()
    form: LinkForm = "text"


class Attachment(NamedTuple):
    """An attached file, or one inside an attached file. `page` is its content if it is a web page."""

    part: str
    sha256: str
    runs_as: Runnable | None = None
    is_picture: bool = False
    page: Page | None = None


class Unread(NamedTuple):
    """A part that could hold a lure and was not read in full. `reason` continues a sentence that names the part."""

    part: str
    reason: str


class Relay(NamedTuple):
    """A server that passed the message on, with the name that the next server recorded for it."""

    address: str
    name: str


@dataclass(frozen=True)
class Authentication:
    """What the receiving server recorded. A result is a word such as `pass`, or None without such a check."""

    spf: str | None = None
    spf_domain: str = ""
    dkim: str | None = None
    # The domains whose DKIM signatures were valid.
    signers: tuple[str, ...] = ()
    dmarc: str | None = None
    dmarc_domain: str = ""
    # What the domain asks for when DMARC fails: `none`, `quarantine` or `reject`.
    policy: str | None = None
    # Whether the seals of the forwarders before it were valid.
    arc: str | None = None


@dataclass(frozen=True)
class Sender:
    """What the headers say about who sent a message. Addresses are in lower case, and empty if there is none."""

    # The From header as it was written, and its two halves.
    written: str = ""
    name: str = ""
    address: str = ""
    # Whether From names several senders, or breaks the syntax in a way that mail programs read differently.
    is_malformed: bool = False
    reply_to: tuple[str, ...] = ()
    return_path: str = ""
    message_id: str = ""
    authentication: Authentication = field(default_factory=Authentication)
    # From the server that delivered it to the receiver, back to the origin. Only the first cannot be forged.
    relays: tuple[Relay, ...] = ()
    # The address of the discussion list that passed it on.
    list_address: str = ""
    # Whether a forwarding service passed it on, which breaks SPF and may break DKIM.
    is_forwarded: bool = False
    # The addresses in To and Cc. It is empty if they hide the recipients, and None if these are unknown.
    recipients: tuple[str, ...] | None = None

    @property
    def domain(self) -> str:
        return self.address.rpartition("@")[2]


@dataclass(frozen=True)
class Mail:
    """A message. `place` says where it is, and `title` is its Subject header."""

    place: str
    title: str = ""
    sender: Sender = field(default_factory=Sender)
    date: datetime | None = None
    # The start of what its bodies and documents say.
    text: str = ""
    links: tuple[Link, ...] = ()
    # The addresses that its `mailto:` links write to, and the hosts from which its body loads pictures.
    written_to: tuple[str, ...] = ()
    picture_hosts: tuple[str, ...] = ()
    attachments: tuple[Attachment, ...] = ()
    unread: tuple[Unread, ...] = ()
    # The parts that were read, but that another mail program may show differently.
    ambiguous: tuple[Unread, ...] = ()
    # The messages that it forwards, as attachments or quoted in its body.
    enclosed: tuple[Mail, ...] = ()
    # Whether it is quoted in another's body, with which it then shares its links and files.
    is_quoted: bool = False

    def walk(self) -> Iterator[Mail]:
        """Yield this message and then all that it encloses, at any depth."""
        yield self
        for inner in self.enclosed:
            yield from inner.walk()

    def count_characters(self) -> int:
        """Return about how much memory it takes, with all that it encloses."""
        size = 0
        for mail in self.walk():
            size += len(mail.text) + sum(len(link.url) for link in mail.links)
            size += sum(len(attachment.page.html) for attachment in mail.attachments if attachment.page)
        return max(LEAST_CHARACTERS, size)
