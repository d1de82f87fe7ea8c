"""Saying in each finding how long its peer has been known to the memory, and to how many hosts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from threatsift._util.phrases import format_count
from threatsift._util.times import HOUR_US
from threatsift.memory.history.summaries import MOST_HOSTS
from threatsift.records.findings import Finding, iso_time, time_us, utc_time

if TYPE_CHECKING:
    from threatsift.memory.view import MemoryView


def add_peer_history(findings: Sequence[Finding], memory: MemoryView) -> list[Finding]:
    """Add a reason, and `peer_first_seen` and `peer_hosts` in the details, to each finding that has one peer."""
    by_hour: dict[int, dict[int, str]] = defaultdict(dict)
    for number, finding in enumerate(findings):
        peer = _find_peer(finding)
        if peer and finding.start and finding.end:
            # What is judged is the finding's last day, which must not count as its own history.
            judged_us = time_us(max(finding.start, finding.end - timedelta(days=1)))
            by_hour[judged_us // HOUR_US][number] = peer
    described = list(findings)
    for hour, peers in by_hour.items():
        days = memory.count_days(hour * HOUR_US)
        if days:
            for number, known in zip(
                peers, memory.look_up(list(peers.values()), hour * HOUR_US).to_dicts(), strict=True
            ):
                described[number] = _add_history(described[number], known, days)
    return described


def _find_peer(finding: Finding) -> str | None:
    """Return the name of a finding's only peer, or else its address."""
    addresses = [each.value for each in finding.observables if (each.kind, each.role) == ("address", "peer")]
    if not finding.peer or finding.kind in ("scan", "guessing", "break-in", "sensor"):
        return None
    return finding.peer_names[0] if finding.peer_names else addresses[0] if len(addresses) == 1 else None


def _add_history(finding: Finding, known: Mapping[str, Any], days: int) -> Finding:
    # A tunnel or a CDN has a new name each time, and then its domain says more.
    of_domain = known["first_us"] is None and known["site_first_us"] is not None
    first_us, seen_days, hosts = (
        known[f"site_{name}" if of_domain else name] for name in ("first_us", "days", "hosts")
    )
    first = None if first_us is None else utc_time(first_us)
    if first is None:
        reason = f"the peer is new here: no host used it in the {format_count(days, 'day')} remembered"
    else:
        users = format_count(hosts, "host") + (" or more" if hosts >= MOST_HOSTS else "")
        what = "its domain" if of_domain else "the peer"
        how_often = f"on {seen_days:,} of {format_count(days, 'day')}"
        reason = f"{what} has been known here since {first:%Y-%m-%d}, {how_often}, to {users}"
    details = {**finding.details, "peer_first_seen": iso_time(first), "peer_hosts": hosts}
    return replace(finding, reasons=(*finding.reasons, reason), details=details)
