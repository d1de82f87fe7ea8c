"""What a full table of counts keeps."""

from collections import Counter

import polars as pl

from threatsift.detectors.ddos.application.counts import CONNECTIONS, SLOT_US, Counts, make_counts


def connections(sources, slots):
    ends = {"src_high": 0, "src_low": sources, "dst_high": 0, "dst_low": 1, "dst_port": 443}
    return make_counts(pl.LazyFrame(ends | {"time_us": [slot * SLOT_US for slot in slots]}), kind=CONNECTIONS)


def test_the_busy_sources_stay_and_then_the_latest():
    table = Counts(40, dropped := Counter())
    for _ in range(2):
        table.add(connections([999] * 15, [0] * 15))
    table.add(connections(list(range(100)), range(100)))
    counts = dict(table.settled()["src_low", "count"].iter_rows())
    assert counts == {999: 30, **dict.fromkeys(range(71, 100), 1)} and not +dropped
