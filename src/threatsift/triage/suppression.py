"""Keeping back the findings that the user has allowed or marked benign, and counting them for their inputs' reports."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

from threatsift.records.blocks import FindingBlock
from threatsift.records.findings import BENIGN_MARK, DUPLICATE, Finding, InputReport
from threatsift.triage.allow_list import AllowList
from threatsift.triage.recall import Recall


class Suppression:
    """The allow-list at the path `allow`, and with `recall` the marks of a store."""

    def __init__(self, allow: str | None, recall: Recall | None = None) -> None:
        self.allow_list, self._recall = AllowList(allow), recall
        # By source, and then by cause.
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        self._counted_alerts: set[int] = set()

    def find_cause(self, finding: Finding) -> str | None:
        """Return the entry or the kind of mark that keeps this finding back, if there is one."""
        entry = self.allow_list.find_entry(finding)
        mark = self._recall.find_mark(finding) if self._recall and not entry else None
        return BENIGN_MARK if mark and mark.silences else entry

    def suppress(self, finding: Finding, alert_number: int | None = None) -> bool:
        """Say whether the finding is kept back, and if so count it. A stored alert counts once."""
        cause = self.find_cause(finding)
        if cause and finding.kind != "sensor" and finding.verdict != DUPLICATE and not finding.is_near_miss:
            if alert_number not in self._counted_alerts:
                self._counts[finding.source][cause] += 1
            if alert_number:
                self._counted_alerts.add(alert_number)
        return bool(cause)

    def filter_block(self, block: FindingBlock) -> Iterator[Finding | FindingBlock]:
        """Yield the block whole if nothing can keep a row of it back, and else the findings that are left."""
        may_be_marked = self._recall and self._recall.has_marks(block.kind)
        if may_be_marked or self.allow_list.may_match(block.observes):
            yield from (finding for finding in block if not self.suppress(finding))
        else:
            yield block

    def add_counts(self, report: InputReport) -> InputReport:
        """Return the report with what was kept back of its input."""
        counts = self._counts.pop(report.source, None)
        return replace(report, suppressed=dict(counts)) if counts else report
