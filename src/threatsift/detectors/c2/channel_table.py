"""A bounded account of each client, server address and port: its totals, and its latest connections.

Sums and "the latest N" do not depend on the order of arrival, so tables can be merged.
"""

from collections import Counter

import numpy as np
import polars as pl

from threatsift._util.arrays import Array
from threatsift.detectors.c2.connections import ENDPOINTS, ROUTE
from threatsift.traffic.bounded import busy_or_new
from threatsift.traffic.grouping import Combination, combined, in_order, latest_of_each, positions

# Many names may share one address, as behind a proxy, so as many connections are kept as there is room for.
_MOST_LATEST, _FEWEST_LATEST = 1 << 16, 16
MEASURED = ("route", "start_us", "client_port", "seconds", "sent", "received", "packets", "failed", "midway", "closed")
_DETAILS = [*MEASURED, "service", "uid", "community_id"]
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
        sent, received = (connections[name].fill_null(0).to_numpy().astype(np.float64) for name in ("sent", "received"))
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
        self._append(_summed([totals]), connections[_DETAILS])

    def merge(self, totals: pl.DataFrame, latest: pl.DataFrame) -> None:
        """Add another table's `settled()`. Its keys are hashed anew, as another release may hash otherwise."""
        keys = totals.select("route", key=ROUTE)
        totals, latest = (frame.join(keys, "route").with_columns(route="key").drop("key") for frame in (totals, latest))
        self._append(totals, latest)

    def settled(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        """A row for each route, and the latest connections in no particular order."""
        if self._unsettled:
            totals = _summed(self._totals) if len(self._totals) > 1 else self._totals[0]
            if totals.height > self._max_routes or sum(map(len, self._latest)) > self._max_connections:
                totals, most = self._affordable(totals)
                self._trim(totals["route"].to_numpy(), most)
            self._totals, self._latest, self._unsettled = [totals], [pl.concat(self._latest)], 0
        return self._totals[0], self._latest[0]

    def _trim(self, routes: Array, most: int) -> None:
        """Keep the latest connections of these routes."""
        latest = pl.concat(self._latest)
        numbers = np.minimum(positions(latest["route"].to_numpy(), routes), len(routes))
        is_kept = numbers < len(routes)
        crowded = np.flatnonzero(is_kept & (np.bincount(numbers) > most).take(numbers))
        order = in_order(*(latest[name].gather(crowded).to_numpy() for name in ("start_us", "client_port", "seconds")))
        is_kept[crowded] = False
        is_kept[crowded.take(latest_of_each(numbers.take(crowded), order, most)[0])] = True
        # A column at a time, so that the table is never held twice.
        mask, columns, self._latest = pl.Series(is_kept), latest.to_dict(), []
        del latest
        self._latest = [pl.DataFrame({name: columns.pop(name).filter(mask).rechunk() for name in list(columns)})]

    def forget(self, before_us: int) -> None:
        """Drop the routes that have been silent since before this time."""
        if self:
            totals, latest = self.settled()
            totals = totals.filter(pl.col("last_us") >= before_us)
            self._totals, self._latest = [], []
            self._append(totals, latest.join(totals, on="route", how="semi"))

    def _affordable(self, totals: pl.DataFrame) -> tuple[pl.DataFrame, int]:
        """The routes to keep, and how many connections of each."""
        count, routes, most = pl.col("count"), totals.height, _MOST_LATEST
        cheapest = count.clip(upper_bound=_FEWEST_LATEST)
        if routes > self._max_routes or totals.select(cheapest.sum()).item() > self._max_connections:
            room = min(self._max_routes, self._max_connections // 4)
            totals = busy_or_new(totals, room).head(self._max_routes)
            totals = totals.filter(cheapest.cum_sum() <= self._max_connections)
            self._dropped["quiet channels were dropped because c2's table was full"] += routes - totals.height
        while most > _FEWEST_LATEST and totals.select(count.clip(0, most).sum()).item() > self._max_connections:
            most //= 2
        return totals, most

    def _append(self, totals: pl.DataFrame, latest: pl.DataFrame) -> None:
        if totals.height:
            self._totals.append(totals)
            self._latest.append(latest)
            self._unsettled += latest.height
        if self._unsettled > self._max_connections // 2:
            self.settled()
        elif sum(map(len, self._totals[1:])) > max(self._max_routes // 4, sum(map(len, self._totals[:1]))):
            # Most routes come again in each batch.
            self._totals = [_summed(self._totals)]


def ends_us(connections: pl.DataFrame) -> Array:
    seconds = connections["seconds"].to_numpy().astype(np.float64)
    return np.asarray(connections["start_us"].to_numpy() + (seconds * 1e6).astype(np.int64))


def _summed(totals: list[pl.DataFrame]) -> pl.DataFrame:
    rows = pl.concat(totals)
    return combined(rows, rows["route"].to_numpy(), _TOTALS)
