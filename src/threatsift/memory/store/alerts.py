"""The table of alerts: a row for each time that a behaviour was raised."""

import json
from dataclasses import dataclass, replace

from threatsift.memory.store.database import Store, make_placeholders
from threatsift.records.findings import Finding, time_us
from threatsift.records.marks import list_scopes

_SAME_PEER = """
    FROM alert_peers WHERE scope_host = ?4 AND peer = own.value AND (own.key = 0 OR is_best_name) AND (kind = ?5 OR ?6)
"""
_FIND_PAST = f"""
    SELECT min((SELECT min(began_us) {_SAME_PEER})), max(EXISTS (
        SELECT 1 {_SAME_PEER} AND began_us < ?1 AND (ended_us < ?2 OR (began_us <= ?3 AND raised_us < ?1))
    )) FROM json_each(?7) AS own
"""


@dataclass(frozen=True)
class Alert:
    """A stored finding. Supporting evidence and findings that are kept back are stored too."""

    finding: Finding
    # The traffic's time when it was first seen. For what has no time, such as a page, it is that of the scan.
    raised_us: int
    # The recipients in the outbox that were sent its `open` record.
    told: tuple[str, ...] = ()
    # Whether it was over when it was stored, as all alerts of a scan are. The life cycle of a watch passes over those.
    is_scanned: bool = False
    # Its row, once it is saved.
    number: int | None = None


class AlertTable:
    """The queries on alerts. Those for the life cycle leave out what scans stored."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def save(self, alert: Alert) -> Alert:
        """Add the alert or replace its row, and return it with its number."""
        finding = alert.finding
        due = finding.end + finding.quiet_after if finding.end and finding.quiet_after is not None else None
        times = {"start_us": finding.start, "end_us": finding.end, "due_us": due}
        scopes = list_scopes(finding)
        row = {
            "number": alert.number,
            "finding": json.dumps(finding.to_stored()),
            **{name: getattr(finding, name) for name in ("id", "key", "host")},
            "kind": scopes[0].kind,
            "aliases": json.dumps(finding.aliases),
            "scope_host": scopes[0].host,
            "peers": json.dumps([scope.peer for scope in scopes]),
            "is_alert": finding.alert,
            "is_open": finding.state == "open",
            **{name: time and time_us(time) for name, time in times.items()},
            "raised_us": alert.raised_us,
            "told": json.dumps(alert.told),
            "is_scanned": alert.is_scanned,
        }
        statement = f"INSERT OR REPLACE INTO alerts ({', '.join(row)}) VALUES ({make_placeholders(row)})"
        return replace(alert, number=self._store.write(statement, *row.values()))

    def get(self, number: int) -> Alert | None:
        """Return the alert in this row, if it is still there."""
        return next(iter(self._select("number = ?", number)), None)

    def find_same(self, finding: Finding) -> list[Alert]:
        """Return the alerts whose key is the finding's key or an alias of it, or which have that key as an alias."""
        keys = finding.key, *finding.aliases
        has_alias = "aliases != '[]' AND ? IN (SELECT value FROM json_each(aliases))"
        return [
            *self._select_live(f"key IN ({make_placeholders(keys)})", *keys),
            *self._select_live(f"host = ? AND {has_alias}", finding.host, finding.key),
        ]

    def find_on_host(self, host: str | None, since_us: int) -> list[Alert]:
        """Return the host's alerts that are open, or that lasted until this time or later."""
        return self._select_live("host = ? AND (is_open OR end_us >= ?)", host, since_us)

    def find_of_kind(self, kind: str, since_us: int) -> list[Alert]:
        """Return the alerts of this kind that are open, or that lasted until this time or later."""
        return self._select_live("kind = ? AND (is_open OR end_us >= ?)", kind, since_us)

    def find_recent(self, since_us: int) -> list[Alert]:
        """Return the alerts that are open, or that lasted until this time or later."""
        return self._select_live("is_open OR end_us >= ?", since_us)

    def find_open(self) -> list[Alert]:
        """Return the open alerts, whether or not anyone was told of them."""
        return self._select("is_open")

    def find_untold(self) -> list[Alert]:
        """Return the open alerts that nobody has been told of."""
        return self._select("is_open AND told = '[]'")

    def find_overdue(self, now_us: int) -> list[Alert]:
        """Return the open alerts that have been quiet for long enough to close."""
        return self._select("is_open AND due_us < ?", now_us)

    def find_by_id(self, id: str) -> Alert | None:
        """Return the alert that was last stored under this id."""
        return next(iter(self._select("number = (SELECT max(number) FROM alerts WHERE id = ? AND is_alert)", id)), None)

    def find_latest_of_each(self) -> list[Alert]:
        """Return for each id the alert or the supporting evidence that lasted longest."""
        # With max(), SQLite takes the other columns from the row that has the maximum.
        latest = (
            "SELECT number, max(coalesce(end_us, raised_us)) FROM alerts WHERE is_alert OR kind = 'sensor' GROUP BY id"
        )
        return self._select(f"number IN (SELECT number FROM ({latest}))")

    def find_past(
        self, finding: Finding, of_same_kind: bool, day_us: int, end_us: int, long_ago_us: int
    ) -> tuple[int | None, bool]:
        """Return when the first alert on this finding's host and peer began, and whether one came before `day_us`.

        Two peers are the same if the best name of one is among those of the other. Behaviour without a peer must
        also be of the same kind. An alert that lasted until `end_us` may be this same one from another scan, and
        counts only if it began before `long_ago_us`.
        """
        scopes = list_scopes(finding)
        takes_any_kind = scopes[0].has_peer and not of_same_kind
        about = scopes[0].host, scopes[0].kind, takes_any_kind, json.dumps([scope.peer for scope in scopes])
        [(first_us, has_alerted)] = self._store.read(_FIND_PAST, day_us, end_us, long_ago_us, *about)
        return first_us, bool(has_alerted)

    def find_latest_us(self, now_us: int) -> int:
        """Return the latest end of an alert that does not lie in the future, or 0."""
        return int(self._store.read("SELECT coalesce(max(end_us), 0) FROM alerts WHERE end_us <= ?", now_us)[0][0])

    def remove_scanned(self, finding: Finding, day_us: int) -> None:
        """Delete what a scan stored under this id, if that ended on the same day and this finding spans it."""
        start_us, end_us = (time and time_us(time) for time in (finding.start, finding.end))
        is_spanned = "end_us IS NULL OR (start_us >= ?2 AND end_us <= ?3 AND end_us / ?4 = ?3 / ?4)"
        statement = f"DELETE FROM alerts WHERE id = ?1 AND is_scanned AND ({is_spanned})"
        self._store.write(statement, finding.id, start_us, end_us, day_us)

    def find_last_number(self) -> int:
        """Return the number of the last row, or 0."""
        return int(self._store.read("SELECT coalesce(max(number), 0) FROM alerts")[0][0])

    def forget(self, before_us: int) -> None:
        """Delete the closed alerts that ended before this time."""
        self._store.write("DELETE FROM alerts WHERE NOT is_open AND end_us < ?", before_us)

    def forget_timeless(self, before_us: int) -> None:
        """Delete the alerts on pages and the like that were stored before this time."""
        self._store.write("DELETE FROM alerts WHERE end_us IS NULL AND raised_us < ?", before_us)

    def _select_live(self, condition: str, *values: object) -> list[Alert]:
        return self._select(f"NOT is_scanned AND ({condition})", *values)

    def _select(self, condition: str, *values: object) -> list[Alert]:
        # Sorting here leaves SQLite free to use the index that suits the condition.
        rows = self._store.read(
            f"SELECT number, finding, raised_us, told, is_scanned FROM alerts WHERE {condition}", *values
        )
        return [
            Alert(
                Finding.from_record(json.loads(finding)), raised_us, tuple(json.loads(told)), bool(is_scanned), number
            )
            for number, finding, raised_us, told, is_scanned in sorted(rows)
        ]
