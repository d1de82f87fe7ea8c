"""The allow-list line that would silence a finding."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from threatsift.errors import UsageError
from threatsift.records.findings import Finding
from threatsift.triage.allow_list import AllowList
from threatsift.triage.kinds import BREAK_IN, peer_values

# Allowing the target of these would hide every other attack on it.
_BY_ACTOR = ("scan", "guessing", BREAK_IN, "flood", "generated names")
_WHOLE_HOST = "silences everything on this host"


class Line(NamedTuple):
    entry: str
    # What else it silences, if that is much.
    caution: str = ""


def silencing_line(finding: Finding) -> Line | None:
    """The narrowest entry that an allow-list really matches, if the finding has any."""
    for line in _candidates(finding):
        with suppress(UsageError):
            if line.entry.isprintable() and AllowList(lines=[line.entry]).find_entry(finding.observables):
                return line
    return None


def _candidates(finding: Finding) -> Iterator[Line]:
    host, by_actor = finding.host, finding.kind in _BY_ACTOR
    if host and by_actor:
        yield Line(host, _WHOLE_HOST)
    caution = "silences all that is aimed at this target" * by_actor
    for kind in ("url", "commit", "domain", "hash"):
        yield from (Line(each.value, caution) for each in finding.observables if each.kind == kind)
    for address in peer_values(finding, "address"):
        server = f"[{address}]" if ":" in address else address
        yield from (Line(f"{server}:{port}", caution) for port in finding.ports)
        yield Line(address, caution)
    if host:
        yield Line(host, _WHOLE_HOST)
