"""No cell of the CSV output is a formula, whichever separator a spreadsheet expects."""

import csv
import io
import json
import re
from dataclasses import replace

import pytest

import threatsift
from tests.support import ROOT
from threatsift.engine.scan.run import Scan
from threatsift.inputs.sources import expand
from threatsift.output.formats.csv import CsvWriter
from threatsift.records.blocks import FindingBlock
from threatsift.records.settings import Settings


def assert_no_formula(text):
    for separator in ",;":
        cells = [cell for row in csv.reader(io.StringIO(text), delimiter=separator) for cell in row]
        assert [cell for cell in cells if re.match(r"\s*[=+@-]", cell)] == []


@pytest.mark.parametrize("hostile", ["=1+1", "a;=1+1", "a; @SUM(1)", 'a,b;"=1+1', "a;;-1"])
def test_a_finding(hostile):
    (finding,) = threatsift.scan(ROOT / "examples/fix.patch")
    CsvWriter(stream := io.StringIO()).write_finding(replace(finding, title=hostile, details={"path": hostile}))
    assert_no_formula(stream.getvalue())
    (row,) = csv.DictReader(io.StringIO(stream.getvalue()))
    assert row["title"].replace("'", "") == hostile and json.loads(row["details"]) == {"path": hostile}


def test_a_block_of_rows(tmp_path):
    (path := tmp_path / "a;=1+1.csv").write_bytes((ROOT / "examples/cic-flows.csv").read_bytes())
    writer = CsvWriter(stream := io.StringIO())
    for record in Scan(Settings()).run([str(path)], list(expand([str(path)]))):
        if isinstance(record, FindingBlock):
            writer.write_block(record)
    assert "a;'=1+1.csv" in stream.getvalue()
    assert_no_formula(stream.getvalue())
