"""The table of alerts: a row for each time that a behaviour was raised."""

import json
from dataclasses import dataclass, replace

from threatsift.memory.store.database import Store, placeholders
from threatsift.records.findings import Finding, time_us


@dataclass(frozen=True)
class Alert:
    """A stored finding. Supporting evidence and findings that are kept back are stored too."""

    finding: Finding
    # The traffic's time when it was first seen.
    raised_us: int
    # The recipients in the outbox that were sent its `open` record.
    told: tuple[str, ...] = ()
    # Its row, once it is saved.
    number: int | None = None


class AlertTable:
    def __init__(self, store: Store) -> None:
        self._store = store

    def save(self, alert: Alert) -> Alert:
        """Add the alert or replace its row, and return it with its number."""
        finding = alert.finding
        due = finding.end + finding.quiet_after if finding.end and finding.quiet_after is not None else None
        times = {"start_us": finding.start, "end_us": finding.end or finding.start, "due_us": due}
        row = {
            "number": alert.number,
            "finding": json.dumps(finding.to_stored()),
            **{name: getattr(finding, name) for name in ("id", "key", "kind", "host")},
            "aliases": json.dumps(finding.aliases),
            "is_open": finding.state == "open",
            **{name: time and time_us(time) for name, time in times.items()},
            "raised_us": alert.raised_us,
            "told": json.dumps(alert.told),
        }
        statement = f"INSERT OR REPLACE INTO alerts ({', '.join(row)}) VALUES ({placeholders(row)})"
        return replace(alert, number=self._store.write(statement, *row.values()))

    def get(self, number: int) -> Alert | None:
        return next(iter(self._select("number = ?", number)), None)

    def find_same(self, finding: Finding) -> list[Alert]:
        """Return the alerts whose key is the finding's key or an alias of it, or which have that key as an alias."""
        keys = finding.key, *finding.aliases
        return [
            *self._select(f"key IN ({placeholders(keys)})", *keys),
            *self._select("host = ? AND ? IN (SELECT value FROM json_each(aliases))", finding.host, finding.key),
        ]

    def find_on_host(self, host: str | None, since_us: int) -> list[Alert]:
        """Return the host's alerts that are open, or that lasted until this time or later."""
        return self._select("host = ? AND (is_open OR end_us >= ?)", host, since_us)

    def find_of_kind(self, kind: str, since_us: int) -> list[Alert]:
        return self._select("kind = ? AND (is_open OR end_us >= ?)", kind, since_us)

    def find_recent(self, since_us: int) -> list[Alert]:
        return self._select("is_open OR end_us >= ?", since_us)

    def find_open(self) -> list[Alert]:
        return self._select("is_open")

    def find_untold(self) -> list[Alert]:
        """Return the open alerts that nobody has been told of."""
        return self._select("is_open AND told = '[]'")

    def find_overdue(self, now_us: int) -> list[Alert]:
        return self._select("is_open AND due_us < ?", now_us)

    def find_last_number(self) -> int:
        return int(self._store.read("SELECT coalesce(max(number), 0) FROM alerts")[0][0])

    def forget(self, before_us: int) -> None:
        """Delete the closed alerts that ended before this time."""
        self._store.write("DELETE FROM alerts WHERE NOT is_open AND end_us < ?", before_us)

    def _select(self, condition: str, *values: object) -> list[Alert]:
        # Sorting here leaves SQLite free to use the index that suits the condition.
        rows = self._store.read(f"SELECT number, finding, raised_us, told FROM alerts WHERE {condition}", *values)
        return [
            Alert(Finding.from_record(json.loads(finding)), raised_us, tuple(json.loads(told)), number)
            for number, finding, raised_us, told in sorted(rows)
        ]
