"""Uploads, long connections and ICMP tunnels, beside the honest traffic that resembles each."""

import polars as pl
import pytest

from tests.support import findings_among, scanned, watch_records
from tests.synthetic.beacons import CONTROLLER, HOST, beacon, write_log
from tests.synthetic.captures import START_S
from tests.synthetic.named_logs import connections, hellos, lookups, requests, write_logs, write_named

RARE, DAY_S = "store.quietharbor.example", 86_400


def found_in(*inputs, **options):
    return scanned(*inputs, detectors=["exfil"], **options)[0]


def upload(sent=2e9, count=1, **fields):
    sizes = {"orig_bytes": int(sent / count), "resp_bytes": int(sent / count / 500), "duration": 30.0}
    return connections(count, 40, **sizes | fields)


def visit(name, hosts):
    return [(name, connections(1, host=f"10.1.3.{number}", servers=("198.51.100.20",))) for number in range(hosts)]


@pytest.mark.slow
@pytest.mark.parametrize("count", [1, 400], ids=["at once", "in pieces"])
@pytest.mark.parametrize(("name", "technique"), [(RARE, "T1048"), ("gfs3.userstorage.mega.co.nz", "T1567.002")])
def test_a_large_upload_to_a_rare_or_file_sharing_name_alerts(tmp_path, name, technique, count):
    (finding,) = found_in(write_named(tmp_path / "logs", (name, upload(count=count))))
    assert (finding.subject, finding.verdict, finding.peer_names) == (HOST, "upload", (name,))
    assert finding.details["bytes_sent"] == 2e9 and finding.details["techniques"] == [technique]


@pytest.mark.slow
@pytest.mark.parametrize(
    "channels",
    [
        [("pod-000.backblaze.com", upload(4e10))],
        [("offsite.s3.eu-west-1.amazonaws.com", upload(4e10))],
        [("www.youtube.com", upload())],
        [(RARE, upload()), *visit("www.quietharbor.example", 3)],
        [("acme-my.sharepoint.com", upload()), *visit("acme.sharepoint.com", 30)],
        [(RARE, upload(resp_bytes=1_500_000_000))],
        [(RARE, upload(proto="udp", port=8801))],
        [(RARE, upload(servers=("10.0.0.14",)))],
        [(RARE, upload(1e8))],
    ],
    ids=["backup", "bucket", "popular", "own service", "own drive", "call", "shared screen", "inside", "small"],
)
def test_honest_uploads_do_not(tmp_path, channels):
    assert found_in(write_named(tmp_path / "logs", *channels)) == []


def test_an_upload_from_a_few_of_many_hosts_alerts(tmp_path):
    uploads = [(RARE, upload(host=f"10.1.4.{number}", start=START_S + number)) for number in range(3)]
    assert len(found_in(write_named(tmp_path / "logs", *uploads, *visit("www.python.org", 40)))) == 3


@pytest.mark.parametrize(("method", "uri", "names"), [("CONNECT", f"{RARE}:443", [(RARE,)]), ("POST", "/a", [])])
def test_an_upload_through_a_proxy_of_our_own_alerts(tmp_path, method, uri, names):
    rows = upload(servers=("10.0.0.14",), port=3128)
    logs = write_logs(tmp_path / "logs", conn=rows, http=requests(rows, RARE, method, uri))
    assert [each.peer_names for each in found_in(logs)] == names


def test_a_drive_that_the_office_does_not_use_alerts(tmp_path):
    logs = write_named(tmp_path / "logs", ("content.dropboxapi.com", upload()), *visit("acme.sharepoint.com", 30))
    assert [each.peer_names for each in found_in(logs)] == [("content.dropboxapi.com",)]


def test_a_good_name_that_dns_contradicts_is_no_excuse(tmp_path):
    rows, name = upload(), "www.microsoft.com"
    logs = write_logs(tmp_path / "logs", conn=rows, ssl=hellos(rows, name), dns=lookups(rows, name, "198.51.100.20"))
    assert [(each.peer, each.peer_names) for each in found_in(logs)] == [(f"{CONTROLLER}:443", ())]


@pytest.mark.parametrize(("others", "is_found"), [(0, True), (6, False)])
def test_without_names_the_other_hosts_say_what_is_rare(tmp_path, others, is_found):
    visits = [connections(1, host=f"10.1.3.{n}", servers=(f"203.0.113.{n + 1}",)) for n in range(others)]
    assert bool(found_in(write_log(tmp_path / "conn.json", upload(), *visits))) == is_found


@pytest.mark.slow
def test_memory_finds_a_smaller_new_upload_and_ranks_a_daily_one_lower(tmp_path):
    def scan(day, *channels):
        start = START_S + day * DAY_S
        daily = "sync.brightfield.example", upload(start=start, host="10.1.2.4", servers=("198.51.100.9",))
        logs = write_named(tmp_path / f"{day}", daily, ("www.bing.com", connections(5, start=start)), *channels)
        return {each.subject: each.score for each in found_in(logs, state=tmp_path / "state")}

    first, _ = scan(0), scan(1)
    third = scan(2, (RARE, upload(8e7, start=START_S + 2 * DAY_S + 900, servers=("198.18.7.7",))))
    assert first["10.1.2.4"] > third[HOST] > third["10.1.2.4"] >= 0.5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "port", "hours", "is_found"),
    [
        (RARE, 443, 6, True),
        (RARE, 22, 6, True),
        (RARE, 443, 1, False),
        (RARE, 993, 6, False),
        ("slack.com", 443, 9, False),
    ],
)
def test_a_connection_to_a_rare_name_that_is_held_for_hours_alerts(tmp_path, name, port, hours, is_found):
    rows = connections(1, port=port, duration=3600.0 * hours, orig_bytes=400_000, resp_bytes=300_000)
    found = found_in(write_named(tmp_path / "logs", (name, rows)))
    assert [(each.verdict, each.details["held_s"]) for each in found] == [("long connection", 3600 * hours)] * is_found


def test_the_records_of_one_connection_add_up(tmp_path):
    rows = connections(72, 300, 0, duration=299.0, **{"id.orig_p": 50_000})
    rows = rows.with_columns(conn_state=pl.lit("OTH"), history=pl.lit("DdAa"))
    logs = write_logs(tmp_path / "logs", conn=rows, dns=lookups(rows.head(1), RARE))
    assert [each.title for each in found_in(logs)] == ["A connection to store[.]quietharbor[.]example held for 6.0 h"]


def pings(sent, received, replies=100):
    counts = {"orig_pkts": 100, "resp_pkts": replies, "orig_bytes": 100 * sent, "resp_bytes": replies * received}
    return beacon(30, port=0, proto="icmp", conn_state="OTH", duration=50.0, **counts, **{"id.orig_p": 8})


@pytest.mark.parametrize(
    ("rows", "is_found"),
    [
        (pings(900, 60), True),
        (pings(60, 900), True),
        (pings(600, 600, 200), True),
        (pings(56, 56), False),
        (pings(1472, 1472, 60), False),
        (pings(1472, 0, 0), False),
    ],
    ids=["out", "in", "extra replies", "ping", "large and lossy", "unanswered"],
)
def test_pings_that_are_not_echoed_are_a_tunnel(tmp_path, rows, is_found):
    found = found_in(write_log(tmp_path / "conn.json", rows))
    assert [(each.verdict, each.peer) for each in found] == [("icmp tunnel", CONTROLLER)] * is_found


def test_a_watch_opens_and_closes_one_alert(tmp_path):
    records = watch_records(write_log(tmp_path / "conn.json", upload(4e9, 200)), detectors=("exfil",))
    assert [(each.state, each.subject) for each in findings_among(records)] == [("open", HOST), ("closed", HOST)]


@pytest.mark.slow
def test_real_benign_traffic_raises_nothing(data):
    assert found_in(data / "windows/benign", *(data / "traffic/benign").glob("iot-week*")) == []


@pytest.mark.parametrize(("others", "names"), [(0, [(RARE,)]), (3, [])])
def test_the_names_in_a_flow_table_say_who_else_uses_a_site(tmp_path, others, names):
    lines = ["@timestamp,source.ip,source.port,destination.ip,destination.port,network.transport,source.bytes,"]
    lines[0] += "destination.bytes,destination.domain"
    lines += [f"2026-01-05T10:00:00Z,{HOST},50000,{CONTROLLER},443,tcp,2000000000,40000,{RARE}"]
    lines += [f"2026-01-05T10:01:00Z,10.1.3.{n},50000,198.51.100.20,443,tcp,900,40000,{RARE}" for n in range(others)]
    (tmp_path / "flows.csv").write_text("\n".join(lines) + "\n")
    assert [each.peer_names for each in found_in(tmp_path / "flows.csv")] == names
