"""DNS, HTTP, TLS and certificates from Zeek's and Suricata's logs, and what the logs say of each flow."""

import json

import polars as pl
import pytest

from tests.inputs.logs.test_zeek import CONN, lines, named_lines, tsv
from tests.support import batches_of, scanned, watch_records
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.live.logs import GrowingLog
from threatsift.records.needs import Needs
from threatsift.records.settings import Settings
from threatsift.traffic import services
from threatsift.traffic.events import EXECUTABLE, SCHEMAS

ENDS = {
    "ts": 1773648007.5,
    "uid": "C1",
    "id.orig_h": "10.0.0.1",
    "id.orig_p": 4500,
    "id.resp_h": "8.8.8.8",
    "id.resp_p": 53,
}
DNS = {
    **ENDS,
    "proto": "udp",
    "trans_id": 7,
    "query": "a.example",
    "qtype": 1,
    "rcode": 0,
    "answers": ["b.example", "2001:db8::1"],
}
HTTP = {
    **ENDS,
    "method": "GET",
    "host": "A.example:8080",
    "uri": "/a,b",
    "referrer": None,
    "user_agent": "x (y, z)",
    "request_body_len": 0,
    "status_code": 200,
    "resp_mime_types": [EXECUTABLE, "text/html"],
    "client_header_names": ["HOST", "USER-AGENT"],
}
SSL = {
    **ENDS,
    "server_name": "A.example",
    "established": True,
    "ssl_history": "Cs",
    "cert_chain_fps": ["aa", "bb"],
    "ja3": "j",
}
X509 = {
    "ts": 1773648007.5,
    "fingerprint": "aa",
    "certificate.serial": "0A",
    "certificate.subject": "CN=a",
    "certificate.not_valid_after": 4e9,
}
OLD_SSL = {
    **ENDS,
    "server_name": None,
    "established": True,
    "cert_chain_fuids": ["F1"],
    "subject": "CN=a",
    "issuer": "CN=b",
}
SSH = {**ENDS, "auth_success": False, "auth_attempts": 3, "client": "SSH-2.0-Go"}
NOTICE = {"ts": ENDS["ts"], "note": "Scan::Port_Scan", "msg": "m", "src": "10.0.0.2", "suppress_for": 3600}
DHCP = {
    "ts": ENDS["ts"],
    "mac": "02:00:00:00:00:0A",
    "host_name": "PC-3",
    "assigned_addr": "10.0.0.3",
    "msg_types": ["ACK"],
}
ZEEK = [
    (
        "dns",
        DNS,
        {"query": "a.example", "query_type": 1, "response_code": 0, "answers": DNS["answers"], "protocol": 17},
    ),
    ("dns", {**DNS, "rcode": None, "answers": None}, {"is_query": True, "response_code": None, "answers": None}),
    ("http", HTTP, {"host": "a.example", "uri": "/a,b", "referrer": "", "user_agent": "x (y, z)", "protocol": 6}),
    ("http", HTTP, {"response_type": EXECUTABLE, "header_names": "HOST,USER-AGENT", "status": 200, "uid": "C1"}),
    ("http", {**HTTP, "method": "CONNECT", "uri": "b.example:443", "host": None}, {"host": "b.example"}),
    ("http", {**HTTP, "uri": "http://[2001:db8::1]:81/"}, {"host": "2001:db8::1"}),
    ("http", {**HTTP, "method": None, "user_agent": None}, {"method": None, "user_agent": None}),
    ("ssl", SSL, {"server_name": "a.example", "certificate": "aa", "ja3": "j", "ja4": None, "protocol": 6}),
    ("ssl", {**SSL, "server_name": None}, {"server_name": ""}),
    ("ssl", {**SSL, "server_name": None, "ssl_history": "sx"}, {"server_name": None}),
    ("ssl", OLD_SSL, {"server_name": "", "certificate": "F1", "subject": "CN=a", "issuer": "CN=b"}),
    ("x509", X509, {"certificate": "aa", "subject": "CN=a", "not_after_us": 4 * 10**15}),
    ("x509", {**X509, "certificate.not_valid_after": "1970-01-02T00:00:00.000000Z"}, {"not_after_us": 86_400_000_000}),
    ("ssh", SSH, {"auth_success": False, "auth_attempts": 3, "client": "SSH-2.0-Go", "protocol": 6}),
    ("ssh", {**SSH, "auth_success": None}, {"auth_success": None}),
    ("notice", {**ENDS, **NOTICE}, {"sensor": "Zeek", "signature": "Scan::Port_Scan", "src_low": 0xFFFF_0A000001}),
    ("notice", NOTICE, {"category": "Scan", "message": "m", "src_low": 0xFFFF_0A000002, "dst_low": None}),
    ("dhcp", DHCP, {"src_low": 0xFFFF_0A000003, "host_name": "PC-3", "mac": "02:00:00:00:00:0a"}),
]


def as_tsv(name, records):
    def cell(value):
        return ",".join(value) if isinstance(value, list) else "FT"[value] if isinstance(value, bool) else value

    return tsv(name, [{field: cell(value) for field, value in each.items()} for each in records])


def as_json(name, records):
    return lines(name, [{field: value for field, value in each.items() if value is not None} for each in records])


def events_in(tmp_path, text):
    (tmp_path / "log").write_text(text)
    batches = batches_of(tmp_path / "log", *SCHEMAS)
    assert all(batch.events.schema == pl.Schema(SCHEMAS[batch.kind]) for batch in batches)
    return [row for batch in batches for row in batch.events.to_dicts()]


@pytest.mark.slow
@pytest.mark.parametrize("form", [as_tsv, as_json])
@pytest.mark.parametrize(("name", "record", "expected"), ZEEK)
def test_zeek_events(tmp_path, form, name, record, expected):
    (event,) = events_in(tmp_path, form(name, [record]))
    assert {column: event[column] for column in expected} == expected
    assert event["time_us"] == 1773648007_500000


def test_a_column_that_zeek_did_not_log_says_nothing(tmp_path):
    record = {field: value for field, value in HTTP.items() if field != "referrer"}
    assert events_in(tmp_path, as_tsv("http", [record]))[0]["referrer"] is None


@pytest.mark.slow
@pytest.mark.parametrize("form", [as_tsv, as_json, named_lines])
def test_each_record_of_a_mixed_stream_counts_once(tmp_path, form):
    parts = [("dns", [DNS]), ("conn", CONN), ("ssl", [SSL, {**SSL, "id.resp_h": "x"}]), ("x509", [X509])]
    parts += [("ssh", [{**ENDS, "auth_attempts": 1}])]
    (tmp_path / "log").write_text("".join(form(*part) for part in parts))
    (report,) = scanned(tmp_path / "log")[1]
    assert (report.status, report.records, report.judged) == ("partial", 65, 64)
    assert report.message.startswith("row 63: column 'id.resp_h'")
    assert scanned(tmp_path / "log", detectors=["ddos"])[1][0].judged == 61


def eve(event_type, is_from_server=False, top=(), **fields):
    client, server = ("10.0.0.1", 5000), ("8.8.8.8", 53)
    ends = (*server, *client) if is_from_server else (*client, *server)
    record = {"timestamp": "2026-03-16T09:00:07.500000+0100", "flow_id": 12, "event_type": event_type, "proto": "UDP"}
    record |= dict(zip(("src_ip", "src_port", "dest_ip", "dest_port"), ends, strict=True))
    return json.dumps({**record, **dict(top), event_type: fields}, separators=(",", ":")) + "\n"


ASKED = {"rrname": "a.example", "rrtype": "A"}
RECORDS = [
    {"rrname": "a.example", "rrtype": "CNAME", "rdata": "b.example"},
    {"rrname": "b.example", "rrtype": "A", "rdata": "1.2.3.4"},
]
QUERY, ANSWER = eve("dns", type="query", id=1, **ASKED), {"type": "answer", "id": 1, "rcode": "NOERROR"}
EXCHANGES = {
    "1": QUERY + "".join(eve("dns", True, **ANSWER, **record) for record in RECORDS),
    "2": QUERY + eve("dns", version=2, **ANSWER, **ASKED, answers=RECORDS),
    "2 grouped": QUERY + eve("dns", version=2, **ANSWER, **ASKED, grouped={"A": ["1.2.3.4"], "CNAME": ["b.example"]}),
    "3": eve("dns", version=3, type="request", rcode="NOERROR", queries=[ASKED])
    + eve("dns", True, version=3, type="response", rcode="NOERROR", queries=[ASKED], answers=RECORDS),
}


@pytest.mark.parametrize("version", EXCHANGES)
@pytest.mark.parametrize("after", ["", "{damaged\n"])
def test_eve_dns(tmp_path, version, after):
    query, *answers = events = events_in(tmp_path, EXCHANGES[version] + after)
    shared = {(each["query"], each["query_type"], each["src_port"], each["uid"], each["time_us"]) for each in events}
    assert shared == {("a.example", 1, 5000, "12", 1773648007_500000)}
    assert (query["is_query"], query["response_code"]) == (True, None)
    assert not any(each["is_query"] for each in answers)
    assert [each["response_code"] for each in answers if each["response_code"] is not None] == [0]
    assert [data for each in answers for data in each["answers"]] == ["b.example", "1.2.3.4"]


REQUEST = {"hostname": "a.example", "url": "/", "http_method": "POST", "protocol": "HTTP/1.1", "status": 404}
CERTIFICATE = {"subject": "C=US, O=A, Inc., CN=a", "issuerdn": "CN=b", "notafter": "1970-01-02T00:00:00"}
EVE = [
    (eve("http", **REQUEST), {"host": "a.example", "version": "1.1", "user_agent": "", "referrer": "", "status": 404}),
    (eve("http", hostname="a.example", url="/"), {"method": "", "referrer": None, "header_names": None}),
    (
        eve("http", **REQUEST, request_headers=[{"name": "Host", "value": '"name":"x"'}, {"name": "Via"}]),
        {"header_names": "Host,Via"},
    ),
    (
        eve("tls", sni="A.example", ja3={"hash": "j", "string": "771"}, ja4="k"),
        {"server_name": "a.example", "ja3": "j", "ja4": "k"},
    ),
    (
        eve("tls", version="TLS 1.2", **CERTIFICATE),
        {"server_name": "", "subject": "C=US,O=A, Inc.,CN=a", "not_after_us": 86_400_000_000},
    ),
    (eve("tls", subject="CN=a", issuerdn="CN=b"), {"server_name": None, "issuer": "CN=b"}),
    (eve("ssh", client={"software_version": "Go"}), {"client": "Go", "auth_success": None}),
    (
        eve("alert", True, {"direction": "to_client"}, signature="ET X", signature_id=7, severity=1),
        {"sensor": "Suricata", "signature": "ET X", "signature_id": 7, "severity": 1, "src_low": 0xFFFF_0A000001},
    ),
    (
        eve("dhcp", dhcp_type="request", assigned_ip="0.0.0.0", requested_ip="10.0.0.3", hostname="PC-3"),
        {"src_low": 0xFFFF_0A000003, "host_name": "PC-3"},
    ),
]


@pytest.mark.parametrize(("line", "expected"), EVE)
def test_eve_http_and_tls(tmp_path, line, expected):
    (event,) = events_in(tmp_path, eve("stats") + line)
    assert {column: event[column] for column in expected} == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "status"),
    [
        (as_tsv("ssl", [SSL]), "ok"),
        (as_json("http", [HTTP]), "ok"),
        (EVE[0][0] + QUERY, "ok"),
        (as_tsv("dns", [DNS]), "ok"),
        (as_json("x509", [X509]), "error"),
        (QUERY, "ok"),
    ],
)
def test_only_events_that_a_detector_judges_can_be_clean(tmp_path, text, status):
    (path := tmp_path / "log").write_text(text)
    for report in (*scanned(path)[1], *scanned(path, together=True)[1], watch_records(path)[-1]):
        assert (report.status, report.judged > 0) == (status, status == "ok")


@pytest.mark.slow
@pytest.mark.parametrize(
    "arrivals",
    [[form("conn", CONN), form("dns", [DNS]), form("http", [HTTP]), form("ssl", [SSL])] for form in (as_tsv, as_json)]
    + [[eve("stats"), eve("flow", start="2026-03-16T09:00:07+0100"), QUERY, EVE[0][0], EVE[3][0]]],
)
def test_a_live_log_gives_the_kinds_that_appear_later(arrivals):
    log = GrowingLog(map(str.encode, arrivals), Settings(), counts := ReadCounts())
    assert [batch.kind for batch in log.read(Needs.of(*log.offer().kinds))] == ["flows", "dns", "http", "tls"]
    assert counts.damage is None


@pytest.mark.parametrize("form", [as_tsv, as_json])
def test_what_zeek_says_of_a_connection(tmp_path, form):
    first = {**CONN[0], "proto": "tcp", "history": "ShADd", "service": "ssl", "local_orig": True, "local_resp": False}
    first |= {"uid": "C1", "community_id": "1:a="}
    changes = [{}, {"service": "ssl,smtp"}, {"service": "ntp"}, {"service": None}, {"service": None, "history": "Dd"}]
    changes += [{"service": None, "orig_bytes": 0, "resp_bytes": 0}]
    (tmp_path / "log").write_text(form("conn", [first | change for change in changes]))
    flows = batches_of(tmp_path / "log")[0].flows
    assert flows["service"].to_list() == [services.TLS, services.SMTP, services.OTHER, services.UNKNOWN, None, None]
    assert flows.select("src_is_local", "dst_is_local", "uid", "community_id").row(0) == (True, False, "C1", "1:a=")
    (tmp_path / "log").write_text(form("conn", [{key: value for key, value in first.items() if key != "service"}]))
    assert batches_of(tmp_path / "log")[0].flows["service"].to_list() == [None]


def test_what_suricata_says_of_a_flow(tmp_path):
    tops = [{"app_proto": "tls", "community_id": "1:a="}, {"app_proto": "tls", "app_proto_orig": "smtp"}]
    tops += [{"app_proto": "failed"}, {}]
    (tmp_path / "log").write_text("".join(eve("flow", top=top, start="2026-03-16T09:00:07+0100") for top in tops))
    flows = batches_of(tmp_path / "log")[0].flows
    assert flows["service"].to_list() == [services.TLS, services.SMTP, services.UNKNOWN, None]
    assert flows.select("uid", "community_id").row(0) == ("12", "1:a=")


def test_logs_whose_records_name_no_address_are_no_error_beside_connections(tmp_path):
    (tmp_path / "conn.log").write_text(as_tsv("conn", CONN))
    (tmp_path / "dhcp.log").write_text(as_tsv("dhcp", [{**DHCP, "assigned_addr": None}]))
    (tmp_path / "notice.log").write_text(as_tsv("notice", [{**NOTICE, "src": None}]))
    assert {report.status for report in scanned(tmp_path)[1]} == {"ok"}
