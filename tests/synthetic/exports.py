"""Flow export, written by the formats' own descriptions."""

import struct

import numpy as np

from tests.synthetic import frames

EXPORT_S, UPTIME_MS = 1_767_600_000, 86_400_000
VERSIONS = ("netflow5", "netflow9", "ipfix", "sflow")
# Times are in milliseconds since the exporter was started.
FLOW = np.dtype(
    [
        ("src", ">u4"), ("dst", ">u4"), ("hop", "V8"), ("packets", ">u4"), ("bytes", ">u4"), ("first", ">u4"),
        ("last", ">u4"), ("sport", ">u2"), ("dport", ">u2"), ("pad", "u1"), ("flags", "u1"), ("protocol", "u1"),
        ("rest", "V9"),
    ]
)  # fmt: skip
# The same bytes by a template, with a router's usual other fields.
FIELDS = [
    (8, 4), (12, 4), (15, 4), (10, 2), (14, 2), (2, 4), (1, 4), (22, 4), (21, 4), (7, 2), (11, 2), (89, 1), (6, 1),
    (4, 1), (5, 1), (16, 2), (17, 2), (9, 1), (13, 1), (58, 2),
]  # fmt: skip


def flows(count, **columns):
    made = np.zeros(count, FLOW)
    usual = {"src": 0x0A000001, "dst": 0xC0000201, "packets": 1, "bytes": 40, "first": UPTIME_MS, "last": UPTIME_MS}
    for name, values in (usual | {"sport": 40_000, "dport": 80, "flags": 2, "protocol": 6} | columns).items():
        made[name] = values
    return made


def data_set(identifier, body):
    return struct.pack(">HH", identifier, 4 + len(body)) + body


def template_set(version, identifier=256, fields=FIELDS, scopes=0):
    """With `scopes`, it describes options."""
    specifiers = b"".join(struct.pack(">HH", *field) for field in fields)
    if not scopes:
        return data_set(2 * (version == "ipfix"), struct.pack(">HH", identifier, len(fields)) + specifiers)
    sizes = (len(fields), scopes) if version == "ipfix" else (4 * scopes, 4 * (len(fields) - scopes))
    return data_set(1 + 2 * (version == "ipfix"), struct.pack(">HHH", identifier, *sizes) + specifiers)


def message(version, *sets, sequence=0, domain=0, after_s=0, count=1):
    body, seconds = b"".join(sets), EXPORT_S + after_s
    if version == "ipfix":
        return struct.pack(">HHIII", 10, 16 + len(body), seconds, sequence, domain) + body
    return struct.pack(">HHIIII", 9, count, UPTIME_MS + 1000 * after_s, seconds, sequence, domain) + body


def _sample(flow, rate):
    transport = frames.tcp(int(flow["flags"]), b"", int(flow["sport"]), int(flow["dport"]))
    addresses = flow["src"].item(), flow["dst"].item()
    head = struct.pack(">BxH5xB2xII", 0x45, max(40, flow["bytes"] % 65_536), flow["protocol"], *addresses)
    frame = frames.ethernet(head + transport)
    raw = struct.pack(">IIII", 1, max(40, flow["bytes"] % 65_536) + 18, 4, len(frame)) + frame + bytes(-len(frame) % 4)
    sample = struct.pack(">8xI16xIII", rate, 1, 1, len(raw)) + raw
    return struct.pack(">II", 1, len(sample)) + sample


def datagrams(version, records, rate=1):
    """Full datagrams, each stamped with the second after its last flow. Templates and options come first."""
    if version in ("netflow9", "ipfix"):
        options = template_set(version, 257, [(1, 4), (34, 4), (160, 8)], scopes=1)
        values = data_set(257, struct.pack(">IIQ", 0, rate, 1000 * EXPORT_S - UPTIME_MS))
        yield message(version, template_set(version), options, values, count=3)
    size = 12 if version == "sflow" else 29
    for number, at in enumerate(range(0, len(records), size), 1):
        part = records[at : at + size]
        after_s = max(0, -((UPTIME_MS - int(part["last"].max())) // 1000))
        if version == "sflow":
            yield struct.pack(">II8xI4xI", 5, 1, number, len(part)) + b"".join(_sample(flow, rate) for flow in part)
        elif version == "netflow5":
            stamp = (UPTIME_MS + 1000 * after_s, EXPORT_S + after_s)
            yield struct.pack(">HHII4xI2xH", 5, len(part), *stamp, at, 0x4000 | rate) + part.tobytes()
        else:
            sequence = at if version == "ipfix" else number
            yield message(version, data_set(256, part.tobytes()), sequence=sequence, after_s=after_s, count=len(part))


def capture(payloads, src=frames.A4, **options):
    packets = [frames.ethernet(frames.ipv4(frames.udp(payload, dport=2055), src=src)) for payload in payloads]
    return frames.pcap(packets, times_s=[EXPORT_S] * len(packets), **options)


def syn_flood(count=20_000, seconds=2, start_s=0):
    random = np.random.default_rng(0)
    times = UPTIME_MS + np.linspace(1000 * start_s, 1000 * (start_s + seconds), count, endpoint=False)
    sources, ports = random.integers(0x14000000, 0x60000000, count), random.integers(1024, 65_536, count)
    return flows(count, src=sources, sport=ports, first=times, last=times)
