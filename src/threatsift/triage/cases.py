"""Joining the findings on each host into cases, in bounded memory."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import timedelta
from itertools import islice

from threatsift.records.blocks import FindingBlock, Record
from threatsift.records.cases import Case, Related
from threatsift.records.findings import DUPLICATE, Finding, finding_id
from threatsift.triage.kinds import CONTROLLER, peer_values
from threatsift.triage.stories import began, case_of

# Past this many findings in all, the hosts with the lowest cases are let go until half are left.
MOST_FINDINGS = 40_000
MOST_OF_A_KIND, MOST_RELATED, _MOST_HOSTS_OF_A_BLOCK = 50, 20, 200
# After such a pause, an address starts a new case.
_PAUSE = timedelta(days=7)
_SHARED_KINDS = (CONTROLLER, "tunnel", "listed")


class Cases:
    """A live one gives a case whenever it changes. Otherwise all come at the end, the highest first."""

    def __init__(self, lists_support: bool = False, is_live: bool = False) -> None:
        self._lists_support, self._is_live = lists_support, is_live
        self._hosts: dict[str, list[Finding]] = {}
        self._count = 0
        # By controller, the hosts that use it.
        self._users: dict[str, dict[str, None]] = defaultdict(dict)
        self._given: dict[str, list[Case]] = {}

    def applied(self, records: Iterable[Record]) -> Iterator[Record | Case]:
        for record in records:
            yield record
            if isinstance(record, Finding | FindingBlock):
                for finding in [record] if isinstance(record, Finding) else record.best_by_host(_MOST_HOSTS_OF_A_BLOCK):
                    if (host := self._add(finding)) and self._is_live:
                        yield from self._changed(host, finding)
        if not self._is_live:
            yield from sorted((case for host in self._hosts for case in self._cases(host)), key=_rank)

    def findings(self) -> list[Finding]:
        return [finding for findings in self._hosts.values() for finding in findings]

    def restore(self, findings: Iterable[Finding]) -> None:
        """Their cases count as given."""
        for finding in findings:
            self._add(finding)
        self._given = {host: list(self._cases(host)) for host in self._hosts}

    def _add(self, finding: Finding) -> str | None:
        """Returns its host, if that host's findings have changed."""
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
        was, now = _controllers(before), _controllers(findings)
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
        scores = {host: max((case.score for case in self._cases(host)), default=0) for host in self._hosts}
        for host in sorted(scores, key=scores.__getitem__):
            if self._count > MOST_FINDINGS // 2:
                self._set(host, [])

    def _changed(self, host: str, finding: Finding) -> Iterator[Case]:
        # Those who share a controller list only its first users, so a later one changes nothing for them.
        others = [user for each in _controllers([finding]) for user in self._first_users(each)]
        for each in dict.fromkeys([host, *others]):
            cases = list(self._cases(each))
            yield from (case for case in cases if case not in self._given.get(each, ()))
            if cases:
                self._given[each] = cases

    def _first_users(self, controller: str) -> Iterator[str]:
        return islice(self._users.get(controller, ()), MOST_RELATED + 1)

    def _cases(self, host: str) -> Iterator[Case]:
        for number, findings in enumerate(_episodes(self._hosts.get(host, []))):
            shared = ((user, each) for each in _controllers(findings) for user in self._first_users(each))
            related = sorted(islice((Related(*each) for each in shared if each[0] != host), MOST_RELATED))
            yield case_of(finding_id("case", host, number), host, findings, related, self._lists_support)


def _rank(case: Case) -> tuple[float, int, str, str]:
    return -case.score, -len(case.kinds), case.subject, case.id


def _controllers(findings: Iterable[Finding]) -> dict[str, None]:
    """By name where there is one, since many sites share the addresses of a CDN."""
    shared = (each for each in findings if each.alert and each.kind in _SHARED_KINDS)
    peers = ([*each.peer_names, *peer_values(each, "domain"), *peer_values(each, "address")] for each in shared)
    return dict.fromkeys(each[0] for each in peers if each)


def _episodes(findings: Iterable[Finding]) -> list[list[Finding]]:
    """An address's findings, cut at long pauses and where DHCP gave it to another machine. Each part has an alert."""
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
