"""`--format sarif` is valid, points at lines, and hides no unread input."""

import gzip
import io
import json

import jsonschema
import pytest

import threatsift
from tests.support import ROOT, run
from tests.synthetic.repositories import git, project
from threatsift.output.formats.sarif import SarifWriter

SCHEMA = json.loads(gzip.decompress((ROOT / "tests/fixtures/sarif/sarif-2.1.0-rtm.5.json.gz").read_bytes()))


def valid_run(text):
    jsonschema.validate(log := json.loads(text), SCHEMA)
    (only,) = log["runs"]
    assert {each["ruleId"] for each in only["results"]} == {each["id"] for each in only["tool"]["driver"]["rules"]}
    return only


def written(*inputs, **options):
    writer = SarifWriter(io.StringIO())
    for finding in threatsift.scan(*inputs, on_input=writer.write_report, **options):
        writer.write_finding(finding)
    writer.close()
    return valid_run(writer.stream.getvalue())


@pytest.mark.slow
def test_a_fix_has_its_file_line_and_a_fingerprint_that_outlives_the_clone(tmp_path):
    project(tmp_path / "work")
    git(tmp_path, "clone", "work", "copy")
    (missing,) = valid_run(run("scan", tmp_path / "work", "--against", "v1", "--format", "sarif").stdout)["results"]
    (present,) = written(tmp_path / "copy", against="main")["results"]
    place = {"artifactLocation": {"uri": "parser.c"}, "region": {"startLine": 3}}
    assert missing["locations"] == present["locations"] == [{"physicalLocation": place}]
    assert [(each["kind"], each["level"]) for each in (missing, present)] == [("fail", "error"), ("pass", "none")]
    assert missing["fingerprints"] == present["fingerprints"]


def test_other_detectors_point_at_their_input():
    results = written(ROOT / "examples/phishing.html", ROOT / "examples/beacon.conn.json")["results"]
    assert len({each["properties"]["detector"] for each in results}) > 1
    assert all("examples/" in each["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] for each in results)


def test_an_unread_input_is_a_failed_run(tmp_path):
    (tmp_path / "a b.pcap").write_bytes(b"")
    only = written(tmp_path / "a b.pcap")
    (invocation,) = only["invocations"]
    assert not only["results"] and not invocation["executionSuccessful"]
    assert [each["level"] for each in invocation["toolExecutionNotifications"]] == ["error"]


def test_a_patch_cannot_add_a_link_or_point_outside(tmp_path):
    patch = "Subject: [PATCH] a [click](1) {0}\n\n--- a/x.c\n+++ /etc/x.c\n@@ -1 +1 @@\n-a\n+b\n"
    (tmp_path / "x.patch").write_text(patch)
    (result,) = written(tmp_path / "x.patch", include_all=True)["results"]
    assert r"\[click\](1) {{0}}" in result["message"]["text"]
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"].endswith("x.patch")


def test_only_the_highest_results_are_kept_and_the_rest_are_counted(monkeypatch):
    inputs = ROOT / "examples/phishing.html", ROOT / "examples/beacon.conn.json", ROOT / "examples/fix.patch"
    ranks = sorted(each["rank"] for each in written(*inputs)["results"])
    monkeypatch.setattr("threatsift.output.formats.sarif.MOST_RESULTS", 2)
    only = written(*inputs)
    assert sorted(each["rank"] for each in only["results"]) == ranks[-2:]
    assert f"2 highest of {len(ranks)}" in only["invocations"][0]["toolExecutionNotifications"][-1]["message"]["text"]
    assert all(0 < float(rule["properties"]["security-severity"]) <= 10 for rule in only["tool"]["driver"]["rules"])
