"""Joining the alerts on messages into one case for each campaign, by the traits that their detectors give them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from threatsift._util.phrases import format_count, join_words
from threatsift.records.cases import Case
from threatsift.records.findings import Finding, make_finding_id
from threatsift.triage.cases.stories import weigh_alert

# Past this many findings in all, the campaigns that have been quiet the longest are let go.
MOST_FINDINGS = 40_000
# Under `watch`, a case is given again once it has grown by this factor, or a large campaign would flood the output.
_GROWTH = 1.1
_SHARED = {
    "link": "a link",
    "file": "a file",
    "sender": "a sender",
    "wording": "their wording",
    "listed": "an indicator",
}


@dataclass(eq=False)
class _Campaign:
    """Findings that are connected by traits. `number` says how many campaigns began before it."""

    number: int
    id: str
    findings: dict[str, Finding] = field(default_factory=dict)
    traits: set[str] = field(default_factory=set)
    # The kinds of trait by which its messages were joined.
    shared: set[str] = field(default_factory=set)
    # How many findings it had when its case was last given.
    given: int = 0


def is_campaign_alert(finding: Finding) -> bool:
    """Return whether this is an alert on a message."""
    return finding.alert and "traits" in finding.details


class Campaigns:
    """Two messages are of one campaign if a chain of shared traits leads from one to the other."""

    def __init__(self, dropped: Counter[str]) -> None:
        self._dropped = dropped
        self._by_trait: dict[str, _Campaign] = {}
        # In the order in which they last grew.
        self._campaigns: dict[_Campaign, None] = {}
        self._begun = self._count = 0

    def add(self, finding: Finding) -> None:
        """Put an alert into its campaign. If it connects several, the oldest takes in the others."""
        traits = [f"message {finding.source} {finding.subject}", *finding.details["traits"]]
        met = sorted({self._by_trait[each] for each in traits if each in self._by_trait}, key=lambda each: each.number)
        campaign = met[0] if met else _Campaign(self._begun, make_finding_id("campaign", finding.id))
        self._begun += not met
        campaign.shared.update(each.partition(" ")[0] for each in traits if each in self._by_trait)
        for other in met[1:]:
            del self._campaigns[other]
            campaign.findings |= other.findings
            campaign.shared |= other.shared
            traits += other.traits
        self._count += finding.id not in campaign.findings
        campaign.findings[finding.id] = finding
        campaign.traits.update(traits)
        self._by_trait.update(dict.fromkeys(traits, campaign))
        self._campaigns.pop(campaign, None)
        self._campaigns[campaign] = None
        while self._count > MOST_FINDINGS and len(self._campaigns) > 1:
            self._forget(next(iter(self._campaigns)))

    def list_changed(self) -> list[Case]:
        """Return the case of the campaign that grew last, if it has grown enough since it was last given."""
        campaign = next(reversed(self._campaigns))
        if len(campaign.findings) < campaign.given * _GROWTH:
            return []
        campaign.given = len(campaign.findings)
        return [_build_case(campaign)]

    def build_all(self) -> Iterator[Case]:
        """Yield the case of each campaign."""
        return map(_build_case, self._campaigns)

    def _forget(self, campaign: _Campaign) -> None:
        del self._campaigns[campaign]
        for trait in campaign.traits:
            del self._by_trait[trait]
        self._count -= len(campaign.findings)
        self._dropped["campaigns lost their cases because there were too many findings"] += 1


def _build_case(campaign: _Campaign) -> Case:
    findings = sorted(
        campaign.findings.values(), key=lambda each: (each.start.timestamp() if each.start else 0, each.id)
    )
    worst = max(findings, key=lambda each: (each.kind == "message", each.score))
    messages, dates = (
        {(each.source, each.subject) for each in findings},
        [each.start for each in findings if each.start],
    )
    senders = Counter(seen.value for each in findings for seen in each.observables if seen.kind == "email")
    title = worst.title
    if len(messages) > 1:
        shared = join_words([words for kind, words in _SHARED.items() if kind in campaign.shared])
        title = f"{format_count(len(messages), 'message')} that share {shared}: {title}"
    return Case(
        id=campaign.id,
        subject=senders.most_common(1)[0][0] if senders else worst.subject,
        host_name=None,
        score=round(weigh_alert(worst.kind, worst.score), 4),
        title=title,
        state="closed",
        start=min(dates, default=None),
        end=max(dates, default=None),
        findings=tuple(each.id for each in findings),
        kinds=tuple(dict.fromkeys([worst.kind, *(each.kind for each in findings)])),
        related=(),
        timeline=tuple(findings),
    ).with_memory(findings)
