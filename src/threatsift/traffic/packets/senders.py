"""The MAC address of the host that sent a packet, where the capture shows it."""

from threatsift._util.arrays import Array
from threatsift.traffic.packets.schema import TCP

_ETHERNET = 1
_TAGS = (b"\x81\x00", b"\x88\xa8")
# By EtherType: where the IP header has its hop limit and its protocol.
_FIELDS_AT = {b"\x08\x00": (8, 9), b"\x86\xdd": (7, 6)}
_FIRST_HOP_LIMITS = (64, 128, 255)
# IP and TCP headers with all their options. Longer headers are a tunnel's.
_MOST_TCP_HEADER_BYTES, _MOST_UDP_HEADER_BYTES = 100, 48


def find_sender_mac(data: Array, frames: Array, payload_at: int) -> str | None:
    """Return the source of the Ethernet frame that holds this payload, unless a router or a tunnel passed it on."""
    frame = frames[frames["at"].searchsorted(payload_at, "right") - 1]
    headers, at = data[frame["at"] : payload_at].tobytes(), 12
    while headers[at : at + 2] in _TAGS:
        at += 4
    fields_at, ip = _FIELDS_AT.get(headers[at : at + 2]), headers[at + 2 :]
    if frame["link_type"] != _ETHERNET or not fields_at or len(ip) < 20:
        return None
    hop_limit, protocol = (ip[each] for each in fields_at)
    is_direct = len(ip) <= (_MOST_TCP_HEADER_BYTES if protocol == TCP else _MOST_UDP_HEADER_BYTES)
    mac = headers[6:12]
    return mac.hex(":") if is_direct and hop_limit in _FIRST_HOP_LIMITS and any(mac) else None
