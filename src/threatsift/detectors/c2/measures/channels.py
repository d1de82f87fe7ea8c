"""From connections to channels: a host and a name where one is known, else an address."""

from typing import NamedTuple

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift._util.times import MINUTE_US
from threatsift.detectors.c2.evidence.connections import AS_FLOW, AS_ROUTE, CLIENT, ENDPOINTS, SERVER
from threatsift.detectors.c2.evidence.lookups import infer_from_lookups
from threatsift.detectors.c2.measures.name_facts import NAME_FACTS, list_name_facts
from threatsift.tables.columns import Columns, hash_texts
from threatsift.tables.factorize import Combination, Numbering, hash_columns, hash_rows
from threatsift.tables.grouping import filter_rows
from threatsift.tables.matching import are_among
from threatsift.tables.records import or_zero
from threatsift.tables.windows import Window
from threatsift.traffic import services
from threatsift.traffic.name_index import name_connections
from threatsift.traffic.packets.schema import TCP

col = pl.col
_NEVER_NULL = (*ENDPOINTS, "client_port", "service")
_TOTALS: dict[str, Combination] = {
    **dict.fromkeys(("service", "last_us", "client_is_local", "server_is_local"), "max"),
    **dict.fromkeys(("unrecognised", "count", "bytes_sent", "bytes_received"), "sum"),
}
_OF_CONNECTIONS: dict[str, Combination] = {
    **dict.fromkeys(("route", *ENDPOINTS, "name", "name_key", "by_proxy", "resolved", "looked_up"), "first"),
    **dict.fromkeys(("first_us", "first_connection"), "first"),
    **_TOTALS,
}
_OF_ROUTES: dict[str, Combination] = {
    **_TOTALS,
    **dict.fromkeys(("by_proxy", "looked_up"), "max"),
    **dict.fromkeys(("first_us", "first_connection", "is_contradicted"), "min"),
}
_OF_BUSIEST_ROUTE = ("channel", *ENDPOINTS, "client", "peer", "name", "sees_lookups", "is_unconfirmed", *NAME_FACTS)


class Traffic(NamedTuple):
    """Some hosts' traffic. Each connection and each route has the `number` of its row in `channels`."""

    # In the order of time.
    connections: Columns
    # A row for each route and name, since one address may serve many names.
    routes: Columns
    channels: Columns


def group_into_channels(window: Window) -> Traffic | None:
    """Name the window's connections, and give each its channel. Return None if there are none."""
    named = _name_connections(window)
    if window["asked"].height:
        parts = [named, infer_from_lookups(window["asked"], named)]
        named = pl.concat((part for part in parts if part is not None), how="diagonal_relaxed")
        named = named.sort("start_us", "client_port", maintain_order=True)
    if named is None:
        return None
    connections = Columns.from_frame(named).add(**{name: or_zero(named[name]) for name in _NEVER_NULL})
    connections = connections.add(route=connections.hash(*ENDPOINTS), name_key=hash_texts(connections.name))
    is_named = connections.name.count()
    by_route = Numbering(
        connections.hash("route", "name_key", "by_proxy", "looked_up") if is_named else connections.route
    )
    routes = _add_channels(_total_routes(connections, by_route), window.read_hours("lookups"))
    by_channel = Numbering(routes.channel)
    return Traffic(
        connections.add(number=by_channel.numbers.take(by_route.numbers)),
        routes.add(number=by_channel.numbers),
        _total_channels(routes, by_channel),
    )


def _name_connections(window: Window) -> pl.DataFrame | None:
    """Return the connections that were logged, or that requests and hellos show, with their names."""
    parts = [window["connections"]]
    if window["client_names"].height:
        parts.append(_infer_connections(window["client_names"], window["connections"]))
    if not (parts := [part for part in parts if part.height]):
        return None
    connections = pl.concat(parts, how="diagonal_relaxed")
    end_us = connections["start_us"].to_numpy() + (or_zero(connections["seconds"]).astype(float) * 1e6).astype(np.int64)
    return name_connections(connections.hstack([pl.Series("end_us", end_us)]).rename(AS_FLOW), window).rename(AS_ROUTE)


def _infer_connections(client_names: pl.DataFrame, known: pl.DataFrame) -> pl.DataFrame:
    """Let requests and hellos stand in for their connections where no flow of the route was seen."""
    events = client_names.rename(AS_ROUTE)
    if events["protocol"].has_nulls():
        events = events.with_columns(col("protocol").fill_null(TCP))
    is_kept = or_zero(events["client_is_local"]) | ~or_zero(events["server_is_local"])
    if known.height:
        is_kept &= ~are_among(hash_columns(events, *ENDPOINTS), hash_columns(known, *ENDPOINTS))
    if not is_kept.any():
        return pl.DataFrame()
    rows = filter_rows(events, is_kept).group_by(*ENDPOINTS, "client_port", col("time_us") // MINUTE_US)
    firsts = rows.agg(
        col("client_is_local", "server_is_local").first(),
        col("uid", "source").sort_by("time_us").first(),
        start_us=col("time_us").min(),
    )
    return firsts.drop("time_us").with_columns(
        **dict.fromkeys(("failed", "midway", "closed"), False),
        **dict.fromkeys(("sent", "received", "packets"), pl.lit(None, pl.Float32)),
        seconds=pl.lit(0, pl.Float32),
        service=pl.lit(None, pl.UInt8),
        community_id=pl.lit(None, pl.String),
    )


def _total_routes(connections: Columns, by_route: Numbering) -> Columns:
    """Return a row for each route and name, in the order in which they first come."""
    counted = connections.add(
        unrecognised=connections.service == services.UNKNOWN,
        first_us=connections.start_us,
        last_us=connections.end_us,
        first_connection=np.arange(len(connections)),
        count=np.ones(len(connections), np.int64),
        **{f"bytes_{way}": np.fmax(connections[way], 0, dtype=np.float64) for way in ("sent", "received")},
    )
    return counted.combine(by_route, _OF_CONNECTIONS)


def _add_channels(routes: Columns, lookups: pl.DataFrame) -> Columns:
    """Add each route's `channel`, and what decides it."""
    routes = routes.add(client=routes.hash(*CLIENT), **vars(list_name_facts(routes.name, routes.name_key)))
    # Only where the client's DNS is in the input does a missing lookup mean something.
    answered = hash_columns(lookups, *CLIENT)[or_zero(lookups["answers"]) > 0] if lookups.height else routes.client[:0]
    sees_lookups, lacks_lookup = are_among(routes.client, answered), ~routes.looked_up & ~routes.by_proxy
    # Anyone can claim a popular name. Unless DNS bears it out, it must not hide among the real site's connections.
    is_unconfirmed = routes.is_popular & sees_lookups & lacks_lookup
    peer = np.where(routes.is_named & ~is_unconfirmed, routes.name_key, routes.hash(*SERVER))
    return routes.add(
        sees_lookups=sees_lookups,
        is_unconfirmed=is_unconfirmed,
        # An inside server may be a proxy, or have an inside address for the name.
        is_contradicted=routes.resolved & lacks_lookup & ~routes.server_is_local,
        peer=peer,
        channel=hash_rows([routes.client, peer, routes.port, routes.protocol]),
    )


def _total_channels(routes: Columns, by_channel: Numbering) -> Columns:
    """Add up the routes of each channel. Its server is the address that it used most."""
    if len(by_channel) == len(routes):  # as without names, and then there is nothing to add up
        return routes.select(*_OF_BUSIEST_ROUTE, *_OF_ROUTES).add(addresses=np.ones(len(routes), np.int64))
    by_address = Numbering(routes.hash("channel", "route"))
    counts = by_address.sum_values(routes.count).take(by_address.numbers)
    busiest = routes.select(*_OF_BUSIEST_ROUTE).take(_find_busiest(routes, by_channel, counts))
    addresses = np.bincount(by_channel.numbers.take(by_address.firsts))
    return busiest.add(**vars(routes.combine(by_channel, _OF_ROUTES)), addresses=addresses)


def _find_busiest(routes: Columns, by_channel: Numbering, counts: Array) -> Array:
    """Return the position of each channel's route with the highest count, then the highest address, then the first."""
    is_best = np.ones(len(routes), bool)
    for values in (counts, routes.server_high, routes.server_low):
        is_best &= values == by_channel.total(values * is_best, "max").take(by_channel.numbers)
    return by_channel.total(np.where(is_best, np.arange(len(routes)), len(routes)), "min")
