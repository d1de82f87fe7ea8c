"""One host's findings as a case: its score, and its story in one line."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from math import prod

from threatsift._util.phrases import counted, listed, peer_name
from threatsift.records.cases import Case, Related
from threatsift.records.findings import Finding
from threatsift.triage.kinds import (
    BREAK_IN,
    CONTROLLER,
    KINDS,
    SENSOR,
    peer_of,
    peer_values,
    phrase_of,
)

# Detectors' scores are not comparable, so they move an alert's strength only this far. Two kinds then outrank one.
_WEAKEST, _STRONGEST = 0.65, 0.85
# Only a guess that seems to have succeeded scores more.
_HIGHEST = 0.99
# What begins sooner after something else is not told as its sequel.
_SEQUEL = timedelta(minutes=5)
_MOST_PORTS = 3


def began(finding: Finding) -> datetime:
    return finding.start or datetime.min.replace(tzinfo=UTC)


def case_of(id: str, host: str, findings: Sequence[Finding], related: Sequence[Related], lists_support: bool) -> Case:
    """`findings` are in the order in which they began."""
    by_kind = defaultdict(list)
    for finding in sorted(findings, key=lambda finding: -finding.score):
        by_kind[finding.kind].append(finding)
    strengths = {kind: _strength(kind, own[0].score) for kind, own in by_kind.items()}
    alerts = [finding for finding in findings if finding.alert]
    return Case(
        id=id,
        subject=host,
        host_name=next(filter(None, (finding.details.get("host_name") for finding in findings)), None),
        score=1.0 if BREAK_IN in by_kind else round(min(_HIGHEST, 1 - prod(1 - x for x in strengths.values())), 4),
        title=_story(by_kind),
        state="open" if any(finding.state == "open" for finding in alerts) else "closed",
        start=min(filter(None, (finding.start for finding in findings)), default=None),
        end=max(filter(None, (finding.end or finding.start for finding in findings)), default=None),
        findings=tuple(dict.fromkeys(finding.id for finding in (findings if lists_support else alerts))),
        kinds=tuple(sorted(strengths, key=lambda kind: (kind != BREAK_IN, -strengths[kind], kind))),
        related=tuple(related),
        timeline=tuple(findings),
    )


def _strength(kind: str, score: float) -> float:
    return KINDS[kind].weight * (_WEAKEST + (_STRONGEST - _WEAKEST) * score)


def _story(by_kind: dict[str, list[Finding]]) -> str:
    """A phrase for each kind, from its highest finding."""
    starts = {kind: min(map(began, own)) for kind, own in by_kind.items() if kind != SENSOR}
    phrases = {kind: _phrase(by_kind[kind]) for kind in starts}
    for kind in (CONTROLLER, "tunnel"):
        if kind in starts and "listed" in starts and all(_meet(by_kind[kind][0], each) for each in by_kind["listed"]):
            phrases[kind] += " (listed)"
            del starts["listed"]
    story, previous = "", None
    for kind in sorted(starts, key=lambda kind: (starts[kind], kind)):
        if previous:
            story += ", then " if starts[kind] - previous >= _SEQUEL else ", and "
        story, previous = story + phrases[kind], starts[kind]
    if sensors := sorted({str(finding.details.get("sensor", "a sensor")) for finding in by_kind.get(SENSOR, ())}):
        story += f"; also reported by {listed(sensors)}"
    return story[:1].upper() + story[1:]


def _meet(one: Finding, other: Finding) -> bool:
    """Whether they are about the same peer."""
    return any(set(peer_values(one, kind)) & set(peer_values(other, kind)) for kind in ("domain", "address"))


def _phrase(findings: Sequence[Finding]) -> str:
    peers = [peer_name(peer) for peer in dict.fromkeys(map(peer_of, findings)) if peer]
    peer = peers[0] if peers else "several hosts" if findings[0].details.get("targets", 2) > 1 else "a server"
    if len(peers) > 1:
        peer += f" and {counted(len(peers) - 1, 'other')}"
    ports = [str(port) for port in sorted({port for finding in findings for port in finding.ports})]
    if 0 < len(ports) <= _MOST_PORTS:
        scanned = f"{'ports' if len(ports) > 1 else 'port'} {listed(ports)}"
    else:
        scanned = f"the ports of {peer}" if peers else "many ports" if ports else "the network"
    phrase = phrase_of(findings[0]).format(peer=peer, ports=scanned, title=findings[0].title)
    accomplices = findings[0].details.get("actors", 1) - 1
    return phrase + (f" (with {counted(accomplices, 'other host')})" if accomplices > 0 else "")
