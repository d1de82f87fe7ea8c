"""Listing the cases that a store holds, and recording what a person decides about them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from typing import get_args

from threatsift._util.phrases import join_words, quote
from threatsift.errors import StateError, UsageError
from threatsift.memory.allow_list_path import recall_allow_list
from threatsift.memory.store.alerts import AlertTable
from threatsift.memory.store.database import Store
from threatsift.memory.store.marks import MarkTable
from threatsift.records.cases import Case
from threatsift.records.findings import Finding, time_us, utc_time
from threatsift.records.marks import ANY, Decision, Mark, Scope, list_scopes
from threatsift.triage.cases.joining import Cases
from threatsift.triage.expiry import parse_expiry, parse_span
from threatsift.triage.recall import Recall
from threatsift.triage.suppression import Suppression

LONGEST_NOTE = 2000


def list_findings(store: Store, allow: str | None = None, include_all: bool = False) -> list[Finding]:
    """Return the latest form of each stored alert and its supporting evidence, as they stand today.

    What is marked benign is left out unless `include_all` is set, and what the allow-list names always is. Without
    `allow`, that is the list of the folder's latest scan or watch.
    """
    allow = allow or (recall_allow_list(store.folder) if store.folder else None)
    table, recall = AlertTable(store), Recall(store)
    suppression = Suppression(allow, None if include_all else recall)
    now = datetime.now(UTC)
    latest = utc_time(table.find_latest_us(time_us(now)))
    findings = []
    for alert in table.find_latest_of_each():
        if suppression.find_cause(alert.finding):
            continue
        finding = recall.annotate(replace(alert.finding, raised=utc_time(alert.raised_us)))
        # What was new on an earlier day is new no longer.
        today = latest if finding.end else now
        is_stale = alert.raised_us < time_us(recall.find_midnight(today))
        if is_stale and finding.first_seen and finding.first_seen <= today - timedelta(days=1):
            finding = replace(finding, is_new=False)
        # A scan cannot know whether the behaviour has ended, so it counts as open for as long as a watch would wait.
        if alert.is_scanned and finding.end and finding.quiet_after:
            finding = replace(finding, state="open" if finding.end + finding.quiet_after >= latest else "closed")
        findings.append(finding)
    return findings


def join_findings(store: Store, findings: Sequence[Finding]) -> list[Case]:
    """Return the cases that the findings of `list_findings` make, the new ones first, ready to be marked by id."""
    cases = Cases(numbers_backwards=True)
    for finding in findings:
        cases.add(finding)
    ranked = cases.rank()
    with suppress(StateError):  # on a full disk they cannot be marked either, but they can still be read
        Recall(store).note_shown(ranked)
    return ranked


def select_cases(cases: Sequence[Case], wanted: Sequence[str]) -> list[Case]:
    """Return the cases with these ids, of these hosts, or with these alerts. A word that fits none is an error."""
    words = {word.strip().lower() for word in wanted}
    names = [{case.id, case.subject.lower(), (case.host_name or case.id).lower(), *case.findings} for case in cases]
    unknown = words.difference(*names)
    if unknown:
        raise UsageError(f"no case has the id or the host {quote(min(unknown))}; --all adds those marked benign")
    return [case for case, own in zip(cases, names, strict=True) if own & words]


def record_decision(
    store: Store,
    id: str,
    decision: Decision,
    note: str | None = None,
    until: str | date | None = None,
    all_hosts: bool = False,
) -> list[Mark]:
    """Mark a finding, or each alert that a case held when it was last shown, and return the marks.

    `open` removes the marks that hold for them, and returns those with that decision.
    """
    if decision not in get_args(Decision):
        raise UsageError(f"the decision is {join_words(get_args(Decision), 'or')}, not {quote(str(decision))}")
    if note and len(note) > LONGEST_NOTE:
        raise UsageError(f"a note may have at most {LONGEST_NOTE:,} characters")
    table, now = MarkTable(store), datetime.now(UTC)
    expiry = None if until is None else _read_until(until, now)
    alerts = _find_scopes(store, id)

    def take_back() -> list[Mark]:
        marks = table.find(scope for scopes in alerts for scope in scopes)
        for mark in marks:
            table.remove(mark.scope)
        return [Mark(mark.scope, "open", note, None, now) for mark in marks]

    def decide() -> list[Mark]:
        marks = {}
        for scopes in alerts:
            # This host's earlier marks on the peer would outrank the new one.
            for scope in scopes:
                table.remove(scope)
            scope = replace(scopes[0], host=ANY) if all_hosts and scopes[0].has_peer else scopes[0]
            marks[scope] = Mark(scope, decision, note, expiry, now)
        for mark in marks.values():
            table.save(mark)
        return list(marks.values())

    if all_hosts and decision != "open" and not any(scopes[0].has_peer for scopes in alerts):
        raise UsageError("--all-hosts marks a peer, and this has no single peer; use an allow-list for a port or range")
    return store.transact(take_back if decision == "open" else decide)


def _find_scopes(store: Store, id: str) -> Sequence[list[Scope]]:
    """Return the scopes of each alert that this id stands for."""
    wanted = id.strip().lower()
    if wanted.isascii():
        alert = AlertTable(store).find_by_id(wanted)
        alerts = [list_scopes(alert.finding)] if alert else MarkTable(store).find_shown(wanted)
        if alerts:
            return alerts
    raise UsageError(f"{store.folder} has no alert or case with the id {quote(id)}; `threatsift cases` lists them")


def _read_until(until: str | date, now: datetime) -> datetime:
    span = parse_span(until) if isinstance(until, str) else None
    try:
        return now + span if span is not None else parse_expiry(until)
    except (ValueError, OverflowError):
        raise UsageError(
            f"--until takes a date such as 2027-06-30, a time, or a span such as 30d, not {quote(str(until))}"
        ) from None
