"""Writing a stream of flows to one Parquet or CSV file."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl
from polars.io.plugins import register_io_source

from threatsift.traffic.flows import SCHEMA, exported


def write_flows(frames: Iterator[pl.DataFrame], path: Path, as_parquet: bool) -> None:
    layout = exported(pl.DataFrame(schema=SCHEMA))
    if as_parquet:
        flows = register_io_source(lambda *_: map(exported, frames), schema=layout.schema)
        try:
            flows.sink_parquet(path, compression="lz4", statistics=False, row_group_size=65_536)
        except pl.exceptions.ComputeError as error:
            raise OSError(str(error).rpartition("IO error: ")[2]) from None
        return
    with path.open("wb") as file:
        layout.write_csv(file)
        for frame in frames:
            exported(frame).write_csv(file, include_header=False, datetime_format="%Y-%m-%dT%H:%M:%S%.6fZ")
