"""What the history knows of one address, network or name: since when, with whom, how much, and with what software."""

import ipaddress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import polars as pl

from threatsift._util.times import DAY_US
from threatsift.memory.history.catalog import Catalog, read_history
from threatsift.memory.history.parts import explain_damage, scan_parts
from threatsift.memory.history.trails import Trail
from threatsift.names.suffixes import split_suffixes
from threatsift.traffic.addresses import format_addresses, is_within

col = pl.col
Subject = ipaddress.IPv4Network | ipaddress.IPv6Network | str
Order = Literal["connections", "bytes_sent", "first_us"]
MOST_PARTNERS, _MOST_VALUES = 100, 15
_TIMES = (col("first_us").min(), col("last_us").max())
_SUMS = ("connections", "events", "lookups", "sized", "bytes_sent", "bytes_received")
# What is read of each table, besides the ends, the count and the times.
_COLUMNS = {
    "contacts": ("unsized", "bytes_sent", "bytes_received"),
    "lookups": (),
    "requests": ("method", "uri", "user_agent"),
    "tls": ("ja3", "ja4"),
}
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
    # The names that DHCP or endpoints gave the address in its latest days, the latest first.
    machines: list[str]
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
        latest = seen.filter(col("day") >= since_day)
        queries = [_scan_days(catalog, table, latest, subject) for table in _COLUMNS]
        *rows, by_day = pl.collect_all([*queries, _scan_loads(catalog, seen, subject)])
        machines = _list_machines(catalog, latest, subject)
    tables = dict(zip(_COLUMNS, rows, strict=True))
    pairs = _sum_pairs(tables, isinstance(subject, str))
    is_client, is_server = _is_subject(subject, "client"), _is_subject(subject, "server")
    return Profile(
        first_us,
        last_us,
        seen["day"].n_unique(),
        machines,
        since_day,
        servers=_rank_partners(pairs.filter(is_client), "server", order),
        clients=_rank_partners(pairs.filter(is_server), "client", order),
        by_day=by_day if by_day.height else _sum_days(tables["contacts"], is_client),
        values={key: _count_values(tables[table], value) for key, (table, value) in _VALUES.items()},
    )


def _is_subject(subject: Subject, side: str) -> pl.Expr:
    """Tell whether a side of a row is the subject. A name stands for the names below it too, and is never a client."""
    if not isinstance(subject, str):
        return is_within(side, str(subject))
    is_named = (col("name") == subject) | col("name").str.ends_with(f".{subject}")
    return is_named if side in ("server", "peer") else col("name").is_null() & False


def _read_seen(catalog: Catalog, subject: Subject) -> pl.DataFrame:
    """Return the subject's rows of `seen`: for each `day` and kind, one for each of the first hosts that met it."""

    def read(*conditions: pl.Expr) -> pl.DataFrame:
        rows = scan_parts(catalog, "seen", catalog.find_parts("seen"), *conditions)
        return rows.with_columns(day=col("first_us") // DAY_US).collect()

    if not isinstance(subject, str):
        return read(_is_subject(subject, "peer"))
    # A registered domain has rows of its own, which are quicker to find than all the names that end in it.
    if split_suffixes(pl.Series([subject])).site.item() == subject:
        of_site = read(col("kind") == "site", col("name") == subject)
        if of_site.height:
            return of_site
    return read(col("kind") == "name", _is_subject(subject, "peer"))


def _scan_days(catalog: Catalog, table: str, seen: pl.DataFrame, subject: Subject) -> pl.LazyFrame:
    """Return the subject's rows of the days in `seen`, with a `client` and a `server` for the host and the peer."""
    is_wanted = _is_subject(subject, "peer")
    if not isinstance(subject, str):
        # The peer of a lookup is a resolver, whose page is no place for its clients' lookups.
        is_own = _is_subject(subject, "host")
        is_wanted, seen = (is_own, seen.filter(kind="host")) if table == "lookups" else (is_wanted | is_own, seen)
    rows = Trail.follow(seen).scan(catalog, table, is_wanted)
    opposites = [(f"host_{half}", f"peer_{half}") for half in ("high", "low")]
    opposites += [("bytes_sent", "bytes_received")] if table == "contacts" else []
    turned = {
        one: pl.when("is_inbound").then(other).otherwise(one) for pair in opposites for one, other in (pair, pair[::-1])
    }
    ends = {
        f"{new}_{half}": f"{old}_{half}"
        for new, old in (("client", "host"), ("server", "peer"))
        for half in ("high", "low")
    }
    return rows.with_columns(**turned).select("name", "port", "count", "first_us", "last_us", *_COLUMNS[table], **ends)


def _scan_loads(catalog: Catalog, seen: pl.DataFrame, subject: Subject) -> pl.LazyFrame:
    """Return the totals of every remembered day, if the subject is or holds one of our hosts."""
    days = set() if isinstance(subject, str) else set(seen["day"])
    parts = [part for part in catalog.find_parts("loads") if part.day in days]
    by_day = scan_parts(catalog, "loads", parts, _is_subject(subject, "host")).group_by(day=col("first_us") // DAY_US)
    return by_day.agg(col("bytes_sent", "bytes_received").sum(), connections=pl.sum("count")).sort("day")


def _list_machines(catalog: Catalog, seen: pl.DataFrame, subject: Subject) -> list[str]:
    days = set() if isinstance(subject, str) or subject.num_addresses > 1 else set(seen["day"])
    parts = [part for part in catalog.find_parts("machines") if part.day in days]
    rows = scan_parts(catalog, "machines", parts, _is_subject(subject, "host")).sort("last_us", descending=True)
    return rows.select("machine").collect()["machine"].drop_nulls().unique(maintain_order=True).head(3).to_list()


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


def _count_values(rows: pl.DataFrame, value: pl.Expr) -> pl.DataFrame:
    counts = rows.group_by(value.alias("value")).agg(pl.sum("count")).drop_nulls("value")
    return counts.sort("count", "value", descending=[True, False]).head(_MOST_VALUES)
