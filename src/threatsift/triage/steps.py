"""The steps of triage, in their order: duplicates, what the user has allowed or marked, and then cases.

Duplicates go first, or allowing an alert would bring out its duplicate.
"""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from threatsift.errors import StateError
from threatsift.memory.allow_list_path import remember_allow_list
from threatsift.memory.history.catalog import open_history
from threatsift.memory.store.database import Store
from threatsift.records.blocks import FindingBlock, Record
from threatsift.records.cases import Case
from threatsift.records.findings import DUPLICATE, Finding, InputReport
from threatsift.records.settings import Settings
from threatsift.triage.alerts import Alerts
from threatsift.triage.cases.joining import PAUSE_US, Cases
from threatsift.triage.duplicates import Duplicates
from threatsift.triage.kinds import FLOOD_KINDS
from threatsift.triage.recall import Recall
from threatsift.triage.recipients import Recipient
from threatsift.triage.suppression import Suppression

_MOST_NEAR_MISSES = 3
# Without state, closed alerts are needed only for as long as a detector may find their evidence again.
_KEEP_DAYS_WITHOUT_STATE = 8
# Alerts on the rows of a table can come by the million, so a scan stores only this many.
MOST_STORED_ROWS = 10_000
# Alerts on pages and the like are stored in batches of this size, since each transaction waits for the disk.
_STORED_AT_ONCE = 500


class _Steps:
    """What a scan and a watch share. `detectors` are those that the user chose, if any."""

    def __init__(self, settings: Settings, detectors: Collection[str], store: Store | None, is_live: bool) -> None:
        self._settings, self._recall, self._keep_days = settings, None, _KEEP_DAYS_WITHOUT_STATE
        if store and store.folder:
            self._recall = Recall(store, settings.timezone)
            self._keep_days = open_history(store.folder, settings.keep_days)
            remember_allow_list(store.folder, settings.allow)
        self._duplicates, self._suppression = Duplicates(tuple(detectors)), Suppression(settings.allow, self._recall)
        self._cases = Cases(settings.include_all, is_live)
        self._unstored: list[Finding] = []

    def add_counts(self, report: InputReport) -> InputReport:
        """Return the report with what triage kept back and let go."""
        return self._cases.add_counts(self._suppression.add_counts(report))

    def _remember(self, finding: Finding) -> Finding:
        """Return the finding with what the store knows of it. It is stored next, even if it will be kept back."""
        if self._recall:
            finding = self._recall.annotate(finding)
            self._unstored.append(finding)
        return finding

    def _store_findings(self) -> None:
        findings, self._unstored = self._unstored, []
        if self._recall:
            self._recall.keep(findings)

    def _pass_on(self, found: Finding | FindingBlock) -> Iterator[Record | Case]:
        if isinstance(found, FindingBlock):
            yield from self._publish(self._suppression.filter_block(found))
        elif not self._suppression.suppress(found):
            yield from self._publish([found])

    def _publish(self, records: Iterable[Finding | FindingBlock]) -> Iterator[Record | Case]:
        """Yield each record if it is to be shown, and under `watch` the cases that it changes."""
        for record in records:
            if self._settings.include_all or not _is_only_evidence(record):
                yield record
            changed = self._cases.add(record) if self._settings.cases else []
            if changed and self._recall:
                self._recall.note_shown(changed)
            yield from changed


class Triage(_Steps):
    """The triage of a scan, in which each finding comes once, and is over by then."""

    def __init__(self, settings: Settings, detectors: Collection[str]) -> None:
        super().__init__(settings, detectors, Store(settings.state) if settings.state else None, is_live=False)
        self._room_for_rows = MOST_STORED_ROWS if self._recall else 0
        self._store_fault: str | None = None

    def apply(self, records: Iterable[Record]) -> Iterator[Record | Case]:
        """Yield the records that are to be shown, and then the cases, the new and the highest first.

        A store that takes no more costs no finding. It gets a report of its own, with the status `error`.
        """
        try:
            yield from _hold_near_misses(self._pass_all(records))
        finally:
            self._store_findings()
        cases = self._cases.rank()
        if self._recall:
            with self._note_faults():
                self._recall.note_shown(cases)
                self._recall.forget(self._keep_days)
        if self._store_fault:
            yield InputReport(source=str(self._settings.state), format=None, status="error", message=self._store_fault)
        yield from cases

    def _pass_all(self, records: Iterable[Record]) -> Iterator[Record | Case]:
        timeline: list[Finding] = []
        for record in records:
            if isinstance(record, InputReport):
                # The findings of a timeline come together, just before its reports.
                yield from self._pass_timeline(timeline)
                timeline = []
                yield self.add_counts(record)
            elif isinstance(record, FindingBlock):
                yield from self._pass_block(record)
            elif record.is_one_off:
                yield from self._pass_on(self._remember(record))
            else:
                timeline.append(record)
            if len(self._unstored) >= _STORED_AT_ONCE:
                self._store_findings()
        yield from self._pass_timeline(timeline)

    def _pass_block(self, block: FindingBlock) -> Iterator[Record | Case]:
        if len(block.scores) > self._room_for_rows:
            yield from self._pass_on(block)
            return
        self._room_for_rows -= len(block.scores)
        for finding in block:
            yield from self._pass_on(self._remember(finding))

    def _pass_timeline(self, findings: Sequence[Finding]) -> Iterator[Record | Case]:
        by_host: dict[str | None, list[Finding]] = defaultdict(list)
        for finding in findings:
            by_host[finding.host].append(finding)
        floods = [finding for finding in findings if finding.kind in FLOOD_KINDS]
        judged = [
            self._remember(self._duplicates.judge(each, floods if each.kind == "tunnel" else by_host[each.host]))
            for each in findings
        ]
        if judged:
            self._store_findings()
        for finding in judged:
            yield from self._pass_on(finding)

    def _store_findings(self) -> None:
        with self._note_faults():
            super()._store_findings()

    @contextmanager
    def _note_faults(self) -> Iterator[None]:
        try:
            yield
        except StateError as error:
            cause = str(error).removeprefix(f"{Path(self._settings.state or '')}: ")
            self._store_fault = f"not all alerts of this scan were stored: {cause}"


class LiveTriage(_Steps):
    """The triage of a watch, whose alerts open and close. `hooks` are the recipients in the store's outbox."""

    def __init__(
        self, settings: Settings, detectors: Collection[str], store: Store, hooks: Sequence[Recipient] = ()
    ) -> None:
        super().__init__(settings, detectors, store, is_live=True)
        self._store = store
        self._alerts = Alerts(store, self._duplicates, self._suppression, self._recall, hooks)

    def resume(self, now_us: int, stopped_detectors: Collection[str]) -> Iterator[Record | Case]:
        """Carry on from the alerts that earlier runs left in the store."""
        if self._settings.cases:
            self._cases.restore(self._alerts.list_reported(now_us - PAUSE_US))
        return self._publish(self._alerts.resume(stopped_detectors))

    def update(self, found: Iterable[Finding | FindingBlock], now_us: int | None = None) -> Iterator[Record | Case]:
        """Take in what the detectors find now and the traffic's time, and yield what has changed."""
        lasting: list[Finding] = []
        yield from self._sort_out(found, lasting)
        yield from self._publish(self._alerts.update(lasting, now_us))

    def finish(self, found: Iterable[Finding | FindingBlock]) -> Iterator[Record | Case]:
        """Take in the detectors' last findings, and close every alert."""
        lasting: list[Finding] = []
        yield from self._sort_out(found, lasting)
        yield from self._publish(self._alerts.finish(lasting))

    def reload(self) -> None:
        """Read the allow-list again. After a `UsageError`, its earlier entries stay."""
        self._suppression.allow_list.reload()

    def review(self) -> Iterator[Record | Case]:
        """Yield the open alerts that nothing keeps back any more."""
        return self._publish(self._alerts.review())

    def list_open(self) -> list[Finding]:
        """Return the alerts that have been reported as open."""
        return self._alerts.list_open()

    def forget(self) -> None:
        """Delete the closed alerts that are too old to be kept."""
        Recall(self._store).forget(self._keep_days)

    def _sort_out(self, found: Iterable[Finding | FindingBlock], lasting: list[Finding]) -> Iterator[Record | Case]:
        """Pass on the one-offs, and put the other findings into `lasting`."""
        for each in found:
            if isinstance(each, Finding) and not each.is_one_off:
                lasting.append(each)
            elif isinstance(each, Finding) and not each.is_row:
                remembered = self._remember(each)
                self._store_findings()
                yield from self._pass_on(remembered)
            else:
                yield from self._pass_on(each)


def _hold_near_misses(records: Iterable[Record | Case]) -> Iterator[Record | Case]:
    """Pass on all but the near misses. If nothing alerts, the highest of those come at the end."""
    misses: list[Finding] = []
    has_alerts = False
    for record in records:
        if isinstance(record, Finding) and record.is_near_miss:
            misses = heapq.nlargest(_MOST_NEAR_MISSES, [*misses, record], key=lambda finding: finding.score)
        else:
            has_alerts |= isinstance(record, Finding | FindingBlock)
            yield record
    if not has_alerts:
        yield from misses


def _is_only_evidence(record: Finding | FindingBlock) -> bool:
    """Say whether it only supports or repeats an alert. What was reported as open must still be closed."""
    if isinstance(record, FindingBlock) or record.was_open:
        return False
    return record.kind == "sensor" or record.verdict == DUPLICATE
