"""The names that hosts give themselves: to a DHCP server (RFC 2131), and in NetBIOS (RFC 1002)."""

import struct
from typing import NamedTuple

from threatsift.traffic.packets.schema import IPV4_PREFIX

DHCP_PORTS, NAME_PORT, DATAGRAM_PORT = (67, 68), 137, 138
# The operations of the name service that claim a name: a registration, two kinds of refresh, and a multi-homed one.
CLAIMS = (5, 8, 9, 15)
_IS_GROUP = 0x8000
# The last byte of a name says what it stands for. These are a workstation and a file server.
_MACHINE_SUFFIXES = (0x00, 0x20)
_COOKIE = b"\x63\x82\x53\x63"
_PAD, _HOST_NAME, _REQUESTED_ADDRESS, _MESSAGE_TYPE, _FULL_NAME, _END = 0, 12, 50, 53, 81, 255
_REQUEST, _ACK, _INFORM = b"\3", b"\5", b"\x08"
_IN_DNS_FORM = 4


class HostName(NamedTuple):
    """The name and the hardware address that a host gave for its IP address."""

    # The low half of the IPv4 address.
    address: int
    name: str | None
    mac: str | None = None


def read_dhcp(message: bytes) -> HostName | None:
    """Read the address that a client asks to keep or is given, with its name and its MAC address."""
    mac_bytes, own, given, mac, cookie = struct.unpack_from(">2xB9xII8x6s202x4s", message)
    options = _read_options(message[240:]) if cookie == _COOKIE else {}
    kind = options.get(_MESSAGE_TYPE)
    requested = int.from_bytes(options.get(_REQUESTED_ADDRESS, b"")[:4]) if kind == _REQUEST else 0
    address = given or own or requested
    if kind not in (_REQUEST, _ACK, _INFORM) or not address:
        return None
    name, full_name = options.get(_HOST_NAME, b""), options.get(_FULL_NAME, b"")
    if not name and len(full_name) > 4:
        name = full_name[4 : 4 + full_name[3]] if full_name[0] & _IN_DNS_FORM else full_name[3:]
    text = name.decode(errors="replace").strip("\0") or None
    return HostName(IPV4_PREFIX | address, text, mac.hex(":") if mac_bytes == len(mac) else None)


def read_name_claim(message: bytes) -> HostName | None:
    """Read a host's claim to a NetBIOS name. The address is the last field of the message."""
    (flags, address), name = struct.unpack(">HI", message[-6:]), _read_netbios_name(message, 12)
    return HostName(IPV4_PREFIX | address, name) if name and not flags & _IS_GROUP else None


def read_datagram_sender(message: bytes) -> HostName | None:
    """Read the sender of a NetBIOS datagram, such as the announcements by which hosts find each other."""
    (kind, address), name = struct.unpack_from(">B3xI", message), _read_netbios_name(message, 14)
    return HostName(IPV4_PREFIX | address, name) if name and 0x10 <= kind <= 0x12 else None


def _read_options(data: bytes) -> dict[int, bytes]:
    options, at = {}, 0
    while at + 1 < len(data) and data[at] != _END:
        if data[at] == _PAD:
            at += 1
        else:
            end = at + 2 + data[at + 1]
            options[data[at]], at = data[at + 2 : end], end
    return options


def _read_netbios_name(message: bytes, at: int) -> str | None:
    """Decode a machine's name, in which each half of a byte is written as a letter from A to P."""
    length, letters = struct.unpack_from("B32s", message, at)
    halves = [letter - ord("A") for letter in letters]
    if length != len(letters) or min(halves) < 0 or max(halves) > 15:
        return None
    name = bytes(high << 4 | low for high, low in zip(halves[::2], halves[1::2], strict=True))
    return name[:15].decode("cp437").strip(" \0") if name[15] in _MACHINE_SUFFIXES else None
