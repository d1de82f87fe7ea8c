"""Hosts with public or IPv6 addresses are judged although no `--inside` names them."""

import polars as pl
import pytest

from tests.support import scanned
from tests.synthetic.beacons import beacon, write_log
from tests.synthetic.captures import START_S

UPLOAD = {"orig_bytes": 3 * 10**9, "resp_bytes": 90_000, "orig_pkts": 2_100_000, "resp_pkts": 900_000, "duration": 900}
PUSH = {"orig_bytes": 400_000, "resp_bytes": 9000, "orig_pkts": 300, "resp_pkts": 100}
KNOCK = {"orig_bytes": 0, "resp_bytes": 0, "orig_pkts": 1, "resp_pkts": 0, "conn_state": "S0"}
NETWORKS = pytest.mark.parametrize("network", ["198.51.100.", "2001:db8:1:2::"])


def list_alerts(tmp_path, pairs, fields, **options):
    rows = (beacon(1, 1, start=START_S + at, host=a, servers=(b,), **fields) for at, (a, b) in enumerate(pairs))
    found, _ = scanned(write_log(tmp_path / "conn.log", pl.concat(rows)), **options)
    return [(each.subject, each.verdict) for each in found]


@NETWORKS
@pytest.mark.parametrize(("fields", "verdict"), [(PUSH, "lateral movement"), (KNOCK, "scan")])
def test_what_a_host_does_to_its_neighbours_is_reported(tmp_path, network, fields, verdict):
    pairs = [(f"{network}99", f"{network}{number}") for number in range(1, 41)]
    assert list_alerts(tmp_path, pairs, {"port": 445, **fields}) == [(f"{network}99", verdict)]


@pytest.mark.parametrize(("host", "server"), [("198.51.100.7", "203.0.113.9"), ("2001:db8:1::7", "2001:db8:2::9")])
def test_an_upload_is_reported_unless_the_host_is_known_to_be_a_stranger(tmp_path, host, server):
    assert list_alerts(tmp_path, [(host, server)], UPLOAD) == [(host, "upload")]
    assert list_alerts(tmp_path, [(host, server)], UPLOAD, inside="192.0.2.0/24") == []


@NETWORKS
def test_a_copy_to_a_neighbour_is_no_upload(tmp_path, network):
    assert list_alerts(tmp_path, [(f"{network}7", f"{network}9")], UPLOAD) == []


def test_visitors_who_upload_to_a_public_server_are_not_blamed(tmp_path):
    assert list_alerts(tmp_path, [(f"203.0.113.{number}", "198.51.100.9") for number in range(1, 9)], UPLOAD) == []
