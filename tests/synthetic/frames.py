"""Single frames and capture files, byte by byte."""

import ipaddress
import struct

A4, B4, A6, B6 = "192.0.2.1", "198.51.100.2", "2001:db8::1", "2001:db8:1::2"


def udp(payload=b"x" * 12, sport=1111, dport=53):
    return struct.pack(">HHHH", sport, dport, 8 + len(payload), 0) + payload


def tcp(flags, payload=b"", sport=1111, dport=80, sequence=1):
    return struct.pack(">HHIIBBHHH", sport, dport, sequence, 0, 0x50, flags, 512, 0, 0) + payload


def ipv4(body, protocol=17, src=A4, dst=B4, fragment=0):
    header = struct.pack(">BBHHHBBH", 0x45, 0, 20 + len(body), 7, fragment, 64, protocol, 0)
    return header + ipaddress.ip_address(src).packed + ipaddress.ip_address(dst).packed + body


def ipv6(body, protocol=17, src=A6, dst=B6):
    header = struct.pack(">IHBB", 6 << 28, len(body), protocol, 64)
    return header + ipaddress.ip_address(src).packed + ipaddress.ip_address(dst).packed + body


def ethernet(body, ether_type=0x0800):
    return bytes(12) + struct.pack(">H", ether_type) + body


def pcap(frames, link_type=1, times_s=None, snap=65535):
    records = (
        struct.pack("<IIII", *divmod(round(time * 1e6), 1_000_000), len(frame[:snap]), len(frame)) + frame[:snap]
        for frame, time in zip(frames, times_s or [1] * len(frames), strict=True)
    )
    return struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, snap, link_type) + b"".join(records)


def block(kind, body, order="<"):
    body += bytes(-len(body) % 4)
    length = struct.pack(order + "I", len(body) + 12)
    return struct.pack(order + "I", kind) + length + body + length


def pcapng_section(frame, ticks, resolution=6, offset_s=0, order="<", link_type=1):
    options = struct.pack(order + "HHB3xHHq", 9, 1, resolution, 14, 8, offset_s)
    packet = struct.pack(order + "5I", 0, ticks >> 32, ticks & 0xFFFFFFFF, len(frame), len(frame)) + frame
    return (
        block(0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1), order)
        + block(1, struct.pack(order + "HHI", link_type, 0, 0) + options, order)
        + block(6, packet, order)
    )
