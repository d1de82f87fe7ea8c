"""Writing a stream of flows to one Parquet or CSV file."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl
from polars.io.plugins import register_io_source

from threatsift.traffic.flows.schema import EXPORT, SCHEMA, format_flows


def _fit_layout(flows: pl.DataFrame) -> pl.DataFrame:
    """Give the flows the columns of the file, which has the same whether or not they state sampling and exporters."""
    stated = (pl.col(name) if name in flows else pl.lit(None, dtype).alias(name) for name, dtype in EXPORT.items())
    return format_flows(flows.drop(*EXPORT, strict=False)).hstack(flows.with_columns(stated).select(*EXPORT))


def write_flows(frames: Iterator[pl.DataFrame], path: Path, as_parquet: bool) -> None:
    """Write the frames to one file as they come."""
    layout = _fit_layout(pl.DataFrame(schema=SCHEMA))
    if as_parquet:
        flows = register_io_source(lambda *_: map(_fit_layout, frames), schema=layout.schema)
        try:
            flows.sink_parquet(path, compression="lz4", statistics=False, row_group_size=65_536)
        except pl.exceptions.ComputeError as error:
            raise OSError(str(error).rpartition("IO error: ")[2]) from None
        return
    with path.open("wb") as file:
        layout.write_csv(file)
        for frame in frames:
            _fit_layout(frame).write_csv(file, include_header=False, datetime_format="%Y-%m-%dT%H:%M:%S%.6fZ")
