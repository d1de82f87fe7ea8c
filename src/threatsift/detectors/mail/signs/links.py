"""Signs in where a message's links lead, and in how it shows them."""

import re
from collections.abc import Iterator

from threatsift._util.phrases import host_name, quoted
from threatsift.detectors.mail.evidence import Evidence, find_named_host
from threatsift.detectors.mail.places import Place
from threatsift.detectors.mail.providers import CHEAP_SUFFIXES
from threatsift.detectors.mail.signs.table import Sign
from threatsift.names.brands import have_one_owner
from threatsift.names.link_wrappers import find_carried
from threatsift.records.mail import Link

# A link begins to count this far below `url`'s threshold, in log-odds, and counts in full at the threshold.
_DOUBT = 3.0
# A path or a fragment that opens with a long code of small letters, capitals and digits, and with no word before it.
_CODE = re.compile(
    r"(?:^(?:\w{1,3}/)?|#)(?=[\w-]*[a-z])(?=[\w-]*[A-Z])(?=[\w-]*\d)(?![\w-]*[a-z]-[a-z]{3,}-)[\w-]{14,}"
)


def find_link_signs(evidence: Evidence) -> Iterator[Sign]:
    """Yield the signs of each link."""
    for link in evidence.mail.links:
        place = evidence.places.get_link(link.url)
        if not (place.is_own or place.is_internal or place.is_known):
            yield from _check_score(link, place, evidence)
            yield from _check_hosting(link, place, evidence)
            yield from _check_text(link, place, evidence)
        elif place.alerts:
            yield from _check_score(link, place, evidence)


def _check_score(link: Link, place: Place, evidence: Evidence) -> Iterator[Sign]:
    where = f"the {'QR code' if link.form == 'qr code' else 'link'} {quoted(link.url)} in {quoted(link.part)}"
    strength = min(1.0, 1 + place.margin / _DOUBT)
    if place.imitated and place.alerts:
        yield Sign("link imitates", f"{where} passes for {host_name(place.imitated)}", link)
    # Bulk mail is full of long links to the sender's own site, which look odd to a model that sees one URL alone.
    is_senders = evidence.belongs_to_sender(place)
    if place.alerts and not is_senders:
        yield Sign("link alerts", f"{where} looks malicious", link)
    if strength > 0 and (place.alerts or not place.hides_target):
        yield Sign(
            "suspect own link" if is_senders else "suspect link", f"{where} looks doubtful", link, strength=strength
        )


def _check_hosting(link: Link, place: Place, evidence: Evidence) -> Iterator[Sign]:
    host = host_name(place.host)
    if place.is_stored_media or place.is_document:
        return
    if place.is_stored_page or place.is_on_ipfs:
        yield Sign("page in storage", f"it links to a page in the file storage at {host}, which anyone can use", link)
    elif place.is_shortener:
        yield Sign("shortened link", f"it hides a link behind the shortener {host}", link)
    elif place.is_address:
        yield Sign("link to address", f"it links to the bare address {host}", link)
    elif place.is_anyones:
        yield Sign("link to free hosting", f"it links to {host}, where anyone can publish", link)
    elif place.suffix in CHEAP_SUFFIXES:
        yield Sign("link to cheap domain", f"it links to {host}, a kind of domain that is bought in bulk", link)
    code = place.rest.partition("#")[1:] if place.hides_target else place.rest
    if _CODE.search("".join(code)):
        yield Sign("coded link", f"its link to {host} is nothing but a code that tells who clicked", link)
    if evidence.belongs_to_sender(place):
        return
    if link.form == "qr code":
        yield Sign("qr code", f"a QR code in {quoted(link.part)} leads to {host}, which is not the sender's", link)
    if not place.hides_target or place.is_shortener:
        yield Sign("link elsewhere", f"it links to {host}, which is neither well known nor the sender's", link)


def _check_text(link: Link, place: Place, evidence: Evidence) -> Iterator[Sign]:
    named = evidence.places.get_host(find_named_host(link) or "")
    if not named or not named.is_routable or have_one_owner(named.site, place.site):
        return
    shown = f"a link's text names {host_name(named.host.removeprefix('www.'))}, but it leads to {host_name(place.host)}"
    if named.host not in link.text.lower():
        yield Sign("link text disguised", f"a link's text {quoted(link.text)} is spelled with look-alike letters", link)
    # Mailing services rewrite every link, whatever its text.
    is_counted = (place.hides_target and not place.is_shortener) or evidence.belongs_to_sender(place)
    if not is_counted:
        is_borrowed = (named.is_known or named.is_own) and named.site not in (find_carried(link.url) or "")
        yield Sign("link text names another site", shown, link, strength=1.0 if is_borrowed else 0.5)
