"""The table of people's decisions, and of the cases that they have been shown."""

import json
from collections.abc import Iterable
from dataclasses import astuple

from threatsift.memory.store.database import Store
from threatsift.records.findings import time_us, utc_time
from threatsift.records.marks import ANY, Decision, Mark, Scope

_COLUMNS = "kind, host, peer, decision, note, until_us, made_us"


class MarkTable:
    """The queries on marks, and on the cases that were shown."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def save(self, mark: Mark) -> None:
        """Add the mark, in place of any with the same scope."""
        times = mark.until and time_us(mark.until), time_us(mark.made)
        values = *astuple(mark.scope), mark.decision, json.dumps(mark.note), *times
        self._store.write(f"INSERT OR REPLACE INTO marks ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?)", *values)

    def remove(self, scope: Scope) -> None:
        """Delete the mark with exactly this scope, if there is one."""
        self._store.write("DELETE FROM marks WHERE kind = ? AND host = ? AND peer = ?", *astuple(scope))

    def find(self, scopes: Iterable[Scope]) -> list[Mark]:
        """Return the marks that cover any of these scopes, expired ones too. The narrowest comes first."""
        query = f"SELECT {_COLUMNS} FROM marks WHERE kind = ? AND host IN (?, ?) AND peer IN (?, ?)"
        rows = (row for each in scopes for row in self._store.read(query, each.kind, each.host, ANY, each.peer, ANY))
        marks = (_read_mark(*row) for row in dict.fromkeys(rows))
        return sorted(marks, key=lambda mark: (mark.scope.host == ANY, mark.scope.peer == ANY))

    def list_all(self) -> list[Mark]:
        """Return every mark, expired ones too, the latest first."""
        return [_read_mark(*row) for row in self._store.read(f"SELECT {_COLUMNS} FROM marks ORDER BY made_us DESC")]

    def has_kind(self, kind: str) -> bool:
        """Say whether any mark is on this kind of finding."""
        return bool(self._store.read("SELECT 1 FROM marks WHERE kind = ? LIMIT 1", kind))

    def note_shown(self, case_id: str, scopes: Iterable[list[Scope]], now_us: int) -> None:
        """Remember the scopes of each alert in a case, so that its mark covers only what a person could see."""
        stored = json.dumps([[astuple(scope) for scope in own] for own in scopes])
        self._store.write("INSERT OR REPLACE INTO shown_cases VALUES (?, ?, ?)", case_id, stored, now_us)

    def find_shown(self, case_id: str) -> list[list[Scope]]:
        """Return the scopes of each alert that the case held when it was last shown."""
        rows = self._store.read("SELECT scopes FROM shown_cases WHERE id = ?", case_id)
        return [[Scope(*scope) for scope in own] for (stored,) in rows for own in json.loads(stored)]

    def forget_shown(self, before_us: int) -> None:
        """Forget the cases that last changed before this time."""
        self._store.write("DELETE FROM shown_cases WHERE shown_us < ?", before_us)


def _read_mark(
    kind: str, host: str, peer: str, decision: Decision, note: str, until_us: int | None, made_us: int
) -> Mark:
    until = None if until_us is None else utc_time(until_us)
    return Mark(Scope(kind, host, peer), decision, json.loads(note), until, utc_time(made_us))
