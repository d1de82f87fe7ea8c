"""Timelines, the live clock, and the account of every record."""

import gc

import numpy as np
import polars as pl
import pytest

import threatsift
from tests.support import ROOT, findings_among, read_flows, watch_records
from tests.synthetic import scenarios
from tests.synthetic.beacons import beacon, write_log
from tests.synthetic.captures import START_S, write_pcap
from tests.synthetic.pages import PHISHING
from threatsift.engine.driver import Driver
from threatsift.engine.watch import run as watch
from threatsift.engine.watch.clock import Clock
from threatsift.errors import StateError
from threatsift.inputs import streams
from threatsift.inputs.tables import interface as tables
from threatsift.records.settings import Settings
from threatsift.records.state import State
from threatsift.tables.table_set import TableSet


@pytest.mark.slow
@pytest.mark.parametrize("jobs", [1, 2])
def test_a_finding_names_the_source_that_held_it(tmp_path, jobs):
    attacked = write_pcap(tmp_path / "a.pcap", scenarios.office(20), scenarios.flood(start=10, dst="203.0.113.9"))
    write_pcap(tmp_path / "b.pcap", scenarios.office(20, start=1))
    names = {"id.orig_h": "src", "id.resp_h": "dst", "id.resp_p": "dport", "orig_bytes": "bytes"}
    beacon().select("ts", "proto", *names, packets=5).rename(names).write_csv(infected := tmp_path / "one-way.csv")
    write_log(tmp_path / "d.json", beacon(3, 900, start=START_S - 890, host="10.9.9.9"))
    found = {each.detector: each.source for each in threatsift.scan(tmp_path, together=True, jobs=jobs)}
    assert found == {"ddos": str(attacked), "c2": str(infected)}


@pytest.mark.slow
def test_a_row_model_does_not_stop_the_joining(tmp_path):
    for (hour,), part in beacon(48, 1790).group_by(pl.col("ts") // 3600):
        write_log(tmp_path / f"{hour:.0f}.json", part)
    found = list(threatsift.scan(tmp_path, detectors=["c2", "intrusion"], together=True, include_all=True))
    assert [each.alert for each in found if each.detector == "c2"] == [True]
    assert sum(each.detector == "intrusion" for each in found) == 48


@pytest.mark.slow
def test_one_far_future_time_makes_watch_forget_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "CHUNK_BYTES", 200)
    rows = beacon(24, 90, 0.1)
    pl.concat([rows[:12], beacon(1, start=START_S + 1e8, host="10.9.9.9"), rows[12:]]).write_ndjson(tmp_path / "log")
    opened, closed = findings_among(watch_records(tmp_path / "log"))
    assert (opened.state, closed.details["connections"]) == ("open", 24)


def test_the_clock_follows_a_jump_that_most_records_make():
    clock, day_us = Clock(), 86_400_000_000
    assert clock.blank_wrong_times(np.array([1, 2, day_us, 3])).tolist() == [1, 2, 0, 3]
    assert clock.blank_wrong_times(np.full(9, day_us)).all()


def test_watch_gives_its_counts_on_the_way(monkeypatch):
    monkeypatch.setattr(watch, "FIRST_COUNTS_S", 0)
    counts = []
    *_, report = watch_records(ROOT / "examples/beacon.conn.json", counts.append)
    assert counts[-1].judged == report.judged == 36


def test_watch_judges_the_rows_of_a_table():
    found = findings_among(watch_records(ROOT / "examples/cic-flows.csv", include_all=True))
    assert len(found) == 20


def test_watch_reads_the_first_row_of_a_log_without_a_header_once(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "CHUNK_BYTES", 300)
    rows = (
        f"2 1 eni-1 10.0.0.1 192.0.2.1 {40_000 + n} 443 6 5 500 {START_S + n} {START_S + n} ACCEPT OK\n"
        for n in range(20)
    )
    (tmp_path / "log").write_text("".join(rows))
    assert watch_records(tmp_path / "log")[-1].judged == 20


def test_directions_are_paired_across_blocks(tmp_path, monkeypatch):
    lines = [
        f"{START_S + number},{ends},tcp,3,300"
        for number in range(200)
        for ends in (f"10.0.0.1,{40_000 + number},192.0.2.1,80", f"192.0.2.1,80,10.0.0.1,{40_000 + number}")
    ]
    (tmp_path / "log").write_text("\n".join(["time,src,sport,dst,dport,proto,packets,bytes", *lines, ""]))
    monkeypatch.setattr(streams, "CHUNK_BYTES", 1000)
    monkeypatch.setattr(streams, "HEAD_BYTES", 1000)
    monkeypatch.setattr("threatsift.inputs.recognise.HEAD_BYTES", 1000)
    monkeypatch.setattr("threatsift.inputs.tables.opening.HEAD_BYTES", 1000)
    monkeypatch.setattr(tables, "BLOCK_BYTES", 1000)
    assert read_flows(tmp_path / "log")[0]["bwd_packets"].to_list() == [3] * 200


def test_pages_without_content_are_counted_and_never_clean(tmp_path):
    reports = []
    for name, pages in (("some", [PHISHING, "<html></html>"]), ("none", ["<html></html>"])):
        pl.DataFrame({"html": pages}).write_parquet(tmp_path / name)
        list(threatsift.scan(tmp_path / name, on_input=reports.append))
    assert [(each.status, each.records, each.judged) for each in reports] == [("ok", 2, 1), ("error", 1, 0)]


def test_a_flood_that_fills_the_flow_table_is_counted_and_loses_no_evidence(tmp_path):
    reports, path = [], write_pcap(tmp_path / "a.pcap", scenarios.flood(100_000, sources=1 << 30))
    list(threatsift.scan(path, detectors=["c2"], on_input=reports.append))
    assert reports[0].status == "ok" and "not also judged as flows of their own: 299," in reports[0].message


def test_damaged_state_and_that_of_another_version_are_refused():
    with pytest.raises(StateError, match="damaged"):
        State.from_bytes(Driver(Settings()).snapshot().to_bytes()[:-30])
    with pytest.raises(StateError, match="version 99"):
        list(Driver(Settings()).merge(State(99)))


def test_a_finished_input_is_freed_without_a_collection(tmp_path):
    log = write_log(tmp_path / "conn.json", beacon())
    gc.collect()
    gc.disable()
    try:
        before = sum(type(each) is TableSet for each in gc.get_objects())
        assert list(threatsift.scan(log))
        assert sum(type(each) is TableSet for each in gc.get_objects()) == before
    finally:
        gc.enable()
