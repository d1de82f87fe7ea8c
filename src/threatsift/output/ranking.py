"""The highest cases, and the highest findings of each detector, for the formats that people read."""

import heapq
from collections import Counter, defaultdict
from typing import ClassVar, TextIO

from threatsift.output.formats.interface import Writer
from threatsift.output.summary import Summary
from threatsift.records.backports import is_missing, rank
from threatsift.records.blocks import FindingBlock
from threatsift.records.cases import Case
from threatsift.records.findings import Finding, InputReport


class Ranking:
    def __init__(self, most: int) -> None:
        self._most = most
        self._heaps: dict[str, list[tuple[bool, bool, float, int, Finding]]] = defaultdict(list)
        self._arrivals = 0
        self.counts: Counter[str] = Counter()
        self.alerts = 0

    def add(self, finding: Finding) -> None:
        self.counts[finding.detector] += 1
        self.alerts += finding.alert
        self._offer(finding)

    def add_block(self, block: FindingBlock) -> None:
        self.counts[block.detector] += len(block.scores)
        self.alerts += int(block.alerts.sum())
        heap = self._heaps[block.detector]
        is_full = len(heap) == self._most and (heap[0][0] or not block.alerts.any())
        for finding in block.best(self._most, above=heap[0][2] if is_full else -1):
            self._offer(finding)

    def best(self) -> dict[str, list[Finding]]:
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

    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self.ranking, self.summary = Ranking(self.most), Summary()
        # They come last, and the highest first.
        self.cases: list[Case] = []
        self.case_count = 0

    def case(self, case: Case) -> None:
        self.case_count += 1
        if len(self.cases) < self.most_cases:
            self.cases.append(case)

    def others(self) -> dict[str, tuple[list[Finding], int]]:
        """By detector, the highest findings that the cases do not show, and how many more there are."""
        shown = [each for case in self.cases for each in case.timeline if each.id in case.findings]
        keys, counts = {(each.id, each.source) for each in shown}, Counter(each.detector for each in shown)
        others = {}
        for name, best in self.ranking.best().items():
            rest = [each for each in best if (each.id, each.source) not in keys]
            more = self.ranking.counts[name] - counts[name] - len(rest)
            if rest or more:
                others[name] = rest, more
        return others

    def finding(self, finding: Finding) -> None:
        self.ranking.add(finding)
        if finding.alert and finding.details.get("backport"):
            self.summary.missing[finding.details["against"]] += is_missing(finding)

    def block(self, block: FindingBlock) -> None:
        self.ranking.add_block(block)

    def input(self, report: InputReport) -> None:
        self.summary.add(report)
