"""Signs in what a message says, and in how it spells it."""

import re
import unicodedata
from collections.abc import Iterator

from threatsift._util.phrases import quoted
from threatsift.detectors.mail.evidence import Evidence
from threatsift.detectors.mail.providers import is_free_mail
from threatsift.detectors.mail.signs.sender import is_brands_own, is_in_address
from threatsift.detectors.mail.signs.table import Sign
from threatsift.names.brands import find_brand

# What a message does that has a phrase of each kind in `lures.toml`.
_LURES = {
    "account": "warns of trouble with an account",
    "parcel": "says that a delivery is held up",
    "document": "points to a document",
    "wallet": "is about a crypto wallet",
    "prize": "promises a prize",
    "fortune": "promises a fortune",
    "blackmail": "claims to have spied on the reader",
    "payment": "asks for money to be sent or redirected",
    "secrets": "asks for personal details",
    "urgency": "presses for haste",
}
_INVISIBLE = "\u00ad\u034f\u200b-\u200f\u2060-\u2064\ufeff"
# Mathematical or circled letters, invisible characters inside words, or Cyrillic and phonetic letters in a Latin word.
_DISGUISE = re.compile(
    rf"[\U0001d400-\U0001d7cb\u24b6-\u24e9]{{3}}|(?:[a-z][{_INVISIBLE}]+){{2}}[a-z]|[a-z][\u0251\u0261\u027e\u0430-\u045f\u03bf][a-z]",
    re.I,
)
_NAME_NOISE = re.compile(r"[_#~*!<>]|\$\d")
_ADDRESS = re.compile(r"[\w.+-]{1,64}@[\w-]{1,63}\.\w")
_FEW_CHARACTERS = 250


def find_wording_signs(evidence: Evidence) -> Iterator[Sign]:
    """Yield the signs in the subject, the display name and the text."""
    mail = evidence.mail
    yield from _check_spelling(mail.sender.name, mail.title)
    for kind, deed in _LURES.items():
        if kind in evidence.lures:
            yield Sign(f"{kind} lure", f"it {deed}: {quoted(evidence.lures[kind], 80)}")
    if "call" in evidence.lures and "charge" in evidence.lures and not _is_who_it_says(evidence):
        yield Sign("lure to call", f"it names a charge and a number to call: {quoted(evidence.lures['call'][-80:])}")
    if mail.links and len(mail.text) < _FEW_CHARACTERS and any(link.form == "picture" for link in mail.links):
        yield Sign("only a picture", "it is a picture to click, with hardly any text that a filter could read")
    if mail.sender.list_address:
        return
    brand = find_brand(mail.title.lower())
    if brand and not is_brands_own(brand, evidence):
        yield Sign("brand in subject", f"its subject names {brand.name}, which did not send it")
    if _ADDRESS.search(mail.title):
        yield Sign("address in subject", "its subject has a mail address where a name would stand")
    for address in mail.written_to:
        if is_free_mail(address) and address not in (mail.sender.address, *(mail.sender.recipients or ())):
            yield Sign(
                "lure to write", f"it asks for mail to {quoted(address)}, a free address that is not its sender's"
            )


def _check_spelling(name: str, title: str) -> Iterator[Sign]:
    for what, text in (("subject", title), ("sender's name", name)):
        if _DISGUISE.search(text):
            yield Sign("disguised letters", f"its {what} is spelled with characters that get past filters")
    has_symbol = any(unicodedata.category(letter) in ("So", "Sm") and letter not in "®™©|+" for letter in name)
    if has_symbol or ("@" not in name and _NAME_NOISE.search(name)):
        yield Sign("decorated name", f"its sender's name {quoted(name, 60)} is decorated to catch the eye")


def _is_who_it_says(evidence: Evidence) -> bool:
    """Return whether a verified sender writes under its own name, as a shop does whose receipt has a number to call.

    A well-known service is no such sender, since anyone can have it send an invoice or an invitation.
    """
    sender = evidence.mail.sender
    is_itself = evidence.is_verified and is_in_address(sender.name, f"@{sender.domain}")
    return is_itself and not evidence.is_established and not is_free_mail(sender.address)
