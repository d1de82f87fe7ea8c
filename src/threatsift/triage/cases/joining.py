"""Joining the findings on each host into cases, in bounded memory."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import timedelta
from itertools import islice

from threatsift.records.blocks import FindingBlock
from threatsift.records.cases import Case, Related, opens_case
from threatsift.records.findings import DUPLICATE, Finding, InputReport, Remarks, make_finding_id
from threatsift.triage.cases.campaigns import Campaigns, is_campaign_alert
from threatsift.triage.cases.chain import get_start
from threatsift.triage.cases.stories import build_case, rank_finding
from threatsift.triage.kinds import CONTROLLER, list_peer_values

# Past this many findings in all, the hosts with the lowest cases are let go until half are left.
MOST_FINDINGS = 40_000
MOST_OF_A_KIND, MOST_RELATED, _MOST_HOSTS_OF_A_BLOCK = 50, 20, 200
# After such a pause, an address starts a new case.
_PAUSE = timedelta(days=7)
PAUSE_US = _PAUSE // timedelta(microseconds=1)
_SHARED_KINDS = (CONTROLLER, "tunnel", "listed", "upload", "long connection", "icmp tunnel")


class Cases:
    """The findings of each host. Under `watch` a case is given whenever it changes, and otherwise by `rank`.

    An address's cases are numbered for their ids. With `numbers_backwards`, its latest has the id that a scan of
    that day alone gives.
    """

    def __init__(self, lists_support: bool = False, is_live: bool = False, numbers_backwards: bool = False) -> None:
        self._lists_support, self._is_live, self._numbers_backwards = lists_support, is_live, numbers_backwards
        self._hosts: dict[str, list[Finding]] = {}
        self._count = 0
        # By controller, the hosts that use it.
        self._users: dict[str, dict[str, None]] = defaultdict(dict)
        self._given: dict[str, list[Case]] = {}
        self._dropped: Counter[str] = Counter()
        self._campaigns = Campaigns(self._dropped)

    def add(self, record: Finding | FindingBlock) -> list[Case]:
        """Take in a finding or a block of them, and under `watch` return the cases that change."""
        changed: list[Case] = []
        for finding in [record] if isinstance(record, Finding) else self._pick_rows(record):
            hosts = self._add(finding)
            if self._is_live:
                changed += self._campaigns.list_changed() if is_campaign_alert(finding) else []
                changed += self._list_changed(hosts, finding)
        return changed

    def rank(self) -> list[Case]:
        """Return all cases, the new before the old, and the highest first."""
        of_hosts = (case for host in self._hosts for case in self._build_cases(host))
        return sorted([*of_hosts, *self._campaigns.build_all()], key=_rank)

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
        return block.pick_best_by_host(_MOST_HOSTS_OF_A_BLOCK)

    def restore(self, findings: Iterable[Finding]) -> None:
        """Take in what an earlier run reported, and treat its cases as given already."""
        for finding in findings:
            self._add(finding)
        self._given = {host: list(self._build_cases(host)) for host in self._hosts}

    def _add(self, finding: Finding) -> list[str]:
        """Keep a finding with its host and its victims, and return those whose findings have changed."""
        if is_campaign_alert(finding):
            self._campaigns.add(finding)
        if not (finding.host and (_is_evidence(finding) or finding.verdict == DUPLICATE)):
            return []
        return [host for host in dict.fromkeys((finding.host, *finding.victims)) if self._add_to(host, finding)]

    def _add_to(self, host: str, finding: Finding) -> bool:
        if self._count >= MOST_FINDINGS:
            self._keep_highest()
        before = self._hosts.get(host, [])
        kept = [each for each in before if not self._is_outdated(each, finding)]
        if _is_evidence(finding):
            kind = finding.kind, finding.is_row
            alike = [each for each in kept if (each.kind, each.is_row) == kind]
            if len(alike) >= (1 if finding.is_row else MOST_OF_A_KIND):
                if not finding.is_row:
                    self._dropped[f"findings were left out of cases that had {MOST_OF_A_KIND} of their kind"] += 1
                lowest = max(alike, key=lambda each: (*rank_finding(each), each.id))
                if (*rank_finding(finding), finding.id) >= (*rank_finding(lowest), lowest.id):
                    return False
                kept.remove(lowest)
            kept.append(finding)
        self._set(host, kept)
        return True

    def _is_outdated(self, old: Finding, new: Finding) -> bool:
        if self._is_live and old.state == "closed" and get_start(new) - (old.end or get_start(old)) > _PAUSE:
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

    def _list_changed(self, hosts: list[str], finding: Finding) -> Iterator[Case]:
        if not hosts:
            return
        # Those who share a controller list only its first users, so a later one changes nothing for them.
        others = [user for each in _list_controllers([finding]) for user in self._list_first_users(each)]
        origins = [each.host for each in self._hosts.get(hosts[0], ()) if each.host]
        for each in dict.fromkeys([*hosts, *others, *origins]):
            cases = list(self._build_cases(each))
            yield from (case for case in cases if case not in self._given.get(each, ()))
            if cases:
                self._given[each] = cases

    def _list_first_users(self, controller: str) -> Iterator[str]:
        return islice(self._users.get(controller, ()), MOST_RELATED + 1)

    def _build_cases(self, host: str) -> Iterator[Case]:
        episodes = _split_episodes(host, self._hosts.get(host, []))
        for number, findings in enumerate(reversed(episodes) if self._numbers_backwards else episodes):
            related = sorted(islice(dict.fromkeys(self._find_related(host, findings)), MOST_RELATED))
            yield build_case(make_finding_id("case", host, number), host, findings, related, self._lists_support)

    def _find_related(self, host: str, findings: list[Finding]) -> Iterator[Related]:
        for finding in findings:
            if finding.host and finding.host != host:
                yield Related(finding.host, finding.kind, "came from")
        for finding in findings:
            victims = finding.victims if finding.host == host else ()
            yield from (Related(each, finding.kind, "went to") for each in victims if self._has_case(each))
        for controller in _list_controllers(findings):
            yield from (Related(user, controller) for user in self._list_first_users(controller) if user != host)

    def _has_case(self, host: str) -> bool:
        return any(each.alert and opens_case(each, host) for each in self._hosts.get(host, ()))


def _is_evidence(finding: Finding) -> bool:
    return finding.alert or finding.kind == "sensor"


def _rank(case: Case) -> tuple[bool, float, int, str, str]:
    return case.is_new is False, -case.score, -len(case.kinds), case.subject, case.id


def _list_controllers(findings: Iterable[Finding]) -> dict[str, None]:
    """Return the peers that hosts can share, by name where there is one, since many sites share a CDN's addresses."""
    shared = (each for each in findings if each.alert and each.kind in _SHARED_KINDS)
    peers = (
        [*each.peer_names, *list_peer_values(each, "domain"), *list_peer_values(each, "address")] for each in shared
    )
    return dict.fromkeys(each[0] for each in peers if each)


def _split_episodes(host: str, findings: Iterable[Finding]) -> list[list[Finding]]:
    """Cut an address's findings at long pauses and where DHCP gave it to another machine. Each part has an alert."""
    episodes: list[list[Finding]] = []
    end = machine = None
    for finding in sorted(findings, key=lambda finding: (get_start(finding), finding.id, finding.source)):
        own = finding.details.get("host_mac") if finding.host == host else None
        until = finding.end or get_start(finding)
        if end is None or get_start(finding) - end > _PAUSE or (own and machine and own != machine):
            episodes.append([])
            end, machine = until, None
        episodes[-1].append(finding)
        end, machine = max(end, until), own or machine
    return [episode for episode in episodes if any(each.alert and opens_case(each, host) for each in episode)]
