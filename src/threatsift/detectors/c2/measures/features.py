"""What is measured of each channel. Training and scoring both come through here."""

from collections.abc import Callable

import polars as pl

from threatsift._util.threads import run_ahead
from threatsift.detectors.c2.evidence.connections import CLIENT, SERVER
from threatsift.detectors.c2.evidence.lookups import IS_BY_LOOKUP
from threatsift.detectors.c2.measures.channels import NAME_FACTS, Traffic, group_into_channels
from threatsift.detectors.c2.measures.crowd import LEAST_FAVOURABLE, add_crowd, take_census
from threatsift.detectors.c2.measures.events import add_events
from threatsift.detectors.c2.measures.shapes import LATEST, add_rotation, measure_shapes
from threatsift.detectors.c2.services import IS_REMOTE_CONTROL, IS_SERVICE, IS_WEB
from threatsift.tables.grouping import find_positions
from threatsift.tables.windows import Window
from threatsift.traffic import services
from threatsift.traffic.packets.schema import TCP

col = pl.col
# The /16 of an IPv4 address, or the /32 of an IPv6 one.
_PROVIDER = pl.when(col("server_high") == 0).then(col("server_low") // 2**16).otherwise(col("server_high") // 2**32)
_SAME = (*CLIENT, *SERVER, "client", "peer", "port", "protocol", "name", "site", "sees_lookups", "is_unconfirmed")
_GREATEST = ("client_is_local", "server_is_local", "by_proxy", "looked_up", "service", "last_us")
_SUMMED = ("count", "bytes_sent", "bytes_received", "unrecognised")
_FEWEST_SWEPT, _FEWEST_SPRAYED = 10, 30
_LEAST_TRADING_SHARE = 0.1
# Services that tell a host its public address, which malware asks for first.
_ADDRESS_CHECKS = (
    r"(^|\.)(ipify|ipinfo|icanhazip|ip-api|ipecho|ifconfig|checkip|whatismyip\w*|myexternalip|wtfismyip)\."
)


def measure_channels(
    window: Window, knows_inside: bool = False, find_suspects: Callable[[pl.DataFrame], pl.Series] | None = None
) -> pl.DataFrame:
    """Return a row for each channel of our hosts. A sweep becomes one row, whose `swept` counts its servers.

    `find_suspects` marks the channels that are worth keeping, so that a large window needs little memory.
    """
    censuses, suspects = [], []
    # The next part is read and named while this one is measured.
    for part, traffic in run_ahead(((part, group_into_channels(part)) for part in window.split_by_host()), depth=1):
        if traffic is None:
            continue
        channels = _add_timing(_add_host_context(_total_channels(traffic.routes)), traffic)
        channels = add_events(_add_shared_timers(_add_ftp(channels)), traffic.routes, part)
        censuses.append(take_census(channels))
        channels = _merge_sweeps(channels)
        if find_suspects:
            channels = channels.filter(find_suspects(channels.with_columns(**LEAST_FAVOURABLE)))
        if channels.height:
            suspects.append(_add_examples(channels, traffic))
    if not suspects:
        return pl.DataFrame()
    return add_crowd(pl.concat(suspects, how="diagonal_relaxed"), pl.concat(censuses), knows_inside)


def _total_channels(routes: pl.DataFrame) -> pl.DataFrame:
    """Add up the routes of each channel. Its server is the address that it used most."""
    if routes["channel"].n_unique() == routes.height:  # as without names, and then there is nothing to add up
        channels = routes["channel", *_SAME, *NAME_FACTS, *_GREATEST, *_SUMMED, "first_us", "is_contradicted"]
        return channels.with_columns(addresses=pl.lit(1, pl.UInt32))
    routes = routes.sort(
        col("count").sum().over("channel", "route"), *SERVER, -col("start_us"), ~col("client_port"), descending=True
    )
    return routes.group_by("channel").agg(
        col(*_SAME, *NAME_FACTS).first(),
        col(_GREATEST).max(),
        col(_SUMMED).sum(),
        col("first_us").min(),
        col("is_contradicted").all(),
        addresses=col("route").n_unique(),
    )


def _add_host_context(channels: pl.DataFrame) -> pl.DataFrame:
    """Add what the rest of the host's traffic says of each channel."""
    address_check_us = col("first_us").filter(col("name").str.contains(_ADDRESS_CHECKS)).min().over("client")
    return channels.with_columns(
        # Of the logs on one timeline, only some may say which hosts are ours.
        col("client_is_local").any().over("client"),
        peers=col("peer").n_unique().over("client"),
        host_first_us=col("first_us").min().over("client"),
        neighbours=pl.struct(SERVER).hash().n_unique().over("client", _PROVIDER) - 1,
        odd_peers=(~IS_SERVICE & ~IS_WEB).sum().over("client"),
        since_address_check_s=(col("first_us") - address_check_us) / 1e6,
        is_local=col("server_is_local") & ~col("by_proxy"),
        is_service=IS_SERVICE & ~IS_BY_LOOKUP,
        by_lookup=IS_BY_LOOKUP,
        is_web=IS_WEB | col("by_proxy"),
    )


def _add_timing(channels: pl.DataFrame, traffic: Traffic) -> pl.DataFrame:
    """Add each channel's rhythm and sizes."""
    shapes, starts = measure_shapes(traffic.connections, traffic.requests)
    places = find_positions(channels["channel"].to_numpy(), shapes["channel"].to_numpy())
    channels = channels.hstack(shapes.drop("channel")[places])
    # Of a busy channel only the latest records are measured, so its connections are scaled up from those.
    total = (channels["connections"] * channels["count"] / channels["records"]).round().cast(pl.Int64)
    return add_rotation(channels.hstack([total.alias("total")]), starts)


def _add_ftp(channels: pl.DataFrame) -> pl.DataFrame:
    """Mark a host's channels with an FTP server from which it fetched more than it sent."""
    is_ftp, server = col("service").eq_missing(services.FTP), ("client", *SERVER)
    if not channels.select(is_ftp.any()).item():
        return channels.with_columns(fetches_by_ftp=False)
    fetched = (col("bytes_received") - col("bytes_sent")).filter(~is_ftp).sum().over(server)
    return channels.with_columns(fetches_by_ftp=is_ftp.any().over(server) & (fetched > 0))


def _add_shared_timers(channels: pl.DataFrame) -> pl.DataFrame:
    """Count the different sites that a host polls at each channel's interval, to the second."""
    is_polled = (col("beats") >= 8) & (col("jitter_s") < 1) & (col("failed_share") < 0.5) & col("site").is_not_null()
    if channels.select(is_polled.sum()).item() < 2:
        return channels.with_columns(sites_on_timer=pl.lit(0, pl.UInt32))
    sites = col("site").filter(is_polled).n_unique().over("client", col("interval_s").round())
    return channels.with_columns(sites_on_timer=sites * is_polled)


def _merge_sweeps(channels: pl.DataFrame) -> pl.DataFrame:
    """Replace a host's many unanswered channels on one port by a single row."""
    port = ("client", "port", "protocol")
    is_silent = (col("failed_share") == 1) & (col("protocol") == TCP) & (col("connections") < 10)
    # Single datagrams to a run of neighbouring addresses are no file sharing, whose peers are scattered.
    is_silent |= (
        (col("failed_share") == 1) & ~col("is_local") & ~col("is_service") & (col("neighbours") >= _FEWEST_SPRAYED)
    )
    channels = channels.with_columns(swept=is_silent.sum().over(port), tried=pl.len().over(port))
    is_swept = is_silent & (col("swept") >= _FEWEST_SWEPT) & (col("swept") > col("tried") / 2)
    if channels.select(is_swept.any()).item():
        # A peer-to-peer node dials many in vain, but it also trades with many on that port, by TCP or UDP.
        has_traded = (col("bytes_sent") > 0) & (col("bytes_received") > 0) & (col("failed_share") < 1)
        trades = has_traded.sum().over("client", "port")
        is_odd = ~col("is_service") & ~col("is_web") & ~col("is_local") & ~IS_REMOTE_CONTROL
        is_swept &= ~(is_odd & (trades >= _FEWEST_SWEPT) & (trades >= _LEAST_TRADING_SHARE * col("tried")))
    if not channels.select(is_swept.any()).item():
        return channels.with_columns(col("swept") * 0)
    sweeps = channels.filter(is_swept).with_columns(
        col("first_us").min().over(port), col("last_us").max().over(port), col("count", "total").sum().over(port)
    )
    others = channels.filter(~is_swept).with_columns(col("swept") * 0)
    return pl.concat([others, sweeps.sort(SERVER).unique(port, keep="first")])


def _add_examples(channels: pl.DataFrame, traffic: Traffic) -> pl.DataFrame:
    """Add each channel's `first` connection, and the starts and sizes of its latest."""
    examples = (
        (traffic.routes, pl.struct(*SERVER, "client_port", "uid", "community_id", "source").first().alias("first")),
        (traffic.connections, (col("start_us").tail(LATEST) / 1e6).alias("starts_s")),
        (traffic.connections, (col("sent") + col("received")).tail(LATEST).alias("sizes_bytes")),
    )
    for rows, example in examples:
        own = rows.filter(col("channel").is_in(channels["channel"].implode())).sort("start_us", "client_port")
        channels = channels.join(own.group_by("channel").agg(example), "channel", maintain_order="left")
    return channels
