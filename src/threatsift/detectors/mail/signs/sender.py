"""Signs that the sender's address is forged, passes for another, or was made up for one campaign."""

import re
from collections.abc import Iterator

from threatsift._util.phrases import defang_host, quote
from threatsift.detectors.mail.evidence import MailEvidence
from threatsift.detectors.mail.places import Place
from threatsift.detectors.mail.providers import CHEAP_SUFFIXES, is_free_mail
from threatsift.detectors.mail.signs.table import Sign

# Long runs without a vowel, letters and digits in turn, a serial number, or a host of single letters.
_GENERATED = re.compile(r"[bcdfghj-np-tv-xz]{7}|(?:\d+[a-z]+){3}|[a-z_]\d{5,}@|(?:\.[a-z]){4}\.")
_TAG = re.compile(r"\+[^@]*")
# Anyone can write the headers of a list or a forwarder, so they only weaken a failed check.
_WHEN_RELAYED = 0.5


def find_sender_signs(evidence: MailEvidence) -> Iterator[Sign]:
    """Yield what is suspect about the sender's address, and what speaks for it."""
    sender, home = evidence.mail.sender, evidence.home
    if sender.is_malformed:
        yield Sign("malformed sender", f"its From header is malformed: {quote(sender.written)}")
    # Programs on the user's own machines send from bare host names, and exports may leave the address out.
    if sender.written and sender.relays and not (home and (home.is_routable or home.is_own)):
        reason = f"no answer could reach its sender, {quote(sender.written)}"
        yield Sign("impossible address", reason, strength=1.0 if home else 0.5)
    if sender.recipients is not None and set(sender.recipients) <= {sender.address} and not evidence.is_relayed:
        yield Sign("recipients hidden", "it does not say to whom it was sent")
    yield from _check_replies(evidence)
    if home:
        yield from _check_authentication(evidence, home)
        yield from _check_address(evidence, home)
    domain = defang_host(sender.domain)
    if evidence.is_established and not evidence.false_claim:
        yield Sign("established sender", f"it is verified to come from {domain}, which is well known")
    elif evidence.is_consistent:
        yield Sign("consistent sender", f"it is verified to come from {domain}, which fits its name")


def _check_authentication(evidence: MailEvidence, home: Place) -> Iterator[Sign]:
    if evidence.is_verified:
        return
    signs = _list_failures(evidence, home)
    if not evidence.is_relayed:
        yield from signs
        return
    for sign in signs:
        # Anyone can add a list's header, so it excuses your own domain only if a check confirms the relay.
        if sign.name == "own domain forged" and not evidence.is_relay_confirmed:
            yield sign
        elif sign.name in ("own domain forged", "protected domain forged"):
            yield Sign("protected domain forged", sign.reason, strength=_WHEN_RELAYED)
        elif not evidence.is_relay_confirmed:
            yield sign._replace(strength=_WHEN_RELAYED)


def _list_failures(evidence: MailEvidence, home: Place) -> Iterator[Sign]:
    results, domain = evidence.mail.sender.authentication, defang_host(home.host)
    if results.dmarc == "fail" or (results.spf == "fail" and results.dkim != "pass"):
        check = "DMARC" if results.dmarc == "fail" else "SPF"
        if home.is_own:
            yield Sign("own domain forged", f"it claims to be from your own domain {domain}, but {check} failed")
        elif results.policy in ("quarantine", "reject"):
            yield Sign("protected domain forged", f"{check} failed, and {domain} asks that such mail be refused")
        elif (home.is_known or evidence.is_from_colleague) and not evidence.is_relayed:
            whose = "the well-known" if home.is_known else "the reader's own"
            yield Sign("protected domain forged", f"it claims to be from {whose} {domain}, but {check} failed")
        else:
            yield Sign("dmarc failed", f"{check} failed for {domain}")
    if results.dmarc or (results.spf and results.dkim):
        yield Sign("not verified", f"neither SPF nor DKIM confirms that it comes from {domain}")
    if results.dkim == "fail":
        yield Sign("signature failed", "its DKIM signature is not valid")


def _check_address(evidence: MailEvidence, home: Place) -> Iterator[Sign]:
    address, site = evidence.mail.sender.address, defang_host(home.site)
    if home.imitated:
        name = "own domain imitated" if home.imitates_own else "brand domain imitated"
        yield Sign(name, f"its sender's domain {site} passes for {defang_host(home.imitated)}")
    if home.is_own or evidence.is_from_list:
        return
    if home.is_shared or home.site.endswith("onmicrosoft.com"):
        yield Sign("throwaway domain", f"anyone can get a name like its sender's, {defang_host(home.host)}")
    elif home.suffix in CHEAP_SUFFIXES and not home.is_known:
        yield Sign("throwaway domain", f"its sender's domain {site} is of a kind that is bought in bulk")
    elif home.doubt and not home.imitated:
        yield Sign("suspect domain", f"its sender's domain {site} looks doubtful", strength=home.doubt)
    if not (home.is_long_lived or home.is_known or home.is_shared or evidence.is_consistent):
        yield Sign("obscure domain", f"its sender's domain {site} is not among those that have long been in use")
    if _GENERATED.search(_TAG.sub("", address)) and not evidence.is_established:
        yield Sign("generated address", f"its sender's address {quote(address)} looks generated")


def _check_replies(evidence: MailEvidence) -> Iterator[Sign]:
    sender = evidence.mail.sender
    for address in sender.reply_to:
        place = evidence.places.get_host(address.rpartition("@")[2])
        if address == sender.address or not place or place.is_own or evidence.belongs_to_sender(place):
            continue
        if place.imitates_own:
            yield Sign("own domain imitated", f"replies go to {quote(address)}, which passes for your own domain")
        # A list sends replies to itself, or to the author whose address it has replaced.
        if sender.list_address not in (address, sender.address):
            name = "reply to free mail" if is_free_mail(address) else "reply elsewhere"
            yield Sign(name, f"replies go to {quote(address)}, not to its sender")
