"""Signs that the sender is forged, passes for somebody else, or was made up for one campaign."""

import re
from collections.abc import Iterator

from threatsift._util.phrases import host_name, quoted
from threatsift.detectors.mail.evidence import Evidence, find_domain_in_name
from threatsift.detectors.mail.places import Place
from threatsift.detectors.mail.providers import CHEAP_SUFFIXES, is_free_mail
from threatsift.detectors.mail.signs.table import Sign
from threatsift.names.brands import Brand, find_brand, sites_of
from threatsift.names.likeness import to_latin

_WORD = re.compile(r"[^\W\d_]+")
# A service that writes for a person says so, as in "Dana Reyes via Docs".
_ON_BEHALF = re.compile(r"\b(via|on behalf of|über|par)\b", re.I)
# Long runs without a vowel, letters and digits in turn, a serial number, or a host of single letters.
_GENERATED = re.compile(r"[bcdfghj-np-tv-xz]{7}|(?:\d+[a-z]+){3}|[a-z_]\d{5,}@|(?:\.[a-z]){4}\.")
# Any sender could be called one of these, so they do not tie a name to an address.
_COMMON_WORDS = frozenset(
    ("the", "and", "com", "www", "team", "mail", "info", "news", "support", "service", "services", "account", "noreply")
)


def find_sender_signs(evidence: Evidence) -> Iterator[Sign]:
    """Yield what is suspect about who sent the message, and whether the sender is established."""
    sender, home = evidence.mail.sender, evidence.home
    if sender.is_malformed:
        yield Sign("malformed sender", f"its From header is malformed: {quoted(sender.written)}")
    # Programs on the user's own machines send from bare host names.
    if sender.written and sender.relays and not (home and (home.is_routable or home.is_own)):
        yield Sign("impossible address", f"no answer could reach its sender, {quoted(sender.written)}")
    if sender.recipients is not None and set(sender.recipients) <= {sender.address} and not evidence.is_relayed:
        yield Sign("recipients hidden", "it does not say to whom it was sent")
    yield from _check_names(evidence)
    yield from _check_replies(evidence)
    if home:
        yield from _check_authentication(evidence, home)
        yield from _check_address(evidence, home)
    if evidence.is_established:
        yield Sign("established sender", f"it is verified to come from {host_name(sender.domain)}, which is well known")


def _check_authentication(evidence: Evidence, home: Place) -> Iterator[Sign]:
    results, domain = evidence.mail.sender.authentication, host_name(home.host)
    if evidence.is_verified or evidence.is_relayed:
        return
    has_failed = results.dmarc == "fail" or (results.spf == "fail" and results.dkim != "pass")
    check = "DMARC" if results.dmarc == "fail" else "SPF"
    if has_failed and home.is_own:
        yield Sign("own domain forged", f"it claims to be from your own domain {domain}, but {check} failed")
    elif has_failed and results.policy in ("quarantine", "reject"):
        yield Sign("protected domain forged", f"{check} failed, and {domain} asks that such mail be refused")
    elif has_failed and home.is_known:
        yield Sign("protected domain forged", f"it claims to be from the well-known {domain}, but {check} failed")
    elif has_failed:
        yield Sign("dmarc failed", f"{check} failed for {domain}")
    if results.dmarc or (results.spf and results.dkim):
        yield Sign("not verified", f"neither SPF nor DKIM confirms that it comes from {domain}")
    if results.dkim == "fail":
        yield Sign("signature failed", "its DKIM signature is not valid")


def _check_address(evidence: Evidence, home: Place) -> Iterator[Sign]:
    address, site = evidence.mail.sender.address, host_name(home.site)
    if home.imitated:
        name = "own domain imitated" if home.imitates_own else "brand domain imitated"
        yield Sign(name, f"its sender's domain {site} passes for {host_name(home.imitated)}")
    if home.is_own or evidence.mail.sender.list_address:
        return
    if home.is_shared or home.site.endswith("onmicrosoft.com"):
        yield Sign("throwaway domain", f"anyone can get a name like its sender's, {host_name(home.host)}")
    elif home.suffix in CHEAP_SUFFIXES and not home.is_known:
        yield Sign("throwaway domain", f"its sender's domain {site} is of a kind that is bought in bulk")
    if _GENERATED.search(address) and not evidence.is_established:
        yield Sign("generated address", f"its sender's address {quoted(address)} looks generated")


def _check_names(evidence: Evidence) -> Iterator[Sign]:
    """Compare the display name, which is all that many mail programs show, with the address."""
    sender, home = evidence.mail.sender, evidence.home
    if not sender.name or not sender.address or (home and home.is_own):
        return
    name, shown = to_latin(sender.name), f"{quoted(sender.name, 60)}, but its address is {quoted(sender.address)}"
    # Lists and well-known services put their users' names before their own address.
    if sender.address == sender.list_address or (evidence.is_established and _ON_BEHALF.search(sender.name)):
        return
    if not evidence.is_established and _is_own_person(name, evidence):
        yield Sign("own person imitated", f"it is signed as your own {shown}")
    claimed = evidence.places.get_host(find_domain_in_name(sender.name) or "")
    if claimed and not (home and claimed.site == home.site) and not evidence.belongs_to_sender(claimed):
        yield Sign("address in name", f"it shows the address {shown}")
    if not evidence.is_established and any(domain in name for domain in evidence.settings.own_domain):
        yield Sign("own domain in name", f"it uses your own domain in the name {shown}")
    brand = None if claimed else find_brand(name) or find_brand(sender.name.lower())
    if brand and not is_brands_own(brand, evidence):
        yield Sign("brand in name", f"it uses the brand {brand.name} in the name {shown}")
    elif not (brand or sender.list_address or evidence.is_established or is_in_address(sender.name, sender.address)):
        yield Sign("name unlike address", f"it calls itself {shown}")


def is_brands_own(brand: Brand, evidence: Evidence) -> bool:
    """Return whether the sender's domain is this brand's. An address at the brand's free mail service is not."""
    home = evidence.home
    if not home or home.is_shared or is_free_mail(evidence.mail.sender.address):
        return False
    return home.site in sites_of(brand.key) or (home.is_known and brand.key in home.site.replace("-", ""))


def _is_own_person(name: str, evidence: Evidence) -> bool:
    """Return whether the name has all the words of one of `--own-person`, and the address is not theirs."""
    sender, words = evidence.mail.sender, set(_WORD.findall(name))
    # Without `--own-domain`, the recipient's domain is taken for the user's.
    own_domains = evidence.settings.own_domain or [each.rpartition("@")[2] for each in sender.recipients or ()]
    if sender.domain in own_domains and not is_free_mail(sender.address):
        return False
    people = [person.partition("<") for person in evidence.settings.own_person]
    addresses = [address.strip("> ").lower() for person, _, address in people if _has_words(words, person)]
    return bool(addresses) and sender.address not in addresses


def _has_words(words: set[str], person: str) -> bool:
    """Return whether the first and the last word of a person's name are among these, in any order."""
    wanted = _WORD.findall(to_latin(person))
    return bool(wanted) and {wanted[0], wanted[-1]} <= words


def is_in_address(name: str, address: str) -> bool:
    """Return whether the name and the address have a word in common, or the address has the name's initials."""
    words = [word for word in _WORD.findall(to_latin(name)) if word.isascii()]
    user, _, domain = address.partition("@")
    # The part before the @ is free to choose, so it speaks only for what may be a person's name.
    letters = re.sub(r"[^a-z]", "", domain.rpartition(".")[0] + (user if len(words) <= 3 else ""))
    initials = "".join(word[0] for word in words)
    has_word = any(word[:5] in letters for word in words if len(word) > 2 and word not in _COMMON_WORDS)
    is_generic = all(len(word) <= 2 or word in _COMMON_WORDS for word in words)
    return has_word or is_generic or (len(initials) > 1 and any(part.startswith(initials) for part in (user, domain)))


def _check_replies(evidence: Evidence) -> Iterator[Sign]:
    sender = evidence.mail.sender
    if sender.list_address:
        return
    for address in sender.reply_to:
        place = evidence.places.get_host(address.rpartition("@")[2])
        if address == sender.address or not place or place.is_own or evidence.belongs_to_sender(place):
            continue
        if place.imitates_own:
            yield Sign("own domain imitated", f"replies go to {quoted(address)}, which passes for your own domain")
        name = "reply to free mail" if is_free_mail(address) else "reply elsewhere"
        yield Sign(name, f"replies go to {quoted(address)}, not to its sender")
