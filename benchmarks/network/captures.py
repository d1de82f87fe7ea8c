"""`scan` of generated captures, beside nfpcapd's flow export."""

import json
import re
import shutil
import subprocess

import numpy as np

from benchmarks.measuring import THREATSIFT, expect, measure, report
from tests.synthetic.captures import ACK, PCAP_HEADER, SYN, TCP, UDP, ip, packets, pcap_records

_PACKETS_PER_S = 200_000
_CHUNK = 1_000_000
FLOWS = 50_000


def established(numbers, random):
    """Packets in both directions of 50,000 flows between as many clients and 500 servers."""
    flow = np.where(numbers < FLOWS, numbers, random.integers(0, FLOWS, len(numbers)))
    opens = numbers < FLOWS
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


def unanswered(numbers, random):
    """UDP in 50,000 flows to 200 addresses, as a tap shows it that sees only one direction."""
    flow = random.integers(0, FLOWS, len(numbers))
    client, server, port = ip("10.0.0.0") + flow, ip("198.18.0.0") + flow % 200, 10_000 + flow
    return packets(numbers / _PACKETS_PER_S, client, server, port, 5000, UDP, 0, random.integers(52, 1500, len(flow)))


# Each shape, and the subjects of the strong alerts that it must raise.
SHAPES = {
    "packets in 50,000 flows": (established, []),
    "one-packet flows": (spoofed, ["192.0.2.10"]),
    "unanswered UDP packets in 50,000 flows": (unanswered, ["198.18.0.0/24"]),
}


def capture_pieces(shape, count):
    random = np.random.default_rng(0)
    yield PCAP_HEADER
    for start in range(0, count, _CHUNK):
        yield pcap_records(shape(np.arange(start, min(count, start + _CHUNK)), random))


def write_capture(path, shape, count):
    with path.open("wb") as file:
        file.writelines(capture_pieces(shape, count))


def alerts_in(output, count):
    """The alerts of a scan, which must have read this many packets."""
    records = [json.loads(line) for line in output.splitlines()]
    reports = [(record["status"], record["records"]) for record in records if record["type"] == "input"]
    expect("status and packets read", reports, [("ok", count)])
    return [record for record in records if record["type"] == "finding" and record["alert"]]


def measure_nfpcapd(capture, output, count):
    def clear():
        shutil.rmtree(output, ignore_errors=True)
        output.mkdir()

    def check(*_):
        summary = subprocess.run(["nfdump", "-R", output, "-I"], capture_output=True, text=True, check=True).stdout
        expect("packets in nfpcapd's flows", re.findall(r"^Packets: (\d+)", summary, re.MULTILINE), [str(count)])

    return measure(["nfpcapd", "-r", capture, "-w", output], before=clear, check=check)


def run(folder, scale):
    count, capture = scale * 1_000_000, folder / "capture.pcap"
    for title, (shape, subjects) in SHAPES.items():
        write_capture(capture, shape, count)

        def check(output, _, subjects=subjects):
            # By chance, enough of the established UDP flows go unanswered for seconds to raise a weak alert.
            strong = [alert["subject"] for alert in alerts_in(output, count) if alert["score"] >= 0.9]
            expect("subjects of strong alerts", strong, subjects)

        ours = measure([THREATSIFT, "scan", capture, "--inside", "198.18.0.0/24", "--format", "jsonl"], check=check)
        report(f"scan, {count:,} {title}", ours, {"nfpcapd": measure_nfpcapd(capture, folder / "output", count)})
