"""Signs in the display name, which is all of the sender that many mail programs show."""

import re
from collections.abc import Iterator

from threatsift._util.phrases import quote
from threatsift.detectors.mail.display_names import has_person, is_in_address, is_role
from threatsift.detectors.mail.evidence import MailEvidence, find_domain_in_name
from threatsift.detectors.mail.signs.table import Sign
from threatsift.names.likeness import convert_to_latin

# A service that writes for a person says so, as in "Dana Reyes via Docs".
_ON_BEHALF = re.compile(r"\b(via|on behalf of|über|par)\b", re.I)
# Servers send their reports on lost mail under a role's name.
_SERVERS = ("mailer-daemon@", "postmaster@")


def find_name_signs(evidence: MailEvidence) -> Iterator[Sign]:
    """Compare the display name with the address."""
    sender, home = evidence.mail.sender, evidence.home
    if not sender.name or not sender.address or (home and home.is_own):
        return
    # Lists and well-known services put their users' names before their own address.
    is_list = sender.address == sender.list_address and evidence.is_from_list
    if is_list or (evidence.is_established and _ON_BEHALF.search(sender.name)):
        return
    shown = f"{quote(sender.name, 60)}, but its address is {quote(sender.address)}"
    if not evidence.is_established:
        yield from _check_own_names(evidence, shown)
    domain, claim = find_domain_in_name(sender.name), evidence.false_claim
    if domain and not (claim and claim.sign == "brand as name"):
        claimed = evidence.places.get_host(domain)
        if claimed and not (home and claimed.site == home.site) and not evidence.belongs_to_sender(claimed):
            yield Sign("address in name", f"it shows the address {shown}")
    elif claim:
        yield Sign(claim.sign, f"it uses the brand {claim.brand} in the name {shown}")
    elif not (evidence.is_from_list or evidence.is_established or evidence.is_from_colleague):
        if is_role(sender.name) and not sender.address.startswith(_SERVERS):
            yield Sign("role in name", f"it poses as one of the reader's own departments, {shown}")
        elif not is_in_address(sender.name, sender.address):
            yield Sign("name unlike address", f"it calls itself {shown}")


def _check_own_names(evidence: MailEvidence, shown: str) -> Iterator[Sign]:
    sender = evidence.mail.sender
    if evidence.is_from_colleague:
        return
    people = [person.partition("<") for person in evidence.settings.own_person]
    addresses = [address.strip("> ").lower() for person, _, address in people if has_person(sender.name, person)]
    if addresses and sender.address not in addresses:
        yield Sign("own person imitated", f"it is signed as your own {shown}")
    name = convert_to_latin(sender.name)
    if not evidence.is_from_list and any(domain in name for domain in evidence.readers_domains):
        yield Sign("own domain in name", f"it uses the reader's own domain in the name {shown}")
