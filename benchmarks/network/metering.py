"""`flows` on generated captures, beside argus, nfpcapd and NFStream."""

import sys
from importlib.util import find_spec

import polars as pl

from benchmarks.measuring import THREATSIFT, expect, measure, report
from benchmarks.network.captures import established, measure_nfpcapd, spoofed, write_capture

_NFSTREAM = """
import json, sys, nfstream
print(sum(flow.bidirectional_packets for flow in nfstream.NFStreamer(sys.argv[1], **json.loads(sys.argv[2]))))
"""
# `flows` does not inspect payloads either.
_WITHOUT_INSPECTION = '{"n_dissections": 0, "statistical_analysis": true}'


def measure_nfstream(capture, options, count):
    def check(output, _):
        # It passes over some packets of real traffic.
        expect("NFStream's flows hold nine packets in ten", int(output) > 0.9 * count, True)

    command = [sys.executable, "-c", _NFSTREAM, capture, options]
    return measure(command, 1, check=check) if find_spec("nfstream") else None


def run(folder, scale):
    count, capture = scale * 1_000_000, folder / "capture.pcap"
    flows, records = folder / "flows.parquet", folder / "argus"

    def check(*_):
        packets = pl.scan_parquet(flows).select(pl.sum("fwd_packets") + pl.sum("bwd_packets"))
        expect("packets in flows", packets.collect().item(), count)

    for shape, title in ((established, "packets in 50,000 flows"), (spoofed, "one-packet flows")):
        write_capture(capture, shape, count)
        peers = {
            "argus": measure(
                ["argus", "-X", "-r", capture, "-w", records], before=lambda: records.unlink(missing_ok=True)
            ),
            "nfpcapd": measure_nfpcapd(capture, folder / "output", count),
            "NFStream": measure_nfstream(capture, _WITHOUT_INSPECTION, count),
        }
        report(f"flows, {count:,} {title}", measure([THREATSIFT, "flows", capture, "-o", flows], check=check), peers)
