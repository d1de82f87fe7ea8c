"""The one flow schema that the meter and every log dialect produce. Null means "not recorded"."""

import polars as pl

from threatsift.traffic.addresses import format_addresses
from threatsift.traffic.flow_table import ENDINGS

SCHEMA: dict[str, type[pl.DataType]] = {
    "start_us": pl.Int64,
    "duration_us": pl.Int64,
    "src_high": pl.UInt64,
    "src_low": pl.UInt64,
    "src_port": pl.UInt16,
    "dst_high": pl.UInt64,
    "dst_low": pl.UInt64,
    "dst_port": pl.UInt16,
    "protocol": pl.UInt8,
    "fwd_packets": pl.Int64,
    "bwd_packets": pl.Int64,
    "fwd_ip_bytes": pl.Int64,
    "bwd_ip_bytes": pl.Int64,
    "fwd_payload_bytes": pl.Int64,
    "bwd_payload_bytes": pl.Int64,
    "fwd_tcp_flags": pl.UInt8,
    "bwd_tcp_flags": pl.UInt8,
    "fwd_payload_min_bytes": pl.UInt32,
    "fwd_payload_max_bytes": pl.UInt32,
    "bwd_payload_min_bytes": pl.UInt32,
    "bwd_payload_max_bytes": pl.UInt32,
    "ack_packets": pl.UInt32,
    "idle_mean_us": pl.Float64,
    "gap_max_us": pl.Int64,
    "ending": pl.UInt8,
}
_ENDPOINTS = ("src_high", "src_low", "src_port", "dst_high", "dst_low", "dst_port")


def exported(flows: pl.DataFrame) -> pl.DataFrame:
    """Flows as `threatsift flows` writes them: readable times and addresses, and derived rates."""
    packets = pl.col("fwd_packets") + pl.col("bwd_packets").fill_null(0)
    payload = pl.col("fwd_payload_bytes") + pl.col("bwd_payload_bytes").fill_null(0)
    return flows.select(
        pl.col("start_us").cast(pl.Datetime("us", "UTC")).alias("start"),
        "duration_us",
        format_addresses(flows["src_high"], flows["src_low"]).alias("src_ip"),
        "src_port",
        format_addresses(flows["dst_high"], flows["dst_low"]).alias("dst_ip"),
        "dst_port",
        pl.exclude("start_us", "duration_us", "ending", *_ENDPOINTS),
        payload_mean_bytes=payload / packets.clip(1),
        packets_per_s=pl.when(pl.col("duration_us") > 0).then(packets * 1e6 / pl.col("duration_us")).otherwise(0),
        ending=pl.lit(pl.Series(ENDINGS, dtype=pl.Enum(ENDINGS))).gather(pl.col("ending")),
    )
