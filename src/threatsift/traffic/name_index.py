"""What the clients on one timeline called their servers. Logs come in no order, so names are given out at the end."""

from typing import Literal

import polars as pl

from threatsift.tables.grouping import order_by_time
from threatsift.tables.table import MINUTE_US, WEEK_US, Rows, Totals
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
    names.add("answers", answers)
    names.add("server_names", answers.with_columns(minute=col("time_us") // MINUTE_US, source=pl.lit(0, pl.UInt32)))


def is_looked_up(window: Window) -> pl.Expr:
    """Tell whether DNS gave anyone the address in `dst_high` and `dst_low`."""
    return _is_among(window["server_names"], _SERVER)


def name_connections(connections: pl.DataFrame, window: Window) -> pl.DataFrame:
    """Sort connections by time, and add each one's `name` and what is known of that name.

    The connections have the endpoints of the flow schema, `start_us` and `end_us`. `by_proxy` says that a proxy was
    asked for the name, `resolved` that DNS gave some address for it, and `looked_up` that it gave this one.
    """
    rows = connections[order_by_time(connections["start_us"].to_numpy(), connections["src_port"].to_numpy())]
    rows = rows.with_columns(name=pl.lit(None, pl.String), by_proxy=False, resolved=False, looked_up=False)
    client_names, answers, server_names = window["client_names"], window["answers"], window["server_names"]
    logged_names = window["logged_names"]
    if client_names.is_empty() and server_names.is_empty() and logged_names.is_empty():
        return rows
    if client_names.height:
        rows = _name_by_socket(rows, client_names)
    if answers.height:
        rows = _fill_names(rows, answers.with_columns(by_proxy=False), (*_CLIENT, *_SERVER), "backward")
    # This comes after the client's own words, since some logs take it from a reverse lookup.
    if logged_names.height:
        rows = _fill_names(rows, logged_names.with_columns(time_us="first_us", by_proxy=False), _ROUTE, "nearest")
    # A connection that was joined midway, or whose own event is lost, takes after its neighbour in time.
    rows = _fill_names(rows, rows.drop_nulls("name").rename({"start_us": "time_us"}), _ROUTE, "nearest")
    if server_names.is_empty():
        return rows
    of_unnamed = server_names.filter(_is_among(rows.filter(col("name").is_null()), _SERVER))
    rows = _fill_names(rows, of_unnamed.with_columns(time_us="first_us", by_proxy=False), _SERVER, "nearest")
    return rows.with_columns(
        resolved=_is_among(server_names, ("name",)), looked_up=_is_among(server_names, ("name", *_SERVER))
    )


def _name_by_socket(rows: pl.DataFrame, client_names: pl.DataFrame) -> pl.DataFrame:
    """Give each connection the name in its own request or hello."""
    socket = pl.struct(*_ROUTE, "src_port").hash().alias("socket")
    # A proxy's CONNECT and the hello inside it are one connection, which the earlier names.
    known = client_names.select(socket, "time_us", "name", "by_proxy").sort("time_us", "name")
    asked = rows.select(socket, "end_us", from_us=col("start_us") - SLACK_US)
    found = asked.join_asof(
        known, left_on="from_us", right_on="time_us", by="socket", strategy="forward", check_sortedness=False
    )
    own = found.select(pl.when(col("time_us") <= col("end_us") + SLACK_US).then(col("name", "by_proxy")))
    return rows.with_columns(own["name"], own["by_proxy"].fill_null(False))


def _is_among(rows: pl.DataFrame, keys: tuple[str, ...]) -> pl.Expr:
    key = pl.struct(keys).hash()
    return key.is_in(rows.select(key).to_series().implode()) if rows.height else pl.lit(False)


def _fill_names(
    rows: pl.DataFrame, known: pl.DataFrame, keys: tuple[str, ...], strategy: Literal["backward", "nearest"]
) -> pl.DataFrame:
    """Give the rows without a name that of the known row with the same keys which is next to it in time."""
    key = pl.struct(keys).hash().alias("key")
    known = known.select(key, "time_us", "name", "by_proxy").sort("time_us", "name")
    found = rows.select(key, "start_us").join_asof(
        known, left_on="start_us", right_on="time_us", by="key", strategy=strategy, check_sortedness=False
    )
    lacks = col("name").is_null() & found["name"].is_not_null()
    return rows.with_columns(
        pl.when(lacks).then(found[name]).otherwise(name).alias(name) for name in ("name", "by_proxy")
    )


def _extract_names(events: pl.DataFrame, column: str, by_proxy: pl.Expr) -> pl.DataFrame:
    kept = ("src_port", "protocol", "time_us", "uid", "source", "src_is_local", "dst_is_local")
    return events.select(*_ROUTE, *kept, name=normalize_name(col(column)), by_proxy=by_proxy)


def _extract_answers(events: pl.DataFrame) -> pl.DataFrame:
    answers = events.select(*_CLIENT, "time_us", "answers", name=normalize_name(col("query"))).explode("answers")
    answers = answers.filter(col("answers").str.contains(r"^[\d.]+$|^[0-9a-fA-F:.]*:[0-9a-fA-F:.]*$"))
    high, low = parse_addresses(answers["answers"])
    return answers.drop("answers").with_columns(dst_high=high, dst_low=low).drop_nulls()
