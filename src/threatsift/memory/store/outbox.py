"""The records that wait for the output and for each hook. One is deleted only after it has been delivered."""

import json
from typing import NamedTuple

from threatsift.memory.store.database import Store
from threatsift.records.findings import Finding

# The recipient that stands for what `watch` writes or yields. The others are hooks.
OUTPUT = "output"


class Letter(NamedTuple):
    """A waiting record, and its row."""

    number: int
    finding: Finding


class Outbox:
    """One recipient's records, in the order in which they were put."""

    def __init__(self, store: Store, recipient: str) -> None:
        self._store, self._recipient = store, recipient

    def __len__(self) -> int:
        return int(self._store.read("SELECT count(*) FROM outbox WHERE recipient = ?", self._recipient)[0][0])

    def holds(self, id: str) -> bool:
        """Say whether a record of this finding is still waiting."""
        query = "SELECT 1 FROM outbox WHERE recipient = ? AND json_extract(finding, '$.id') = ? LIMIT 1"
        return bool(self._store.read(query, self._recipient, id))

    def put(self, finding: Finding) -> None:
        """Add a record at the end."""
        self._store.write(
            "INSERT INTO outbox (recipient, finding) VALUES (?, ?)", self._recipient, json.dumps(finding.to_stored())
        )

    def peek(self) -> Letter | None:
        """Return the first record, and leave it in place."""
        query = "SELECT number, finding FROM outbox WHERE recipient = ? ORDER BY number LIMIT 1"
        for number, finding in self._store.read(query, self._recipient):
            return Letter(number, Finding.from_record(json.loads(finding)))
        return None

    def remove(self, letter: Letter) -> None:
        """Delete a record that has been delivered."""
        self._store.write("DELETE FROM outbox WHERE number = ?", letter.number)
