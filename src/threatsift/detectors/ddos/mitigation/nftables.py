"""Matches as an nftables table, which can be loaded and deleted without touching any other."""

from collections.abc import Sequence

from threatsift.detectors.ddos.mitigation.matches import FLAG_NAMES, Match, Network, Ranges
from threatsift.traffic.packets.schema import ICMP, ICMPV6, TCP, UDP

_HEADERS = {ICMP: "icmp", TCP: "tcp", UDP: "udp", ICMPV6: "icmpv6"}
# Before fragments are reassembled, at -400, and before connections are tracked.
_HOOK = "type filter hook prerouting priority -450; policy accept;"


def write_nftables(name: str, victim: Network, matches: Sequence[Match]) -> str:
    """Write a table of this name that drops what these matches describe on its way to the victim."""
    rules = "".join(f"    {_write_rule(victim, match)}\n" for match in matches)
    return f"table inet {name} {{\n  chain flood {{\n    {_HOOK}\n{rules}  }}\n}}"


def _write_rule(victim: Network, match: Match) -> str:
    ip, header = "ip" if victim.version == 4 else "ip6", _HEADERS.get(match.protocols[0][0])
    has, lacks = match.flags
    is_implied = match.src_ports or match.dst_ports or match.icmp_types or has or lacks
    parts = {
        f"{ip} daddr": _write_network(victim),
        f"{ip} saddr": _write_set([_write_network(source) for source in match.sources]),
        "meta l4proto": not is_implied and _write_numbers(match.protocols),
        f"{header} sport": _write_numbers(match.src_ports),
        f"{header} dport": _write_numbers(match.dst_ports),
        f"{header} type": _write_numbers(match.icmp_types),
        "tcp flags": (has or lacks) and f"& {_write_flags(has | lacks)} == {_write_flags(has)}",
        "meta length": _write_numbers(match.lengths),
        "ip frag-off & 0x1fff" if victim.version == 4 else "frag frag-off": match.is_fragment and "!= 0",
    }
    return " ".join(f"{name} {value}" for name, value in parts.items() if value) + " counter drop"


def _write_network(network: Network) -> str:
    return str(network if network.num_addresses > 1 else network.network_address)


def _write_flags(bits: int) -> str:
    names = [name for bit, name in FLAG_NAMES.items() if bits & bit]
    return f"({'|'.join(names)})" if len(names) > 1 else "".join(names) or "0"


def _write_numbers(ranges: Ranges) -> str:
    return _write_set([str(first) if first == last else f"{first}-{last}" for first, last in ranges])


def _write_set(members: Sequence[str]) -> str:
    return f"{{ {', '.join(members)} }}" if len(members) > 1 else "".join(members)
