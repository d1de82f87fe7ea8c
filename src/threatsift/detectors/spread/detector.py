"""The spread detector: it keeps acts, sessions and actions on files, and reports each host once for each verdict."""

from collections.abc import Iterable, Iterator

import polars as pl

from threatsift.detectors.spread import acts, contacts, encryption
from threatsift.detectors.spread.describing import describe_signs
from threatsift.detectors.spread.excuses import add_excuses
from threatsift.detectors.spread.history import add_history
from threatsift.detectors.spread.rules import drop_mistyped_logons, keep_numerous
from threatsift.detectors.spread.signs import COLUMNS
from threatsift.detectors.table_detector import TableDetector
from threatsift.records.batches import EventBatch, FlowBatch
from threatsift.records.findings import Finding
from threatsift.tables.windows import Window
from threatsift.traffic.flows.roles import adopt_neighbours

# What only sessions have, and what only the memory tells.
_UNKNOWN = pl.DataFrame(schema={"sent": pl.Int64, "received": pl.Int64, "path": pl.String})


class SpreadDetector(TableDetector[FlowBatch | EventBatch]):
    """The detector of lateral movement and of the encryption of shared files."""

    tables = {**contacts.TABLES, "acts": acts.TABLE, "files": encryption.TABLE}  # noqa: RUF012
    needs_lone_packets = False
    takes_samples = False

    def update(self, batch: FlowBatch | EventBatch) -> Iterable[Finding]:
        if isinstance(batch, FlowBatch):
            for name, rows in contacts.extract_contacts(adopt_neighbours(batch.flows, ipv4_prefix=16)).items():
                self.evidence.add(name, rows)
            return ()
        self.evidence.add("acts", acts.extract_acts(batch.kind, batch.events))
        if batch.kind == "smb":
            self.evidence.add("files", encryption.extract_actions(batch.events))
        return ()

    def judge(self, window: Window, include_all: bool) -> Iterator[Finding]:
        sessions = contacts.find_sessions(window["sessions"]) if window["sessions"].height else pl.DataFrame()
        parts = [rows for rows in _collect_signs(window, sessions) if rows.height]
        signs = keep_numerous(pl.concat([*parts, _UNKNOWN], how="diagonal_relaxed")) if parts else pl.DataFrame()
        if signs.is_empty():
            return
        signs = add_excuses(signs, window["acts"], sessions, window["clients"])
        if self.context.memory:
            signs = add_history(signs, self.context.memory)
        least = 0 if include_all else self.least_score
        for identity, score, fields in describe_signs(signs, self.model.threshold):
            if score >= least:
                yield self.finding(identity, score, **fields)


def _collect_signs(window: Window, sessions: pl.DataFrame) -> Iterator[pl.DataFrame]:
    if sessions.height:
        yield sessions.filter(~pl.col("to_server")).drop("to_server")
    if window["acts"].height:
        yield drop_mistyped_logons(window["acts"])[COLUMNS]
    for part in window.split_by_host():
        if part["files"].height:
            yield encryption.find_encryption(part["files"])
