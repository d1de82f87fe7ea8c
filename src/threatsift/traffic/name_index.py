"""What the clients on one timeline called their servers. Logs come in no order, so names are given out at the end."""

import numpy as np
import polars as pl

from threatsift._util.times import MINUTE_US, WEEK_US
from threatsift.tables.columns import Columns, hash_texts
from threatsift.tables.factorize import hash_columns, hash_rows
from threatsift.tables.grouping import order_by_time
from threatsift.tables.matching import Direction, are_among, find_neighbours
from threatsift.tables.records import make_nulls, or_zero
from threatsift.tables.table import Rows, Totals
from threatsift.tables.table_set import TableSet
from threatsift.tables.windows import Window
from threatsift.traffic.addresses import parse_addresses
from threatsift.traffic.stand_ins import stand_in_for_servers

col = pl.col
_CLIENT, _SERVER = ("src_high", "src_low"), ("dst_high", "dst_low")
_ROUTE = (*_CLIENT, *_SERVER, "dst_port")
# Logs round their times, and each stamps a connection at another moment.
SLACK_US = 1_000_000
_HOST_NAME = r"^[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63}){0,20}$"

# A program may go on using an answer for days, so a watch keeps answers longer than other evidence.
NAME_TABLES = {
    # A row for each HTTP request and TLS hello.
    "client_names": Rows(what="the names that clients gave their servers", group=_ROUTE, cap=600_000, host="src_low"),
    # A row for each address in a DNS answer. The oldest go first, and cost no alert while the others hold.
    "answers": Rows(
        what="the DNS answers", group=(*_CLIENT, *_SERVER), cap=400_000, lasts_us=WEEK_US, host="src_low", matters=False
    ),
    # The same answers without their clients, since behind a resolver only the resolver's own lookups may be seen.
    "server_names": Totals(
        what="the names of servers", keys=(*_SERVER, "name", "minute"), group=_SERVER, lasts_us=WEEK_US, matters=False
    ),
    # What a firewall's or an endpoint's log calls the server of a connection.
    "logged_names": Totals(
        what="the names in flow logs", keys=(*_ROUTE, "name", "minute"), group=_ROUTE, host="src_low", matters=False
    ),
    # The programs that an endpoint's log names. The server of a lookup is the stand-in for the name.
    "programs": Totals(
        what="the names of programs", keys=(*_ROUTE, "name", "program"), group=_ROUTE, host="src_low", matters=False
    ),
}


def normalize_name(text: pl.Expr) -> pl.Expr:
    """Give a name its one spelling. An address, and whatever is no name, becomes null."""
    text = text.str.to_lowercase().str.strip_suffix(".")
    return pl.when(text.str.contains(_HOST_NAME) & text.str.contains("[a-z]") & (text.str.len_bytes() < 254)).then(text)


def record_names(names: TableSet, kind: str, events: pl.DataFrame) -> None:
    """Add the names in a batch of flows, or of DNS, HTTP or TLS events, to the index."""
    if kind == "flows":
        _record_logged_names(names, events.rename({"start_us": "time_us"}))
    elif kind == "dns":
        record_answers(names, _extract_answers(events))
        if "program" in events and events["program"].count():
            _record_programs(names, stand_in_for_lookups(events.drop_nulls("program")))
    elif kind == "http":
        to_proxy = (col("method") == "CONNECT") | col("uri").str.contains("^(?i)https?://")
        names.add("client_names", _extract_names(events.drop_nulls("method"), "host", to_proxy.fill_null(False)))
    elif kind == "tls":
        names.add("client_names", _extract_names(events.drop_nulls("server_name"), "server_name", pl.lit(False)))


def stand_in_for_lookups(lookups: pl.DataFrame) -> pl.DataFrame:
    """Give each query its `name`, and that name's stand-in as its server."""
    queries = lookups.filter("is_query").with_columns(name=normalize_name(col("query"))).drop_nulls("name")
    high, low = stand_in_for_servers(queries["name"])
    return queries.with_columns(dst_high=high, dst_low=low, dst_port=pl.lit(53, pl.UInt16), dst_is_local=False)


def _record_logged_names(names: TableSet, flows: pl.DataFrame) -> None:
    flows = flows if "name" in flows else flows.with_columns(name=pl.lit(None, pl.String))
    names.add("logged_names", flows.drop_nulls("name").with_columns(minute=col("time_us") // MINUTE_US))
    if "program" in flows:
        _record_programs(names, flows.drop_nulls("program"))


def _record_programs(names: TableSet, rows: pl.DataFrame) -> None:
    names.add("programs", rows.with_columns(col("name").fill_null(""), col("program").str.to_lowercase()))


def record_answers(names: TableSet, answers: pl.DataFrame) -> None:
    """Add the addresses in DNS answers to the index, with and without their clients."""
    names.add("answers", answers)
    names.add("server_names", answers.with_columns(minute=col("time_us") // MINUTE_US, source=pl.lit(0, pl.UInt32)))


def is_looked_up(window: Window) -> pl.Expr:
    """Tell whether DNS gave anyone the address in `dst_high` and `dst_low`."""
    known, key = window.read_hours("server_names"), pl.struct(_SERVER).hash()
    return key.is_in(known.select(key).to_series().implode()) if known.height else pl.lit(False)


def name_connections(connections: pl.DataFrame, window: Window) -> pl.DataFrame:
    """Sort connections by time, and add each one's `name` and what is known of that name.

    The connections have the endpoints of the flow schema, `start_us` and `end_us`. `by_proxy` says that a proxy was
    asked for the name, `resolved` that DNS gave some address for it, and `looked_up` that it gave this one.
    """
    rows = connections[order_by_time(connections["start_us"].to_numpy(), or_zero(connections["src_port"]))]
    client_names, answers = window["client_names"], window["answers"]
    logged_names, server_names = window["logged_names"], window["server_names"]
    naming = _Naming(rows)
    if client_names.height:
        naming.name_by_socket(client_names)
    naming.fill(answers, "time_us", (*_CLIENT, *_SERVER), "backward")
    # This comes after the client's own words, since some logs take it from a reverse lookup.
    naming.fill(logged_names, "first_us", _ROUTE, "nearest")
    naming.fill_from_neighbours()
    naming.fill(server_names, "first_us", _SERVER, "nearest")
    names = naming.list_names()
    resolved = looked_up = np.zeros(rows.height, bool)
    if server_names.height:
        own, known = hash_texts(names), hash_texts(server_names["name"])
        resolved = are_among(own, known)
        own, known = (
            hash_rows([keys, hash_columns(each, *_SERVER)]) for keys, each in ((own, rows), (known, server_names))
        )
        looked_up = are_among(own, known)
    found = Columns(name=names, by_proxy=naming.by_proxy, resolved=resolved, looked_up=looked_up).to_frame()
    return (rows.drop("name") if "name" in rows else rows).hstack(found)


class _Naming:
    """Gives connections their names from one kind of evidence after another. The first name that is found holds."""

    def __init__(self, rows: pl.DataFrame) -> None:
        self._rows, self._starts_us = rows, rows["start_us"].to_numpy()
        # All the names that were on offer. A connection has the one at its place, and the first is null.
        self._names, self._places = make_nulls(1), np.zeros(rows.height, np.int64)
        self.by_proxy = np.zeros(rows.height, bool)

    def list_names(self) -> pl.Series:
        """Return the name of each connection, or null."""
        return self._names[self._places] if self._places.any() else make_nulls(len(self._places))

    def name_by_socket(self, events: pl.DataFrame) -> None:
        """Give each connection the name in its own request or hello."""
        own, known = (hash_columns(each, *_ROUTE, "src_port") for each in (self._rows, events))
        times_us, keys = events["time_us"].to_numpy(), hash_texts(events["name"])
        # A proxy's CONNECT and the hello inside it are one connection, which the earlier names.
        found = find_neighbours(own, self._starts_us - SLACK_US, known, times_us, "forward", keys)
        is_own = (found >= 0) & (times_us[found] <= or_zero(self._rows["end_us"]) + SLACK_US)
        self.by_proxy = is_own & or_zero(events["by_proxy"])[found]
        self._places = np.where(is_own & (keys[found] != 0), len(self._names) + found, 0)
        self._names.append(events["name"])

    def fill(self, known: pl.DataFrame, time: str, keys: tuple[str, ...], direction: Direction) -> None:
        """Give the connections without a name that of the known row with the same keys which is next in time."""
        if known.is_empty() or not len(unnamed := np.flatnonzero(self._places == 0)):
            return
        own, theirs = hash_columns(self._rows, *keys)[unnamed], hash_columns(known, *keys)
        times_us, name_keys = known[time].to_numpy(), hash_texts(known["name"])
        found = find_neighbours(own, self._starts_us[unnamed], theirs, times_us, direction, name_keys)
        named = unnamed[found >= 0]
        self._places[named], self.by_proxy[named] = len(self._names) + found[found >= 0], False
        self._names.append(known["name"])

    def fill_from_neighbours(self) -> None:
        """Let a connection that was joined midway, or whose own event is lost, take after its neighbour in time."""
        named, unnamed = np.flatnonzero(self._places), np.flatnonzero(self._places == 0)
        if len(named) and len(unnamed):
            routes, starts_us = hash_columns(self._rows, *_ROUTE), self._starts_us
            found = find_neighbours(routes[unnamed], starts_us[unnamed], routes[named], starts_us[named], "nearest")
            takers, givers = unnamed[found >= 0], named[found[found >= 0]]
            self._places[takers], self.by_proxy[takers] = self._places[givers], self.by_proxy[givers]


def _extract_names(events: pl.DataFrame, column: str, by_proxy: pl.Expr) -> pl.DataFrame:
    kept = ("src_port", "protocol", "time_us", "uid", "source", "src_is_local", "dst_is_local")
    return events.select(*_ROUTE, *kept, name=normalize_name(col(column)), by_proxy=by_proxy)


def _extract_answers(events: pl.DataFrame) -> pl.DataFrame:
    answers = events.select(*_CLIENT, "time_us", "answers", name=normalize_name(col("query"))).explode("answers")
    answers = answers.filter(col("answers").str.contains(r"^[\d.]+$|^[0-9a-fA-F:.]*:[0-9a-fA-F:.]*$"))
    high, low = parse_addresses(answers["answers"])
    return answers.drop("answers").with_columns(dst_high=high, dst_low=low).drop_nulls()
