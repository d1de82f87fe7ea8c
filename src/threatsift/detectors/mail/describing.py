"""The words and details of a message's finding."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from threatsift._util.phrases import defang_host, format_count, join_words, quote
from threatsift.detectors.mail.evidence import MailEvidence
from threatsift.detectors.mail.providers import is_free_mail
from threatsift.detectors.mail.signs.files import RUNNABLE_NOUNS
from threatsift.detectors.mail.signs.table import KINDS, Sign
from threatsift.detectors.mail.traits import list_traits
from threatsift.detectors.mail.weighing import Assessment, Part, Scale, rank_parts
from threatsift.records.findings import NO_CONTENT, NOT_JUDGED
from threatsift.records.mail import Attachment, Link, Mail, Unread

_MOST_SIGNS, _MOST_NAMED, _MOST_LISTED = 8, 3, 50
# A sign with fewer points is not worth a sentence.
_LEAST_POINTS = 0.25
# The signs whose sentences would only repeat that of a stronger one.
_IMPLIED = {
    "link imitates": ("link alerts", "suspect link", "link elsewhere"),
    "link alerts": ("suspect link", "suspect own link", "link elsewhere"),
    **dict.fromkeys(("own domain imitated", "brand domain imitated", "suspect domain"), ("obscure domain",)),
    **dict.fromkeys(("own domain forged", "protected domain forged", "dmarc failed"), ("not verified",)),
}


def find_unjudged(evidence: MailEvidence) -> list[Unread]:
    """Return what was read and still could hide a lure: ambiguous headers, blank pages and hidden targets.

    A verified organisation's mailing service rewrites all its links, so there a click tracker is no gap. Anyone can
    verify a new domain, though, so it must be long-lived or fit the sender's name, and for a short link be well known.
    """
    unjudged = [*evidence.mail.ambiguous]
    unjudged += [
        Unread(file.part, finding.reasons[0].removeprefix("it "))
        for file, finding in evidence.pages
        if finding.verdict in (NO_CONTENT, NOT_JUDGED) and not file.is_picture
    ]
    is_organisation = evidence.is_verified and not is_free_mail(evidence.mail.sender.address)
    may_track = evidence.is_reputable or (is_organisation and evidence.home is not None and evidence.home.is_long_lived)
    for link in evidence.mail.links:
        place = evidence.places.get_link(link.url)
        is_excused = evidence.is_established if place.is_shortener else may_track
        if place.hides_target and (place.is_gateway or not is_excused):
            unjudged.append(Unread(link.part, f"has a link whose target {defang_host(place.host)} hides"))
    return list(dict.fromkeys(unjudged))


def write_title(deciding: Assessment) -> str:
    """Return the subject, and for an alert what its weightiest sign says of the message."""
    subject = deciding.original.mail.title
    title = quote(subject, 60) if subject else "Message without a subject"
    if not deciding.alerts or not deciding.signs:
        return title
    sign = deciding.signs[0]
    host = defang_host(deciding.evidence.places.get_link(sign.link.url).host) if sign.link else ""
    kind = RUNNABLE_NOUNS[sign.attachment.runs_as] if sign.attachment and sign.attachment.runs_as else ""
    return f"{title} {KINDS[sign.name].charge.format(host=host, kind=kind)}".rstrip()


def write_reasons(deciding: Assessment, outer: Mail, unread: Sequence[Unread], scale: Scale) -> tuple[str, ...]:
    """Return a sentence for each sign that counts, and then what else the reader should know."""
    strongest = {sign.name: sign for sign in reversed(deciding.signs) if sign.name != "unread part"}
    signs = sorted(strongest.values(), key=lambda sign: -abs(scale.weigh(sign)))
    signs = [sign for sign in signs if abs(scale.weigh(sign)) >= _LEAST_POINTS]
    implied = {name for stronger, names in _IMPLIED.items() if stronger in strongest for name in names}
    signs = [sign for sign in signs if sign.name not in implied]
    reasons = [reason for sign in signs[:_MOST_SIGNS] for reason in _explain_sign(sign, deciding.evidence)]
    if not reasons and not unread:
        has_parts = any(mail.links or mail.attachments for mail in outer.walk())
        reasons.append("nothing in it is suspect" if has_parts else "it has no link and no attachment")
    reasons += _name_other_parts(deciding.signs, signs)
    if deciding.original.mail is not outer:
        reasons.append("it was forwarded inside another message, and its own sender is named")
    reasons += [f"not judged: {quote(part, 60)} {reason}" for part, reason in unread[:_MOST_NAMED]]
    if len(unread) > _MOST_NAMED:
        reasons.append(f"not judged: {format_count(len(unread) - _MOST_NAMED, 'more part')}")
    return tuple(dict.fromkeys(reasons))


def _explain_sign(sign: Sign, evidence: MailEvidence) -> Iterator[str]:
    """Yield the sign's sentence, and those of `url` or `page` if the sign is their alert."""
    yield sign.reason
    if sign.link and sign.name in ("link imitates", "link alerts"):
        yield from evidence.places.explain_link(sign.link.url)[:_MOST_NAMED]
        if sign.link.wrappers:
            yield f"it was wrapped by {join_words(list(dict.fromkeys(sign.link.wrappers)))}"
    elif sign.name == "page alerts":
        yield from next(finding.reasons for file, finding in evidence.pages if file == sign.attachment)[:_MOST_NAMED]


def _name_other_parts(signs: Sequence[Sign], explained: Sequence[Sign]) -> list[str]:
    def name(sign: Sign) -> str:
        return (
            f"the link {quote(sign.link.url)}" if sign.link else f"the attachment {quote(_get_place(sign.attachment))}"
        )

    alerting = ("link imitates", "link alerts", "file runs", "page alerts")
    named = {name(sign) for sign in explained if sign.name in alerting}
    others = dict.fromkeys(name(sign) for sign in signs if sign.name in alerting)
    return [f"{other} alerts too" for other in others if other not in named][:_MOST_NAMED]


def _get_place(part: Part | None) -> str:
    return part.part if part else ""


def write_details(deciding: Assessment, outer: Mail, unread: Sequence[Unread], scale: Scale) -> dict[str, Any]:
    """Return the details, which docs/phishing/mail.md lists."""
    mail, sender = deciding.original.mail, deciding.original.mail.sender
    part = next(iter([*rank_parts(deciding.signs, scale), *deciding.evidence.mail.links]), None)
    return {
        "part": _get_place(part) or None,
        **_describe_part(part, deciding.evidence),
        "from": sender.written or None,
        "mail_subject": mail.title or None,
        "message_id": sender.message_id or None,
        "reply_to": list(sender.reply_to),
        "authentication": {**asdict(sender.authentication), "signers": list(sender.authentication.signers)},
        "reported_by": None if mail is outer else outer.sender.written or None,
        "signs": {sign.name: round(scale.weigh(sign), 2) for sign in reversed(deciding.signs)},
        "traits": list_traits(deciding, scale) if deciding.alerts else [],
        "links": len({link.url for each in outer.walk() for link in each.links}),
        "pages": len({file.sha256 for each in outer.walk() for file in each.attachments if file.page}),
        "not_judged": [{"part": part, "reason": reason} for part, reason in unread[:_MOST_LISTED]],
    }


def _describe_part(part: Part | None, evidence: MailEvidence) -> dict[str, Any]:
    if isinstance(part, Link):
        return {"url": part.url, "link_text": part.text or None, "wrappers": list(part.wrappers)}
    if isinstance(part, Attachment):
        of_page = next((finding.details for file, finding in evidence.pages if file == part), {})
        return {**of_page, "sha256": part.sha256}
    return {}
