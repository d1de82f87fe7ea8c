"""The steps of triage, in their order."""

from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from typing import Any

from threatsift.records.blocks import Record
from threatsift.records.cases import Case
from threatsift.records.findings import DUPLICATE, SUPPORTING, Finding
from threatsift.records.settings import Settings
from threatsift.records.state import State
from threatsift.triage.allow_list import AllowList
from threatsift.triage.cases import Cases
from threatsift.triage.duplicates import Duplicates
from threatsift.triage.ledger import Ledger


class Triage:
    """`detectors` are those that the user chose, if any. Only one with a `ledger` can be saved."""

    def __init__(
        self, settings: Settings, detectors: Collection[str], is_live: bool = False, ledger: Ledger | None = None
    ) -> None:
        self._settings, self._ledger = settings, ledger
        self.allow_list = AllowList(settings.allow)
        self._duplicates, self._cases = Duplicates(tuple(detectors)), Cases(settings.include_all, is_live)
        self._shown_open: set[str] = set()

    def applied(self, records: Iterable[Record | datetime]) -> Iterator[Record | Case]:
        # Duplicates go first, or allowing an alert would bring out its duplicate.
        allowed = self.allow_list.applied(self._duplicates.applied(records))
        joined = self._cases.applied(allowed) if self._settings.cases else allowed
        new = self._ledger.applied(joined) if self._ledger else joined
        return new if self._settings.include_all else _without_evidence(new, self._shown_open)

    def snapshot(self) -> State:
        assert self._ledger
        held = {"withheld": self.allow_list.withheld.values(), "cases": self._cases.findings()}
        values = {name: [finding.to_stored() for finding in findings] for name, findings in held.items()}
        return State(1, values, parts={"duplicates": self._duplicates.snapshot(), "ledger": self._ledger.snapshot()})

    def restore(
        self, state: State | None, entries: Iterable[dict[str, Any]], stopped_detectors: Collection[str]
    ) -> None:
        """`entries` are those that the ledger has made since the snapshot."""
        assert self._ledger
        in_cases: list[Finding] = []
        if state:
            state.require(1)
            self._duplicates.restore(state.parts["duplicates"], stopped_detectors)
            self._ledger.restore(state.parts["ledger"], stopped_detectors)
            withheld = map(Finding.from_record, state.values["withheld"])
            self.allow_list.withheld = {each.id: each for each in withheld if each.detector not in stopped_detectors}
            in_cases += map(Finding.from_record, state.values["cases"])
        since = self._ledger.replay(entries)
        opened = self._ledger.open.values()
        self.allow_list.opened.update(self._ledger.open)
        self._shown_open.update(each.id for each in opened if each.verdict not in (SUPPORTING, DUPLICATE))
        if self._settings.cases:
            self._cases.restore([*opened, *in_cases, *since])


def _without_evidence(records: Iterable[Record | Case], opened: set[str]) -> Iterator[Record | Case]:
    """Leave out what only supports or repeats an alert. What was reported as open must still be closed."""
    for record in records:
        if isinstance(record, Finding):
            if record.verdict in (SUPPORTING, DUPLICATE) and record.id not in opened:
                continue
            (opened.add if record.state == "open" else opened.discard)(record.id)
        yield record
