"""`threatsift.cases` and `threatsift.mark`."""

import os
from datetime import date
from pathlib import Path

from threatsift._util.files import PathLike
from threatsift.engine.watch import migration
from threatsift.errors import UsageError
from threatsift.memory.store.database import FILE_NAME, Store
from threatsift.records.cases import Case
from threatsift.records.marks import Decision, Mark
from threatsift.triage.decisions import join_findings, list_findings, record_decision, select_cases


def cases(
    *wanted: str, state: PathLike | None = None, allow: PathLike | None = None, include_all: bool = False
) -> list[Case]:
    """Return the cases in the folder `state` that nobody has marked benign, the new ones first.

    `wanted` picks some by their ids or hosts. `include_all` adds those that are marked benign, and
    `allow` is the path of an allow-list.
    """
    store = open_store(state)
    found = join_findings(store, list_findings(store, os.fspath(allow) if allow else None, include_all))
    return select_cases(found, wanted) if wanted else found


def mark(
    id: str,
    decision: Decision,
    *,
    state: PathLike | None = None,
    note: str | None = None,
    until: str | date | None = None,
    all_hosts: bool = False,
) -> list[Mark]:
    """Record a decision on the finding or case with this id, and return a mark for each host, peer and kind.

    `benign` silences them, `malicious` and `investigating` are shown with them, and `open` takes a decision back.
    `until` is a date, a time or a span such as "30d". `all_hosts` marks the peer for every host.
    """
    return record_decision(open_store(state), id, decision, note, until, all_hosts)


def open_store(state: PathLike | None) -> Store:
    """Open the store of a folder that a scan or a watch has written, even while one of them is running."""
    if not state:
        raise UsageError("give the folder of an earlier scan or watch with --state DIR")
    folder = Path(state)
    if not ((folder / FILE_NAME).exists() or migration.has_journal(folder)):
        raise UsageError(f"{folder} holds no state; run scan or watch with --state {folder} first")
    store = Store(str(folder))
    if migration.has_journal(folder) and not migration.is_done(store):
        from threatsift.engine.watch.state_folder import StateFolder

        with StateFolder(str(folder)) as old, old.explain_errors():
            migration.migrate(folder, old.load(), store)
    return store
