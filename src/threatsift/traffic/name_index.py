"""What the clients on one timeline called their servers. Logs come in no order, so names are given out at the end."""

from collections import Counter
from typing import Literal

import polars as pl

from threatsift.tables.bounded import LatestRows
from threatsift.tables.grouping import in_order
from threatsift.traffic.addresses import parse_addresses

col = pl.col
_CLIENT, _SERVER = ("src_high", "src_low"), ("dst_high", "dst_low")
_CHANNEL = (*_CLIENT, *_SERVER, "dst_port")
_MOST_ROWS, _MOST_LIVE_ROWS = 1_500_000, 300_000
# Logs round their times, and each stamps a connection at another moment.
SLACK_US = 1_000_000
_HOST_NAME = r"^[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63}){0,20}$"


def host_name(text: pl.Expr) -> pl.Expr:
    """In one spelling; null for an address, and for what is no name."""
    text = text.str.to_lowercase().str.strip_suffix(".")
    return pl.when(text.str.contains(_HOST_NAME) & text.str.contains("[a-z]") & (text.str.len_bytes() < 254)).then(text)


class NameIndex:
    """`claims` has a row for each HTTP request and TLS hello, and `answers` one for each address in a DNS answer."""

    def __init__(self, is_live: bool = False) -> None:
        self.dropped: Counter[str] = Counter()
        limits = (_MOST_LIVE_ROWS if is_live else _MOST_ROWS), self.dropped
        what = "older names of servers were forgotten because the name index was full"
        self.claims = LatestRows(_CHANNEL, *limits, what)
        self.answers = LatestRows((*_CLIENT, *_SERVER), *limits, what)
        self.tables = {"claims": self.claims, "answers": self.answers}

    def add(self, kind: str, events: pl.DataFrame) -> None:
        if kind == "dns":
            self.answers.add(_addresses_in(events))
        elif kind == "http":
            to_proxy = (col("method") == "CONNECT") | col("uri").str.contains("^(?i)https?://")
            self.claims.add(_claims(events.drop_nulls("method"), "host", to_proxy.fill_null(False)))
        elif kind == "tls":
            self.claims.add(_claims(events.drop_nulls("server_name"), "server_name", pl.lit(False)))

    def forget(self, before_us: int, in_use: pl.DataFrame) -> None:
        """Drop what is older, except of the endpoints `in_use`: a connection, or a cached answer, may last for days."""
        self.claims.forget(before_us, unless=_among(in_use, _CHANNEL))
        self.answers.forget(before_us, unless=_among(in_use, _SERVER) | _among(self.claims.settled(), _SERVER))

    def named(self, connections: pl.DataFrame) -> pl.DataFrame:
        """Add each connection's `name`, and what is known of that name, and sort them by time.

        The connections have the endpoints of the flow schema, `start_us` and `end_us`. `by_proxy` says that a proxy
        was asked for the name, `resolved` that DNS gave some address for it, and `looked_up` that it gave this one.
        """
        rows = connections[
            in_order(connections["start_us"].to_numpy(), connections["src_port"].to_numpy())
        ].with_columns(name=pl.lit(None, pl.String), by_proxy=False, resolved=False, looked_up=False)
        if not self.claims and not self.answers:
            return rows
        if self.claims:
            rows = self._claimed(rows)
        if self.answers:
            answers = self.answers.settled().with_columns(by_proxy=False)
            rows = _filled(rows, answers, (*_CLIENT, *_SERVER), "backward")
        # A connection that was joined midway, or whose own event is lost, takes after its neighbour in time.
        rows = _filled(rows, rows.drop_nulls("name").rename({"start_us": "time_us"}), _CHANNEL, "nearest")
        if self.answers:
            # Behind a resolver, only the resolver's own lookups may be seen.
            rows = _filled(rows, answers, _SERVER, "nearest")
            rows = rows.with_columns(resolved=_among(answers, ("name",)), looked_up=_among(answers, ("name", *_SERVER)))
        return rows

    def _claimed(self, rows: pl.DataFrame) -> pl.DataFrame:
        socket = pl.struct(*_CHANNEL, "src_port").hash().alias("socket")
        # A proxy's CONNECT and the hello inside it are one connection, which the earlier names.
        claims = self.claims.settled().select(socket, "time_us", "name", "by_proxy").sort("time_us", "name")
        asked = rows.select(socket, "end_us", from_us=col("start_us") - SLACK_US)
        found = asked.join_asof(
            claims, left_on="from_us", right_on="time_us", by="socket", strategy="forward", check_sortedness=False
        )
        own = found.select(pl.when(col("time_us") <= col("end_us") + SLACK_US).then(col("name", "by_proxy")))
        return rows.with_columns(own["name"], own["by_proxy"].fill_null(False))


def _among(rows: pl.DataFrame, keys: tuple[str, ...]) -> pl.Expr:
    key = pl.struct(keys).hash()
    return key.is_in(rows.select(key).to_series().implode()) if rows.height else pl.lit(False)


def _filled(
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


def _claims(events: pl.DataFrame, column: str, by_proxy: pl.Expr) -> pl.DataFrame:
    return events.select(
        *_CHANNEL, "src_port", "protocol", "time_us", "uid", name=host_name(col(column)), by_proxy=by_proxy
    )


def _addresses_in(events: pl.DataFrame) -> pl.DataFrame:
    answers = events.select(*_CLIENT, "time_us", "answers", name=host_name(col("query"))).explode("answers")
    answers = answers.filter(col("answers").str.contains(r"^[\d.]+$|^[0-9a-fA-F:.]*:[0-9a-fA-F:.]*$"))
    high, low = parse_addresses(answers["answers"])
    return answers.drop("answers").with_columns(dst_high=high, dst_low=low).drop_nulls()
