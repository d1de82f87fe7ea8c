"""What a fixed rule says of a page, and how that is joined with the model's logit into a score."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

# The score of a page without content, which speaks neither way.
UNDECIDED = 0.5


@dataclass(frozen=True)
class PageEvidence:
    """What one fixed rule says of a page.

    `push` is added to the logit. An infinite one decides by itself, and its `name` ends the finding's title.
    """

    push: float
    reason: str
    name: str = ""


@dataclass(frozen=True)
class Weighed:
    """A page's score, and why it has no content, if it has none."""

    score: float
    no_content: str | None
    # Whether it would alert without the evidence that decides by itself.
    is_resembling: bool
    decisive: list[PageEvidence]

    @property
    def alerts(self) -> bool:
        return self.is_resembling or bool(self.decisive)


def weigh(logit: float, no_content: str | None, evidence: Sequence[PageEvidence], threshold: float) -> Weighed:
    """Join the model's logit with the rules. Scanning and measuring both come through here."""
    logit = max(-60, float(logit) + sum(each.push for each in evidence if each.push < math.inf))
    score = UNDECIDED if no_content else 1 / (1 + math.exp(-logit))
    is_resembling = not no_content and score >= threshold
    decisive = [each for each in evidence if each.push == math.inf]
    if decisive:
        return Weighed(max(score, (1 + threshold) / 2), None, is_resembling, decisive)
    return Weighed(score, no_content, is_resembling, [])
