"""Keeping back the findings that the user has allowed, and counting them for their inputs' reports."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

from threatsift.records.blocks import FindingBlock
from threatsift.records.findings import DUPLICATE, Finding, InputReport
from threatsift.triage.allow_list import AllowList


class Suppression:
    def __init__(self, allow: str | None) -> None:
        self.allow_list = AllowList(allow)
        # By source, and then by cause.
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        self._counted_alerts: set[int] = set()

    def find_cause(self, finding: Finding) -> str | None:
        """Return the entry that keeps this finding back, if there is one."""
        return self.allow_list.find_entry(finding.observables)

    def suppress(self, finding: Finding, alert_number: int | None = None) -> bool:
        """Say whether the finding is kept back, and if so count it. A stored alert counts once."""
        cause = self.find_cause(finding)
        if cause and finding.kind != "sensor" and finding.verdict != DUPLICATE:
            if alert_number not in self._counted_alerts:
                self._counts[finding.source][cause] += 1
            if alert_number:
                self._counted_alerts.add(alert_number)
        return bool(cause)

    def filter_block(self, block: FindingBlock) -> Iterator[Finding | FindingBlock]:
        """Yield the block whole if nothing can keep a row of it back, and else the findings that are left."""
        if self.allow_list.may_match(block.observes):
            yield from (finding for finding in block if not self.suppress(finding))
        else:
            yield block

    def add_counts(self, report: InputReport) -> InputReport:
        """Return the report with what was kept back of its input."""
        counts = self._counts.pop(report.source, None)
        return replace(report, suppressed=dict(counts)) if counts else report
