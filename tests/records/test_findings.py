"""Findings and reports as records."""

import json
from dataclasses import replace
from datetime import timedelta

import pytest

import threatsift
from tests.support import ROOT
from tests.triage.findings import sign
from threatsift import Finding, InputReport
from threatsift.records.findings import FIELDS, Remarks


def test_the_fields_for_triage_are_stored_and_stay_out_of_the_record():
    finding = replace(sign(), key="k", aliases=("a",), quiet_after=timedelta(hours=1))
    assert Finding.from_record(json.loads(json.dumps(finding.to_stored()))) == finding
    assert list(finding.to_record()) == ["type", "schema", *FIELDS]
    assert sign().key == sign().id


def test_detectors_name_the_kind_the_host_and_the_ports():
    (beacon,) = threatsift.scan(ROOT / "examples/beacon.conn.json")
    assert (beacon.kind, beacon.host, beacon.ports) == ("controller", beacon.subject, (beacon.details["port"],))


@pytest.mark.parametrize(("before", "after"), [("ok", "partial"), ("partial", "partial"), ("error", "error")])
def test_lost_evidence_makes_an_input_partial(before, after):
    report, dropped = InputReport(source="a", format="pcap", status=before, records=5), {"pairs were let go": 2}
    assert report.with_remarks(Remarks(dropped=dropped)).status == before
    lost = report.with_remarks(Remarks(dropped=dropped, lost=True))
    assert (lost.status, lost.message) == (after, "2 pairs were let go")
