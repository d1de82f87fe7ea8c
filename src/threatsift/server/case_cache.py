"""The ranked cases of a store, kept ready so that a page need not join months of alerts."""

import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from threatsift.errors import ThreatsiftError
from threatsift.memory.allow_list_path import recall_allow_list
from threatsift.memory.store.database import Store
from threatsift.memory.store.marks import MarkTable
from threatsift.records.cases import Case
from threatsift.records.findings import Finding
from threatsift.records.marks import ANY, Mark, Scope, list_scopes
from threatsift.triage.cases.campaigns import is_campaign_alert
from threatsift.triage.cases.joining import Cases
from threatsift.triage.decisions import list_findings
from threatsift.triage.recall import Recall

# A request waits for fresh cases if they take less than this to join. Otherwise a thread joins them.
_QUICK_S = 0.3
# That thread looks for changes this often, and rests this many times as long as it worked.
_POLL_S, _REST_FACTOR = 1, 10
# What is new depends on the date, and an allow-list's entries expire.
_OLDEST_S = 600


class Index:
    """How stored findings hang together, which no mark changes."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        # The ids of the alerts that a mark of each scope would cover.
        self.by_scope: dict[Scope, list[str]] = {}
        # By id, the hosts and peers through which a finding bears on other cases.
        self.ties: dict[str, set[str]] = {}
        for finding in findings:
            peers = (each.value for each in finding.observables if each.role == "peer" and each.kind != "port")
            self.ties[finding.id] = {*_list_owners(finding), *finding.peer_names, *peers}
            scopes = list_scopes(finding) if finding.alert else []
            hosts, names = {ANY, *(each.host for each in scopes)}, {ANY, *(each.peer for each in scopes)}
            for host, name in product(hosts, names) if scopes else ():
                self.by_scope.setdefault(Scope(finding.kind, host, name), []).append(finding.id)

    def find_tied(self, some: Iterable[Finding], among: Iterable[Finding]) -> list[Finding]:
        """Return the findings that share a host or a peer with some others."""
        shared = set().union(*(self.ties[each.id] for each in some))
        return [each for each in among if not shared.isdisjoint(self.ties[each.id])]


@dataclass(frozen=True)
class CaseList:
    """The stored findings at one moment, and their cases. An alert that is about no host is a case by itself."""

    findings: Sequence[Finding]
    index: Index
    # The marks that the findings and the cases reflect.
    marks: frozenset[Mark]
    cases: Sequence[Case]
    # The cases of the alerts that are marked benign. One may share its id with an open case of the same host.
    benign: Sequence[Case]

    def find_case(self, id: str) -> Case | None:
        """Return the open case with this id, or else the benign one."""
        return next((case for case in (*self.cases, *self.benign) if case.id == id), None)


class CaseCache:
    """Holds the case list of a store that other processes go on writing. Marks show at once, and new alerts soon."""

    def __init__(self, store: Store, allow: str | None = None) -> None:
        self.store, self._allow = store, allow
        self._lock, self._joining, self._closed = threading.Lock(), threading.Lock(), threading.Event()
        self._version: object = None
        self._case_list = CaseList((), Index(()), frozenset(), (), ())
        self._joined_at = self._cost_s = 0.0
        self.refresh()

    def get_case_list(self) -> CaseList:
        """Return the cases with the marks as they are now."""
        if self._cost_s < _QUICK_S:
            self.refresh()
        with self._lock:
            marks = self._read_marks()
            if marks != self._case_list.marks:
                self._case_list = self._apply_marks(self._case_list, marks)
            return self._case_list

    def refresh(self) -> None:
        """Join the cases again if another process has changed the store or the allow-list."""
        with self._joining:
            version = self._read_version()
            if version == self._version and time.monotonic() < self._joined_at + _OLDEST_S:
                return
            began_s, marks = time.thread_time(), self._read_marks()
            findings = list_findings(self.store, self._allow, include_all=True)
            case_list = CaseList(findings, Index(findings), marks, *_join_apart(findings))
            with self._lock:
                self._case_list, self._version = case_list, version
            self._joined_at, self._cost_s = time.monotonic(), time.thread_time() - began_s

    def keep_fresh(self, say: Callable[[str], None]) -> None:
        """Refresh the cases until `close` is called. Each new kind of failure is said once."""
        last_fault = None
        while not self._closed.wait(max(_POLL_S, _REST_FACTOR * self._cost_s)):
            try:
                if self._cost_s >= _QUICK_S:
                    self.refresh()
                last_fault = None
            except ThreatsiftError as error:
                if str(error) != last_fault:
                    say(f"{error}; the console shows the cases that it read before")
                last_fault = str(error)

    def close(self) -> None:
        """End `keep_fresh`."""
        self._closed.set()

    def _read_version(self) -> object:
        """Return something that changes whenever the store or the allow-list does."""
        allow = self._allow or (self.store.folder and recall_allow_list(self.store.folder))
        changed_ns = allow and Path(allow).exists() and Path(allow).stat().st_mtime_ns
        return self.store.read("PRAGMA data_version"), allow, changed_ns

    def _read_marks(self) -> frozenset[Mark]:
        return frozenset(mark for mark in MarkTable(self.store).list_all() if not mark.has_expired)

    def _apply_marks(self, case_list: CaseList, marks: frozenset[Mark]) -> CaseList:
        """Join again only the cases that the changed marks touch."""
        index, recall = case_list.index, Recall(self.store)
        ids = {id for mark in marks ^ case_list.marks for id in index.by_scope.get(mark.scope, ())}
        marked = {
            each.id: replace(recall.annotate(each), is_new=each.is_new) for each in case_list.findings if each.id in ids
        }
        findings = [marked.get(each.id, each) for each in case_list.findings]
        # A case names the hosts that share its controller, so theirs change too, and need their own neighbours.
        owners = {owner for each in index.find_tied(marked.values(), findings) for owner in _list_owners(each)}
        owned = (each for each in findings if not owners.isdisjoint(_list_owners(each)))

        def renew(old: Sequence[Case], new: Sequence[Case]) -> list[Case]:
            kept = (case for case in old if _get_owner(case) not in owners)
            return _rank([*kept, *(case for case in new if _get_owner(case) in owners)])

        cases, benign = _join_apart(index.find_tied(owned, findings))
        return CaseList(findings, index, marks, renew(case_list.cases, cases), renew(case_list.benign, benign))


def join_cases(findings: Iterable[Finding]) -> list[Case]:
    """Return the ranked cases of these findings, with a case by itself for each alert that is about no host."""
    cases, loose = Cases(numbers_backwards=True), []
    for finding in findings:
        cases.add(finding)
        if finding.alert and not (finding.host or is_campaign_alert(finding)):
            loose.append(_wrap_alert(finding))
    return _rank([*cases.rank(), *loose])


def is_loose(case: Case) -> bool:
    """Tell whether the case only wraps an alert that is about no host and in no campaign, such as a page."""
    return case.id == case.timeline[0].id


def _wrap_alert(alert: Finding) -> Case:
    fields = {name: getattr(alert, name) for name in ("id", "subject", "score", "title", "state", "start", "end")}
    case = Case(**fields, host_name=None, findings=(alert.id,), kinds=(alert.kind,), related=(), timeline=(alert,))
    return case.with_memory([alert])


def _join_apart(findings: Sequence[Finding]) -> tuple[list[Case], list[Case]]:
    """Return the cases of the findings that stand, and those of the findings that a mark silences."""
    return (
        join_cases(each for each in findings if not _is_silenced(each)),
        join_cases(filter(_is_silenced, findings)),
    )


def _is_silenced(finding: Finding) -> bool:
    return finding.mark == "benign" and finding.kind != "listed"


def _list_owners(finding: Finding) -> tuple[str, ...]:
    """Return the names of the cases that a finding can be part of. Any message may join any campaign."""
    if finding.host:
        return finding.host, *finding.victims
    return ("campaigns" if is_campaign_alert(finding) else finding.id,)


def _get_owner(case: Case) -> str:
    return case.subject if case.timeline[0].host else _list_owners(case.timeline[0])[0]


def _rank(cases: Iterable[Case]) -> list[Case]:
    """Rank as `cases` does. A lone alert's score cannot be compared with a case's, so the cases come first."""
    return sorted(
        cases,
        key=lambda case: (case.is_new is False, is_loose(case), -case.score, -len(case.kinds), case.subject, case.id),
    )
