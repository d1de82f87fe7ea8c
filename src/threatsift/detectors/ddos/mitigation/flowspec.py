"""Matches as BGP FlowSpec routes (RFC 8955 and 8956), and a victim's blackhole route, in the syntax of ExaBGP."""

from collections.abc import Sequence

from threatsift.detectors.ddos.mitigation.matches import FLAG_NAMES, Match, Network, Ranges
from threatsift.traffic.packets.schema import ICMP, TCP, UDP

_PROTOCOLS = {ICMP: "icmp", TCP: "tcp", UDP: "udp"}
# The next hops that routers are commonly set up to discard: RFC 5635 for IPv4, and RFC 6666 for IPv6.
_DISCARD_HOPS = {4: "192.0.2.1", 6: "100::1"}


def write_flowspec(victim: Network, matches: Sequence[Match]) -> str:
    """Write one route a line. A route has at most one source."""
    return "\n".join(_write_route(victim, match, source) for match in matches for source in match.sources or [None])


def write_blackhole(victim: Network) -> str:
    """Write the route that asks a neighbour to drop all traffic to the victim, by the community of RFC 7999."""
    return f"route {victim} next-hop {_DISCARD_HOPS[victim.version]} community [ 65535:666 no-export ];"


def _write_route(victim: Network, match: Match, source: Network | None) -> str:
    has, lacks = match.flags
    flags = [name for bit, name in FLAG_NAMES.items() if has & bit]
    flags += [f"!{name}" for bit, name in FLAG_NAMES.items() if lacks & bit]
    protocol = _PROTOCOLS.get(match.protocols[0][0]) if len(match.protocols) == 1 else None
    parts = {
        "destination": victim,
        "source": source,
        "protocol" if victim.version == 4 else "next-header": protocol or _write_numbers(match.protocols),
        "source-port": _write_numbers(match.src_ports),
        "destination-port": _write_numbers(match.dst_ports),
        "icmp-type": _write_numbers(match.icmp_types),
        "tcp-flags": flags and f"[ {'&'.join(flags)} ]",
        "packet-length": _write_numbers(match.lengths),
        "fragment": match.is_fragment and "is-fragment",
    }
    conditions = " ".join(f"{name} {value};" for name, value in parts.items() if value)
    return f"route {{ match {{ {conditions} }} then {{ discard; }} }}"


def _write_numbers(ranges: Ranges) -> str:
    terms = [f"={first}" if first == last else f">={first}&<={last}" for first, last in ranges]
    return f"[ {' '.join(terms)} ]" if len(terms) > 1 else "".join(terms)
