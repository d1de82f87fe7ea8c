"""One behaviour gives one alert."""

import gzip
from dataclasses import replace

import pytest

import threatsift
from tests.support import ROOT, findings_among, watch_records
from tests.triage.findings import Live, found, sign, states, triaged
from threatsift import InputReport
from threatsift.memory.store.database import Store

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


@pytest.mark.slow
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


def test_a_live_sign_waits_for_the_alert_that_explains_it():
    live = Live()
    assert live.at(30, SWEEP) == live.at(31, SWEEP) == []
    assert states(live.at(31.5, SCAN) + live.at(40, SWEEP)) == [(SCAN.id, "open")]
    assert states(live.finish()) == [(SCAN.id, "closed")]
    assert states(Live(detectors=["c2"]).at(30, SWEEP)) == [(SWEEP.id, "open")]


def test_a_sign_that_was_opened_is_closed_even_as_a_duplicate():
    live = Live()
    assert states(live.at(30, SWEEP) + live.at(32) + live.at(33, SCAN)) == [(SWEEP.id, "open"), (SCAN.id, "open")]
    closed, _ = live.finish()
    assert (closed.id, closed.state, closed.alert, closed.details["same_as"]) == (SWEEP.id, "closed", False, SCAN.id)


def test_a_flood_of_names_still_explains_a_tunnel_after_a_restart(tmp_path):
    flood = replace(found("ddos", "flood", vectors=["dns-random-subdomain"]), subject="t.example", host=None)
    assert states(Live(Store(tmp_path)).at(30, flood)) == [(flood.id, "open")]
    assert Live(Store(tmp_path)).at(31, TUNNEL) == []
    assert triaged(TUNNEL, flood) == [flood]
