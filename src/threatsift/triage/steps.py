"""The steps of triage, in their order: duplicates, what the user has allowed, and then cases.

Duplicates go first, or allowing an alert would bring out its duplicate.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from threatsift.memory.store.alerts import AlertTable
from threatsift.memory.store.database import Store
from threatsift.records.blocks import FindingBlock, Record
from threatsift.records.cases import Case
from threatsift.records.findings import DUPLICATE, Finding, InputReport
from threatsift.records.settings import Settings
from threatsift.triage.alerts import Alerts
from threatsift.triage.cases import PAUSE_US, Cases
from threatsift.triage.duplicates import Duplicates
from threatsift.triage.suppression import Suppression


class _Steps:
    """What a scan and a watch share. `detectors` are those that the user chose, if any."""

    def __init__(self, settings: Settings, detectors: Collection[str], is_live: bool) -> None:
        self._settings = settings
        self._duplicates, self._suppression = Duplicates(tuple(detectors)), Suppression(settings.allow)
        self._cases = Cases(settings.include_all, is_live)

    def add_counts(self, report: InputReport) -> InputReport:
        """Return the report with what triage kept back and let go."""
        return self._cases.add_counts(self._suppression.add_counts(report))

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
            if self._settings.cases:
                yield from self._cases.add(record)


class Triage(_Steps):
    """The triage of a scan, in which each finding comes once, and is over by then."""

    def __init__(self, settings: Settings, detectors: Collection[str]) -> None:
        super().__init__(settings, detectors, is_live=False)

    def applied(self, records: Iterable[Record]) -> Iterator[Record | Case]:
        """Yield the records that are to be shown, and then the cases, the highest first."""
        timeline: list[Finding] = []
        for record in records:
            if isinstance(record, InputReport):
                # The findings of a timeline come together, just before its reports.
                yield from self._pass_timeline(timeline)
                timeline = []
                yield self.add_counts(record)
            elif isinstance(record, Finding) and not record.is_one_off:
                timeline.append(record)
            else:
                yield from self._pass_on(record)
        yield from self._pass_timeline(timeline)
        yield from self._cases.rank()

    def _pass_timeline(self, findings: Sequence[Finding]) -> Iterator[Record | Case]:
        by_host: dict[str | None, list[Finding]] = defaultdict(list)
        for finding in findings:
            by_host[finding.host].append(finding)
        floods = [finding for finding in findings if finding.kind == "flood"]
        for finding in findings:
            others = floods if finding.kind == "tunnel" else by_host[finding.host]
            yield from self._pass_on(self._duplicates.judge(finding, others))


class LiveTriage(_Steps):
    """The triage of a watch, whose alerts open and close. `hooks` are the recipients in the store's outbox."""

    def __init__(self, settings: Settings, detectors: Collection[str], store: Store, hooks: Sequence[str] = ()) -> None:
        super().__init__(settings, detectors, is_live=True)
        self._table = AlertTable(store)
        self._alerts = Alerts(store, self._duplicates, self._suppression, hooks)

    def resume(self, now_us: int, stopped_detectors: Collection[str]) -> Iterator[Record | Case]:
        """Carry on from the alerts that earlier runs left in the store."""
        if self._settings.cases:
            recent = self._table.find_recent(now_us - PAUSE_US)
            self._cases.restore(
                alert.finding
                for alert in recent
                if alert.told or (alert.finding.state == "closed" and not self._suppression.find_cause(alert.finding))
            )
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
        return self._alerts.list_open()

    def forget(self, before_us: int) -> None:
        self._table.forget(before_us)

    def _sort_out(self, found: Iterable[Finding | FindingBlock], lasting: list[Finding]) -> Iterator[Record | Case]:
        """Pass on the one-offs, and put the other findings into `lasting`."""
        for each in found:
            if isinstance(each, Finding) and not each.is_one_off:
                lasting.append(each)
            else:
                yield from self._pass_on(each)


def _is_only_evidence(record: Finding | FindingBlock) -> bool:
    """Say whether it only supports or repeats an alert. What was reported as open must still be closed."""
    if isinstance(record, FindingBlock) or record.was_open:
        return False
    return record.kind == "sensor" or record.verdict == DUPLICATE
