"""Writes the samples that `threatsift compile` scans: `python -m tests.synthetic.compile_samples`.

A new kernel needs a sample that reaches it. Keep each one small, since they ship in the package.
"""

import gzip
import shutil

import polars as pl

from tests.fuzzing import seeds
from tests.support import ROOT
from tests.synthetic import exports, frames, scenarios
from tests.synthetic.captures import PCAP_HEADER, mixed, pcap_records
from tests.synthetic.office import write_office_day
from tests.synthetic.payloads import ANSWER, CHAIN, REQUEST, RESPONSE, SERVER_HELLO, client_hello, record
from tests.synthetic.tables import cic_table
from tests.traffic.protocols.streams import datagram, segment
from threatsift.engine.precompile import SAMPLES

COPIED_EXAMPLES = ("beacon.conn.json", "fix.patch", "indicators.txt", "links.txt", "phishing.html", "statement.eml")


def make_conversations():
    """DNS, HTTP and TLS, a request that never ends, and an ICMP error."""
    return [
        datagram(ANSWER, 53, 40_000),
        segment(REQUEST, 0, 80),
        segment(RESPONSE, 0, 80, True),
        segment(client_hello("a.example"), 0, 443),
        segment(record(SERVER_HELLO + CHAIN), 0, 443, True),
        segment(REQUEST[:20], 0, 8000),
        frames.ethernet(frames.ipv4(b"\3\3" + bytes(34), 1)),
    ]


def make_exports():
    """A sampled flood in each version of flow export, and a record of variable length."""
    flood = exports.syn_flood(120)
    flood["src"], flood["sport"] = flood["src"] // 2**26 * 2**26, 40_000
    payloads = [payload for version in exports.VERSIONS for payload in exports.datagrams(version, flood, 1000)]
    variable = exports.template_set("ipfix", 300, [(8, 4), (12, 4), (82, 65_535)])
    return [*payloads, exports.message("ipfix", variable, exports.data_set(300, bytes(8) + b"\4eth0"))]


def main():
    shutil.rmtree(SAMPLES, ignore_errors=True)
    write_office_day(SAMPLES / "office", hosts=8, hours=0.25, spreading=True)
    flood = PCAP_HEADER + pcap_records(mixed(scenarios.office(10), scenarios.flood(1200, seconds=3, start=5.2)))
    conversations = b"".join(frames.pcapng_section(frame, 10**15) for frame in make_conversations())
    samples = {
        "conversations.pcapng": conversations,
        "exports.pcap": exports.capture(make_exports()),
        "flood.pcap": flood,
        "flows.csv": pl.concat([cic_table(10)] * 60).write_csv().encode(),
        "access.log": seeds.access_logs()[0],
        "long.html": b"<!doctype html><html><body>" + b"<p><b>Text</b></p>" * 2000,
        **{name: (ROOT / "examples" / name).read_bytes() for name in COPIED_EXAMPLES},
    }
    for name, content in samples.items():
        (SAMPLES / f"{name}.gz").write_bytes(gzip.compress(content, mtime=0))


if __name__ == "__main__":
    main()
