"""Writes the samples in examples/: `python -m tests.synthetic.examples`."""

import gzip
import json
import tempfile
from pathlib import Path

from tests.support import ROOT
from tests.synthetic import mails, reports, scenarios
from tests.synthetic.beacons import beacon, write_log
from tests.synthetic.captures import PCAP_HEADER, mixed, pcap_records
from tests.synthetic.next_day import write_next_day
from tests.synthetic.office import write_office_day, write_ransomware_hour
from tests.synthetic.pages import PHISHING
from tests.synthetic.repositories import git, project
from tests.synthetic.tables import cic_table

EXAMPLES = ROOT / "examples"
INDICATORS = """\
# Made-up indicators, for `threatsift scan examples --intel examples/indicators.txt`.
203.0.113.77:443 # Example RAT
cdn-metrics-sync[.]example # Example loader
hxxps://collect.example/gate.php # Example phishing kit
2001:db8:bad::/48 ; Example hosting
"""
LINKING = """\
<!doctype html>
<html lang="en"><head><meta charset="utf-8"><title>News of the garden club</title>
<script src="https://js.cdn-metrics-sync.example/t.js"></script></head>
<body><nav><a href="/">Home</a> <a href="/events">Events</a> <a href="/about">About us</a></nav>
<article><h1>News of the garden club</h1>
<p>The roses came through the winter well, and the seed exchange will be held in the library in March.</p>
<p>Read <a href="/pruning">our guide to pruning</a> before the first warm week.</p></article></body></html>
"""
ALERT = {
    "timestamp": "2026-01-05T10:01:26.944839+0000", "event_type": "alert", "proto": "TCP",
    "src_ip": "10.1.2.3", "src_port": 60549, "dest_ip": "203.0.113.77", "dest_port": 443,
    "alert": {"signature_id": 1000001, "signature": "EXAMPLE MALWARE Check-in", "category": "Malware", "severity": 1},
}  # fmt: skip


def main():
    traffic = mixed(scenarios.office(60), scenarios.flood(1200, seconds=4, start=40.2))
    (EXAMPLES / "flood.pcap.gz").write_bytes(gzip.compress(PCAP_HEADER + pcap_records(traffic), mtime=0))
    cic_table(10).write_csv(EXAMPLES / "cic-flows.csv")
    clock = beacon(12, 64, 0, servers=("198.51.100.123",), port=123, proto="udp", orig_bytes=48, resp_bytes=48)
    write_log(EXAMPLES / "beacon.conn.json", beacon(24, 90, 0.1), clock)
    write_office_day(EXAMPLES / "office", hosts=10, hours=1, spreading=True)
    write_next_day(ROOT / "docs/hunting/next-day")
    write_ransomware_hour(EXAMPLES / "ransomware")
    (EXAMPLES / "indicators.txt").write_text(INDICATORS)
    (EXAMPLES / "newsletter.html").write_text(LINKING)
    (EXAMPLES / "alerts.eve.json").write_text(json.dumps(ALERT) + "\n")
    (EXAMPLES / "phishing.html").write_text(PHISHING)
    (EXAMPLES / "statement.eml").write_bytes(bytes(mails.phishing("https://collect.example/gate.php")))
    # One of these cannot be read, which would make a scan of all the examples partial.
    (ROOT / "docs/phishing/reports.mbox").write_bytes(reports.write_reports())
    with tempfile.TemporaryDirectory() as folder:
        fix = project(work := Path(folder, "work"))
        (EXAMPLES / "fix.patch").write_bytes(git(work, "format-patch", "--stdout", "--no-signature", "-1", fix))


if __name__ == "__main__":
    main()
