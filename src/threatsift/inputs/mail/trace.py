"""The headers that servers add on the way: `Received`, and the `Authentication-Results` of RFC 8601.

Each server writes above what it got, so whatever stands below the receiver's own headers may be the sender's invention.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import NamedTuple

from threatsift.records.mail import Authentication, Relay

Fields = Sequence[tuple[str, str]]

_MOST_RELAYS = 20
# Private, local and shared addresses, and those between the servers of Microsoft 365.
_INTERNAL = [
    ip_network(network)
    for network in (
        "0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12", "192.168.0.0/16",
        "::/127", "fc00::/7", "fe80::/10", "2603:1000::/24",
    )
]  # fmt: skip
_MICROSOFT = (".outlook.com", ".office365.com", ".office365.us")
_FROM_CLAUSE = re.compile(r"from\s+(\S+)(.*?)(?:\sby\s|$)", re.I)
_BY_CLAUSE = re.compile(r"(?:^|\s)by\s+([\w.:-]+)", re.I)
_GREETING = re.compile(r"\b[eh][he]lo[= ]\S+", re.I)
_BRACKETED = re.compile(r"[\[(](?:IPv6:)?([\da-f:.]{3,45})[\])]", re.I)
_REVERSE_NAME = re.compile(r"\((?:[^\s(@]++@)?([\w.-]+?)\.? \[")
_COMMENT = re.compile(r'\([^()]*\)|"[^"]*"')
_RESULT = re.compile(r"\s*(spf|dkim|dmarc|arc)(?:/\d+)?\s*=\s*(\w+)", re.I)
_PROPERTY = re.compile(r"\b(smtp\.mailfrom|header\.(?:d|i|from))\s*=\s*(?:[^\s@]*@)?([\w.-]+)", re.I)
_POLICY = re.compile(r"\bdmarc=[^;]{0,300}?\b(?:p|action|policy\.dmarc)=(?:o|pct\.)?(none|quarantine|reject)", re.I)
# Other headers of the receiver may stand between its Received and its results.
_TRACE_HEADERS = ("received-spf", "return-path", "delivered-to", "arc-", "x-", "dkim-filter", "dmarc-filter")


class _Hop(NamedTuple):
    """One Received header. `relay` is None if the message came from inside the receiver's own network."""

    position: int
    receiver: str
    relay: Relay | None


class Trace(NamedTuple):
    """What the trace headers say."""

    relays: tuple[Relay, ...]
    authentication: Authentication


def read_trace(fields: Fields) -> Trace:
    """Read the relays, and the results that the receiving server itself recorded."""
    hops = [_read_hop(position, value) for position, (name, value) in enumerate(fields) if name == "received"]
    relays = tuple(dict.fromkeys(hop.relay for hop in hops if hop.relay))[:_MOST_RELAYS]
    results = "; ".join(_find_own_results(fields, hops))
    return Trace(relays, _parse_results(results))


def _read_hop(position: int, header: str) -> _Hop:
    by, origin = _BY_CLAUSE.search(header), _FROM_CLAUSE.match(header)
    receiver = by[1].lower() if by else ""
    if not origin:
        return _Hop(position, receiver, None)
    # The name with which a server greets is its own claim. The receiver writes what it saw in the brackets after it.
    seen = _GREETING.sub("", origin[2])
    address = next(_find_ip_addresses(f"{seen} {origin[1]}"), None)
    reverse = _REVERSE_NAME.search(seen)
    name = reverse[1].lower() if reverse and "." in reverse[1] else ""
    if not address or any(address in network for network in _INTERNAL) or _are_siblings(name, receiver):
        return _Hop(position, receiver, None)
    return _Hop(position, receiver, Relay(str(address), name))


def _find_ip_addresses(text: str) -> Iterator[IPv4Address | IPv6Address]:
    for written in _BRACKETED.findall(text):
        with suppress(ValueError):
            address = ip_address(written)
            yield getattr(address, "ipv4_mapped", None) or address


def _are_siblings(host: str, receiver: str) -> bool:
    """Return whether a host is the receiver, or is named under the same domain."""
    parent = receiver.partition(".")[2] if receiver.count(".") > 1 else receiver
    return bool(host and parent) and f".{host}".endswith(f".{parent}")


def _find_own_results(fields: Fields, hops: list[_Hop]) -> list[str]:
    """Return the Authentication-Results that the receiver wrote.

    Those above the header that records the message's arrival from outside are certainly its own. Gmail and Sendmail
    write theirs directly below it, so without any above, the next one counts if it bears the receiver's name.
    """
    headers = [(position, value) for position, (name, value) in enumerate(fields) if name == "authentication-results"]
    arrival = next((hop for hop in hops if hop.relay), None)
    if not headers or not arrival:
        return [value for _, value in headers[:1]]
    position, first = headers[0]
    server = _name_server(first)
    if position < arrival.position:
        return [value for at, value in headers if at < arrival.position and _name_server(value) == server]
    is_next = all(name.startswith(_TRACE_HEADERS) for name, _ in fields[arrival.position + 1 : position])
    # Microsoft 365 writes no name.
    is_named = _are_siblings(server, arrival.receiver) if server else arrival.receiver.endswith(_MICROSOFT)
    return [first] if is_next and is_named else []


def _name_server(results: str) -> str:
    name = _COMMENT.sub("", results).partition(";")[0].lower().split()
    return name[0] if name and "=" not in name[0] else ""


def _split_results(results: str) -> Iterator[tuple[str, str, dict[str, str]]]:
    """Yield each check's method, its result and the domains that it names. Comments may quote the sender's text."""
    for clause in _COMMENT.sub("", _COMMENT.sub("", results)).lower().split(";"):
        if result := _RESULT.match(clause):
            yield result[1], result[2], dict(_PROPERTY.findall(clause))


def _parse_results(results: str) -> Authentication:
    checks = list(_split_results(results))
    first = {method: (result, domains) for method, result, domains in reversed(checks)}
    unchecked: tuple[None, dict[str, str]] = (None, {})
    spf, dkim, dmarc, arc = (first.get(method, unchecked) for method in ("spf", "dkim", "dmarc", "arc"))
    passed = [domains for method, result, domains in checks if (method, result) == ("dkim", "pass")]
    signers = (domains.get("header.d") or domains.get("header.i") for domains in passed)
    policy = _POLICY.search(results)
    return Authentication(
        spf=spf[0],
        spf_domain=spf[1].get("smtp.mailfrom", ""),
        dkim="pass" if passed else dkim[0],
        signers=tuple(dict.fromkeys(filter(None, signers))),
        dmarc=dmarc[0],
        dmarc_domain=dmarc[1].get("header.from", ""),
        policy=policy[1].lower() if policy else None,
        arc=arc[0],
    )
