"""Every sign, with the range within which its weight is learned.

The public data has few kinds of honest mail: no password resets, no shared documents, little that is not in English.
Left free, training would let a sign alert by itself merely because no honest sample has it. So each sign has a range,
set by how often honest mail is known to show it. A message alerts at `POINTS_TO_ALERT`.
"""

from typing import Literal, NamedTuple

from threatsift.records.mail import Attachment, Link

POINTS_TO_ALERT = 4.0
# The least and the most points of a sign. A `CERTAIN` one alerts whatever the weights are.
Range = tuple[float, float]
CERTAIN: Range = (8.0, 8.0)
# This alerts unless something speaks for the sender.
_ENOUGH: Range = (POINTS_TO_ALERT, POINTS_TO_ALERT)
_NEARLY_ENOUGH: Range = (3.5, 3.5)
_STRONG: Range = (2.5, 3.5)
_CLEAR: Range = (1.5, 2.5)
_FAIR: Range = (0.5, 1.5)
_COMMON: Range = (0.5, 1.0)
_WEAK: Range = (0.0, 1.0)


class SignKind(NamedTuple):
    """A row of the table. `charge` is what the title says of a message in which this sign weighs most."""

    about: Literal["sender", "link", "wording", "file"]
    points: Range
    charge: str


class Sign(NamedTuple):
    """A sign as it was found. `strength` scales its weight, and is at most 1."""

    name: str
    reason: str
    link: Link | None = None
    attachment: Attachment | None = None
    strength: float = 1.0


_FORGED, _IMPOSTOR, _DOUBTFUL = "has a forged sender", "is not from whom it claims", "has a doubtful sender"
_BAD_LINK, _ODD_LINK, _FRAUD = (
    "links to {host}, which looks malicious",
    "has a doubtful link to {host}",
    "reads like fraud",
)
KINDS = {
    "own domain forged": SignKind("sender", CERTAIN, "forges your own domain"),
    "own domain imitated": SignKind("sender", CERTAIN, "comes from a look-alike of your own domain"),
    "own person imitated": SignKind("sender", CERTAIN, "borrows the name of one of your people"),
    "protected domain forged": SignKind("sender", _STRONG, _FORGED),
    "dmarc failed": SignKind("sender", _FAIR, _FORGED),
    "not verified": SignKind("sender", _FAIR, _DOUBTFUL),
    "signature failed": SignKind("sender", _WEAK, _DOUBTFUL),
    "impossible address": SignKind("sender", _STRONG, _FORGED),
    "malformed sender": SignKind("sender", _FAIR, _FORGED),
    "brand domain imitated": SignKind("sender", _ENOUGH, _IMPOSTOR),
    "brand as name": SignKind("sender", _ENOUGH, _IMPOSTOR),
    "brand in name": SignKind("sender", _STRONG, _IMPOSTOR),
    "company in name": SignKind("sender", _CLEAR, _IMPOSTOR),
    "role in name": SignKind("sender", _FAIR, _IMPOSTOR),
    "address in name": SignKind("sender", _CLEAR, _IMPOSTOR),
    "own domain in name": SignKind("sender", _STRONG, _IMPOSTOR),
    "name unlike address": SignKind("sender", _COMMON, _DOUBTFUL),
    "throwaway domain": SignKind("sender", _FAIR, _DOUBTFUL),
    "suspect domain": SignKind("sender", _FAIR, _DOUBTFUL),
    "obscure domain": SignKind("sender", (0.0, 0.5), _DOUBTFUL),
    "generated address": SignKind("sender", _FAIR, _DOUBTFUL),
    "reply elsewhere": SignKind("sender", _WEAK, _DOUBTFUL),
    "reply to free mail": SignKind("sender", _FAIR, _DOUBTFUL),
    "recipients hidden": SignKind("sender", _FAIR, _DOUBTFUL),
    "established sender": SignKind("sender", (-2.5, -1.5), ""),
    "consistent sender": SignKind("sender", (-1.5, -1.0), ""),
    "link imitates": SignKind("link", CERTAIN, _BAD_LINK),
    "link alerts": SignKind("link", _NEARLY_ENOUGH, _BAD_LINK),
    "suspect link": SignKind("link", (1.5, 2.0), _ODD_LINK),
    "suspect own link": SignKind("link", _COMMON, _ODD_LINK),
    "link text names another site": SignKind("link", _NEARLY_ENOUGH, "hides a link to {host} behind another address"),
    "link text disguised": SignKind("link", _CLEAR, "hides a link to {host} behind another address"),
    "page in storage": SignKind("link", _STRONG, _ODD_LINK),
    "link to free hosting": SignKind("link", _COMMON, _ODD_LINK),
    "link to address": SignKind("link", _FAIR, _ODD_LINK),
    "link to cheap domain": SignKind("link", _FAIR, _ODD_LINK),
    "shortened link": SignKind("link", _FAIR, _ODD_LINK),
    "coded link": SignKind("link", _COMMON, _ODD_LINK),
    "link elsewhere": SignKind("link", _COMMON, _ODD_LINK),
    "lure leads elsewhere": SignKind("link", _FAIR, "reads like phishing"),
    "address in link": SignKind("link", _CLEAR, _ODD_LINK),
    "qr code": SignKind("link", _CLEAR, "has a QR code that leads to {host}"),
    "disguised letters": SignKind("wording", _STRONG, "disguises its words"),
    "decorated name": SignKind("wording", _FAIR, _DOUBTFUL),
    "address in subject": SignKind("wording", _FAIR, _FRAUD),
    "brand in subject": SignKind("wording", _WEAK, _FRAUD),
    "brand in footer": SignKind("wording", _CLEAR, _IMPOSTOR),
    "only a picture": SignKind("wording", _FAIR, _FRAUD),
    "account lure": SignKind("wording", _CLEAR, "reads like phishing"),
    "parcel lure": SignKind("wording", _FAIR, "reads like phishing"),
    "document lure": SignKind("wording", _COMMON, "reads like phishing"),
    "wallet lure": SignKind("wording", _FAIR, _FRAUD),
    "prize lure": SignKind("wording", _FAIR, _FRAUD),
    "fortune lure": SignKind("wording", _COMMON, _FRAUD),
    "blackmail lure": SignKind("wording", _CLEAR, "reads like blackmail"),
    "payment lure": SignKind("wording", (2.5, 3.0), _FRAUD),
    "secrets lure": SignKind("wording", _FAIR, _FRAUD),
    "urgency lure": SignKind("wording", _WEAK, _FRAUD),
    "lure to call": SignKind("wording", _STRONG, "asks for a call about a charge"),
    "borrowed bill": SignKind("wording", (1.0, 1.5), _FRAUD),
    "story of fraud": SignKind("wording", _NEARLY_ENOUGH, _FRAUD),
    "lure to write": SignKind("wording", _FAIR, _FRAUD),
    "file runs": SignKind("file", CERTAIN, "carries {kind}"),
    "page alerts": SignKind("file", CERTAIN, "carries a page that resembles phishing"),
    "attached page": SignKind("file", _FAIR, "carries a web page"),
    "unread part": SignKind("file", _WEAK, "hides a part from filters"),
}
