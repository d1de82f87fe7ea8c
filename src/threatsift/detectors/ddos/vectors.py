"""Attack vectors, and what is known about UDP ports."""

import numpy as np

NONE, SYN, SYN_ACK, ACK, RST, ODD_TCP, UDP, UDP_STREAM, ICMP, FRAGMENT, OTHER_IP = range(11)
_NAMES = ("", "syn", "syn-ack", "ack", "rst", "tcp", "udp", "udp", "icmp", "fragment", "other-ip")
# An amplification vector is this plus the service's port.
AMPLIFICATION = 1 << 16

SERVICES = {
    17: "QOTD", 19: "CharGen", 53: "DNS", 69: "TFTP", 111: "Portmap", 123: "NTP", 137: "NetBIOS", 161: "SNMP",
    177: "XDMCP", 389: "CLDAP", 427: "SLP", 443: "QUIC", 500: "ISAKMP", 520: "RIP", 623: "IPMI", 1194: "OpenVPN",
    1434: "MSSQL", 1701: "L2TP", 1900: "SSDP", 3283: "ARMS", 3389: "RDP", 3478: "STUN", 3702: "WS-Discovery",
    4500: "ISAKMP", 5060: "SIP", 5093: "Sentinel", 5351: "NAT-PMP", 5353: "mDNS", 5683: "CoAP", 10001: "Ubiquiti",
    10074: "TP240", 11211: "memcached", 27015: "Steam", 27960: "Quake", 30718: "Lantronix", 32414: "Plex",
    33848: "Jenkins", 37810: "DHDiscover", 47808: "BACnet",
}  # fmt: skip

# Ports of VPNs, calls, games and speed tests: a steady stream to or from one is ordinary.
SESSION_PORTS = (
    443, 500, 1194, 1701, 3389, 3478, 3479, 3480, 3481, 4500, 5001, 5004, 5060, 5201, 8080, 8801, 19302, 19305,
    27015, 27960, 51820,
)  # fmt: skip
# One address can get video and calls from very many servers on these.
MEDIA_PORTS = (443, 3478, 3479, 3480, 3481, 8801, 19302, 19305)
# Servers on these ports get one small request from each of very many clients.
REQUEST_PORTS = (53, 67, 88, 123, 137, 500, 1812, 1813, 3478, 4500, 5060, 5683, 6881, 6969)
# Collectors of logs, metrics and mirrored traffic never reply.
COLLECTOR_PORTS = (
    162,
    514,
    1514,
    2003,
    2055,
    4739,
    4789,
    5140,
    6081,
    6343,
    6831,
    8125,
    9995,
    9996,
    12201,
    25826,
)

IS_SERVICE, IS_SESSION = 1, 2
PORT_TRAITS = np.zeros(1 << 16, np.uint8)
PORT_TRAITS[list(SERVICES)] |= IS_SERVICE
PORT_TRAITS[list(SESSION_PORTS)] |= IS_SESSION


def spell_name(vector: int) -> str:
    """Spell the vector as `details.vectors` does."""
    if vector < AMPLIFICATION:
        return _NAMES[vector]
    port = vector - AMPLIFICATION
    return f"{SERVICES.get(port, f'port-{port}').lower()}-amplification"


def spell_label(vector: int) -> str:
    """Spell the vector as a title does."""
    if vector < AMPLIFICATION:
        return {FRAGMENT: "fragment", OTHER_IP: "IP"}.get(vector, _NAMES[vector].upper()) + " flood"
    port = vector - AMPLIFICATION
    return f"{SERVICES.get(port, f'UDP port {port}')} amplification"
