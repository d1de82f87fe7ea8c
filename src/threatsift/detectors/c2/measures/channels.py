"""From connections to channels: a host and a name where one is known, else an address."""

from typing import NamedTuple

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift.detectors.c2.evidence.connections import AS_FLOW, AS_ROUTE, CLIENT, ENDPOINTS, ROUTE, SERVER
from threatsift.detectors.c2.evidence.lookups import infer_from_lookups
from threatsift.detectors.c2.measures.events import list_request_times
from threatsift.names.domains import describe_hosts
from threatsift.tables.factorize import Numbering
from threatsift.tables.grouping import Combination, combine_rows
from threatsift.tables.records import or_zero
from threatsift.tables.table import MINUTE_US
from threatsift.tables.windows import Window
from threatsift.traffic import services
from threatsift.traffic.name_index import name_connections
from threatsift.traffic.packets.schema import TCP

col = pl.col
NAME_FACTS = (
    "is_popular", "is_open_service", "is_dynamic", "is_shared", "is_local_name", "has_unknown_suffix",
    "has_abused_suffix", "surprise",
)  # fmt: skip
_MEASURED = (
    "protocol", "route", "start_us", "client_port", "seconds", "sent", "received", "packets", "failed", "midway",
    "closed",
)  # fmt: skip
# One address may serve many names, so a route's connections may belong to several channels.
_NAMED_ROUTE = pl.struct("route", "name", "by_proxy", "looked_up").hash()
_OF_CONNECTIONS: dict[str, Combination] = {
    **dict.fromkeys(("route", *ENDPOINTS, "name", "by_proxy", "resolved", "looked_up"), "first"),
    **dict.fromkeys(("start_us", "client_port", "uid", "community_id", "source"), "first"),
    **dict.fromkeys(("service", "last_us", "client_is_local", "server_is_local"), "max"),
    **dict.fromkeys(("unrecognised", "count", "bytes_sent", "bytes_received"), "sum"),
}


class Traffic(NamedTuple):
    """Some hosts' traffic, in which each row has its `channel`."""

    # A row for each route and name, with its totals and the ids of its first connection.
    routes: pl.DataFrame
    connections: pl.DataFrame
    # The times of the requests that a connection which stays open carries.
    requests: pl.DataFrame


def group_into_channels(window: Window) -> Traffic | None:
    """Name the window's connections, and give each its channel. Return None if there are none."""
    connections = _name_connections(window)
    if window["asked"].height:
        parts = [connections, infer_from_lookups(window["asked"], connections)]
        connections = pl.concat((part for part in parts if part is not None), how="diagonal_relaxed").sort("start_us")
    if connections is None:
        return None
    keys = connections.select(_NAMED_ROUTE).to_series() if connections["name"].count() else connections["route"]
    routes = _add_channels(_total_routes(connections, keys.to_numpy()), window["lookups"])
    channels = routes["channel"].gather(Numbering(keys.to_numpy()).numbers)
    return Traffic(routes, connections[_MEASURED].hstack([channels]), list_request_times(routes, window))


def _name_connections(window: Window) -> pl.DataFrame | None:
    """Return the connections that were logged, or that requests and hellos show, with their names."""
    parts = [window["connections"].with_columns(route=ROUTE)] if window["connections"].height else []
    if window["client_names"].height:
        parts.append(_infer_connections(window["client_names"], parts[0]["route"] if parts else None))
    if not any(part.height for part in parts):
        return None
    connections = pl.concat(parts, how="diagonal_relaxed", rechunk=True)
    connections = connections.with_columns(end_us=col("start_us") + (col("seconds").cast(float) * 1e6).cast(int))
    return name_connections(connections.rename(AS_FLOW), window).rename(AS_ROUTE)


def _infer_connections(client_names: pl.DataFrame, known_routes: pl.Series | None) -> pl.DataFrame:
    """Let requests and hellos stand in for their connections where no flow of the route was seen."""
    events = client_names.rename(AS_ROUTE).with_columns(col("protocol").fill_null(TCP)).with_columns(route=ROUTE)
    if known_routes is not None:
        events = events.filter(~col("route").is_in(known_routes.implode()))
    rows = events.group_by("route", "client_port", col("time_us") // MINUTE_US).agg(
        col(*ENDPOINTS, "client_is_local", "server_is_local").first(),
        col("uid", "source").sort_by("time_us").first(),
        start_us=col("time_us").min(),
    )
    rows = rows.drop("time_us").with_columns(
        **dict.fromkeys(("failed", "midway", "closed"), False),
        **dict.fromkeys(("sent", "received", "packets"), pl.lit(None, pl.Float32)),
        seconds=pl.lit(0, pl.Float32),
        service=pl.lit(None, pl.UInt8),
        community_id=pl.lit(None, pl.String),
    )
    return rows.filter(col("client_is_local") | ~col("server_is_local"))


def _total_routes(connections: pl.DataFrame, keys: Array) -> pl.DataFrame:
    """Return a row for each key, in the order in which they first come. `connections` is sorted by time."""
    service = or_zero(connections["service"])
    counted = {
        "service": service,
        "unrecognised": service == services.UNKNOWN,
        "last_us": connections["end_us"],
        "count": np.ones(len(keys), np.int64),
        **{f"bytes_{way}": or_zero(connections[way]).astype(np.float64) for way in ("sent", "received")},
    }
    routes = combine_rows(pl.DataFrame(connections.to_dict() | counted), keys, _OF_CONNECTIONS)
    return routes.with_columns(col("service").replace(0, None), first_us="start_us")


def _add_channels(routes: pl.DataFrame, lookups: pl.DataFrame) -> pl.DataFrame:
    routes = _add_name_facts(routes).with_columns(sees_lookups=_sees_lookups(lookups))
    lacks_lookup = ~col("looked_up") & ~col("by_proxy")
    # Anyone can claim a popular name. Unless DNS bears it out, it must not hide among the real site's connections.
    is_unconfirmed = col("is_popular") & col("sees_lookups") & lacks_lookup
    by_name = col("name").is_not_null() & ~is_unconfirmed
    routes = routes.with_columns(
        is_unconfirmed=is_unconfirmed,
        # An inside server may be a proxy, or have an inside address for the name.
        is_contradicted=col("resolved") & lacks_lookup & ~col("server_is_local"),
        client=pl.struct(CLIENT).hash(),
        peer=pl.when(by_name).then(col("name").hash()).otherwise(pl.struct(SERVER).hash()),
    )
    return routes.with_columns(channel=pl.struct("client", "peer", "port", "protocol").hash())


def _add_name_facts(rows: pl.DataFrame) -> pl.DataFrame:
    if not rows["name"].count():
        return rows.with_columns(site="name", **dict.fromkeys(NAME_FACTS, False)).cast({"surprise": pl.Float64})
    facts = describe_hosts(rows["name"]).select("name", "site", *NAME_FACTS)
    rows = rows.join(facts, "name", "left", maintain_order="left")
    return rows.with_columns(col(NAME_FACTS).fill_null(strategy="zero"))


def _sees_lookups(lookups: pl.DataFrame) -> pl.Expr:
    """Tell whether the client's DNS is in the input, so that a missing lookup means something."""
    if lookups.is_empty():
        return pl.lit(False)
    client = pl.struct(CLIENT).hash()
    return client.is_in(lookups.filter(col("answers") > 0).select(client).to_series().implode())
