"""`scan` of real traffic with DNS, HTTP and TLS, beside nDPI, tshark and NFStream."""

import gzip
import struct

import polars as pl

from benchmarks.captures import alerts_in
from benchmarks.measuring import THREATSIFT, expect, measure, report
from benchmarks.metering import measure_nfstream
from tests.support import SHARED
from tests.synthetic.captures import PCAP_HEADER, START_S

_REPEATS, _LONGEST_FRAME = 3, 65_535
_FIELDS = ("dns.qry.name", "http.host", "http.request.uri", "tls.handshake.extensions_server_name")
_HEADER = struct.Struct("<IIII")


def write_joined(path, captures, repeats):
    """Join the Ethernet captures, each moved to start when the last ended, and return the number of packets.

    Packets that were cut short are padded back to their length with zeros.
    """
    count, now_s = 0, START_S
    contents = [gzip.decompress(capture.read_bytes()) for capture in captures]
    with path.open("wb") as file:
        file.write(PCAP_HEADER)
        for content in contents * repeats:
            if content[20:24] != PCAP_HEADER[20:24]:
                continue
            at, latest_s = len(PCAP_HEADER), None
            while at < len(content):
                second, fraction, captured, length = _HEADER.unpack_from(content, at)
                # Some clocks jump by years, so a pause counts for at most an hour.
                now_s += 1 if latest_s is None else min(max(second - latest_s, 0), 3600)
                at, count, latest_s = at + _HEADER.size + captured, count + 1, second
                frame = content[at - captured : at].ljust(min(length, _LONGEST_FRAME), b"\0")
                file.write(_HEADER.pack(now_s, fraction, len(frame), length) + frame)
    return count


def run(folder, scale):
    if scale != 1:  # tshark would take a quarter of an hour
        return
    if not SHARED.is_dir():
        print("payloads: skipped, as the real traffic in ../shared is not here")
        return
    labels = pl.read_csv(SHARED / "traffic/labels.csv").filter(pl.col("label").is_in(["benign", "malware"]))
    capture = folder / "capture.pcap"
    count = write_joined(capture, [SHARED / "traffic" / path for path in labels["path"]], _REPEATS)
    servers = set(labels["c2_addresses"].drop_nulls().str.split(" ").explode())

    def check_ours(output, _):
        peers = {alert["peer"].rpartition(":")[0] for alert in alerts_in(output, count) if alert["peer"]}
        expect("at least 50 known control servers in alerts", len(peers & servers) >= 50, True)

    def check_tshark(output, _):
        columns = zip(*(line.split("\t") for line in output.split("\n")[:-1]), strict=True)
        expect("fields that tshark found", sum(map(any, columns)), len(_FIELDS))

    tshark = ["tshark", "-n", "-r", capture, "-Y", "dns or http.request or tls.handshake.type == 1", "-T", "fields"]

    def check_ndpi(output, _):
        expect("nDPI's verdicts", {"DNS", "HTTP", "TLS"} <= set(output.split()), True)

    peers = {
        "ndpiReader": measure(["ndpiReader", "-i", capture], check=check_ndpi),
        "tshark": measure([*tshark, *(f"-e{field}" for field in _FIELDS)], check=check_tshark),
        "NFStream": measure_nfstream(capture, "{}", count),
    }
    ours = measure([THREATSIFT, "scan", capture, "--format", "jsonl"], check=check_ours)
    report(f"scan, {count:,} real packets with payloads", ours, peers)
