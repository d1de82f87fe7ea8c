"""Scans, the ordinary traffic that resembles them, and the Internet's background."""

from dataclasses import replace

import pytest

import threatsift
from tests.detectors.probe.traffic import (
    DATAGRAM,
    HOST,
    OUTSIDER,
    PING,
    REFUSED,
    SERVER,
    UNANSWERED,
    conn,
    inside,
    probes,
    record,
    scattered,
    session,
    written,
)
from tests.support import findings_among, scanned, watch_records
from threatsift.detectors.probe import detector

OPEN = session(900, 90_000)
SWEEP = [conn(n, HOST, inside(n), 445) for n in range(40)]
OUTWARD = [conn(n, HOST, scattered(n), 23) for n in range(40)]
SCANS = {
    "Scan of port 445 on 40 inside hosts": SWEEP,
    "Scan of port 22 on 30 inside hosts": [conn(2800 * n, HOST, inside(n), 22, REFUSED) for n in range(30)],
    "Scan of port 161 on 40 inside hosts": [conn(n, HOST, inside(n), 161, DATAGRAM) for n in range(40)],
    "Ping sweep of 40 inside hosts": [conn(n, HOST, inside(n), 0, PING) for n in range(40)],
    "Scan of port 80 on 120 inside hosts": [conn(30 * n, HOST, inside(n % 120), 80) for n in range(1200)],
    "Scan of 100 ports on 10.0.9.9": [conn(n, HOST, SERVER, 20 + n, REFUSED) for n in range(100)],
    "Scan of 30 ports on 10.0.9.9": [conn(10 * n, HOST, SERVER, 20 + n % 30, REFUSED) for n in range(300)],
    "Scan of 50 ports on 10.0.9.9": [conn(n, HOST, SERVER, 20 + n, DATAGRAM) for n in range(50)],
    "Scan of 8 ports on 10 inside hosts": [conn(n, HOST, inside(n // 8), 20 + n % 8) for n in range(80)],
    "Scan of port 23 on 40 outside hosts": OUTWARD,
}
ORDINARY = {
    "a monitor": [conn(300 * (n // 30), HOST, inside(n % 30), 22) for n in range(300)],
    "a backup": [conn(n, HOST, inside(n), 445, OPEN if n % 3 else UNANSWERED) for n in range(90)],
    "dead servers": [conn(n, HOST, inside(n % 4), 389) for n in range(300)],
    "file sharing": [conn(n, HOST, scattered(n), 16_881 if n % 2 else 20_000 + n) for n in range(200)],
    "a hash table of peers": [conn(n, HOST, scattered(n), 16_464, DATAGRAM) for n in range(200)],
    "backscatter": [conn(n, HOST, scattered(n), 23, {**UNANSWERED, "history": "H"}) for n in range(200)],
    "a flood": [conn(n / 1000, HOST, SERVER, 80) for n in range(500)],
    "a flood at every port": [conn(n / 1000, HOST, SERVER, 1 + n % 320 * 200) for n in range(2500)],
    "a spoofed flood": [conn(n / 1000, scattered(n), SERVER, 80) for n in range(500)],
    "blocked passive FTP": [conn(n, HOST, SERVER, 50_000 + n) for n in range(100)],
    "traceroute": [conn(n, HOST, SERVER, 33_434 + n, DATAGRAM) for n in range(90)],
    "a router's errors": [conn(n, HOST, inside(n), 0, PING) for n in range(40)]
    + [conn(n, inside(n), OUTSIDER, 443, OPEN) for n in range(40)],
    "servers asked for by name": [
        *OUTWARD,
        record("dns", 0, HOST, SERVER, 53, query="a.example", answers=[scattered(n) for n in range(40)]),
    ],
}


@pytest.mark.parametrize("title", SCANS)
def test_a_scan_is_one_alert(tmp_path, title):
    assert [(each.subject, each.verdict, each.title) for each in probes(tmp_path, SCANS[title])] == [
        (HOST, "scan", title)
    ]


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_traffic_is_no_scan(tmp_path, name):
    assert probes(tmp_path, ORDINARY[name], include_all=True) == []


def test_ordinary_use_of_the_port_does_not_lengthen_a_scan(tmp_path):
    (finding,) = probes(tmp_path, [*SWEEP, conn(9000, HOST, SERVER, 445, OPEN)])
    assert (finding.end - finding.start).seconds == 39
    assert (finding.details["ports"], finding.details["answering"]) == ([445], [SERVER])


def test_an_allowed_port_does_not_hide_a_scan_of_others(tmp_path):
    (allow := tmp_path / "allow").write_text("445/tcp")
    assert probes(tmp_path, SWEEP, allow=allow) == []
    assert len(probes(tmp_path, SWEEP + [conn(n, HOST, inside(n), 22) for n in range(40)], allow=allow)) == 1


def test_outsiders_are_a_summary_and_a_note_until_they_are_ours(tmp_path):
    path = written(tmp_path, [conn(n, OUTSIDER, f"198.51.100.{n + 1}", 445) for n in range(40)])
    (summary,), (report,) = scanned(path, detectors=["probe"], include_all=True)
    assert (summary.alert, summary.subject, summary.details["attempts"]) == (False, "198.51.100.0/26", 40)
    assert "--inside" in report.message
    (alert,), _ = scanned(path, detectors=["probe"], inside=[OUTSIDER, "198.51.100.0/24"], include_all=True)
    assert (alert.alert, alert.subject) == (True, OUTSIDER)


def test_a_spoofed_flood_does_not_push_out_a_scan(tmp_path, monkeypatch):
    tables = detector.ProbeDetector.tables
    monkeypatch.setitem(tables, "inbound", replace(tables["inbound"], cap=100))
    flood = [conn(100 + n / 1000, scattered(n), SERVER, 80) for n in range(500)]
    findings, (report,) = scanned(written(tmp_path, SWEEP + flood), detectors=["probe"])
    assert [each.subject for each in findings] == [HOST]
    assert report.status == "ok"


def test_watch_opens_a_scan_and_closes_it(tmp_path):
    path = written(tmp_path, [*SWEEP, *(conn(600 * n, HOST, OUTSIDER, 443, OPEN) for n in range(1, 4))])
    opened, closed = findings_among(watch_records(path, detectors=("probe",)))
    assert (opened.state, closed.state, opened.id) == ("open", "closed", closed.id)


def test_a_sweep_shows_in_a_log_that_counts_no_replies(tmp_path):
    rows = (f"{1_767_607_260 + n / 10},10.1.2.3,{40_000 + n},10.1.5.{n},445,tcp,1\n" for n in range(1, 250))
    (log := tmp_path / "flows.csv").write_text(
        "start,src_ip,src_port,dst_ip,dst_port,protocol,packets\n" + "".join(rows)
    )
    assert [(each.subject, each.verdict) for each in threatsift.scan(log, detectors=["probe"])] == [
        ("10.1.2.3", "scan")
    ]


@pytest.mark.parametrize(("source_port", "is_found"), [(41641, False), (50_000, True)])
def test_a_mesh_vpn_that_looks_for_its_peers_is_no_scan(tmp_path, source_port, is_found):
    shape = {**DATAGRAM, "id.orig_p": source_port}
    tries = [conn(number, HOST, f"10.{2 + number}.7.2", 41641, shape) for number in range(60)]
    assert bool(probes(tmp_path, tries)) == is_found


@pytest.mark.parametrize(("port", "is_found"), [(7777, False), (5555, True)])
def test_a_node_that_trades_with_some_of_its_peers_is_no_scan(tmp_path, port, is_found):
    shapes = [session(900, 4000) if number % 7 == 0 else UNANSWERED for number in range(280)]
    dials = [conn(number, HOST, scattered(number), port, shape) for number, shape in enumerate(shapes)]
    assert bool(probes(tmp_path, dials)) == is_found
