"""The filters, commands and allow-list lines that the report offers, each put to use."""

import shutil
import subprocess
from dataclasses import replace

import pytest

import threatsift
from tests.support import ROOT, scanned
from tests.triage.findings import found, sign
from threatsift.output.evidence import EvidenceCommands
from threatsift.output.safe_text import defang
from threatsift.records.observables import Observable, of_url
from threatsift.triage.allow_list import AllowList
from threatsift.triage.silencing import suggest_line

EXAMPLES = ROOT / "examples"
# Debian has it under its former name, in bro-aux.
ZEEK_CUT = shutil.which("zeek-cut") or shutil.which("bro-cut")


def shown(command, folder):
    command = command.replace("| zeek-cut ", f"| {ZEEK_CUT} ")
    result = subprocess.run(["bash", "-o", "pipefail", "-c", command], cwd=folder, capture_output=True, check=True)
    return result.stdout.decode().splitlines()


@pytest.mark.skipif(not ZEEK_CUT, reason="needs zeek-cut")
def test_zeek_cut_shows_each_findings_records_whatever_the_folder_is_called(tmp_path):
    folder = shutil.copytree(EXAMPLES / "office", tmp_path / "it's $(touch made) `touch made`; *")
    findings, reports = scanned(folder, intel=EXAMPLES / "indicators.txt")
    assert findings
    for finding in (each for each in findings if each.alert):
        lines = shown(EvidenceCommands(reports).list_commands(finding)["zeek-cut"], tmp_path)
        assert lines and all(finding.subject in line.split("\t") for line in lines), finding.title
        if finding.details.get("behaviours") == ["check_ins"]:
            assert len(lines) == finding.details["connections"]
    assert not (tmp_path / "made").exists()


@pytest.mark.skipif(not shutil.which("jq"), reason="needs jq")
def test_jq_shows_a_beacon_in_all_parts_of_a_rotated_log(tmp_path):
    lines = (EXAMPLES / "beacon.conn.json").read_text().splitlines(keepends=True)
    (tmp_path / "conn.10.log").write_text("".join(lines[:20]))
    (tmp_path / "conn.11.log").write_text("".join(lines[20:]))
    (finding,), reports = scanned(tmp_path)
    assert len(shown(EvidenceCommands(reports).list_commands(finding)["jq"], tmp_path)) == 24 < len(lines)


@pytest.mark.skipif(not ZEEK_CUT, reason="needs zeek-cut")
@pytest.mark.parametrize("logs", [("conn", "dns"), ("conn", "ssl")])
def test_zeek_cut_reads_only_logs_that_are_there(tmp_path, logs):
    for log in logs:
        shutil.copy(EXAMPLES / f"office/{log}.log.gz", tmp_path / f"monday.{log}.log.gz")
    findings, reports = scanned(tmp_path, detectors=["c2"])
    assert findings and all(
        shown(EvidenceCommands(reports).list_commands(each)["zeek-cut"], tmp_path) for each in findings
    )


@pytest.mark.skipif(not shutil.which("jq"), reason="needs jq")
def test_jq_shows_suricatas_records(tmp_path):
    findings, reports = scanned(EXAMPLES / "alerts.eve.json", intel=EXAMPLES / "indicators.txt", include_all=True)
    assert findings and all(shown(EvidenceCommands(reports).list_commands(each)["jq"], tmp_path) for each in findings)


@pytest.mark.skipif(not shutil.which("tshark"), reason="needs tshark")
def test_wireshark_takes_the_filters_and_shows_the_flood():
    capture = EXAMPLES / "flood.pcap.gz"
    (flood,) = threatsift.scan(capture)
    others = [
        sign(addresses=2), sign(port=80), sign(host="2001:db8::1", peer="2001:db8::2"), found("dns", "generated names"),
        found("dns", "tunnel", peer="t.example"), found("probe", "scan", ports=[22, 23]),
    ]  # fmt: skip
    test = " || ".join(f"({EvidenceCommands([]).list_commands(each)['Wireshark']})" for each in (flood, *others))
    packets = subprocess.run(
        ["tshark", "-nr", capture, "-Y", test], capture_output=True, check=True
    ).stdout.splitlines()
    assert len(packets) >= flood.details["packets"] and all(flood.subject.encode() in line for line in packets)


def test_hostile_names_never_reach_a_command():
    reports = [threatsift.InputReport(source="log", format="zeek-tsv", status="ok")]
    for kind, value in (("domain", "a'; id; '.example"), ("domain", 'a"/.example'), ("address", "fe80::1%'id'")):
        for finding in (sign(peer=None, addresses=2), found("dns", "tunnel")):
            finding = replace(finding, observables=(*finding.observables, Observable(kind, value, "peer")))
            assert not any(
                "id'" in way or "example" in way for way in EvidenceCommands(reports).list_commands(finding).values()
            )


@pytest.mark.parametrize("name", ["office", "flood.pcap.gz", "fix.patch"])
def test_each_allow_list_line_silences_its_finding(tmp_path, name):
    alerts = [each for each in threatsift.scan(EXAMPLES / name) if each.alert]
    for finding in alerts:
        assert AllowList(lines=[defang(suggest_line(finding).entry)]).find_entry(finding)
    (tmp_path / "allow").write_text("\n".join(defang(suggest_line(each).entry) for each in alerts))
    assert alerts and not any(each.alert for each in threatsift.scan(EXAMPLES / name, allow=tmp_path / "allow"))


def test_a_line_is_as_narrow_as_it_can_be():
    assert suggest_line(sign()).entry == "10.0.0.1 to bad.example"
    assert suggest_line(sign(peer="2001:db8::2")).entry == "10.0.0.1 to [2001:db8::2]:443"
    assert suggest_line(found("probe", "guessing", peer="10.0.0.9", port=22)).entry == "10.0.0.1 to 10.0.0.9:22"
    assert suggest_line(found("probe", "scan", port=445)).entry == "10.0.0.1 scan"
    for url, entry in (("https://a.example/b", "https://a.example/b"), ("https://a.example/b #\u202ec;", "a.example")):
        assert suggest_line(replace(sign(), host=None, observables=of_url(url, "subject"))).entry == entry
