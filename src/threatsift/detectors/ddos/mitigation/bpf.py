"""The capture filter that matches an attack."""

from collections.abc import Sequence

from threatsift.detectors.ddos import vectors

# The mask and value of each TCP vector's flags.
_TCP_FLAGS = {
    vectors.SYN: (0x12, 0x02),
    vectors.SYN_ACK: (0x12, 0x12),
    vectors.ACK: (0x16, 0x10),
    vectors.RST: (0x04, 0x04),
}


def write_filter(victim: str, ports: dict[int, int | None], sources: Sequence[str]) -> str:
    """Write the filter of an attack.

    `ports` has each vector with the port that it aims at, if any, and `sources` is empty unless they are few.
    """
    clauses = list(dict.fromkeys(_write_clause(vector, port, ":" in victim) for vector, port in ports.items()))
    parts = [f"dst {'net' if '/' in victim else 'host'} {victim}"]
    if sources:
        parts.append(_join_with_or([f"src host {source}" for source in sources]))
    return " and ".join([*parts, _join_with_or(clauses)])


def _join_with_or(clauses: list[str]) -> str:
    # In a filter, "and" binds no tighter than "or".
    if len(clauses) == 1:
        return clauses[0]
    return "(" + " or ".join(f"({clause})" if " and " in clause else clause for clause in clauses) + ")"


def _write_clause(vector: int, port: int | None, ipv6: bool) -> str:
    if vector >= vectors.AMPLIFICATION:
        return f"udp src port {vector - vectors.AMPLIFICATION}"
    if vector == vectors.FRAGMENT:
        return "ip6[6] == 44" if ipv6 else "ip[6:2] & 0x1fff != 0"
    if vector == vectors.ICMP:
        return "icmp6" if ipv6 else "icmp"
    if vector == vectors.OTHER_IP:
        return f"not (tcp or udp or {'icmp6' if ipv6 else 'icmp'})"
    protocol = "udp" if vector in (vectors.UDP, vectors.UDP_STREAM) else "tcp"
    clause = f"{protocol} dst port {port}" if port else protocol
    if vector not in _TCP_FLAGS:
        return clause
    mask, value = _TCP_FLAGS[vector]
    # libpcap's tcp[] reads IPv4 only.
    flags = f"{'ip6[53]' if ipv6 else 'tcp[13]'} & {mask:#04x} == {value:#04x}"
    return f"{clause} and {flags}" if port or ipv6 else flags
