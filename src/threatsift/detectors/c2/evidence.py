"""What is measured of each channel. Training and scoring both come through here."""

from collections.abc import Iterator
from itertools import starmap

import numpy as np
import polars as pl

from threatsift.detectors.c2.channels import NAME_FACTS, ROWS_AT_ONCE, Named, named_traffic
from threatsift.detectors.c2.connections import CLIENT, SERVER
from threatsift.detectors.c2.events import with_events
from threatsift.detectors.c2.observations import Observations
from threatsift.detectors.c2.services import IS_SERVICE, IS_WEB
from threatsift.detectors.c2.shapes import shapes_of, with_rotation
from threatsift.tables.grouping import positions
from threatsift.traffic.addresses import is_private
from threatsift.traffic.name_index import NameIndex
from threatsift.traffic.packets.schema import TCP

col = pl.col
# The /16 of an IPv4 address, or the /32 of an IPv6 one.
_PROVIDER = pl.when(col("server_high") == 0).then(col("server_low") // 2**16).otherwise(col("server_high") // 2**32)
_GREATEST = ("client_is_local", "server_is_local", "by_proxy", "looked_up", "service", "last_us")
_SUMMED = ("count", "bytes_sent", "bytes_received", "unrecognised")
_FEWEST_SWEPT, _FEWEST_SPRAYED = 10, 30
# Services that tell a host its public address, which malware asks for first.
_ADDRESS_CHECKS = (
    r"(^|\.)(ipify|ipinfo|icanhazip|ip-api|ipecho|ifconfig|checkip|whatismyip\w*|myexternalip|wtfismyip)\."
)


def measured_channels(seen: Observations, names: NameIndex, is_last: bool = False) -> tuple[pl.DataFrame, Named] | None:
    """A row for each channel, and what they are made of. A sweep becomes one row, whose `swept` counts its servers."""
    if (named := named_traffic(seen, names, is_last)) is None:
        return None
    channels = _timed(_watched(_totals(named.routes), bool(seen.inside)), named)
    # Findings need only the times, so the rest is freed.
    named = named._replace(connections=named.connections.select("channel", "start_us", "client_port"))
    return _with_sweeps(_with_host_context(with_events(channels, named.routes, seen))), named


def _totals(routes: pl.DataFrame) -> pl.DataFrame:
    """A channel's server is the address that it used most."""
    same = (*CLIENT, *SERVER, "client", "peer", "port", "protocol", "site", "sees_lookups", "is_doubted", *NAME_FACTS)
    if routes["channel"].n_unique() == routes.height:  # as without names, and then there is nothing to add up
        channels = routes["channel", *same, "name", *_GREATEST, *_SUMMED, "first_us", "is_contradicted"]
        return channels.with_columns(col("count").round().cast(pl.Int64), addresses=pl.lit(1, pl.UInt32))
    routes = routes.sort(
        col("count").sum().over("channel", "route"), *SERVER, -col("start_us"), ~col("client_port"), descending=True
    )
    channels = routes.group_by("channel").agg(
        col(*same, "name").first(),
        col(_GREATEST).max(),
        col(_SUMMED).sum(),
        col("first_us").min(),
        col("is_contradicted").all(),
        addresses=col("route").n_unique(),
    )
    return channels.with_columns(col("count").round().cast(pl.Int64))


def _timed(channels: pl.DataFrame, named: Named) -> pl.DataFrame:
    shapes, starts = map(pl.concat, zip(*starmap(shapes_of, _by_channel(named)), strict=True))
    channels = channels.hstack(
        shapes.drop("channel")[positions(channels["channel"].to_numpy(), shapes["channel"].to_numpy())]
    )
    # Of a busy channel only the latest records are measured, so its connections are scaled up from those.
    total = (channels["connections"] * channels["count"] / channels["records"]).round().cast(pl.Int64)
    return with_rotation(channels.hstack([total.alias("total")]), starts)


def _by_channel(named: Named) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """The connections and the requests of some channels at a time, since measuring copies them twice."""
    count = named.connections.height // ROWS_AT_ONCE + 1
    if count == 1:
        yield named.connections, named.requests
        return
    of_connections, of_requests = (
        (rows["channel"] % count).cast(pl.UInt16).to_numpy() for rows in (named.connections, named.requests)
    )
    for part in np.flatnonzero(np.bincount(of_connections)):
        yield named.connections.filter(of_connections == part), named.requests.filter(of_requests == part)


def _watched(channels: pl.DataFrame, knows_inside: bool) -> pl.DataFrame:
    """The channels whose client is one of ours, with what the rest of the traffic says of them."""
    party = pl.when(col("site").is_not_null() & ~col("is_doubted")).then(col("site").hash()).otherwise("peer")
    channels = channels.with_columns(
        # Of the logs on one timeline, only some may say which hosts are ours.
        col("client_is_local").any().over("client"),
        users=col("client").n_unique().over(party),
        peers=col("peer").n_unique().over("client"),
        neighbours=pl.struct(SERVER).hash().n_unique().over("client", _PROVIDER) - 1,
        odd_peers=(~IS_SERVICE & ~IS_WEB).sum().over("client"),
        is_local=col("server_is_local") & ~col("by_proxy"),
        is_service=IS_SERVICE,
        is_web=IS_WEB | col("by_proxy"),
        party=party,
    )
    knows_inside |= channels.select((col("client_is_local") & ~is_private("client")).any()).item()
    # Between two public addresses, the one that everybody talks to is the one being monitored.
    if not channels["client_is_local"].all():
        channels = channels.filter(col("client_is_local") | ((col("users") <= col("peers")) & (not knows_inside)))
    return channels.with_columns(hosts=col("client").n_unique())


def _with_host_context(channels: pl.DataFrame) -> pl.DataFrame:
    """What else the host did, and whether other hosts do the same with this peer."""
    asks_own_address = col("name").str.contains(_ADDRESS_CHECKS)
    checks_in = (col("beats") >= 8) & (col("regularity") >= 0.7)
    fingerprint = pl.coalesce("ja4", "ja3")
    return channels.with_columns(
        since_address_check_s=(col("first_us") - col("first_us").filter(asks_own_address).min().over("client")) / 1e6,
        users_checking_in=checks_in.sum().over("peer", "port"),
        fingerprint_users=pl.when(fingerprint.is_not_null()).then(col("client").n_unique().over(fingerprint)),
        fingerprinted_hosts=col("client").filter(fingerprint.is_not_null()).n_unique(),
    )


def _with_sweeps(channels: pl.DataFrame) -> pl.DataFrame:
    port = ("client", "port", "protocol")
    is_silent = (col("failed_share") == 1) & (col("protocol") == TCP) & (col("connections") < 10)
    # Single datagrams to a run of neighbouring addresses are no file sharing, whose peers are scattered.
    is_silent |= (
        (col("failed_share") == 1) & ~col("is_local") & ~col("is_service") & (col("neighbours") >= _FEWEST_SPRAYED)
    )
    channels = channels.with_columns(swept=is_silent.sum().over(port), tried=pl.len().over(port))
    is_swept = is_silent & (col("swept") >= _FEWEST_SWEPT) & (col("swept") > col("tried") / 2)
    if not channels.select(is_swept.any()).item():
        return channels.with_columns(col("swept") * 0)
    sweeps = channels.filter(is_swept).with_columns(
        col("first_us").min().over(port), col("last_us").max().over(port), col("count", "total").sum().over(port)
    )
    others = channels.filter(~is_swept).with_columns(col("swept") * 0)
    return pl.concat([others, sweeps.sort(SERVER).unique(port, keep="first")])
