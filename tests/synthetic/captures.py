"""Tables of IPv4 packets, and writing them as a capture cut to its headers."""

import ipaddress
import struct

import numpy as np
import polars as pl

START_S = 1_767_607_200  # 2026-01-05 10:00:00 UTC
FIN, SYN, RST, PSH, ACK = 1, 2, 4, 8, 16
ICMP, TCP, UDP = 1, 6, 17

_RECORD = np.dtype(
    [
        ("seconds", "<u4"), ("microseconds", "<u4"), ("captured", "<u4"), ("wire", "<u4"),
        ("macs", "V12"), ("ether_type", ">u2"),
        ("version", "u1"), ("tos", "u1"), ("size", ">u2"), ("id", ">u2"), ("fragment", ">u2"), ("ttl", "u1"),
        ("protocol", "u1"), ("checksum", ">u2"), ("src", ">u4"), ("dst", ">u4"),
        ("sport", ">u2"), ("dport", ">u2"), ("sequence", ">u4"), ("acknowledged", ">u4"), ("offset", "u1"),
        ("flags", "u1"), ("window", ">u2"), ("rest", "V4"),
    ]
)  # fmt: skip
PCAP_HEADER = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)


def ip(text):
    return int(ipaddress.IPv4Address(text))


def packets(time, src, dst, sport=0, dport=0, protocol=TCP, flags=0, size=40, fragment=0):
    """`time` is an array of seconds from START_S; the other fields are arrays or single values."""
    time = np.asarray(time, float)
    fields = {"src": src, "dst": dst, "sport": sport, "dport": dport, "protocol": protocol}
    fields |= {"flags": flags, "size": size, "fragment": fragment}
    fields = {name: ip(value) if isinstance(value, str) else value for name, value in fields.items()}
    return pl.DataFrame(
        {
            "time": time,
            **{name: np.broadcast_to(value, time.shape).astype(np.int64) for name, value in fields.items()},
        }
    )


def mixed(*parts):
    return pl.concat(parts).sort("time", maintain_order=True)


def pcap_records(table):
    records = np.zeros(table.height, _RECORD)
    time_us = (table["time"].to_numpy() * 1e6).round().astype(np.int64) + START_S * 1_000_000
    records["seconds"], records["microseconds"] = np.divmod(time_us, 1_000_000)
    for name in ("src", "dst", "sport", "dport", "protocol", "flags", "size", "fragment"):
        records[name] = table[name].to_numpy()
    records["captured"], records["wire"] = 54, np.maximum(records["size"] + 14, 60)
    records["ether_type"], records["version"], records["ttl"] = 0x0800, 0x45, 64
    records["offset"], records["window"] = 0x50, 65535
    is_udp, is_icmp = records["protocol"] == UDP, records["protocol"] == ICMP
    records["sequence"][is_udp] = (records["size"][is_udp].astype(np.uint32) - 20) << 16  # UDP's length field
    records["sport"][is_icmp] = records["flags"][is_icmp].astype(np.uint16) << 8  # ICMP's type
    return records.tobytes()


def write_pcap(path, *parts):
    path.write_bytes(PCAP_HEADER + pcap_records(mixed(*parts)))
    return path
