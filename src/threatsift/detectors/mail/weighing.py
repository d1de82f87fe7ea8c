"""Adding a message's signs up, and choosing which of the messages in a report is judged."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from threatsift.detectors.mail.evidence import MailEvidence
from threatsift.detectors.mail.signs.table import CERTAIN, KINDS, POINTS_TO_ALERT, Sign
from threatsift.models.folder import Model
from threatsift.records.mail import Attachment, Link

Part = Link | Attachment
# With this many points on its own sender, a message that quotes another is no colleague's report of that one.
_DOUBTFUL_REPORTER = 1.5


def measure_strengths(signs: Iterable[Sign]) -> dict[str, float]:
    """Return the strength of each sign. One that is found many times counts once, at its strongest."""
    strengths: dict[str, float] = defaultdict(float)
    for sign in signs:
        strengths[sign.name] = max(strengths[sign.name], sign.strength)
    return strengths


class Scale:
    """The weights and the threshold of a model."""

    def __init__(self, weights: Mapping[str, float], threshold: float) -> None:
        certain = {name: CERTAIN[0] for name, kind in KINDS.items() if kind.points == CERTAIN}
        self._weights, self._threshold = {**weights, **certain}, threshold

    @classmethod
    def of(cls, model: Model) -> "Scale":
        """Read the weights of a model folder."""
        weights = model.parameters.get("weights")
        if not isinstance(weights, dict) or not all(isinstance(each, int | float) for each in weights.values()):
            raise model.explain_damage("its parameters lack the weights of the signs")
        return cls(weights, model.threshold)

    def weigh(self, sign: Sign) -> float:
        """Return the points of one sign."""
        return self._weights.get(sign.name, 0.0) * sign.strength

    def count_points(self, signs: Iterable[Sign]) -> float:
        """Add up the points of these signs, each kind once."""
        return sum(self._weights.get(name, 0.0) * strength for name, strength in measure_strengths(signs).items())

    def score(self, signs: Sequence[Sign]) -> float:
        """Return a score from 0 to 1. With a certain sign it is never below the threshold."""
        score = 0.5 + math.tanh((self.count_points(signs) - POINTS_TO_ALERT) / 2) / 2
        return max(score, self._threshold) if any(KINDS[sign.name].points == CERTAIN for sign in signs) else score

    def is_alert(self, signs: Sequence[Sign]) -> bool:
        """Say whether these signs make an alert."""
        return self.score(signs) >= self._threshold


@dataclass(frozen=True)
class Assessment:
    """One message with its signs, the weightiest first."""

    evidence: MailEvidence
    signs: list[Sign]
    score: float
    alerts: bool
    # The evidence on the message whose sender the finding names.
    original: MailEvidence

    @classmethod
    def of(cls, evidence: MailEvidence, signs: list[Sign], scale: Scale) -> "Assessment":
        """Weigh a message's signs."""
        return cls(
            evidence, sorted(signs, key=scale.weigh, reverse=True), scale.score(signs), scale.is_alert(signs), evidence
        )


def choose_deciding(assessments: Sequence[Assessment], scale: Scale) -> Assessment:
    """Return the assessment that decides, given that of a message and then those of all that it encloses.

    The worst enclosed message decides, so a report is about its original. Anyone can wrap a lure around a harmless
    message, though, so the outer one decides if only it alerts.
    """
    outer, *enclosed = assessments
    worst = max(enclosed, key=lambda each: each.score, default=outer)
    if worst.alerts or not outer.alerts:
        return worst
    own_signs = [sign for sign in outer.signs if KINDS[sign.name].about == "sender"]
    if worst.evidence.mail.is_quoted and scale.count_points(own_signs) < _DOUBTFUL_REPORTER:
        return replace(outer, original=worst.evidence)
    return outer


def rank_parts(signs: Sequence[Sign], scale: Scale) -> list[Part]:
    """Return the links and files that show a sign, the most suspect first."""
    by_part: dict[Part, list[Sign]] = defaultdict(list)
    for sign in signs:
        if part := sign.link or sign.attachment:
            by_part[part].append(sign)
    return sorted(by_part, key=lambda part: -scale.count_points(by_part[part]))


def find_alerting_parts(signs: Sequence[Sign], scale: Scale) -> list[Part] | None:
    """Return the fewest of the most suspect links and files without which the message would not alert.

    Return None if it would alert without any of them, for its sender and its wording.
    """
    ranked = rank_parts(signs, scale)

    def is_cleared_without(count: int) -> bool:
        taken = set(ranked[:count])
        return not scale.is_alert([sign for sign in signs if (sign.link or sign.attachment) not in taken])

    count = bisect_left(range(len(ranked) + 1), True, key=is_cleared_without)
    return ranked[:count] if count <= len(ranked) else None
