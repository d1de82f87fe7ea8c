"""One behaviour gives one alert."""

import gzip
from datetime import timedelta

import pytest

import threatsift
from tests.support import ROOT, findings_among, watch_records
from tests.triage.findings import NOON, found, sign, triaged
from threatsift import InputReport
from threatsift.triage.duplicates import WAIT

SWEEP, SCAN = sign("sweep", None, 445), found("probe", "scan", ports=[139, 445])
GUESS, TUNNEL = found("probe", "guessing", peer="10.0.0.9", port=22), found("dns", "tunnel", peer="t.example")


@pytest.mark.parametrize(
    ("first", "second", "alerts"),
    [
        (SWEEP, SCAN, 1),
        (sign("sweep", None, 23), SCAN, 2),
        (sign("sweep", None, 23), found("probe", "scan", ports=[1, 2], port_count=900), 1),
        (sign("sweep", None, 445, host="10.0.0.2"), SCAN, 2),
        (sign("sweep", None, 445, minute=300), SCAN, 2),
        (sign("repeats", "10.0.0.9", 22), GUESS, 1),
        (sign("repeats", "10.0.0.8", 22), GUESS, 2),
        (sign("failed_lookups", "10.0.0.53", 53), found("dns", "generated names"), 1),
        (sign("repeats", "10.0.0.53", 53), TUNNEL, 1),
        (sign(), TUNNEL, 2),
    ],
)
def test_in_either_order(first, second, alerts):
    for findings in ((first, second), (second, first)):
        assert second in triaged(*findings) and len(triaged(*findings)) == alerts
        assert sum(each.alert for each in triaged(*findings, include_all=True)) == alerts


@pytest.mark.parametrize(("detectors", "alerting"), [((), "probe"), (("c2",), "c2")])
def test_a_real_scan_gives_one_alert_through_every_driver(tmp_path, detectors, alerting):
    office = ROOT / "examples/office"
    (tmp_path / "stream").write_bytes(gzip.decompress((office / "conn.log.gz").read_bytes()))
    for findings in (
        threatsift.scan(office, detectors=detectors),
        threatsift.scan(office, detectors=detectors, together=True),
        findings_among(watch_records(tmp_path / "stream", detectors=detectors)),
    ):
        assert {each.detector for each in findings if each.alert and each.kind == "scan"} == {alerting}


def test_another_input_explains_nothing():
    assert SWEEP in triaged(SCAN, InputReport(source="a", format="pcap", status="ok"), SWEEP)


def test_allowing_an_alert_does_not_bring_out_its_duplicate(tmp_path):
    (tmp_path / "allow").write_text("t.example\n")
    assert triaged(sign("repeats", "10.0.0.53", 53), TUNNEL, allow=str(tmp_path / "allow")) == []


def test_a_live_sign_waits_for_a_while_and_is_closed_if_it_was_opened():
    opened, soon = sign("sweep", None, 445, state="open"), NOON + timedelta(seconds=30)
    assert triaged(NOON, opened, soon, SCAN, NOON + WAIT, SWEEP) == [SCAN]
    assert triaged(NOON, opened, soon, TUNNEL, detectors=["c2"]) == [opened, TUNNEL]
    *before, closed = triaged(NOON, opened, NOON + WAIT, SCAN, SWEEP)
    assert before == [opened, SCAN] and (closed.id, closed.state, closed.alert) == (opened.id, "closed", False)
