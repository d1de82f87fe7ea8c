"""Sorting cases into the groups of the queue, and narrowing them by kind, day and mark."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from typing import Literal

from threatsift.records.cases import Case
from threatsift.server.case_cache import CaseList

MarkChoice = Literal["unmarked", "investigating", "malicious", "benign", "all"]
GROUPS = {
    "new": "New",
    "investigating": "Under investigation",
    "malicious": "Marked malicious",
    "old": "Older",
    "benign": "Marked benign",
}


@dataclass(frozen=True)
class Filters:
    """What a case must have to be listed. Without a `mark`, all but the benign ones are."""

    kind: str | None = None
    day: date | None = None
    mark: MarkChoice | None = None

    def select(self, case_list: CaseList) -> list[Case]:
        """Return the cases that pass, in the order of the queue."""
        cases = [*case_list.cases, *case_list.benign] if self.mark in ("benign", "all") else case_list.cases
        order = list(GROUPS)
        return sorted(filter(self._passes, cases), key=lambda case: order.index(choose_group(case)))

    def _passes(self, case: Case) -> bool:
        if self.kind and self.kind not in list_kinds(case):
            return False
        if self.day and not _was_active(case, self.day):
            return False
        if self.mark == "unmarked":
            return any(alert.mark is None for alert in case.list_own_alerts())
        return self.mark in (None, "all", case.mark)


def choose_group(case: Case) -> str:
    """Return the case's key in `GROUPS`. A new alert that nobody has marked brings a marked case back to the top."""
    if any(alert.is_new and not alert.mark for alert in case.list_own_alerts()):
        return "new"
    return case.mark or "old"


def list_kinds(case: Case) -> Iterable[str]:
    """Return the kinds of the case's alerts. Pages, URLs and commits go by the name of their detector."""
    return dict.fromkeys(each.detector if each.kind == "other" else each.kind for each in case.timeline if each.alert)


def _was_active(case: Case, day: date) -> bool:
    for alert in case.list_own_alerts():
        # A message's date is its sender's word, so it counts on the day of its scan.
        start = alert.start if alert.end else alert.first_seen
        if start and start.date() <= day <= (alert.end or start).date():
            return True
    return False
