"""Writes the samples in examples/: `python -m tests.synthetic.examples`."""

import gzip
import tempfile
from pathlib import Path

from tests.support import ROOT
from tests.synthetic import scenarios
from tests.synthetic.beacons import beacon, write_log
from tests.synthetic.captures import PCAP_HEADER, mixed, pcap_records
from tests.synthetic.office import write_office_day
from tests.synthetic.pages import PHISHING
from tests.synthetic.repositories import git, project
from tests.synthetic.tables import cic_table

EXAMPLES = ROOT / "examples"


def main():
    traffic = mixed(scenarios.office(60), scenarios.flood(1200, seconds=4, start=40.2))
    (EXAMPLES / "flood.pcap.gz").write_bytes(gzip.compress(PCAP_HEADER + pcap_records(traffic), mtime=0))
    cic_table(10).write_csv(EXAMPLES / "cic-flows.csv")
    clock = beacon(12, 64, 0, servers=("198.51.100.123",), port=123, proto="udp", orig_bytes=48, resp_bytes=48)
    write_log(EXAMPLES / "beacon.conn.json", beacon(24, 90, 0.1), clock)
    write_office_day(EXAMPLES / "office", hosts=10, hours=1, spreading=True)
    (EXAMPLES / "phishing.html").write_text(PHISHING)
    with tempfile.TemporaryDirectory() as folder:
        fix = project(work := Path(folder, "work"))
        (EXAMPLES / "fix.patch").write_bytes(git(work, "format-patch", "--stdout", "--no-signature", "-1", fix))


if __name__ == "__main__":
    main()
