"""One TCP connection as frames, and the events that are read from frames."""

import polars as pl

from tests.synthetic import frames
from threatsift.inputs.captures import Capture
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.streams import Stream
from threatsift.records.needs import Needs
from threatsift.traffic.events import SCHEMAS

SYN, FIN, ACK = 2, 1, 16
# Just before the numbers wrap around.
FIRST = 2**32 - 20


def segment(payload, at=0, port=8000, from_server=False, flags=ACK, client_port=40_000):
    ends = [(frames.A4, client_port), (frames.B4, port)]
    (src, sport), (dst, dport) = reversed(ends) if from_server else ends
    return frames.ethernet(frames.ipv4(frames.tcp(flags, payload, sport, dport, (FIRST + at) % 2**32), 6, src, dst))


def opening(**options):
    return segment(b"", -1, flags=SYN, **options)


def datagram(payload, sport=53, dport=40_000):
    return frames.ethernet(frames.ipv4(frames.udp(payload, sport, dport)))


def batches(packets, kinds, counts=None, one_by_one=False, **options):
    whole, step = frames.pcap(packets, **options), 50 if one_by_one else 1 << 30
    pieces = (whole[at : at + step] for at in range(0, len(whole), step))
    return list(Capture(Stream(pieces), "pcap", counts or ReadCounts(), is_live=one_by_one).read(Needs.of(*kinds)))


def events(kind, packets, **options):
    found = [batch.events for batch in batches(packets, [kind], **options) if batch.kind == kind]
    assert all(table.schema == pl.Schema(SCHEMAS[kind]) for table in found)
    return [row for table in found for row in table.to_dicts()]


def fields(kind, packets, *names, **options):
    return [tuple(row[name] for name in names) for row in events(kind, packets, **options)]
