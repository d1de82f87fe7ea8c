"""The kinds of evidence on a host: how a story tells each, and what to do about it."""

from typing import NamedTuple

from threatsift.records.findings import Finding


class Kind(NamedTuple):
    # With `{peer}`, `{ports}` and `{title}` to fill in.
    phrase: str
    advice: str
    # The share of a full alert's strength that it has.
    weight: float = 1.0


CONTROLLER, BREAK_IN, FLOWS, SENSOR, OTHER = "controller", "break-in", "flows", "sensor", "other"
# A case gives the advice of its first kind in this order.
KINDS = {
    BREAK_IN: Kind(
        "guesses passwords on {peer} and seems to get in",
        "Confirm the login in the target's own log, end the session and change the account's password.",
    ),
    CONTROLLER: Kind(
        "has suspect traffic with {peer}",
        "Find the program on this host that makes these connections. If nobody knows it, isolate the host.",
        # Updaters check in too, so on a large network these would bury the rarer kinds.
        0.94,
    ),
    "tunnel": Kind(
        "tunnels data through DNS to {peer}",
        "Block the domain at the resolver, and find the program on this host that asks for it.",
    ),
    "generated names": Kind(
        "looks up generated names",
        "Check whether any of the names resolved, and find the program on this host that asks for them.",
    ),
    "scan": Kind("scans {ports}", "Ask whether this host is meant to scan. If not, isolate it and see who answered."),
    "guessing": Kind(
        "guesses passwords on {peer}", "Block this address, and search the target's own log for a login from it."
    ),
    "listed": Kind("matches the indicator {peer}", "Check that the indicator is current, then examine the host."),
    "flood": Kind("is the target of a flood", "Check that its service still answers, and filter the flood upstream."),
    # A verdict on one row of a table says less than one on a host's behaviour.
    FLOWS: Kind("has flows that resemble an attack", "Look at the flows before you act: each is judged alone.", 0.6),
    OTHER: Kind("{title}", "Look at the raw evidence."),
    SENSOR: Kind("", "", 0.3),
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


def behaviour_of(finding: Finding) -> str:
    """Return the behaviour that weighed most in a sign of a controller, or "" for any other finding."""
    return str(next(iter(finding.details.get("behaviours", ())), ""))


def phrase_of(finding: Finding) -> str:
    return _PHRASES.get(behaviour_of(finding)) or KINDS[finding.kind].phrase


def peer_values(finding: Finding, kind: str) -> list[str]:
    return [each.value for each in finding.observables if each.role == "peer" and each.kind == kind]


def peer_of(finding: Finding) -> str | None:
    """Return the peer as a story names it."""
    return finding.peer if finding.kind == "listed" else next(iter(finding.peer_names), finding.peer)
