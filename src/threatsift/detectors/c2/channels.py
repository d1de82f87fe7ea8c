"""From routes to channels: a host and a name where one is known, else an address."""

import polars as pl

from threatsift.detectors._shared.domains import described
from threatsift.detectors.c2.connections import AS_FLOW, AS_ROUTE, CLIENT, ENDPOINTS, ROUTE, SERVER
from threatsift.detectors.c2.observations import Observations
from threatsift.traffic.addresses import is_inside
from threatsift.traffic.name_index import NameIndex
from threatsift.traffic.packets import TCP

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


def named_connections(seen: Observations, names: NameIndex) -> pl.DataFrame | None:
    """The connections at hand, in order of time, each with its `channel` and its share of its route's totals."""
    parts = [_from_flows(seen)] if seen.routes else []
    if names.claims:
        parts.append(_from_claims(names, seen, parts[0]["route"] if parts else pl.Series(dtype=pl.UInt64)))
    if not parts or (rows := pl.concat(parts, how="diagonal_relaxed")).is_empty():
        return None
    rows = rows.with_columns(end_us=col("start_us") + (col("seconds").cast(pl.Float64) * 1e6).cast(pl.Int64))
    rows = names.named(rows.rename(AS_FLOW)).rename({**AS_ROUTE, "end_us": "last_us"})
    rows = _with_name_facts(rows).with_columns(sees_lookups=_sees_lookups(seen))
    # Anyone can claim a popular name. Unless DNS bears it out, it must not hide among the real site's connections.
    rows = rows.with_columns(is_doubted=col("is_popular") & col("sees_lookups") & ~col("looked_up") & ~col("by_proxy"))
    by_name = col("name").is_not_null() & ~col("is_doubted")
    rows = rows.with_columns(
        # An inside server may be a proxy, or have an inside address for the name.
        is_contradicted=col("resolved") & ~col("looked_up") & ~col("by_proxy") & ~col("server_is_local"),
        client=pl.struct(CLIENT).hash(),
        peer=pl.when(by_name).then(col("name").hash()).otherwise(pl.struct(SERVER).hash()),
    )
    return rows.with_columns(channel=pl.struct("client", "peer", "port", "protocol").hash())


def _from_flows(seen: Observations) -> pl.DataFrame:
    totals, latest = seen.routes.settled()
    kept = latest.group_by("route").agg(kept=pl.len())
    totals = totals.join(kept, "route").with_columns(col("count", "bytes_sent", "bytes_received") / col("kept"))
    rows = latest.join(totals.drop("kept", "last_us"), "route")
    # Where older connections were let go, the earliest at hand stands for them.
    is_earliest = col("start_us") == col("start_us").min().over("route")
    return rows.with_columns(first_us=pl.when(is_earliest).then("first_us").otherwise("start_us"))


def _from_claims(names: NameIndex, seen: Observations, known_routes: pl.Series) -> pl.DataFrame:
    """Requests and hellos stand in for their connections where no flow of the route was seen."""
    claims = names.claims.settled().rename(AS_ROUTE).with_columns(col("protocol").fill_null(TCP))
    claims = claims.with_columns(route=ROUTE).filter(~col("route").is_in(known_routes.implode()))
    rows = claims.group_by("route", "client_port", col("time_us") // 60_000_000).agg(
        col(ENDPOINTS).first(), start_us=col("time_us").min(), uid=col("uid").first()
    )
    unknown = dict.fromkeys(("sent", "received", "packets", "service", "community_id"))
    rows = rows.drop("time_us").with_columns(client_is_local=False, server_is_local=False)
    rows = rows.with_columns(
        **{f"{side}_is_local": is_inside(side, seen.inside) for side in ("client", "server")},
        **dict.fromkeys(("failed", "midway", "closed"), False),
        **{name: pl.lit(None, pl.String if name == "community_id" else pl.Float32) for name in unknown},
        **dict.fromkeys(("seconds", "bytes_sent", "bytes_received"), 0.0),
        count=1.0,
        first_us="start_us",
    )
    return rows.filter(col("client_is_local") | ~col("server_is_local")).cast(
        {"service": pl.UInt8, "seconds": pl.Float32}
    )


def _with_name_facts(rows: pl.DataFrame) -> pl.DataFrame:
    if rows["name"].null_count() == rows.height:
        return rows.with_columns(**dict.fromkeys(NAME_FACTS, False), site="name").cast({"surprise": pl.Float64})
    facts = described(rows["name"]).select("name", "site", *NAME_FACTS)
    return rows.join(facts, "name", "left", maintain_order="left").with_columns(
        col(NAME_FACTS).fill_null(strategy="zero")
    )


def _sees_lookups(seen: Observations) -> pl.Expr:
    """Whether the client's DNS is in the input, so that a missing lookup means something."""
    if not (lookups := seen.summaries["lookups"]):
        return pl.lit(False)
    client = pl.struct(CLIENT).hash()
    return client.is_in(lookups.settled().filter(col("answers") > 0).select(client).to_series().implode())
