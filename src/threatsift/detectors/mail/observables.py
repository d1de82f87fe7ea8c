"""A message's senders, relays, links and hashes, in the roles by which allow-lists, blocklists and cases use them."""

from collections.abc import Iterator, Sequence

from threatsift.detectors.mail.evidence import MailEvidence
from threatsift.detectors.mail.providers import is_free_mail
from threatsift.detectors.mail.weighing import Assessment, Part, Scale, find_alerting_parts, rank_parts
from threatsift.names.urls.wrappers import find_carried
from threatsift.records.mail import Attachment
from threatsift.records.observables import Observable, Role, of_address, of_host, of_url

_MOST_OTHERS = 50


def list_observables(deciding: Assessment, assessments: Sequence[Assessment], scale: Scale) -> tuple[Observable, ...]:
    """Return the observables of a finding. Nothing of a reporter's is among them, unless it alerts by itself."""
    alerting = [each for each in assessments if each.alerts]
    if deciding.evidence.mail.is_quoted:
        alerting = [deciding] if deciding.alerts else []
    grounds = [find_alerting_parts(each.signs, scale) for each in alerting]
    # An allow-list that covers every `part` keeps the finding back, which it must not if the sender alone alerts.
    role: Role = "lure" if None in grounds else "part"
    suspect = [
        part
        for each, parts in zip(alerting, grounds, strict=True)
        for part in parts or rank_parts(each.signs, scale)[:1]
    ]
    mail = deciding.evidence.mail
    others = [*[each for each in mail.attachments if each not in suspect][:_MOST_OTHERS]]
    other_links = [link for link in mail.links if link not in suspect][:_MOST_OTHERS]
    found = [*_observe_parts(suspect, role), *observe_senders(deciding.original)]
    home = deciding.evidence.home
    if deciding.alerts and home and _is_domain_to_blame(deciding):
        found += of_host(home.host, "lure")
    named = {(each.kind, each.value) for each in found}
    found += [each for each in _observe_parts([*others, *other_links], "content") if each[:2] not in named]
    return tuple(dict.fromkeys(found))


def _is_domain_to_blame(deciding: Assessment) -> bool:
    """Return whether the sender's domain was made for the fraud. An honest one may be forged, or broken into."""
    names = {sign.name for sign in deciding.signs}
    is_made_up = "throwaway domain" in names and deciding.evidence.is_verified
    return is_made_up or (
        bool(deciding.evidence.home and deciding.evidence.home.imitated) and "dmarc failed" not in names
    )


def _observe_parts(parts: Sequence[Part], role: Role) -> Iterator[Observable]:
    for part in parts:
        if isinstance(part, Attachment):
            yield Observable("hash", part.sha256, role)
        else:
            # Allowing a redirector must not hide where it leads.
            for url in filter(None, (part.url, find_carried(part.url))):
                yield from of_url(url, role)


def observe_senders(evidence: MailEvidence) -> Iterator[Observable]:
    """Yield the addresses in From and Reply-To, the sender's domain and the relays."""
    sender, home = evidence.mail.sender, evidence.home
    if home:
        results = sender.authentication
        may_be_borrowed = (
            home.is_own or evidence.is_from_colleague or (home.is_known and not is_free_mail(sender.address))
        )
        is_forged = may_be_borrowed or "fail" in (results.dmarc, results.spf)
        role: Role = "signer" if evidence.is_verified else "claimed" if is_forged else "author"
        yield Observable("email", sender.address, role)
        yield from of_host(sender.domain, role)
    for address in sender.reply_to:
        place = evidence.places.get_host(address.rpartition("@")[2])
        if place and address != sender.address:
            is_borrowed = place.is_own or (place.is_known and not is_free_mail(address))
            yield Observable("email", address, "claimed" if is_borrowed else "author")
    yield from (of_address(relay.address, "relay") for relay in sender.relays)
