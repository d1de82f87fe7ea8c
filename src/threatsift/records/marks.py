"""A person's decision, and what it is about."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from threatsift.records.findings import SCHEMA, Finding, iso_time, make_finding_id

# `open` takes an earlier decision back.
Decision = Literal["benign", "malicious", "investigating", "open"]
# The host of a mark for all hosts, and the peer of one on behaviour that has no single peer.
ANY = "*"
_MOST_PORTS = 3


@dataclass(frozen=True)
class Scope:
    """A kind of finding between a host and a peer. Unlike a finding's id, it stays the same from day to day."""

    kind: str
    host: str
    # A name or an address. Without one, it is "port" and the ports, `ANY`, or "item" and a page's or a row's digest.
    peer: str

    @property
    def is_item(self) -> bool:
        """Say whether it is about a page, a message or the like, and not about a host."""
        return self.peer.startswith("item ")

    @property
    def has_peer(self) -> bool:
        """Say whether it names one peer."""
        return not (self.peer == ANY or self.is_item or self.peer.startswith("port "))


@dataclass(frozen=True)
class Mark:
    """A decision on a scope, when it was `made`, and `until` when it holds."""

    scope: Scope
    decision: Decision
    note: str | None
    until: datetime | None
    made: datetime

    @property
    def has_expired(self) -> bool:
        """Say whether its time has passed."""
        return self.until is not None and self.until <= datetime.now(UTC)

    @property
    def silences(self) -> bool:
        """Say whether it keeps findings back. A listed indicator is another's decision, which no mark overrules."""
        return self.decision == "benign" and self.scope.kind != "listed"

    def to_record(self) -> dict[str, Any]:
        """Return the mark as a JSON object."""
        host, peer = (None if each == ANY else each for each in (self.scope.host, self.scope.peer))
        return {
            "type": "mark", "schema": SCHEMA, "decision": self.decision, "kind": self.scope.kind, "host": host,
            "peer": peer, "note": self.note, "until": iso_time(self.until), "made": iso_time(self.made),
        }  # fmt: skip


def list_scopes(finding: Finding) -> list[Scope]:
    """Return a scope for each way in which the finding's peer is known. A new mark takes the first."""
    if finding.host is None and finding.end is None:
        # Another page or message may come under the same name and id.
        host, peers = finding.subject, [f"item {make_finding_id(finding.id, finding.title, *finding.observables)}"]
    else:
        host, peers = finding.host or finding.subject, _list_peers(finding)
    # Excusing a program that lists accounts must not excuse the theft of their hashes.
    techniques = finding.details.get("techniques") if finding.kind == "credential theft" else None
    kind = f"{finding.kind} ({techniques[0]})" if techniques else finding.kind
    return [Scope(kind, _make_storable(host), _make_storable(peer)) for peer in peers]


def _list_peers(finding: Finding) -> list[str]:
    """Return its names before its addresses, which many sites may share. Without one peer, its ports stand in."""
    if finding.kind == "listed" and finding.peer:
        return [finding.peer]
    if (finding.peer and len(finding.victims) <= 1) or finding.kind == "flows":
        seen = [each for each in finding.observables if each.role == "peer"]
        peers = [each.value for kind in ("domain", "address") for each in seen if each.kind == kind]
        return peers or [finding.peer or ANY]
    if 0 < len(finding.ports) <= _MOST_PORTS:
        return [f"port {','.join(map(str, sorted(finding.ports)))}"]
    return [ANY]


def _make_storable(text: str) -> str:
    """Spell out the bytes of a file's name that are no text, which SQLite refuses."""
    return text.encode(errors="backslashreplace").decode()
