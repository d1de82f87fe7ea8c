"""The one life cycle of alerts.

Detectors only return what they find now, as often as they like. From that:

1. An alert is raised on the first sight of a key. It keeps its first id, and takes the latest content.
2. It is reported as `open`, unless it repeats another alert or is suppressed. That record comes again as an update if
   guessing succeeds, and while a flood goes on for the hooks that ask.
3. It is reported as `closed` once the traffic's clock passes its end by `quiet_after`, or a watch without state ends.
4. Evidence for which it has closed does not raise it again, so rows can be read twice after a crash.

Each change is stored in one transaction with the outbox rows that tell of it.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from threatsift.memory.store.alerts import Alert, AlertTable
from threatsift.memory.store.database import Store
from threatsift.memory.store.outbox import OUTPUT, Outbox
from threatsift.records.findings import DUPLICATE, Finding, time_us, utc_time
from threatsift.triage.duplicates import SLACK, WAIT, Duplicates
from threatsift.triage.kinds import BREAK_IN, FLOOD_KINDS
from threatsift.triage.recall import Recall
from threatsift.triage.recipients import Recipient
from threatsift.triage.suppression import Suppression

_MICROSECOND = timedelta(microseconds=1)
# A flood's key depends on when it began, which rows that are read again in other batches can shift this far.
_FLOOD_SHIFT = timedelta(minutes=1)


class Alerts:
    """The alerts of a watch. `hooks` are the recipients in the outbox besides the output."""

    def __init__(
        self,
        store: Store,
        duplicates: Duplicates,
        suppression: Suppression,
        recall: Recall | None,
        hooks: Sequence[Recipient],
    ) -> None:
        self._recall = recall
        self._store, self._duplicates, self._suppression, self._hooks = store, duplicates, suppression, hooks
        self._table, self._output = AlertTable(store), Outbox(store, OUTPUT)
        self._last_of_earlier_runs = 0
        self._now_us: int | None = None
        # The numbers of the alerts that wait for another detector to explain them.
        self._waiting: set[int | None] = set()
        # By an open flood's number and a hook's name, how far the flood had come when that hook last heard of it.
        self._heard_until: dict[tuple[int | None, str], datetime] = {}

    def update(self, findings: Sequence[Finding], now_us: int | None = None) -> Iterator[Finding]:
        """Take in the current findings and the traffic's time, and yield the alerts that close and open."""
        self._now_us = now_us or self._now_us

        def change() -> set[int | None]:
            numbers = self._waiting | {self._see(finding) for finding in findings}
            for alert in self._table.find_overdue(now_us) if now_us else ():
                self._close(alert)
            changed = filter(None, map(self._table.get, sorted(filter(None, numbers))))
            return self._open_all(changed)

        if findings or self._waiting or (now_us and self._table.find_overdue(now_us)):
            self._waiting = self._store.transact(change)
            yield from self._deliver()

    def review(self) -> Iterator[Finding]:
        """Yield the open alerts that were kept back, and need be no longer."""
        self._waiting = self._store.transact(lambda: self._open_all(self._table.find_untold()))
        yield from self._deliver()

    def finish(self, findings: Sequence[Finding]) -> Iterator[Finding]:
        """Take in the last findings, and close every alert."""

        def change() -> None:
            for finding in findings:
                self._see(finding)
            for alert in self._table.find_open():
                self._close(alert)

        self._store.transact(change)
        yield from self._deliver()

    def resume(self, stopped_detectors: Collection[str]) -> Iterator[Finding]:
        """Yield what the last run did not get to write, and close the alerts of detectors that no longer run."""
        self._last_of_earlier_runs = self._table.find_last_number()
        letter = self._output.peek()
        if letter:
            yield replace(letter.finding, details={**letter.finding.details, "repeat": True})
            self._output.remove(letter)
        for alert in self._table.find_open():
            if alert.finding.detector in stopped_detectors:
                self._close(alert)
        yield from self.review()

    def list_open(self) -> list[Finding]:
        """Return the alerts that have been reported as open."""
        return [alert.finding for alert in self._table.find_open() if alert.told and alert.finding.alert]

    def list_reported(self, since_us: int) -> list[Finding]:
        """Return what has been reported, if it is open or lasted until this time."""
        return [
            self._annotate(alert)
            for alert in self._table.find_recent(since_us)
            if alert.told or (alert.finding.state == "closed" and not self._suppression.find_cause(alert.finding))
        ]

    def _deliver(self) -> Iterator[Finding]:
        while letter := self._output.peek():
            yield letter.finding
            self._output.remove(letter)

    def _see(self, finding: Finding) -> int | None:
        """Raise or update the finding's alert, and return its number if it may have to be reported as open."""
        known = self._table.find_same(finding) or self._find_shifted_flood(finding)
        opened = [alert for alert in known if alert.finding.state == "open"]
        if opened:
            before = min(opened, key=lambda alert: alert.finding.key != finding.key)
            alert = self._follow_up(before.finding, replace(before, finding=_merge(before.finding, finding)))
        elif any(_covers(alert.finding, finding) for alert in known):
            return None
        else:
            raised_us = self._now_us or (time_us(finding.end) if finding.end else 0)
            alert = Alert(replace(finding, state="open"), raised_us)
        if alert not in opened:
            alert = self._table.save(alert)
        if finding.quiet_after is None and finding.state == "closed":
            self._close(alert)
        return None if alert.told else alert.number

    def _follow_up(self, before: Finding, alert: Alert) -> Alert:
        """Post what is news about an alert that has been reported as open, and return it with all who know of it."""
        finding = alert.finding
        has_broken_in = finding.kind == BREAK_IN and before.kind != BREAK_IN
        due = alert.told if has_broken_in else [hook.name for hook in self._hooks if self._is_due(hook, before, alert)]
        late = [
            hook.name
            for hook in self._hooks
            if hook.least_rates and hook.name not in alert.told and hook.wants(finding)
        ]
        if not (alert.told and finding.alert and (due or late)) or self._suppression.find_cause(finding):
            return alert
        news = self._annotate(alert)
        self._post(news, late)
        self._post(replace(news, details={**news.details, "update": True}), due)
        self._heard_until |= {(alert.number, name): finding.end for name in (*due, *late) if finding.end}
        return replace(alert, told=(*alert.told, *late))

    def _is_due(self, hook: Recipient, before: Finding, alert: Alert) -> bool:
        """Say whether this hook should get an update on a flood. Updates do not pile up behind a hook that is down."""
        finding = alert.finding
        is_asked = hook.name in alert.told and finding.kind in FLOOD_KINDS
        if not (is_asked and hook.update_every and before.end and finding.end):
            return False
        heard_until = self._heard_until.setdefault((alert.number, hook.name), before.end)
        return finding.end - heard_until >= hook.update_every and not Outbox(self._store, hook.name).holds(finding.id)

    def _find_shifted_flood(self, finding: Finding) -> list[Alert]:
        """Return an earlier run's alert on the same flood, if it is now found again under another key."""
        if finding.kind not in FLOOD_KINDS or not (self._last_of_earlier_runs and finding.start):
            return []
        return [
            alert
            for alert in self._table.find_of_kind(finding.kind, time_us(finding.start))
            if (alert.number or 0) <= self._last_of_earlier_runs and _is_same_flood(alert.finding, finding)
        ]

    def _open_all(self, alerts: Iterable[Alert]) -> set[int | None]:
        """Report these alerts as open where that is due, and return the numbers of those that must wait."""
        waiting = set()
        for alert in alerts:
            finding = alert.finding
            if alert.told or finding.state == "closed" or not (finding.alert or finding.kind == "sensor"):
                continue
            if self._must_wait(alert):
                waiting.add(alert.number)
            elif self._judge(finding) is finding and not self._suppression.suppress(finding, alert.number):
                recipients = self._list_recipients(finding)
                self._table.save(replace(alert, told=recipients))
                self._post(self._annotate(alert), recipients)
        return waiting

    def _must_wait(self, alert: Alert) -> bool:
        # The clock of a live input can also be set back, which ends the wait.
        is_young = self._now_us is None or 0 <= self._now_us - alert.raised_us < WAIT // _MICROSECOND
        return is_young and self._duplicates.must_wait(alert.finding)

    def _close(self, alert: Alert) -> None:
        """Close the alert. Whoever was told that it opened hears so, even if it is now suppressed or a duplicate."""

        def change() -> None:
            was_open = bool(alert.told) and alert.finding.alert
            finding = replace(self._judge(alert.finding), state="closed", was_open=was_open)
            closed = self._table.save(replace(alert, finding=finding))
            if alert.told or not self._suppression.suppress(finding, alert.number):
                owed = self._list_recipients(alert.finding if was_open else finding)
                self._post(self._annotate(closed), {*alert.told, *owed})

        self._store.transact(change)
        for name in alert.told:
            self._heard_until.pop((alert.number, name), None)

    def _judge(self, finding: Finding) -> Finding:
        """Return the finding itself, or as a duplicate if another alert explains it."""
        if not self._duplicates.may_repeat(finding):
            return finding
        since_us = time_us(finding.start - SLACK) if finding.start else 0
        others = self._table.find_on_host(finding.host, since_us)
        if finding.kind == "tunnel":
            others += [alert for kind in FLOOD_KINDS for alert in self._table.find_of_kind(kind, since_us)]
        return self._duplicates.judge(finding, [alert.finding for alert in others])

    def _annotate(self, alert: Alert) -> Finding:
        """Return the alert's finding with what `--state` knows of it."""
        finding = replace(alert.finding, raised=utc_time(alert.raised_us))
        return self._recall.annotate(finding) if self._recall else finding

    def _list_recipients(self, finding: Finding) -> tuple[str, ...]:
        return OUTPUT, *(hook.name for hook in self._hooks if finding.alert and hook.wants(finding))

    def _post(self, finding: Finding, recipients: Iterable[str]) -> None:
        for recipient in recipients:
            Outbox(self._store, recipient).put(finding)


def _merge(old: Finding, new: Finding) -> Finding:
    """Return an open alert with what a later finding adds. Evidence ages out, so that finding may show less."""
    content = new if _shows_more(new, old) else old
    key = old.key if new.key in old.aliases else new.key
    return replace(
        content,
        id=old.id,
        state="open",
        key=key,
        aliases=tuple(sorted({old.key, *old.aliases, *new.aliases} - {key})),
        start=min(filter(None, (old.start, new.start)), default=None),
        end=max(filter(None, (old.end, new.end)), default=None),
        quiet_after=new.quiet_after,
    )


def _shows_more(new: Finding, old: Finding) -> bool:
    if new.alert != old.alert:
        return new.alert
    if (new.kind == BREAK_IN) != (old.kind == BREAK_IN):
        return new.kind == BREAK_IN
    if not (old.start and old.end and new.start and new.end):
        return True
    return new.end > old.end or (new.end == old.end and new.start <= old.start)


def _covers(closed: Finding, new: Finding) -> bool:
    """Say whether a closed alert has had all the evidence of this finding."""
    if not (closed.end and new.end) or (new.alert and not closed.alert and closed.verdict != DUPLICATE):
        return False
    is_shifted = closed.kind in FLOOD_KINDS and closed.key != new.key
    return new.end <= (closed.end + _FLOOD_SHIFT if is_shifted else closed.end)


def _is_same_flood(old: Finding, new: Finding) -> bool:
    shares_vector = not set(old.details.get("vectors", ())).isdisjoint(new.details.get("vectors", ()))
    if not (old.subject == new.subject and shares_vector and old.start and old.end and new.start):
        return False
    return old.start - _FLOOD_SHIFT <= new.start <= old.end
