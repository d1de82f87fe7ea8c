"""Sampled packets and flows as rows of slices, each with its `sampling` and its `exporter`."""

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift.tables.records import to_frame
from threatsift.traffic.flows.slices import slice_flows, slice_packets


def list_packet_samples(packets: Array, sampling: int) -> pl.DataFrame:
    """Make a row of each packet of a sampled capture."""
    rows = to_frame(slice_packets(packets))
    return rows.with_columns(sampling=pl.lit(sampling, pl.UInt32), exporter=pl.lit(None, pl.String))


def list_flow_samples(flows: pl.DataFrame, clock_step_us: int) -> pl.DataFrame:
    """Make a row of each side of each sampled flow."""
    # A slice carries its flow's `source` along, so the flow's position goes there until the other columns are added.
    positions = pl.Series("source", np.arange(flows.height, dtype=np.uint32))
    rows = to_frame(slice_flows(flows.with_columns(positions), clock_step_us))
    exporter = pl.col("exporter").cast(pl.String) if "exporter" in flows else pl.lit(None, pl.String)
    facts = flows.select("source", pl.col("sampling").cast(pl.UInt32), exporter=exporter)
    return rows.with_columns(facts[rows["source"]])
