"""`flows` and `scan` on generated captures, beside argus, nfpcapd and NFStream."""

import shutil
import sys
from importlib.util import find_spec

import numpy as np

from benchmarks.measuring import THREATSIFT, measure, report
from tests.synthetic.captures import ACK, PCAP_HEADER, SYN, TCP, UDP, ip, packets, pcap_records

_PACKETS_PER_S = 200_000
_CHUNK = 1_000_000
_FLOWS = 50_000
# Without its inspection of payloads, which we do not do either.
_NFSTREAM = """
import sys, nfstream
for flow in nfstream.NFStreamer(sys.argv[1], n_dissections=0, statistical_analysis=True):
    pass
"""


def established(numbers, random):
    """Packets in both directions of 50,000 flows between as many clients and 500 servers."""
    flow = np.where(numbers < _FLOWS, numbers, random.integers(0, _FLOWS, len(numbers)))
    opens = numbers < _FLOWS
    forward = opens | (random.random(len(numbers)) < 0.5)
    protocol = np.where(flow % 5, TCP, UDP)
    client, server, port = ip("10.0.0.0") + flow, ip("198.18.0.0") + flow % 500, 10_000 + flow
    return packets(
        numbers / _PACKETS_PER_S,
        *(
            np.where(forward, ours, theirs)
            for ours, theirs in ((client, server), (server, client), (port, 443), (443, port))
        ),
        protocol,
        np.where(opens, SYN, ACK),
        np.where(opens, 60, random.integers(52, 1500, len(numbers))),
    )


def spoofed(numbers, random):
    """A SYN flood in which every packet has a source of its own."""
    sources = ip("1.0.0.0") + numbers * 2_654_435_761 % (1 << 31)
    return packets(
        numbers / _PACKETS_PER_S, sources, "192.0.2.10", random.integers(1024, 65536, len(numbers)), 443, TCP, SYN
    )


def capture_pieces(shape, count):
    random = np.random.default_rng(0)
    yield PCAP_HEADER
    for start in range(0, count, _CHUNK):
        yield pcap_records(shape(np.arange(start, min(count, start + _CHUNK)), random))


def run(folder, scale):
    count, capture, output = scale * 1_000_000, folder / "capture.pcap", folder / "output"

    def clear():
        shutil.rmtree(output, ignore_errors=True)
        output.mkdir()

    for shape, title in ((established, "packets in 50,000 flows"), (spoofed, "one-packet flows")):
        with capture.open("wb") as file:
            file.writelines(capture_pieces(shape, count))
        peers = {
            "argus": measure(["argus", "-X", "-r", capture, "-w", output / "argus"], before=clear),
            "nfpcapd": measure(["nfpcapd", "-r", capture, "-w", output], before=clear),
        }
        peers["NFStream"] = measure([sys.executable, "-c", _NFSTREAM, capture], 1) if find_spec("nfstream") else None
        report(
            f"flows, {count:,} {title}", measure([THREATSIFT, "flows", capture, "-o", output / "flows.parquet"]), peers
        )
        report(f"scan, {count:,} {title}", measure([THREATSIFT, "scan", capture]), peers)
