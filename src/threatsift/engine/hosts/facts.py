"""Keeping the facts on each host, and adding them to its findings."""

import ipaddress
from dataclasses import replace
from typing import Any

import polars as pl

from threatsift.engine.hosts import downloads, naming
from threatsift.records.findings import Finding, time_us
from threatsift.tables.table_set import TableSet
from threatsift.tables.windows import Window
from threatsift.traffic.addresses import split_address

_TABLES = {"leases": naming.LEASES, "logons": naming.LOGONS, "downloads": downloads.TABLE}
# By the kind of event: its table, and what makes rows of it.
_EXTRACTORS = {
    "leases": ("leases", naming.extract_leases),
    "kerberos": ("logons", naming.extract_from_kerberos),
    "ntlm": ("logons", naming.extract_from_ntlm),
    "downloads": ("downloads", downloads.extract_from_files),
    "http": ("downloads", downloads.extract_from_http),
}


class HostFacts:
    """The leases, logons and downloads of one timeline."""

    def __init__(self, is_live: bool = False) -> None:
        self.tables = TableSet(_TABLES, is_live)
        self._window = Window([self.tables])

    def add(self, kind: str, events: pl.DataFrame) -> None:
        """Keep what these events say of their hosts, if anything."""
        if kind in _EXTRACTORS:
            name, extract = _EXTRACTORS[kind]
            rows = extract(events)
            if rows.height:
                self.tables.add(name, rows)
                self._window = Window([self.tables])

    def describe_host(self, finding: Finding) -> Finding:
        """Add the name, MAC address, user and downloads that the finding's subject had at the time."""
        try:
            high, low = split_address(ipaddress.ip_address(finding.subject))
        except ValueError:
            return finding
        if not finding.start:
            return finding
        start_us, end_us = time_us(finding.start), time_us(finding.end or finding.start)
        leases, logons, fetched = (self._list_rows(name, high, low) for name in _TABLES)
        known: dict[str, Any] = naming.name_host(leases, logons, start_us, end_us)
        known["downloads"] = downloads.list_downloads(fetched, start_us, end_us)
        return replace(finding, details={**finding.details, **{key: value for key, value in known.items() if value}})

    def find_name(self, address: str) -> str:
        """Return the latest name of the machine at this address, or else the address."""
        leases = self._list_rows("leases", *split_address(ipaddress.ip_address(address)))
        names = [(row["time_us"], row["host_name"]) for row in leases if row["host_name"]]
        return str(max(names)[1]) if names else address

    def _list_rows(self, name: str, high: int, low: int) -> list[dict[str, Any]]:
        rows = self._window[name]
        if rows.is_empty():
            return []
        near = (rows["src_low"].to_numpy() == low).nonzero()[0]
        return [row for row in rows[near].iter_rows(named=True) if row["src_high"] == high] if len(near) else []
