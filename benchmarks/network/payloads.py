"""`scan` of real traffic with DNS, HTTP and TLS, beside nDPI, tshark and NFStream."""

import gzip
import json
import struct
from itertools import islice

import polars as pl

from benchmarks.measuring import THREATSIFT, expect, measure, report
from benchmarks.network.captures import alerts_in
from benchmarks.network.metering import measure_nfstream
from tests.support import SHARED
from tests.synthetic.captures import PCAP_HEADER, START_S

_REPEATS, _LONGEST_FRAME = 3, 65_535
_SMALL_CAPTURES, _SMALL_PACKETS = 1000, 1500
_FIELDS = ("dns.qry.name", "http.host", "http.request.uri", "tls.handshake.extensions_server_name")
_HEADER = struct.Struct("<IIII")


def pad_packets(captures):
    """Yield the packets of the Ethernet captures as pcap records, each capture moved to start when the last ended.

    Packets that were cut short are padded back to their length with zeros.
    """
    now_s = START_S
    for capture in captures:
        content = gzip.decompress(capture.read_bytes())
        if content[20:24] != PCAP_HEADER[20:24]:
            continue
        at, latest_s = len(PCAP_HEADER), None
        while at < len(content):
            second, fraction, captured, length = _HEADER.unpack_from(content, at)
            # Some clocks jump by years, so a pause counts for at most an hour.
            now_s += 1 if latest_s is None else min(max(second - latest_s, 0), 3600)
            at, latest_s = at + _HEADER.size + captured, second
            frame = content[at - captured : at].ljust(min(length, _LONGEST_FRAME), b"\0")
            yield _HEADER.pack(now_s, fraction, len(frame), length) + frame


def write_joined(path, captures):
    """Join the captures, and return the number of packets."""
    with path.open("wb") as file:
        file.write(PCAP_HEADER)
        return sum(bool(file.write(record)) for record in pad_packets(captures))


def write_small_captures(folder, captures):
    """Cut the same packets into small captures, each in a folder of its own."""
    records = pad_packets(captures * _REPEATS)
    for number in range(_SMALL_CAPTURES):
        (path := folder / f"{number:04}/capture.pcap").parent.mkdir(parents=True)
        path.write_bytes(PCAP_HEADER + b"".join(islice(records, _SMALL_PACKETS)))


def scan_small_captures(folder, captures):
    write_small_captures(folder, captures)

    def check(output, _):
        records = [json.loads(line) for line in output.splitlines()]
        read = [each["records"] for each in records if each["type"] == "input" and each["format"] != "folder"]
        expect("packets read", read, [_SMALL_PACKETS] * _SMALL_CAPTURES)
        expect("alerts of c2", any(each.get("detector") == "c2" and each.get("alert") for each in records), True)

    ours = measure([THREATSIFT, "scan", folder, "--format", "jsonl"], check=check)
    report(f"scan, {_SMALL_CAPTURES:,} captures of {_SMALL_PACKETS:,} real packets in a folder each", ours)
    print(f"    {1000 * ours.seconds / _SMALL_CAPTURES:.1f} ms for each capture", flush=True)


def run(folder, scale):
    if scale != 1:  # tshark would take a quarter of an hour
        return
    if not SHARED.is_dir():
        print("payloads: skipped, as the real traffic in ../shared is not here")
        return
    labels = pl.read_csv(SHARED / "traffic/labels.csv").filter(pl.col("label").is_in(["benign", "malware"]))
    capture, captures = folder / "capture.pcap", [SHARED / "traffic" / path for path in labels["path"]]
    scan_small_captures(folder / "apart", captures)
    count = write_joined(capture, captures * _REPEATS)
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
