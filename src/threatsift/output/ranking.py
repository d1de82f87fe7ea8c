"""The highest cases, and the highest findings of each detector, for the formats that people read."""

import heapq
from collections import Counter, defaultdict
from typing import ClassVar, TextIO

from threatsift.output.formats.interface import Writer
from threatsift.output.wording.summary import Summary
from threatsift.records.blocks import FindingBlock
from threatsift.records.cases import Case
from threatsift.records.commits.backports import is_missing, rank
from threatsift.records.findings import Finding, InputReport


class Ranking:
    """The `most` highest findings of each detector, and how many it had in all."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._heaps: dict[str, list[tuple[bool, bool, float, int, Finding]]] = defaultdict(list)
        self._arrivals = 0
        self.counts: Counter[str] = Counter()

    def add(self, finding: Finding) -> None:
        """Count a finding, and keep it if it is among the highest."""
        self.counts[finding.detector] += 1
        self._offer(finding)

    def add_block(self, block: FindingBlock) -> None:
        """Count the findings of a block, and work out only those that can be among the highest."""
        self.counts[block.detector] += len(block.scores)
        heap = self._heaps[block.detector]
        is_full = len(heap) == self._most and (heap[0][0] or not block.alerts.any())
        for finding in block.pick_best(self._most, above=heap[0][2] if is_full else -1):
            self._offer(finding)

    def list_best(self) -> dict[str, list[Finding]]:
        """Return each detector's findings, the highest first."""
        return {name: [entry[-1] for entry in sorted(heap, reverse=True)] for name, heap in self._heaps.items()}

    def _offer(self, finding: Finding) -> None:
        self._arrivals += 1
        heap = self._heaps[finding.detector]
        heapq.heappush(heap, (*rank(finding), -self._arrivals, finding))
        if len(heap) > self._most:
            heapq.heappop(heap)


class RankingWriter(Writer):
    """A format that is written at the end, from the highest cases and findings and a summary of the inputs."""

    most: ClassVar[int]
    most_cases: ClassVar[int]
    most_old_cases: ClassVar[int]

    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self.ranking, self.summary = Ranking(self.most), Summary()
        # They come last: the new before the old, and the highest first.
        self.cases: list[Case] = []
        self.old_cases: list[Case] = []
        self.alert_count = self.more_cases = self.more_old_cases = 0
        self.near_misses: list[Finding] = []
        # Whether an old case gets only a line.
        self.shortens_old_cases = True
        # By host, the old alerts for which no case stands yet.
        self._old_alerts: dict[str | None, list[Finding]] = defaultdict(list)

    def write_case(self, case: Case) -> None:
        self._old_alerts.pop(case.subject, None)
        is_in_full = case.is_new is not False or not self.shortens_old_cases
        if is_in_full and len(self.cases) < self.most_cases:
            self.cases.append(case)
        elif is_in_full:
            self.more_cases += 1
        elif len(self.old_cases) < self.most_old_cases:
            self.old_cases.append(case)
        else:
            self.more_old_cases += 1

    def list_others(self) -> dict[str, tuple[list[Finding], int]]:
        """Return by detector the highest findings that the cases do not show, and how many more there are."""
        while self._old_alerts:
            for alert in self._old_alerts.popitem()[1]:
                self.ranking.add(alert)
        steps = (each for case in self.cases for each in case.timeline if each.id in case.findings)
        shown = {(each.id, each.source): each for each in steps if not _is_old_on_host(each)}
        counts = Counter(each.detector for each in shown.values())
        others = {}
        for name, best in self.ranking.list_best().items():
            rest = [each for each in best if (each.id, each.source) not in shown]
            more = self.ranking.counts[name] - counts[name] - len(rest)
            if rest or more:
                others[name] = rest, more
        return others

    def write_finding(self, finding: Finding) -> None:
        self.alert_count += finding.alert
        if finding.is_near_miss:
            self.near_misses.append(finding)
        elif _is_old_on_host(finding):
            self._old_alerts[finding.host].append(finding)
        else:
            self.ranking.add(finding)
        if finding.alert and finding.details.get("backport"):
            self.summary.missing[finding.details["against"]] += is_missing(finding)

    def write_block(self, block: FindingBlock) -> None:
        self.alert_count += int(block.alerts.sum())
        self.ranking.add_block(block)

    def write_report(self, report: InputReport) -> None:
        self.summary.add(report)


def _is_old_on_host(finding: Finding) -> bool:
    """Say whether it is an old alert on a host. Its case stands for it, so it is not ranked by itself."""
    return finding.alert and finding.is_new is False and finding.host is not None
