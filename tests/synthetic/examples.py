"""Writes the samples in examples/: `python -m tests.synthetic.examples`."""

import gzip

from tests.support import ROOT
from tests.synthetic import scenarios
from tests.synthetic.captures import PCAP_HEADER, mixed, pcap_records

EXAMPLES = ROOT / "examples"


def main():
    traffic = mixed(scenarios.office(60), scenarios.flood(1200, seconds=4, start=40.2))
    (EXAMPLES / "flood.pcap.gz").write_bytes(gzip.compress(PCAP_HEADER + pcap_records(traffic), mtime=0))


if __name__ == "__main__":
    main()
