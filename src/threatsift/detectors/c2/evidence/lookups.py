"""Lookups as the only trace of a host's connections, which they are in a resolver's log."""

import polars as pl

from threatsift.detectors.c2.evidence.connections import AS_ROUTE, CLIENT, ENDPOINTS
from threatsift.names.domains import describe_hosts
from threatsift.traffic.name_index import normalize_name, stand_in_for_lookups
from threatsift.traffic.packets.schema import TCP

col = pl.col
# A, TXT, AAAA and HTTPS.
_TYPES = (1, 16, 28, 65)


def extract_rare_lookups(events: pl.DataFrame) -> pl.DataFrame:
    """Return the lookups of names that are neither popular nor local, each as a connection to the name's stand-in."""
    events = events.filter(col("query_type").fill_null(1).is_in(_TYPES))
    names = (
        events.select(col("query").drop_nulls().unique()).with_columns(name=normalize_name(col("query"))).drop_nulls()
    )
    if names.is_empty():
        return names
    is_rare = ~col("is_popular") & ~col("is_local_name") & ~col("has_unknown_suffix") & col("name").str.contains(r"\.")
    rare = names.join(describe_hosts(names["name"]).filter(is_rare), "name", "semi")
    rows = stand_in_for_lookups(events.filter(col("query").is_in(rare["query"].implode()))).rename(AS_ROUTE)
    rows = rows.with_columns(protocol=pl.lit(TCP, pl.UInt8), start_us="time_us")
    return rows.select(*ENDPOINTS, "client_is_local", "server_is_local", "name", "start_us", "source")


def infer_from_lookups(asked: pl.DataFrame, connections: pl.DataFrame | None) -> pl.DataFrame:
    """Return named connections for the lookups of the hosts that have no others."""
    if connections is not None:
        asked = asked.join(connections[CLIENT].unique(), CLIENT, "anti")
    # A program asks for several types of record at once.
    asked = asked.with_columns(route=pl.struct(ENDPOINTS).hash()).sort("route", "start_us")
    asked = asked.filter((col("route") != col("route").shift()).fill_null(True) | (col("start_us").diff() > 1_000_000))
    return asked.drop("route").with_columns(
        **dict.fromkeys(("failed", "midway", "closed", "resolved", "looked_up"), False),
        **dict.fromkeys(("sent", "received", "packets"), pl.lit(None, pl.Float32)),
        **dict.fromkeys(("uid", "community_id"), pl.lit(None, pl.String)),
        by_proxy=True,
        client_port=pl.lit(0, pl.UInt16),
        seconds=pl.lit(0, pl.Float32),
        service=pl.lit(None, pl.UInt8),
        end_us="start_us",
    )
