"""Searching the history by host, peer and time."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from ipaddress import ip_network
from itertools import chain
from typing import Self

import polars as pl

from threatsift._util.phrases import quote
from threatsift._util.times import DAY_US
from threatsift.errors import UsageError
from threatsift.memory.history.catalog import Catalog, Part
from threatsift.memory.history.layout import HOST, LAYOUTS, PEER
from threatsift.memory.history.parts import explain_damage, scan_parts
from threatsift.memory.history.trails import Trail, group_days
from threatsift.memory.machines import find_addresses, name_stand_ins
from threatsift.names.defanging import refang
from threatsift.names.urls.parsing import parse_url
from threatsift.traffic.addresses import format_addresses, is_within
from threatsift.traffic.stand_ins import SERVER_HIGH

col, lit = pl.col, pl.lit
RECORD_TABLES = ("contacts", "lookups", "requests", "tls")
_KEYS = (*HOST, *PEER, "port", "protocol", "name", "is_inbound", "is_overflow")
_ROUTE = (*HOST, *PEER, "port", "day")
_TIMES = (col("first_us").min(), col("last_us").max())
_COUNTS = ("connections", "unanswered", "sized", "bytes_sent", "bytes_received", "lookups")
# A search that may match every row reads about this many at a time. One for a host or a name reads far more.
_ROWS_AT_ONCE, _ROWS_OF_NARROW_SEARCH = 2_000_000, 30_000_000


@dataclass(frozen=True)
class Search:
    """Rows match if they have one of the hosts, one of the peers and a time in the span, as far as those are given."""

    # Networks, of which an address is the smallest.
    hosts: tuple[str, ...] = ()
    networks: tuple[str, ...] = ()
    # Each stands also for the names below it.
    names: tuple[str, ...] = ()
    since_us: int | None = None
    until_us: int | None = None

    @classmethod
    def parse(
        cls,
        catalog: Catalog,
        hosts: Iterable[str] = (),
        peers: Iterable[str] = (),
        since_us: int | None = None,
        until_us: int | None = None,
    ) -> Self:
        """Read hosts and peers as people paste them: defanged, in capitals, with a port, or as a URL.

        A host may also be given by the name of its machine, which is looked up in the catalog's history.
        """
        own = [_parse_subject(text, "--host") for text in _split_lists(hosts)]
        with explain_damage(catalog):
            networks = [[value] if is_network else find_addresses(catalog, value) for value, is_network in own]
        others = [_parse_subject(text, "--peer") for text in _split_lists(peers)]
        if since_us is not None and until_us is not None and since_us >= until_us:
            raise UsageError("--since must be earlier than --until")
        return cls(
            tuple(chain.from_iterable(networks)),
            tuple(value for value, is_network in others if is_network),
            tuple(value for value, is_network in others if not is_network),
            since_us,
            until_us,
        )

    def find_parts(self, catalog: Catalog, table: str) -> list[Part]:
        """Return the stored parts of a table that may have rows in the search's span of time."""
        return catalog.find_parts(table, self.since_us, self.until_us)

    def find_contacts(self, catalog: Catalog) -> pl.DataFrame:
        """Return a row for each host, peer, port and name, the earliest first, with the columns of a `Contact`.

        Its times are `first_us` and `last_us`. A row that `is_overflow` counts what a cap left out.
        """
        totals = pl.DataFrame()
        with explain_damage(catalog):
            for days in self._group_days(catalog):
                tables = self._scan(catalog, RECORD_TABLES, days)
                found = _join_tables(dict(zip(tables, pl.collect_all(map(_add_up_days, tables.values())), strict=True)))
                totals = _add_up(pl.concat([totals, found]) if totals.height else found)
            totals = _spell_addresses(totals, name_stand_ins(catalog))
        return totals.sort("first_us", "host", "peer", "port", "name")

    def count_overflow(self, catalog: Catalog) -> int:
        """Count the records of the search's hosts and times that a cap left without their peers."""
        is_own = is_within("host", *self.hosts) | (col("host_low") == 0) if self.hosts else lit(True)
        count = 0
        with explain_damage(catalog):
            for table in RECORD_TABLES:
                parts = [part for part in self.find_parts(catalog, table) if part.has_overflow]
                rows = scan_parts(catalog, table, parts, col("is_overflow"), is_own).filter(self.match_times())
                count += rows.select(col("count").sum()).collect().item()
        return count

    def match_hosts_and_peers(self, side: str = "host", other: str = "peer", names: pl.Series | None = None) -> pl.Expr:
        """Return the test of a row's keys. `names` are the stored names that match, if those are known."""
        of_peers = (
            [is_within(other, *self.networks), col("name").is_in(self._list_addresses())] if self.networks else []
        )
        if self.names:
            of_peers.append(self._match_names() if names is None else col("name").is_in(names.implode()))
        is_host = is_within(side, *self.hosts) if self.hosts else lit(True)
        return is_host & pl.any_horizontal(of_peers) if of_peers else is_host

    def match_times(self) -> pl.Expr:
        """Return the test of whether a row's times overlap the search's span."""
        is_late_enough = lit(True) if self.since_us is None else col("last_us") >= self.since_us
        return is_late_enough if self.until_us is None else is_late_enough & (col("first_us") < self.until_us)

    def _list_addresses(self) -> list[str]:
        """List the single addresses among the peers, since a request to a proxy may have one as its name."""
        return [str(each[0]) for each in map(ip_network, self.networks) if each.num_addresses == 1]

    def _match_names(self) -> pl.Expr:
        return pl.any_horizontal(
            col("name").is_in(self.names), *(col("name").str.ends_with(f".{each}") for each in self.names)
        )

    def _group_days(self, catalog: Catalog) -> Iterator[set[int]]:
        networks = (*self.hosts, *self.networks)
        is_narrow = bool(self.names or networks) and _are_small(networks)
        parts = [part for table in RECORD_TABLES for part in self.find_parts(catalog, table)]
        return group_days(parts, _ROWS_OF_NARROW_SEARCH if is_narrow else _ROWS_AT_ONCE)

    def _scan(self, catalog: Catalog, tables: Sequence[str], days: set[int]) -> dict[str, pl.LazyFrame]:
        """Return the matching rows of some days, by table."""
        within_days = replace(catalog, parts=tuple(part for part in catalog.parts if part.day in days))
        by_name = _ask_seen(within_days, col("kind") == "name", self._match_names()) if self.names else _NOWHERE
        by_address = _find_peers(within_days, self.networks)
        found = {}
        for table in tables:
            if not (self.names or self.networks):
                search, trail = self, _ANYWHERE
            elif table == "lookups" or not self.networks:  # a lookup's peer is its resolver, which `contacts` has
                search, trail = replace(self, networks=()), by_name
            else:
                search, trail = self, _ANYWHERE if self.names or table == "requests" else by_address
            is_match = search.match_hosts_and_peers(names=by_name.names)
            found[table] = trail.scan(within_days, table, is_match)
            if self.hosts and table == "contacts":
                # The host may have been the server. Such rows are turned round, so that it is the host of each.
                is_server = self.match_hosts_and_peers("peer", "host", by_name.names)
                as_server = _find_peers(within_days, self.hosts).scan(within_days, table, is_server)
                found[table] = pl.concat([found[table], _turn(as_server.filter(~is_match.fill_null(False)))])
        return {table: rows.filter(self.match_times()) for table, rows in found.items()}


_ANYWHERE, _NOWHERE = Trail(), Trail(set())


def _ask_seen(catalog: Catalog, *conditions: pl.Expr) -> Trail:
    return Trail.follow(scan_parts(catalog, "seen", catalog.find_parts("seen"), *conditions).collect())


def _find_peers(catalog: Catalog, networks: tuple[str, ...]) -> Trail:
    if not (networks and _are_small(networks)):
        return _ANYWHERE
    return _ask_seen(catalog, (col("kind") == "address") | (col("kind") == "visitor"), is_within("peer", *networks))


def _are_small(networks: Iterable[str]) -> bool:
    return all(ip_network(each).num_addresses <= 256 for each in networks)


def _split_lists(texts: Iterable[str]) -> list[str]:
    """Split each text at its commas, unless it is a URL, which may have commas of its own."""
    return [item for text in texts for item in ([text] if "//" in text else text.strip(", ").split(","))]


def _parse_subject(text: str, option: str) -> tuple[str, bool]:
    """Return a network or a name, and whether it is a network."""
    plain = refang(text.strip()).removeprefix("*").lstrip(".")
    with suppress(ValueError):
        return _spell_network(plain), True
    # Browsers would take "10.1" for an address, and "10.0.0.0/33" for one with a path.
    url = None if re.fullmatch(r"[\d./]*", plain) else parse_url(plain if "://" in plain else f"http://{plain}")
    if not url or "*" in url.host:
        raise UsageError(f"{option}: {quote(text)} is no address, network or name")
    with suppress(ValueError):
        return _spell_network(url.host), True
    return url.host, False


def _spell_network(text: str) -> str:
    return str(ip_network(text.lower().removeprefix("::ffff:") if "." in text else text, strict=False))


def _turn(rows: pl.LazyFrame) -> pl.LazyFrame:
    pairs = [(f"host_{part}", f"peer_{part}") for part in ("high", "low", "is_local")] + [
        ("bytes_sent", "bytes_received")
    ]
    turned = {one: other for pair in pairs for one, other in (pair, pair[::-1])}
    return rows.with_columns(**turned, is_inbound=~col("is_inbound"))


def _add_up_days(rows: pl.LazyFrame) -> pl.LazyFrame:
    sums = [name for name in LAYOUTS["contacts"].sums if name in rows.collect_schema()]
    return rows.group_by(*_KEYS, day=col("first_us") // DAY_US).agg(col(sums).sum(), *_TIMES)


def _join_tables(tables: dict[str, pl.DataFrame]) -> pl.DataFrame:
    """Add to the connections of some days what only the events show: their logs may have come without a conn log."""
    contacts = tables["contacts"]
    events = pl.concat([tables["tls"], tables["requests"]]).sort("first_us", "name")
    names = events.drop_nulls("name").unique(_ROUTE, keep="first").select(*_ROUTE, told="name")
    contacts = contacts.join(names, _ROUTE, "left").with_columns(col("name").fill_null(col("told"))).drop("told")
    unnamed = events.filter(col("name").is_null()).join(contacts, _ROUTE, "anti")
    events = pl.concat([unnamed, events.drop_nulls("name").join(contacts, [*_ROUTE, "name"], "anti")])
    # A proxy's log has a request and a handshake for one connection.
    events = events.group_by(*_KEYS, "day").agg(col("count").max(), *_TIMES)
    rows = pl.concat([contacts.with_columns(sized=col("count") - col("unsized")), events], how="diagonal")
    lookups = tables["lookups"].drop(*PEER, "port", "protocol").join(rows, [*HOST, "name", "day"], "anti")
    rows = pl.concat([rows.rename({"count": "connections"}), lookups.rename({"count": "lookups"})], how="diagonal")
    return rows.select(*_KEYS, col(_COUNTS).fill_null(0), "first_us", "last_us", days=pl.concat_list("day"))


def _add_up(rows: pl.DataFrame) -> pl.DataFrame:
    days = col("days").list.explode().unique()
    return rows.group_by(_KEYS).agg(col(_COUNTS).sum(), *_TIMES, days)


def _spell_addresses(rows: pl.DataFrame, machines: dict[str, str]) -> pl.DataFrame:
    """Write the addresses as text. One that only stands in for a name gives way to that name."""
    for side, halves in {"host": HOST, "peer": PEER}.items():
        high, low = (rows[name].fill_null(0) for name in halves)
        is_known = ((high != 0) | (low != 0)) & (high != SERVER_HIGH)
        rows = rows.with_columns(pl.when(is_known).then(format_addresses(high, low).replace(machines)).alias(side))
    has_size = col("sized") > 0
    return rows.with_columns(
        pl.when(has_size).then(col("bytes_sent", "bytes_received")),
        pl.when(col("peer").is_not_null() | (col("port") > 0)).then(col("port", "protocol")),
        col("days").list.len(),
    ).drop(*HOST, *PEER, "sized")
