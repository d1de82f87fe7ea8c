"""The timing and the sizes of each channel's connections."""

import polars as pl

from threatsift.detectors.c2.rhythm import RHYTHM, rhythms
from threatsift.traffic.packets import TCP

col = pl.col
LATEST = 256
_MOST_CONTROLLERS = 8
_SIZE = col("sent") + col("received")
_RECORD = (
    "channel", "protocol", "route", "client_port", "start_us", "seconds", "sent", "received", "packets", "failed",
    "midway", "closed",
)  # fmt: skip


def timing_and_sizes(channels: pl.DataFrame, records: pl.DataFrame, requests: pl.DataFrame) -> pl.DataFrame:
    """`records` is sorted by time. `requests` has the times of those that a connection which stays open carries."""
    connections = _whole_connections(
        latest(records.select(_RECORD).join(channels, "channel", "semi", maintain_order="left"))
    )
    channels = channels.join(_shapes(connections), "channel")
    # Of a busy channel only the latest records are measured, so its connections are scaled up from those.
    channels = channels.with_columns(total=(col("connections") * col("count") / col("records")).round().cast(pl.Int64))
    starts = connections.filter(~col("midway")).select("channel", "start_us")
    if requests.height:
        starts = pl.concat([starts, latest(requests)]).sort("channel", "start_us")
    channels = channels.join(rhythms(starts, "channel"), "channel", "left").with_columns(col(RHYTHM).fill_null(0))
    return _with_rotation(channels, starts)


def latest(records: pl.DataFrame) -> pl.DataFrame:
    """Of records that are sorted by time, the last of each channel."""
    return records.filter(pl.len().over("channel") - pl.int_range(pl.len()).over("channel") <= LATEST)


def _whole_connections(records: pl.DataFrame) -> pl.DataFrame:
    """Join the records into which meters cut a long connection, and its repeated SYNs."""
    records = records.sort("channel", "route", "client_port", "start_us")
    silence_s = col("start_us").diff() / 1e6 - col("seconds").shift()
    patience_s = pl.when(col("protocol") != TCP).then(2).when("midway").then(86_400).otherwise(10)
    same_ports = pl.all_horizontal(col(name) == col(name).shift() for name in ("channel", "route", "client_port"))
    reopens = col("closed").shift() & ~col("midway")
    continues = (same_ports & ~reopens & (col("client_port") > 0) & (silence_s < patience_s)).fill_null(False)
    records = records.with_columns(
        number=(~continues).cum_sum(), end_us=col("start_us") + col("seconds").cast(pl.Float64) * 1e6
    )
    return (
        records.group_by("number")
        .agg(
            col("channel", "start_us", "midway").first(),
            col("sent", "received", "packets").sum(),
            col("failed").all(),
            has_size=col("sent").count() + col("received").count() > 0,
            records=pl.len(),
            seconds=(col("end_us").max() - col("start_us").first()) / 1e6,
        )
        .sort("channel", "start_us")
    )


def _shapes(connections: pl.DataFrame) -> pl.DataFrame:
    answered = ~col("failed") & col("has_size")
    connections = connections.with_columns(size=pl.when(answered).then(_SIZE)).with_columns(
        usual_size=col("size").median().over("channel")
    )
    connections = connections.with_columns(same=(col("size") - col("usual_size")).abs() <= 0.1 * col("usual_size") + 16)
    longest = col("seconds").arg_max()
    return connections.group_by("channel").agg(
        connections=pl.len(),
        records=col("records").sum(),
        failed_share=col("failed").mean(),
        size=col("usual_size").first(),
        request_size=col("sent").median(),
        same_size=col("same").mean(),
        longest_s=col("seconds").max(),
        long_packets=col("packets").get(longest),
        long_sent=col("sent").get(longest),
        long_received=col("received").get(longest),
        long_midway=col("midway").get(longest),
        recent_s=(col("start_us").max() - col("start_us").min()) / 1e6,
    )


def _with_rotation(channels: pl.DataFrame, starts: pl.DataFrame) -> pl.DataFrame:
    """A host that takes turns among controllers keeps its rhythm only across all of them."""
    size_class = (col("size") + 200).log(1.3).round()
    alike = channels.filter(
        col("same_size") >= 0.8, col("connections") > 1, ~col("is_service"), ~col("is_popular")
    ).select("channel", "connections", rotation=pl.struct("client", "port", "protocol", size_class).hash())
    # A server that was visited now and then takes no turn beside one that keeps the rhythm by itself.
    alike = alike.filter(5 * col("connections") >= col("connections").max().over("rotation")).drop("connections")
    alike = alike.with_columns(controllers=pl.len().over("rotation"))
    alike = alike.filter(col("controllers").is_between(2, _MOST_CONTROLLERS))
    if alike.is_empty():
        return channels.with_columns(controllers=pl.lit(1, pl.UInt32))
    together = rhythms(starts.join(alike, "channel").sort("rotation", "start_us"), "rotation")
    channels = channels.join(alike.join(together, "rotation").drop("rotation"), "channel", "left", suffix="_together")
    is_better = (col("regularity_together") >= 0.75) & (col("beats_together") > 1.5 * col("beats").clip(5))
    return channels.with_columns(
        *(pl.when(is_better).then(f"{name}_together").otherwise(name).alias(name) for name in RHYTHM),
        controllers=pl.when(is_better).then("controllers").otherwise(1),
    ).drop(f"{name}_together" for name in RHYTHM)
