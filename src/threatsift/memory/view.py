"""What a detector may ask of the history. Every answer covers only the days before the one that it judges."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import polars as pl

from threatsift._util.times import DAY_US, HOUR_US
from threatsift.memory.history.catalog import Catalog, read_history
from threatsift.memory.history.layout import HOST, LAYOUTS, PEER
from threatsift.memory.history.parts import explain_damage, scan_parts
from threatsift.memory.known_peers import KnownPeers
from threatsift.traffic.addresses import parse_addresses

col = pl.col
# Records of earlier days may still arrive, so a watch reads its index of peers again after this long.
_INDEX_LASTS_S = 3600
_LAST_SECOND = 253_402_000_000


class MemoryView:
    """The history as a detector sees it. Peers and hosts are given as text.

    A day begins at midnight in `timezone`, or else in UTC.

    A scan passes the `catalog` from its start, so that what it stores meanwhile changes none of its verdicts.
    """

    def __init__(self, folder: Path, timezone: str | None = None, catalog: Catalog | None = None) -> None:
        self._folder, self._catalog = folder, catalog
        self._zone = ZoneInfo(timezone) if timezone else UTC
        self._known: KnownPeers | None = None
        self._indexed_until_us, self._indexed_at = 0, 0.0

    def count_days(self, time_us: int) -> int:
        """Count the earlier days of which anything is remembered. With none, no peer can be called new."""
        with self._open() as catalog:
            return len({part.day for part in catalog.find_parts("seen", until_us=self._find_midnight(time_us))})

    def look_up(self, peers: Iterable[str | None] | pl.Series, time_us: int) -> pl.DataFrame:
        """Return a row for each of these addresses or names, in their order, with what is known of it.

        The columns are `peer`, `first_us` (null if it is new), `days` and `hosts`, and the same three for a name's
        registered domain: `site_first_us`, `site_days` and `site_hosts`. For an address those repeat its own.
        `hosts` stops at 20. An address that only came knocking from outside is not known.
        """
        asked, until_us = pl.Series("peer", peers, pl.String), self._find_midnight(time_us)
        return self._index_peers(until_us).look_up(asked, until_us)

    def read_contacts(
        self, pairs: Iterable[tuple[str, str]] | pl.DataFrame, time_us: int, days: int = 7
    ) -> pl.DataFrame:
        """Return the hourly rows of the connections that each host made to its peer, in the order of time.

        `pairs` are tuples, or a frame with `host` and `peer`. A peer is an address, or a name exactly as it was used.
        The result has `host` and `peer` as they were given, `hour_us`, `port`, `protocol`, `count`, `unanswered`,
        `unsized`, `bytes_sent`, `bytes_received`, and the starts of the hour's `first_us` and `last_us` connection.
        """
        if not isinstance(pairs, pl.DataFrame):
            pairs = pl.DataFrame(list(pairs), {"host": pl.String, "peer": pl.String}, orient="row")
        asked = _add_halves(_add_halves(pairs.select("host", "peer").unique(), "host"), "peer")
        is_name = col("peer_low").is_null()
        of_names, of_addresses = asked.filter(is_name).drop(PEER), asked.filter(~is_name)
        is_wanted = _is_among("name", of_names["peer"]) | _is_among("peer_low", of_addresses["peer_low"])
        rows = self._read("contacts", asked["host_low"], time_us, days, is_wanted & ~col("is_inbound"))
        found = [
            rows.join(of_addresses, [*HOST, *PEER]),
            rows.join(of_names.with_columns(name="peer"), [*HOST, "name"]),
        ]
        hours = pl.concat(found, how="diagonal").group_by("host", "peer", "port", "protocol", "hour_us")
        totals = hours.agg(col(LAYOUTS["contacts"].sums).sum(), col("first_us").min(), col("last_us").max())
        return totals.sort("first_us", "host", "peer", "port")

    def read_loads(self, hosts: Iterable[str] | pl.Series, time_us: int, days: int = 28) -> pl.DataFrame:
        """Return a row for each hour in which one of these addresses had traffic, as client or as server.

        It has `host`, `hour_us`, the `count` of connections, and the `bytes_` and `packets_` `sent` and `received`.
        A connection counts in the hour in which it began.
        """
        asked = _add_halves(pl.Series("host", hosts, pl.String).unique().to_frame(), "host")
        rows = self._read("loads", asked["host_low"], time_us, days, pl.lit(True)).join(asked, list(HOST))
        return rows.select("host", "hour_us", *LAYOUTS["loads"].sums).sort("hour_us", "host")

    def find_usual_loads(self, hosts: Iterable[str] | pl.Series, time_us: int, days: int = 28) -> pl.DataFrame:
        """Return what each known address receives in the busiest hour of its median day.

        The columns are `host`, its number of `days`, that day's `hours` with traffic, `packets_per_s`, `bytes_per_s`
        and `connections_per_s`.
        """
        rates = {"packets_per_s": "packets_received", "bytes_per_s": "bytes_received", "connections_per_s": "count"}
        by_day = self.read_loads(hosts, time_us, days).group_by("host", day=col("hour_us") // DAY_US)
        peaks = by_day.agg(
            hours=col("hour_us").n_unique(), **{rate: col(total).max() / 3600 for rate, total in rates.items()}
        )
        return peaks.group_by("host").agg(pl.len().alias("days"), col("hours", *rates).median()).sort("host")

    def _index_peers(self, until_us: int) -> KnownPeers:
        is_current = until_us <= self._indexed_until_us and time.monotonic() - self._indexed_at < _INDEX_LASTS_S
        if self._known is None or not (self._catalog or is_current):
            self._known = None  # its memory is needed for the next
            with self._open() as catalog:
                self._known = KnownPeers(catalog)
            self._indexed_until_us, self._indexed_at = max(until_us, self._indexed_until_us), time.monotonic()
        return self._known

    def _read(self, table: str, host_lows: pl.Series, time_us: int, days: int, is_wanted: pl.Expr) -> pl.DataFrame:
        until_us = self._find_midnight(time_us)
        span_us = until_us - days * DAY_US, until_us
        with self._open() as catalog:
            rows = scan_parts(catalog, table, catalog.find_parts(table, *span_us) if len(host_lows) else [])
            is_earlier = (col("first_us") >= span_us[0]) & (col("last_us") < until_us)
            rows = rows.filter(_is_among("host_low", host_lows), is_wanted, is_earlier)
            return rows.with_columns(hour_us=col("first_us") // HOUR_US * HOUR_US).collect()

    def _find_midnight(self, time_us: int) -> int:
        moment = datetime.fromtimestamp(min(max(time_us // 1_000_000, 0), _LAST_SECOND), self._zone)
        return int(moment.replace(hour=0, minute=0, second=0).timestamp()) * 1_000_000

    @contextmanager
    def _open(self) -> Iterator[Catalog]:
        opening = nullcontext(self._catalog) if self._catalog else read_history(self._folder)
        with opening as catalog, explain_damage(catalog):
            yield catalog


def _add_halves(rows: pl.DataFrame, column: str) -> pl.DataFrame:
    high, low = parse_addresses(rows[column])
    return rows.with_columns(high.alias(f"{column}_high"), low.alias(f"{column}_low"))


def _is_among(column: str, values: pl.Series) -> pl.Expr:
    return col(column).is_in(values.drop_nulls().implode())
