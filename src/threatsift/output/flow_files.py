"""The tables that `threatsift flows` writes, as one Parquet or CSV file."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl
from polars.io.plugins import register_io_source

from threatsift.output.safe_text import FORMULA
from threatsift.traffic.events import fit_schema
from threatsift.traffic.flows.schema import EXPORT, format_flows, format_known

# The texts that we write ourselves, and that so need no care in a spreadsheet.
_OWN_TEXTS = ("src_ip", "dst_ip")


def lay_out_flows(flows: pl.DataFrame, with_names: bool) -> pl.DataFrame:
    """Give the flows the columns of the file, which has the same whether or not they state sampling and exporters."""
    optional: dict[str, type[pl.DataType]] = {**EXPORT, "name": pl.String} if with_names else EXPORT
    stated = (pl.col(name) if name in flows else pl.lit(None, dtype).alias(name) for name, dtype in optional.items())
    return format_flows(flows.drop(*EXPORT, strict=False)).hstack(flows.with_columns(stated).select(*optional))


def lay_out_events(kind: str, events: pl.DataFrame) -> pl.DataFrame:
    """Give events readable times and addresses, and only the columns of their kind."""
    events = fit_schema(kind, events)
    columns: list[pl.Expr | pl.Series] = [pl.col("time_us").cast(pl.Datetime("us", "UTC")).alias("time")]
    for name in events.columns:
        if name in ("src_high", "dst_high"):
            columns.append(format_known(events, name.removesuffix("_high")))
        elif name not in ("time_us", "src_low", "dst_low"):
            columns.append(pl.col(name))
    return events.select(columns)


def write_table(layout: pl.DataFrame, frames: Iterator[pl.DataFrame], path: Path, as_parquet: bool) -> None:
    """Write the frames, which have the columns of `layout`, to one file as they come."""
    if as_parquet:
        table = register_io_source(lambda *_: frames, schema=layout.schema)
        try:
            table.sink_parquet(path, compression="lz4", statistics=False, row_group_size=65_536)
        except pl.exceptions.ComputeError as error:
            raise OSError(str(error).rpartition("IO error: ")[2]) from None
        return
    with path.open("wb") as file:
        _spell_for_csv(layout).write_csv(file)
        for frame in frames:
            _spell_for_csv(frame).write_csv(file, include_header=False, datetime_format="%Y-%m-%dT%H:%M:%S%.6fZ")


def _spell_for_csv(frame: pl.DataFrame) -> pl.DataFrame:
    """Join lists with commas, and keep a spreadsheet from taking a text from the wire for a formula."""
    frame = frame.with_columns(pl.col(pl.List(pl.String)).list.join(","))
    return frame.with_columns(pl.col(pl.String).exclude(_OWN_TEXTS).str.replace_all(FORMULA, "${1}'${2}"))
