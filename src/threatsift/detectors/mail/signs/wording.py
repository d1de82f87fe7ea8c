"""Signs in what a message says, and in how it spells it."""

import re
import unicodedata
from collections.abc import Iterator

from threatsift._util.phrases import join_words, quote
from threatsift.detectors.mail.display_names import is_in_domain
from threatsift.detectors.mail.evidence import MailEvidence
from threatsift.detectors.mail.providers import is_free_mail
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
    "payment": "reads like a request to send or redirect money",
    "secrets": "asks for personal details",
    "urgency": "presses for haste",
}
_INVISIBLE = "\u00ad\u034f\u200b-\u200f\u2060-\u2064\ufeff"
# Mathematical or circled letters, invisible characters inside words, or Cyrillic and phonetic letters in a Latin word.
_DISGUISE = re.compile(
    rf"[\U0001d400-\U0001d7cb\u24b6-\u24e9]{{3}}|(?:[a-z][{_INVISIBLE}]+){{2}}[a-z]|[a-z][\u0251\u0261\u027e\u0430-\u045f\u03bf][a-z]",
    re.I,
)
_NAME_NOISE = re.compile(r"[_#~*!<>]|\$\d|\.{4}|\d{8}|(?:\b\w ){5}")
_ADDRESS = re.compile(r"[\w.+-]{1,64}@(?:[\w-]{1,63}\.)+\w+")
_FEW_CHARACTERS = 250
# For each kind, how many phrases make a story, and that sign's strength. Honest notices on accounts have several too.
_STORIES = {"account": (3, 0.4), "wallet": (3, 0.4), "payment": (2, 0.5), "fortune": (3, 1.0), "blackmail": (3, 1.0)}


def find_wording_signs(evidence: MailEvidence) -> Iterator[Sign]:
    """Yield the signs in the subject, the display name and the text."""
    mail = evidence.mail
    yield from _check_spelling(mail.sender.name, mail.title)
    yield from _check_lures(evidence)
    yield from _check_call(evidence)
    if mail.links and len(mail.text) < _FEW_CHARACTERS and any(link.form == "picture" for link in mail.links):
        yield Sign("only a picture", "it is a picture to click, with hardly any text that a filter could read")
    if not evidence.is_from_list:
        yield from _check_borrowed_names(evidence)
        yield from _check_addresses(evidence)


def _check_lures(evidence: MailEvidence) -> Iterator[Sign]:
    for kind, deed in _LURES.items():
        if kind in evidence.lures:
            yield Sign(f"{kind} lure", f"it {deed}: {quote(evidence.lures[kind][0], 80)}")
    if evidence.is_reputable or evidence.is_from_list:
        return
    # A newsletter may have any one of these phrases, but it does not tell the whole story.
    for kind, (count, strength) in _STORIES.items():
        phrases = evidence.lures.get(kind, [])
        is_own_notice = kind == "account" and evidence.is_verified and not evidence.has_foreign_link
        if len(phrases) >= count and not is_own_notice:
            said = join_words([quote(phrase, 40) for phrase in phrases[1:count]])
            yield Sign("story of fraud", f"it has more stock phrases of that fraud, such as {said}", strength=strength)


def _check_call(evidence: MailEvidence) -> Iterator[Sign]:
    """Look for a charge and a number to call about it. A shop's own receipt has both.

    A well-known service is not excused, since anyone can have it send an invoice or an invitation.
    """
    lures = evidence.lures
    if "charge" not in lures or (evidence.is_consistent and not evidence.is_established):
        return
    for kind, strength in (("call", 1.0), ("help line", 0.0 if evidence.is_reputable else 0.5)):
        if kind in lures and strength:
            reason = f"it names a charge and a number to call: {quote(lures[kind][0][-80:])}"
            yield Sign("lure to call", reason, strength=strength)
            yield from _check_bill(evidence)


def _check_bill(evidence: MailEvidence) -> Iterator[Sign]:
    sender, billers = evidence.mail.sender, evidence.lures.get("biller", [])
    # A small trader bills from free mail too, but from an address with the same name.
    if is_free_mail(sender.address) and not is_in_domain(sender.name, sender.address):
        yield Sign("borrowed bill", "it sends a company's bill from a free mail address")
    elif billers and not evidence.is_reputable:
        yield Sign("borrowed bill", f"its bill names {billers[0]}, which did not send it")


def _check_borrowed_names(evidence: MailEvidence) -> Iterator[Sign]:
    mail = evidence.mail
    brand = find_brand(mail.title.lower())
    if brand and not evidence.is_from(brand.key):
        yield Sign("brand in subject", f"its subject names {brand.name}, which did not send it")
    # What a message quotes or forwards is not its own claim.
    if not (mail.enclosed or evidence.is_reputable or mail.title.lower().startswith("re:")):
        for notice in evidence.lures.get("copyright", ()):
            brand = find_brand(notice)
            if brand and not evidence.is_from(brand.key):
                yield Sign("brand in footer", f"it bears the copyright notice of {brand.name}, which did not send it")


def _check_addresses(evidence: MailEvidence) -> Iterator[Sign]:
    mail = evidence.mail
    names_domain = not evidence.is_from_colleague and any(
        each in mail.title.lower() for each in evidence.readers_domains
    )
    if names_domain or _ADDRESS.search(mail.title):
        yield Sign("address in subject", "its subject has an address or the reader's domain where a name would stand")
    asked = [address for phrase in evidence.lures.get("write", ()) for address in _ADDRESS.findall(phrase)]
    for address in (*mail.written_to, *asked):
        if is_free_mail(address) and address not in (mail.sender.address, *(mail.sender.recipients or ())):
            yield Sign("lure to write", f"it asks for mail to {quote(address)}, a free address that is not its own")


def _check_spelling(name: str, title: str) -> Iterator[Sign]:
    for what, text in (("subject", title), ("sender's name", name)):
        if _DISGUISE.search(text):
            yield Sign("disguised letters", f"its {what} is spelled with characters that get past filters")
    has_symbol = any(unicodedata.category(letter) in ("So", "Sm") and letter not in "®™©|+" for letter in name)
    if has_symbol or ("@" not in name and _NAME_NOISE.search(name)):
        yield Sign("decorated name", f"its sender's name {quote(name, 60)} is decorated to catch the eye")
