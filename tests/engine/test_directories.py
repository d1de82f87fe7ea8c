"""The Zeek logs of one directory are one timeline."""

import shutil

import pytest

import threatsift
from tests.inputs.test_log_events import DNS, ENDS, as_json, as_tsv
from tests.inputs.test_zeek import CONN
from tests.support import scanned
from threatsift.engine.scan import directories
from threatsift.engine.scan.run import Scan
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


@pytest.mark.parametrize("is_packed", [False, True])
def test_a_directory_is_finished_before_the_next_is_read(tmp_path, monkeypatch, is_packed):
    monkeypatch.setattr(directories, "_MOST_LEFT_RECORDS", 10)
    for name in "ab":
        write_day(tmp_path / "logs" / name)
    top = shutil.make_archive(tmp_path / "packed", "tar", tmp_path / "logs") if is_packed else str(tmp_path / "logs")
    found = [each.source for each in Scan(Settings()).run([top]) if isinstance(each, threatsift.Finding)]
    assert [source[-13:] for source in found] == ["a/conn.00.log", "b/conn.00.log"]
    sources = [each.source for each in Scan(Settings()).run([top])]
    assert sources.index(found[0]) < sources.index(found[1].replace("conn.00", "conn.3/conn"))


def test_lookups_do_not_lean_on_another_directory(tmp_path):
    write_day(tmp_path / "a")
    (tmp_path / "b").mkdir()
    for name in ("dns.1.log", "dns.2.log"):
        (tmp_path / "b" / name).write_text(as_tsv("dns", [LOOKUP]))
    assert scanned(tmp_path, detectors=["c2"])[1][-1].skipped == {"unused Zeek log": 3}
    _, reports = scanned(list((tmp_path / "b").iterdir()), detectors=["c2"])
    assert [each.status for each in reports] == ["error", "error"]


def test_inside_takes_a_string_or_a_list():
    expected = ("192.0.2.0/24", "2001:db8::1/128")
    assert Settings(inside="192.0.2.7/24, 2001:DB8::1").inside == Settings(inside=list(expected)).inside == expected
    with pytest.raises(threatsift.UsageError, match="not 'office'"):
        list(threatsift.scan(b"", inside="office"))
