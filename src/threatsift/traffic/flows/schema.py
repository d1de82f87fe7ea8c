"""The one flow schema that the meter and every log dialect produce. Null means "not recorded"."""

import polars as pl

from threatsift.traffic.addresses import format_addresses
from threatsift.traffic.flows.flow_table import ENDINGS, IDLE_GAP_US
from threatsift.traffic.packets.schema import SYN, TCP
from threatsift.traffic.stand_ins import HOST_HIGH, SERVER_HIGH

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
# What a monitor knows of a flow besides its counts.
ANNOTATIONS: dict[str, type[pl.DataType]] = {
    # A code of `traffic.services`.
    "service": pl.UInt8,
    # Zeek's `local_orig` and `local_resp`.
    "src_is_local": pl.Boolean,
    "dst_is_local": pl.Boolean,
    # Zeek's `uid` or Suricata's `flow_id`.
    "uid": pl.String,
    "community_id": pl.String,
}
SCHEMA |= ANNOTATIONS
# What flow export adds. A frame has these columns only where its source does, so other flows pay nothing for them.
EXPORT: dict[str, type[pl.DataType]] = {
    # One packet in this many was counted. Null, 0 and 1 state no sampling. The counts are never scaled.
    "sampling": pl.UInt32,
    # The device that sent the record, by its address or another name.
    "exporter": pl.String,
}
# What the log of a proxy, a firewall or an endpoint adds. These too are there only where the source has them.
NAMES: dict[str, type[pl.DataType]] = {
    # The server's name, in lower case.
    "name": pl.String,
    # The file name of the program on our host that made or accepted the connection.
    "program": pl.String,
}
_ENDPOINTS = ("src_high", "src_low", "src_port", "dst_high", "dst_low", "dst_port")


def format_flows(flows: pl.DataFrame) -> pl.DataFrame:
    """Return flows as `threatsift flows` writes them, with readable times and addresses, and derived rates."""
    packets = pl.col("fwd_packets") + pl.col("bwd_packets").fill_null(0)
    payload = pl.col("fwd_payload_bytes") + pl.col("bwd_payload_bytes").fill_null(0)
    return flows.select(
        pl.col("start_us").cast(pl.Datetime("us", "UTC")).alias("start"),
        "duration_us",
        format_known(flows, "src"),
        "src_port",
        format_known(flows, "dst"),
        "dst_port",
        pl.exclude("start_us", "duration_us", "ending", "source", *_ENDPOINTS, *ANNOTATIONS, *NAMES),
        payload_mean_bytes=payload / packets.clip(1),
        packets_per_s=pl.when(pl.col("duration_us") > 0).then(packets * 1e6 / pl.col("duration_us")).otherwise(0),
        ending=pl.lit(pl.Series(ENDINGS, dtype=pl.Enum(ENDINGS))).gather(pl.col("ending")),
    )


def format_known(flows: pl.DataFrame, side: str) -> pl.Series:
    """Write one side's addresses, with null for those that only stand in for a name."""
    high = flows[f"{side}_high"]
    text = format_addresses(high, flows[f"{side}_low"]).alias(f"{side}_ip")
    return text.set(high.is_in(pl.Series([SERVER_HIGH, HOST_HIGH], dtype=pl.UInt64).implode()), None)


def add_estimates(flows: pl.DataFrame) -> pl.DataFrame:
    """Fill in what logs do not record, from their totals: as if a flow's data and pauses were spread evenly."""
    col, is_tcp = pl.col, pl.col("protocol") == TCP
    for side in ("fwd", "bwd"):
        packets, total = col(f"{side}_packets"), col(f"{side}_payload_bytes")
        flows = flows.with_columns(estimate_payload(side))
        mean = total / packets.clip(1)
        flows = flows.with_columns(
            # About half of a connection's segments are empty.
            col(f"{side}_payload_min_bytes").fill_null(mean * ~is_tcp),
            col(f"{side}_payload_max_bytes").fill_null(pl.when(is_tcp).then((2 * mean).clip(0, 1460)).otherwise(mean)),
        )
    gap = col("duration_us") / (col("fwd_packets") + col("bwd_packets") - 1).clip(1)
    return flows.with_columns(
        col("gap_max_us").fill_null(gap),
        col("idle_mean_us").fill_null(gap * (gap > IDLE_GAP_US)),
        col("fwd_tcp_flags").fill_null(is_tcp.cast(pl.UInt8) * SYN),
    )


def estimate_payload(side: str) -> pl.Expr:
    """Give one side's payload as recorded, or else its IP bytes less headers of a usual size."""
    headers = pl.when(pl.col("protocol") == TCP).then(46).otherwise(28) * pl.col(f"{side}_packets").fill_null(0)
    return pl.col(f"{side}_payload_bytes").fill_null((pl.col(f"{side}_ip_bytes") - headers).clip(0))
