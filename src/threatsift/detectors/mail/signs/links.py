"""Signs in where a message's links lead, and in how it shows them."""

import re
from collections.abc import Iterator

from threatsift._util.phrases import defang_host, quote
from threatsift.detectors.mail.evidence import MailEvidence, find_named_host
from threatsift.detectors.mail.places import Place
from threatsift.detectors.mail.providers import CHEAP_SUFFIXES
from threatsift.detectors.mail.signs.table import Sign
from threatsift.names.brands import have_one_owner
from threatsift.names.urls.wrappers import find_carried
from threatsift.records.mail import Link

# A path or a fragment that opens with a long code of small letters, capitals and digits, and with no word before it.
_CODE = re.compile(
    r"(?:^(?:\w{1,3}/)?|#)(?=[\w-]*[a-z])(?=[\w-]*[A-Z])(?=[\w-]*\d)(?![\w-]*[a-z]-[a-z]{3,}-)[\w-]{14,}"
)
_UNSUBSCRIBING = re.compile(r"unsub|opt.?out|preference|profile|manage|subscri|listinfo|options", re.I)
# The lures that need the reader to follow a link.
_LURES_TO_CLICK = ("account", "document", "parcel", "wallet")


def find_link_signs(evidence: MailEvidence) -> Iterator[Sign]:
    """Yield the signs of each link."""
    for link in evidence.mail.links:
        place = evidence.places.get_link(link.url)
        if not (place.is_own or place.is_internal or place.is_known):
            yield from _check_score(link, place, evidence)
            yield from _check_text(link, place, evidence)
            if not (place.is_stored_media or place.is_document):
                yield from _check_hosting(link, place)
            if not (place.is_stored_media or evidence.belongs_to_sender(place)):
                yield from _check_foreign(link, place, evidence)
        elif place.alerts:
            yield from _check_score(link, place, evidence)


def _check_score(link: Link, place: Place, evidence: MailEvidence) -> Iterator[Sign]:
    where = f"the {'QR code' if link.form == 'qr code' else 'link'} {quote(link.url)} in {quote(link.part)}"
    if place.imitated and place.alerts:
        yield Sign("link imitates", f"{where} passes for {defang_host(place.imitated)}", link)
    is_senders = evidence.belongs_to_sender(place) or evidence.is_customers_site(place)
    # Bulk mail is full of long links to the sender's own site, which look odd to a model that sees one URL alone.
    if place.alerts and not (is_senders and evidence.is_reputable):
        strength = 0.5 if is_senders and evidence.has_ordinary_domain else 1.0
        yield Sign("link alerts", f"{where} looks malicious", link, strength=strength)
    if place.doubt and (place.alerts or not place.hides_target):
        name = "suspect own link" if is_senders else "suspect link"
        yield Sign(name, f"{where} looks doubtful", link, strength=place.doubt)


def _check_hosting(link: Link, place: Place) -> Iterator[Sign]:
    host = defang_host(place.host)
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
    code = "".join(place.rest.partition("#")[1:]) if place.hides_target else place.rest
    if _CODE.search(code):
        yield Sign("coded link", f"its link to {host} is nothing but a code that tells who clicked", link)


def _check_foreign(link: Link, place: Place, evidence: MailEvidence) -> Iterator[Sign]:
    """Yield the signs of a link that leads neither to a well-known site nor to the sender's."""
    host = defang_host(place.host)
    if place.is_gateway:
        return
    if link.form == "qr code":
        yield Sign("qr code", f"a QR code in {quote(link.part)} leads to {host}, which is not the sender's", link)
    if (place.is_shortener or not place.hides_target) and not place.is_document:
        yield Sign("link elsewhere", f"it links to {host}, which is neither well known nor the sender's", link)
    is_vouched_for = evidence.is_reputable or evidence.is_from_list
    if not is_vouched_for and not evidence.lures.keys().isdisjoint(_LURES_TO_CLICK):
        yield Sign("lure leads elsewhere", f"what it asks of the reader is to be done at {host}", link)
    query, _, fragment = link.url.replace("%40", "@").partition("#")
    if not (is_vouched_for or _UNSUBSCRIBING.search(link.url + link.text)):
        reason = f"its link to {host} carries the reader's address, as for a sign-in form that is filled in already"
        # No server sees a fragment, so only a script on the page can use it.
        for text, strength in ((fragment, 1.0), (query, 0.5)):
            if any(spelling in text for spelling in evidence.readers_spellings):
                yield Sign("address in link", reason, link, strength=strength)


def _check_text(link: Link, place: Place, evidence: MailEvidence) -> Iterator[Sign]:
    named = evidence.places.get_host(find_named_host(link) or "")
    if not named or not named.is_routable or have_one_owner(named.site, place.site):
        return
    if named.host not in "".join(filter(str.isprintable, link.text.lower())):
        yield Sign("link text disguised", f"a link's text {quote(link.text)} is spelled with look-alike letters", link)
    # Mailing services rewrite every link, whatever its text.
    is_counted = (place.hides_target and not place.is_shortener) or evidence.belongs_to_sender(place)
    if not is_counted:
        is_borrowed = (named.is_known or named.is_own) and named.site not in (find_carried(link.url) or "")
        shown = defang_host(named.host.removeprefix("www."))
        reason = f"a link's text names {shown}, but it leads to {defang_host(place.host)}"
        yield Sign("link text names another site", reason, link, strength=1.0 if is_borrowed else 0.5)
