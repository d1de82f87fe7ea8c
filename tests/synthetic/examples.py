"""Writes the samples in examples/: `python -m tests.synthetic.examples`."""

import gzip

from tests.support import ROOT
from tests.synthetic import scenarios
from tests.synthetic.captures import PCAP_HEADER, mixed, pcap_records
from tests.synthetic.tables import cic_table

EXAMPLES = ROOT / "examples"


def main():
    traffic = mixed(scenarios.office(60), scenarios.flood(1200, seconds=4, start=40.2))
    (EXAMPLES / "flood.pcap.gz").write_bytes(gzip.compress(PCAP_HEADER + pcap_records(traffic), mtime=0))
    cic_table(10).write_csv(EXAMPLES / "cic-flows.csv")


if __name__ == "__main__":
    main()
