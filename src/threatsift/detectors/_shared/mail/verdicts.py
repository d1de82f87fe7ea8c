"""A message's finding, from the judged parts of it."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from threatsift._util.phrases import counted, quoted
from threatsift.detectors.interface import Detector
from threatsift.models.folder import Model, load_model
from threatsift.records.batches import Mail
from threatsift.records.findings import NO_CONTENT, Finding, finding_id
from threatsift.records.observables import Observable
from threatsift.records.settings import Settings

_UNDECIDED = 0.5
_MOST_NAMED, _MOST_LISTED = 3, 50


class Judged(NamedTuple):
    """An attached page or a link."""

    model: Model
    score: float
    part: str
    name: str
    # What the title says of the message if this alerts.
    charge: str
    observables: tuple[Observable, ...]
    reasons: Callable[[], Iterable[str]]
    details: Mapping[str, Any]

    @property
    def margin(self) -> float:
        """Pages and links have thresholds of their own."""
        return logit(self.score) - logit(self.model.threshold)


def chosen_model(detector: str, settings: Settings) -> Model | None:
    """The model with which `page` or `url` runs, if it does. Only one of the two reports on a message."""
    given = [model for model in map(load_model, settings.models) if model.detector == detector]
    is_wanted = detector in settings.detectors or not (settings.detectors or settings.models)
    return given[0] if given else load_model(detector) if is_wanted else None


def logit(score: float) -> float:
    score = min(max(score, 1e-12), 1 - 1e-12)
    return math.log(score / (1 - score))


def verdict_on(
    detector: Detector[Any], mail: Mail, judged: list[Judged], notes: list[str], unjudged: list[tuple[str, str]]
) -> Iterator[Finding]:
    """The worst part decides. A message whose only links or attachments could not be judged is not called benign."""
    is_unknown = not judged and bool(unjudged or mail.links)
    if is_unknown:
        detector.unjudged["no content: none of its links or attachments can be judged"] += 1
    ranked = sorted(judged, key=lambda each: -each.margin)
    alerting = list({each.name: each for each in ranked if each.margin >= 0}.values())
    if not alerting and not detector.include_all:
        return
    worst, title = next(iter(ranked), None), quoted(mail.title, 60) if mail.title else "Message without a subject"
    if worst:
        reasons = [f"{'it is decided by' if alerting else 'its most suspect part is'} {worst.name}", *worst.reasons()]
    else:
        reasons = [] if is_unknown else ["it has no link and no attached page"]
    others = [each for each in alerting if worst and each.name != worst.name]
    reasons += [*(f"{each.name} alerts too" for each in others[:_MOST_NAMED]), *notes]
    reasons += [f"not judged: {quoted(part, 60)} {why}" for part, why in unjudged[:_MOST_NAMED]]
    if len(unjudged) > _MOST_NAMED:
        reasons.append(f"not judged: {counted(len(unjudged) - _MOST_NAMED, 'more part')}")
    model = worst.model if worst else detector.model
    yield Finding(
        id=finding_id("mail", detector.context.source, mail.subject),
        detector=model.detector,
        model=model.name,
        source=detector.context.source,
        subject=mail.subject,
        alert=bool(alerting),
        verdict="malicious" if alerting else NO_CONTENT if is_unknown else "benign",
        score=round(worst.score, 4) if worst else _UNDECIDED * is_unknown,
        title=f"{title} {worst.charge}" if alerting and worst else title,
        start=mail.date,
        reasons=tuple(dict.fromkeys(reasons)),
        details={
            "part": worst.part if worst else None,
            **(worst.details if worst else {}),
            "from": mail.sender or None,
            "mail_subject": mail.title or None,
            "message_id": mail.message_id or None,
            "links": len({link.url for link in mail.links}),
            "pages": len(mail.pages),
            "not_judged": [{"part": part, "reason": why} for part, why in unjudged[:_MOST_LISTED]],
        },
        observables=tuple(dict.fromkeys(seen for each in alerting or ranked[:1] for seen in each.observables)),
    )
