"""Joining the findings on each host into cases, in bounded memory."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import timedelta
from itertools import islice

from threatsift.records.blocks import FindingBlock
from threatsift.records.cases import Case, Related
from threatsift.records.findings import DUPLICATE, Finding, InputReport, Remarks, finding_id
from threatsift.triage.kinds import CONTROLLER, peer_values
from threatsift.triage.stories import began, case_of

# Past this many findings in all, the hosts with the lowest cases are let go until half are left.
MOST_FINDINGS = 40_000
MOST_OF_A_KIND, MOST_RELATED, _MOST_HOSTS_OF_A_BLOCK = 50, 20, 200
# After such a pause, an address starts a new case.
_PAUSE = timedelta(days=7)
PAUSE_US = _PAUSE // timedelta(microseconds=1)
_SHARED_KINDS = (CONTROLLER, "tunnel", "listed")


class Cases:
    """The findings of each host. Under `watch` a case is given whenever it changes, and otherwise by `rank`."""

    def __init__(self, lists_support: bool = False, is_live: bool = False) -> None:
        self._lists_support, self._is_live = lists_support, is_live
        self._hosts: dict[str, list[Finding]] = {}
        self._count = 0
        # By controller, the hosts that use it.
        self._users: dict[str, dict[str, None]] = defaultdict(dict)
        self._given: dict[str, list[Case]] = {}
        self._dropped: Counter[str] = Counter()

    def add(self, record: Finding | FindingBlock) -> Iterator[Case]:
        """Take in a finding or a block of them, and under `watch` yield the cases that change."""
        for finding in [record] if isinstance(record, Finding) else self._pick_rows(record):
            host = self._add(finding)
            if host and self._is_live:
                yield from self._list_changed(host, finding)

    def rank(self) -> list[Case]:
        """Return all cases, the highest first."""
        return sorted((case for host in self._hosts for case in self._build_cases(host)), key=_rank)

    def add_counts(self, report: InputReport) -> InputReport:
        """Return the report with what the limits have kept out of cases. A scan counts each thing in one report."""
        if not self._dropped:
            return report
        report = report.with_remarks(Remarks(dropped=dict(self._dropped)))
        if not self._is_live:
            self._dropped.clear()
        return report

    def _pick_rows(self, block: FindingBlock) -> Iterator[Finding]:
        if block.hosts is not None:
            import numpy as np

            surplus = len(np.unique(block.hosts[block.alerts])) - _MOST_HOSTS_OF_A_BLOCK
            if surplus > 0:
                self._dropped["hosts' single flows were left out of cases because one batch had too many"] += surplus
        return block.best_by_host(_MOST_HOSTS_OF_A_BLOCK)

    def restore(self, findings: Iterable[Finding]) -> None:
        """Take in what an earlier run reported, and treat its cases as given already."""
        for finding in findings:
            self._add(finding)
        self._given = {host: list(self._build_cases(host)) for host in self._hosts}

    def _add(self, finding: Finding) -> str | None:
        """Keep a finding, and return its host if that host's findings have changed."""
        is_evidence = finding.alert or finding.kind == "sensor"
        if not (is_evidence or finding.verdict == DUPLICATE) or not (host := finding.host):
            return None
        if self._count >= MOST_FINDINGS:
            self._keep_highest()
        before = self._hosts.get(host, [])
        kept = [each for each in before if not self._is_outdated(each, finding)]
        if is_evidence:
            kind = finding.kind, finding.is_row
            alike = [each for each in kept if (each.kind, each.is_row) == kind]
            if len(alike) >= (1 if finding.is_row else MOST_OF_A_KIND):
                if not finding.is_row:
                    self._dropped[f"findings were left out of cases that had {MOST_OF_A_KIND} of their kind"] += 1
                lowest = min(alike, key=lambda each: (each.score, each.id))
                if (finding.score, finding.id) <= (lowest.score, lowest.id):
                    return None
                kept.remove(lowest)
            kept.append(finding)
        self._set(host, kept)
        return host

    def _is_outdated(self, old: Finding, new: Finding) -> bool:
        if self._is_live and old.state == "closed" and began(new) - (old.end or began(old)) > _PAUSE:
            return True
        return (old.id, old.source) == (new.id, new.source)

    def _set(self, host: str, findings: list[Finding]) -> None:
        before = self._hosts.pop(host, [])
        self._count += len(findings) - len(before)
        was, now = _list_controllers(before), _list_controllers(findings)
        for controller in was.keys() - now.keys():
            del self._users[controller][host]
            if not self._users[controller]:
                del self._users[controller]
        for controller in now:
            self._users[controller][host] = None
        if findings:
            self._hosts[host] = findings
        else:
            self._given.pop(host, None)

    def _keep_highest(self) -> None:
        scores = {host: max((case.score for case in self._build_cases(host)), default=0) for host in self._hosts}
        for host in sorted(scores, key=scores.__getitem__):
            if self._count > MOST_FINDINGS // 2:
                self._set(host, [])
                self._dropped["hosts with low scores lost their cases because there were too many findings"] += 1

    def _list_changed(self, host: str, finding: Finding) -> Iterator[Case]:
        # Those who share a controller list only its first users, so a later one changes nothing for them.
        others = [user for each in _list_controllers([finding]) for user in self._list_first_users(each)]
        for each in dict.fromkeys([host, *others]):
            cases = list(self._build_cases(each))
            yield from (case for case in cases if case not in self._given.get(each, ()))
            if cases:
                self._given[each] = cases

    def _list_first_users(self, controller: str) -> Iterator[str]:
        return islice(self._users.get(controller, ()), MOST_RELATED + 1)

    def _build_cases(self, host: str) -> Iterator[Case]:
        for number, findings in enumerate(_split_episodes(self._hosts.get(host, []))):
            shared = ((user, each) for each in _list_controllers(findings) for user in self._list_first_users(each))
            related = sorted(islice((Related(*each) for each in shared if each[0] != host), MOST_RELATED))
            yield case_of(finding_id("case", host, number), host, findings, related, self._lists_support)


def _rank(case: Case) -> tuple[float, int, str, str]:
    return -case.score, -len(case.kinds), case.subject, case.id


def _list_controllers(findings: Iterable[Finding]) -> dict[str, None]:
    """Return the peers that hosts can share, by name where there is one, since many sites share a CDN's addresses."""
    shared = (each for each in findings if each.alert and each.kind in _SHARED_KINDS)
    peers = ([*each.peer_names, *peer_values(each, "domain"), *peer_values(each, "address")] for each in shared)
    return dict.fromkeys(each[0] for each in peers if each)


def _split_episodes(findings: Iterable[Finding]) -> list[list[Finding]]:
    """Cut an address's findings at long pauses and where DHCP gave it to another machine. Each part has an alert."""
    episodes: list[list[Finding]] = []
    end = machine = None
    for finding in sorted(findings, key=lambda finding: (began(finding), finding.id, finding.source)):
        own, until = finding.details.get("host_mac"), finding.end or began(finding)
        if end is None or began(finding) - end > _PAUSE or (own and machine and own != machine):
            episodes.append([])
            end, machine = until, None
        episodes[-1].append(finding)
        end, machine = max(end, until), own or machine
    return [episode for episode in episodes if any(finding.alert for finding in episode)]
