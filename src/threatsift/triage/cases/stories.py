"""One host's findings as a case: its score, and its story in one line."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from itertools import pairwise
from math import prod

from threatsift._util.phrases import join_words
from threatsift.records.cases import Case, Related, Step
from threatsift.records.findings import Finding
from threatsift.triage.cases.chain import NO_TIME, build_chain, list_downloads
from threatsift.triage.kinds import BREAK_IN, KINDS, REACHED, SENSOR

# Detectors' scores are not comparable, so they move an alert's strength only this far. Two kinds then outrank one.
_WEAKEST, _STRONGEST = 0.65, 0.85
# Only a guess that seems to have succeeded scores more.
_HIGHEST = 0.99
# What begins sooner after something else is not told as its sequel.
_SEQUEL = timedelta(minutes=5)


def rank_finding(finding: Finding) -> tuple[bool, float]:
    """Return the key that sorts a case's findings with the new before the old, and then the strongest first."""
    return finding.is_new is False, -finding.score


def build_case(
    id: str, host: str, findings: Sequence[Finding], related: Sequence[Related], lists_support: bool
) -> Case:
    """Build a case from what the host did and what was done to it, in the order in which these began."""
    by_kind = defaultdict(list)
    for finding in sorted(findings, key=rank_finding):
        by_kind[finding.kind if finding.host == host else REACHED].append(finding)
    strengths = {kind: weigh_alert(kind, max(each.score for each in own)) for kind, own in by_kind.items()}
    if any(finding.kind == BREAK_IN for finding in findings):
        strengths[BREAK_IN] = 1.0
    alerts = [finding for finding in findings if finding.alert]
    own = [finding for finding in findings if finding.host == host]
    downloads = list_downloads(own)
    chain = build_chain(by_kind, downloads)
    return Case(
        id=id,
        subject=host,
        host_name=_find_detail(own, "host_name"),
        host_mac=_find_detail(own, "host_mac"),
        host_user=_find_detail(own, "host_user"),
        score=1.0 if BREAK_IN in strengths else round(min(_HIGHEST, 1 - prod(1 - x for x in strengths.values())), 4),
        title=_tell_story(chain, by_kind.get(SENSOR, ())),
        state="open" if any(finding.state == "open" for finding in alerts) else "closed",
        start=min(filter(None, (finding.start for finding in findings)), default=None),
        end=max(filter(None, (finding.end or finding.start for finding in findings)), default=None),
        findings=tuple(dict.fromkeys(finding.id for finding in (findings if lists_support else alerts))),
        kinds=tuple(sorted(strengths, key=lambda kind: (-strengths[kind], kind))),
        related=tuple(related),
        timeline=tuple(findings),
        chain=tuple(chain),
        downloads=tuple(downloads),
    ).with_memory(alerts)


def _find_detail(findings: Sequence[Finding], name: str) -> str | None:
    return next(filter(None, (finding.details.get(name) for finding in findings)), None)


def weigh_alert(kind: str, score: float) -> float:
    """Return how much an alert of this kind and score counts in a case, on the scale that ranks all cases."""
    return KINDS[kind].weight * (_WEAKEST + (_STRONGEST - _WEAKEST) * score)


def _tell_story(chain: Sequence[Step], support: Sequence[Finding]) -> str:
    """Join the steps into a sentence, and name the other sensors that reported the host."""
    story = chain[0].phrase
    for before, step in pairwise(chain):
        is_sequel = before.kind == "download" or (step.start or NO_TIME) - (before.start or NO_TIME) >= _SEQUEL
        story += f", {'then' if is_sequel else 'and'} {step.phrase}"
    sensors = sorted({str(finding.details.get("sensor", "a sensor")) for finding in support})
    if sensors:
        story += f"; also reported by {join_words(sensors)}"
    return story[:1].upper() + story[1:]
