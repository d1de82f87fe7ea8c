"""Questions to the history, from Python and from the command line."""

import csv
import io
import json
from datetime import date, datetime

import polars as pl
import pytest
from typer.testing import CliRunner

import threatsift
from tests.support import ROOT, scanned
from tests.synthetic.beacons import CONTROLLER, HOST, beacon, write_log
from tests.synthetic.captures import START_S
from threatsift.cli import app

DAY_S, OTHER, SERVER, VISITOR, NAME = 86_400, "10.1.2.4", "10.0.0.9", "198.51.100.7", "cdn.qzx.example"
JA3 = "e7d705a3286e19ea42f587b344ee6865"
HOSTILE = "=1+1<script>\x1b[2j.qzx.example"


def events(rows, **columns):
    return rows.select("ts", "^id.*$", **{name: pl.lit(value) for name, value in columns.items()})


def lookups(name, host, day, answers=()):
    rows = beacon(2, start=START_S + day * DAY_S - 500, host=host, servers=("10.0.0.53",), port=53)
    return events(rows, query=name, qtype=1, rcode=0, proto="udp").with_columns(
        answers=pl.lit(list(answers), pl.List(pl.String))
    )


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hunt")
    (logs := folder / "logs").mkdir()
    calls = pl.concat([beacon(10), beacon(20, start=START_S + DAY_S), beacon(5, start=START_S + 2 * DAY_S, host=OTHER)])
    inside = beacon(3, servers=(SERVER,), port=445), beacon(4, host=VISITOR, servers=(SERVER,), port=22)
    write_log(logs / "conn.log", calls, *inside)
    write_log(logs / "ssl.log", events(calls, server_name=NAME, established=True, ja3=JA3))
    asked = lookups(NAME, HOST, 0, [CONTROLLER]), lookups(NAME.upper(), "10.1.2.5", 1), lookups(HOSTILE, "10.1.2.6", 1)
    write_log(logs / "dns.log", *asked, lookups("notqzx.example", "10.1.2.7", 1, ["alias.test", "192.0.2.9"]))
    fetched = beacon(2, start=START_S + DAY_S, host="10.1.2.8", servers=("192.0.2.80",), port=80)
    write_log(logs / "http.log", events(fetched, method="GET", host="files.test", uri="/a/b.exe", status_code=200))
    leases = {"assigned_addr": [HOST, OTHER, OTHER], "host_name": ["WS-3", "WS-4", "WS-5"], "mac": "00:00:5e:00:53:01"}
    write_log(logs / "dhcp.log", pl.DataFrame({"ts": float(START_S), "msg_types": [["ACK"]] * 3, **leases}))
    scanned(logs, state=folder / "state", detectors=["probe"])
    return folder / "state"


def ask(state, **question):
    return [(each.host, each.peer, each.connections, each.lookups) for each in threatsift.hunt(state=state, **question)]


def command(state, *arguments):
    return CliRunner().invoke(app, ["hunt", "--state", str(state), *map(str, arguments)], catch_exceptions=False)


def test_what_a_host_did(state):
    assert sorted(ask(state, host=HOST)) == [(HOST, SERVER, 3, 0), (HOST, CONTROLLER, 30, 0)]
    assert ask(state, host="ws-3") == ask(state, host=HOST)
    [contact] = threatsift.hunt(state=state, host=HOST, peer=CONTROLLER)
    assert (contact.name, contact.port, contact.protocol, contact.days) == (NAME, 443, "tcp", 2)


def test_a_server_is_the_host_of_those_who_came_to_it(state):
    contacts = {each.peer: each for each in threatsift.hunt(state=state, host=SERVER)}
    assert {peer: (each.host, each.port, each.direction) for peer, each in contacts.items()} == {
        HOST: (SERVER, 445, "inbound"),
        VISITOR: (SERVER, 22, "inbound"),
    }
    assert contacts[HOST].bytes_received == beacon(3)["orig_bytes"].sum()
    assert contacts[VISITOR].bytes_sent == beacon(4)["resp_bytes"].sum()


@pytest.mark.parametrize("peer", [NAME, " CDN.Qzx.Example. ", "hxxps://cdn[.]qzx[.]example/x", f"{NAME}:443"])
def test_who_talked_to_a_name_and_since_when(state, peer):
    assert ask(state, peer=peer) == [(HOST, CONTROLLER, 30, 0), ("10.1.2.5", None, 0, 2), (OTHER, CONTROLLER, 5, 0)]


def test_a_domain_includes_the_names_below_it_and_a_network_its_addresses(state):
    assert {row[0] for row in ask(state, peer="*.qzx.example")} == {HOST, OTHER, "10.1.2.5", "10.1.2.6"}
    assert [row[0] for row in ask(state, peer="203.0.113.1/24")] == [HOST, OTHER]
    assert len(ask(state, peer=[f"{VISITOR},files.test", "alias.test"])) == 2
    assert ask(state, peer="files.test") == [("10.1.2.8", "192.0.2.80", 2, 0)]
    assert next(threatsift.hunt(state=state, peer="files.test")).bytes_sent is None
    assert ask(state, peer="nowhere.test") == ask(state, host="2001:db8::1") == []


@pytest.mark.parametrize(
    ("times", "connections"),
    [
        ({"since": "2026-01-06"}, 25),
        ({"until": "2026/1/6"}, 30),
        ({"since": date(2026, 1, 6), "until": datetime(2026, 1, 6, 12)}, 20),
        ({"since": "2026-01-06 12:00"}, 5),
        ({"since": "2026-01-06 12:00", "timezone": "Asia/Tokyo"}, 25),
        ({"since": "2026-01-06T12:00Z", "timezone": "Asia/Tokyo"}, 5),
        ({"since": "9999d"}, 35),
    ],
)
def test_times(state, times, connections):
    assert sum(row[2] for row in ask(state, peer=CONTROLLER, **times)) == connections


@pytest.mark.parametrize(
    ("question", "cause"),
    [
        ({"host": "nobody"}, "no machine called"),
        ({"host": "WS-4"}, "had 10.1.2.4 from 2026-01-05 to 2026-01-05; other machines"),
        ({"peer": "10.0.0.0/33"}, "is no address, network or name"),
        ({"peer": "203.0.113.*"}, "is no address, network or name"),
        ({"peer": ""}, "is no address, network or name"),
        ({"since": "03/04/2026"}, "--since takes a date such as"),
        ({"since": "2026-01-07", "until": "2026-01-05"}, "must be earlier"),
        ({"since": "2026-02-01"}, "holds 3 days from 2026-01-05 to 2026-01-07"),
    ],
)
def test_a_question_that_cannot_be_answered_is_not_answered_with_nothing(state, question, cause):
    with pytest.raises(threatsift.UsageError, match=cause):
        ask(state, **question)


def test_a_folder_without_traffic_is_an_error(tmp_path):
    scanned(ROOT / "examples/fix.patch", state=tmp_path / "patches")
    for name in ("patches", "missing"):
        with pytest.raises(threatsift.UsageError, match="remembers no traffic"):
            ask(tmp_path / name)
    assert not (tmp_path / "missing").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    "indicator",
    [CONTROLLER, "203.0.113.0/24", "qzx.example", JA3, "192.0.2.9", "alias.test", "http://files.test/a/", VISITOR],
)
def test_a_hunt_for_an_indicator_finds_what_a_scan_with_it_does(state, tmp_path, indicator):
    (listed := tmp_path / "list.txt").write_text(f"{indicator}\n192.0.2.222\nunseen.test\n")
    by_scan, _ = scanned(state.parent / "logs", intel=listed, detectors=["intel"], include_all=True)
    by_hunt = list(threatsift.hunt(state=state, intel=listed, include_all=True))

    def describe(findings):
        return {each.id: (each.subject, each.alert, each.details["bytes_sent"], each.start.date()) for each in findings}

    assert describe(by_hunt) == describe(by_scan) != {}
    if indicator == CONTROLLER:
        assert {each.reasons for each in by_hunt} == {each.reasons for each in by_scan}
        assert [each.subject for each in threatsift.hunt(state=state, intel=listed, since="2026-01-07")] == [OTHER]
        assert [each.subject for each in threatsift.hunt(state=state, intel=listed, host=HOST)] == [HOST]


def test_every_format_keeps_hostile_text_harmless(state):
    shown = {
        format: command(state, "--peer", "qzx.example", "--format", format).stdout
        for format in ("table", "jsonl", "csv", "html", "ocsf", "sarif")
    }
    assert not any("\x1b" in text for text in shown.values())
    assert "<script>" not in shown["html"]
    assert shown["table"].startswith("4 hosts and 2 peers, first on 2026-01-05 10:0")
    record = json.loads(shown["jsonl"].splitlines()[0])
    assert list(record.items())[:6] == [
        ("type", "contact"), ("schema", 1), ("host", HOST), ("peer", CONTROLLER), ("port", 443), ("name", NAME),
    ]  # fmt: skip
    assert sorted(row["name"][:3] for row in csv.DictReader(io.StringIO(shown["csv"]))) == ["'=1", "cdn", "cdn", "cdn"]
    assert json.loads(shown["ocsf"].splitlines()[0])["dst_endpoint"] == {
        "ip": CONTROLLER,
        "port": 443,
        "hostname": NAME,
    }
    assert len(json.loads(shown["sarif"])["runs"][0]["results"]) == 4


def test_the_exit_status_says_whether_an_indicator_appeared(state, tmp_path):
    for indicator, status, text in ((CONTROLLER, 1, "2 alerts in 3 days"), ("192.0.2.222", 0, "No alerts in 3 days")):
        (tmp_path / "list.txt").write_text(indicator)
        result = command(state, "--intel", tmp_path / "list.txt")
        assert (result.exit_code, text in result.stdout) == (status, True)
    assert command(state, "--host", HOST).exit_code == 0


@pytest.mark.slow
def test_machines_and_servers_that_a_log_knows_only_by_name(data, tmp_path):
    scanned(data / "device-logs/sysmon-json", data / "device-logs/squid", state=tmp_path, keep_days=3660)
    contacts = list(threatsift.hunt(state=tmp_path))
    assert not any(str(end).startswith(("100::", "fdff:")) for each in contacts for end in (each.host, each.peer))
    machine = next(each.host for each in contacts if each.host[0].isalpha() and ":" not in each.host)
    assert machine in {each.host for each in threatsift.hunt(state=tmp_path, host=machine)}


def test_the_logins_in_a_servers_own_log_are_contacts(tmp_path):
    log = b"2026-03-04T09:00:00+00:00 srv sshd[4]: Accepted password for root from 203.0.113.9 port 4000 ssh2\n"
    (tmp_path / "list").write_text("203.0.113.9")
    for _ in range(2):
        list(threatsift.scan(log, state=tmp_path / "state"))
    [contact] = threatsift.hunt(state=tmp_path / "state", peer="203.0.113.9")
    assert (contact.direction, contact.connections, contact.unanswered, contact.bytes_sent) == ("inbound", 1, 0, None)
    [finding] = threatsift.hunt(state=tmp_path / "state", intel=tmp_path / "list")
    assert finding.peer == "203.0.113.9"


def test_python_hears_what_a_list_left_out(state, tmp_path, caplog):
    (tmp_path / "list.txt").write_text(f"{CONTROLLER}\n{'a' * 40}\n")
    assert list(threatsift.hunt(state=state, intel=tmp_path / "list.txt"))
    assert "the list list.txt gave 1 indicator; left out: 1 of kinds that are not matched" in caplog.text
