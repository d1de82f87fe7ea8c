"""What is measured of each channel. Training and scoring both come through here."""

import polars as pl

from threatsift.detectors.c2.channel_table import ChannelTable
from threatsift.detectors.c2.connections import CLIENT, SERVER
from threatsift.detectors.c2.rhythm import RHYTHM, rhythms
from threatsift.detectors.c2.services import IS_SERVICE, IS_WEB
from threatsift.traffic.addresses import is_private
from threatsift.traffic.packets import TCP

col = pl.col
# The /16 of an IPv4 address, or the /32 of an IPv6 one.
_PROVIDER = pl.when(col("server_high") == 0).then(col("server_low") // 2**16).otherwise(col("server_high") // 2**32)
_FEWEST_SWEPT, _MOST_CONTROLLERS = 10, 8
_SIZE = col("sent").fill_null(0) + col("received").fill_null(0)


def measured_channels(table: ChannelTable) -> pl.DataFrame:
    """A row per channel. Those of a sweep become one row, whose `swept` counts the silent servers."""
    totals, latest = table.settled()
    channels = _watched(totals)
    connections = _whole_connections(
        latest.join(channels.select("channel", "protocol"), "channel", maintain_order="left")
    )
    channels = channels.join(_shapes(connections), "channel")
    # Of a busy channel only the latest records are at hand, so its connections are scaled up from those.
    channels = channels.with_columns(total=(col("connections") * col("count") / col("records")).round().cast(pl.Int64))
    starts = connections.filter(~col("midway"))
    channels = channels.join(rhythms(starts, "channel"), "channel", "left").with_columns(col(RHYTHM).fill_null(0))
    return _with_sweeps(_with_rotation(channels, starts))


def _watched(totals: pl.DataFrame) -> pl.DataFrame:
    """The channels whose client is the monitored side, with what the rest of the traffic says of them."""
    totals = totals.with_columns(client=pl.struct(CLIENT).hash(), server=pl.struct(SERVER).hash())
    totals = totals.with_columns(
        users=col("client").n_unique().over("server"),
        peers=col("server").n_unique().over("client"),
        neighbours=col("server").n_unique().over("client", _PROVIDER) - 1,
        odd_peers=(~IS_SERVICE & ~IS_WEB).sum().over("client"),
        is_local=is_private("server"),
        is_service=IS_SERVICE,
        is_web=IS_WEB,
    )
    # Between two public addresses, the one that everybody talks to is the one being monitored.
    return totals.filter(is_private("client") | (col("users") <= col("peers")))


def _whole_connections(records: pl.DataFrame) -> pl.DataFrame:
    """Join the records into which meters cut a long connection, and its repeated SYNs."""
    records = records.sort("channel", "client_port", "start_us")
    silence_s = col("start_us").diff() / 1e6 - col("seconds").shift()
    patience_s = pl.when(col("protocol") != TCP).then(2).when("midway").then(86_400).otherwise(10)
    same_ports = (col("channel") == col("channel").shift()) & (col("client_port") == col("client_port").shift())
    continues = (same_ports & (col("client_port") > 0) & (silence_s < patience_s)).fill_null(False)
    records = records.with_columns(
        number=(~continues).cum_sum(), end_us=col("start_us") + col("seconds").cast(pl.Float64) * 1e6
    )
    return (
        records.group_by("number")
        .agg(
            col("channel", "start_us", "midway").first(),
            col("sent", "received", "packets").sum(),
            col("failed").all(),
            records=pl.len(),
            seconds=(col("end_us").max() - col("start_us").first()) / 1e6,
        )
        .sort("channel", "start_us")
    )


def _shapes(connections: pl.DataFrame) -> pl.DataFrame:
    answered = ~col("failed")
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
    alike = channels.filter(col("same_size") >= 0.8, col("connections") > 1, ~col("is_service")).select(
        "channel", rotation=pl.struct("client", "port", "protocol", size_class).hash()
    )
    alike = alike.with_columns(controllers=pl.len().over("rotation"))
    alike = alike.filter(col("controllers").is_between(2, _MOST_CONTROLLERS))
    together = rhythms(starts.join(alike, "channel").sort("rotation", "start_us"), "rotation")
    channels = channels.join(alike.join(together, "rotation").drop("rotation"), "channel", "left", suffix="_together")
    is_better = (col("regularity_together") >= 0.75) & (col("beats_together") > 1.5 * col("beats").clip(5))
    return channels.with_columns(
        *(pl.when(is_better).then(f"{name}_together").otherwise(name).alias(name) for name in RHYTHM),
        controllers=pl.when(is_better).then("controllers").otherwise(1),
    ).drop(f"{name}_together" for name in RHYTHM)


def _with_sweeps(channels: pl.DataFrame) -> pl.DataFrame:
    port = ("client", "port", "protocol")
    is_silent = (col("failed_share") == 1) & (col("protocol") == TCP) & (col("connections") < 10)
    channels = channels.with_columns(swept=is_silent.sum().over(port), tried=pl.len().over(port))
    is_swept = is_silent & (col("swept") >= _FEWEST_SWEPT) & (col("swept") > col("tried") / 2)
    sweeps = channels.filter(is_swept).with_columns(
        col("first_us").min().over(port), col("last_us").max().over(port), col("count", "total").sum().over(port)
    )
    others = channels.filter(~is_swept).with_columns(col("swept") * 0)
    return pl.concat([others, sweeps.sort("channel").unique(port, keep="first")])
