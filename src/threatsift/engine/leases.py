"""Which machine held an address when, from DHCP."""

import ipaddress
from dataclasses import replace

import polars as pl

from threatsift.records.findings import Finding, time_us
from threatsift.tables.table import Rows
from threatsift.tables.table_set import TableSet
from threatsift.tables.windows import Window
from threatsift.traffic.addresses import halves

_LONGEST_NAME = 253
_TABLES = {"leases": Rows(what="the DHCP leases", group=("src_high", "src_low"), matters=False)}


class Leases:
    def __init__(self, is_live: bool = False) -> None:
        self.tables = TableSet(_TABLES, is_live)
        self._window = Window([self.tables])

    def add(self, leases: pl.DataFrame) -> None:
        self.tables.add("leases", leases)
        self._window = Window([self.tables])

    def find_name(self, address: str) -> str:
        """Return the latest name of the machine at this address, or else the address."""
        high, low = halves(ipaddress.ip_address(address))
        if self._window["leases"].is_empty():
            return address
        rows = self._window["leases"].filter(src_low=pl.lit(low, pl.UInt64), src_high=pl.lit(high, pl.UInt64))
        names = rows.sort("time_us")["host_name"].drop_nulls()
        return str(names[-1])[:_LONGEST_NAME] if len(names) else address

    def name_host(self, finding: Finding) -> Finding:
        """Add the name and the MAC address of the machine that held the finding's subject when it began."""
        try:
            high, low = halves(ipaddress.ip_address(finding.subject))
        except ValueError:
            return finding
        if self._window["leases"].is_empty() or not finding.start:
            return finding
        rows = self._window["leases"].filter(src_low=pl.lit(low, pl.UInt64), src_high=pl.lit(high, pl.UInt64))
        leases = rows.select("time_us", "mac", "host_name").sort(pl.all()).rows()
        start, end = time_us(finding.start), time_us(finding.end or finding.start)
        # Where the log begins later than the lease, its first renewal tells, if the finding still lasted.
        likeliest = [each for each in reversed(leases) if each[0] <= start]
        likeliest += [each for each in leases if start < each[0]]
        if not likeliest or likeliest[0][0] > end:
            return finding
        mac = likeliest[0][1]
        # Not every message of a machine has its name.
        names = (name for _, other, name in (likeliest if mac else likeliest[:1]) if name and other == mac)
        known = {"host_name": next(names, "")[:_LONGEST_NAME], "host_mac": mac}
        return replace(finding, details={**finding.details, **{key: text for key, text in known.items() if text}})
