"""Which files share a timeline: Zeek's logs of one sensor, and the pieces of a rotated log."""

import gzip
import json
import shutil
from datetime import UTC, datetime, timedelta

import pytest

import threatsift
from tests.inputs.logs.test_events import DNS, ENDS, as_json, as_tsv
from tests.inputs.logs.test_zeek import CONN
from tests.support import scanned
from tests.synthetic import scenarios
from tests.synthetic.captures import write_pcap
from tests.synthetic.mails import zipped
from threatsift.engine.scan import archives
from threatsift.engine.scan.rotation import list_candidates
from threatsift.engine.scan.run import Scan
from threatsift.inputs.sources import Source
from threatsift.records.settings import Settings

LOOKUP = {**DNS, "ts": CONN[0]["ts"] - 1, "id.orig_h": CONN[0]["id.orig_h"], "answers": [CONN[0]["id.resp_h"]]}


def write_day(folder):
    """A beacon of which no file holds enough, with another directory amid its files."""
    (folder / "conn.3").mkdir(parents=True)
    (folder / "conn.3" / "conn.log").write_text(as_tsv("conn", CONN[:2]))
    for hour in range(6):
        (folder / f"conn.{hour}{hour}.log").write_text(as_tsv("conn", CONN[10 * hour : 10 * hour + 10]))
    (folder / "answers").write_text(as_json("dns", [LOOKUP]))
    (folder / "tunnel.log").write_text(as_tsv("tunnel", [{**ENDS, "action": "DISCOVER"}]))


@pytest.mark.slow
@pytest.mark.parametrize("way", ["folder", "named", "zip", "tar", "workers"])
def test_rotated_logs_give_the_finding_of_one_log(tmp_path, way):
    write_day(day := tmp_path / "logs" / "day")
    (tmp_path / "whole").write_text(as_tsv("conn", CONN) + as_tsv("dns", [LOOKUP]))
    inputs = sorted(filter(lambda path: path.is_file(), day.iterdir()), reverse=True) if way == "named" else day
    if way in ("zip", "tar"):
        inputs = shutil.make_archive(tmp_path / "packed", way, day.parent)
    (finding,), reports = scanned(inputs, jobs=2 if way == "workers" else 1)
    (whole,) = threatsift.scan(tmp_path / "whole")
    assert (finding.id, finding.score, finding.peer_names) == (whole.id, whole.score, ("a.example",))
    assert finding.source.endswith("conn.00.log")
    assert {report.status for report in reports} == {"ok"}
    logs = [report for report in reports if report.format.startswith("zeek")]
    assert (reports[-1].skipped, reports[-1].judged) == ({"unused Zeek log": 1}, len(logs))


@pytest.mark.slow
@pytest.mark.parametrize("is_packed", [False, True])
def test_a_directory_is_finished_before_the_next_is_read(tmp_path, monkeypatch, is_packed):
    monkeypatch.setattr(archives, "_MOST_LEFT_RECORDS", 10)
    for name in "ab":
        write_day(tmp_path / "logs" / name)
    top = shutil.make_archive(tmp_path / "packed", "tar", tmp_path / "logs") if is_packed else str(tmp_path / "logs")
    found = [each.source for each in Scan(Settings()).run([top]) if isinstance(each, threatsift.Finding)]
    assert [source[-13:] for source in found] == ["a/conn.00.log", "b/conn.00.log"]
    sources = [each.source for each in Scan(Settings()).run([top])]
    assert sources.index(found[0].replace("conn.00", "conn.55")) < sources.index(found[1])


def test_an_archive_that_returns_to_a_finished_log_is_partial(monkeypatch):
    monkeypatch.setattr(archives, "_MOST_LEFT_RECORDS", 1)
    names = ("2026-03-04/a/conn.log", "2026-03-04/b/conn.log", "2026-03-05/a/conn.log")
    _, reports = scanned(zipped({name: as_tsv("conn", CONN[:5]) for name in names}))
    assert [report.source[-21:] for report in reports if report.status == "partial"] == [names[2]]


def test_an_archives_logs_that_differ_in_their_date_are_one_timeline():
    rows = [f"{row['ts']},10.0.0.7,203.0.113.9,443,tcp\n" for row in CONN]
    days = {f"fw-2026-03-1{at}.csv": "start,src,dst,dport,proto\n" + "".join(rows[at * 6 :][:6]) for at in range(10)}
    assert [finding.subject for finding in scanned(zipped(days))[0]] == ["10.0.0.7"]


def test_lookups_do_not_lean_on_another_directory(tmp_path):
    write_day(tmp_path / "a")
    (tmp_path / "b").mkdir()
    for name in ("dns.1.log", "dns.2.log"):
        (tmp_path / "b" / name).write_text(as_tsv("dns", [LOOKUP]))
    assert scanned(tmp_path, detectors=["c2"])[1][-1].skipped == {"unused Zeek log": 3}
    _, reports = scanned(list((tmp_path / "b").iterdir()), detectors=["c2"])
    assert [each.status for each in reports] == ["error", "error"]


def test_dated_zeek_folders_give_each_finding_once(tmp_path):
    for day, folder in enumerate(["2026-03-04", "2026-03-05", "current"]):
        (tmp_path / folder).mkdir()
        rows = [{**row, "ts": row["ts"] + 86_400 * day} for row in CONN]
        (tmp_path / folder / "conn.log").write_text(as_tsv("conn", rows))
    (finding,), reports = scanned(tmp_path)
    assert finding.end - finding.start > timedelta(days=2)
    assert [each.source for each in reports if each.format == "folder"] == [str(tmp_path)]


def write_eve(folder, name_of, hours=range(24)):
    """A beacon every 15 minutes, of which each file holds one hour."""
    folder.mkdir(parents=True, exist_ok=True)
    for number, hour in enumerate(hours):
        lines = []
        for quarter in range(4):
            jitter_s = (4 * number + quarter) ** 2 * 37 % 181
            start = datetime(2026, 3, 4, tzinfo=UTC) + timedelta(hours=hour, minutes=15 * quarter, seconds=jitter_s)
            end = (start + timedelta(seconds=1)).isoformat()
            flow = {"pkts_toserver": 8, "pkts_toclient": 7, "bytes_toserver": 946, "bytes_toclient": 1593}
            ends = {"src_ip": "10.1.0.5", "src_port": 40000 + 4 * number + quarter, "dest_ip": "203.0.113.9"}
            record = {"timestamp": end, "event_type": "flow", **ends, "dest_port": 443, "proto": "TCP"}
            record["app_proto"] = "tls"
            record["tcp"] = {"tcp_flags_ts": "1b", "tcp_flags_tc": "1b"}
            record["flow"] = {**flow, "start": start.isoformat(), "end": end, "state": "closed"}
            lines.append(json.dumps(record) + "\n")
        path, text = folder / name_of(number), "".join(lines).encode()
        path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)


NAMES = {
    "logrotate": lambda hour: {23: "eth0.json", 22: "eth0.json.1"}.get(hour, f"eth0.json.{23 - hour}.gz"),
    "hours": lambda hour: f"eve-20260304{hour:02}.json.gz",
    "numbers": lambda hour: f"part{hour * 7 % 24}.json",
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("style", "is_packed"), [*((style, False) for style in NAMES), ("logrotate", True), ("hours", True)]
)
def test_a_rotated_log_is_one_timeline(tmp_path, style, is_packed):
    write_eve(logs := tmp_path / "logs", NAMES[style])
    (finding,), reports = scanned(shutil.make_archive(tmp_path / "packed", "zip", logs) if is_packed else logs)
    assert finding.subject == "10.1.0.5" and finding.end - finding.start > timedelta(hours=23)
    assert reports[-1].message.startswith("in this log's 24 files: ")
    if not is_packed:
        assert [each.source for each in reports] == [str(logs / NAMES[style](hour)) for hour in range(24)]


@pytest.mark.slow
@pytest.mark.parametrize("hours", [[0, 24, 48, 2400], [0, 0, 0, 0]], ids=["days apart", "at the same time"])
def test_numbered_samples_stay_apart(tmp_path, hours):
    write_eve(tmp_path, lambda number: f"sample_{number}.json", hours)
    assert [each.message.partition(" ")[0] for each in scanned(tmp_path)[1]] == ["c2"] * 4


@pytest.mark.slow
def test_a_compressed_copy_of_a_piece_does_not_count_twice(tmp_path):
    write_eve(tmp_path, NAMES["logrotate"])
    before = scanned(tmp_path)[0]
    (tmp_path / "eth0.json.1.gz").write_bytes(gzip.compress((tmp_path / "eth0.json.1").read_bytes()))
    assert scanned(tmp_path)[0] == before


@pytest.mark.parametrize("name", ["dump.pcap{}", "dump_0000{0}_2026030401050{0}.pcap", "dump-{}.pcap"])
def test_a_flood_across_rotated_captures_is_one_finding(tmp_path, name):
    packets = scenarios.flood(2000)
    packets = packets.sort(packets.columns[0])
    for number in range(3):
        write_pcap(tmp_path / name.format(number), packets[number * len(packets) // 3 :][: len(packets) // 3])
    assert len(scanned(tmp_path, detectors=["ddos"])[0]) == 1


@pytest.mark.parametrize(
    ("names", "logs"),
    [
        ("nfcapd.202603040105 nfcapd.202603040110", ["nfcapd"] * 2),
        ("access.log access.log-20260304.gz error.log.1", ["access.log", "access.log", None]),
        ("eth0.json.1 eth1.json.1", [None, None]),
        ("s1-2026030401.json s2-2026030402.json", [None, None]),
        ("fl-12ab_20180620T1620Z_fe123456.log.gz fl-12ab_20180620T1625Z_0a1b2c3d.log.gz", ["fl-12ab.log"] * 2),
        ("2026/03/04/nfcapd.202603042355 2026/03/05/nfcapd.202603050000", ["nfcapd"] * 2),
        ("a/eve.json.1 b/eve.json.2", [None, None]),
    ],
)
def test_names_of_one_log(tmp_path, names, logs):
    paths = [tmp_path / name for name in names.split()]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    assert [each.log for each in list_candidates([Source(str(path)) for path in paths])] == logs


def test_inside_takes_a_string_or_a_list():
    expected = ("192.0.2.0/24", "2001:db8::1/128")
    assert Settings(inside="192.0.2.7/24, 2001:DB8::1").inside == Settings(inside=list(expected)).inside == expected
    with pytest.raises(threatsift.UsageError, match="not 'office'"):
        list(threatsift.scan(b"", inside="office"))
