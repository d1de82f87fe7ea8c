"""The allow-list line that would silence a finding."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from threatsift.errors import UsageError
from threatsift.records.findings import Finding
from threatsift.triage.allow_list import AllowList
from threatsift.triage.kinds import BREAK_IN, host_of, kind_of, peer_values, ports_of

# Allowing the target of these would hide every other attack on it.
_BY_ACTOR = ("scan", "guessing", BREAK_IN, "flood", "generated names")


class Line(NamedTuple):
    entry: str
    # Whether it silences all that is found on the host.
    is_whole_host: bool = False


def silencing_line(finding: Finding) -> Line | None:
    """The narrowest entry that an allow-list really matches, if the finding has any."""
    for line in _candidates(finding):
        with suppress(UsageError):
            if line.entry.isprintable() and AllowList(lines=[line.entry]).entry_for(finding.observables):
                return line
    return None


def _candidates(finding: Finding) -> Iterator[Line]:
    if kind_of(finding) not in _BY_ACTOR:
        for kind in ("url", "commit", "domain"):
            yield from (Line(each.value) for each in finding.observables if each.kind == kind)
        for address in peer_values(finding, "address"):
            server = f"[{address}]" if ":" in address else address
            yield from (Line(f"{server}:{port}") for port in ports_of(finding))
            yield Line(address)
    if host := host_of(finding):
        yield Line(host, is_whole_host=True)
