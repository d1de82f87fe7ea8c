"""Zeek's logs are told apart, alone, in a folder and in one stream."""

import json

import polars as pl
import pytest

import threatsift
from tests.support import batches_of, read_flows
from tests.synthetic.beacons import HOST, beacon
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.live.logs import GrowingLog
from threatsift.inputs.tables import interface
from threatsift.records.needs import Needs
from threatsift.records.settings import Settings

CONN = beacon(60).to_dicts()
ENDS = {"ts": 1773648007.5, "uid": "C1", "id.orig_h": "10.0.0.1", "id.orig_p": 5, "id.resp_h": "10.0.0.2"}
OTHERS = {
    "dns": {**ENDS, "proto": "udp", "trans_id": 7, "query": "a.example"},
    "sip": {**ENDS, "method": "REGISTER", "call_id": "7@10.0.0.1", "request_body_len": 0},
    "ssh": {**ENDS, "auth_attempts": 1},
    "notice": {"ts": 1773648007.5, "note": "Scan", "src": "10.0.0.1", "dst": "10.0.0.2", "suppress_for": 3600},
    "dhcp": {"ts": 1773648007.5, "msg_types": "ACK", "duration": 0.1},
    "x509": {"ts": 1773648007.5, "certificate.serial": "0A"},
    "tunnel": {**ENDS, "action": "DISCOVER"},
    "stats": {"ts": 1773648007.5, "pkts_proc": 9},
}


def tsv(name, records):
    rows = ["\t".join("-" if value is None else str(value) for value in each.values()) for each in records]
    return "\n".join(["#separator \\x09", f"#path\t{name}", "\t".join(["#fields", *records[0]]), *rows, "#close\n"])


def pathless_tsv(name, records):
    return tsv(name, records).replace(f"#path\t{name}\n", "")


def lines(name, records):
    return "".join(json.dumps(each) + "\n" for each in records)


def named_lines(name, records):
    return lines(name, [{"_path": name, **each} for each in records])


FORMS = pytest.mark.parametrize("form", [tsv, pathless_tsv, lines, named_lines])


def scanned(path, **options):
    reports = []
    return list(threatsift.scan(path, on_input=reports.append, **options)), reports


@FORMS
def test_only_the_connections_of_a_mixed_stream_are_flows(tmp_path, monkeypatch, form):
    monkeypatch.setattr(interface, "BLOCK_BYTES", 1000)
    others = "".join(form(name, [record]) for name, record in OTHERS.items())
    # More lookups than are looked at to recognise a file.
    (tmp_path / "all").write_text(form("dns", [OTHERS["dns"]] * 6000) + form("conn", CONN) + others)
    (tmp_path / "conn").write_text(form("conn", CONN))
    flows, report = read_flows(tmp_path / "all")
    assert (report.status, report.judged) == ("ok", 60)
    assert flows.equals(read_flows(tmp_path / "conn")[0])
    counted = {reason.split()[0]: count for reason, count in report.skipped.items()}
    assert counted == {"dns": 6001, "sip": 1, "ssh": 1, "notice": 1, "dhcp": 1, "x509": 1, "other": 2}


@pytest.mark.slow
@FORMS
@pytest.mark.parametrize("together", [False, True])
def test_other_logs_are_no_error_in_a_folder_but_nothing_is_judged_without_conn(tmp_path, form, together):
    for name in OTHERS.keys() - {"dns", "ssh", "notice"}:
        (tmp_path / f"{name}.log").write_text(form(name, [OTHERS[name]]))
    assert [report.status for report in scanned(tmp_path, together=together)[1]] == ["error"]
    (report,) = scanned(tmp_path / "sip.log", together=together)[1]
    assert report.status == "error"
    assert "not conn.log" in report.message
    (tmp_path / "conn.log").write_text(form("conn", CONN))
    findings, reports = scanned(tmp_path, together=together)
    assert [finding.detector for finding in findings] == ["c2"]
    assert {report.status for report in reports} == {"ok"}


@pytest.mark.parametrize("saved", [lambda line: "\t" + line, lambda line: "\t" * (line[0] != "#") + line])
def test_leading_tabs(tmp_path, saved):
    (tmp_path / "clean").write_text(tsv("conn", CONN))
    (tmp_path / "indented").write_text("".join(map(saved, tsv("conn", CONN).splitlines(keepends=True))))
    assert read_flows(tmp_path / "indented")[0].equals(read_flows(tmp_path / "clean")[0])


@FORMS
def test_a_log_without_bytes_is_judged_and_says_so(tmp_path, form):
    (tmp_path / "log").write_text(form("conn", pl.DataFrame(CONN).drop("^.*bytes$").to_dicts()))
    found, (report,) = scanned(tmp_path / "log")
    assert (report.status, report.judged, [each.subject for each in found]) == ("ok", 60, [HOST])
    assert "no byte counts" in report.message
    assert "byte counts" not in (scanned(tmp_path / "log", detectors=["ddos"])[1][0].message or "")


@FORMS
def test_a_damaged_connection_is_not_taken_for_another_log(tmp_path, form):
    (tmp_path / "log").write_text(form("conn", CONN) + '{"stray": 1}\n')
    assert read_flows(tmp_path / "log")[1].skipped == {"unreadable row": 1}


@FORMS
def test_a_live_stream_may_hold_other_logs(form):
    arrivals = [form("dns", [OTHERS["dns"]]), form("conn", CONN), form("ssh", [OTHERS["ssh"]])]
    counts = ReadCounts()
    log = GrowingLog(map(str.encode, arrivals), Settings(), counts)
    assert sum(map(len, log.read(Needs.of("flows")))) == 60
    assert (counts.records, counts.damage) == (62, None)


def test_an_infinite_duration_is_an_unknown_one(tmp_path):
    (tmp_path / "log").write_text(tsv("conn", [{**CONN[0], "duration": "inf"}]))
    assert read_flows(tmp_path / "log")[0]["duration_us"].to_list() == [0]


def test_a_live_log_through_syslog_keeps_its_date_order():
    prefix = "Mar 16 08:01:41 sensor1 zeek: "
    arrivals = [prefix + lines("conn", [{**CONN[0], "ts": f"{day}/02/2026 14:05:09"}]) for day in ("13", "01")]
    log = GrowingLog(map(str.encode, arrivals), Settings(), ReadCounts())
    first, second = (batch.flows["start_us"].item() for batch in log.read(Needs.of("flows")))
    assert first - second == 12 * 86_400_000_000


def test_a_last_close_needs_no_newline(tmp_path):
    rows = [{**each, "tunnel_parents": None} for each in CONN]
    (tmp_path / "log").write_text(tsv("conn", rows).replace("#close\n", "#close\t2026-03-16-09-00-00"))
    flows, report = read_flows(tmp_path / "log")
    assert (flows.height, report.status) == (60, "ok")


def test_a_slimmed_dns_log_is_known_by_its_query(tmp_path):
    (tmp_path / "log").write_text(lines("dns", [{**ENDS, "query": "a.example"}]))
    assert [batch.events["query"].to_list() for batch in batches_of(tmp_path / "log", "dns")] == [["a.example"]]


@FORMS
def test_a_dns_log_without_queries_is_partial(tmp_path, form):
    (tmp_path / "log").write_text(form("dns", [{**ENDS, "trans_id": number} for number in range(60)]))
    (report,) = scanned(tmp_path / "log")[1]
    assert report.status == "partial"
    assert "dns records have no query" in report.message


@pytest.mark.parametrize(("fields", "status"), [({"operation": "request"}, "ok"), ({"resp_port": 443}, "error")])
def test_a_packages_log_is_passed_over_unless_it_may_hold_connections(tmp_path, fields, status):
    (tmp_path / "conn.log").write_text(lines("conn", CONN))
    (tmp_path / "arp.log").write_text(lines("arp", [{"ts": 1.5, "orig_h": "10.0.0.1", "resp_h": "10.0.0.2", **fields}]))
    assert {report.status for report in scanned(tmp_path)[1]} == {"ok", status}


@FORMS
def test_quic_and_loaded_scripts_are_no_connections(tmp_path, form):
    quic = {**ENDS, "client_initial_dcid": "01", "server_name": "A.example", "history": "ISish"}
    scripts = form("loaded_scripts", [{"name": "/opt/zeek/base/init-bare.zeek"}])
    (tmp_path / "log").write_text(form("conn", CONN) + scripts + form("quic", [quic]))
    flows, report = read_flows(tmp_path / "log")
    assert (flows.height, report.status) == (60, "ok")
    (hellos,) = batches_of(tmp_path / "log", "tls")
    assert hellos.events.select("server_name", "protocol").rows() == [("a.example", 17)]


@FORMS
def test_ip_proto_names_an_unknown_transport(tmp_path, form):
    esp = {**CONN[0], "id.orig_p": 0, "id.resp_p": 0, "proto": "unknown_transport", "ip_proto": 50}
    (tmp_path / "log").write_text(form("conn", [esp]))
    assert read_flows(tmp_path / "log")[0]["protocol"].to_list() == [50]


def test_a_late_log_has_underscores_like_the_first(tmp_path):
    certificate = {"ts": 1773648007.5, "certificate.serial": "0A", "certificate.subject": "CN=a"}
    text = lines("conn", CONN * 30) + lines("x509", [certificate])
    (tmp_path / "log").write_text(text.replace('"id.', '"id_').replace('"certificate.', '"certificate_'))
    assert [batch.events["subject"].item() for batch in batches_of(tmp_path / "log", "certificates")] == ["CN=a"]
