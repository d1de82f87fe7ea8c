"""Opening and closing the alerts of a detector that judges the last day of a live input once a minute."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from threatsift.records.findings import Finding, utc_time

_JUDGE_EVERY_US = 60_000_000
_FORGET_AFTER_US = 24 * 3_600_000_000


class OpenAlerts:
    def __init__(self) -> None:
        self._open: dict[str, Finding] = {}
        self._judged_us = 0

    def advance(
        self, time_us: int, forget: Callable[[int], None], judge: Callable[[], Iterable[Finding]]
    ) -> list[Finding]:
        """The alerts that open, and then those that close. `forget` drops the evidence from before a time."""
        if abs(time_us - self._judged_us) < _JUDGE_EVERY_US:
            return []
        self._judged_us, horizon_us = time_us, time_us - _FORGET_AFTER_US
        alerts = {finding.id: finding for finding in judge() if finding.alert}
        forget(horizon_us)
        started = [replace(finding, state="open") for id, finding in alerts.items() if id not in self._open]
        self._open |= alerts
        over = [id for id, finding in self._open.items() if finding.end and finding.end < utc_time(horizon_us)]
        return [*started, *map(self._open.pop, over)]

    def finish(self, findings: Iterable[Finding]) -> Iterator[Finding]:
        """The last findings, and then the open alerts that are not among them."""
        for finding in findings:
            self._open.pop(finding.id, None)
            yield finding
        yield from self._open.values()

    def records(self) -> list[dict[str, Any]]:
        return [finding.to_stored() for finding in self._open.values()]

    def merge(self, records: Iterable[dict[str, Any]]) -> None:
        self._open |= {record["id"]: Finding.from_record(record) for record in records}
