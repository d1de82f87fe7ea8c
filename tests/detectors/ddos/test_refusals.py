"""ICMP errors are a flood only where their receiver did not cause them."""

import numpy as np
import pytest

from tests.support import floods, read_flows
from tests.synthetic.captures import ICMP, UDP, ip, packets, write_pcap

HOST = "192.0.2.10"
TIMES = np.arange(3000) / 1000 + 0.3
PEERS = ip("198.18.0.0") + np.arange(3000) * 97 % 1500 * 64
SENT = packets(TIMES, HOST, PEERS, 40000, 6881, UDP, size=130)


def icmp(icmp_type, peers=PEERS):
    return packets(TIMES + 0.08, peers, HOST, protocol=ICMP, flags=icmp_type, size=56)


def victims(path):
    return [finding.subject for finding in floods(path) if finding.details["vectors"] == ["icmp"]]


def test_port_unreachables_for_a_hosts_own_udp_are_no_flood(tmp_path):
    path = write_pcap(tmp_path / "a", SENT, icmp(3))
    assert victims(path) == []
    read_flows(path)[0].write_parquet(tmp_path / "flows.parquet")
    assert victims(tmp_path / "flows.parquet") == []


@pytest.mark.parametrize(
    "parts",
    [[icmp(3)], [SENT, icmp(3, PEERS + 1)], [SENT, icmp(8)], [SENT, *[icmp(3)] * 5]],
    ids=["nothing sent", "from strangers", "pings", "more than was sent"],
)
def test_other_icmp_is_still_a_flood(tmp_path, parts):
    assert victims(write_pcap(tmp_path / "a", *parts)) == [HOST]
