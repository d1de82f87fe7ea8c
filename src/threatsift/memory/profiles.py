"""What the history knows of one address, network or name: since when, with whom, how much, and with what software."""

import ipaddress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import polars as pl

from threatsift.memory.history.catalog import Catalog, read_history
from threatsift.memory.history.parts import explain_damage, scan_parts
from threatsift.names.suffixes import split_suffixes
from threatsift.tables.table import DAY_US
from threatsift.traffic.addresses import format_addresses, within

col = pl.col
Subject = ipaddress.IPv4Network | ipaddress.IPv6Network | str
Order = Literal["connections", "bytes_sent", "first_us"]
MOST_PARTNERS, _MOST_VALUES = 100, 15
_TIMES = (col("first_us").min(), col("last_us").max())
_SUMS = ("connections", "events", "lookups", "sized", "bytes_sent", "bytes_received")
# The tables of `Profile.values`: from which of the history's tables each is taken, and what it counts there.
_VALUES = {
    "lookups": ("lookups", col("name")),
    "requests": ("requests", pl.concat_str("method", pl.concat_str("name", "uri", ignore_nulls=True), separator=" ")),
    "user_agents": ("requests", col("user_agent")),
    "fingerprints": ("tls", pl.concat_str("ja4", "ja3", separator=" ", ignore_nulls=True).replace("", None)),
}


@dataclass(frozen=True)
class Partners:
    """The leading partners of a subject in one role, and how many it has in all.

    A row has a `partner`, its `address` and `ports`, `first_us`, `last_us` and the sums, with bytes as the client
    sent and received them. `events` counts requests and handshakes, and `sized` the connections that have a size.
    """

    rows: pl.DataFrame
    count: int


@dataclass(frozen=True)
class Profile:
    """A subject's whole time in the history, and the details of its latest days."""

    first_us: int
    last_us: int
    days_seen: int
    # The first day of the details, counted from 1970.
    since_day: int
    servers: Partners
    clients: Partners
    # Each `day`'s `connections`, and the bytes that the subject sent and received.
    by_day: pl.DataFrame
    # The commonest values with their `count`, by the keys of `_VALUES`.
    values: dict[str, pl.DataFrame]


def read_profile(folder: Path, subject: Subject, days: int = 7, order: Order = "connections") -> Profile | None:
    """Return the subject's profile, with details of so many days up to its last, or None if it was never seen."""
    with read_history(folder) as catalog, explain_damage(catalog):
        seen = _read_seen(catalog, subject)
        if seen.is_empty():
            return None
        first_us, last_us = seen.select(_TIMES).row(0)
        since_day = max(first_us // DAY_US, last_us // DAY_US - days + 1)
        wanted = {day for day in seen["day"] if day >= since_day}
        tables = {
            name: _read_days(catalog, name, wanted, subject) for name in ("contacts", "lookups", "requests", "tls")
        }
        by_day = _read_loads(catalog, subject)
    pairs = _sum_pairs(tables, isinstance(subject, str))
    is_client, is_server = _is_subject(subject, "client"), _is_subject(subject, "server")
    return Profile(
        first_us,
        last_us,
        seen.height,
        since_day,
        servers=_rank_partners(pairs.filter(is_client), "server", order),
        clients=_rank_partners(pairs.filter(is_server), "client", order),
        by_day=by_day if by_day.height else _sum_days(tables["contacts"], is_client),
        values={key: _count_values(tables[table], value, subject) for key, (table, value) in _VALUES.items()},
    )


def _is_subject(subject: Subject, side: str) -> pl.Expr:
    """Tell whether a side of a row is the subject. A name stands for the names below it too, and is never a client."""
    if not isinstance(subject, str):
        return within(side, str(subject))
    is_named = (col("name") == subject) | col("name").str.ends_with(f".{subject}")
    return is_named if side in ("server", "peer") else col("name").is_null() & False


def _read_seen(catalog: Catalog, subject: Subject) -> pl.DataFrame:
    """Return a row for each day on which the subject was seen."""
    parts = catalog.find_parts("seen")

    def read(*conditions: pl.Expr) -> pl.DataFrame:
        return (
            scan_parts(catalog, "seen", parts, *conditions)
            .group_by(day=col("first_us") // DAY_US)
            .agg(_TIMES)
            .collect()
        )

    if not isinstance(subject, str):
        return read(_is_subject(subject, "peer"))
    site = split_suffixes(pl.Series([subject])).site.item() or subject
    of_site = read(col("kind") == "site", col("name") == site)
    if site == subject and of_site.height:
        return of_site
    # Comparing the ends of names takes longer, so the days without their site are passed over.
    parts = [part for part in parts if site == subject or part.day in of_site["day"]]
    return read(col("kind") == "name", _is_subject(subject, "peer"))


def _read_days(catalog: Catalog, table: str, days: set[int], subject: Subject) -> pl.DataFrame:
    """Return the subject's rows of some days, with a `client` and a `server` in place of the host and the peer."""
    parts = [part for part in catalog.find_parts(table) if part.day in days]
    is_wanted = _is_subject(subject, "peer")
    if not isinstance(subject, str):
        is_wanted |= _is_subject(subject, "host")
    sides = {"client": ("peer", "host"), "server": ("host", "peer")}
    ends = {
        f"{side}_{half}": pl.when("is_inbound").then(f"{inbound}_{half}").otherwise(f"{outbound}_{half}")
        for side, (inbound, outbound) in sides.items()
        for half in ("high", "low")
    }
    if table == "contacts":
        for own, other in (("bytes_sent", "bytes_received"), ("bytes_received", "bytes_sent")):
            ends[own] = pl.when("is_inbound").then(other).otherwise(own)
    return scan_parts(catalog, table, parts, is_wanted).with_columns(**ends).drop("source").collect()


def _read_loads(catalog: Catalog, subject: Subject) -> pl.DataFrame:
    """Return the totals of every remembered day, if the subject is or holds one of our hosts."""
    parts = [] if isinstance(subject, str) else catalog.find_parts("loads")
    days = scan_parts(catalog, "loads", parts, _is_subject(subject, "host")).group_by(day=col("first_us") // DAY_US)
    return days.agg(col("bytes_sent", "bytes_received").sum(), connections=pl.sum("count")).sort("day").collect()


def _sum_days(contacts: pl.DataFrame, is_client: pl.Expr) -> pl.DataFrame:
    sums = {
        "connections": pl.sum("count"),
        "bytes_sent": pl.when(is_client).then("bytes_sent").otherwise("bytes_received").sum(),
        "bytes_received": pl.when(is_client).then("bytes_received").otherwise("bytes_sent").sum(),
    }
    return contacts.group_by(day=col("first_us") // DAY_US).agg(**sums).sort("day")


def _sum_pairs(tables: dict[str, pl.DataFrame], with_lookups: bool) -> pl.DataFrame:
    """Put the rows of all tables into one frame. Many logs hold requests or lookups, and no connections."""
    frames = [
        tables["contacts"].with_columns(connections="count", sized=col("count") - col("unsized")),
        *(tables[name].with_columns(events="count") for name in ("requests", "tls")),
        # The server of a lookup is the resolver, which has nothing to do with the name.
        tables["lookups"].filter(with_lookups).with_columns(lookups="count", port=pl.lit(None, pl.UInt16)),
    ]
    columns = {"name", "port", "first_us", "last_us", *_SUMS}
    kept = (rows.select(col("^(client|server)_.*$"), *columns.intersection(rows.columns)) for rows in frames)
    return pl.concat(kept, how="diagonal")


def _rank_partners(pairs: pl.DataFrame, side: str, order: Order) -> Partners:
    """Sum the rows by partner. A server goes by its name where it has one, since one site may have many addresses."""
    high, low = col(f"{side}_high"), col(f"{side}_low")
    name = col("name") if side == "server" else pl.when(low == 0).then(pl.lit(None, pl.String))
    pairs = pairs.with_columns(name=name).filter(col("name").is_not_null() | (low != 0))
    unnamed = (pl.when(col("name").is_null()).then(f"{side}_{half}").alias(half) for half in ("high", "low"))
    groups = pairs.group_by("name", *unnamed).agg(
        col(_SUMS).sum(), *_TIMES, high.last(), low.last(), ports=col("port").drop_nulls().unique().sort().head(5)
    )
    rows = groups.sort(order, "events", "lookups", "last_us", descending=True).head(MOST_PARTNERS)
    addresses = format_addresses(rows[f"{side}_high"], rows[f"{side}_low"])
    rows = rows.with_columns(address=pl.when(low != 0).then(addresses)).with_columns(
        partner=pl.coalesce("name", "address")
    )
    return Partners(rows.select("partner", "address", "ports", "first_us", "last_us", *_SUMS), groups.height)


def _count_values(rows: pl.DataFrame, value: pl.Expr, subject: Subject) -> pl.DataFrame:
    if "answers" in rows and not isinstance(subject, str):  # a resolver's page is no place for its clients' lookups
        rows = rows.filter(_is_subject(subject, "client"))
    counts = rows.group_by(value.alias("value")).agg(pl.sum("count")).drop_nulls("value")
    return counts.sort("count", "value", descending=[True, False]).head(_MOST_VALUES)
