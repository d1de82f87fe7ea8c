"""The steps of triage, in their order."""

from collections.abc import Collection, Iterable, Iterator
from datetime import datetime

from threatsift.records.blocks import Record
from threatsift.records.cases import Case
from threatsift.records.findings import DUPLICATE, SUPPORTING, Finding
from threatsift.records.settings import Settings
from threatsift.triage.allow_list import AllowList
from threatsift.triage.cases import Cases
from threatsift.triage.duplicates import Duplicates


class Triage:
    """`detectors` are those that the user chose, if any."""

    def __init__(self, settings: Settings, detectors: Collection[str], is_live: bool = False) -> None:
        self._settings, self._detectors, self._is_live = settings, tuple(detectors), is_live
        self._allowed = AllowList(settings.allow)

    def applied(self, records: Iterable[Record | datetime]) -> Iterator[Record | Case]:
        # Duplicates go first, or allowing an alert would bring out its duplicate.
        allowed = self._allowed.applied(Duplicates(self._detectors).applied(records))
        joined = Cases(self._settings.include_all, self._is_live).applied(allowed) if self._settings.cases else allowed
        return joined if self._settings.include_all else _without_evidence(joined)


def _without_evidence(records: Iterable[Record | Case]) -> Iterator[Record | Case]:
    """Leave out what only supports or repeats an alert. What was reported as open must still be closed."""
    opened: set[str] = set()
    for record in records:
        if isinstance(record, Finding):
            if record.verdict in (SUPPORTING, DUPLICATE) and record.id not in opened:
                continue
            (opened.add if record.state == "open" else opened.discard)(record.id)
        yield record
