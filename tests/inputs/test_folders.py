"""What is an error in a folder, what is passed over, and what a checkout adds to its history."""

import gzip
import os
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT, scanned
from threatsift import cli
from threatsift.engine.flows import Metering
from threatsift.engine.planning import Planner
from threatsift.inputs.captures import Capture
from threatsift.inputs.sources import expand
from threatsift.records.settings import Settings

EXAMPLES = ROOT / "examples"
LOG = (EXAMPLES / "beacon.conn.json").read_bytes()
CAPTURE = gzip.decompress((EXAMPLES / "flood.pcap.gz").read_bytes())
ROWS = b"1773648001.725160\tCzyvdbpT2bn6ng4Su4\t10.1.0.14\t40749\t203.0.113.173\t443\ttcp\tssl\t0.51\n" * 5

UNREAD = {
    "xab": CAPTURE[1001:9000],
    "edge.pcap1": b"\1\2\3",
    "part2.txt": ROWS,
    "firewall": b"Mar 16 kernel: IN=eth0 SRC=10.0.0.1 DST=2001:db8::1 PROTO=TCP\n" * 5,
    "no-destination.csv": b"time,src_ip,src_port,bytes\n2026-03-16 08:00:00,10.0.0.1,4000,10\n",
    "no-mark.txt": ROWS.decode().encode("utf-16-le"),
    "evidence": b"7z\xbc\xaf\x27\x1c\0\4",
    "cut.gz": gzip.compress(b"Notes. " * 99)[:-9],
}
OTHER = {
    "README": b"The sensor at 10.0.0.1 sends to 10.0.0.2.\nIt is in the cellar.\nAsk before you move it.\n",
    "chart.pcap.png": b"\x89PNG\r\n\x1a\n\0\0",
    "edge.pcap.sha256": b"0" * 64,
    "conn-summary.00:00:00-01:00:00.log": b">== Total ===\n"
    + b" 443 50.0% | 10.0.0.1#1 9.0% | 10.0.0.2#2 5.0% |\n" * 9,
    "stderr.log": b"listening on eth0\n",
    "stdout.log": b"max memory size (kbytes, -m) unlimited\n",
    "conn.log": b"",
    "hosts.csv": b"name,address\nprinter,10.0.0.9\n",
}


def write(folder, files):
    for name, content in files.items():
        (folder / name).write_bytes(content)


def test_what_looks_like_an_input_is_named_and_the_rest_is_counted(tmp_path):
    write(tmp_path, UNREAD | OTHER)
    *files, folder = scanned(tmp_path)[1]
    assert {each.source: each.status for each in files} == {str(tmp_path / name): "error" for name in UNREAD}
    assert folder.skipped == {"not a supported format": len(OTHER)}


@pytest.mark.parametrize("name", ["beacon.conn.json", "fix.patch", "cic-flows.csv"])
def test_text_as_windows_and_logrotate_leave_it_gives_the_same_findings(name):
    def gist(data):
        findings, (report,) = scanned(data, include_all=True)
        return report, [(each.title, each.score) for each in findings]

    text = (EXAMPLES / name).read_text()
    assert (plain := gist(text.encode()))[1]
    for encoding in ("utf-8", "utf-16-le", "utf-16-be"):
        assert gist(f"\ufeff{text}".encode(encoding)) == plain
    assert gist(bytes(5 << 20) + text.encode()) == plain


def test_an_allow_list_may_be_utf16(tmp_path):
    (finding,), _ = scanned(LOG)
    (tmp_path / "allow").write_text(f"# Ours\r\n{finding.subject}\r\n", encoding="utf-16")
    assert scanned(LOG, allow=tmp_path / "allow")[0] == []


def test_zeek_logs_without_connections_are_no_error_for_flows(tmp_path):
    dns = b'{"_path":"dns","ts":1773648001.7,"uid":"C1","id.orig_h":"10.0.0.1","id.resp_h":"10.0.0.2","query":"a"}\n'
    write(tmp_path, {"conn.log": LOG, "dns.log": dns})
    metering = Metering(Settings())
    assert list(metering.read_flows(expand([str(tmp_path)])))
    assert [each.status for each in metering.reports] == ["ok"]


def test_a_checkout_adds_its_traffic_and_nothing_else_to_its_history(tmp_path):
    git = ["git", "-C", tmp_path, "-c", "user.name=A", "-c", "user.email=a@example.org"]
    subprocess.run([*git, "init", "-q"], check=True)
    for name in ("phishing.html", "fix.patch"):
        shutil.copy(EXAMPLES / name, tmp_path)
        subprocess.run([*git, "add", "."], check=True)
        subprocess.run([*git, "commit", "-qm", name], check=True)
    page = gzip.compress((EXAMPLES / "phishing.html").read_bytes())
    write(tmp_path, {"empty.html": b"", "routes.csv": b"src_ip,dst_ip\n10.0.0.1,10.0.0.2\n", "page.gz": page})
    write(tmp_path, {"header.csv": b"start,src_ip,dst_ip\n"})
    history, folder = scanned(tmp_path)[1]
    assert (history.format, history.status, folder.status) == ("git", "ok", "ok")
    assert folder.skipped == {"page or message in a git checkout": 2}
    assert folder.message.endswith("; name it to scan it) and phishing.html")
    write(tmp_path, {"capture": CAPTURE, "flows.json": LOG, "part2.log": ROWS})
    findings, reports = scanned(tmp_path, range="HEAD~1..HEAD")
    assert sorted(each.status for each in reports) == ["error", "ok", "ok", "ok", "ok"]
    assert reports[0].records == 1
    assert {"ddos", "c2"} <= {each.detector for each in findings}
    assert len(scanned(tmp_path / ".git")[1]) == 1
    (tmp_path / "outside.pcap").symlink_to(EXAMPLES / "flood.pcap.gz")
    (tmp_path / "inside.pcap").symlink_to("capture")
    links = [each for each in scanned(tmp_path, detectors=["ddos"])[1] if each.source.endswith("side.pcap")]
    assert [(each.source[-12:], each.status, each.message[:9]) for each in links] == [
        ("outside.pcap", "error", "is a link")
    ]


def test_a_pipe_in_a_folder_is_named_and_not_opened(tmp_path):
    write(tmp_path, {"flows.json": LOG})
    for name in ("control", "live.pcap"):
        os.mkfifo(tmp_path / name)
    capture, _, folder = scanned(tmp_path)[1]
    assert (capture.source, capture.status) == (str(tmp_path / "live.pcap"), "error")
    assert folder.skipped == {"pipe, socket or device": 1} and "control (it is a pipe" in folder.message


@pytest.mark.parametrize("together", [False, True])
def test_a_fault_on_one_file_costs_no_other_file_its_findings(tmp_path, monkeypatch, together):
    write(tmp_path, {"a": CAPTURE, "b": LOG})
    monkeypatch.setattr(Capture, "read", lambda *_: 1 / 0)
    findings, reports = scanned(tmp_path, together=together)
    assert [each.detector for each in findings] == ["c2"]
    assert [each.status for each in reports] == ["error", "ok"]
    assert reports[0].message.startswith("unexpected ZeroDivisionError")


def test_a_fault_elsewhere_exits_2_with_one_line(monkeypatch, capfd):
    monkeypatch.setattr(Planner, "__init__", lambda *_: 1 / 0)
    monkeypatch.setattr(sys, "argv", ["threatsift", "scan", "anything"])
    for setting in ("signal.signal", "gc.set_threshold", "atexit.register"):
        monkeypatch.setattr(setting, lambda *_: None)
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)  # Typer replaces it
    monkeypatch.setattr(sys, "stderr", sys.stderr)  # and the command replaces this
    with pytest.raises(SystemExit) as exit:
        cli.main()
    assert (exit.value.code, capfd.readouterr().err.count("\n")) == (2, 1)


@pytest.mark.slow
def test_the_files_that_were_passed_over_are_named_in_a_short_line(tmp_path, monkeypatch):
    write(tmp_path, {"flows.json": LOG} | OTHER)
    message = scanned(tmp_path, detectors=["ddos"])[1][-1].message
    assert message == "passed over README, chart.pcap.png, conn-summary.00:00:00-01:00:00.log and 5 other files"
    listed = shutil.copy(EXAMPLES / "indicators.txt", tmp_path)
    assert "over indicators.txt (it is a list of indicators; give it with --intel" in scanned(tmp_path)[1][-1].message
    assert "--intel" not in scanned(tmp_path, intel=listed)[1][-1].message
    monkeypatch.chdir(tmp_path.parent)
    assert "--intel" not in scanned(tmp_path.name, intel=f"{tmp_path.name}/indicators.txt")[1][-1].message


def test_a_repository_without_commits_leaves_a_folder_a_folder(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    assert "no commits" in scanned(tmp_path)[1][0].message
    write(tmp_path, {"flows.json": LOG, "fix.patch": (EXAMPLES / "fix.patch").read_bytes()})
    reports = scanned(tmp_path)[1]
    assert [(each.format, each.status) for each in reports] == [("patch", "ok"), ("zeek-json", "ok")]


@pytest.mark.parametrize("others", [{}, {"README": OTHER["README"]}])
def test_notes_on_several_logs_are_said_of_their_folder(tmp_path, others):
    lines = LOG.splitlines(keepends=True)
    write(tmp_path, {"conn.1.log": b"".join(lines[:9]), "conn.2.log": b"".join(lines[9:]), **others})
    *files, folder = scanned(f"{tmp_path}/")[1]
    assert [each.message for each in files] == [None, None]
    assert folder.format == "folder" and folder.message.startswith("c2 had no")
    assert folder.message.endswith("passed over README") == bool(others)
    assert scanned(tmp_path, together=True)[1][1].message.startswith("in all inputs together: c2 had no")


def test_events_that_no_chosen_detector_reads_are_passed_over(tmp_path):
    write(tmp_path, {"flows.json": LOG, "eve.json": (EXAMPLES / "alerts.eve.json").read_bytes()})
    assert [(each.format, each.status) for each in scanned(tmp_path, detectors=["c2"])[1]] == [
        ("zeek-json", "ok"),
        ("folder", "ok"),
    ]
    assert scanned(tmp_path / "eve.json", detectors=["c2"])[1][0].status == "error"


def test_a_folder_that_cannot_be_listed_in_a_checkout_is_an_error(tmp_path, monkeypatch):
    git = ["git", "-C", tmp_path, "-c", "user.name=A", "-c", "user.email=a@example.org"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-qm", "Begin", "--allow-empty"], check=True)
    (closed := tmp_path / "captures").mkdir()
    scandir = os.scandir

    # The tests may run as root, to whom no folder is closed.
    def refuse(path):
        if str(path) == str(closed):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refuse)
    (report,) = (each for each in scanned(tmp_path)[1] if each.source == str(closed))
    assert (report.status, report.message) == ("error", "cannot be listed: Permission denied")
