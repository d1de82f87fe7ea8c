"""JSON lines, as the manual's log filter sees them."""

import io
import json
import re

import pytest

from tests.support import ROOT
from threatsift.engine.scan.run import Scan
from threatsift.output.formats.jsonl import JsonlWriter
from threatsift.records.blocks import FindingBlock
from threatsift.records.findings import Finding
from threatsift.records.settings import Settings


@pytest.mark.parametrize(("example", "kind"), [("flood.pcap.gz", Finding), ("cic-flows.csv", FindingBlock)])
def test_the_documented_rsyslog_rule_matches_every_finding_and_nothing_else(example, kind):
    (wanted,) = re.findall(r"\$msg contains '(.+)'", (ROOT / "docs/operating/running.md").read_text(encoding="utf-8"))
    *findings, report = Scan(Settings()).run([str(ROOT / "examples" / example)])
    assert {type(each) for each in findings} == {kind}
    writer = JsonlWriter(stream := io.StringIO())
    for each in findings:
        (writer.write_block if kind is FindingBlock else writer.write_finding)(each)
    writer.write_report(report)
    matches = {(json.loads(line)["type"], wanted in line) for line in stream.getvalue().splitlines()}
    assert matches == {("finding", True), ("input", False)}
