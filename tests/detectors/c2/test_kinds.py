"""Honest pollers that `c2` knows by their kind, the implants beside them, and what a finding says."""

import csv

import numpy as np
import polars as pl
import pytest

from tests.support import scanned
from tests.synthetic.beacons import CONTROLLER, HOST, beacon, write_log
from tests.synthetic.captures import START_S
from tests.synthetic.named_logs import connections, lookups, with_fields, write_logs, write_named

NAME = "api.quietharbor.example"


def alerts(*inputs, **options):
    return scanned(*inputs, detectors=["c2"], **options)[0]


def posts(rows, name, agent, uri="/update"):
    return with_fields(rows, method="POST", host=name, uri=uri, user_agent=agent, request_body_len=200)


@pytest.mark.parametrize(("port", "is_found"), [(993, False), (995, False), (443, True)])
def test_a_mail_client_that_polls_is_no_beacon(tmp_path, port, is_found):
    rows = connections(40, 300, 0.05, port=port, service="ssl")
    assert bool(alerts(write_named(tmp_path / "logs", ("mail.quietharbor.example", rows)))) == is_found


@pytest.mark.parametrize(
    ("agent", "is_found"),
    [("Mozilla/4.0 (compatible; Shield 5.4; Windows NT 5.1)", False), ("Mozilla/4.0 (compatible; MSIE 7.0)", True)],
)
def test_a_product_that_names_itself_is_excused(tmp_path, agent, is_found):
    rows = connections(5, 3600, 0.001, port=80)
    assert bool(alerts(write_logs(tmp_path / "logs", conn=rows, http=posts(rows, CONTROLLER, agent)))) == is_found


@pytest.mark.parametrize(("sent", "received", "is_found"), [(0, 900_000, False), (900_000, 0, True)])
def test_ftp_counts_only_if_the_host_uploads(tmp_path, sent, received, is_found):
    name, sizes = "ftp.xkqzvwpt.example", {"orig_bytes": sent, "resp_bytes": received}
    control, data = connections(1, port=21, service="ftp"), connections(2, 5, port=50_123, service="ftp-data", **sizes)
    logs = write_logs(
        tmp_path / "logs", conn=[control, data], dns=lookups(control.with_columns(ts=START_S + 0.0), name)
    )
    assert bool(alerts(logs)) == is_found


@pytest.mark.parametrize(("sites", "found"), [(6, 0), (2, 2)])
def test_one_timer_over_many_sites_is_a_monitor(tmp_path, sites, found):
    def poll(number):
        rows = connections(120, 60, 0, START_S + number / 10, servers=(f"198.{18 + number}.0.9",))
        return f"www.shop{number}.example", rows.with_columns(pl.col("orig_bytes") + 700 * number)

    assert len(alerts(write_named(tmp_path / "logs", *map(poll, range(sites))))) == found


@pytest.mark.parametrize(("answering", "is_found"), [(150, False), (3, True)])
def test_a_node_that_trades_with_many_peers_is_no_sweep(tmp_path, answering, is_found):
    servers = [f"{11 + number % 80}.{number % 250}.{number // 250}.7" for number in range(500)]
    silent = {"conn_state": "S0", "orig_bytes": 0, "resp_bytes": 0, "orig_pkts": 1, "resp_pkts": 0}
    parts = [
        beacon(answering, 10, servers=servers[:answering], port=7777),
        beacon(350, 10, servers=servers[150:], port=7777, **silent),
    ]
    assert bool(alerts(write_log(tmp_path / "conn.json", *parts))) == is_found


def test_an_idle_connection_that_suricata_times_out_is_one_connection(data):
    found = alerts(data / "networks/icedid-cobaltstrike-2022")
    assert "66.63.168.75:443" in {each.peer for each in found}
    assert not [each for each in found if each.peer.startswith("20.25.241.18") or each.details["resembles"]]


def test_a_family_is_named_by_its_request(data):
    found = alerts(data / "networks/hancitor-cobaltstrike-2021")
    assert {each.peer: each.details["resembles"] for each in found}["185.230.91.127:80"] == "Hancitor"


@pytest.mark.parametrize(
    "rows",
    [
        beacon(240, 60, 0.05, resp_bytes=np.random.default_rng(0).integers(700, 1700, 240)),
        beacon(96, 900, 0, orig_bytes=900, resp_bytes=4200),
    ],
    ids=["padded", "steady all day"],
)
def test_padding_and_a_steady_timer_hide_no_beacon(tmp_path, rows):
    assert [each.subject for each in alerts(write_log(tmp_path / "conn.json", rows))] == [HOST]


def test_a_stealers_weak_channels_add_up_to_one_finding(data):
    (finding,) = alerts(data / "windows/malware/unit42_redline-2023.pcap.gz")
    assert finding.subject == "10.7.10.47" and len(finding.details["companions"]) == 2
    assert "194.26.135.119:12432" in (finding.peer, *finding.details["companions"])


def test_doubtful_names_alone_do_not_add_up(tmp_path):
    names = ("xkqzvwpt.top", "qwzxjkvb.xyz", "zzvkqjxw.click")
    visits = [(name, connections(1 + n, 3, servers=(f"198.18.{n}.9",))) for n, name in enumerate(names)]
    logs = write_named(tmp_path / "logs", *visits)
    scores = [each.score for each in alerts(logs, include_all=True)]
    assert len(scores) == 3 and 0.2 < min(scores) <= max(scores) < 0.5


def test_an_unknown_size_is_not_stated(tmp_path):
    rows = beacon(60, jitter=0.1).drop("orig_bytes", "resp_bytes", "orig_pkts", "resp_pkts")
    (finding,) = alerts(write_log(tmp_path / "conn.json", rows))
    assert finding.reasons[0].startswith("60 connections, every") and "bytes" not in " ".join(finding.reasons)
    assert finding.details["bytes_sent"] is None


def test_requests_that_keep_the_rhythm_are_counted_as_such(data):
    (finding,) = alerts(data / "networks/ssload-2024-04-17")
    assert " requests on 1 connection, every 20 s" in finding.reasons[0]


@pytest.mark.slow
def test_real_days_raise_few_false_alerts_and_lose_no_infection(data):
    with (data / "networks/labels.csv").open() as file:
        sets = {row["set"]: row for row in csv.DictReader(file)}
    false = days = 0
    # The controllers of these have private addresses, and so are taken for local servers.
    for name, row in ((name, row) for name, row in sets.items() if not name.startswith("apt29")):
        paths = [data / "networks" / each for each in (name, row["add_conn_log"]) if each]
        found, _ = scanned(*paths, together=True, inside=row["inside"].split())
        if row["label"] == "benign":
            false, days = false + len(found), days + float(row["host_days"])
        else:
            assert {each.subject for each in found} & set(row["infected_hosts"].split()), name
    assert false / days <= 0.05
