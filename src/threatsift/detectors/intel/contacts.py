"""The ways in which a host or a page meets an indicator, and what each is worth. The scores are set, not learned."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from threatsift._util.phrases import defang_host_in

HOST = ("host_high", "host_low")
Row = Mapping[str, Any]


class ContactKind(NamedTuple):
    """One way to meet an indicator: its score, and the words for it."""

    score: float
    # The title, around the indicator's kind and value, and what is counted.
    title: str
    unit: str
    remark: str = ""


_INBOUND = "; servers on the Internet get these all day"
CONTACTS = {
    "downloaded": ContactKind(0.97, "Received a file with {}", "download"),
    "requested": ContactKind(0.95, "Requested {}", "HTTP request"),
    "connected": ContactKind(0.9, "Connected to {}", "answered connection"),
    "greeted": ContactKind(0.9, "Opened TLS to {}", "TLS handshake"),
    "addressed": ContactKind(0.85, "Talked to {}", "DNS, HTTP, TLS or SSH message"),
    "logged in": ContactKind(0.95, "Accepted an SSH login from {}", "successful login"),
    "own": ContactKind(0.8, "Is itself {}", "record", ", of traffic with the outside"),
    "tried": ContactKind(0.75, "Tried to reach {}", "attempt", ", unanswered"),
    "looked up": ContactKind(0.7, "Looked up {}", "DNS message"),
    "flagged": ContactKind(0.65, "Was seen by a sensor with {}", "sensor alert"),
    "resolved": ContactKind(0.6, "Looked up a name that leads to {}", "DNS answer"),
    "resembled": ContactKind(0.6, "Used a TLS client with {}", "TLS handshake", "; harmless programs can share one"),
    "served": ContactKind(0.55, "Answered {}", "inbound connection", ", with data in reply"),
    "responded": ContactKind(0.55, "Served {}", "inbound request", ", answered with success"),
    "relayed": ContactKind(
        0.3, "Passed on a lookup of {}", "DNS message", ", as the resolver of a host that is reported"
    ),
    "visited": ContactKind(0.2, "Was sent a request with {}", "inbound request", _INBOUND),
    "knocked": ContactKind(0.1, "Was probed by {}", "inbound attempt", f", with no data in reply{_INBOUND}"),
    "stray": ContactKind(0.1, "Sent stray packets to {}", "flow", ", such as the resets that refuse a probe"),
    "is": ContactKind(0.95, "Is at {}", "address"),
    "posts": ContactKind(0.9, "Sends a form to {}", "form"),
    "runs": ContactKind(0.85, "Loads a script or frame from {}", "script or frame"),
    "redirects": ContactKind(0.85, "Redirects to {}", "redirect"),
    "mentions": ContactKind(0.7, "Has a script that names {}", "mention"),
    "loads": ContactKind(0.65, "Loads a file from {}", "file"),
    "links": ContactKind(0.6, "Links to {}", "link"),
    "carries": ContactKind(0.95, "Carries a file with {}", "attachment"),
    "sent": ContactKind(0.9, "Comes from {}", "sender"),
    "answers": ContactKind(0.9, "Asks for answers to {}", "address"),
    "delivered": ContactKind(0.75, "Was delivered by {}", "relay"),
    "routed": ContactKind(
        0.6, "Passed through {}", "earlier relay", ", by a header that the sender could have written"
    ),
}
_NOUNS = {
    "url": "URL", "email": "mail address", "ja3": "JA3 fingerprint", "ja4": "JA4 fingerprint", "sha256": "SHA-256",
}  # fmt: skip


def write_title(contact: str, kind: str, indicator: str, label: str | None) -> str:
    """Return the title of a finding on this kind of contact with an indicator."""
    shown = indicator if len(indicator) <= 80 else f"{indicator[:79]}…"
    title = CONTACTS[contact].title.format(f"the listed {_NOUNS.get(kind, kind)} {defang_host_in(shown)}")
    return f"{title} ({' '.join(label.split())[:50]})" if label else title
