"""What a full table of counts keeps, and which targets are judged."""

from dataclasses import replace

import polars as pl

from threatsift.detectors.ddos.application.candidates import pick_candidates
from threatsift.detectors.ddos.application.counts import CONNECTIONS, SLOT_US, declare_counts, make_counts
from threatsift.tables.table_set import TableSet


def connections(sources, slots, target=1):
    ends = {"src_high": 0, "src_low": sources, "dst_high": 0, "dst_low": target, "dst_port": 443}
    sides = {"src_is_local": False, "dst_is_local": True, "source": 0}
    return make_counts(pl.LazyFrame(ends | sides | {"time_us": [slot * SLOT_US for slot in slots]}), kind=CONNECTIONS)


def test_the_busy_sources_stay_and_then_the_latest():
    tables = TableSet({"counts": replace(declare_counts(True), cap=30)}, is_live=True)
    for _ in range(2):
        tables.add("counts", connections([999] * 15, [0] * 15))
    tables.add("counts", connections(list(range(100)), range(100)))
    counts = dict(tables.snapshot()["counts"]["src_low", "count"].iter_rows())
    assert counts == {999: 30, **dict.fromkeys(range(71, 100), 1)} and not +tables.dropped


def test_a_source_that_is_busy_only_across_pieces_makes_its_target_a_candidate():
    pieces = [connections([7] * 5, [0] * 5) for _ in range(4)] + [connections(list(range(500)), [0] * 500, target=2)]
    picked = pl.concat(pick_candidates(lambda: pieces, 520))
    assert (picked["target_low"].unique().to_list(), picked["count"].sum()) == ([1], 20)
