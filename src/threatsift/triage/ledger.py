"""What a watch has reported, so that rows which are read again after a restart report nothing twice."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

from threatsift.records.blocks import Record
from threatsift.records.cases import Case
from threatsift.records.findings import Finding, time_us
from threatsift.records.state import State

_MOST_CLOSED = 50_000
# How long the detectors have to find again what opened after the last save, in the traffic's time.
_REFIND_US = 180_000_000
# A flood's id depends on when it began, which rows that arrive in other batches can shift.
_SAME_FLOOD_US = 60_000_000


class _Closed(NamedTuple):
    start_us: int
    end_us: int
    victim: str | None


class Ledger:
    """`on_entry` is told before and after each record is written. `replay` takes the entries since the snapshot."""

    def __init__(self, on_entry: Callable[[dict[str, Any]], None]) -> None:
        self.open: dict[str, Finding] = {}
        self._closed: dict[str, _Closed] = {}
        # By victim, the floods that had closed when this run began.
        self._floods: dict[str, list[_Closed]] = {}
        # Open findings that no detector knows, and when each is to be closed.
        self._orphans: dict[str, int] = {}
        # The id and state of what was being written when the last run was killed.
        self._interrupted: set[tuple[str, str]] = set()
        self._on_entry, self._entries, self._now_us = on_entry, 0, 0

    def applied(self, records: Iterable[Record | Case]) -> Iterator[Record | Case]:
        is_repeat = False
        for record in records:
            if isinstance(record, Finding) and not record.is_row:
                self._orphans.pop(record.id, None)
                if not (is_repeat := self._is_repeat(record)):
                    self._on_entry({"writing": (key := (record.id, record.state))})
                    is_told = key in self._interrupted
                    yield replace(record, details={**record.details, "repeat": True}) if is_told else record
                    self._interrupted.discard(key)
                    self._note(record)
                    self._entries += 1
                    self._on_entry({"number": self._entries, "at_us": self._now_us, "finding": record.to_stored()})
            # A case follows the finding that changed it.
            elif not (is_repeat := is_repeat and isinstance(record, Case)):
                yield record

    def overdue(self, now: datetime) -> list[Finding]:
        """The closing records of the findings that no detector has found again."""
        self._now_us = time_us(now)
        due = [id for id, due_us in self._orphans.items() if due_us <= self._now_us]
        self._orphans = {id: due_us for id, due_us in self._orphans.items() if due_us > self._now_us}
        return [replace(self.open[id], state="closed") for id in due]

    def snapshot(self) -> State:
        opened = [finding.to_stored() for finding in self.open.values()]
        values = {"entries": self._entries, "open": opened, "closed": dict(self._closed), "orphans": {**self._orphans}}
        return State(1, values)

    def restore(self, state: State, stopped_detectors: Collection[str]) -> None:
        state.require(1)
        self.open = {record["id"]: Finding.from_record(record) for record in state.values["open"]}
        self._closed = {id: _Closed(*each) for id, each in state.values["closed"].items()}
        self._entries, self._orphans = state.values["entries"], dict(state.values["orphans"])
        self._orphans |= {id: 0 for id, finding in self.open.items() if finding.detector in stopped_detectors}

    def replay(self, entries: Iterable[dict[str, Any]]) -> list[Finding]:
        """Returns the findings that the snapshot did not have."""
        findings = []
        for entry in entries:
            if "writing" in entry:
                self._interrupted.add(tuple(entry["writing"]))
                continue
            self._interrupted.discard((entry["finding"]["id"], entry["finding"]["state"]))
            if entry["number"] > self._entries:
                self._entries = entry["number"]
                self._note(finding := Finding.from_record(entry["finding"]))
                findings.append(finding)
                self._orphans.pop(finding.id, None)
                if finding.state == "open":
                    self._orphans[finding.id] = entry["at_us"] + _REFIND_US
        for closed in self._closed.values():
            if closed.victim:
                self._floods.setdefault(closed.victim, []).append(closed)
        return findings

    def _is_repeat(self, finding: Finding) -> bool:
        if finding.id in self.open:
            return finding.state == "open"
        if not (new := _span(finding)):
            return False
        # The same id with later traffic is a controller that has come back.
        if (old := self._closed.get(finding.id)) and new.end_us <= old.end_us:
            return True
        return any(
            old.start_us - _SAME_FLOOD_US <= new.start_us <= old.end_us and new.end_us <= old.end_us + _SAME_FLOOD_US
            for old in self._floods.get(new.victim or "", ())
        )

    def _note(self, finding: Finding) -> None:
        self._closed.pop(finding.id, None)
        if finding.state == "open":
            self.open[finding.id] = finding
            return
        self.open.pop(finding.id, None)
        if span := _span(finding):
            self._closed[finding.id] = span
        if len(self._closed) > _MOST_CLOSED:
            del self._closed[next(iter(self._closed))]


def _span(finding: Finding) -> _Closed | None:
    if not (finding.start and finding.end):
        return None
    return _Closed(time_us(finding.start), time_us(finding.end), finding.subject if finding.kind == "flood" else None)
