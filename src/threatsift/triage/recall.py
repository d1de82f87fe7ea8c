"""What a `--state` folder adds to a finding: since when it has alerted, and what a person decided about it."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from threatsift._util.times import DAY_US
from threatsift.memory.store.alerts import Alert, AlertTable
from threatsift.memory.store.database import Store
from threatsift.memory.store.marks import MarkTable
from threatsift.records.cases import Case
from threatsift.records.findings import Finding, time_us, utc_time
from threatsift.records.marks import Mark, list_scopes

# One day's log can cross midnight, so an alert counts as its own past only if it has lasted longer than any day.
_LONGER_THAN_A_DAY = timedelta(hours=26)
# These change what earlier alerts on the same host and peer meant, so only one of their own kind makes them old.
_GRAVE_KINDS = ("listed", "break-in", "upload", "lateral movement", "credential theft", "share encryption")


class Recall:
    """The past alerts and the marks in a store. Days begin at midnight in `timezone`, or else in UTC."""

    def __init__(self, store: Store, timezone: str | None = None) -> None:
        self._store, self._alerts, self._marks = store, AlertTable(store), MarkTable(store)
        self._zone = ZoneInfo(timezone) if timezone else UTC

    def find_mark(self, finding: Finding) -> Mark | None:
        """Return the narrowest mark that holds for this finding now."""
        return next((mark for mark in self._marks.find(list_scopes(finding)) if not mark.has_expired), None)

    def has_marks(self, kind: str) -> bool:
        """Say whether any finding of this kind has been marked."""
        return self._marks.has_kind(kind)

    def annotate(self, finding: Finding) -> Finding:
        """Return an alert with `first_seen`, `is_new` and `mark`. A page or the like counts from its first scan."""
        if not (finding.alert or finding.was_open):
            return finding
        mark = self.find_mark(finding)
        details = {name: value for name, value in finding.details.items() if name != "mark_note"}
        if mark and mark.note:
            details["mark_note"] = mark.note
        start = (finding.end and finding.start) or finding.raised or datetime.now(UTC)
        end = finding.end or start
        day, long_ago = self.find_midnight(end), end - _LONGER_THAN_A_DAY
        first_us, has_alerted = self._alerts.find_past(
            finding, finding.kind in _GRAVE_KINDS, time_us(day), time_us(end), time_us(long_ago)
        )
        is_old = has_alerted or (start <= long_ago and (finding.raised or end) < day)
        # A host that often reaches others is news again when it reaches one for the first time.
        is_old = is_old and not finding.details.get("new_targets")
        first_seen = start if first_us is None else min(start, utc_time(first_us))
        decision = mark.decision if mark else None
        return replace(finding, first_seen=first_seen, is_new=not is_old, mark=decision, details=details)

    def find_midnight(self, moment: datetime) -> datetime:
        """Return the beginning of the day in which this moment lies."""
        return moment.astimezone(self._zone).replace(hour=0, minute=0, second=0, microsecond=0)

    def keep(self, findings: Sequence[Finding]) -> None:
        """Store annotated alerts that no life cycle follows. What an earlier scan of their day stored gives way."""
        kept = [each for each in findings if each.alert or each.kind == "sensor"]

        def change() -> None:
            for finding in kept:
                raised = finding.raised or finding.end or finding.first_seen or datetime.now(UTC)
                self._alerts.remove_scanned(finding, DAY_US)
                self._alerts.save(Alert(finding, time_us(raised), is_scanned=True))

        if kept:
            self._store.transact(change)

    def note_shown(self, cases: Iterable[Case]) -> None:
        """Remember what these cases hold, so that they can be marked by their ids."""
        shown = {case.id: [list_scopes(each) for each in case.list_own_alerts()] for case in cases}
        changed = {id: scopes for id, scopes in shown.items() if scopes != self._marks.find_shown(id)}

        def change() -> None:
            for id, scopes in changed.items():
                self._marks.note_shown(id, scopes, time.time_ns() // 1000)

        if changed:
            self._store.transact(change)

    def forget(self, keep_days: int) -> None:
        """Delete the closed alerts that ended over this many days before the latest. Marks stay."""
        now_us, keep_us = time.time_ns() // 1000, keep_days * DAY_US

        def change() -> None:
            # A wrong time in a log must not empty the store.
            self._alerts.forget(self._alerts.find_latest_us(now_us) - keep_us)
            self._alerts.forget_timeless(now_us - keep_us)
            self._marks.forget_shown(now_us - keep_us)

        self._store.transact(change)
