"""Moving the alerts of a `--state` folder of version 1 into the store.

Version 1 kept them in the part `triage` of its save, and what it had reported since in the journal `reported.jsonl`.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any, get_args

from threatsift.memory.store.alerts import Alert, AlertTable
from threatsift.memory.store.database import Store
from threatsift.memory.store.outbox import OUTPUT
from threatsift.records.blocks import Record
from threatsift.records.cases import Case
from threatsift.records.findings import DUPLICATE, SUPPORTING, Finding, FindingKind, time_us, utc_time
from threatsift.records.state import State

_NAME, _JOURNAL = "state folder 1", "reported.jsonl"
_FLOOD_QUIET, _OTHER_QUIET = timedelta(seconds=80), timedelta(days=1)
# By the strongest behaviour of a sign of a controller, and else by verdict.
_KINDS: dict[str, FindingKind] = {
    **{kind: kind for kind in get_args(FindingKind)},
    "sweep": "scan",
    "failed_lookups": "generated names",
    "suspected controller": "controller",
    SUPPORTING: "sensor",
}


def migrate(folder: Path, state: State | None, store: Store) -> set[tuple[str, str]]:
    """Store the folder's alerts, once. Return the id and state of each record whose writing was interrupted."""
    journal = folder / _JOURNAL
    is_old = journal.exists() or (state is not None and state.version == 1)
    if not is_old or is_done(store):
        return set()
    # The last line may have been cut short with the process.
    lines = journal.read_bytes().split(b"\n")[:-1] if journal.exists() else []
    entries = list(map(json.loads, lines))
    alerts = {alert.finding.id: alert for alert in _read_save(state)} if state and state.version == 1 else {}
    interrupted = set()
    for entry in entries:
        if "writing" in entry:
            interrupted.add(tuple(entry["writing"]))
        else:
            record = entry["finding"]
            interrupted.discard((record["id"], record["state"]))
            alerts[record["id"]] = _convert(record, entry["at_us"], is_told=True)

    def change() -> None:
        for alert in alerts.values():
            AlertTable(store).save(alert)
        store.write("INSERT INTO migrations VALUES (?)", _NAME)

    store.transact(change)
    return interrupted


def has_journal(folder: Path) -> bool:
    """Say whether a watch of version 1 was the last to save in this folder."""
    return (folder / _JOURNAL).exists()


def is_done(store: Store) -> bool:
    """Say whether this store already has the alerts of its folder of version 1."""
    return bool(store.read("SELECT 1 FROM migrations WHERE name = ?", _NAME))


def mark_repeats(records: Iterable[Record | Case], interrupted: set[tuple[str, str]]) -> Iterator[Record | Case]:
    """Pass on the records, with `details.repeat` in those that version 1 may have written already."""
    for record in records:
        if isinstance(record, Finding) and (record.id, record.state) in interrupted:
            interrupted.remove((record.id, record.state))
            record = replace(record, details={**record.details, "repeat": True})
        yield record


def remove_journal(folder: Path) -> None:
    """Delete the journal that a folder of version 1 had."""
    (folder / _JOURNAL).unlink(missing_ok=True)


def _read_save(state: State) -> Iterator[Alert]:
    """Yield the save's alerts. Of two with one id, the later is the more recent."""
    now_us, triage = state.values["time_us"], state.parts["triage"]
    ledger = triage.parts["ledger"].values
    for id, (start_us, end_us, victim) in ledger["closed"].items():
        # Only its times were kept. They are enough not to report it again, and as a duplicate it is listed nowhere.
        closed = Finding(
            id=id, detector="", model="", source="", subject=victim or "", alert=False, verdict=DUPLICATE, score=0,
            title="", kind="flood" if victim else "other", start=utc_time(start_us), end=utc_time(end_us),
        )  # fmt: skip
        yield Alert(closed, end_us)
    yield from (_convert(record, now_us, is_told=True) for record in triage.values["cases"] if record["end"])
    held = [record for record, _ in triage.parts["duplicates"].values["held"]]
    yield from (_convert(record, now_us, is_told=False) for record in (*triage.values["withheld"], *held))
    yield from (_convert(record, now_us, is_told=True) for record in ledger["open"])


def _convert(record: Mapping[str, Any], now_us: int, is_told: bool) -> Alert:
    """Work out the fields for triage, which version 1 did not store."""
    finding, details = Finding.from_record(record), record["details"]
    behaviour = next(iter(details.get("behaviours", ())), None)
    kind = _KINDS.get(behaviour or finding.verdict, "controller" if behaviour else "other")
    addresses = (each for each in finding.observables if each.kind in ("address", "network"))
    host = next((each.value for each in addresses if each.role in ("host", "victim")), None)
    ports = [int(each.value.partition("/")[0]) for each in finding.observables if each.kind == "port"]
    # An open finding was stored as it opened, so it may have gone on until the save.
    unseen_us = max(0, now_us - time_us(finding.end)) if finding.end and finding.state == "open" else 0
    finding = replace(
        finding,
        kind="break-in" if details.get("succeeded") else kind,
        host=finding.subject if kind == "guessing" else host,
        ports=tuple(dict.fromkeys([*ports, *details.get("ports", ())])),
        quiet_after=(_FLOOD_QUIET if kind == "flood" else _OTHER_QUIET) + timedelta(microseconds=unseen_us),
        is_row=finding.subject.startswith("row "),
    )
    told = (OUTPUT,) if is_told and finding.verdict != DUPLICATE else ()
    return Alert(finding, time_us(finding.end) if finding.end else now_us, told)
