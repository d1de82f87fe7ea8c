"""Columns of a CIC table that follow from the others."""

from pathlib import Path

import polars as pl
import pytest

import threatsift

EXAMPLE = Path(__file__).parents[3] / "examples" / "cic-flows.csv"


@pytest.mark.parametrize("column", ["Total Backward Packets", "Total Fwd Packets"])
def test_a_packet_count_follows_from_the_rate(tmp_path, column):
    table = pl.read_csv(EXAMPLE).rename(str.strip).drop("^.*Length Mean$").filter(pl.col("Flow Duration") > 0)
    packets = pl.col("Total Fwd Packets") + pl.col("Total Backward Packets")
    table = table.with_columns((packets * 1e6 / pl.col("Flow Duration")).round(6).alias("Flow Packets/s"))
    table.write_csv(tmp_path / "full.csv")
    table.drop(column).write_csv(tmp_path / "less.csv")
    full, less = (
        [each.score for each in threatsift.scan(tmp_path / name, include_all=True)] for name in ("full.csv", "less.csv")
    )
    assert len(full) >= table.height > 0
    assert less == full
