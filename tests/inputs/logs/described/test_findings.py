"""What the detectors make of devices' logs, which lack addresses that packets have and add names that they lack."""

import json
import random
from datetime import UTC, datetime

import pytest

from tests.support import scanned
from threatsift.output.evidence import EvidenceCommands

START_S = 1_773_744_000


def list_times(count=120, interval_s=60):
    jitter = random.Random(1)
    return [START_S + at * interval_s + jitter.uniform(0, 4) for at in range(count)]


def spell(time_s, spelling="%Y-%m-%dT%H:%M:%S.%f+00:00"):
    return datetime.fromtimestamp(time_s, UTC).strftime(spelling)


def scan_lines(tmp_path, lines, listed=None):
    (tmp_path / "log").write_text("\n".join(lines) + "\n")
    (tmp_path / "list.txt").write_text(f"{listed}\n")
    findings, (report,) = scanned(tmp_path / "log", intel=[tmp_path / "list.txt"] if listed else ())
    assert report.status == "ok", report
    return {finding.detector: finding for finding in findings}


def ask(time_s, name, client="10.0.0.7", kind="A"):
    return f"{spell(time_s)} gw dnsmasq[8]: query[{kind}] {name} from {client}"


def test_a_resolvers_log_alone_shows_a_beacon_and_a_listed_name(tmp_path):
    names = ("sync.quillmoor.example", "www.google.com", "printer.lan")
    lines = [ask(time_s, name, kind=kind) for time_s in list_times() for name in names for kind in ("A", "AAAA")]
    found = scan_lines(tmp_path, lines, "quillmoor.example")
    assert (found["c2"].subject, found["c2"].peer, found["c2"].ports) == ("10.0.0.7", "sync.quillmoor.example", ())
    assert found["c2"].reasons[0].startswith("120 lookups, every 60 s")
    assert [each.value for each in found["c2"].observables] == ["10.0.0.7", "sync.quillmoor.example"]
    assert found["intel"].peer == "quillmoor.example"
    assert scan_lines(tmp_path, [line for line in lines if "quillmoor" not in line]) == {}


def test_a_proxys_log_without_addresses_shows_none(tmp_path):
    request = '"CONNECT api.quillmoor.example:8443 HTTP/1.1" 200 3130 "-" "Mozilla/5.0" TCP_TUNNEL:HIER_DIRECT'
    lines = [f"10.0.0.7 - - [{spell(time_s, '%d/%b/%Y:%H:%M:%S +0000')}] {request}" for time_s in list_times()]
    found = scan_lines(tmp_path, lines, "quillmoor.example")
    assert (found["c2"].peer, found["c2"].details["community_id"]) == ("api.quillmoor.example:8443", None)
    assert found["c2"].reasons[0].startswith("120 connections, every 60 s")
    assert "the same size each time (3.1 kB)" in found["c2"].reasons[0]
    assert "100::" not in repr(found)


def write_sysmon(time_s, computer, **fields):
    return json.dumps({"Hostname": computer, "UtcTime": spell(time_s, "%Y-%m-%d %H:%M:%S.%f"), **fields})


def connect(time_s, host, program, server):
    ends = {"SourceIp": f"10.0.0.{host}", "SourcePort": 50000 + int(time_s) % 9999, "DestinationIp": server}
    fields = {"Image": f"C:\\Tools\\{program}", "Protocol": "tcp", "Initiated": "true", "DestinationPort": 443}
    return write_sysmon(time_s, f"ws{host}", **ends, **fields)


def test_a_program_is_named_and_counts_for_more_where_it_is_rare(tmp_path):
    others = [connect(START_S + host, host, "chrome.exe", f"198.51.100.{host}") for host in range(8, 20)]
    found = {}
    for program in ("chrome.exe", "upd.exe"):
        beacon = [connect(time_s, 7, program, "203.0.113.9") for time_s in list_times()]
        found[program] = scan_lines(tmp_path, others + beacon, "203.0.113.9")
        assert [each.details["programs"] for each in found[program].values()] == 2 * [[program]]
    assert found["upd.exe"]["c2"].score > found["chrome.exe"]["c2"].score
    assert "upd.exe connects from only 1 of 13 hosts" in found["upd.exe"]["c2"].reasons
    assert found["upd.exe"]["c2"].details["host_name"] == "ws7"


@pytest.mark.parametrize(("has_connected", "subject"), [(False, "ws7"), (True, "10.0.0.7")])
def test_a_lookup_of_sysmon_belongs_to_its_computer(tmp_path, has_connected, subject):
    lookup = write_sysmon(START_S, "ws7", QueryName="a.quillmoor.example", QueryStatus="0", Image="C:\\upd.exe")
    connections = [connect(START_S + 9, 7, "chrome.exe", "198.51.100.1")] if has_connected else []
    finding = scan_lines(tmp_path, [lookup, *connections], "quillmoor.example")["intel"]
    assert (finding.subject, finding.details["programs"]) == (subject, ["upd.exe"])
    assert finding.host == subject and bool(EvidenceCommands([]).list_commands(finding)) == has_connected


def test_a_flow_tables_column_of_names_names_the_peer(tmp_path):
    rows = [f"{time_s},10.0.0.7,203.0.113.9,443,tcp,API.quillmoor.example" for time_s in list_times()]
    found = scan_lines(tmp_path, ["start,src_ip,dst_ip,dst_port,proto,destination.domain", *rows], "quillmoor.example")
    assert (found["c2"].peer_names, found["intel"].peer) == (("api.quillmoor.example",), "quillmoor.example")


def test_guesses_at_many_servers_are_spraying_and_each_connection_counts_once(tmp_path):
    messages = ("Invalid user a from {}", "Failed password for invalid user a from {} ssh2")
    lines = [
        f"{spell(START_S + at)} web{at} sshd[4]: {message.format(f'203.0.113.9 port {4000 + at}')}"
        for at in range(40)
        for message in messages
    ]
    finding = scan_lines(tmp_path, lines)["probe"]
    assert (finding.title, finding.details["failed_logins"]) == ("SSH password spraying on 40 servers", 40)
    assert all(name.startswith("web") for name in finding.details["top_targets"])


@pytest.mark.parametrize("spelling", ["{}  ", "\0" * 40 + "{}"])
def test_spaces_after_a_line_and_a_power_cuts_zeros_before_it_lose_nothing(tmp_path, spelling):
    login = f"{spell(START_S)} gw sshd[8]: Accepted password for ann from 203.0.113.9 port 50000 ssh2"
    lines = [*(ask(START_S, "a.example") for _ in range(20)), spelling.format(login)]
    assert scan_lines(tmp_path, lines, "203.0.113.9")["intel"].score == 0.95
