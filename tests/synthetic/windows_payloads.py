"""Messages of DCE-RPC, Kerberos, DHCP and NetBIOS, and those of the recorded SMB sessions."""

import ipaddress
import lzma
import struct
from pathlib import Path
from uuid import UUID

from tests.synthetic.frames import A4
from tests.synthetic.payloads import der
from threatsift.traffic.protocols.windows.interfaces import INTERFACES

SAMBA = Path(__file__).parent.parent / "fixtures/samba"
ADDRESS, MAC = ipaddress.ip_address(A4).packed, bytes.fromhex("00005e005301")


def read_samba(name):
    """List the port, the direction and the payload of each segment of a recorded session."""
    capture, at, segments = lzma.decompress((SAMBA / f"{name}.pcap.xz").read_bytes()), 24, []
    while at < len(capture):
        end = at + 16 + struct.unpack_from("<I", capture, at + 8)[0]
        tcp, at = capture[at + 50 : end], end
        if payload := tcp[(tcp[12] >> 4) * 4 :]:
            segments.append((445, tcp[:2] == (445).to_bytes(2), payload))
    return segments


def _rpc(kind, body, order="<"):
    return struct.pack(order + "5B3xHHI", 5, 0, kind, 3, 0x10 * (order == "<"), 16 + len(body), 0, 1) + body


def bind(interface, context=0, order="<"):
    uuid = UUID(INTERFACES[interface].uuid if interface in INTERFACES else interface)
    raw = uuid.bytes_le if order == "<" else uuid.bytes
    return _rpc(11, struct.pack(order + "8xB3xHBx16s24x", 1, context, 1, raw), order)


def call(number, context=0, order="<"):
    return _rpc(0, struct.pack(order + "4xHH8x", context, number), order)


def _fields(members):
    return der(0x30, *(der(0xA0 | number, content) for number, content in members.items()))


def _number(value):
    return der(2, bytes([value]))


def _principal(name):
    return _fields({0: _number(1), 1: der(0x30, *(der(0x1B, part.encode()) for part in name.split("/")))})


def logon(account, has_preauth=True):
    machine = der(0x30, _fields({0: _number(20), 1: der(4, b"PC-1".ljust(16))}))
    proofs = der(0x30, _fields({1: _number(2 if has_preauth else 3)}))
    return der(0x6A, _fields({3: proofs, 4: _fields({1: _principal(account), 9: machine})}))


def ticket(account, service="krbtgt/EXAMPLE", cipher=18, key_cipher=18):
    granted = der(0x61, _fields({2: _principal(service), 3: _fields({0: _number(cipher)})}))
    members = {4: _principal(account), 5: granted, 6: _fields({0: _number(key_cipher)})}
    return der(0x6B if service.startswith("krbtgt") else 0x6D, _fields(members))


def refusal(error):
    return der(0x7E, _fields({6: _number(error), 10: _principal("krbtgt/EXAMPLE")}))


def dhcp_request(name):
    options = b"\x35\1\3\x32\4" + ADDRESS + bytes([12, len(name)]) + name.encode() + b"\xff"
    return struct.pack(">3B25x6s202x", 1, 1, 6, MAC) + b"\x63\x82\x53\x63" + options


def _netbios_name(name):
    halves = [half for byte in name.encode().ljust(15) + b"\0" for half in divmod(byte, 16)]
    return b"\x20" + bytes(ord("A") + half for half in halves) + b"\0"


def name_claim(name, is_group=False):
    record = b"\0\x20\0\1\xc0\x0c\0\x20\0\1\0\0\0\0\0\6" + (b"\x80\0" if is_group else b"\0\0") + ADDRESS
    return struct.pack(">6H", 1, 0x2910, 1, 0, 0, 1) + _netbios_name(name) + record


def announcement(name):
    return b"\x11\2\0\1" + ADDRESS + bytes(6) + _netbios_name(name) + _netbios_name("WORKGROUP")
