"""A bounded account of each client, server address and port: its totals, and its latest connections.

Sums and "the latest N" do not depend on the order of arrival, so tables can be merged.
"""

from collections import Counter

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift._util.memory import return_freed_memory
from threatsift.detectors.c2.connections import ENDPOINTS, ROUTE
from threatsift.tables.bounded import busy_or_new
from threatsift.tables.grouping import Combination, combined, filtered, in_order, latest_of_each, positions
from threatsift.traffic.records import or_zero

# Many names may share one address, as behind a proxy, so as many connections are kept as there is room for.
_MOST_LATEST, _FEWEST_LATEST = 1 << 16, 16
MEASURED = ("route", "start_us", "client_port", "seconds", "sent", "received", "packets", "failed", "midway", "closed")
_IDS = ("uid", "community_id")
_DETAILS = [*MEASURED, "service", *_IDS]
# By how many routes and connections the table may outgrow its limits, which trades memory for fewer trims.
_SPARE_ROUTES, _SPARE_CONNECTIONS = 100_000, 500_000
# Polars doubles its room for text as it fills, and this many of Zeek's ids just fit into 4 MB.
_TRIMMED_AT_ONCE = 220_000
SUMMED = ("count", "bytes_sent", "bytes_received")
FLAGS = ("client_is_local", "server_is_local")
_TOTALS: dict[str, Combination] = {
    **dict.fromkeys(("route", *ENDPOINTS), "first"),
    **dict.fromkeys(FLAGS, "max"),
    **dict.fromkeys(SUMMED, "sum"),
    "first_us": "min",
    "last_us": "max",
}


class ChannelTable:
    def __init__(self, max_routes: int, max_connections: int, dropped: Counter[str]) -> None:
        self._max_routes, self._max_connections, self._dropped = max_routes, max_connections, dropped
        self._totals: list[pl.DataFrame] = []
        self._latest: list[pl.DataFrame] = []
        self._unsettled = 0

    def __bool__(self) -> bool:
        return bool(self._totals)

    def add(self, connections: pl.DataFrame) -> None:
        if connections.is_empty():
            return
        sent, received = (or_zero(connections[name]).astype(np.float64) for name in ("sent", "received"))
        totals = pl.DataFrame(
            {
                **connections["route", *ENDPOINTS, *FLAGS].to_dict(),
                "count": np.ones(connections.height, np.int64),
                "bytes_sent": sent,
                "bytes_received": received,
                "first_us": connections["start_us"],
                "last_us": ends_us(connections),
            }
        )
        # A copy in Polars' memory, where trimming leaves them too. Two allocators would each keep room for them all.
        every = pl.Series(np.arange(connections.height, dtype=np.uint32))
        self._append(_summed([totals]), _compact(pl.DataFrame([connections[name][every] for name in _DETAILS])))

    def merge(self, totals: pl.DataFrame, latest: pl.DataFrame) -> None:
        """Add another table's `settled()`. Its keys are hashed anew, as another release may hash otherwise."""
        keys = totals.select("route", key=ROUTE)
        totals, latest = (frame.join(keys, "route").with_columns(route="key").drop("key") for frame in (totals, latest))
        self._append(totals, latest)

    def settled(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        """A row for each route, and the latest connections in no particular order."""
        if self._unsettled:
            if len(self._totals) > 1:
                self._totals = [_summed(self._totals)]
            if self._totals[0].height > self._max_routes or sum(map(len, self._latest)) > self._max_connections:
                self._totals[0], most = self._affordable(self._totals[0])
                self._trim(self._totals[0]["route"].to_numpy(), most)
            self._latest, self._unsettled = [pl.concat(self._latest)], 0
        return self._totals[0], self._latest[0]

    def clear(self) -> None:
        self._totals, self._latest, self._unsettled = [], [], 0

    def _trim(self, routes: Array, most: int) -> None:
        """Keep the latest connections of these routes, a piece at a time, so that the table is never held twice."""
        is_kept = _are_latest(pl.concat(self._latest), routes, most)
        return_freed_memory()
        pieces, self._latest = list(pl.concat(self._latest).iter_slices(_TRIMMED_AT_ONCE)), []
        for start in range(0, len(is_kept), _TRIMMED_AT_ONCE):
            rows = _compact(filtered(pieces.pop(0), is_kept[start : start + _TRIMMED_AT_ONCE]))
            # Texts are copied, because one that is kept would otherwise hold the memory of all that came with it.
            self._latest.append(rows.with_columns(pl.col(name) + "" for name in _IDS if rows[name].count()))

    def forget(self, before_us: int) -> None:
        """Drop the routes that have been silent since before this time."""
        if self:
            totals, latest = self.settled()
            totals = totals.filter(pl.col("last_us") >= before_us)
            self.clear()
            self._append(totals, latest.join(totals, on="route", how="semi"))

    def _affordable(self, totals: pl.DataFrame) -> tuple[pl.DataFrame, int]:
        """The routes to keep, and how many connections of each."""
        count, routes, most = pl.col("count"), totals.height, _MOST_LATEST
        cheapest = count.clip(upper_bound=_FEWEST_LATEST)
        if routes > self._max_routes or totals.select(cheapest.sum()).item() > self._max_connections:
            room = min(self._max_routes, self._max_connections // 4)
            totals = busy_or_new(totals, room, self._max_routes)
            totals = totals.head(totals.select((cheapest.cum_sum() <= self._max_connections).sum()).item())
            self._dropped["quiet channels were dropped because c2's table was full"] += routes - totals.height
        while most > _FEWEST_LATEST and totals.select(count.clip(0, most).sum()).item() > self._max_connections:
            most //= 2
        return totals, most

    def _append(self, totals: pl.DataFrame, latest: pl.DataFrame) -> None:
        if totals.height:
            self._totals.append(totals)
            self._latest.append(latest)
            self._unsettled += latest.height
        if sum(map(len, self._totals[1:])) > max(self._max_routes // 4, sum(map(len, self._totals[:1]))):
            # Most routes come again in each batch.
            self._totals = [_summed(self._totals)]
        routes, connections = sum(map(len, self._totals[:1])), sum(map(len, self._latest))
        spare = min(self._max_connections // 2, _SPARE_CONNECTIONS)
        if routes > self._max_routes + _SPARE_ROUTES or connections > self._max_connections + spare:
            self.settled()


def ends_us(connections: pl.DataFrame) -> Array:
    seconds = connections["seconds"].to_numpy().astype(np.float64)
    return np.asarray(connections["start_us"].to_numpy() + (seconds * 1e6).astype(np.int64))


def _are_latest(connections: pl.DataFrame, routes: Array, most: int) -> Array:
    numbers = positions(connections["route"].to_numpy(), routes)
    numbers += 1
    is_kept = numbers > 0
    is_crowded = is_kept & (np.bincount(numbers) > most).take(numbers)
    # Memory peaks here, so each copy is let go before the next is made.
    numbers = numbers[is_crowded]
    order = in_order(*(connections[name].to_numpy()[is_crowded] for name in ("start_us", "client_port", "seconds")))
    is_latest = np.zeros(len(numbers), bool)
    is_latest[latest_of_each(numbers, order, most)[0]] = True
    is_kept[is_crowded] = is_latest
    return is_kept


def _compact(rows: pl.DataFrame) -> pl.DataFrame:
    """Few logs have both kinds of id. A new column of nulls takes no memory, but a copied one does."""
    return pl.DataFrame([each.rechunk() if each.null_count() < len(each) else each.clear(len(each)) for each in rows])


def _summed(totals: list[pl.DataFrame]) -> pl.DataFrame:
    rows = pl.concat(totals)
    return combined(rows, rows["route"].to_numpy(), _TOTALS)
