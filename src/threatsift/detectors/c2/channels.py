"""From routes to channels: a host and a name where one is known, else an address."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift.detectors.c2.channel_table import FLAGS, MEASURED, SUMMED, ends_us
from threatsift.detectors.c2.connections import AS_FLOW, AS_ROUTE, CLIENT, ENDPOINTS, ROUTE, SERVER
from threatsift.detectors.c2.events import request_times
from threatsift.detectors.c2.observations import Observations
from threatsift.names.domains import describe_hosts
from threatsift.tables.factorize import Numbering
from threatsift.tables.grouping import Combination, combined, positions
from threatsift.traffic import services
from threatsift.traffic.addresses import is_inside
from threatsift.traffic.name_index import NameIndex
from threatsift.traffic.packets.schema import TCP

col = pl.col
NAME_FACTS = (
    "is_popular",
    "is_open_service",
    "is_dynamic",
    "is_shared",
    "is_local_name",
    "has_unknown_suffix",
    "surprise",
)
# Naming copies its rows several times over, so it takes about this many at a time.
ROWS_AT_ONCE = 200_000
# One address may serve many names, so a route's connections may belong to several channels.
_NAMED_ROUTE = pl.struct("route", "name", "by_proxy", "looked_up").hash()
_OF_CONNECTIONS: dict[str, Combination] = {
    **dict.fromkeys(("route", *ENDPOINTS, "name", "by_proxy", "looked_up"), "first"),
    **dict.fromkeys(("start_us", "client_port", "uid", "community_id"), "first"),
    **dict.fromkeys(("service", "last_us"), "max"),
    **dict.fromkeys(("unrecognised", "kept"), "sum"),
}


class Named(NamedTuple):
    """Each row has its `channel`."""

    # A row for each route and name, with its share of the route's totals, and the ids of its first connection.
    routes: pl.DataFrame
    connections: pl.DataFrame
    # The times of the requests that a connection which stays open carries.
    requests: pl.DataFrame


def named_traffic(seen: Observations, names: NameIndex, is_last: bool = False) -> Named | None:
    """The last call empties the table of routes as it goes, so that they are never held twice."""
    parts = [named for part in _parts(seen, names, is_last) if (named := _named_part(seen, *part))]
    if not parts:
        return None
    routes, connections, requests = map(pl.concat, zip(*parts, strict=True))
    # Only this depends on the other servers. An inside server may be a proxy, or have an inside address for the name.
    resolved = col("name").is_in(names.answers.settled()["name"].implode()) if names.answers else pl.lit(False)
    is_contradicted = resolved.fill_null(False) & ~col("looked_up") & ~col("by_proxy") & ~col("server_is_local")
    return Named(routes.with_columns(is_contradicted=is_contradicted), connections, requests)


def _parts(
    seen: Observations, names: NameIndex, is_last: bool
) -> Iterator[tuple[pl.DataFrame, pl.DataFrame, NameIndex]]:
    """The routes' totals, their connections and the names, in parts that can be named apart.

    Only a DNS answer names a server for other clients too. Servers without one, as proxies and resolvers, are split.
    """
    totals, latest = seen.routes.settled() if seen.routes else (pl.DataFrame(), pl.DataFrame())
    if is_last:
        seen.routes.clear()
    count = (latest.height + names.claims.settled().height) // ROWS_AT_ONCE + 1
    if count == 1:
        yield totals, latest, names
        return
    answered = names.answers.settled()["dst_low"].unique() if names.answers else pl.Series(dtype=pl.UInt64)
    client = pl.when(col("dst_low").is_in(answered.implode())).then(0).otherwise("src_low")
    part = (pl.struct("dst_low", client=client).hash() % count).cast(pl.UInt16)
    tables = {kind: table.settled().with_columns(part=part) for kind, table in names.tables.items() if table}
    of_totals = of_latest = np.empty(0, np.uint16)
    if totals.height:
        of_totals = totals.rename(AS_FLOW, strict=False).select(part).to_series().to_numpy()
        of_latest = of_totals.take(positions(latest["route"].to_numpy(), totals["route"].to_numpy()))
    columns = latest.get_columns()
    del latest
    pieces = _dealt(columns, of_latest, count)
    for number in range(count):
        own = NameIndex()
        for kind, rows in tables.items():
            own.tables[kind].add(rows.filter(part=number).drop("part"))
        yield totals.filter(of_totals == number), pl.DataFrame(pieces.pop(number)), own


def _dealt(columns: list[pl.Series], parts: Array, count: int) -> dict[int, list[pl.Series]]:
    """Each part's piece of the columns, which are taken out of their list one by one."""
    order = np.argsort(parts, kind="stable").astype(np.uint32)
    places = list(map(pl.Series, np.split(order, np.bincount(parts, minlength=count).cumsum()[:-1])))
    pieces: dict[int, list[pl.Series]] = {number: [] for number in range(count)}
    while columns:
        column = columns.pop()
        is_empty = column.null_count() == len(column)
        for number, own in enumerate(places):
            pieces[number].append(column.clear(len(own)) if is_empty else column[own])
    return pieces


def _named_part(seen: Observations, of_flows: pl.DataFrame, latest: pl.DataFrame, names: NameIndex) -> Named | None:
    totals, rows = [], []
    if of_flows.height:
        totals.append(of_flows)
        rows.append(
            latest.hstack(of_flows[ENDPOINTS][positions(latest["route"].to_numpy(), of_flows["route"].to_numpy())])
        )
    if names.claims:
        rows.append(_from_claims(names, seen, totals[0]["route"] if totals else pl.Series(dtype=pl.UInt64)))
        totals.append(_claimed_totals(rows[-1]))
    if not any(part.height for part in rows):
        return None
    connections = pl.concat(rows, how="diagonal_relaxed", rechunk=True)
    rows.clear()
    connections = connections.hstack([pl.Series("end_us", ends_us(connections))]).rename(AS_FLOW)
    connections = names.named(connections).rename(AS_ROUTE)
    keys = (
        connections.select(_NAMED_ROUTE).to_series() if names.claims or names.answers else connections["route"]
    ).to_numpy()
    routes = _with_channels(_named_routes(connections, keys, pl.concat(totals, how="diagonal_relaxed")), seen)
    channels = routes["channel"].gather(Numbering(keys).numbers)
    return Named(routes, connections["protocol", *MEASURED].hstack([channels]), request_times(routes, names))


def _from_claims(names: NameIndex, seen: Observations, known_routes: pl.Series) -> pl.DataFrame:
    """Requests and hellos stand in for their connections where no flow of the route was seen."""
    claims = names.claims.settled().rename(AS_ROUTE).with_columns(col("protocol").fill_null(TCP))
    claims = claims.with_columns(route=ROUTE).filter(~col("route").is_in(known_routes.implode()))
    rows = claims.group_by("route", "client_port", col("time_us") // 60_000_000).agg(
        col(ENDPOINTS).first(), start_us=col("time_us").min(), uid=col("uid").first()
    )
    rows = rows.drop("time_us").with_columns(client_is_local=False, server_is_local=False)
    rows = rows.with_columns(
        **{f"{side}_is_local": is_inside(side, seen.inside) for side in ("client", "server")},
        **dict.fromkeys(("failed", "midway", "closed"), False),
        **dict.fromkeys(("sent", "received", "packets"), pl.lit(None, pl.Float32)),
        seconds=pl.lit(0, pl.Float32),
        service=pl.lit(None, pl.UInt8),
        community_id=pl.lit(None, pl.String),
    )
    return rows.filter(col("client_is_local") | ~col("server_is_local"))


def _claimed_totals(rows: pl.DataFrame) -> pl.DataFrame:
    totals = rows.group_by("route").agg(col(FLAGS).first(), count=pl.len(), first_us=col("start_us").min())
    return totals.with_columns(bytes_sent=0.0, bytes_received=0.0)


def _named_routes(connections: pl.DataFrame, keys: Array, totals: pl.DataFrame) -> pl.DataFrame:
    """A row for each key, in the order in which they first come. `connections` is sorted by time."""
    service = connections["service"].fill_null(0)
    counted = {"service": service, "unrecognised": service == services.UNKNOWN, "last_us": connections["end_us"]}
    rows = pl.DataFrame(connections.to_dict() | counted | {"kept": np.ones(len(keys), np.uint32)})
    routes = combined(rows, keys, _OF_CONNECTIONS)
    numbers = positions(routes["route"].to_numpy(), totals["route"].to_numpy())
    routes = routes.hstack(totals["first_us", *SUMMED, *FLAGS][numbers])
    if routes.height == totals.height:  # one name to each route
        return routes.with_columns(col("service").replace(0, None), col(SUMMED).cast(pl.Float64))
    # Where older connections were let go, the earliest at hand stands for them.
    is_earliest = col("start_us") == col("start_us").min().over("route")
    return routes.with_columns(
        col("service").replace(0, None),
        col(SUMMED) * col("kept").cast(pl.Float64) / col("kept").sum().over("route"),
        first_us=pl.when(is_earliest).then("first_us").otherwise("start_us"),
    )


def _with_channels(routes: pl.DataFrame, seen: Observations) -> pl.DataFrame:
    routes = _with_name_facts(routes).with_columns(sees_lookups=_sees_lookups(seen))
    # Anyone can claim a popular name. Unless DNS bears it out, it must not hide among the real site's connections.
    is_doubted = col("is_popular") & col("sees_lookups") & ~col("looked_up") & ~col("by_proxy")
    by_name = col("name").is_not_null() & ~is_doubted
    routes = routes.with_columns(
        is_doubted=is_doubted,
        client=pl.struct(CLIENT).hash(),
        peer=pl.when(by_name).then(col("name").hash()).otherwise(pl.struct(SERVER).hash()),
    )
    return routes.with_columns(channel=pl.struct("client", "peer", "port", "protocol").hash())


def _with_name_facts(rows: pl.DataFrame) -> pl.DataFrame:
    if rows["name"].null_count() == rows.height:
        return rows.with_columns(site="name", **dict.fromkeys(NAME_FACTS, False)).cast({"surprise": pl.Float64})
    facts = describe_hosts(rows["name"]).select("name", "site", *NAME_FACTS)
    return rows.join(facts, "name", "left", maintain_order="left").with_columns(
        col(NAME_FACTS).fill_null(strategy="zero")
    )


def _sees_lookups(seen: Observations) -> pl.Expr:
    """Whether the client's DNS is in the input, so that a missing lookup means something."""
    if not (lookups := seen.summaries["lookups"]):
        return pl.lit(False)
    client = pl.struct(CLIENT).hash()
    return client.is_in(lookups.settled().filter(col("answers") > 0).select(client).to_series().implode())
