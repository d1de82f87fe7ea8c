"""What the names in Wireshark's Protocol column say about the transport and the server's port."""

import re

from threatsift.traffic.packets.schema import TCP, UDP

# An application that is not listed here, and IP whose payload Wireshark does not name.
APPLICATION, BARE_IP = -1, 255

_ON_IP = {
    "ICMP": 1, "IGMP": 2, "DVMRP": 2, "TCP": 6, "MPTCP": 6, "IGRP": 9, "UDP": 17, "RTP": 17, "RTCP": 17, "DTLS": 17,
    "DCCP": 33, "RSVP": 46, "GRE": 47, "PPP": 47, "ESP": 50, "AH": 51, "NHRP": 54, "ICMPV6": 58, "EIGRP": 88,
    "OSPF": 89, "ETHERIP": 97, "PIM": 103, "IPCOMP": 108, "VRRP": 112, "CARP": 112, "SCTP": 132, "MIPV6": 135,
    "UDP-LITE": 136, "HIP": 139, "IP": BARE_IP,
}  # fmt: skip
_ON_TCP = {"HTTP": 80, "TLS": 443, "SSL": 443, "SSH": 22, "FTP": 21, "SMTP": 25, "SMB": 445, "TELNET": 23}
# Above all the services that amplify, and the collectors that never reply.
_ON_UDP = {
    "CHARGEN": 19, "DNS": 53, "DHCP": 67, "BOOTP": 67, "TFTP": 69, "PORTMAP": 111, "NTP": 123, "NBNS": 137,
    "BROWSER": 138, "SNMP": 161, "XDMCP": 177, "CLDAP": 389, "SRVLOC": 427, "QUIC": 443, "GQUIC": 443, "HTTP3": 443,
    "ISAKMP": 500, "SYSLOG": 514, "RIP": 520, "DHCPV6": 547, "RMCP": 623, "IPMB": 623, "IPMI": 623, "ASF": 623,
    "OPENVPN": 1194, "L2TP": 1701, "RADIUS": 1812, "SSDP": 1900, "CFLOW": 2055, "RDPUDP": 3389, "STUN": 3478,
    "CLASSIC-STUN": 3478, "SIP": 5060, "NAT-PMP": 5351, "MDNS": 5353, "LLMNR": 5355, "COAP": 5683, "SFLOW": 6343,
    "BT-DHT": 6881, "MEMCACHE": 11211, "GELF": 12201, "COLLECTD": 25826, "QUAKE3": 27960, "BACNET": 47808,
    "BVLC": 47808, "WIREGUARD": 51820,
}  # fmt: skip
_KNOWN: dict[str, tuple[int, int | None]] = {
    **{name: (protocol, None) for name, protocol in _ON_IP.items()},
    **{name: (TCP, port) for name, port in _ON_TCP.items()},
    **{name: (UDP, port) for name, port in _ON_UDP.items()},
}


def look_up_protocol(shown: str) -> tuple[int, int | None]:
    """Return the protocol and the port.

    A name may have a version (`TLSv1.3`), a payload (`SIP/SDP`) or a tunnel (`GTP <TCP>`) with it.
    """
    name = shown.upper().rpartition("<")[2].strip("> ")
    stems = (name, re.sub(r"V\d.*|[-/ +].*", "", name), re.sub(r"\d.*", "", name))
    return next((_KNOWN[stem] for stem in stems if stem in _KNOWN), (APPLICATION, None))
