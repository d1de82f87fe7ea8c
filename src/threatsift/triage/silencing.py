"""The allow-list line that would silence a finding."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from threatsift.errors import UsageError
from threatsift.records.findings import Finding
from threatsift.triage.allow_list import AllowList
from threatsift.triage.kinds import list_peer_values

# The peers of these change from day to day.
_BY_KIND = ("scan", "flood", "generated names")


class Line(NamedTuple):
    """An entry for an allow-list."""

    entry: str
    # What else it silences, if that is much.
    caution: str = ""


def suggest_line(finding: Finding) -> Line | None:
    """Return the narrowest entry that an allow-list really matches, if the finding has any."""
    for line in _list_candidates(finding):
        with suppress(UsageError):
            if line.entry.isprintable() and AllowList(lines=[line.entry]).find_entry(finding):
                return line
    return None


def _list_candidates(finding: Finding) -> Iterator[Line]:
    by_kind = Line(f"{finding.host} {finding.kind}", f"silences this host's every finding of the kind {finding.kind}")
    if finding.host and finding.kind in _BY_KIND:
        yield by_kind
    peers = [
        each.value for kind in ("url", "commit", "domain", "hash") for each in finding.observables if each.kind == kind
    ]
    for address in list_peer_values(finding, "address"):
        server = f"[{address}]" if ":" in address else address
        peers += [*(f"{server}:{port}" for port in finding.ports), address]
    if finding.host:
        yield from (Line(f"{finding.host} to {peer}") for peer in peers)
        yield by_kind
    yield from (Line(peer, "silences it for every host" if finding.end else "") for peer in peers)
