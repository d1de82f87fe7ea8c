"""The kinds of evidence on a host: how a story tells each, and what to do about it."""

from typing import NamedTuple

from threatsift.records.findings import Finding


class EvidenceKind(NamedTuple):
    """How one kind of evidence is told and weighed."""

    # With `{peer}` and `{title}` to fill in. It is empty where the story has words of its own.
    phrase: str
    advice: str
    # The ATT&CK technique of a finding that names none of its own.
    technique: str | None = None
    # The share of a full alert's strength that it has.
    weight: float = 1.0


CONTROLLER, BREAK_IN, FLOWS, SENSOR, OTHER = "controller", "break-in", "flows", "sensor", "other"
FLOOD_KINDS = ("flood", "flooding")
# In a case, what another host did to this one.
REACHED = "reached"
# A case gives the advice of its first kind in this order.
KINDS = {
    "share encryption": EvidenceKind(
        "seems to encrypt files on {peer}",
        "Take this host off the network now, and keep the share's snapshots and backups out of its reach.",
        "T1486",
        1.15,
    ),
    BREAK_IN: EvidenceKind(
        "guesses passwords on {peer} and seems to get in",
        "Confirm the login in the target's own log, end the session and change the account's password.",
        "T1110",
    ),
    "credential theft": EvidenceKind(
        "goes after accounts on {peer}",
        "Ask whether an administrator did this. If not, isolate the host and change the passwords that were at stake.",
        "T1003",
    ),
    "lateral movement": EvidenceKind(
        "moves to {peer}",
        "Ask whether an administrator did this. If not, isolate this host and those it reached, and lock the account.",
        "T1021",
    ),
    CONTROLLER: EvidenceKind(
        "has suspect traffic with {peer}",
        "Find the program on this host that makes these connections. If nobody knows it, isolate the host.",
        "T1071",
        # Updaters check in too, so on a large network these would bury the rarer kinds.
        0.94,
    ),
    "upload": EvidenceKind(
        "uploads to {peer}", "Ask the host's user about the upload. If nobody meant it, block the destination.", "T1048"
    ),
    "tunnel": EvidenceKind(
        "tunnels data through DNS to {peer}",
        "Block the domain at the resolver, and find the program on this host that asks for it.",
        "T1071.004",
    ),
    "icmp tunnel": EvidenceKind(
        "tunnels data through ICMP to {peer}",
        "Block the peer at the firewall, and find the program on this host that sends these packets.",
        "T1095",
    ),
    "long connection": EvidenceKind(
        "holds a long connection to {peer}", "Find the program on this host that holds the connection.", "T1071", 0.94
    ),
    "generated names": EvidenceKind(
        "looks up generated names",
        "Check whether any of the names resolved, and find the program on this host that asks for them.",
        "T1568.002",
    ),
    "look-alike": EvidenceKind(
        "looks up {peer}, which passes for your own domain",
        "Block the domain, and ask the host's user whether they followed a link there or typed a password.",
        "T1583.001",
    ),
    "scan": EvidenceKind(
        "", "Ask whether this host is meant to scan. If not, isolate it and see who answered.", "T1046"
    ),
    "guessing": EvidenceKind(
        "guesses passwords on {peer}",
        "Block this address, and search the target's own log for a login from it.",
        "T1110",
    ),
    "message": EvidenceKind(
        "{title}", "Remove these messages from all mailboxes, block their links, and ask who clicked.", "T1566"
    ),
    "listed": EvidenceKind(
        "matches the indicator {peer}", "Check that the indicator is current, then examine the host."
    ),
    "flooding": EvidenceKind(
        "floods {peer}", "Stop this host's traffic at your edge, and find the program that sends it.", "T1498"
    ),
    "flood": EvidenceKind(
        "is the target of a flood", "Check that its service still answers, and filter the flood upstream.", "T1498"
    ),
    # A verdict on one row of a table says less than one on a host's behaviour.
    FLOWS: EvidenceKind(
        "has flows that resemble an attack", "Look at the flows before you act: each is judged alone.", weight=0.6
    ),
    OTHER: EvidenceKind("{title}", "Look at the raw evidence."),
    REACHED: EvidenceKind("", "Find out what the other host did here.", weight=0.6),
    SENSOR: EvidenceKind("", "", weight=0.3),
}
# By the behaviour that weighed most in a finding of a controller.
_PHRASES = {
    "check_ins": "checks in with {peer}",
    "retries": "keeps trying to reach {peer}",
    "repeats": "repeats one exchange with {peer}",
    "heartbeat": "holds a connection open to {peer}",
    "upload": "uploads to {peer}",
    "failed_lookups": "makes a burst of failed lookups",
}


def get_behaviour(finding: Finding) -> str:
    """Return the behaviour that weighed most in a sign of a controller, or "" for any other finding."""
    return str(next(iter(finding.details.get("behaviours", ())), ""))


def get_phrase(finding: Finding) -> str:
    """Return the words in which a story tells of this finding, with `{peer}` and `{title}` to fill in."""
    return _PHRASES.get(get_behaviour(finding)) or KINDS[finding.kind].phrase


def list_peer_values(finding: Finding, kind: str) -> list[str]:
    """Return the peer's observables of one kind, such as its addresses."""
    return [each.value for each in finding.observables if each.role == "peer" and each.kind == kind]


def get_peer_name(finding: Finding) -> str | None:
    """Return the peer as a story names it."""
    return finding.peer if finding.kind == "listed" else next(iter(finding.peer_names), finding.peer)
