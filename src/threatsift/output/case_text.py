"""What the table and the report both say of a case."""

from collections import Counter, defaultdict

from threatsift._util.phrases import listed, peer_name
from threatsift.records.cases import Case
from threatsift.records.findings import Finding
from threatsift.triage.cases import MOST_RELATED
from threatsift.triage.kinds import CONTROLLER, KINDS


def sharing(case: Case) -> list[str]:
    hosts = defaultdict(list)
    for each in case.related:
        hosts[each.via].append(each.subject)
    more = ["others"] if len(case.related) == MOST_RELATED else []
    return [f"Shares {peer_name(via)} with {listed([*subjects, *more])}" for via, subjects in hosts.items()]


def advice(case: Case) -> str:
    return next(KINDS[kind].advice for kind in KINDS if kind in case.kinds)


def is_controller(finding: Finding) -> bool:
    return finding.kind == CONTROLLER


def lacks_ticks(findings: list[Finding]) -> bool:
    """Whether one has more check-ins than it kept the times of."""
    return any(is_controller(each) and next(iter(each.details.get("starts_s", ())), 0) > 0 for each in findings)


def credit(finding: Finding) -> str:
    """Who says so, and how surely."""
    if not finding.alert:
        return f"{finding.verdict} from {finding.details.get('sensor', finding.detector)}"
    return f"{finding.detector} {finding.score:.2f}" + (f", {finding.subject}" if finding.is_row else "")


def highest_steps(case: Case, most: int) -> list[Finding]:
    """Its timeline, cut so that each kind of evidence keeps its highest findings."""
    counts, places = Counter[str](), {}
    for at, finding in sorted(enumerate(case.timeline), key=lambda step: -step[1].score):
        counts[finding.kind] += 1
        places[at] = counts[finding.kind], not finding.alert
    return [case.timeline[at] for at in sorted(sorted(places, key=places.__getitem__)[:most])]
