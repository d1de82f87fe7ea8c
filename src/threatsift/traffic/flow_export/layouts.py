"""What goes into the decoders, and what comes out."""

from typing import Any

import numpy as np

from threatsift._util.arrays import Array
from threatsift._util.kernels import int64, parser
from threatsift.traffic.packets.decoding import decode_outermost
from threatsift.traffic.packets.schema import ICMP, ICMPV6, TCP

# Who sent a datagram and when it came, and where its payload lies in a buffer.
DATAGRAM = np.dtype([("time_us", "i8"), ("high", "u8"), ("low", "u8"), ("at", "i8"), ("end", "i8"), ("port", "i8")])

# One flow record, as it was exported. What it does not state is `UNSTATED`.
UNSTATED = -1
COUNTS = ("fwd_packets", "fwd_bytes", "bwd_packets", "bwd_bytes")
RECORD = np.dtype(
    [
        ("start_us", "i8"),
        ("duration_us", "i8"),
        ("src_high", "u8"),
        ("src_low", "u8"),
        ("dst_high", "u8"),
        ("dst_low", "u8"),
        ("fwd_packets", "i8"),
        ("fwd_bytes", "i8"),
        ("bwd_packets", "i8"),
        ("bwd_bytes", "i8"),
        ("sampling", "i4"),
        ("exporter", "i4"),
        ("link_bytes", "i4"),  # what a sampled frame holds besides its IP packet
        ("src_port", "u2"),
        ("dst_port", "u2"),
        ("fwd_tcp_flags", "i2"),
        ("bwd_tcp_flags", "i2"),
        ("icmp_type", "i2"),
        ("protocol", "u1"),
        ("totals", "u1"),  # a bit for each of `COUNTS` that runs from the flow's start
        ("counts_payload", "?"),  # whether the bytes are those of the payload, without any header
    ],
    align=True,
)
ETHERNET_LINK, RAW_LINK = 1, 101
MAX_RATE = 1 << 24
# Two IPv4 addresses. No record that is decoded is shorter.
LEAST_RECORD_BYTES = 8


@parser
def number_at(data: Array, at: int, length: int) -> Any:
    """Read a big-endian number of up to eight bytes."""
    value = int64(0)
    for position in range(at, at + length):
        value = value << 8 | int64(data[position])
    return value


@parser
def read_frame(data: Array, link_type: int, at: int, end: int, frame_bytes: int, packet: Any, record: Any) -> bool:
    """Fill in a record from the head of a sampled frame. Returns whether it holds an IP packet."""
    if not decode_outermost(data, link_type, at, end, at + max(frame_bytes, end - at), packet):
        return False
    record.src_high, record.src_low, record.src_port = packet.src_high, packet.src_low, packet.src_port
    record.dst_high, record.dst_low, record.dst_port = packet.dst_high, packet.dst_low, packet.dst_port
    record.protocol, record.fwd_packets, record.counts_payload = packet.protocol, 1, False
    record.fwd_bytes = frame_bytes or int64(packet.ip_bytes)
    record.link_bytes = max(0, record.fwd_bytes - int64(packet.ip_bytes))
    record.fwd_tcp_flags = int64(packet.flags) if packet.protocol == TCP else UNSTATED
    record.icmp_type = int64(packet.flags) if packet.protocol in (ICMP, ICMPV6) else UNSTATED
    record.bwd_packets = record.bwd_bytes = record.bwd_tcp_flags = UNSTATED
    return True
