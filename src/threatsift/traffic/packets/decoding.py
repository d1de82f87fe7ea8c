"""From frames to packets: link layers, tunnels, IP and the transport header.

Lengths come from the headers, never from the number of bytes that were captured.
"""

from typing import Any

import numpy as np

from threatsift._util.arrays import Array
from threatsift._util.kernels import fingerprint, int64, mix, parser
from threatsift.traffic.packets.framing import IMPOSSIBLE_TIME, NO_TIME
from threatsift.traffic.packets.schema import (
    FIRST_FRAGMENT,
    GRE,
    ICMP,
    ICMPV6,
    IPV4_PREFIX,
    LATER_FRAGMENT,
    MIN_PAYLOAD_BYTES,
    SCTP,
    TCP,
    UDP,
    WHOLE,
)
from threatsift.traffic.services import UNSEEN

DECODED, NOT_IP, CUT_SHORT, MALFORMED, BAD_TIME, UNTIMED, TUNNEL_REST, UNKNOWN_LINK = range(8)
SKIP_REASONS = {
    NOT_IP: "not IP",
    CUT_SHORT: "cut before the end of the IP header",
    MALFORMED: "malformed IP header",
    BAD_TIME: "impossible timestamp",
    UNTIMED: "no timestamp",
    TUNNEL_REST: "second fragment of a tunnelled packet",
}

# Later fragments carry no ports, so they borrow those of their first fragment.
FRAGMENT_PORTS = np.dtype([("key", "u8"), ("src_port", "u2"), ("dst_port", "u2"), ("is_unwrapped", "?")], align=True)

# A layer is named by its EtherType. Ours, for layers that have none, lie above 0xFFFF.
_IPV4, _ARP, _IPV6, _ETHERNET, _PPP, _PPPOE = 0x0800, 0x0806, 0x86DD, 0x6558, 0x880B, 0x8864
_VLAN, _QINQ, _OLD_QINQ, _VNTAG, _MPLS, _MPLS_MULTICAST = 0x8100, 0x88A8, 0x9100, 0x8926, 0x8847, 0x8848
_ERSPAN_2, _ERSPAN_3 = 0x88BE, 0x22EB
_ANY_IP, _NOTHING, _TOO_SHORT, _UNKNOWN_LINK = range(0x10000, 0x10004)

_WRAPPERS = (_VLAN, _QINQ, _OLD_QINQ, _VNTAG, _ANY_IP, _MPLS, _MPLS_MULTICAST, _PPPOE, _PPP)

_IP_IN_IP, _IPV6_IN_IP = 4, 41
_VXLAN_PORTS = (4789, 8472)  # the standard's, and the default of Linux
_GENEVE_PORT, _GTP_U_PORT = 6081, 2152
_MAX_LAYERS = 16
_MAX_NEW_GRE_PEERS = 32
_MAX_TUNNELS = 4


@parser
def _be16(data: Array, at: int) -> Any:
    # An unsigned index spares the test for one that counts from the end.
    return int64(data[np.uint64(at)]) << 8 | int64(data[np.uint64(at + 1)])


@parser
def _be32(data: Array, at: int) -> Any:
    return _be16(data, at) << 16 | _be16(data, at + 2)


@parser
def _be64(data: Array, at: int) -> Any:
    return np.uint64(_be32(data, at)) << np.uint64(32) | np.uint64(_be32(data, at + 4))


@parser
def _find_first_layer(data: Array, at: int, end: int, link_type: int) -> tuple[int, int]:
    """Return the layer that a frame starts with, by the numbers of tcpdump.org/linktypes.html."""
    if link_type == 1:
        return _ETHERNET, at
    if link_type in (12, 14, 101, 228, 229):  # raw IP
        return _ANY_IP, at
    if link_type in (0, 108):  # loopback; its address family differs by system, the IP version does not
        return _ANY_IP, at + 4
    if link_type == 113:  # Linux SLL
        return (_be16(data, at + 14), at + 16) if at + 16 <= end else (_TOO_SHORT, at)
    if link_type == 276:  # Linux SLL2
        return (_be16(data, at), at + 20) if at + 20 <= end else (_TOO_SHORT, at)
    if link_type in (9, 50):
        return _PPP, at
    if link_type == 51:
        return _PPPOE, at
    if link_type == 239:  # NFLOG: attributes in host order, of which number 9 is the packet
        at += 4
        while at + 4 <= end:
            little_endian = data[at + 3] == 0
            length = int64(data[at + 1]) << 8 | int64(data[at]) if little_endian else _be16(data, at)
            if data[at + 2 if little_endian else at + 3] == 9:
                return _ANY_IP, at + 4
            at += max(4, (length + 3) & ~3)
        return _NOTHING, at
    return _UNKNOWN_LINK, at


@parser
def _strip_links(data: Array, layer: int, at: int, end: int) -> tuple[int, int]:
    """Skip link headers and tags, up to IP or to something that is not ours to read."""
    for _ in range(_MAX_LAYERS):
        if layer in (_IPV4, _IPV6):
            break
        if layer == _ETHERNET:
            if at + 14 > end:
                return _TOO_SHORT, at
            layer, at = _be16(data, at + 12), at + 14
        elif layer > 1500 and layer not in _WRAPPERS:
            break
        elif at + 8 > end:
            return (_NOTHING if layer <= 1500 else _TOO_SHORT), at
        elif layer in (_VLAN, _QINQ, _OLD_QINQ):
            layer, at = _be16(data, at + 2), at + 4
        elif layer == _VNTAG:
            layer, at = _be16(data, at + 4), at + 6
        elif layer == _ANY_IP:
            version = data[at] >> 4
            layer = _IPV4 if version == 4 else _IPV6 if version == 6 else _NOTHING
        elif layer in (_MPLS, _MPLS_MULTICAST):
            if data[at + 2] & 1 and data[at + 4] >> 4 == 0:  # a pseudowire's control word
                layer, at = _ETHERNET, at + 4
            elif data[at + 2] & 1:
                layer = _ANY_IP
            at += 4
        elif layer == _PPPOE:
            layer, at = _PPP, at + 6
        elif layer == _PPP:
            at += 2 if _be16(data, at) == 0xFF03 else 0
            at += 1 if data[at] & 1 else 2  # the protocol field may be compressed to one byte
            ip = data[at - 1] in (0x21, 0x57) and (data[at] >> 4 == 4 or data[at] >> 4 == 6)
            layer = _ANY_IP if ip else _NOTHING
        elif layer <= 1500 and _be32(data, at) == 0xAAAA0300:  # 802.3 with a SNAP header
            layer, at = _be16(data, at + 6), at + 8
        else:
            break
    return layer, at


@parser
def _read_ipv4(data: Array, at: int, end: int, wire_end: int, packet: Any) -> tuple[int, int, int]:
    """Read the header into `packet`, and return the outcome, where the header ends, and the fragment id."""
    if at + 20 > end:
        return CUT_SHORT, at, 0
    header_bytes = int64(data[at] & 15) * 4
    # Segmentation offload leaves the length at 0.
    ip_bytes = _be16(data, at + 2) or wire_end - at
    if data[at] >> 4 != 4 or header_bytes < 20 or ip_bytes < header_bytes:
        return MALFORMED, at, 0
    fragment = _be16(data, at + 6)
    packet.fragment = LATER_FRAGMENT if fragment & 0x1FFF else FIRST_FRAGMENT if fragment & 0x2000 else WHOLE
    packet.protocol, packet.ip_bytes = data[at + 9], ip_bytes
    packet.src_high, packet.src_low = 0, IPV4_PREFIX | _be32(data, at + 12)
    packet.dst_high, packet.dst_low = 0, IPV4_PREFIX | _be32(data, at + 16)
    return DECODED, at + header_bytes, _be16(data, at + 4)


@parser
def _read_ipv6(data: Array, at: int, end: int, wire_end: int, packet: Any) -> tuple[int, int, int]:
    if at + 40 > end:
        return CUT_SHORT, at, 0
    if data[at] >> 4 != 6:
        return MALFORMED, at, 0
    protocol, fragment_id = int64(data[at + 6]), 0
    length = _be16(data, at + 4)
    packet.ip_bytes = 40 + length if length or protocol == 59 else max(40, wire_end - at)
    packet.src_high, packet.src_low = _be64(data, at + 8), _be64(data, at + 16)
    packet.dst_high, packet.dst_low = _be64(data, at + 24), _be64(data, at + 32)
    packet.fragment = WHOLE
    at += 40
    while at + 8 <= end and packet.fragment != LATER_FRAGMENT:
        if protocol in (0, 43, 60):  # hop-by-hop, routing, destination options
            length = (int64(data[at + 1]) + 1) * 8
        elif protocol == 51:  # authentication
            length = (int64(data[at + 1]) + 2) * 4
        elif protocol == 44:
            fragment = _be16(data, at + 2)
            packet.fragment = LATER_FRAGMENT if fragment & 0xFFF8 else FIRST_FRAGMENT if fragment & 1 else WHOLE
            length, fragment_id = 8, _be32(data, at + 4)
        else:
            break
        protocol, at = int64(data[at]), at + length
    packet.protocol = protocol
    return DECODED, at, fragment_id


@parser
def _read_transport(data: Array, at: int, end: int, ip_end: int, packet: Any) -> None:
    packet.src_port, packet.dst_port, packet.flags, packet.sequence = 0, 0, 0, 0
    header_bytes = 0
    if packet.fragment != LATER_FRAGMENT:
        if packet.protocol in (TCP, UDP, SCTP):
            header_bytes = 20 if packet.protocol == TCP else 8 if packet.protocol == UDP else 12
            if at + 4 <= end:
                packet.src_port, packet.dst_port = _be16(data, at), _be16(data, at + 2)
            if packet.protocol == TCP and at + 14 <= end:
                header_bytes = max(20, int64(data[at + 12] >> 4) * 4)
                packet.sequence, packet.flags = _be32(data, at + 4), data[at + 13]
        elif packet.protocol in (ICMP, ICMPV6):
            header_bytes = 8
            if at < end:
                packet.flags = data[at]
    packet.payload_at = at + header_bytes
    packet.payload_bytes = max(0, ip_end - at - header_bytes)


@parser
def _find_gtp_layer(data: Array, at: int, end: int) -> tuple[int, int]:
    """Find the user's packet behind a GTP-U header and its extension headers (3GPP TS 29.281)."""
    flags = data[at]
    if flags >> 4 != 3 or data[at + 1] != 0xFF:  # version 1, and user data rather than signalling
        return _NOTHING, at
    at += 12 if flags & 7 else 8
    for _ in range(_MAX_LAYERS):
        # The last byte of each header names the next, whose first byte is its length in words.
        if not flags & 4 or data[at - 1] == 0:
            return _ANY_IP, at
        if at >= end or data[at] == 0 or at + 4 * int64(data[at]) > end:
            break
        at += 4 * int64(data[at])
    return _NOTHING, at


@parser
def _find_tunnelled_layer(data: Array, at: int, end: int, packet: Any) -> tuple[int, int]:
    """Find what the packet carries if it is a tunnel. `at` is the end of its IP header."""
    if packet.fragment == LATER_FRAGMENT or packet.protocol == TCP or at + 20 > end:
        return _NOTHING, at
    if packet.protocol == UDP:
        if packet.dst_port in _VXLAN_PORTS and data[at + 8] & 0x08:
            return _ETHERNET, at + 16
        if packet.dst_port == _GENEVE_PORT and data[at + 8] >> 6 == 0:
            return _be16(data, at + 10), at + 16 + int64(data[at + 8] & 63) * 4
        if packet.dst_port == _GTP_U_PORT:
            return _find_gtp_layer(data, at + 8, end)
    elif packet.protocol in (_IP_IN_IP, _IPV6_IN_IP):
        return _ANY_IP, at
    elif packet.protocol == GRE and data[at + 1] & 7 == 0:
        options, layer = int64(data[at]), _be16(data, at + 2)
        at += 4 + 4 * ((options >> 7) + (options >> 5 & 1) + (options >> 4 & 1))
        if layer == _ERSPAN_2:  # type I has no sequence number and no header of its own
            return _ETHERNET, at + (8 if options & 0x10 else 0)
        if layer == _ERSPAN_3 and at + 12 <= end:
            return _ETHERNET, at + (20 if data[at + 11] & 1 else 12)
        return layer, at
    return _NOTHING, at


@parser
def _is_gre_peer(packet: Any, known: Array) -> bool:
    """Tell whether the two addresses may have a tunnel. A crowd of new senders is a flood, whatever it carries.

    `known` lends entries: one to each pair, and one to each receiver, for its new senders and their latest second.
    """
    source, receiver = mix(mix(1, packet.src_high), packet.src_low), mix(mix(1, packet.dst_high), packet.dst_low)
    pair_key, gate_key = fingerprint(source + receiver, GRE), fingerprint(receiver, GRE)
    slot = int64((pair_key >> np.uint64(8)) % np.uint64(len(known) - 1))
    if pair_key in (known[slot].key, known[slot + 1].key):
        return True
    gate, second = known[int64((gate_key >> np.uint64(8)) % np.uint64(len(known)))], packet.time_us // 1_000_000
    # A gate that has shut stays shut until a second passes without a new sender.
    if gate.key != gate_key or (second - gate.dst_port) & 0xFFFF > (gate.src_port >= _MAX_NEW_GRE_PEERS):
        gate.key, gate.src_port, gate.is_unwrapped = gate_key, 0, False
    gate.dst_port = second & 0xFFFF
    if gate.src_port >= _MAX_NEW_GRE_PEERS:
        return False
    gate.src_port += 1
    pair = known[slot + 1 if known[slot].key else slot]
    pair.key, pair.is_unwrapped = pair_key, False
    return True


@parser
def _share_fragment_ports(packet: Any, fragment_id: int, known: Array) -> int:
    """Give a later fragment the ports of the first, and return their place in `known`, or -1 if that was not seen."""
    addresses = mix(mix(mix(packet.src_high, 1), packet.src_low) + packet.dst_high, packet.dst_low)
    key = fingerprint(addresses, fragment_id << 8 | int64(packet.protocol))
    slot: int = int64((key >> np.uint64(8)) % np.uint64(len(known)))
    entry = known[slot]
    if packet.fragment == FIRST_FRAGMENT:
        entry.key, entry.src_port, entry.dst_port = key, packet.src_port, packet.dst_port
        entry.is_unwrapped = False
    elif entry.key == key:
        packet.src_port, packet.dst_port = entry.src_port, entry.dst_port
    return slot if entry.key == key else -1


@parser
def _decode_frame(data: Array, frame: Any, fragment_ports: Array, packet: Any) -> int:
    if frame.time_us == IMPOSSIBLE_TIME:
        return BAD_TIME
    if frame.time_us == NO_TIME:
        return UNTIMED
    packet.time_us = frame.time_us
    at = int64(frame.at)
    end, wire_end = at + int64(frame.captured_bytes), at + int64(frame.wire_bytes)
    layer, at = _find_first_layer(data, at, end, frame.link_type)
    datagram = -1
    for depth in range(_MAX_TUNNELS):
        layer, at = _strip_links(data, layer, at, end)
        if layer == _IPV4:
            outcome, header_end, fragment_id = _read_ipv4(data, at, end, wire_end, packet)
        elif layer == _IPV6:
            outcome, header_end, fragment_id = _read_ipv6(data, at, end, wire_end, packet)
        elif layer == _ARP:
            return NOT_IP
        else:
            outcome = UNKNOWN_LINK if layer == _UNKNOWN_LINK else CUT_SHORT if layer == _TOO_SHORT else NOT_IP
        if outcome != DECODED:
            # What only looks like a tunnel stays the outer packet; otherwise a flood could hide as one.
            return DECODED if depth else outcome
        if datagram >= 0:
            fragment_ports[datagram].is_unwrapped = True
        ip_end = at + int64(packet.ip_bytes)
        end = min(end, ip_end)
        _read_transport(data, header_end, end, ip_end, packet)
        datagram = -1 if packet.fragment == WHOLE else _share_fragment_ports(packet, fragment_id, fragment_ports)
        if datagram >= 0 and fragment_ports[datagram].is_unwrapped:
            # A tunnel's headers split full packets in two, and the first half was counted at the full length.
            # Only one more is passed over, so that a flood of fragments cannot hide behind it.
            fragment_ports[datagram].is_unwrapped = False
            return TUNNEL_REST
        layer, at = _find_tunnelled_layer(data, header_end, end, packet)
        if layer == _NOTHING:
            break
        is_mirrored = layer == _ETHERNET and _be16(data, header_end + 2) in (_ERSPAN_2, _ERSPAN_3)
        if packet.protocol == GRE and not is_mirrored and not _is_gre_peer(packet, fragment_ports):
            break
    return DECODED


@parser
def decode_frames(
    data: Array, frames: Array, fragment_ports: Array, packets: Array, captured: Array, outcomes: Array
) -> tuple[int, bool]:
    """Decode the IP frames into `packets`. Returns their number, and whether any has a payload worth reading.

    `captured` gets the payload bytes that `data` holds of each packet, and `outcomes` one code per frame.
    """
    count, has_payloads = 0, False
    for number in range(len(frames)):
        frame, packet = frames[number], packets[count]
        outcome = _decode_frame(data, frame, fragment_ports, packet)
        outcomes[number] = outcome
        if outcome == DECODED:
            held = min(int64(packet.payload_bytes), int64(frame.at) + frame.captured_bytes - packet.payload_at)
            held = 0 if packet.fragment == LATER_FRAGMENT else max(0, held)
            is_whole_segment = (packet.protocol == TCP) & (held > 0) & (held == packet.payload_bytes)
            has_payloads |= (held >= MIN_PAYLOAD_BYTES) | is_whole_segment
            captured[count], packet.service, packet.source = held, UNSEEN, 0
            count += 1
    return count, has_payloads


@parser
def decode_outermost(data: Array, link_type: int, at: int, end: int, wire_end: int, packet: Any) -> bool:
    """Decode a frame that a router sampled, as the router saw it: tunnels stay closed. Returns whether it is IP."""
    layer, at = _find_first_layer(data, at, end, link_type)
    layer, at = _strip_links(data, layer, at, end)
    if layer == _IPV4:
        outcome, header_end, _ = _read_ipv4(data, at, end, wire_end, packet)
    elif layer == _IPV6:
        outcome, header_end, _ = _read_ipv6(data, at, end, wire_end, packet)
    else:
        return False
    if outcome == DECODED:
        _read_transport(data, header_end, end, at + int64(packet.ip_bytes), packet)
    return outcome == DECODED
