"""A large timeline is measured in parts, which must not show in the findings."""

from collections import Counter

import polars as pl

from tests.support import scanned
from tests.synthetic.beacons import beacon, write_log
from tests.synthetic.office import write_office_day
from threatsift.detectors.c2 import channel_table, channels, detector, evidence
from threatsift.detectors.c2.connections import connections
from threatsift.inputs.open_source import OpenSource
from threatsift.inputs.sources import Source
from threatsift.records.needs import Needs
from threatsift.records.settings import Settings


def test_parts_give_the_findings_of_the_whole(tmp_path, monkeypatch):
    write_office_day(tmp_path / "day", hosts=30, hours=2, gzipped=False)

    def found():
        findings, _ = scanned(tmp_path / "day", detectors=["c2"], include_all=True)
        return {finding.id: finding.to_record() for finding in findings}

    whole = found()
    monkeypatch.setattr(channels, "ROWS_AT_ONCE", 500)
    monkeypatch.setattr(evidence, "ROWS_AT_ONCE", 500)
    monkeypatch.setattr(detector, "_GRADED_AT_ONCE", 100)
    assert len(whole) > 200
    assert sum(record["details"]["connections"] for record in whole.values()) > 1000
    assert found() == whole


def test_a_table_that_is_trimmed_in_pieces_keeps_the_latest_with_their_ids(tmp_path, monkeypatch):
    monkeypatch.setattr(channel_table, "_TRIMMED_AT_ONCE", 70)
    rows = beacon(600, servers=("198.18.0.1", "198.18.0.2"))
    rows = rows.with_columns(uid=pl.Series([f"C{number:017}" for number in range(600)]))
    table = channel_table.ChannelTable(10, 200, Counter())
    with OpenSource(Source(str(write_log(tmp_path / "conn.json", rows))), Settings()) as opened:
        (batch,) = opened.batches(Needs.of("flows"))
    for part in batch.flows.iter_slices(50):
        table.add(connections(part))
    totals, latest = table.settled()
    assert totals["count"].to_list() == [300, 300]
    assert 128 <= latest.height <= 200 and not latest["community_id"].count()
    assert latest["uid"].sort().equals(rows["uid"].tail(latest.height))
