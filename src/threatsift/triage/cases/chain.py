"""The chain of a case: what its host downloaded, and one step for each kind of evidence, in the order of time."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta

from threatsift._util.phrases import defang_host_in, format_count, join_words
from threatsift.records.cases import Download, Step
from threatsift.records.findings import Finding
from threatsift.triage.cases.techniques import DOWNLOAD, list_techniques
from threatsift.triage.kinds import BREAK_IN, CONTROLLER, REACHED, SENSOR, get_peer_name, get_phrase, list_peer_values

NO_TIME = datetime.min.replace(tzinfo=UTC)
MOST_DOWNLOADS = 20
# Hosts download programs every day, so only one that comes this shortly before an alert is told as its beginning.
_LEAD_UP = timedelta(hours=1)
_MOST_PORTS = 3


def get_start(finding: Finding) -> datetime:
    """Return when the finding began, or a time before all others if it has none."""
    return finding.start or NO_TIME


def list_downloads(findings: Iterable[Finding]) -> list[Download]:
    """Return the latest downloads that these findings name, each once and the oldest first."""
    records = (record for finding in findings for record in finding.details.get("downloads") or ())
    downloads = dict.fromkeys(map(Download.from_record, records))
    return sorted(downloads, key=lambda download: download.time)[-MOST_DOWNLOADS:]


def build_chain(by_kind: Mapping[str, Sequence[Finding]], downloads: Sequence[Download]) -> list[Step]:
    """Return the steps in the order in which they began. Each kind's strongest finding must come first."""
    steps = {kind: _build_step(kind, findings) for kind, findings in by_kind.items() if kind != SENSOR}
    for kind in (CONTROLLER, "tunnel"):
        is_told_twice = kind in steps and "listed" in steps
        if is_told_twice and all(_share_peer(by_kind[kind][0], each) for each in by_kind["listed"]):
            steps[kind] = steps[kind]._replace(phrase=f"{steps[kind].phrase} (listed)")
            del steps["listed"]
    starts = [step.start for step in steps.values() if step.start]
    leading = [each for each in downloads if any(start - _LEAD_UP <= each.time <= start for start in starts)]
    first = [Step(leading[0].time, "download", _tell_downloads(leading), (DOWNLOAD,))] if leading else []
    return sorted([*first, *steps.values()], key=lambda step: (step.start or NO_TIME, step not in first, step.kind))


def _build_step(kind: str, findings: Sequence[Finding]) -> Step:
    start = min(filter(None, (finding.start for finding in findings)), default=None)
    techniques = dict.fromkeys(id for finding in findings for id in list_techniques(finding))
    return Step(start, kind, _tell_entry(findings) if kind == REACHED else _tell_kind(findings), tuple(techniques))


def _share_peer(one: Finding, other: Finding) -> bool:
    kinds = ("domain", "address")
    return any(set(list_peer_values(one, kind)) & set(list_peer_values(other, kind)) for kind in kinds)


def _tell_downloads(downloads: Sequence[Download]) -> str:
    if len(downloads) > 1:
        return f"downloads {format_count(len(downloads), 'file')}"
    return "downloads " + {"program": "a program", "archive": "an archive"}.get(downloads[0].type, "a file")


def _tell_entry(findings: Sequence[Finding]) -> str:
    """Say who got into this host."""
    guessed = [finding for finding in findings if finding.kind == BREAK_IN]
    origins = _name_first([finding.host or finding.subject for finding in guessed or findings])
    return f"seems to have had a password guessed by {origins}" if guessed else f"is reached from {origins}"


def _tell_kind(findings: Sequence[Finding]) -> str:
    """Tell of the first finding, which is the strongest, and count the others of its kind."""
    strongest = findings[0]
    if strongest.kind == "scan":
        phrase = f"scans {_name_scanned(strongest, is_alone=len(findings) == 1)}"
        return phrase if len(findings) == 1 else f"{phrase} (and {format_count(len(findings) - 1, 'other scan')})"
    phrase = get_phrase(strongest).format(peer=_name_peers(findings), title=strongest.title)
    accomplices = strongest.details.get("actors", 1) - 1
    return f"{phrase} (with {format_count(accomplices, 'other host')})" if accomplices > 0 else phrase


def _name_peers(findings: Sequence[Finding]) -> str:
    strongest = findings[0]
    targets = strongest.details.get("targets")
    if strongest.kind == "lateral movement" and targets and targets > 1:
        return format_count(max(targets, len({victim for each in findings for victim in each.victims})), "host")
    if get_peer_name(strongest):
        return _name_first([peer for peer in map(get_peer_name, findings) if peer])
    return "a server" if targets in (0, 1) else "several hosts"


def _name_first(peers: Sequence[str]) -> str:
    first, *others = dict.fromkeys(peers)
    return f"{defang_host_in(first)} and {format_count(len(others), 'other')}" if others else defang_host_in(first)


def _name_scanned(scan: Finding, is_alone: bool) -> str:
    """Name a scan's ports, and also its targets if the ports say too little or the host has other scans."""
    targets = scan.peer
    if not targets and "targets" in scan.details:
        side = {True: "inside host", False: "outside host", None: "host"}[scan.details.get("inside")]
        targets = format_count(scan.details["targets"], side)
    if not 0 < len(scan.ports) <= _MOST_PORTS:
        return f"many ports of {targets or 'the network'}" if scan.ports else targets or "the network"
    ports = f"{'ports' if len(scan.ports) > 1 else 'port'} {join_words([*map(str, sorted(scan.ports))])}"
    return ports if is_alone or not targets else f"{ports} on {targets}"
